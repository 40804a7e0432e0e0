# Codes from runs, the count of each code, and the rows that a mask leaves.
#
# Needs: groups/keys

cdef struct Codes:
    int32_t* codes
    int64_t rows, levels
    const int64_t* starts
    int64_t* counts
    const uint8_t* mask


cdef void fill_runs(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Codes* job = <Codes*>context
    cdef int64_t* starts = <int64_t*>job.starts
    cdef int64_t row = task * KEY_TASK, stop = min(row + KEY_TASK, job.rows), end, i
    cdef int32_t level = lower_bound(starts, starts + job.levels, row + 1) - starts - 1
    cdef int32_t* codes = job.codes
    while row < stop:
        end = min(starts[level + 1], stop)
        for i in range(row, end):
            codes[i] = level
        row = end
        level += 1


def expand_runs(const int64_t[::1] starts, int threads, int32_t[::1] codes_out):
    cdef Codes job = Codes(&codes_out[0], codes_out.shape[0], starts.shape[0] - 1, &starts[0], NULL,
                           NULL)
    Call().share(&job, fill_runs, ceil_div(job.rows, KEY_TASK), KEY_EFFORT * KEY_TASK, threads)


cdef void count_task(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Codes job = (<Codes*>context)[0]  # A copy, which no store can alias.
    cdef int64_t* counts = job.counts + worker * round_up(job.levels + 1, LINE) + 1
    cdef int64_t i
    for i in range(task * KEY_TASK, min((task + 1) * KEY_TASK, job.rows)):
        counts[job.codes[i]] += 1


def count_codes(const int32_t[::1] codes, int threads, int64_t[::1] counts_out):
    """Add each level's count of rows to `counts_out`. A code of −1 is in none."""
    cdef Call call = Call()
    cdef int64_t levels = counts_out.shape[0], pitch = round_up(levels + 1, LINE), worker, level
    threads = <int>min(threads, 1 + codes.shape[0] // (4 * pitch))
    cdef int64_t* counts = <int64_t*>call.scratch(threads * pitch, True)
    cdef Codes job = Codes(<int32_t*>&codes[0], codes.shape[0], levels, NULL, counts, NULL)
    call.share(&job, count_task, ceil_div(job.rows, KEY_TASK), KEY_EFFORT * KEY_TASK, threads)
    for worker in range(threads):
        for level in range(levels):
            counts_out[level] += counts[worker * pitch + 1 + level]


cdef void count_unmasked(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Codes* job = <Codes*>context
    cdef int64_t i
    cdef int32_t count = 0
    for i in range(task * KEY_TASK, min((task + 1) * KEY_TASK, job.rows)):
        count += job.mask[i] == 0
    job.counts[task + 1] = count


cdef void list_unmasked(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Codes job = (<Codes*>context)[0]
    cdef int64_t row = task * KEY_TASK, found = job.counts[task], stop = job.counts[task + 1]
    cdef uint64_t eight
    cdef int k
    while found < stop:
        eight = 1
        if found + 8 <= stop:
            memcpy(&eight, job.mask + row, 8)
        if eight == 0:
            for k in range(8):
                job.codes[found + k] = <int32_t>row + k
            found += 8
            row += 8
        else:
            job.codes[found] = <int32_t>row
            found += job.mask[row] == 0
            row += 1


def unmasked_rows(const uint8_t[::1] mask, int threads, int32_t[::1] rows_out):
    """List the rows at which the mask is zero, and return their count."""
    cdef Call call = Call()
    cdef int64_t task, tasks = ceil_div(mask.shape[0], KEY_TASK)
    cdef int64_t* counts = <int64_t*>call.scratch(tasks + 1, True)
    cdef Codes job = Codes(&rows_out[0], mask.shape[0], 0, NULL, counts, &mask[0])
    call.share(&job, count_unmasked, tasks, KEY_TASK, threads)
    for task in range(tasks):
        counts[task + 1] += counts[task]
    call.share(&job, list_unmasked, tasks, KEY_EFFORT * KEY_TASK, threads)
    return counts[tasks]
