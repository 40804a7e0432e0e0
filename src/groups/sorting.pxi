# Sorting rows stably by their codes, by counting. The result is unique, so each thread can take a
# band of the rows.
#
# Needs: groups/keys

cdef enum:
    SORTED_AHEAD = 24

cdef struct Sorting:
    const int32_t* codes
    const int64_t* within  # the rows in the order so far, or NULL
    int64_t rows, levels, bands
    int64_t* places  # for each band and level: its count, and then where its next row goes
    int64_t* order  # or NULL
    const int32_t** columns
    int32_t** sorted_columns
    int64_t n_columns


cdef inline void number_rows(const Sorting* job, int64_t first, int64_t count, int64_t* places,
                             int64_t* numbers_out) noexcept nogil:
    """Give each of some rows the next number of its level."""
    cdef int64_t* own[SCATTERED]
    cdef int64_t i, whole = count - count % SCATTERED
    cdef int k
    for i in range(count):
        numbers_out[i] = job.codes[job.within[first + i] if job.within else first + i]
        prefetch(places + numbers_out[i])
    for i from 0 <= i < whole by SCATTERED:
        for k in range(SCATTERED):
            own[k] = places + numbers_out[i + k]
        for k in range(SCATTERED):
            numbers_out[i + k] = own[k][0]
            own[k][0] += 1
    for i in range(whole, count):
        own[0] = places + numbers_out[i]
        numbers_out[i] = own[0][0]
        own[0][0] += 1


cdef inline void scatter(const int32_t* values, const int64_t* places, int64_t count,
                         int32_t* out) noexcept nogil:
    cdef int64_t own[SCATTERED]
    cdef int64_t i, whole = count - count % SCATTERED
    cdef int k
    for i from 0 <= i < whole by SCATTERED:
        for k in range(SCATTERED):
            own[k] = places[i + k]
            prefetch_soon(out + places[min(i + k + SORTED_AHEAD, count - 1)])
        for k in range(SCATTERED):
            out[own[k]] = values[i + k]
    for i in range(whole, count):
        out[places[i]] = values[i]


cdef void count_band(void* context, int64_t band, int worker, int slot) noexcept nogil:
    cdef Sorting job = (<Sorting*>context)[0]  # A copy, which no store can alias.
    cdef int64_t* counts = job.places + band * round_up(job.levels, LINE)
    cdef int64_t numbers[KEY_STRIP]
    cdef int64_t first, stop = (band + 1) * job.rows // job.bands
    memset(counts, 0, job.levels * sizeof(int64_t))
    for first from band * job.rows // job.bands <= first < stop by KEY_STRIP:
        number_rows(&job, first, min(stop - first, <int64_t>KEY_STRIP), counts, numbers)


cdef void place_band(void* context, int64_t band, int worker, int slot) noexcept nogil:
    cdef Sorting job = (<Sorting*>context)[0]
    cdef int64_t* places = job.places + band * round_up(job.levels, LINE)
    cdef int64_t chosen[KEY_STRIP]
    cdef int64_t i, k, first, count, stop = (band + 1) * job.rows // job.bands
    for first from band * job.rows // job.bands <= first < stop by KEY_STRIP:
        count = min(stop - first, <int64_t>KEY_STRIP)
        number_rows(&job, first, count, places, chosen)
        for i in range(count if job.order else 0):
            prefetch_soon(job.order + chosen[min(i + SORTED_AHEAD, count - 1)])
            job.order[chosen[i]] = job.within[first + i] if job.within else first + i
        for k in range(job.n_columns):
            scatter(job.columns[k] + first, chosen, count, job.sorted_columns[k])


def sort_by_code(const int32_t[::1] codes, const int64_t[::1] within, list columns, int threads,
                 int64_t[::1] starts_out, int64_t[::1] order_out, list columns_out):
    """Sort the rows, or those in `within`. Every code is at least 0.

    It writes their order unless that is None, and some int32 columns, which need no `within`.
    """
    cdef Call call = Call()
    cdef const int32_t[::1] column
    cdef int32_t[::1] out
    cdef int64_t k, level, count, place = 0, levels = starts_out.shape[0] - 1
    cdef int64_t pitch = round_up(levels, LINE)
    cdef int64_t bands = min(threads, 1 + codes.shape[0] // (2 * pitch + KEY_TASK))
    cdef Sorting job = Sorting(
        &codes[0], NULL, codes.shape[0], levels, bands, <int64_t*>call.scratch(bands * pitch), NULL,
        <const int32_t**>call.scratch(len(columns)), <int32_t**>call.scratch(len(columns)),
        len(columns))
    if within is not None:
        job.within = &within[0]
    if order_out is not None:
        job.order = &order_out[0]
    for k in range(job.n_columns):
        column = columns[k]
        out = columns_out[k]
        job.columns[k] = &column[0]
        job.sorted_columns[k] = &out[0]
    call.share(&job, count_band, bands, 4 * KEY_EFFORT * job.rows // bands, threads)
    for level in range(levels):
        starts_out[level] = place
        for k in range(bands):
            count = job.places[k * pitch + level]
            job.places[k * pitch + level] = place
            place += count
    starts_out[levels] = place
    call.share(&job, place_band, bands, 4 * KEY_EFFORT * job.rows // bands, threads)
