# One column: stored in any dtype, perhaps read through a list of rows, or made from other columns.
#
# Every kernel reads through `read_column`, and so takes all of these in place.
#
# Needs: runtime/call

cdef enum:
    # No lane adds more than 64 terms in a panel, which bounds the rounding error of its sum.
    PANEL_ROWS = 128 + 128 * (LANES > 2)

cdef enum Kind:
    # As in fastreg/_backends/blocks.py, and then fastreg/_backends/lazy_columns.py.
    FLOAT64, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, BOOLEAN, SPLIT
    FLOAT16, BFLOAT16
    TAKEN, INDICATOR, PRODUCT, WITHIN

cdef struct Split:
    double hi, lo

cdef struct Boolean:
    uint8_t byte

cdef struct Float16:
    uint16_t bits

cdef struct BrainFloat16:
    uint16_t bits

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
    Float16
    BrainFloat16

ctypedef fused real:
    double
    float

cdef struct LevelTable:
    # A row of values for each level, and each row's level.
    const int32_t* codes
    const double* values
    int64_t levels, pitch
    const Column* factor  # It multiplies the level's value. NULL stands for 1.

cdef struct Recipe:
    const Column* inputs
    int64_t n_inputs
    const int32_t* codes  # An indicator is 1 where these equal `place`.
    const LevelTable* tables  # A within column is its input less column `place` of each.
    int64_t n_tables, place

cdef struct Column:
    # A column with a recipe has the place of its first input here, for prefetching.
    const char* data
    Py_ssize_t stride, itemsize
    Kind kind
    const int32_t* rows  # The stored rows that it has, in rising order, or NULL for all.
    const Recipe* recipe


cdef inline bint is_aligned(const Column* column) noexcept nogil:
    # Item sizes are powers of two.
    return (<uintptr_t>column.data | <uintptr_t>column.stride) & (column.itemsize - 1) == 0


cdef inline bint is_aligned_float(const Column* column) noexcept nogil:
    return column.kind <= FLOAT32 and column.rows == NULL and is_aligned(column)


cdef inline bint is_half(const Column* column) noexcept nogil:
    return (column.kind == FLOAT16 or column.kind == BFLOAT16) and column.rows == NULL


cdef inline bint is_plain(const Column* column) noexcept nogil:
    return column.kind == FLOAT64 and column.stride == sizeof(double) and is_aligned_float(column)


cdef inline bint is_long(const Column* column) noexcept nogil:
    """Return whether its values may not fit in a double."""
    return column.kind == INT64 or column.kind == UINT64 or column.kind == SPLIT


cdef inline double shifted(const stored* _type, const char* source, double shift) noexcept nogil:
    """Return a stored value minus `shift`. One too long for a double loses nothing before that."""
    cdef stored value
    memcpy(&value, source, sizeof(value))
    if stored is Split:
        return (value.hi - shift) + value.lo
    elif stored is Boolean:
        return <double>(value.byte != 0) - shift
    elif stored is Float16:
        return <double>from_float16(value.bits) - shift
    elif stored is BrainFloat16:
        return <double>from_bfloat16(value.bits) - shift
    elif stored is int64_t or stored is uint64_t:
        return ((<double>(value - (value & 2047))) - shift) + <double>(<int32_t>(value & 2047))
    else:
        return <double>value - shift


cdef inline void read_as(const stored* _type, const Column* column, int64_t start, int64_t count,
                         double shift, double* values_out) noexcept nogil:
    cdef int64_t i
    cdef Py_ssize_t itemsize = sizeof(_type[0]), stride = column.stride
    cdef const char* source = column.data + start * stride
    if column.rows:
        for i in range(count):
            values_out[i] = shifted(_type, column.data + column.rows[start + i] * stride, shift)
    elif stride == itemsize:  # The same loop, for the compiler to vectorise.
        for i in range(count):
            values_out[i] = shifted(_type, source + i * itemsize, shift)
    else:
        for i in range(count):
            values_out[i] = shifted(_type, source + i * stride, shift)


cdef void read_taken_doubles(const double* values, const int32_t* rows, int64_t count, double shift,
                             double* out) noexcept nogil:
    """Read a whole vector wherever no row is skipped."""
    cdef int64_t i, whole = count - count % LANES
    cdef int lane
    for i from 0 <= i < whole by LANES:
        if rows[i + LANES - 1] - rows[i] == LANES - 1:
            store(out + i, load(values + rows[i]) - splat(shift))
        else:
            for lane in range(LANES):
                out[i + lane] = values[rows[i + lane]] - shift
    for i in range(whole, count):
        out[i] = values[rows[i]] - shift


