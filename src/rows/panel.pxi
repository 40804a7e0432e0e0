# A panel is a few hundred rows as shifted float64 columns, so that the lanes run across rows
# whatever the caller's layout. Each column is padded with zeros to a whole vector.
#
# Needs: rows/block, rows/lookahead

cdef enum:
    # From column to column. The extra line keeps them out of each other's cache sets.
    PITCH = PANEL_ROWS + LINE
    # Rows transposed at a time: whole cache lines are written while the source stays in L1.
    STRIP_ROWS = 32


cdef inline void pad(double* column, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count, round_up(count, LANES)):
        column[i] = 0


cdef inline void fill(double* column, int64_t count, double value) noexcept nogil:
    cdef int64_t i
    for i from 0 <= i < count by LANES:
        store(column + i, splat(value))
    pad(column, count)


cdef inline void pack_column(const Column* column, int64_t start, int64_t count, double shift,
                             double* out) noexcept nogil:
    read_column(column, start, count, shift, out)
    pad(out, count)


cdef inline void transpose(const real* source, const Layout* block, int64_t rows,
                           const double* shift, double* panel, Fetch fetch) noexcept nogil:
    cdef int64_t strip, pair, j, features = block.features, row_pitch = block.row_pitch
    cdef vec first, second, first_shift, second_shift
    cdef const real* row
    cdef double* out
    cdef double* end
    cdef const real* next_strip = source + STRIP_ROWS * row_pitch
    for strip from 0 <= strip < rows by STRIP_ROWS:
        for pair in range(0, features, 2):
            j = min(pair, features - 2)  # An odd last column is paired with the one before it.
            first_shift, second_shift = splat(shift[j]), splat(shift[j + 1])
            row, out = source + strip * row_pitch + j, panel + j * PITCH + strip
            end = out + min(rows - strip, <int64_t>STRIP_ROWS)
            while out != end:
                fetch_next(&fetch)
                prefetch_soon(next_strip)
                next_strip += 2 * LANES
                load_columns(row, row_pitch, &first, &second)
                store(out, first - first_shift)
                store(out + PITCH, second - second_shift)
                row += LANES * row_pitch
                out += LANES


cdef void pack_features(const Layout* block, int64_t start, int64_t count, const double* shift,
                        double* panel, Fetch fetch) noexcept nogil:
    cdef int64_t j, done = count - count % LANES if block.row_pitch else 0
    cdef const char* source = block.columns.data + start * block.columns.stride
    if block.columns.kind == FLOAT64:
        transpose(<const double*>source, block, done, shift, panel, fetch)
    else:
        transpose(<const float*>source, block, done, shift, panel, fetch)
    if done < count:
        for j in range(block.features):
            pack_column(block.columns + j, start + done, count - done, shift[j],
                        panel + j * PITCH + done)


cdef void pack(const Layout* block, int64_t start, int64_t count, const double* shift,
               double* panel, Fetch fetch) noexcept nogil:
    cdef int64_t j
    pack_features(block, start, count, shift, panel, fetch)
    for j in range(block.features, block.width):
        pack_column(block.columns + j, start, count, shift[j], panel + j * PITCH)
