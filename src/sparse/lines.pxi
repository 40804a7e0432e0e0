# One pass along the lines of a sparse matrix, in float64, with z = the stored value − its column's
# shift. Each task scatters into sums of its own, and those are added in order.
#
# Needs: sparse/matrix

cdef enum Motion:
    GATHER  # along[line] += Σ z·across[index]
    SCATTER  # total[index] += z·along[line]
    BOTH  # the first, and then the second with along[line] times its weight
    COLUMN_SUMS  # Σw, Σwz and Σwz² of each column's stored entries

cdef enum:
    # A task has at least this many entries, and several for each sum that it must hand on.
    TASK_ENTRIES = 1 << 16
    ENTRIES_PER_SUM = 8
    MOST_TASKS = 64
    ENTRY_EFFORT = 8

cdef struct Lines:
    const Sparse* matrix
    Motion motion
    const double* shift  # NULL for zeros
    const double* weights  # by row
    const double* across
    double* along
    double* total
    double* parts  # by slot
    int64_t size, tasks


cdef inline void walk_line(bint shifts, const real* values, const index* indices, int64_t count,
                           const Lines* job, int64_t line, double* part) noexcept nogil:
    cdef const double* shift = job.shift
    cdef const double* across = job.across
    cdef bint by_rows = job.matrix.by_rows
    cdef double z, weight, factor = 0, other = 0
    cdef int64_t k, j
    if job.motion == COLUMN_SUMS:
        for k in range(count):
            j = indices[k] if by_rows else line
            z = values[k] - (shift[j] if shifts else 0)
            weight = job.weights[line if by_rows else indices[k]]
            part[3 * j] += weight
            part[3 * j + 1] += weight * z
            part[3 * j + 2] += weight * z * z
        return
    if job.motion != SCATTER:
        for k in range(count):
            z = values[k] - (shift[indices[k] if by_rows else line] if shifts else 0)
            factor, other = other + z * across[indices[k]], factor  # Two sums hide the latency.
        job.along[line] += factor + other
    if job.motion != GATHER:
        factor = job.along[line] * (job.weights[line] if job.motion == BOTH else 1)
        for k in range(count):
            z = values[k] - (shift[indices[k] if by_rows else line] if shifts else 0)
            part[indices[k]] += z * factor


cdef void walk_lines(const real* values, const index* indices, const Lines* job, int64_t task,
                     double* part) noexcept nogil:
    cdef int64_t line, start, count
    for line in range(first_line(job.matrix, task, job.tasks),
                      first_line(job.matrix, task + 1, job.tasks)):
        start = job.matrix.starts[line]
        count = job.matrix.starts[line + 1] - start
        if job.shift:
            walk_line(True, values + start, indices + start, count, job, line, part)
        else:
            walk_line(False, values + start, indices + start, count, job, line, part)


cdef void lines_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Lines* job = <Lines*>context
    cdef const Sparse* matrix = job.matrix
    cdef double* part = job.parts + slot * job.size
    memset(part, 0, job.size * sizeof(double))
    if matrix.has_float32 and matrix.has_int32:
        walk_lines(<const float*>matrix.values, <const int32_t*>matrix.indices, job, task, part)
    elif matrix.has_float32:
        walk_lines(<const float*>matrix.values, <const int64_t*>matrix.indices, job, task, part)
    elif matrix.has_int32:
        walk_lines(<const double*>matrix.values, <const int32_t*>matrix.indices, job, task, part)
    else:
        walk_lines(<const double*>matrix.values, <const int64_t*>matrix.indices, job, task, part)


cdef void lines_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Lines* job = <Lines*>context
    cdef int64_t j
    for j in range(job.size):
        job.total[j] += job.parts[slot * job.size + j]


cdef int run_lines(Lines job, Call owner, int threads) except -1:
    """Add to the job's `size` totals. Tasks are cut by the matrix alone, not by the threads."""
    cdef Call call = Call()
    cdef int64_t entries = stored_count(job.matrix)
    job.tasks = min(ceil_div(entries + 1, max(<int64_t>TASK_ENTRIES, ENTRIES_PER_SUM * job.size)),
                    <int64_t>MOST_TASKS)
    job.tasks += job.tasks % 2 if job.tasks > 1 else 0
    cdef Job tasks = Job(&job, lines_work, lines_commit, job.tasks, 1,
                         ENTRY_EFFORT * entries // job.tasks + job.size, 1, 1)
    assign_workers(&tasks, threads, job.size)
    job.parts = call.scratch(tasks.slots * job.size)
    call.execute(&tasks)
    owner.watch.stopped(0, ENTRY_EFFORT * entries + job.size + LINE)
    return owner.raise_if_interrupted()
