# Taking effects out, and summing by level, in double-double. Few fits need either.
#
# Needs: runtime/call, simd/twofold, rows/block

cdef enum:
    PRECISE_TASK_ROWS = 16 * PANEL_ROWS

cdef struct PreciseLevels:
    const Layout* layout
    const int32_t** codes
    const double** tables
    int64_t n_tables
    double* out


cdef inline void read_exactly(const Column* column, int64_t start, int64_t count, double* high_out,
                              double* low_out) noexcept nogil:
    read_column(column, start, count, 0, high_out)
    read_remainders(column, start, count, high_out, low_out)


cdef void subtract_precisely(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """out[i] = row i − Σ tableₖ[codeₖ[i]], with each value's two parts side by side."""
    cdef const PreciseLevels* job = <PreciseLevels*>context
    cdef int64_t width = job.layout.width
    cdef int64_t stop = min((task + 1) * PRECISE_TASK_ROWS, job.layout.rows)
    cdef int64_t start, count, i, j, k
    cdef double high[PANEL_ROWS]
    cdef double low[PANEL_ROWS]
    cdef dd value
    for start from task * PRECISE_TASK_ROWS <= start < stop by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, stop - start)
        for j in range(width):
            read_exactly(job.layout.columns + j, start, count, high, low)
            for i in range(count):
                value = twofold(high[i], low[i])
                for k in range(job.n_tables):
                    value = value - widen(job.tables[k][job.codes[k][start + i] * width + j])
                job.out[2 * ((start + i) * width + j)] = value.hi
                job.out[2 * ((start + i) * width + j) + 1] = value.lo


def subtract_levels_precisely(BlockView view, list codes, list tables, int threads,
                              double[:, ::1] within_out):
    cdef vector[const int32_t*] code_starts
    cdef vector[const double*] table_starts
    cdef const int32_t[::1] code
    cdef const double[:, ::1] table
    for code, table in zip(codes, tables):
        code_starts.push_back(&code[0])
        table_starts.push_back(&table[0, 0])
    cdef PreciseLevels job = PreciseLevels(&view.layout, code_starts.data(), table_starts.data(),
                                           len(tables), &within_out[0, 0])
    Call().share(&job, subtract_precisely, ceil_div(view.layout.rows, PRECISE_TASK_ROWS),
                 32 * PRECISE_TASK_ROWS * view.layout.width, threads)


cdef struct PreciseSums:
    const Layout* layout
    const int32_t* codes
    int64_t n_levels
    double* own  # Each task sums into a table of its own, so that none shares a cache line.
    double* out


cdef void sum_column_precisely(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """out[code[i], task] += w[i]·z[i], where z is 1 for the first task and a column for the rest.
    """
    cdef const PreciseSums* job = <PreciseSums*>context
    cdef int64_t rows = job.layout.rows
    cdef int64_t pitch = job.layout.width + 1
    cdef int64_t start, count, i, level
    cdef double high[PANEL_ROWS]
    cdef double low[PANEL_ROWS]
    cdef double weights[PANEL_ROWS]
    cdef dd* own = <dd*>job.own + worker * job.n_levels
    cdef Pairs out = pairs(job.out, job.out + job.n_levels * pitch)
    memset(<void*>own, 0, job.n_levels * sizeof(dd))
    for i in range(PANEL_ROWS):
        high[i] = 1
        low[i] = 0
        weights[i] = 1
    for start from 0 <= start < rows by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, rows - start)
        if task:
            read_exactly(job.layout.columns + task - 1, start, count, high, low)
        if job.layout.weights:
            read_column(job.layout.weights, start, count, 0, weights)
        for i in range(count):
            level = job.codes[start + i]
            own[level] = own[level] + twofold(high[i], low[i]) * widen(weights[i])
    for level in range(job.n_levels):
        put(out, level * pitch + task, get(out, level * pitch + task) + own[level])


def precise_level_sums(BlockView view, const int32_t[::1] codes, int threads,
                       double[:, :, ::1] sums_out):
    cdef Call call = Call()
    cdef int64_t levels = sums_out.shape[1]
    cdef int64_t tasks = view.layout.width + 1
    cdef double* own = call.scratch(2 * levels * min(threads, tasks))
    cdef PreciseSums job = PreciseSums(&view.layout, &codes[0], levels, own, &sums_out[0, 0, 0])
    call.share(&job, sum_column_precisely, tasks, 32 * view.layout.rows, threads)
