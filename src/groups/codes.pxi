# Codes from runs or from other codes, the count of each code, and the rows that a mask leaves.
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


ctypedef fused digit:
    int32_t
    int64_t

cdef struct Digits:
    # Codes, or else keys, which are their codes plus the least.
    const int32_t* codes
    const int64_t* keys
    uint32_t least, size

cdef struct Combining:
    const Digits* parts
    int64_t n_parts, rows
    int32_t* codes


cdef inline void append_digits(const digit* values, Digits part, int64_t count,
                               uint32_t* numbers) noexcept nogil:
    """A code is small, so the low bits of a key and of the least give it."""
    cdef int64_t i
    for i from 0 <= i < count by LINE:
        prefetch(values + i + KEY_STRIP)
    for i in range(count):
        numbers[i] = numbers[i] * part.size + (<uint32_t>values[i] - part.least)


cdef void combine_strips(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Combining job = (<Combining*>context)[0]  # A copy, which no store can alias.
    cdef int64_t k, first, count, end = min((task + 1) * KEY_TASK, job.rows)
    cdef uint32_t numbers[KEY_STRIP]
    cdef Digits part
    for first from task * KEY_TASK <= first < end by KEY_STRIP:
        count = min(end - first, <int64_t>KEY_STRIP)
        memset(numbers, 0, sizeof(numbers))
        for k in range(job.n_parts):
            part = job.parts[k]
            if part.keys:
                append_digits(part.keys + first, part, count, numbers)
            else:
                append_digits(part.codes + first, part, count, numbers)
        memcpy(job.codes + first, numbers, count * sizeof(int32_t))


def combine_codes(list parts, list spans, int threads, int32_t[::1] codes_out):
    """Write the number whose digits are the places of a row's values in these ranges."""
    cdef Call call = Call()
    cdef const int32_t[::1] codes
    cdef const int64_t[::1] keys
    cdef Digits* digits = <Digits*>call.scratch(len(parts) * sizeof(Digits))
    cdef int64_t k
    for k in range(len(parts)):
        digits[k] = Digits(NULL, NULL, spans[k].start & 0xFFFFFFFF, len(spans[k]))
        if parts[k].itemsize == sizeof(int64_t):
            keys = parts[k]
            digits[k].keys = &keys[0]
        else:
            codes = parts[k]
            digits[k].codes = &codes[0]
    cdef Combining job = Combining(digits, len(parts), codes_out.shape[0], &codes_out[0])
    call.share(&job, combine_strips, ceil_div(job.rows, KEY_TASK), KEY_EFFORT * KEY_TASK, threads)


cdef void count_task(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Codes job = (<Codes*>context)[0]  # A copy, which no store can alias.
    cdef int64_t* counts = job.counts + worker * round_up(job.levels + 1, LINE) + 1
    cdef int64_t i, stop = min((task + 1) * KEY_TASK, job.rows), whole = stop - stop % SCATTERED
    cdef int64_t codes[SCATTERED]
    cdef int k
    for i from task * KEY_TASK <= i < whole by SCATTERED:
        for k in range(SCATTERED):
            codes[k] = job.codes[i + k]
        for k in range(SCATTERED):
            counts[codes[k]] += 1
    for i in range(whole, stop):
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
