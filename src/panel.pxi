# A panel is a block of rows as shifted float64 columns, so that the lanes run across rows
# whatever the caller's layout. Each column is padded with zeros to a whole vector.

cdef enum:
    # No lane adds more than 64 terms in a block, which bounds the rounding error of its sum.
    BLOCK_ROWS = 128 + 128 * (LANES > 2)
    # Rows transposed at a time: whole cache lines are written while the source stays in L1.
    STRIP_ROWS = 16


cdef inline int64_t panel_pitch(int64_t rows) noexcept nogil:
    # The extra line keeps the columns out of each other's cache sets.
    return round_up(min(rows, <int64_t>BLOCK_ROWS), 2 * LINE) + LINE


cdef inline void pad(double* column, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count, round_up(count, LANES)):
        column[i] = 0


cdef inline void pack_column(const Column* column, int64_t start, int64_t count, double shift,
                             double* out) noexcept nogil:
    read_column(column, start, count, shift, out)
    pad(out, count)


cdef inline void transpose_strip(const real* source, const Layout* table, const double* shift,
                                 double* panel, int64_t pitch) noexcept nogil:
    cdef int64_t i, pair, j, features = table.features, row_pitch = table.row_pitch
    cdef vec first, second, first_shift, second_shift
    for pair in range(0, features, 2):
        j = min(pair, features - 2)  # An odd last column is paired with the one before it.
        first_shift, second_shift = splat(shift[j]), splat(shift[j + 1])
        for i from 0 <= i < STRIP_ROWS by LANES:
            load_columns(source + i * row_pitch + j, row_pitch, &first, &second)
            store(panel + j * pitch + i, first - first_shift)
            store(panel + (j + 1) * pitch + i, second - second_shift)


cdef void pack_features(const Layout* table, int64_t start, int64_t count, const double* shift,
                        double* panel, int64_t pitch) noexcept nogil:
    cdef int64_t i, j, done = count - count % STRIP_ROWS if table.row_pitch else 0
    cdef const char* source
    for i from 0 <= i < done by STRIP_ROWS:
        source = table.columns.data + (start + i) * table.columns.stride
        if table.columns.kind == FLOAT64:
            transpose_strip(<const double*>source, table, shift, panel + i, pitch)
        else:
            transpose_strip(<const float*>source, table, shift, panel + i, pitch)
    if done < count:
        for j in range(table.features):
            pack_column(table.columns + j, start + done, count - done, shift[j],
                        panel + j * pitch + done)


cdef void pack(const Layout* table, int64_t start, int64_t count, const double* shift,
               double* panel, int64_t pitch) noexcept nogil:
    cdef int64_t j
    pack_features(table, start, count, shift, panel, pitch)
    for j in range(table.features, table.width):
        pack_column(table.columns + j, start, count, shift[j], panel + j * pitch)


cdef struct Lookahead:
    # The bytes of the next block, handed out a run at a time to loops that have arithmetic to do.
    const Layout* table
    int64_t start, count, next_column
    const char* cursor
    int64_t left


cdef inline void look_ahead(Lookahead* ahead, const Layout* table, int64_t start,
                            int64_t stop) noexcept nogil:
    ahead.table, ahead.start, ahead.count = table, start, min(stop - start, <int64_t>BLOCK_ROWS)
    ahead.next_column = 0 if start < stop else table.width + 1
    ahead.cursor, ahead.left = <const char*>table, 0


cdef inline bint advance_column(Lookahead* ahead) noexcept nogil:
    cdef const Layout* table = ahead.table
    cdef const Column* column
    cdef int64_t columns
    while ahead.next_column < table.width + (table.weights != NULL):
        column = table.columns + ahead.next_column
        columns = table.features if table.row_pitch and ahead.next_column == 0 else 1
        ahead.next_column += columns
        # Reversed and sparsely strided columns are left to the hardware.
        if 0 < column.stride <= 2 * columns * column.itemsize:
            ahead.cursor = column.data + ahead.start * column.stride
            ahead.left = ahead.count * column.stride
            return True
    return False


cdef inline const char* next_run(Lookahead* ahead, int64_t size, int64_t* size_out) noexcept nogil:
    """The start of up to `size` bytes that are worth prefetching."""
    cdef const char* start
    if ahead.left == 0 and not advance_column(ahead):
        size_out[0] = 0
        return <const char*>ahead
    start, size_out[0] = ahead.cursor, min(size, ahead.left)
    ahead.cursor += size_out[0]
    ahead.left -= size_out[0]
    return start
