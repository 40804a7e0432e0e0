# A fit for each group. A task owns a range of groups.
#
# Groups that lie in runs are streamed, and a few scattered ones are summed in bands beforehand.
# Otherwise a task picks its own rows out by their codes, and adds each to its group's slot. Fits
# that float64 flags are then made again in double-double.
#
# Needs: groups/runs, groups/bands

cdef enum:
    RUN_TASK_ROWS = 1 << 15
    # Slots of a task, in bytes, if that takes no more than SCANS passes over the codes.
    SLOT_BYTES = 1 << 23
    SCANS = 16
    # Up to this many numbers of slots stay in L2, and need no prefetching.
    CACHED_NUMBERS = (1 << 15) // LANES
    # A longer run could keep Ctrl-C waiting, and goes row by row.
    LONGEST_QUICK_RUN = 1 << 30

cdef struct Groups:
    ManyFits fits
    RowBands bands
    const int32_t* codes  # of the rows; −1 for none. NULL if the groups lie in runs.
    const int64_t* starts  # of the runs, and the end of the last
    int64_t count, tasks, slots, space_size
    double* spaces  # by worker
    bint has_bad_value


cdef inline void close_slot(int64_t k, const Groups* job, Batch* batch, number* slot,
                            const number* older, int64_t count, int64_t group) noexcept nogil:
    cdef number* sums = slot + ceil_div(k, LANES)
    if count > FLUSH_ROWS:
        add_scaled(k, sums, 1, older, sums)
    hand_over(k, &job.bands, batch, slot, sums, count, group)


cdef inline bint is_wanted(const number* _type, const Groups* job, int64_t group) noexcept nogil:
    if number is ddvec:
        return job.fits.starts_precise or job.fits.status[group] & INACCURATE
    else:
        return True


cdef inline void stream_runs(int64_t k, const Groups* job, int64_t first, int64_t stop, int worker,
                             Batch* batch, RowBuffer* buffer, number* slot) noexcept nogil:
    cdef int64_t size = slot_numbers(k), vectors = ceil_div(k, LANES)
    cdef int64_t group, row, count, start = 0, end = 0
    cdef double* panel = <double*>(slot + 3 * size)
    cdef bint is_unscaled = True
    for row in range(k):
        is_unscaled &= job.fits.scales[row] == 1
    memset(panel + k * PITCH, 0, (round_up(k, GROUP) - k) * PITCH * sizeof(double))
    for group in range(first, stop):
        if not is_wanted(slot, job, group):
            continue
        if number is vec:
            count = job.starts[group + 1] - job.starts[group]
            if is_unscaled and count * k * k < LONGEST_QUICK_RUN and sum_run(
                    k, &job.fits, job.starts[group], job.starts[group + 1], panel, <double*>slot):
                hand_over(k, &job.bands, batch, slot, slot + vectors, count, group)
                continue
        count = 0
        for row in range(job.starts[group], job.starts[group + 1]):
            if row >= end:
                start = row
                end = min(row + PANEL_ROWS, job.starts[stop])
                read_rows(slot, &job.fits, start, NULL, end - start, buffer)
                if job.fits.watch.stopped(worker, PANEL_ROWS * size):
                    return
            if buffer.weights[row - start] > 0:
                add_to_slot(k, &job.fits, <number*>buffer.rows + (row - start) * vectors,
                            buffer.weights[row - start], slot, slot + size, &count, slot + 2 * size)
        close_slot(k, job, batch, slot, slot + size, count, group)


cdef inline void scatter_rows(int64_t k, const Groups* job, int64_t first, int64_t stop, int worker,
                              Batch* batch, RowBuffer* buffer, number* spare) noexcept nogil:
    cdef int64_t size = slot_numbers(k), vectors = ceil_div(k, LANES), rows = job.fits.block.rows
    cdef int64_t* counts = <int64_t*>(spare + 2 * vectors)
    cdef number* slots = <number*>(counts + round_up(job.slots, LINE))
    cdef number* older = slots + job.slots * size
    cdef int64_t places[PANEL_ROWS]
    cdef int64_t i, j, slot, taken, row = 0
    cdef const int32_t* codes = job.codes
    memset(counts, 0, (stop - first) * sizeof(int64_t))
    while row < rows and not job.fits.watch.stopped(worker, PANEL_ROWS * size):
        taken = 0
        while row < rows and taken < PANEL_ROWS - 4 * LINE:
            for row in range(row, min(row + PANEL_ROWS - taken, rows)):
                places[taken] = row  # With no branch on the code, which is random.
                taken += (<uint64_t>(codes[row] - first) < <uint64_t>(stop - first)
                          and is_wanted(spare, job, codes[row]))
            row += 1
        read_rows(spare, &job.fits, 0, places, taken, buffer)
        for i in range(taken):
            if job.slots * size > CACHED_NUMBERS:
                slot = codes[places[min(i + SLOTS_AHEAD, taken - 1)]] - first
                prefetch_soon(counts + slot)
                for j from 0 <= j < size * doubles_in(spare) by LINE:
                    prefetch_soon(<double*>(slots + slot * size) + j)
            slot = codes[places[i]] - first
            if buffer.weights[i] > 0:
                add_to_slot(k, &job.fits, <number*>buffer.rows + i * vectors, buffer.weights[i],
                            slots + slot * size, older + slot * size, counts + slot, spare)
    for slot in range(stop - first):
        if is_wanted(spare, job, first + slot):
            close_slot(k, job, batch, slots + slot * size, older + slot * size, counts[slot],
                       first + slot)


