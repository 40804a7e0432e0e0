# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, cpow=True
# cython: binding=False, freethreading_compatible=True
"""The native kernels, built once for each ISA. They assume checked input and hold no GIL.

The parts are included rather than imported so that the compiler can inline across them. Each
names the parts that it needs, and may use what those need in turn.
A double-double array has a leading axis of two: hi, then lo.
Strided loops say `for i from ... by`, because `range` is a C loop only with a literal step.
"""
include "runtime/imports.pxi"

ISA = BUILT_FOR.decode()


def runnable_isas():
    """The builds that this CPU can run, narrowest first."""
    isas = ["baseline"]
    if runs_avx2():
        isas.append("avx2")
    if runs_avx512():
        isas.append("avx512")
    return isas


# Threads, memory and Ctrl-C.
include "runtime/call.pxi"
# Arithmetic on vectors and in double-double.
include "simd/vectors.pxi"
include "simd/twofold.pxi"
include "simd/inner.pxi"
# Reading the caller's rows.
include "rows/column.pxi"
include "rows/block.pxi"
include "rows/lookahead.pxi"
include "rows/panel.pxi"
include "rows/passes.pxi"
include "rows/centring.pxi"
include "rows/missing.pxi"
include "rows/piecewise.pxi"
# From rows to their sums of products.
include "gram/tiles.pxi"
include "gram/whitening.pxi"
include "gram/products.pxi"
include "gram/narrow.pxi"
include "gram/runs.pxi"
include "gram/columns.pxi"
include "gram/sums.pxi"
include "gram/single.pxi"
include "gram/scores.pxi"
# From rows and a theta to residuals or predictions.
include "sweep/residuals.pxi"
include "sweep/sweep.pxi"
include "sweep/many.pxi"
include "sweep/gradient.pxi"
include "sweep/compensated.pxi"
include "sweep/combinations.pxi"
include "sweep/strips.pxi"
include "sweep/projections.pxi"
# From sums or sweeps to coefficients.
include "solve/steps.pxi"
include "solve/descent.pxi"
include "solve/cholesky.pxi"
include "solve/regressions.pxi"
include "solve/weak.pxi"
include "solve/normal.pxi"
include "solve/small.pxi"
include "solve/triangle.pxi"
include "solve/active_set.pxi"
# Many small fits at once.
include "groups/numbers.pxi"
include "groups/solver.pxi"
include "groups/tally.pxi"
include "groups/runs.pxi"
include "groups/pairs.pxi"
include "groups/bands.pxi"
include "groups/groups.pxi"
include "groups/lockstep.pxi"
include "groups/windows.pxi"
include "groups/scores.pxi"
# Sums by level, and absorbed effects.
include "effects/level_rows.pxi"
include "effects/level_tables.pxi"
include "effects/level_sums.pxi"
include "effects/tables.pxi"
include "effects/cells.pxi"
include "effects/border.pxi"
include "effects/slopes.pxi"
