# What every part may use of C, C++ and Python.
#
# Needs: nothing

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, copysign, fabs, hypot, isfinite, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset
from libcpp cimport bool as cpp_bool
from libcpp.algorithm cimport lower_bound, max_element, nth_element
from libcpp.vector cimport vector

from headers cimport *

# Raise this, and its twin in fastreg/_backends/selection.py, when a signature or layout changes.
INTERFACE_VERSION = 5
