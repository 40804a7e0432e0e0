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
    # Columns of 16-bit floats that are widened at a time.
    WIDENED_COLUMNS = 96
    # Rows whose levels are subtracted at a time, so that their tables' rows stay in L1.
    WITHIN_ROWS = 64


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


cdef inline void transpose(const real* source, int64_t features, int64_t row_pitch, int64_t rows,
                           const double* shift, double* panel, Fetch* fetch) noexcept nogil:
    cdef int64_t strip, pair, j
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
                fetch_next(fetch)
                prefetch_soon(next_strip)
                next_strip += 2 * LANES
                load_columns(row, row_pitch, &first, &second)
                store(out, first - first_shift)
                store(out + PITCH, second - second_shift)
                row += LANES * row_pitch
                out += LANES


cdef inline void transpose_halves(const Layout* block, int64_t start, int64_t rows,
                                  const double* shift, double* panel, Fetch fetch) noexcept nogil:
    """Widen a strip at a time, and then transpose it as float32."""
    cdef float widened[STRIP_ROWS * WIDENED_COLUMNS]
    cdef int64_t strip, band, first, height, i, pitch = block.half_pitch
    cdef int64_t width = min(block.features, <int64_t>WIDENED_COLUMNS)
    cdef bint is_brain = block.columns.kind == BFLOAT16
    cdef const char* source
    for strip from 0 <= strip < rows by STRIP_ROWS:
        height = min(rows - strip, <int64_t>STRIP_ROWS)
        for band from 0 <= band < block.features by WIDENED_COLUMNS:
            first = min(band, block.features - width)  # The last band may repeat some columns.
            source = block.columns.data + 2 * ((start + strip) * pitch + first)
            if pitch == width:
                widen_halves(source, height * width, is_brain, widened)
            else:
                for i in range(height):
                    widen_halves(source + 2 * i * pitch, width, is_brain, widened + i * width)
            transpose(<const float*>widened, width, width, height, shift + first,
                      panel + first * PITCH + strip, &fetch)


cdef inline int64_t count_alike(const Column* columns, int64_t most) noexcept nogil:
    """Return how many columns from the first are within columns, side by side in its tables."""
    cdef int64_t count = 0
    while (count < most and columns[count].kind == WITHIN
           and columns[count].recipe.tables == columns.recipe.tables
           and columns[count].recipe.place == columns.recipe.place + count):
        count += 1
    return count


cdef inline void subtract_pair(const double** levels, int64_t j, const double** sources,
                               const double* factors, int64_t length, const double* shift,
                               double* out, Fetch* fetch) noexcept nogil:
    cdef vec first, second, first_shift = splat(shift[0]), second_shift = splat(shift[1])
    cdef const double* first_source = sources[0]
    cdef const double* second_source = sources[1]
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        fetch_next(fetch)
        gather_columns(levels + i, j, &first, &second)
        if factors:
            first = first * load(factors + i)
            second = second * load(factors + i)
        store(out + i, (load(first_source + i) - first) - first_shift)
        store(out + PITCH + i, (load(second_source + i) - second) - second_shift)


cdef void pack_within(const Column* columns, int64_t width, int64_t start, int64_t count,
                      const double* shift, double* panel, Fetch* upcoming) noexcept nogil:
    """Pack an even count of alike within columns, for whole vectors of rows, two at a time."""
    cdef const Recipe* recipe = columns.recipe
    cdef const LevelTable* table
    cdef const Column* given
    cdef const double* levels[WITHIN_ROWS]
    cdef const double* sources[2]
    cdef const double* pair_shift
    cdef double factors[WITHIN_ROWS]
    cdef double no_shift[2]
    cdef Fetch fetch = upcoming[0]
    cdef int64_t i, j, k, side
    memset(no_shift, 0, sizeof(no_shift))
    for k in range(recipe.n_tables):
        table = recipe.tables + k
        for i in range(count):
            levels[i] = table.values + table.codes[start + i] * table.pitch + recipe.place
            prefetch_soon(levels[i])
            prefetch_soon(levels[i] + width - 1)
        if table.factor:
            read_column(table.factor, start, count, 0, factors)
        for j from 0 <= j < width by 2:
            for side in range(2):
                given = columns[j + side].recipe.inputs
                sources[side] = panel + (j + side) * PITCH
                if k == 0 and is_plain(given):
                    sources[side] = <const double*>given.data + start
                elif k == 0:
                    read_column(given, start, count, 0, panel + (j + side) * PITCH)
            pair_shift = shift + j if k == recipe.n_tables - 1 else <const double*>no_shift
            if table.factor:
                subtract_pair(levels, j, sources, factors, count, pair_shift, panel + j * PITCH,
                              &fetch)
            else:
                subtract_pair(levels, j, sources, NULL, count, pair_shift, panel + j * PITCH,
                              &fetch)
        if k == 0:  # Only the first table's loops were paid for.
            upcoming[0] = fetch
            fetch = no_fetch(panel)


cdef void pack_first(const Layout* block, int64_t width, int64_t start, int64_t count,
                     const double* shift, double* panel, Fetch fetch) noexcept nogil:
    """Pack the first `width` columns, which are at least the features."""
    cdef int64_t j = 0, together, k, whole = count - count % LANES
    cdef const char* source
    while j < width:
        source = block.columns.data + start * block.columns.stride
        together = block.features
        if j == 0 and block.half_pitch:
            transpose_halves(block, start, whole, shift, panel, fetch)
        elif j == 0 and block.row_pitch and block.columns.kind == FLOAT64:
            transpose(<const double*>source, together, block.row_pitch, whole, shift, panel, &fetch)
        elif j == 0 and block.row_pitch:
            transpose(<const float*>source, together, block.row_pitch, whole, shift, panel, &fetch)
        else:
            together = count_alike(block.columns + j, width - j) // 2 * 2
            if not together:
                pack_column(block.columns + j, start, count, shift[j], panel + j * PITCH)
                j += 1
                continue
            for k from 0 <= k < whole by WITHIN_ROWS:
                pack_within(block.columns + j, together, start + k,
                            min(whole - k, <int64_t>WITHIN_ROWS), shift + j, panel + j * PITCH + k,
                            &fetch)
        if whole < count:
            for k in range(j, j + together):
                pack_column(block.columns + k, start + whole, count - whole, shift[k],
                            panel + k * PITCH + whole)
        j += together


cdef inline void pack_features(const Layout* block, int64_t start, int64_t count,
                               const double* shift, double* panel, Fetch fetch) noexcept nogil:
    pack_first(block, block.features, start, count, shift, panel, fetch)


cdef inline void pack(const Layout* block, int64_t start, int64_t count, const double* shift,
                      double* panel, Fetch fetch) noexcept nogil:
    pack_first(block, block.width, start, count, shift, panel, fetch)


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
