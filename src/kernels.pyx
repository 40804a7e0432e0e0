# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, cpow=True
# cython: binding=False, freethreading_compatible=True
"""The native kernels, built once for each ISA. They assume checked input and hold no GIL.

The parts are included rather than imported so that the compiler can inline across them. Each
names the parts that it needs, and may use what those need in turn.
A double-double array has a leading axis of two: hi, then lo.
Strided loops say `for i from ... by`, because `range` is a C loop only with a literal step.
"""
cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, copysign, fabs, hypot, isfinite, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset
from libcpp cimport bool as cpp_bool
from libcpp.algorithm cimport max_element, nth_element
from libcpp.vector cimport vector

from headers cimport *

# Raise this, and its twin in fastreg/_backends/selection.py, when a signature or layout changes.
INTERFACE_VERSION = 2
ISA = BUILT_FOR.decode()


def runnable_isas():
    """The builds that this CPU can run, narrowest first."""
    return ["baseline"] + ["avx2"] * runs_avx2() + ["avx512"] * runs_avx512()


# Threads, memory and Ctrl-C.
include "runtime/call.pxi"
# Arithmetic on vectors and in double-double.
include "simd/vectors.pxi"
include "simd/twofold.pxi"
# Reading the caller's rows.
include "rows/block.pxi"
include "rows/lookahead.pxi"
include "rows/panel.pxi"
include "rows/passes.pxi"
include "rows/centring.pxi"
# From rows to their sums of products.
include "gram/tiles.pxi"
include "gram/products.pxi"
include "gram/narrow.pxi"
include "gram/runs.pxi"
include "gram/sums.pxi"
include "gram/scores.pxi"
# From rows and a theta to residuals or predictions.
include "sweep/residuals.pxi"
include "sweep/sweep.pxi"
include "sweep/many.pxi"
include "sweep/gradient.pxi"
include "sweep/combinations.pxi"
# From sums or sweeps to coefficients.
include "solve/descent.pxi"
include "solve/cholesky.pxi"
include "solve/regressions.pxi"
include "solve/weak.pxi"
include "solve/normal.pxi"
include "solve/small.pxi"
include "solve/triangle.pxi"
include "solve/active_set.pxi"
