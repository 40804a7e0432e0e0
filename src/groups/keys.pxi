# From 64-bit keys to codes, runs, orderings and the starts of windows.
#
# Needs: runtime/call

cdef enum:
    KEY_TASK = 1 << 16
    KEY_EFFORT = 8
    KEY_STRIP = 512

cdef struct Keys:
    const int64_t* values
    int64_t count, least
    int64_t* extents  # by task: the least and greatest key, the rises, and whether any falls
    int64_t* starts
    int64_t* distinct
    int32_t* table
    int32_t* codes


cdef void survey_keys(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Keys* job = <Keys*>context
    cdef int64_t i, first = task * KEY_TASK, key, last = job.values[max(first - 1, <int64_t>0)]
    cdef int64_t least = last, most = last, rises = 0, falls = 0
    cdef int64_t stop = min(first + KEY_TASK, job.count)
    # While the keys rise, the last is the greatest.
    i = first
    while i < stop and job.values[i] >= most:
        rises += job.values[i] > most
        most = job.values[i]
        i += 1
    falls = i < stop
    for i in range(i, stop):
        key = job.values[i]
        if key < least or key > most:  # It is rare, so a branch costs less than a chain of minima.
            least = min(least, key)
            most = max(most, key)
    job.extents[4 * task] = least
    job.extents[4 * task + 1] = most
    job.extents[4 * task + 2] = rises
    job.extents[4 * task + 3] = falls


def key_extents(const int64_t[::1] keys, int threads, int64_t[:, ::1] extents_out):
    cdef Keys job = Keys(&keys[0], keys.shape[0], 0, &extents_out[0, 0], NULL, NULL, NULL, NULL)
    Call().share(&job, survey_keys, extents_out.shape[0], KEY_EFFORT * KEY_TASK, threads)


cdef void find_rises(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Keys job = (<Keys*>context)[0]  # A copy, which no store can alias.
    cdef int64_t i = max(task * KEY_TASK, <int64_t>1), stop = min((task + 1) * KEY_TASK, job.count)
    cdef int64_t found = job.extents[task]
    while i < stop:
        if i + LINE <= stop and job.values[i + LINE - 1] == job.values[i - 1]:
            i += LINE
            continue
        if job.values[i] != job.values[i - 1]:
            job.starts[found] = i
            job.distinct[found] = job.values[i]
            found = found + 1
        i += 1


def run_starts(const int64_t[::1] keys, int64_t[::1] offsets, int threads, int64_t[::1] starts_out,
               int64_t[::1] distinct_out):
    """Find the runs of sorted keys. `offsets` say where each task's first start goes."""
    cdef Keys job = Keys(&keys[0], keys.shape[0], 0, &offsets[0], &starts_out[0], &distinct_out[0],
                         NULL, NULL)
    Call().share(&job, find_rises, offsets.shape[0], KEY_EFFORT * KEY_TASK, threads)


cdef void mark_keys(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """Mark the keys. Workers that race here write the same value."""
    cdef Keys job = (<Keys*>context)[0]  # A copy, which no store can alias.
    cdef int64_t i, k, first, stop, end = min((task + 1) * KEY_TASK, job.count)
    for first from task * KEY_TASK <= first < end by KEY_STRIP:
        stop = min(first + KEY_STRIP, end)
        for i in range(first, stop):
            job.codes[i] = <int32_t>(job.values[i] - job.least)
        for i from first <= i < stop by LINE:
            prefetch(job.values + i + KEY_STRIP)
            for k in range(min(stop - i, <int64_t>LINE)):
                if not job.table[job.codes[i + k]]:
                    job.table[job.codes[i + k]] = 1


def offset_keys(const int64_t[::1] keys, int64_t least, int threads, int32_t[::1] seen_out,
                int32_t[::1] codes_out):
    """codes = keys − least, and `seen_out` is 1 at each code."""
    cdef Keys job = Keys(&keys[0], keys.shape[0], least, NULL, NULL, NULL, &seen_out[0],
                         &codes_out[0])
    Call().share(&job, mark_keys, ceil_div(job.count, KEY_TASK), KEY_EFFORT * KEY_TASK, threads)


cdef void look_up(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Keys* job = <Keys*>context
    cdef int64_t i
    for i in range(task * KEY_TASK, min((task + 1) * KEY_TASK, job.count)):
        job.codes[i] = job.table[job.codes[i]] if job.codes[i] >= 0 else -1


def recode(int32_t[::1] codes, const int32_t[::1] table, int threads):
    cdef Keys job = Keys(NULL, codes.shape[0], 0, NULL, NULL, NULL, <int32_t*>&table[0], &codes[0])
    Call().share(&job, look_up, ceil_div(job.count, KEY_TASK), KEY_EFFORT * KEY_TASK, threads)


cdef struct KeyBits:
    const int64_t* keys
    int64_t count, least
    uint64_t* words  # pairs of a bit for each of 64 keys, and the count of set bits before them
    int32_t* codes


cdef inline uint64_t set_bits(uint64_t word) noexcept nogil:
    word -= (word >> 1) & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + ((word >> 2) & 0x3333333333333333ULL)
    word = (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL
    return (word * 0x0101010101010101ULL) >> 56


cdef void count_lower_keys(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const KeyBits* job = <KeyBits*>context
    cdef const uint64_t* pair
    cdef int64_t i, offset
    for i in range(task * KEY_TASK, min((task + 1) * KEY_TASK, job.count)):
        offset = job.keys[i] - job.least
        pair = job.words + 2 * (offset >> 6)
        job.codes[i] = <int32_t>(pair[1] + set_bits(pair[0] & ((1ULL << (offset & 63)) - 1)))


def rank_keys(const int64_t[::1] keys, int64_t least, int64_t span, int threads,
              int32_t[::1] codes_out, int64_t[::1] distinct_out):
    """Write codes in sorted order, from a bit for each key in the span. Return their count."""
    cdef Call call = Call()
    cdef int64_t i, offset, count = 0, n_words = ceil_div(span, 64)
    cdef uint64_t word
    cdef KeyBits job = KeyBits(&keys[0], keys.shape[0], least, NULL, &codes_out[0])
    job.words = <uint64_t*>call.scratch(2 * n_words, True)
    with nogil:
        for i in range(job.count):
            offset = keys[i] - least
            job.words[2 * (offset >> 6)] |= 1ULL << (offset & 63)
        for i in range(n_words):
            word = job.words[2 * i]
            job.words[2 * i + 1] = count
            while word:
                offset = 64 * i + <int64_t>set_bits(~word & (word - 1))  # its lowest set bit
                distinct_out[count] = least + offset
                count += 1
                word &= word - 1
    call.share(&job, count_lower_keys, ceil_div(job.count, KEY_TASK), KEY_EFFORT * KEY_TASK,
               threads)
    return count


cdef inline uint64_t hashed(int64_t key, int bits) noexcept nogil:
    cdef uint64_t mixed = (<uint64_t>key ^ (<uint64_t>key >> 32)) * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9ULL) >> (64 - bits)


def hash_keys(const int64_t[::1] keys, int32_t[::1] codes_out, int64_t[::1] firsts_out):
    """Write codes by first appearance, and each one's first row. Return their count."""
    cdef Call call = Call()
    cdef int64_t* table = NULL  # pairs of a key and its code + 1
    cdef int64_t i = 0, count = 0, m = keys.shape[0], known, key
    cdef int bits = 10
    cdef uint64_t at, mask
    while i < m:
        bits += 2
        table = <int64_t*>call.scratch(2LL << bits, True)
        mask = (1ULL << bits) - 1
        known = 0
        with nogil:
            while i < m and 2 * count < <int64_t>mask:
                key = keys[firsts_out[known]] if known < count else keys[i]
                prefetch_soon(table + 2 * hashed(keys[min(i + 2 * LINE, m - 1)], bits))
                at = hashed(key, bits)
                while table[2 * at + 1] and table[2 * at] != key:
                    at = (at + 1) & mask
                if known < count:  # The table has grown, and takes the old keys first.
                    table[2 * at] = key
                    table[2 * at + 1] = known + 1
                    known = known + 1
                    continue
                if not table[2 * at + 1]:
                    firsts_out[count] = i
                    count = count + 1
                    known = known + 1
                    table[2 * at] = key
                    table[2 * at + 1] = count
                codes_out[i] = <int32_t>table[2 * at + 1] - 1
                i = i + 1
                if i % KEY_TASK == 0 and call.watch.stopped(0, KEY_TASK):
                    break
        call.raise_if_interrupted()
    return count


def window_lows(const int64_t[::1] starts, const int64_t[::1] times, uint64_t width,
                int64_t[::1] lows_out):
    """Write the first row of each row's run that is under `width` before it, in time or else in
    rows.
    """
    cdef int64_t run, row, low
    cdef bint by_rows = times is None
    with nogil:
        for run in range(starts.shape[0] - 1):
            low = starts[run]
            for row in range(starts[run], starts[run + 1]):
                while width <= (<uint64_t>(row - low) if by_rows
                                else <uint64_t>times[row] - <uint64_t>times[low]):
                    low += 1
                lows_out[row] = low
