# Many small normal equations at once, one in each lane, by LDLᵀ.
#
# A fit's sums are those of z = [1, x − shift, y − shift], k columns in all. vⱼ is the combination
# of column j and those before it that comes nearest to zero; its squares are the pivot, and y's own
# holds −θ. A pivot that is lost in rounding is skipped, and whatever its vⱼ involves is NaN. In
# float64, a fit whose error bound breaks the promise, or whose rank is in doubt, is only flagged.
#
# Needs: groups/numbers, solve/normal

cdef enum Status:
    # As in fastreg/_backends/groupings.py.
    FITTED = 0
    UNDETERMINED = 1
    INACCURATE = 2

cdef enum:
    # A running sum is added to a second one after this many rows, which bounds its rounding.
    FLUSH_ROWS = 256
    MANY_COLUMNS = 12

cdef struct ManyFits:
    const Layout* block
    int64_t k, vectors, min_rows
    bint has_intercept, drops_missing, starts_precise
    const double* scales  # of the k − 1 columns, and then of the weights
    const double* epsilon
    const double* ridge  # what is added to each feature's squares; NULL for nothing
    # Results by fit. `errors` (θ's, then R², the residual sd and its freedom), `centres` and
    # `factors` may be NULL.
    double* theta
    double* errors
    double* centres  # the fitted value at the shift, and then the shift
    double* factors  # each vⱼ, the shift, and the pivots' inverses; only beside `errors`
    int64_t* counts
    uint8_t* status
    Watch* watch

cdef struct Batch:
    # The fits that wait for a full set of lanes.
    int filled
    int64_t places[LANES]
    double counts[LANES]
    double* space


cdef inline int64_t batch_numbers(int64_t k) noexcept nogil:
    return 2 * k * k + 14 * k + 1


cdef inline vec centre_if_spanned(const number* _type, int64_t k, Batch* batch, number* totals,
                                  vec unit) noexcept nogil:
    """With no intercept, centre y's squares if the features add up to a constant.

    `totals` are the sums of 1 and each column, and then y's squares. Returns 1 where it did so.
    """
    cdef const number* lower = <number*>batch.space
    cdef const number* v = lower + k * k
    cdef const number* inverse = v + k * k + k
    cdef vec* raw = <vec*>(inverse + 2 * k)
    cdef vec* centred = raw + k
    cdef const vec* rounding = centred + k
    cdef number left = totals[0]
    cdef vec bound = unit * high(totals[0]), slope, is_spanned
    cdef int64_t i, j
    for j in range(1, k - 1):
        for i in range(1, j):
            totals[j] = less_product(totals[j], lower[j * k + i], totals[i])
        left = less_product(left, totals[j] * totals[j], inverse[j])
    for i in range(1, k - 1):
        slope = high(totals[i]) * high(inverse[i])
        for j in range(i + 1, k - 1):
            slope = muladd(high(totals[j]) * high(inverse[j]), high(v[j * k + i]), slope)
        bound = muladd(slope * slope, muladd(unit, raw[i], rounding[i]), bound)
    is_spanned = is_positive(splat(k) * bound - high(left))
    centred[k - 1] = high(
        totals[k] - where_above_zero(is_spanned, totals[k - 1] * totals[k - 1] / totals[0]))
    return is_spanned


