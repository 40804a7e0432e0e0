# The sums of a few groups whose rows are scattered, in float64.
#
# Each band of rows is read once, in order, into slots of its own. All bands shift a group by its
# first row, so their sums simply add. The count of bands follows from the data's shape alone.
#
# Needs: groups/pairs

cdef enum:
    MOST_ROW_BANDS = 8
    # A band must have this many rows for each group, or its slots would cost more than its rows.
    BAND_ROWS_PER_GROUP = 64
    # Beyond this a band's slots miss the cache, and it is better for tasks to divide the groups.
    MOST_BAND_DOUBLES = 1 << 19
    SLOTS_AHEAD = 16

cdef struct RowBands:
    const ManyFits* fits
    const int32_t* codes
    int64_t count, groups, size  # `size` is of a band's space
    double* shifts
    double* pair_shifts  # the same packed, if there is one feature
    double* spaces
    double* sums_out  # If it is not NULL, the sums go here and are not solved.
    bint has_bad_value


cdef inline int64_t slot_numbers(int64_t k) noexcept nogil:
    """Return the size of a slot: a shift, and then the running sums."""
    return (k + 1) * ceil_div(k, LANES)


cdef inline void add_to_slot(int64_t k, const ManyFits* job, const number* row, double weight,
                             number* slot, number* older, int64_t* count,
                             number* spare) noexcept nogil:
    cdef number* sums = slot + ceil_div(k, LANES)
    if not count[0]:
        take_shift(k, job, row, slot)
        clear_sums(k, sums)
    elif count[0] % FLUSH_ROWS == 0:
        if count[0] == FLUSH_ROWS:
            clear_sums(k, older)
        add_scaled(k, older, 1, sums, older)
        clear_sums(k, sums)
    add_outer(k, row, slot, weight, sums, spare)
    count[0] += 1


cdef inline void hand_over(int64_t k, const RowBands* bands, Batch* batch, number* shift,
                           number* sums, int64_t count, int64_t group) noexcept nogil:
    """Submit a group's sums to the solver, or write them out."""
    cdef int64_t i, j, part
    cdef double* out
    if not bands.sums_out:
        submit(k, bands.fits, batch, shift, sums, count, group)
        return
    bands.fits.counts[group] = count
    if not count:
        return
    for part in range(doubles_in(shift) // LANES):
        out = bands.sums_out + (part * bands.groups + group) * (k + 1) * k
        for i in range(k):
            out[i] = element(shift, i)[part * LANES]
            for j in range(i + 1):
                out[(i + 1) * k + j] = element(sums + i * ceil_div(k, LANES), j)[part * LANES]


cdef inline int64_t* band_counts(const RowBands* bands, int64_t band) noexcept nogil:
    """Return a band's counts. Each is one too many, so that no row seems the group's first."""
    return <int64_t*>(bands.spaces + band * bands.size)


cdef inline vec* band_slots(const RowBands* bands, int64_t band) noexcept nogil:
    """Return a band's slots. The older sums follow them, and then room to read rows."""
    return <vec*>(band_counts(bands, band) + round_up(bands.groups, LINE))


cdef inline void sum_row_band(int64_t k, RowBands* bands, int64_t band, int worker) noexcept nogil:
    cdef const ManyFits* job = bands.fits
    cdef int64_t size = slot_numbers(k), vectors = ceil_div(k, LANES), rows = job.block.rows
    cdef int64_t start, stop = rows * (band + 1) // bands.count, count, group, i, j
    cdef int64_t* counts = band_counts(bands, band)
    cdef vec* slots = band_slots(bands, band)
    cdef vec* older = slots + bands.groups * size
    cdef vec* spare = older + bands.groups * size
    cdef const int32_t* codes
    cdef RowBuffer buffer
    open_buffer(spare, job, &buffer, <double*>(spare + 2 * vectors))
    for group in range(bands.groups):
        counts[group] = 1
        memcpy(slots + group * size, <vec*>bands.shifts + group * vectors, vectors * sizeof(vec))
        clear_sums(k, slots + group * size + vectors)
    for start from rows * band // bands.count <= start < stop by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, stop - start)
        codes = bands.codes + start
        read_rows(spare, job, start, NULL, count, &buffer)
        for i in range(count):
            group = max(codes[min(i + SLOTS_AHEAD, stop - start - 1)], 0)
            for j from 0 <= j < size * LANES by LINE:
                prefetch_soon(<double*>(slots + group * size) + j)
            group = codes[i]
            if buffer.weights[i] > 0:
                add_to_slot(k, job, <vec*>buffer.rows + i * vectors, buffer.weights[i],
                            slots + group * size, older + group * size, counts + group, spare)
        if job.watch.stopped(worker, PANEL_ROWS * size):
            return
    if buffer.has_bad_value:
        bands.has_bad_value = True


cdef inline PairSums* band_pairs(const RowBands* bands, int64_t band) noexcept nogil:
    """Return a band's sums for one feature, which replace its counts and slots.

    The older follow.
    """
    return <PairSums*>(bands.spaces + band * bands.size)


cdef void sum_pair_band(RowBands* bands, int64_t band, int worker) noexcept nogil:
    cdef const ManyFits* job = bands.fits
    cdef int64_t start, count, stop = job.block.rows * (band + 1) // bands.count
    cdef PairSums* recent = band_pairs(bands, band)
    cdef PairSums* older = recent + bands.groups
    cdef bint is_bad
    memset(recent, 0, 2 * bands.groups * sizeof(PairSums))
    for start from job.block.rows * band // bands.count <= start < stop by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, stop - start)
        if job.block.weights:
            is_bad = add_pairs(job, True, bands.codes, start, count, bands.pair_shifts, recent,
                               older)
        else:
            is_bad = add_pairs(job, False, bands.codes, start, count, bands.pair_shifts, recent,
                               older)
        if is_bad:
            bands.has_bad_value = True
        if job.watch.stopped(worker, PANEL_ROWS * LINE):
            return


cdef void row_bands_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef RowBands* bands = <RowBands*>context
    if bands.fits.k == 3:
        sum_pair_band(bands, task, worker)
    elif bands.fits.k == 7:
        sum_row_band(7, bands, task, worker)
    else:
        sum_row_band(bands.fits.k, bands, task, worker)


cdef bint find_shifts(RowBands* bands, int64_t* firsts, double* space) noexcept nogil:
    """Returns False if some row is in no group, or some group's first row is not usable."""
    cdef const ManyFits* job = bands.fits
    cdef int64_t row, start, count, i, found = 0
    cdef int32_t least = 0
    cdef RowBuffer buffer
    if job.drops_missing:
        for row in range(job.block.rows):
            least = min(least, bands.codes[row])
    memset(firsts, -1, bands.groups * sizeof(int64_t))
    if least == 0:
        for row in range(job.block.rows):
            if firsts[bands.codes[row]] < 0:
                firsts[bands.codes[row]] = row
                found = found + 1
                if found == bands.groups:
                    break
    open_buffer(<vec*>NULL, job, &buffer, space)
    if found < bands.groups:
        return False
    for start from 0 <= start < found by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, found - start)
        read_rows(<vec*>NULL, job, 0, firsts + start, count, &buffer)
        for i in range(count):
            if not buffer.weights[i] > 0:
                return False
            take_shift(job.k, job, <vec*>buffer.rows + i * job.vectors,
                       <vec*>bands.shifts + (start + i) * job.vectors)
    return True


