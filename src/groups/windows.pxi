# A fit for each window of rows, without ever subtracting a row that has left.
#
# A stretch of consecutive windows all hold one row, the anchor, and are shifted by it. Each is a
# sum backwards from the stretch's start plus a sum forwards from there. Backward sums are kept a
# segment at a time, beside each segment's total, so a long window costs no more than a short one.
#
# Needs: groups/lockstep

cdef enum:
    WINDOW_TASK_ROWS = 1 << 14
    # A task begins by summing a window, so it should have several windows' worth of rows.
    # It is a multiple of LANES, so that no rows are left over from going in step.
    WINDOWS_PER_TASK = 8

cdef struct Windows:
    ManyFits fits
    const int64_t* order  # of the rows; NULL if they are in order
    const int64_t* lows  # where each window begins, in that order; NULL for `longest` rows back
    int64_t longest, task_rows, space_size, segments
    const int64_t* clock  # each row's time, in that order; NULL if each row is a tick
    double halflife, decay  # of a weight: in ticks, and for one tick
    double* spaces  # by worker
    bint goes_in_step, has_bad_value

cdef struct Stretch:
    # Backward sums are of the rows before `start`. `segment` is the one in `suffixes`.
    int64_t start, anchor, segment
    double* shift
    double* totals  # of the segments before each
    double* suffixes
    int64_t* total_counts
    int64_t* suffix_counts
    RowBuffer* buffer


cdef inline int64_t low_of(const Windows* job, int64_t row) noexcept nogil:
    return job.lows[row] if job.lows else max(row + 1 - job.longest, <int64_t>0)


cdef inline double decay_between(const Windows* job, int64_t earlier, int64_t later) noexcept nogil:
    if job.clock:
        return 0.5 ** ((<uint64_t>job.clock[later] - <uint64_t>job.clock[earlier]) / job.halflife)
    return job.decay if later == earlier + 1 else job.decay ** (later - earlier)


cdef inline void read_ordered(const number* _type, const Windows* job, int64_t start, int64_t stop,
                              RowBuffer* buffer) noexcept nogil:
    read_rows(_type, &job.fits, start, job.order + start if job.order else job.order, stop - start,
              buffer)


cdef inline void sum_segment(int64_t k, const Windows* job, Stretch* stretch, int64_t segment,
                             int64_t low, number* spare) noexcept nogil:
    """Make the sums back to each row of a segment, and the total before the next."""
    cdef int64_t vectors = ceil_div(k, LANES), size = k * vectors, i, back
    cdef int64_t stop = stretch.start - segment * PANEL_ROWS, start = max(stop - PANEL_ROWS, low)
    cdef int64_t count = stretch.total_counts[segment]
    cdef number* total = <number*>stretch.totals + segment * size
    cdef number* running = spare + 2 * vectors
    cdef double factor = decay_between(job, stop, stretch.start)
    read_ordered(spare, job, start, stop, stretch.buffer)
    clear_sums(k, running)
    for back in range(stop - start):
        i = stop - start - 1 - back
        factor = factor * decay_between(job, start + i, start + i + 1)
        if stretch.buffer.weights[i] > 0:
            add_outer(k, <number*>stretch.buffer.rows + i * vectors, <number*>stretch.shift,
                      stretch.buffer.weights[i] * factor, running, spare)
            count += 1
        add_scaled(k, total, 1, running, <number*>stretch.suffixes + back * size)
        stretch.suffix_counts[back] = count
    add_scaled(k, total, 1, running, total + size)
    stretch.total_counts[segment + 1] = count
    stretch.segment = segment