cdef inline void solve_batch(const number* _type, int64_t k, const ManyFits* job,
                             Batch* batch) noexcept nogil:
    cdef number* sums = <number*>batch.space  # which become L
    cdef number* v = sums + k * k
    cdef number* shift = v + k * k
    cdef number* inverse = shift + k  # of each pivot, or zero
    cdef number* row = inverse + k
    cdef vec* raw = <vec*>(row + k)
    cdef vec* centred = raw + k
    cdef vec* rounding = centred + k
    cdef vec* rounding_bounds = rounding + k  # the squared error of a skipped column's vⱼ, or −1
    cdef vec* levels = rounding_bounds + k  # vⱼ's value at the origin
    cdef vec count = load(batch.counts), weight = high(sums[0]), zero = splat(0), one = splat(1)
    cdef vec rank = splat(job.has_intercept), skipped = zero, doubt = zero, error = zero
    cdef vec terms, bound, kept, unit = splat(DBL_EPSILON / 8) * (
        count - where_positive(count - splat(FLUSH_ROWS), (count - splat(FLUSH_ROWS))
                               * splat(1 - 1.0 / FLUSH_ROWS)) + splat(16))
    cdef number* totals = sums + 2 * k * k + 12 * k
    cdef number value, pivot
    cdef vec about_zero, has_rows, most_rank = count
    cdef bint may_span = job.errors != NULL and not job.has_intercept
    cdef int64_t i, j, m, basis = 1
    kept = one
    if job.ridge:
        most_rank = splat(k)
        for j in range(1, k - 1):
            sums[j * k + j] = sums[j * k + j] + lifted(_type, splat(job.ridge[j - 1]))
    if may_span:
        for j in range(k):
            totals[j] = sums[j * k]
        totals[k] = sums[k * k - 1]
    if number is ddvec:
        unit = unit * splat(8 * DBL_EPSILON)
    inverse[0] = where_above_zero(weight * rank, lifted(_type, one) / sums[0])
    levels[0] = one
    rounding_bounds[0] = -one
    for j in range(1, k):
        # No fit has kept a column from `basis` on, as happens once their rows run out.
        if k < MANY_COLUMNS or lane_sum(kept) > 0:
            basis = j
        pivot = sums[j * k + j]
        raw[j] = high(pivot)
        centred[j] = raw[j] - square(sums[j * k]) * high(inverse[0])
        about_zero = muladd(weight, high(shift[j]), splat(2) * high(sums[j * k]))
        about_zero = muladd(about_zero, high(shift[j]), raw[j])
        rounding[j] = splat(job.epsilon[j - 1] ** 2) * about_zero
        for i in range(basis):
            value = sums[j * k + i]
            for m in range(i):
                value = less_product(value, row[m], sums[i * k + m])
            row[i] = value
            sums[j * k + i] = value * inverse[i]
            pivot = less_product(pivot, value, sums[j * k + i])
        terms = raw[j]
        bound = rounding[j]
        for i in range(basis, j):
            sums[j * k + i] = lifted(_type, zero)
            v[j * k + i] = lifted(_type, zero)
        for i in range(basis):
            value = lifted(_type, zero) - sums[j * k + i]
            for m in range(i + 1, basis):
                value = less_product(value, sums[j * k + m], v[m * k + i])
            v[j * k + i] = value
            if i:
                terms = muladd(square(value), raw[i], terms)
                bound = muladd(square(value), rounding[i], bound)
        if j == k - 1:
            break
        # Once the rows have run out a relation is exact, however the values were rounded.
        has_rows = is_positive(most_rank - rank)
        bound = splat(j) * muladd(unit, terms, bound * has_rows)
        kept = is_positive(high(pivot) - bound) * has_rows
        inverse[j] = where_above_zero(kept, lifted(_type, one) / pivot)
        error = muladd(unit * terms, high(inverse[j]), error)
        # A constant column, and one that is left over when the rows run out, are not in doubt.
        doubt = doubt + (one - kept) * is_positive(raw[j]) * has_rows
        rank = rank + kept
        skipped = skipped + (one - kept)
        rounding_bounds[j] = bound * (one - kept) - kept
    j = k - 1
    bound = centred[j]
    for i in range(1, j):
        bound = muladd(square(v[j * k + i]), centred[i], bound)
    # Positive if the error breaks the promise, or the sums overflowed or began to underflow.
    error = is_positive(error * error * terms * splat(k) - splat(PROMISE * PROMISE) * bound)
    error = error + one - is_positive(splat(1e300) - terms)
    for i in range(1, k):
        error = error + one - is_positive(splat(1e300) - raw[i]) + where_positive(
            raw[i], is_positive(splat(1e-280) - raw[i]))
    if may_span:
        doubt = doubt + centre_if_spanned(_type, k, batch, totals, unit)
    if number is vec:
        error = error + doubt
        if job.errors:
            error = error + is_positive(count - rank) * is_positive(
                unit * terms - splat(PROMISE) * high(pivot))
    # Residual squares that cannot be told from zero are zero.
    finish_batch(_type, k, job, batch, where_positive(high(pivot) - unit * terms, high(pivot)),
                 count - rank, error, job.errors != NULL or lane_sum(skipped) > 0)


