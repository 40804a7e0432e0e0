# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, cpow=True
# cython: binding=False, freethreading_compatible=True
"""The kernels that gain nothing from the ISA, and so are built once. See kernels.pyx."""
include "runtime/imports.pxi"
include "runtime/call.pxi"
include "simd/twofold.pxi"
include "rows/column.pxi"
include "rows/block.pxi"
include "solve/steps.pxi"
# Compressed sparse rows and columns.
include "sparse/matrix.pxi"
include "sparse/lines.pxi"
include "sparse/sweep.pxi"
include "sparse/products.pxi"
# Keys of groups and levels.
include "groups/keys.pxi"
include "groups/codes.pxi"
include "groups/sorting.pxi"
include "groups/text.pxi"
# The graph of absorbed effects.
include "effects/connections.pxi"
include "effects/elimination.pxi"
# Effects in double-double.
include "effects/precise.pxi"
