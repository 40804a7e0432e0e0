# For one block of rows and one target, in float64:
#
#     r = level + Σ βⱼ (xⱼ − cⱼ) − (y − c),    gⱼ += Σ w r (xⱼ − cⱼ)
#
# Wide rows are walked along their length, four at a time. Anything else is walked by columns,
# with the lanes across rows. Either way the gradient reuses values that are still in cache.

cdef enum:
    # Narrower rows than this spend more on summing lanes than a transposition would cost.
    MIN_ROW_FEATURES = 2 * LANES - 1
    # How far ahead of a stream of reads to prefetch, in bytes.
    PREFETCH_DISTANCE = 1024


cdef struct Source:
    const double* values
    double centre
    # Where the next block's values lie, and the bytes that a vector of them takes.
    const char* upcoming
    int64_t step


cdef inline int64_t slot_of(int64_t j, int64_t features) noexcept nogil:
    """Where feature j lies in a vector laid out for rows.

    A row's last load ends at the row's end, overlapping the one before it, so that there is no
    scalar tail. The overlapped lanes have slopes of zero.
    """
    return j if j < features - features % LANES else j + round_up(features, LANES) - features


cdef inline void add_row_terms(const real** rows, int64_t at, vec centre, vec slopes,
                               vec* totals) noexcept nogil:
    cdef int i
    for i in range(GROUP):
        prefetch(<const char*>(rows[i] + at) + PREFETCH_DISTANCE)
        totals[i] = muladd(load(rows[i] + at) - centre, slopes, totals[i])


cdef inline void add_row_gradient(const real** rows, int64_t at, vec centre, const vec* pulls,
                                  double* gradient) noexcept nogil:
    cdef vec total = (load(rows[0] + at) - centre) * pulls[0]
    cdef int i
    for i in range(1, GROUP):
        total = muladd(load(rows[i] + at) - centre, pulls[i], total)
    store(gradient, load(gradient) + total)


cdef inline void walk_four_rows(const real** rows, int64_t features, const double* centre,
                                const double* slopes, const double* weights, double* residuals,
                                double* gradient) noexcept nogil:
    """Add Σ β (x − c) to four residuals, and their terms to the gradient unless it is NULL."""
    cdef int64_t j, last = round_up(features, LANES) - LANES, overlap = features - LANES
    cdef vec totals[GROUP]
    cdef int i
    for i in range(GROUP):
        totals[i] = splat(0)
    for j from 0 <= j < last by LANES:
        add_row_terms(rows, j, load(centre + j), load(slopes + j), totals)
    add_row_terms(rows, overlap, load(centre + overlap), load(slopes + last), totals)
    add_sums(residuals, totals[0], totals[1], totals[2], totals[3])
    if gradient:
        for i in range(GROUP):
            totals[i] = splat(residuals[i] * weights[i] if weights else residuals[i])
        for j from 0 <= j < last by LANES:
            add_row_gradient(rows, j, load(centre + j), totals, gradient + j)
        add_row_gradient(rows, overlap, load(centre + overlap), totals, gradient + last)


cdef inline void add_column_terms(int columns, const Source* sources, const double* slopes,
                                  int64_t length, double* residuals) noexcept nogil:
    cdef Source source[GROUP]
    cdef vec slope[GROUP]
    cdef vec total
    cdef int j
    cdef int64_t i
    for j in range(columns):
        source[j], slope[j] = sources[j], splat(slopes[j])
    for i from 0 <= i < length by LANES:
        total = load(residuals + i)
        for j in range(columns):
            prefetch(source[j].upcoming)
            source[j].upcoming += source[j].step
            total = muladd(load(source[j].values + i) - splat(source[j].centre), slope[j], total)
        store(residuals + i, total)


cdef inline void add_column_gradient(int columns, const Source* sources, const double* pulls,
                                     int64_t length, double* gradient) noexcept nogil:
    cdef Source source[GROUP]
    cdef vec totals[GROUP]
    cdef int j
    cdef int64_t i
    for j in range(GROUP):
        totals[j] = splat(0)
    for j in range(columns):
        source[j] = sources[j]
    for i from 0 <= i < length by LANES:
        for j in range(columns):
            totals[j] = muladd(
                load(source[j].values + i) - splat(source[j].centre), load(pulls + i), totals[j])
    add_sums(gradient, totals[0], totals[1], totals[2], totals[3])


cdef void walk_columns(int64_t count, const Source* sources, const double* slopes, int64_t length,
                       double* residuals) noexcept nogil:
    cdef int64_t j, whole = count - count % GROUP
    for j from 0 <= j < whole by GROUP:
        add_column_terms(GROUP, sources + j, slopes + j, length, residuals)
    if count & 2:
        add_column_terms(2, sources + whole, slopes + whole, length, residuals)
    if count & 1:
        add_column_terms(1, sources + count - 1, slopes + count - 1, length, residuals)


cdef void walk_columns_back(int64_t count, const Source* sources, const double* pulls,
                            int64_t length, double* gradient) noexcept nogil:
    """The gradient, from the last column first, since that is the freshest in cache."""
    cdef int64_t j, whole = count - count % GROUP
    if count & 1:
        add_column_gradient(1, sources + count - 1, pulls, length, gradient + count - 1)
    if count & 2:
        add_column_gradient(2, sources + whole, pulls, length, gradient + whole)
    for j in range(whole // GROUP - 1, -1, -1):
        add_column_gradient(GROUP, sources + GROUP * j, pulls, length, gradient + GROUP * j)


cdef void add_totals(double* residuals, const double* weights, int64_t length,
                     double* totals) noexcept nogil:
    """totals += Σ w r², Σ w r and Σ w, and r becomes w·r. A negative weight gives NaN."""
    cdef vec squares = splat(0), total = splat(0), weight = splat(0), negative = splat(0)
    cdef vec residual, pull
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        pull = residual = load(residuals + i)
        if weights:
            pull = residual * load(weights + i)
            weight = weight + load(weights + i)
            negative = negative + where_positive(-load(weights + i), splat(NAN))
            store(residuals + i, pull)
        squares, total = muladd(pull, residual, squares), total + pull
    add_sums(totals, squares, total, weight + negative, splat(0))
