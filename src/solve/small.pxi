# A whole small fit in one call: double-double sums, the checks on them, and the normal equation.
# Such a fit would otherwise spend nine tenths of its time in Python.
#
# Needs: solve/normal

# As in fastreg/_moments/passes.py, where whatever fails these is dealt with.
cdef double POOR_SHIFT = 16, SAFE_RANGE = 2.0 ** 300


cdef bint are_ordinary(const Sums* sums, const double* about_shift) noexcept:
    cdef int64_t j
    cdef double mean
    for j in range(sums.width):
        mean = sums.mean.hi[j] * sums.mean.hi[j]
        if not (about_shift[j] <= min(SAFE_RANGE, POOR_SHIFT * sums.squares.hi[j])
                and mean < SAFE_RANGE and (about_shift[j] or mean) > 1 / SAFE_RANGE):
            return False
    return True


def fit_small(BlockView view, list epsilons, double[::1] out):
    """Fit unweighted rows with an intercept. `out` gets theta, mean, squares, error and cross.

    Returns None, or the rank, the error and the columns whose slopes are not unique.
    """
    cdef Call call = Call()
    cdef const Layout* block = &view.layout
    cdef int64_t j, n = block.features, p = block.width
    cdef double* mean = &out[(p - n) * (n + 1)]
    cdef double* errors = mean + 4 * p
    cdef double* spare = call.scratch(4 * p, True)
    cdef GramJob gram
    cdef Normal job
    job.sums.features = n
    job.sums.width = p
    job.sums.mean = pairs(mean, mean + p)
    job.sums.squares = pairs(mean + 2 * p, mean + 3 * p)
    job.sums.cross = pairs(errors + p, errors + p + p * n)
    choose_shift(block, spare)
    sum_gram(&gram, call, block, n, True, spare, NULL, 1)
    centre(&gram, call, &job.sums, 1, errors)
    if not are_ordinary(&job.sums, errors):
        return None
    for j in range(p):
        errors[j] *= PRECISE_ERROR
        spare[j] = epsilons[j]
    job.errors = errors
    job.epsilon = spare
    job.ridge = spare + p
    job.rss = spare + 2 * p
    job.non_unique = <uint8_t*>(spare + 3 * p)
    job.theta = &out[0]
    job.max_rank = block.rows - 1
    job.has_plain_units = True
    if not factor_and_solve(&job, call, PROMISE, 1):
        return None
    return job.rank, job.error, [j for j in range(n) if job.non_unique[j]]