cdef inline void open_stretch(int64_t k, const Windows* job, Stretch* stretch, int64_t row,
                              number* spare) noexcept nogil:
    """Anchor it at the latest usable row of this one's window, if there is any."""
    cdef int64_t segment, low = low_of(job, row)
    stretch.start = row
    stretch.anchor = row + 1
    while stretch.anchor > low:
        stretch.anchor -= 1
        read_ordered(spare, job, stretch.anchor, stretch.anchor + 1, stretch.buffer)
        if stretch.buffer.weights[0] > 0:
            break
    else:
        stretch.anchor = -1
        return
    take_shift(k, &job.fits, <number*>stretch.buffer.rows, <number*>stretch.shift)
    clear_sums(k, <number*>stretch.totals)
    stretch.total_counts[0] = 0
    for segment in range(ceil_div(row - low, PANEL_ROWS)):
        sum_segment(k, job, stretch, segment, low, spare)


cdef inline void roll(const number* _type, int64_t k, Windows* job, int64_t first, int64_t stop,
                      int worker) noexcept nogil:
    cdef Batch batch
    cdef RowBuffer buffers[2]
    cdef int64_t vectors = ceil_div(k, LANES), size = k * vectors
    cdef number* recent = <number*>open_batch(_type, &job.fits, &batch, buffers,
                                              job.spaces + worker * job.space_size)
    cdef number* older = recent + size
    cdef number* whole = older + size
    cdef number* spare = whole + size
    cdef number* shift = spare + 2 * vectors + size
    cdef number* suffixes = shift + vectors
    cdef number* totals = suffixes + PANEL_ROWS * size
    cdef int64_t* counts = <int64_t*>(totals + job.segments * size)
    cdef Stretch stretch = Stretch(0, -1, 0, <double*>shift, <double*>totals, <double*>suffixes,
                                   counts + PANEL_ROWS, counts, &buffers[1])
    cdef const number* sums
    cdef int64_t row, low, at, back, place, count = 0, earlier
    cdef double weight, decay, since_start = 1, since_flush = 1
    for row in range(first, stop):
        at = (row - first) % PANEL_ROWS
        low = low_of(job, row)
        if not at:
            read_ordered(_type, job, row, min(row + PANEL_ROWS, stop), buffers)
            if job.fits.watch.stopped(worker, PANEL_ROWS * k * size):
                return
        weight = buffers[0].weights[at]
        place = job.order[row] if job.order else row
        if low > stretch.anchor:
            # After a window with no usable row, only a usable row can end that.
            if weight > 0 or stretch.anchor >= 0 or row == first:
                open_stretch(k, job, &stretch, row, spare)
            if stretch.anchor < 0:
                submit(k, &job.fits, &batch, shift, recent, 0, place)
                continue
            clear_sums(k, recent)
            count = 0
            since_start = 1
            since_flush = 1
        elif (row - stretch.start) % FLUSH_ROWS == 0:
            if row - stretch.start == FLUSH_ROWS:
                clear_sums(k, older)
            add_scaled(k, recent, since_flush, older, older)
            clear_sums(k, recent)
            since_flush = 1
        if job.halflife < INFINITY and row > stretch.start:
            decay = decay_between(job, row - 1, row)
            clear_sums(k, whole)
            add_scaled(k, whole, decay, recent, recent)
            since_start = since_start * decay
            since_flush = since_flush * decay
        if weight > 0:
            add_outer(k, <number*>buffers[0].rows + at * vectors, shift, weight, recent, spare)
            count += 1
        if number is ddvec:
            if not (job.fits.starts_precise or job.fits.status[place] & INACCURATE):
                continue
        sums = recent
        earlier = 0
        back = stretch.start - 1 - low
        if row - stretch.start >= FLUSH_ROWS:
            add_scaled(k, sums, since_flush, older, whole)
            sums = whole
        if back >= 0:
            if back // PANEL_ROWS != stretch.segment:
                sum_segment(k, job, &stretch, back // PANEL_ROWS, low, spare)
            add_scaled(k, sums, since_start, suffixes + back % PANEL_ROWS * size, whole)
            sums = whole
            earlier = counts[back % PANEL_ROWS]
        submit(k, &job.fits, &batch, shift, sums, count + earlier, place)
    if batch.filled:
        solve_waiting(_type, &job.fits, &batch)
    if buffers[0].has_bad_value:
        job.has_bad_value = True


cdef void roll_each_row(Windows* job, int64_t first, int64_t stop, int worker) noexcept nogil:
    if first < stop and job.fits.k == 3:
        roll(<vec*>NULL, 3, job, first, stop, worker)
    elif first < stop:
        roll(<vec*>NULL, job.fits.k, job, first, stop, worker)


cdef inline bint are_full(const Windows* job, int64_t first, int64_t stop) noexcept nogil:
    cdef int64_t row
    if job.lows:
        for row in range(first, stop):
            if job.lows[row] != row + 1 - job.longest:
                return False
    return True


cdef void roll_in_float64(Windows* job, int64_t first, int64_t stop, int worker) noexcept nogil:
    """Fit in step where that can be done, and row by row between."""
    cdef int64_t w = job.longest, k = job.fits.k, anchor = max(first, w - 1)
    while job.goes_in_step and anchor + LANES * w <= stop:
        if job.fits.watch.stopped(worker, w * k * k * k):
            return
        if are_full(job, anchor, anchor + LANES * w) and roll_in_step(
                &job.fits, anchor, w, job.spaces + worker * job.space_size):
            roll_each_row(job, first, anchor, worker)
            first = anchor + LANES * w
        anchor += LANES * w
    roll_each_row(job, first, stop, worker)


cdef void windows_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Windows* job = <Windows*>context
    cdef int64_t k = job.fits.k, first = task * job.task_rows
    cdef int64_t stop = min(first + job.task_rows, job.fits.block.rows)
    if not job.fits.starts_precise:
        roll_in_float64(job, first, stop, worker)
        if job.fits.watch.stopped(worker, 0):
            return
        while first < stop and not is_flagged_at(job, first):
            first += 1
        while first < stop and not is_flagged_at(job, stop - 1):
            stop -= 1
    if first < stop:
        roll(<ddvec*>NULL, k, job, first, stop, worker)


cdef inline bint is_flagged_at(const Windows* job, int64_t row) noexcept nogil:
    return job.fits.status[job.order[row] if job.order else row] & INACCURATE


def fit_windows(ManyRequest request, const int64_t[::1] order, const int64_t[::1] lows,
                int64_t longest, double halflife, const int64_t[::1] clock, int threads):
    """Returns whether any value was refused. No window has more than `longest` rows."""
    cdef Windows job
    memset(&job, 0, sizeof(job))
    job.fits = request.job
    job.longest = longest
    job.halflife = halflife
    job.decay = 0.5 ** (1 / halflife)
    if clock is not None:
        job.clock = &clock[0]
    if order is not None:
        job.order = &order[0]
    if lows is not None:
        job.lows = &lows[0]
    job.goes_in_step = (
        order is None and halflife == INFINITY and job.fits.min_rows <= longest
        and 1 < longest < MOST_LOCKSTEP_DOUBLES
        and lockstep_space(job.fits.k, longest) <= MOST_LOCKSTEP_DOUBLES)
    job.task_rows = round_up(WINDOW_TASK_ROWS, WINDOWS_PER_TASK * longest)
    job.segments = longest // PANEL_ROWS + 2
    cdef int64_t size = 2 * LANES * job.fits.k * job.fits.vectors
    cdef int64_t tasks = ceil_div(job.fits.block.rows, job.task_rows)
    job.space_size = common_space(&job.fits) + round_up(
        (8 + PANEL_ROWS + job.segments) * (size + 1), LINE)
    if job.goes_in_step:
        job.space_size += round_up(lockstep_space(job.fits.k, longest), LINE)
    job.spaces = request.call.scratch(min(threads, tasks) * job.space_size)
    request.call.share(&job, windows_work, tasks, 4 * size * job.task_rows, threads)
    return job.has_bad_value
