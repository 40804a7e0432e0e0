# L Lᵀ = the sums' correlation matrix, in float64 and on threads, without the columns that are weak.
#
# A column is weak if its pivot is below a floor. Its reciprocal is then zero, which leaves it out
# of every later row and of every solve.
#
# Needs: simd/vectors, gram/tiles, gram/sums

cdef enum:
    # The rows of a task. Two such bands, over PANEL_ROWS columns, stay in L2.
    BAND = 48
    INVERSE_ITERATIONS = 4
    # Right-hand sides that are substituted together, in the lanes.
    SIDES = GROUP * LANES

cdef struct Factor:
    const Sums* sums
    int64_t size, pitch
    double floor
    double* lower  # zero above the diagonal, as the tiles need
    double* scale  # 1 / √diagonal, or 0 for a column that is left out from the start
    double* reciprocal  # of the factor's diagonal
    Watch* watch
    Progress* progress  # rows that are finished


cdef struct Upcoming:
    # The stretch of two bands that comes next. Each tile prefetches one of its rows.
    const double* own
    const double* other
    int64_t rows


cdef inline Fetch next_row(Upcoming* upcoming, const Factor* factor) noexcept nogil:
    if not upcoming.rows:
        return no_fetch(upcoming)
    upcoming.rows -= 1
    cdef const double* band = upcoming.own if upcoming.rows % 2 else upcoming.other
    return Fetch(<const char*>(band + upcoming.rows // 2 * factor.pitch), LANES * sizeof(double))


cdef void add_band_products(const Factor* factor, int64_t group, int64_t first, int64_t stop,
                            int64_t start, int64_t length, Upcoming* upcoming,
                            double* products) noexcept nogil:
    """Multiply rows `first` to `stop` against four rows from `group`, over some columns."""
    cdef const double* columns = factor.lower + start
    cdef int others
    while length and first < stop:
        others = tile_width(stop - first)
        tile(others, columns + group * factor.pitch, columns + first * factor.pitch, factor.pitch,
             length, next_row(upcoming, factor), no_fetch(products), products)
        first += others
        products += GROUP * others


cdef void finish_group(Factor* factor, int64_t row, int64_t group,
                       const double* products) noexcept nogil:
    """Finish four entries of a row, given their dot products over the columns before `group`."""
    cdef double* lower = factor.lower + row * factor.pitch
    cdef const double* cross = factor.sums.cross.hi + row * factor.size
    cdef double value
    cdef int64_t j, k
    for j in range(group, min(group + GROUP, row + 1)):
        value = (1 if j == row else cross[j] * factor.scale[row] * factor.scale[j])
        value -= products[j - group]
        for k in range(group, j):
            value -= lower[k] * factor.lower[j * factor.pitch + k]
        if j < row:
            lower[j] = value * factor.reciprocal[j]
        elif value > factor.floor and factor.scale[j]:
            lower[j] = sqrt(value)
            factor.reciprocal[j] = 1 / lower[j]
        else:
            factor.reciprocal[j] = 0


cdef void factor_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """Factor a band of rows, from left to right, as the bands above it are finished."""
    cdef Factor* factor = <Factor*>context
    cdef double products[BAND * BAND]
    cdef int64_t top = task * BAND, stop = min(top + BAND, factor.size)
    cdef int64_t left, right, start, group, first, row
    cdef double* sums
    cdef const double* own = factor.lower + top * factor.pitch
    cdef const double* other
    cdef Upcoming upcoming = Upcoming(own, own, 0)
    memset(factor.lower + top * factor.pitch, 0,
           (round_up(stop, GROUP) - top) * factor.pitch * sizeof(double))
    for left from 0 <= left < stop by BAND:
        right = min(left + BAND, stop)
        if not factor.progress.wait_for(min(right, top), factor.watch, worker):
            return
        for group from left <= group < right by GROUP:
            memset(&products[(group - left) * BAND], 0, GROUP * (stop - top) * sizeof(double))
        other = factor.lower + left * factor.pitch
        for start from 0 <= start < left by PANEL_ROWS:
            if start + PANEL_ROWS < right:
                upcoming = Upcoming(own + start + PANEL_ROWS, other + start + PANEL_ROWS, 2 * BAND)
            else:
                upcoming = Upcoming(own, other + BAND * factor.pitch, 2 * BAND)
            for group from left <= group < right by GROUP:
                add_band_products(factor, group, max(top, group), stop, start,
                                  min(left - start, <int64_t>PANEL_ROWS), &upcoming,
                                  &products[(group - left) * BAND])
        for group from left <= group < right by GROUP:
            first = max(top, group)
            sums = &products[(group - left) * BAND]
            add_band_products(factor, group, first, stop, left, round_up(group - left, LANES),
                              &upcoming, sums)
            for row in range(first, stop):
                finish_group(factor, row, group, sums + GROUP * (row - first))
        if factor.watch.stopped(worker, BAND * left):
            return
    factor.progress.reach(stop)


cdef int factorise(Factor* factor, Call call, int threads) except -1:
    cdef Progress progress
    factor.watch = &call.watch
    factor.progress = &progress
    return call.share(factor, factor_band, ceil_div(factor.size, BAND),
                      BAND * factor.size * factor.size // 8, threads)


cdef void substitute(const Factor* factor, double* values) noexcept nogil:
    """values = (L Lᵀ)⁻¹ values."""
    cdef int64_t i
    for i in range(factor.size):
        values[i] = (values[i] - dot(factor.lower + i * factor.pitch, values, i)) * (
            factor.reciprocal[i])
    for i in range(factor.size - 1, -1, -1):
        values[i] *= factor.reciprocal[i]
        subtract_multiple(values, values[i], factor.lower + i * factor.pitch, i)


cdef void substitute_many(const Factor* factor, double* values) noexcept nogil:
    """Do the same for SIDES right-hand sides, which lie side by side."""
    cdef vec totals[GROUP]
    cdef const double* row
    cdef double* other
    cdef int64_t i, j
    cdef int k
    for i in range(factor.size):
        row = factor.lower + i * factor.pitch
        for k in range(GROUP):
            totals[k] = load(values + i * SIDES + k * LANES)
        for j in range(i):
            for k in range(GROUP):
                totals[k] = muladd(-splat(row[j]), load(values + j * SIDES + k * LANES), totals[k])
        for k in range(GROUP):
            store(values + i * SIDES + k * LANES, totals[k] * splat(factor.reciprocal[i]))
    for i in range(factor.size - 1, -1, -1):
        row = factor.lower + i * factor.pitch
        for k in range(GROUP):
            totals[k] = load(values + i * SIDES + k * LANES) * splat(factor.reciprocal[i])
            store(values + i * SIDES + k * LANES, totals[k])
        for j in range(i):
            for k in range(GROUP):
                other = values + j * SIDES + k * LANES
                store(other, muladd(-splat(row[j]), totals[k], load(other)))


cdef double smallest_eigenvalue(const Factor* factor, double* vector) noexcept nogil:
    """Find it by inverse iteration, which errs on the high side by a small factor."""
    cdef int64_t i, n = factor.size
    cdef double estimate = 1, size
    for i in range(n):
        vector[i] = patternless(i)
    for _ in range(INVERSE_ITERATIONS):
        substitute(factor, vector)
        size = sqrt(dot(vector, vector, n))
        if size == 0 or factor.watch.stopped(0, n * n):
            return 1
        estimate = 1 / size
        for i in range(n):
            vector[i] *= estimate
    for i in range(n):
        if factor.reciprocal[i]:
            estimate = min(estimate, 1 / (factor.reciprocal[i] * factor.reciprocal[i]))
    return estimate


cdef inline int64_t pitch_of_factor(int64_t size) noexcept nogil:
    return round_up(size, 2 * LINE) + LINE


def factor_shape(int64_t size):
    """Return that of the array which a factor needs."""
    return round_up(size, GROUP), pitch_of_factor(size)


cdef Factor view_factor(given) except *:
    cdef const double[:, :] lower = given.lower
    cdef const double[::1] scale = given.scale, reciprocal = given.reciprocal
    cdef Factor factor
    factor.size = scale.shape[0]
    factor.pitch = lower.strides[0] // sizeof(double)
    factor.lower = <double*>&lower[0, 0]
    factor.scale = <double*>&scale[0]
    factor.reciprocal = <double*>&reciprocal[0]
    return factor