cdef void read_piece(const Column* column, int64_t start, int64_t count, double shift,
                     double* out) noexcept nogil:
    """Read up to PANEL_ROWS rows of a column that needs room of its own to be made in."""
    cdef const Recipe* recipe = column.recipe
    cdef const LevelTable* table
    cdef double term[PANEL_ROWS]
    cdef float widened[PANEL_ROWS]
    cdef double value
    cdef int64_t i, k
    if not recipe:
        widen_halves(column.data + 2 * start, count, column.kind == BFLOAT16, widened)
        for i in range(count):
            out[i] = widened[i] - shift
        return
    if column.kind == INDICATOR:
        for i in range(count):
            out[i] = <double>(recipe.codes[start + i] == <int32_t>recipe.place)
    elif column.kind == PRODUCT:
        read_column(recipe.inputs, start, count, 0, out)
        for k in range(1, recipe.n_inputs):
            read_column(recipe.inputs + k, start, count, 0, term)
            for i in range(count):
                out[i] *= term[i]
    else:
        read_column(recipe.inputs, start, count, 0, out)
        for k in range(recipe.n_tables):
            table = recipe.tables + k
            if table.factor:
                read_column(table.factor, start, count, 0, term)
            for i in range(count):
                value = table.values[table.codes[start + i] * table.pitch + recipe.place]
                out[i] -= value * term[i] if table.factor else value
    for i in range(count):
        out[i] -= shift


cdef void read_column(const Column* column, int64_t start, int64_t count, double shift,
                      double* out) noexcept nogil:
    """Write out[i] = column[start + i] − shift, for any kind, stride and alignment."""
    cdef int64_t done
    if column.kind == FLOAT64:
        if column.rows and column.stride == sizeof(double) and is_aligned(column):
            read_taken_doubles(<const double*>column.data, column.rows + start, count, shift, out)
        else:
            read_as(<double*>NULL, column, start, count, shift, out)
    elif column.recipe or (is_half(column) and column.stride == 2):
        for done from 0 <= done < count by PANEL_ROWS:
            read_piece(column, start + done, min(count - done, <int64_t>PANEL_ROWS), shift,
                       out + done)
    elif column.kind == FLOAT32:
        read_as(<float*>NULL, column, start, count, shift, out)
    elif column.kind == INT8:
        read_as(<int8_t*>NULL, column, start, count, shift, out)
    elif column.kind == INT16:
        read_as(<int16_t*>NULL, column, start, count, shift, out)
    elif column.kind == INT32:
        read_as(<int32_t*>NULL, column, start, count, shift, out)
    elif column.kind == INT64:
        read_as(<int64_t*>NULL, column, start, count, shift, out)
    elif column.kind == UINT8:
        read_as(<uint8_t*>NULL, column, start, count, shift, out)
    elif column.kind == UINT16:
        read_as(<uint16_t*>NULL, column, start, count, shift, out)
    elif column.kind == UINT32:
        read_as(<uint32_t*>NULL, column, start, count, shift, out)
    elif column.kind == UINT64:
        read_as(<uint64_t*>NULL, column, start, count, shift, out)
    elif column.kind == BOOLEAN:
        read_as(<Boolean*>NULL, column, start, count, shift, out)
    elif column.kind == FLOAT16:
        read_as(<Float16*>NULL, column, start, count, shift, out)
    elif column.kind == BFLOAT16:
        read_as(<BrainFloat16*>NULL, column, start, count, shift, out)
    else:
        read_as(<Split*>NULL, column, start, count, shift, out)


cdef void read_remainders(const Column* column, int64_t start, int64_t count, const double* rounded,
                          double* remainders_out) noexcept nogil:
    """Write what each value lost when it was read as the double in `rounded`."""
    cdef int64_t i
    memset(remainders_out, 0, round_up(count, LANES) * sizeof(double))
    if is_long(column):
        for i in range(count):
            if column.kind == SPLIT or fabs(rounded[i]) >= 2.0 ** 53:
                read_column(column, start + i, 1, rounded[i], remainders_out + i)
