# The sums of scattered groups with one feature, in float64. A group's sums fit in a cache line.
#
# Needs: groups/tally

cdef struct PairSums:
    # Of x and y less the group's shift.
    double weight, x, xx, y, xy, yy
    int64_t count, unused


cdef inline void flush_pair(PairSums* recent, PairSums* older) noexcept nogil:
    older.weight = older.weight + recent.weight
    older.x = older.x + recent.x
    older.xx = older.xx + recent.xx
    older.y = older.y + recent.y
    older.xy = older.xy + recent.xy
    older.yy = older.yy + recent.yy
    older.count += recent.count
    memset(recent, 0, sizeof(PairSums))


cdef inline const double* values_of(const Column* column, int64_t start, int64_t count,
                                    double* spare) noexcept nogil:
    if is_plain(column):
        return <const double*>column.data + start
    read_column(column, start, count, 0, spare)
    return spare


cdef inline bint add_pairs(const ManyFits* job, bint is_weighted, const int32_t* codes,
                           int64_t start, int64_t count, const double* shifts, PairSums* recent,
                           PairSums* older) noexcept nogil:
    """Add up to PANEL_ROWS rows.

    `shifts` has two for each group. Returns whether some value is bad.
    """
    cdef double spare[3][PANEL_ROWS]
    cdef const double* xs = values_of(job.block.columns, start, count, spare[0])
    cdef const double* ys = values_of(job.block.columns + 1, start, count, spare[1])
    cdef const double* ws = NULL
    cdef double x_scale = job.scales[0], y_scale = job.scales[1], w_scale = job.scales[2]
    cdef double x, y, w = 1
    cdef bint has_bad_value = False
    cdef int64_t i, group
    cdef PairSums* sums
    if is_weighted:
        ws = values_of(job.block.weights, start, count, spare[2])
    for i in range(count):
        group = codes[start + i]
        x = xs[i] * x_scale
        y = ys[i] * y_scale
        if is_weighted:
            w = ws[i] * w_scale
        if not (isfinite(x + y + w) and w > 0):
            has_bad_value |= (is_refused(x, job.drops_missing) or is_refused(y, job.drops_missing)
                              or is_refused(w, job.drops_missing) or (is_weighted and ws[i] < 0))
            if not (isfinite(x) and isfinite(y) and isfinite(w) and w > 0):
                continue
        x = x - shifts[2 * group]
        y = y - shifts[2 * group + 1]
        sums = recent + group
        sums.weight = sums.weight + w
        sums.x = sums.x + w * x
        sums.xx = sums.xx + w * x * x
        sums.y = sums.y + w * y
        sums.xy = sums.xy + w * x * y
        sums.yy = sums.yy + w * y * y
        sums.count += 1
        if sums.count == FLUSH_ROWS:
            flush_pair(sums, older + group)
    return has_bad_value


cdef inline int64_t add_pair_sums(const PairSums* sums, vec* total) noexcept nogil:
    """Add these to sums in the usual layout, and return their count of rows."""
    cdef int64_t vectors = ceil_div(3, LANES)
    element(total, 0)[0] += sums.weight
    element(total + vectors, 0)[0] += sums.x
    element(total + vectors, 1)[0] += sums.xx
    element(total + 2 * vectors, 0)[0] += sums.y
    element(total + 2 * vectors, 1)[0] += sums.xy
    element(total + 2 * vectors, 2)[0] += sums.yy
    return sums.count
