# The normal equation (C + diag(ridge)) β = c, with a bound on its error.
#
# Strong columns are factored in float64, and only the weak ones cost double-double.
#
# Needs: solve/weak

cdef enum:
    # Beyond this many targets, slopes are refined only if the sums are good enough to gain by it.
    FEW_TARGETS = 4

# As in fastreg/_backends/sums.py.
cdef double PROMISE = 1e-9, PRECISE_ERROR = 16 * DBL_EPSILON * DBL_EPSILON
# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
cdef double QUICK_EIGENVALUE = 1e-9
# A column is weak if its squared rounding is over this share of its squares, unless most are as
# coarse; and in any case beyond the second share.
cdef double COARSE_ROUNDING = 1e-6, COARSEST_ROUNDING = 1e-2
# As in fastreg/_backends/sums.py.
cdef double ARITHMETIC_EPSILON = 2.0 ** -23, SHARED_OFFSET = 16
cdef double HIGHEST_FLOOR = 0.25
# What refinement aims at: for slopes, and for relations, which decide the rank.
cdef double SLOPE_PRECISION = 1e-26, RELATION_PRECISION = 1e-32

cdef struct Normal:
    Sums sums
    const double* errors
    const double* epsilon
    const double* ridge
    int64_t max_rank
    bint has_plain_units
    # What `size_columns` finds.
    double* roots  # of each column's squares
    double* resolutions  # how far rounding may have moved each feature
    double disturbance
    # Results. `theta` has a row for each target.
    double* theta
    double* rss
    uint8_t* non_unique
    int64_t rank
    double smallest, error, sensitivity


cdef double relative_error(const Normal* job, int64_t j) noexcept nogil:
    return job.errors[j] / (job.roots[j] * job.roots[j]) if job.roots[j] else 0


cdef int size_columns(Normal* job, Call call) except -1:
    cdef const Sums* sums = &job.sums
    cdef int64_t j, n = sums.features
    cdef double size, shared, features = 0, columns = 0
    job.roots = call.scratch(sums.width + n)
    job.resolutions = job.roots + sums.width
    for j in range(sums.width):
        job.roots[j] = sqrt(max(sums.squares.hi[j], 0.0) + (job.ridge[j] if j < n else 0))
        columns = max(columns, relative_error(job, j))
        if j < n:
            features = columns
            size = sqrt(job.roots[j] ** 2 + sums.weight.hi * sums.mean.hi[j] ** 2)
            shared = min(job.epsilon[j], ARITHMETIC_EPSILON) * min(
                size, SHARED_OFFSET * job.roots[j])
            job.resolutions[j] = max(job.epsilon[j] * size, sqrt(<double>n) * shared)
    job.disturbance = sqrt(features * columns * (n + 1))
    return 0


cdef double choose_candidates(const Normal* job, Factor* factor) noexcept nogil:
    """Scale the columns that may be strong. Return the eigenvalue that their rounding calls for."""
    cdef int64_t j, coarse = 0, n = factor.size
    cdef double share, largest = 0
    for j in range(n):
        coarse += job.resolutions[j] ** 2 > COARSE_ROUNDING * job.roots[j] ** 2
    cdef double limit = COARSEST_ROUNDING if 2 * coarse > n else COARSE_ROUNDING
    for j in range(n):
        share = (job.resolutions[j] / job.roots[j]) ** 2 if job.roots[j] else INFINITY
        factor.scale[j] = 1 / job.roots[j] if share <= limit else 0
        largest = max(largest, share if factor.scale[j] else 0)
    return 4 * largest


cdef bint factor_strong_columns(Normal* job, Factor* factor, Call call, double least,
                                int threads) except -1:
    """Factor the columns that leave an eigenvalue of at least `least`, if that can be done.

    A pivot can be far above the eigenvalue that it hides, so a second floor is higher.
    """
    cdef double* vector = call.scratch(factor.size)
    cdef double needed = max(least, choose_candidates(job, factor))
    cdef int attempt
    factor.sums = &job.sums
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