cdef int sum_in_bands(RowBands* bands, Call call, int threads) except -1:
    """Sum the groups in bands, or leave a count of zero if they do not suit that."""
    cdef const ManyFits* job = bands.fits
    cdef int64_t size = LINE if job.k == 3 else slot_numbers(job.k) * LANES, rows = job.block.rows
    cdef int64_t count = min(rows // max(BAND_ROWS_PER_GROUP * bands.groups, <int64_t>1 << 14),
                             <int64_t>MOST_ROW_BANDS)
    cdef int64_t reading = (PANEL_ROWS + 2) * job.vectors * LANES, i
    if count < 2 or bands.groups * size > MOST_BAND_DOUBLES or job.starts_precise:
        return 0
    bands.shifts = call.scratch(bands.groups * job.vectors * LANES)
    if not find_shifts(bands, <int64_t*>call.scratch(bands.groups), call.scratch(reading)):
        return 0
    if job.k == 3:
        bands.pair_shifts = call.scratch(2 * bands.groups)
        for i in range(2 * bands.groups):
            bands.pair_shifts[i] = bands.shifts[i // 2 * job.vectors * LANES + 1 + i % 2]
    bands.count = count - count % 2
    bands.size = round_up(bands.groups, LINE) + round_up(2 * bands.groups * size + reading, LINE)
    bands.spaces = call.scratch(bands.count * bands.size)
    call.share(bands, row_bands_work, bands.count, 4 * size * rows // bands.count, threads)
    return 0


cdef void submit_band_sums(const RowBands* bands, int64_t first, int64_t stop, Batch* batch,
                           vec* total) noexcept nogil:
    cdef int64_t k = bands.fits.k, size = slot_numbers(k), vectors = bands.fits.vectors
    cdef int64_t group, band, count
    cdef const vec* slot
    for group in range(first, stop):
        count = 0
        clear_sums(k, total)
        for band in range(bands.count):
            if k == 3:
                count += add_pair_sums(band_pairs(bands, band) + group, total)
                count += add_pair_sums(band_pairs(bands, band) + bands.groups + group, total)
                continue
            slot = band_slots(bands, band) + group * size
            add_scaled(k, total, 1, slot + vectors, total)
            if band_counts(bands, band)[group] > FLUSH_ROWS:
                add_scaled(k, total, 1, slot + bands.groups * size, total)
            count += band_counts(bands, band)[group] - 1
        hand_over(k, bands, batch, <vec*>bands.shifts + group * vectors, total, count, group)
