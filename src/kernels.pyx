# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, binding=False
"""The native kernels, built once for each ISA. They assume checked input and hold no GIL.

The parts are included rather than imported so that the compiler can inline across them. Each
uses only those above it. A double-double array has a leading axis of two: hi, then lo.
Strided loops say `for i from ... by`, because `range` is a C loop only with a literal step.
"""
cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, copysign, fabs, isfinite, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset
from libcpp cimport bool as cpp_bool
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from headers cimport *

# Raise this, and its twin in fastreg/_backends/selection.py, when a signature or layout changes.
INTERFACE_VERSION = 1


def runnable_isas():
    """The builds that this CPU can run, narrowest first."""
    return ["baseline"] + ["avx2"] * runs_avx2() + ["avx512"] * runs_avx512()


include "call.pxi"
include "vectors.pxi"
include "twofold.pxi"
include "table.pxi"
include "lookahead.pxi"
include "panel.pxi"
include "tiles.pxi"
include "gram.pxi"
include "gram_narrow.pxi"
include "gram_runs.pxi"
include "moments.pxi"
include "residuals.pxi"
include "sweep.pxi"
include "gradient.pxi"
include "descent.pxi"
include "cholesky.pxi"
include "coordinate.pxi"
