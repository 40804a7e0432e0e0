# The sums of a run of ordinary rows in float64, with the lanes across the rows.
#
# Needs: simd/vectors, groups/tally

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


cdef inline void add_run_row(const double* panel, const double* weights, int64_t i, int64_t first,
                             int64_t length, double* sums) noexcept nogil:
    """Multiply column i against four columns from `first`."""
    cdef vec totals[GROUP]
    cdef vec left
    cdef int64_t row
    cdef int j
    for j in range(GROUP):
        totals[j] = splat(0)
    for row from 0 <= row < length by LANES:
        left = load(panel + i * PITCH + row)
        if weights:
            left = left * load(weights + row)
        for j in range(GROUP):
            totals[j] = muladd(left, load(panel + (first + j) * PITCH + row), totals[j])
    add_sums(sums + first, totals[0], totals[1], totals[2], totals[3])


cdef inline void shift_piece(const Column* column, int64_t start, int64_t count, bint is_last,
                             double shift, const double* mask, double* out) noexcept nogil:
    """Whole vectors are read where they can be, and the rows past the run are masked."""
    cdef const double* values = <const double*>column.data + start
    cdef int64_t row
    if is_last or not is_plain(column):
        pack_column(column, start, count, shift, out)
        return
    for row from 0 <= row < count by LANES:
        prefetch(values + row + PANEL_ROWS)
        store(out + row, where_positive(load(mask + row), load(values + row) - splat(shift)))


cdef inline bint sum_run(int64_t k, const ManyFits* job, int64_t first, int64_t stop, double* panel,
                         double* slot) noexcept nogil:
    """Returns False if some row is missing, bad or weightless. The panel's spare columns are 0."""
    cdef const Layout* block = job.block
    cdef int64_t i, j, start, count, pitch = round_up(k, LANES)
    cdef double* weights = panel + round_up(k, GROUP) * PITCH
    cdef double* sums = slot + pitch
    cdef double total = 0
    if not block.weights:
        weights = NULL
    memset(slot, 0, (k + 1) * pitch * sizeof(double))
    if job.has_intercept:
        for j in range(1, k):
            read_values_at(block.columns + j - 1, 0, &first, 1, slot + j)
    for start from first <= start < stop by PANEL_ROWS:
        count = min(stop - start, <int64_t>PANEL_ROWS)
        for i from 0 <= i < count by LANES:
            store(panel + i, is_positive(splat(count - i) - load(LANE_NUMBERS)))
        for j in range(1, k):
            shift_piece(block.columns + j - 1, start, count, start + count + LANES > block.rows,
                        slot[j], panel, panel + j * PITCH)
        if weights:
            pack_column(block.weights, start, count, 0, weights)
            for i in range(count):
                if not weights[i] > 0:
                    return False
        for i in range(1, k):
            for j from 0 <= j <= i by GROUP:
                add_run_row(panel, weights, i, j, count, sums + i * pitch)
            total += sums[i * pitch + i]
        sums[0] += dot(weights, panel, count) if weights else count
        if not isfinite(total):
            return False
    return True
