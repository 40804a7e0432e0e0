# A compressed matrix where it lies. A line is a row of CSR, or a column of CSC.
#
# Needs: runtime/call, rows/block

ctypedef fused index:
    int32_t
    int64_t

cdef struct Sparse:
    const char* values
    const char* indices  # in range, and none repeated within a line
    const int64_t* starts  # of each line, and the end of the last
    int64_t lines, rows, features
    bint by_rows, is_sorted, has_float32, has_int32


cdef const char* address_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    PyBuffer_Release(&view)
    return <const char*>view.buf


cdef Sparse view_sparse(block) except *:
    cdef const int64_t[::1] starts = block.starts
    return Sparse(address_of(block.values), address_of(block.indices), &starts[0],
                  starts.shape[0] - 1, block.n_rows, block.features, block.by_rows, block.is_sorted,
                  block.values.itemsize == 4, block.indices.itemsize == 4)


cdef inline int64_t stored_count(const Sparse* matrix) noexcept nogil:
    return matrix.starts[matrix.lines] - matrix.starts[0]


cdef inline int64_t first_line(const Sparse* matrix, int64_t part, int64_t parts) noexcept nogil:
    """Return the first line of one of some parts that have about as many entries each."""
    cdef int64_t* starts = <int64_t*>matrix.starts
    cdef int64_t entry = matrix.starts[0] + stored_count(matrix) // parts * part
    if part == parts:
        return matrix.lines
    return lower_bound(starts, starts + matrix.lines, entry) - starts


def has_repeats(block, int64_t length):
    """Return whether some line has an index twice. `length` is above every index."""
    cdef Call call = Call()
    cdef Sparse matrix = view_sparse(block)
    cdef int64_t* seen_in = <int64_t*>call.scratch(length, True)
    cdef int64_t line, k, place
    cdef bint found = False
    with nogil:
        for line in range(matrix.lines):
            for k in range(matrix.starts[line], matrix.starts[line + 1]):
                place = ((<const int32_t*>matrix.indices)[k] if matrix.has_int32
                         else (<const int64_t*>matrix.indices)[k])
                found |= seen_in[place] == line + 1
                seen_in[place] = line + 1
    return found
