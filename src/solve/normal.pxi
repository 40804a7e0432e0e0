# The normal equation (C + diag(ridge)) β = c, with a bound on its error.
#
# Strong columns are factored in float64, and only the weak ones cost double-double.
#
# Needs: solve/weak

cdef enum Verdict:
    # As Verdict in fastreg/_backends/problems.py.
    SOLVED, HAS_WEAK_COLUMNS, TOO_HARD

cdef enum:
    # Beyond this many targets, slopes are refined only if the sums are good enough to gain by it.
    FEW_TARGETS = 4

# As in fastreg/_backends/sums.py.
cdef double PROMISE = 1e-9, PRECISE_ERROR = 16 * DBL_EPSILON * DBL_EPSILON
# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
cdef double QUICK_EIGENVALUE = 1e-9
# Columns whose squared rounding adds up to less than this share of their squares are not in doubt.
cdef double COARSE_ROUNDING = 1e-6
cdef double HIGHEST_FLOOR = 0.25
# What refinement aims at: for slopes, and for relations, which decide the rank.
cdef double SLOPE_PRECISION = 1e-26, RELATION_PRECISION = 1e-32

cdef struct Normal:
    Sums sums
    const double* errors
    const double* epsilon
    const double* ridge
    int64_t max_rank
    bint stops_at_weak, has_plain_units
    # Results. `theta` has a row for each target; `weak` marks the weak columns.
    double* theta
    double* rss
    uint8_t* weak
    uint8_t* non_unique
    Pairs regressions  # on the strong columns: a row for each weak one, and then for each target
    int64_t rank
    double smallest, error, sensitivity


cdef double relative_error(const Normal* job, const double* roots, int64_t j) noexcept nogil:
    return job.errors[j] / (roots[j] * roots[j]) if roots[j] else 0


cdef double size_columns(Normal* job, Factor* factor, double* roots, double* tolerances,
                         double* disturbance_out) noexcept nogil:
    """Returns the eigenvalue that the strong columns must have."""
    cdef const Sums* sums = &job.sums
    cdef int64_t j, n = sums.features
    cdef double rounding, share, coarseness = 0, features = 0, columns = 0
    for j in range(sums.width):
        roots[j] = sqrt(max(sums.squares.hi[j], 0.0) + (job.ridge[j] if j < n else 0))
        columns = max(columns, relative_error(job, roots, j))
        if j >= n:
            continue
        features = columns
        rounding = job.epsilon[j] * sqrt(roots[j] ** 2 + sums.weight.hi * sums.mean.hi[j] ** 2)
        # The elimination adds rounding of its own, like a random walk over the columns.
        tolerances[j] = rounding + sqrt(
            job.errors[j] + PRECISE_ERROR / 32 * sqrt(<double>n) * roots[j] * roots[j])
        share = (rounding / roots[j]) ** 2 if roots[j] else INFINITY
        factor.scale[j] = 1 / roots[j] if share * n < COARSE_ROUNDING else 0
        coarseness += share if factor.scale[j] else 0
    disturbance_out[0] = sqrt(features * columns * (n + 1))
    return max(QUICK_EIGENVALUE, disturbance_out[0] / PROMISE, 4 * coarseness)


cdef bint factor_strong_columns(Normal* job, Factor* factor, Call call, double needed,
                                int threads) except -1:
    """Factor the strong columns.

    A pivot can be far above the eigenvalue that it hides, so a second floor is higher.
    """
    cdef double* vector = call.scratch(factor.size)
    cdef int attempt
    for attempt in range(3):
        factor.floor = HIGHEST_FLOOR if attempt == 2 else min(
            needed * (4 * factor.size if attempt else 1), HIGHEST_FLOOR)
        factorise(factor, call, threads)
        with nogil:
            job.smallest = smallest_eigenvalue(factor, vector)
        if job.smallest >= needed or factor.floor == HIGHEST_FLOOR:
            break
    return job.smallest >= needed


cdef void write_results(Normal* job, const Weak* weak) noexcept nogil:
    cdef const Sums* sums = &job.sums
    cdef int64_t j, target, n = sums.features
    cdef Pairs slopes
    cdef double largest, disturbance
    job.sensitivity = weak.sensitivity
    for target in range(weak.targets):
        slopes = offset(weak.slopes, target * n)
        job.theta[target * (n + 1)] = (
            get(sums.mean, n + target) - twofold_dot(sums.mean, slopes, n)).hi
        memcpy(job.theta + target * (n + 1) + 1, slopes.hi, n * sizeof(double))
        job.rss[target] = weak.rss.hi[target]
        largest = weak.roots[n + target]
        disturbance = job.errors[n + target]
        for j in range(n):
            largest = max(largest, fabs(slopes.hi[j]) * weak.roots[j])
            disturbance += slopes.hi[j] * slopes.hi[j] * job.errors[j]
        if largest:
            job.error = max(job.error, weak.sensitivity * sqrt(disturbance) / largest)


