# The coefficients of some columns on the strong ones: substituted in float64, and refined against
# the double-double sums. The matrix is C + diag(ridge).
#
# Needs: solve/cholesky

cdef enum:
    MAX_REFINEMENTS = 10
    MISSED_ROWS = 32

cdef struct Regressions:
    const Factor* factor
    const double* ridge
    const int64_t* columns  # their places in the sums
    int64_t count
    Pairs slopes, missed  # β and c − Cβ, with a row for each column
    double* changes  # by column: the size of the latest one
    double* spare  # by worker: SIDES × n


cdef void correct_slopes(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Regressions* job = <Regressions*>context
    cdef const double* scale = job.factor.scale
    cdef int64_t i, j, n = job.factor.size, first = task * SIDES
    cdef int64_t count = min(job.count - first, <int64_t>SIDES)
    cdef int64_t step = SIDES if count > GROUP else 1, apart = 1 if count > GROUP else n
    cdef double* values = job.spare + worker * SIDES * n
    cdef double value
    if count > GROUP:
        memset(values, 0, SIDES * n * sizeof(double))
    for i in range(count):
        for j in range(n):
            values[i * apart + j * step] = job.missed.hi[(first + i) * n + j] * scale[j]
        if count <= GROUP:
            substitute(job.factor, values + i * n)
    if count > GROUP:
        substitute_many(job.factor, values)
    for i in range(first, first + count):
        job.changes[i] = 0
        for j in range(n):
            value = values[(i - first) * apart + j * step]
            job.changes[i] = max(job.changes[i], fabs(value))
            put(job.slopes, i * n + j, get(job.slopes, i * n + j) + widen(value * scale[j]))


cdef void find_missed(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Regressions* job = <Regressions*>context
    cdef Pairs cross = job.factor.sums.cross
    cdef int64_t i, j, n = job.factor.size
    for j in range(task * MISSED_ROWS, min((task + 1) * MISSED_ROWS, n)):
        for i in range(job.count):
            put(job.missed, i * n + j, get(cross, job.columns[i] * n + j)
                - twofold_dot(offset(cross, j * n), offset(job.slopes, i * n), n)
                - widen(job.ridge[j]) * get(job.slopes, i * n + j))


cdef int regress(Regressions* job, Call call, double precision, int threads) except -1:
    """Fill job.slopes, until the next change would be under `precision` times the first."""
    cdef int64_t i, step, n = job.factor.size, tasks = ceil_div(job.count, SIDES)
    cdef double* first = call.scratch(3 * job.count)
    cdef double* last = first + job.count
    cdef bint is_settled
    job.changes = last + job.count
    job.missed = new_pairs(call, job.count * n)
    job.spare = call.scratch(min(threads, tasks) * SIDES * n)
    for i in range(job.count):
        memcpy(job.missed.hi + i * n, job.factor.sums.cross.hi + job.columns[i] * n, n * 8)
    if job.count:
        for step in range(MAX_REFINEMENTS):
            if step:
                call.share(job, find_missed, ceil_div(n, MISSED_ROWS),
                           TWOFOLD_EFFORT * MISSED_ROWS * job.count * n, threads)
            call.share(job, correct_slopes, tasks, min(job.count, <int64_t>SIDES) * n * n, threads)
            is_settled = step > 0 or precision >= 1
            for i in range(job.count):
                if not step:
                    first[i] = job.changes[i]
                elif job.changes[i]:  # Each change shrinks by a like ratio, until it is rounding.
                    is_settled &= (job.changes[i] / last[i] * job.changes[i] <= precision * first[i]
                                   or job.changes[i] > last[i] / 8)
                last[i] = job.changes[i]
            if is_settled:
                break
    return 0


def substitute_rows(given, const double[:, ::1] right, int threads, double[:, :, ::1] solved_out):
    """Add each row of `right` times the inverse of a factor's matrix."""
    cdef Call call = Call()
    cdef Factor factor = view_factor(given)
    cdef int64_t n = factor.size, count = right.shape[0], tasks = ceil_div(count, SIDES)
    cdef Regressions job = Regressions(
        &factor, NULL, NULL, count, matrix_pairs(solved_out), pairs(&right[0, 0], NULL),
        call.scratch(count), call.scratch(min(threads, tasks) * SIDES * n))
    call.share(&job, correct_slopes, tasks, min(count, <int64_t>SIDES) * n * n, threads)
