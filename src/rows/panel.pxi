# A panel is a few hundred rows as shifted float64 columns, so that the lanes run across rows
# whatever the caller's layout. Each column is padded with zeros to a whole vector.
#
# Needs: simd/twofold, rows/block, rows/lookahead

cdef enum:
    # From column to column. The extra line keeps them out of each other's cache sets.
    PITCH = PANEL_ROWS + LINE
    # Rows transposed at a time: whole cache lines are written while the source stays in L1.
    STRIP_ROWS = 32
    # Independent sums, enough to hide most of a multiply-add's latency.
    COMBINED_VECTORS = 4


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
            first_shift = splat(shift[j])
            second_shift = splat(shift[j + 1])
            row = source + strip * row_pitch + j
            out = panel + j * PITCH + strip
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


cdef void shift_precisely(const Column* column, int64_t start, int64_t count, double shift,
                          Pairs values) noexcept nogil:
    """values.hi, which was packed with no shift, becomes the exact value less `shift`."""
    cdef ddvec value
    cdef int64_t i
    read_remainders(column, start, count, values.hi, values.lo)
    for i from 0 <= i < count by LANES:
        value = exact_sum(load(values.hi + i), splat(-shift))
        put_vec(values, i, exact_sum(value.hi, value.lo + load(values.lo + i)))
    pad(values.hi, count)
    pad(values.lo, count)


cdef inline void combine(const double* factors, int64_t columns, const double* values,
                         int64_t length, double* total_out) noexcept nogil:
    """Write Σ factorⱼ × column j of a panel."""
    cdef vec totals[COMBINED_VECTORS]
    cdef int64_t row, i, j, whole = length - length % (COMBINED_VECTORS * LANES)
    for row from 0 <= row < whole by COMBINED_VECTORS * LANES:
        for i in range(COMBINED_VECTORS):
            totals[i] = splat(0)
        for j in range(columns):
            for i in range(COMBINED_VECTORS):
                totals[i] = muladd(
                    splat(factors[j]), load(values + j * PITCH + row + i * LANES), totals[i])
        for i in range(COMBINED_VECTORS):
            store(total_out + row + i * LANES, totals[i])
    for row from whole <= row < length by LANES:
        totals[0] = splat(0)
        for j in range(columns):
            totals[0] = muladd(splat(factors[j]), load(values + j * PITCH + row), totals[0])
        store(total_out + row, totals[0])


cdef void combine_precisely(Pairs factors, const int64_t* places, int64_t columns, Pairs values,
                            int64_t length, Pairs total_out) noexcept nogil:
    cdef int64_t j
    fill(total_out.hi, length, 0)
    fill(total_out.lo, length, 0)
    for j in range(columns):
        if factors.hi[j]:
            twofold_subtract_multiple(total_out, widen(0) - get(factors, j),
                                      offset(values, (places[j] if places else j) * PITCH), length)
