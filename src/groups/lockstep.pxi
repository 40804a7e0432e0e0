# Full windows of ordinary rows, with a stretch in each lane, in float64.
#
# The windows that end at rows b … b + w − 1 all hold row b, and are shifted by it. Each is a sum
# backwards from b plus a sum forwards. The lanes go in step, so their sums need no rearranging
# before they are solved.
#
# Needs: groups/tally

cdef enum:
    # For each worker. Longer windows keep their backward sums a segment at a time instead.
    MOST_LOCKSTEP_DOUBLES = 1 << 21


cdef inline int64_t lockstep_space(int64_t k, int64_t w) noexcept nogil:
    """Return the doubles needed for a column as it is read, the lanes' rows, and the sums."""
    return round_up((LANES + 1) * w + 1, LINE) + LANES * (2 * w * k + (w + 2) * (k * (k + 1) // 2))


cdef bint read_stretches(const ManyFits* job, int64_t anchor, int64_t w, double* column,
                         vec* rows_out, vec* shift_out) noexcept nogil:
    """Read rows of [weight, x − shift, y − shift], from w − 1 before each lane's anchor.

    Returns False if some row is missing, bad or weightless.
    """
    cdef int64_t j, t, k = job.k, count = (LANES + 1) * w - 1
    cdef vec even, odd, scale, shift, probe = splat(0), weightless = splat(0)
    column[count] = 1
    for j in range(k):
        if j == 0 and not job.block.weights:
            continue
        read_column(job.block.columns + j - 1 if j else job.block.weights, anchor + 1 - w, count, 0,
                    column)
        scale = splat(job.scales[j - 1 if j else k - 1])
        load_columns(<const double*>column + w - 1, w, &even, &odd)
        shift = shift_out[j] = even * scale if j and job.has_intercept else splat(0)
        for t from 0 <= t < 2 * w by 2:
            load_columns(<const double*>column + t, w, &even, &odd)
            even = even * scale - shift
            odd = odd * scale - shift
            rows_out[t * k + j] = even
            rows_out[(t + 1) * k + j] = odd
            probe = probe + (even * splat(0) + odd * splat(0))
            if not j:
                weightless = weightless + splat(2) - is_positive(even) - is_positive(odd)
    return lane_sum(probe + weightless) == 0


cdef inline void add_lanes_row(int64_t k, const vec* row, bint is_weighted, int64_t added,
                               vec* recent, vec* older) noexcept nogil:
    """recent += w z zᵀ, as a packed triangle. `added` counts the rows before this one."""
    cdef int64_t i, j, e
    cdef vec weight = row[0] if is_weighted else splat(1), factor
    if added % FLUSH_ROWS == 0:
        for e in range(k * (k + 1) // 2):
            older[e] = older[e] + recent[e] if added else splat(0)
            recent[e] = splat(0)
    recent[0] = recent[0] + weight
    e = 1
    for i in range(1, k):
        factor = weight * row[i]
        recent[e] = recent[e] + factor
        for j in range(1, i + 1):
            recent[e + j] = muladd(factor, row[j], recent[e + j])
        e += i + 1


cdef inline bint roll_stretches(int64_t k, const ManyFits* job, int64_t anchor, int64_t w,
                                Batch* batch, double* space) noexcept nogil:
    """Fit the LANES × w windows from the one that ends at `anchor`, unless it returns False."""
    cdef int64_t size = k * (k + 1) // 2, t, e, i, j
    cdef vec* rows = <vec*>(space + round_up((LANES + 1) * w + 1, LINE))
    cdef vec* recent = rows + 2 * w * k
    cdef vec* older = recent + size
    cdef vec* suffixes = older + size
    cdef vec* staged = <vec*>batch.space
    cdef bint is_weighted = job.block.weights != NULL
    cdef int lane
    if not read_stretches(job, anchor, w, space, rows, staged + 2 * k * k):
        return False
    for e in range(size):
        suffixes[(w - 1) * size + e] = splat(0)
    for t in range(w - 2, -1, -1):
        add_lanes_row(k, rows + t * k, is_weighted, w - 2 - t, recent, older)
        for e in range(size):
            suffixes[t * size + e] = older[e] + recent[e]
    store(batch.counts, splat(w))
    for t in range(w):
        add_lanes_row(k, rows + (w - 1 + t) * k, is_weighted, t, recent, older)
        e = 0
        for i in range(k):
            for j in range(i + 1):
                staged[i * k + j] = (older[e] + recent[e]) + suffixes[t * size + e]
                e += 1
        for lane in range(LANES):
            batch.places[lane] = anchor + lane * w + t
        batch.filled = LANES
        solve_batch(staged, k, job, batch)
    return True


cdef bint roll_in_step(const ManyFits* job, int64_t anchor, int64_t w,
                       double* space) noexcept nogil:
    """Fit windows in step, with the loops of small fits unrolled."""
    cdef Batch batch
    batch.space = space
    space = space + round_up(LANES * batch_numbers(job.k), LINE)
    if job.k == 3:
        return roll_stretches(3, job, anchor, w, &batch, space)
    if job.k == 4:
        return roll_stretches(4, job, anchor, w, &batch, space)
    if job.k == 5:
        return roll_stretches(5, job, anchor, w, &batch, space)
    if job.k == 6:
        return roll_stretches(6, job, anchor, w, &batch, space)
    if job.k == 7:
        return roll_stretches(7, job, anchor, w, &batch, space)
    return roll_stretches(job.k, job, anchor, w, &batch, space)
