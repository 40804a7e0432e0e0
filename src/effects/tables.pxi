# Arithmetic on tables that have a row for each level, in float64. Each row is contiguous.
#
# Needs: effects/level_sums

cdef struct Table:
    double* values
    int64_t pitch

cdef struct TableJob:
    int64_t levels, width
    Table first, second, out
    const double* first_factors
    const double* second_factors


cdef inline Table table_of(const double[:, :] array) noexcept nogil:
    return Table(<double*>&array[0, 0], array.strides[0] // 8)


cdef int run_on_tables(TableJob* job, Task work, int threads) except -1:
    return Call().share(job, work, ceil_div(job.levels, LEVELS_PER_TASK),
                        8 * LEVELS_PER_TASK * job.width, threads)


cdef void combine_task(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef TableJob job = (<TableJob*>context)[0]  # A copy, which no store can alias.
    cdef int64_t level, j, whole = job.width - job.width % LANES
    cdef const double* first
    cdef const double* second
    cdef double* out
    for level in range(task * LEVELS_PER_TASK, min((task + 1) * LEVELS_PER_TASK, job.levels)):
        first = job.first.values + level * job.first.pitch
        second = job.second.values + level * job.second.pitch
        out = job.out.values + level * job.out.pitch
        for j from 0 <= j < whole by LANES:
            store(out + j, load(first + j) * load(job.first_factors + j)
                  + load(second + j) * load(job.second_factors + j))
        for j in range(whole, job.width):
            out[j] = first[j] * job.first_factors[j] + second[j] * job.second_factors[j]


def combine_tables(const double[:, :] first, const double[::1] first_factors,
                   const double[:, :] second, const double[::1] second_factors, int threads,
                   double[:, :] out):
    """Write first × its factors + second × its factors, with a factor for each column."""
    cdef TableJob job = TableJob(out.shape[0], out.shape[1], table_of(first), table_of(second),
                                 table_of(out), &first_factors[0], &second_factors[0])
    run_on_tables(&job, combine_task, threads)


cdef void divide_task(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef TableJob job = (<TableJob*>context)[0]
    cdef int64_t level, j, whole = job.width - job.width % LANES
    cdef const double* row
    cdef double* out
    cdef double divisor
    for level in range(task * LEVELS_PER_TASK, min((task + 1) * LEVELS_PER_TASK, job.levels)):
        row = job.first.values + level * job.first.pitch
        divisor = job.second.values[level * job.second.pitch]
        out = job.out.values + level * job.out.pitch
        for j from 0 <= j < whole by LANES:
            store(out + j, load(row + j) / splat(divisor))
        for j in range(whole, job.width):
            out[j] = row[j] / divisor


def divide_rows(const double[:, :] table, const double[:, :] divisors, int threads,
                double[:, :] out):
    cdef TableJob job = TableJob(out.shape[0], out.shape[1], table_of(table), table_of(divisors),
                                 table_of(out), NULL, NULL)
    run_on_tables(&job, divide_task, threads)


cdef void dots_task(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef TableJob job = (<TableJob*>context)[0]
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.levels)
    cdef int64_t level, j, first
    cdef double* out = job.out.values + task * job.width
    cdef double total
    cdef vec totals
    if job.width < LANES:
        for j in range(job.width):
            total = 0
            for level in range(low, high):
                total += (job.first.values[level * job.first.pitch + j]
                          * job.second.values[level * job.second.pitch + j])
            out[j] = total
        return
    for j from 0 <= j < job.width by LANES:
        first = min(j, job.width - LANES)  # The last vector may repeat some columns.
        totals = splat(0)
        for level in range(low, high):
            totals = muladd(load(job.first.values + level * job.first.pitch + first),
                            load(job.second.values + level * job.second.pitch + first), totals)
        store(out + first, totals)


def column_dots(const double[:, :] first, const double[:, :] second, int threads,
                double[::1] dots_out):
    """Add the dot product of each column with the same column of the other table."""
    cdef Call call = Call()
    cdef int64_t task, j, width = first.shape[1], tasks = ceil_div(first.shape[0], LEVELS_PER_TASK)
    cdef Table parts = Table(call.scratch(tasks * width), width)
    cdef TableJob job = TableJob(first.shape[0], width, table_of(first), table_of(second), parts,
                                 NULL, NULL)
    run_on_tables(&job, dots_task, threads)
    for task in range(tasks):
        for j in range(width):
            dots_out[j] += parts.values[task * width + j]