cdef inline vec level_at_origin(const number* v, const number* shift, int64_t j) noexcept nogil:
    cdef number level = v[0] - shift[j]
    cdef int64_t i
    for i in range(1, j):
        level = less_product(level, v[i], shift[i])
    return high(level)


cdef vec find_unknowns(const number* _type, int64_t k, const ManyFits* job, Batch* batch,
                       vec* variances, vec* unknown) noexcept nogil:
    """Find each coefficient's variance, and whether a relation involves it. Returns any doubt."""
    cdef number* v = <number*>batch.space + k * k
    cdef number* shift = v + k * k
    cdef number* inverse = shift + k
    cdef vec* rounding_bounds = <vec*>(inverse + 2 * k) + 3 * k
    cdef vec* levels = rounding_bounds + k
    cdef vec term, involved, is_skipped, doubt = splat(0)
    cdef int64_t i, j
    for j in range(k - 1):
        variances[j] = high(inverse[j])
        unknown[j] = splat(0)
        if j:
            levels[j] = level_at_origin(v + j * k, shift, j)
            variances[0] = muladd(levels[j] * levels[j], high(inverse[j]), variances[0])
        for i in range(1, j):
            variances[i] = muladd(square(v[j * k + i]), high(inverse[j]), variances[i])
    for j in range(1, k - 1):
        is_skipped = splat(1) - is_positive(-rounding_bounds[j])
        unknown[j] = unknown[j] + is_skipped
        for i in range(1 - job.has_intercept, j):
            term = square(v[j * k + i]) if i else levels[j] * levels[j]
            involved = is_positive(term - rounding_bounds[j] * variances[i])
            unknown[i] = unknown[i] + is_skipped * involved
            doubt = doubt + is_skipped * is_positive(term) * (splat(1) - involved)
    return doubt


cdef inline void write_ordinary(int64_t size, ManyFits job, Batch* batch,
                                const vec* theta) noexcept nogil:
    """Write ordinary fits. `job` is a copy, which no store can alias."""
    cdef int64_t j, place
    cdef int lane
    for lane in range(batch.filled):
        place = batch.places[lane]
        job.counts[place] = <int64_t>batch.counts[lane]
        job.status[place] = FITTED
        for j in range(size):
            job.theta[place * size + j] = element(theta + j, lane)[0]
    batch.filled = 0


cdef inline void finish_batch(const number* _type, int64_t k, const ManyFits* job, Batch* batch,
                              vec rss, vec freedom, vec error, bint is_unusual) noexcept nogil:
    cdef number* v = <number*>batch.space + k * k + (k - 1) * k  # y's
    cdef number* shift = v + k
    cdef vec* centred = <vec*>(shift + 3 * k) + k
    cdef vec* variances = centred + 4 * k
    cdef vec* unknown = variances + k
    cdef vec* theta = unknown + k
    cdef vec doubt, variance, n_known
    cdef int64_t j, place, size = k - 1
    cdef int lane, status
    theta[0] = splat(0) - level_at_origin(v, shift, size)
    for j in range(1, size):
        theta[j] = splat(0) - high(v[j])
    theta[size] = splat(0)
    if is_unusual:
        doubt = find_unknowns(_type, k, job, batch, variances, unknown)
        n_known = splat(0)
        for j in range(1 - job.has_intercept, size):
            n_known = n_known + splat(1) - is_positive(unknown[j])
        # A fit with no coefficient and no freedom has no digits to lose.
        error = where_positive(n_known + freedom, error)
        if number is vec:
            error = error + where_positive(n_known + freedom, doubt)
        variance = rss / freedom + (where_positive(splat(1) - freedom, splat(NAN)))
        for j in range(size):
            theta[size] = theta[size] + unknown[j]
            unknown[j] = where_positive(unknown[j], splat(NAN))
            theta[j] = theta[j] + unknown[j]
            variances[j] = root(variances[j] * variance) + unknown[j]
        variances[size] = splat(1) - rss / centred[size]
        unknown[0] = root(variance)  # These follow the variances, as the last of the statistics.
        unknown[1] = freedom
    store(<double*>(theta + k), error)
    if not (is_unusual or job.centres) and lane_sum(error) == 0:
        write_ordinary(size, job[0], batch, theta)
        return
    for lane in range(batch.filled):
        place = batch.places[lane]
        status = (INACCURATE * (element(theta + k, lane)[0] != 0)
                  + UNDETERMINED * (element(theta + size, lane)[0] > 0))
        job.counts[place] = <int64_t>batch.counts[lane]
        job.status[place] = status
        for j in range(size):
            job.theta[place * size + j] = element(theta + j, lane)[0]
        if job.errors:
            for j in range(size + 3):
                job.errors[place * (size + 3) + j] = element(variances + j, lane)[0]
        if job.factors:
            write_factors(<number*>batch.space + k * k, k, lane, job.factors + place * (k + 2) * k)
        if job.centres:
            job.centres[place * size] = ((<double*>(shift + size))[lane] - (<double*>v)[lane]
                                         + low_level(v, shift, size, lane))
            for j in range(1, size):
                job.centres[place * size + j] = (<double*>(shift + j))[lane]
    batch.filled = 0