cdef inline void fit_range(const number* _type, int64_t k, Groups* job, int64_t first, int64_t stop,
                           int worker) noexcept nogil:
    cdef Batch batch
    cdef RowBuffer buffers[2]
    cdef number* space = <number*>open_batch(_type, &job.fits, &batch, buffers,
                                             job.spaces + worker * job.space_size)
    if number is vec and job.bands.count:
        submit_band_sums(&job.bands, first, stop, &batch, <vec*>space)
    elif job.codes:
        scatter_rows(k, job, first, stop, worker, &batch, buffers, space)
    else:
        stream_runs(k, job, first, stop, worker, &batch, buffers, space)
    if batch.filled:
        solve_waiting(_type, &job.fits, &batch)
    if buffers[0].has_bad_value:
        job.has_bad_value = True


cdef int64_t first_group(const Groups* job, int64_t task) noexcept nogil:
    cdef int64_t* starts = <int64_t*>job.starts
    cdef int64_t row = task * RUN_TASK_ROWS
    if job.codes:
        return min(task * job.slots, job.count)
    if task == job.tasks:
        return job.count
    return lower_bound(starts, starts + job.count, row) - starts


cdef void groups_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Groups* job = <Groups*>context
    cdef int64_t group, k = job.fits.k, first = first_group(job, task)
    cdef int64_t stop = first_group(job, task + 1)
    cdef bint is_flagged = job.fits.starts_precise
    if first == stop:
        return
    if not is_flagged and k == 3:
        fit_range(<vec*>NULL, 3, job, first, stop, worker)
    elif not is_flagged:
        fit_range(<vec*>NULL, k, job, first, stop, worker)
    if job.fits.watch.stopped(worker, 0):
        return
    if not (is_flagged or job.bands.sums_out):
        for group in range(first, stop):
            is_flagged |= job.fits.status[group] & INACCURATE
    if is_flagged:
        fit_range(<ddvec*>NULL, k, job, first, stop, worker)


def fit_groups(ManyRequest request, const int32_t[::1] codes, const int64_t[::1] starts,
               int64_t count, int threads, double[:, :, :, ::1] sums_out):
    """Returns whether any value was refused. `sums_out` is (2, groups, 1 + k, k)."""
    cdef Groups job
    memset(&job, 0, sizeof(job))
    job.fits = request.job
    job.count = count
    job.slots = 1
    cdef int64_t rows = job.fits.block.rows, size = slot_numbers(job.fits.k) * LANES
    if sums_out is not None:
        job.bands.sums_out = &sums_out[0, 0, 0, 0]
    job.bands.fits = &job.fits
    job.bands.groups = count
    if codes is None:
        job.starts = &starts[0]
        job.tasks = ceil_div(rows, RUN_TASK_ROWS)
    else:
        threads = <int>min(threads, 1 + rows // RUN_TASK_ROWS)
        job.tasks = round_up(min(ceil_div(8 * count * size, SLOT_BYTES), <int64_t>SCANS), threads)
        job.codes = &codes[0]
        job.slots = ceil_div(count, job.tasks)
        job.bands.codes = job.codes
        sum_in_bands(&job.bands, request.call, threads)
    # Room for double-double, and for the older sums of long groups, is seldom touched.
    job.space_size = common_space(&job.fits) + round_up((job.slots + 2) * (4 * size + 1), LINE)
    job.space_size += (job.fits.k + GROUP) * PITCH
    job.spaces = request.call.scratch(min(threads, job.tasks) * job.space_size)
    request.call.share(&job, groups_work, job.tasks, 4 * size * rows // job.tasks + 1, threads)
    return job.has_bad_value or job.bands.has_bad_value


def solve_groups(ManyRequest request, const double[:, :, :, ::1] sums):
    """Solve from sums as `fit_groups` writes them, and the counts that are already in the results.
    """
    cdef ManyFits* job = &request.job
    cdef Batch batch
    cdef RowBuffer buffers[2]
    cdef int64_t group, i, j, part, k = job.k
    cdef ddvec* slot = <ddvec*>open_batch(
        <ddvec*>NULL, job, &batch, buffers,
        request.call.scratch(common_space(job) + 2 * LANES * slot_numbers(k), True))
    with nogil:
        for group in range(sums.shape[1]):
            for part in range(2):
                for i in range(k + 1):
                    for j in range(k):
                        element(slot + i * job.vectors, j)[part * LANES] = sums[part, group, i, j]
            submit(k, job, &batch, slot, slot + job.vectors, job.counts[group], group)
            if job.watch.stopped(0, k * k * k):
                break
        if batch.filled:
            solve_waiting(slot, job, &batch)
    request.call.raise_if_interrupted()
