# The caller's rows where they lie: features, then targets, and perhaps a column of weights.
#
# Needs: nothing

cdef enum:
    # No lane adds more than 64 terms in a panel, which bounds the rounding error of its sum.
    PANEL_ROWS = 128 + 128 * (LANES > 2)

cdef enum Kind:
    # In the order of READABLE in fastreg/_backends/blocks.py.
    FLOAT64, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, BOOLEAN, SPLIT

cdef struct Split:
    double hi, lo

cdef struct Boolean:
    uint8_t byte

ctypedef fused stored:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Boolean
    Split

ctypedef fused real:
    double
    float

cdef struct Column:
    const char* data
    Py_ssize_t stride, itemsize
    Kind kind

cdef struct Layout:
    const Column* columns
    const Column* weights  # NULL if there are none
    int64_t rows, features, width
    # Elements from row to row, if the features are floats that lie side by side; otherwise 0.
    int64_t row_pitch


@cython.final
cdef class BlockView:
    """Views of 2-D arrays that stand side by side. The weights, if any, are the last column."""
    cdef Layout layout
    cdef vector[Column] columns
    cdef list arrays

    def __cinit__(self, list arrays, list kinds, Py_ssize_t features, bint weighted):
        cdef Py_buffer view
        cdef Column column
        cdef Py_ssize_t j
        self.arrays = arrays
        for array, kind in zip(arrays, kinds):
            PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
            self.layout.rows = view.shape[0]
            column.stride = view.strides[0]
            column.itemsize = view.itemsize
            column.kind = kind
            for j in range(view.shape[1]):
                column.data = <const char*>view.buf + j * view.strides[1]
                self.columns.push_back(column)
            PyBuffer_Release(&view)
        self.layout.columns = self.columns.data()
        self.layout.features = features
        self.layout.width = self.columns.size() - weighted
        self.layout.weights = &self.columns.back() if weighted else NULL
        self.layout.row_pitch = find_row_pitch(self.layout.columns, features)


cdef inline bint is_aligned_float(const Column* column) noexcept nogil:
    # Item sizes are powers of two.
    return (column.kind <= FLOAT32
            and (<uintptr_t>column.data | <uintptr_t>column.stride) & (column.itemsize - 1) == 0)


cdef inline bint is_plain(const Column* column) noexcept nogil:
    return column.kind == FLOAT64 and column.stride == sizeof(double) and is_aligned_float(column)


cdef inline bint is_long(const Column* column) noexcept nogil:
    """Return whether its values may not fit in a double."""
    return column.kind == INT64 or column.kind == UINT64 or column.kind == SPLIT


cdef int64_t find_row_pitch(const Column* columns, int64_t features) noexcept nogil:
    cdef int64_t j
    if features < 2 or not is_aligned_float(columns):
        return 0
    for j in range(1, features):
        if (columns[j].kind != columns.kind or columns[j].stride != columns.stride
                or columns[j].data - columns.data != j * columns.itemsize):
            return 0
    return columns.stride // columns.itemsize


cdef inline double shifted(const stored* _type, const char* source, double shift) noexcept nogil:
    """Return a stored value minus `shift`.

    Values too long for a double lose nothing before that.
    """
    cdef stored value
    memcpy(&value, source, sizeof(value))
    if stored is Split:
        return (value.hi - shift) + value.lo
    elif stored is Boolean:
        return <double>(value.byte != 0) - shift
    elif stored is int64_t or stored is uint64_t:
        return ((<double>(value - (value & 2047))) - shift) + <double>(<int32_t>(value & 2047))
    else:
        return <double>value - shift


cdef inline void read_as(const stored* _type, const char* source, Py_ssize_t stride, int64_t count,
                         double shift, double* values_out) noexcept nogil:
    cdef int64_t i
    cdef Py_ssize_t itemsize = sizeof(_type[0])
    if stride == itemsize:  # The same loop, for the compiler to vectorise.
        for i in range(count):
            values_out[i] = shifted(_type, source + i * itemsize, shift)
    else:
        for i in range(count):
            values_out[i] = shifted(_type, source + i * stride, shift)


cdef void read_column(const Column* column, int64_t start, int64_t count, double shift,
                      double* out) noexcept nogil:
    """out[i] = column[start + i] − shift, for any kind, stride and alignment."""
    cdef Py_ssize_t stride = column.stride
    cdef const char* source = column.data + start * stride
    if column.kind == FLOAT64:
        read_as(<double*>NULL, source, stride, count, shift, out)
    elif column.kind == FLOAT32:
        read_as(<float*>NULL, source, stride, count, shift, out)
    elif column.kind == INT8:
        read_as(<int8_t*>NULL, source, stride, count, shift, out)
    elif column.kind == INT16:
        read_as(<int16_t*>NULL, source, stride, count, shift, out)
    elif column.kind == INT32:
        read_as(<int32_t*>NULL, source, stride, count, shift, out)
    elif column.kind == INT64:
        read_as(<int64_t*>NULL, source, stride, count, shift, out)
    elif column.kind == UINT8:
        read_as(<uint8_t*>NULL, source, stride, count, shift, out)
    elif column.kind == UINT16:
        read_as(<uint16_t*>NULL, source, stride, count, shift, out)
    elif column.kind == UINT32:
        read_as(<uint32_t*>NULL, source, stride, count, shift, out)
    elif column.kind == UINT64:
        read_as(<uint64_t*>NULL, source, stride, count, shift, out)
    elif column.kind == BOOLEAN:
        read_as(<Boolean*>NULL, source, stride, count, shift, out)
    else:
        read_as(<Split*>NULL, source, stride, count, shift, out)


cdef void read_remainders(const Column* column, int64_t start, int64_t count, const double* rounded,
                          double* remainders_out) noexcept nogil:
    """Write what each value lost when it was read as the double in `rounded`."""
    cdef int64_t i
    memset(remainders_out, 0, round_up(count, LANES) * sizeof(double))
    if is_long(column):
        for i in range(count):
            if column.kind == SPLIT or fabs(rounded[i]) >= 2.0 ** 53:
                read_column(column, start + i, 1, rounded[i], remainders_out + i)