cdef void write_factors(const number* v, int64_t k, int lane, double* out) noexcept nogil:
    cdef const number* shift = v + k * k
    cdef int64_t i, j
    memset(out, 0, (k + 2) * k * sizeof(double))
    for j in range(k):
        for i in range(j):
            out[j * k + i] = (<double*>(v + j * k + i))[lane]
        out[j * k + j] = 1
        if j:
            out[j * k] -= low_level(v + j * k, shift, j, lane)
            out[k * k + j] = (<double*>(shift + j))[lane]
        if j < k - 1:
            out[(k + 1) * k + j] = (<double*>(shift + k + j))[lane]


cdef inline double low_level(const number* v, const number* shift, int64_t size,
                             int lane) noexcept nogil:
    """Return what the shifts' low parts add to the fitted value at their high ones."""
    cdef double level = 0
    cdef int64_t j
    if number is ddvec:
        level = (<double*>(shift + size))[lane + LANES]
        for j in range(1, size):
            level += (<double*>(v + j))[lane] * (<double*>(shift + j))[lane + LANES]
    return level


cdef void solve_waiting(const number* _type, const ManyFits* job, Batch* batch) noexcept nogil:
    """Solve the waiting fits.

    The loops of the smallest fits cost more than their arithmetic, unless they are unrolled.
    """
    if number is vec:
        if job.k == 3:
            solve_batch(_type, 3, job, batch)
            return
    solve_batch(_type, job.k, job, batch)


cdef void leave_unfitted(const ManyFits* job, int64_t place, int64_t count,
                         int status) noexcept nogil:
    cdef int64_t j, size = job.k - 1
    job.counts[place] = count
    job.status[place] = status
    for j in range(size):
        job.theta[place * size + j] = NAN
        if job.centres:
            job.centres[place * size + j] = NAN
    if job.errors:
        for j in range(size + 3):
            job.errors[place * (size + 3) + j] = NAN


cdef inline void submit(int64_t k, const ManyFits* job, Batch* batch, const number* shift,
                        const number* sums, int64_t count, int64_t place) noexcept nogil:
    """Put one fit's sums, whose rows lie along the lanes, into a lane of the batch."""
    cdef number* staged = <number*>batch.space
    cdef int64_t i, j, vectors = ceil_div(k, LANES)
    cdef int lane = batch.filled
    if count < job.min_rows or not count:
        leave_unfitted(job, place, count, FITTED if count < job.min_rows else UNDETERMINED)
        return
    for i in range(k):
        for j in range(i + 1):
            copy_element(sums + i * vectors, j, staged + i * k + j, lane)
        copy_element(shift, i, staged + 2 * k * k + i, lane)
    batch.places[lane] = place
    batch.counts[lane] = count
    batch.filled = lane + 1
    if batch.filled == LANES:
        solve_waiting(sums, job, batch)
