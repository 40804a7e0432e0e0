# Which rows have a NaN in some column, how many each column has, and whether any is infinite.
#
# Needs: rows/block

cdef enum:
    MISSING_TASK_ROWS = 1 << 15

cdef struct MissingScan:
    const Layout* block
    uint8_t* is_missing
    int64_t* counts  # For each task and column: its NaNs, and then its infinities.


cdef inline bint are_finite(const double* values, int64_t count) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef int64_t i
    if count < PANEL_ROWS:
        return False
    for i from 0 <= i < PANEL_ROWS by 2 * LANES:
        prefetch(values + i + 2 * PANEL_ROWS)
        even = even + load(values + i)
        odd = odd + load(values + i + LANES)
    return isfinite(lane_sum(even + odd))


cdef void scan_missing(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const MissingScan* job = <MissingScan*>context
    cdef const Layout* block = job.block
    cdef int64_t stop = min((task + 1) * MISSING_TASK_ROWS, block.rows)
    cdef int64_t* counts = job.counts + 2 * task * block.width
    cdef int64_t start, count, i, j, is_nan, nans, infinities
    cdef int64_t flags[PANEL_ROWS]
    cdef double spare[PANEL_ROWS]
    cdef const double* values
    cdef uint8_t* is_missing
    cdef bint has_any
    memset(flags, 0, sizeof(flags))
    for start from task * MISSING_TASK_ROWS <= start < stop by PANEL_ROWS:
        count = min(stop - start, <int64_t>PANEL_ROWS)
        has_any = False
        for j in range(block.width):
            values = spare
            if is_plain(block.columns + j):
                values = <const double*>block.columns[j].data + start
            else:
                read_column(block.columns + j, start, count, 0, spare)
            if are_finite(values, count):
                continue
            nans = 0
            infinities = 0
            for i in range(count):
                is_nan = values[i] != values[i]
                flags[i] |= is_nan
                nans += is_nan
                infinities += fabs(values[i]) == INFINITY
            counts[2 * j] += nans
            counts[2 * j + 1] += infinities
            has_any |= nans > 0
        if has_any:
            is_missing = job.is_missing + start
            for i in range(count):
                is_missing[i] |= <uint8_t>flags[i]
            memset(flags, 0, sizeof(flags))


def mark_missing(BlockView view, int threads, uint8_t[::1] is_missing, int64_t[:, ::1] counts_out):
    """Set `is_missing` where a row has a NaN. Count each column's NaNs and infinities."""
    cdef Call call = Call()
    cdef int64_t task, j, size = 2 * view.layout.width
    cdef int64_t tasks = ceil_div(view.layout.rows, MISSING_TASK_ROWS)
    cdef int64_t* counts = <int64_t*>call.scratch(tasks * size, True)
    cdef MissingScan job = MissingScan(&view.layout, &is_missing[0], counts)
    call.share(&job, scan_missing, tasks, size * MISSING_TASK_ROWS, threads)
    for task in range(tasks):
        for j in range(size):
            counts_out[j // 2, j % 2] += counts[task * size + j]