cdef int solve_normal(Normal* job, Call call, int threads) except -1:
    """Returns a Verdict."""
    cdef const Sums* sums = &job.sums
    cdef int64_t i, j, n = sums.features, targets = sums.width - n, count = 0, constants = 0
    cdef double* roots = call.scratch(sums.width + 3 * n)
    cdef double* tolerances = roots + sums.width
    cdef int64_t* columns = <int64_t*>call.scratch(sums.width + n)
    cdef double disturbance, precision = SLOPE_PRECISION, least_error = 1
    cdef Factor factor
    cdef Regressions fits
    cdef Weak weak
    factor.sums = sums
    factor.size = n
    factor.pitch = round_up(n, 2 * LINE) + LINE
    factor.scale = tolerances + n
    factor.reciprocal = tolerances + 2 * n
    factor.lower = call.scratch(round_up(n, GROUP) * factor.pitch)
    cdef double needed = size_columns(job, &factor, roots, tolerances, &disturbance)
    if not factor_strong_columns(job, &factor, call, needed, threads):
        return TOO_HARD
    for j in range(n):
        job.non_unique[j] = not roots[j]
        job.weak[j] = roots[j] != 0 and not factor.reciprocal[j]
        columns[count] = j
        count = count + job.weak[j]
        constants = constants + job.non_unique[j]
    job.rank = n - count - constants
    if job.rank > job.max_rank or count > max(job.rank, <int64_t>SIDES):
        return TOO_HARD
    for i in range(targets):
        columns[count + i] = n + i
        least_error = min(least_error, relative_error(job, roots, n + i))
    if (count and job.stops_at_weak) or (
            targets > FEW_TARGETS and least_error > DBL_EPSILON
            and DBL_EPSILON * sqrt(n + 1.0) < PROMISE / 4 * job.smallest):
        precision = 1
    job.regressions = new_pairs(call, (count + targets) * n)
    fits.factor = &factor
    fits.ridge = job.ridge
    fits.columns = columns
    fits.count = count
    fits.slopes = job.regressions
    regress(&fits, call, 1 if job.stops_at_weak else RELATION_PRECISION, threads)
    fits.columns = columns + count
    fits.count = targets
    fits.slopes = offset(job.regressions, count * n)
    regress(&fits, call, precision, threads)
    job.error = disturbance / job.smallest
    if count and job.stops_at_weak:
        return HAS_WEAK_COLUMNS

    weak = Weak(sums, n, count, targets, 0, columns + sums.width, job.regressions, fits.slopes,
                new_pairs(call, (count + targets) * count), new_pairs(call, targets), roots,
                tolerances, job.errors, 0, job.smallest, &call.watch)
    with nogil:
        for i in range(targets):
            put(weak.rss, i, get(sums.squares, n + i) - twofold_dot(
                offset(sums.cross, (n + i) * n), offset(weak.slopes, i * n), n))
        form_schur(&weak, columns, job.ridge)
        join_clear_columns(&weak, min(count, job.max_rank - job.rank))
    for i in range(weak.joined, count):
        if not (job.has_plain_units
                and tidy_relation(&weak, weak.order[i], columns[weak.order[i]], job.non_unique)):
            return TOO_HARD
    with nogil:
        shorten_slopes(&weak)
    call.raise_if_interrupted()
    job.rank = job.rank + weak.joined
    job.smallest = weak.smallest
    write_results(job, &weak)
    return SOLVED


def solve(sums, const double[::1] ridge, int64_t max_rank, bint stops_at_weak, int threads,
          double[:, ::1] theta_out, double[::1] rss_out, uint8_t[:, ::1] marks_out):
    """Solve the normal equation.

    `marks_out` is for the weak columns, and then those whose slopes are not unique.

    Returns the verdict, the rank, the least eigenvalue, the error, the sensitivity, and with
    HAS_WEAK_COLUMNS the regressions as bytes.
    """
    cdef Call call = Call()
    cdef const double[::1] errors = sums.error, epsilon = sums.epsilon
    cdef Normal job
    cdef int64_t j, rows = theta_out.shape[0]
    memset(&job, 0, sizeof(job))
    job.sums = view_sums(sums)
    job.errors = &errors[0]
    job.ridge = job.epsilon = call.scratch(job.sums.width, True)
    if ridge is None:
        job.epsilon = &epsilon[0]
    else:  # A penalty makes the solution unique, whatever the rounding of the stored values.
        job.ridge = &ridge[0]
    job.max_rank = max_rank
    job.stops_at_weak = stops_at_weak
    job.has_plain_units = sums.units.are_plain
    job.theta = &theta_out[0, 0]
    job.rss = &rss_out[0]
    job.weak = &marks_out[0, 0]
    job.non_unique = &marks_out[1, 0]
    verdict = solve_normal(&job, call, threads)
    regressions = None
    if verdict == HAS_WEAK_COLUMNS:
        for j in range(job.sums.features):
            rows += job.weak[j]
        regressions = (<const char*>job.regressions.hi)[:rows * job.sums.features * 8]
    return verdict, job.rank, job.smallest, job.error, job.sensitivity, regressions