cdef bint solve_factored(Normal* job, Factor* factor, Call call, int threads) except -1:
    """Return False if most columns are weak, or a relation among them is in doubt."""
    cdef const Sums* sums = &job.sums
    cdef int64_t i, j, n = sums.features, targets = sums.width - n, count = 0, constants = 0
    cdef double* tolerances = call.scratch(n)
    cdef int64_t* columns = <int64_t*>call.scratch(sums.width + n)
    cdef double precision = SLOPE_PRECISION, least_error = 1
    cdef Regressions fits
    cdef Weak weak
    factor.sums = sums
    for j in range(n):
        # The elimination adds rounding of its own, like a random walk over the columns.
        tolerances[j] = job.resolutions[j] + sqrt(
            job.errors[j] + PRECISE_ERROR / 32 * sqrt(<double>n) * job.roots[j] ** 2)
        job.non_unique[j] = not job.roots[j]
        columns[count] = j
        count = count + (job.roots[j] != 0 and not factor.reciprocal[j])
        constants = constants + job.non_unique[j]
    job.rank = n - count - constants
    if job.rank > job.max_rank or count > max(job.rank, <int64_t>SIDES):
        return False
    for i in range(targets):
        columns[count + i] = n + i
        least_error = min(least_error, relative_error(job, n + i))
    if (targets > FEW_TARGETS and least_error > DBL_EPSILON
            and DBL_EPSILON * sqrt(n + 1.0) < PROMISE / 4 * job.smallest):
        precision = 1
    cdef Pairs regressions = new_pairs(call, (count + targets) * n)
    fits.factor = factor
    fits.ridge = job.ridge
    fits.columns = columns
    fits.count = count
    fits.slopes = regressions
    regress(&fits, call, RELATION_PRECISION, threads)
    fits.columns = columns + count
    fits.count = targets
    fits.slopes = offset(regressions, count * n)
    regress(&fits, call, precision, threads)
    job.error = job.disturbance / job.smallest

    weak = Weak(sums, n, count, targets, 0, columns + sums.width, regressions, fits.slopes,
                new_pairs(call, (count + targets) * count), new_pairs(call, targets), job.roots,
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
            return False
    with nogil:
        shorten_slopes(&weak)
    call.raise_if_interrupted()
    job.rank = job.rank + weak.joined
    job.smallest = weak.smallest
    write_results(job, &weak)
    return True


cdef bint factor_and_solve(Normal* job, Call call, double tolerance, int threads) except -1:
    """Solve with a factor of the columns whose sums are good to `tolerance` as they are."""
    cdef int64_t n = job.sums.features
    cdef Factor factor
    factor.size = n
    factor.pitch = pitch_of_factor(n)
    factor.scale = call.scratch(2 * n)
    factor.reciprocal = factor.scale + n
    factor.lower = call.scratch(round_up(n, GROUP) * factor.pitch)
    size_columns(job, call)
    cdef double least = max(QUICK_EIGENVALUE, job.disturbance / tolerance)
    return (factor_strong_columns(job, &factor, call, least, threads)
            and solve_factored(job, &factor, call, threads))


cdef Normal view_normal(Call call, sums, const double[::1] ridge) except *:
    cdef const double[::1] errors = sums.error, epsilon = sums.epsilon
    cdef Normal job
    memset(&job, 0, sizeof(job))
    job.sums = view_sums(sums)
    job.errors = &errors[0]
    job.ridge = job.epsilon = call.scratch(job.sums.width, True)
    if ridge is None:
        job.epsilon = &epsilon[0]
    else:  # A penalty makes the solution unique, whatever the rounding of the stored values.
        job.ridge = &ridge[0]
    job.has_plain_units = sums.units.are_plain
    return job


def factor_sums(sums, const double[::1] ridge, double least, int threads, factor_out):
    """Return the strong columns' least eigenvalue, or None if no choice of them reaches `least`."""
    cdef Call call = Call()
    cdef Normal job = view_normal(call, sums, ridge)
    cdef Factor factor = view_factor(factor_out)
    size_columns(&job, call)
    return job.smallest if factor_strong_columns(&job, &factor, call, least, threads) else None


def solve(sums, const double[::1] ridge, int64_t max_rank, double tolerance, given, int threads,
          double[:, ::1] theta_out, double[::1] rss_out, uint8_t[::1] non_unique_out):
    """Solve the normal equation, with a factor if one is `given`.

    Returns the rank, the error, the least eigenvalue and the sensitivity; or None.
    """
    cdef Call call = Call()
    cdef Normal job = view_normal(call, sums, ridge)
    cdef Factor factor
    cdef bint is_solved
    job.max_rank = max_rank
    job.theta = &theta_out[0, 0]
    job.rss = &rss_out[0]
    job.non_unique = &non_unique_out[0]
    if given is None:
        is_solved = factor_and_solve(&job, call, tolerance, threads)
    else:
        factor = view_factor(given)
        size_columns(&job, call)
        job.smallest = given.smallest
        is_solved = solve_factored(&job, &factor, call, threads)
    return (job.rank, job.error, job.smallest, job.sensitivity) if is_solved else None
