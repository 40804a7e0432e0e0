# For one panel's rows and one target, in float64:
#
#     r = level + Σ βⱼ (xⱼ − cⱼ) − (y − c),    gⱼ += Σ w r (xⱼ − cⱼ)
#
# Rows that fill a vector are walked along their length, four at a time. Anything else is walked
# by columns, with the lanes across rows. Either way the gradient reuses values still in cache.
#
# Needs: rows/block, gram/tiles

cdef enum:
    # A target's sums are Σ w r², Σ w r and Σ w, on a line of their own, and then the gradient.
    SQUARES = 0
    TOTAL = 1
    WEIGHT = 2
    GRADIENT = LINE
    # How far ahead of a stream of reads to prefetch, in bytes.
    PREFETCH_DISTANCE = 3072


cdef struct Reader:
    const double* values
    double centre
    # Values to prefetch, and the bytes that a vector of them takes.
    const char* upcoming
    int64_t step


cdef inline int64_t slot_of(int64_t j, int64_t features) noexcept nogil:
    """Return where feature j lies in a vector laid out for rows.

    A row's last load ends at the row's end, overlapping the one before it, so that there is no
    scalar tail. The overlapped lanes have slopes of zero.
    """
    return j if j < features - features % LANES else j + round_up(features, LANES) - features


cdef inline vec centred(const real* source, vec centre) noexcept nogil:
    # This way round, the load folds into the subtraction and the sign into an FMA that follows.
    return -(centre - load(source))


cdef inline void add_row_terms(const real** rows, int64_t at, vec centre, vec slopes,
                               int64_t ahead, vec* totals) noexcept nogil:
    cdef int i
    for i in range(GROUP):
        prefetch(rows[i] + ahead)
        totals[i] = muladd(centred(rows[i] + at, centre), slopes, totals[i])


cdef inline void add_row_gradient(const real** rows, int64_t at, vec centre, const vec* scores,
                                  double* gradient) noexcept nogil:
    cdef vec total = centred(rows[0] + at, centre) * scores[0]
    cdef int i
    for i in range(1, GROUP):
        total = muladd(centred(rows[i] + at, centre), scores[i], total)
    store(gradient, load(gradient) + total)


cdef struct Walk:
    const double* centre
    const double* slopes
    const double* weights  # NULL for ones
    double* residuals
    double* gradient  # NULL if it is not wanted
    int64_t features, pitch, count


cdef inline void walk_fixed_rows(int64_t last, bint is_wide, const real** starts,
                                 Walk walk) noexcept nogil:
    """Walk short rows. `last` is where the last vector of a row's slopes lies.

    The two walks along a long row each prefetch half of a later one, so memory is never idle.
    """
    cdef int64_t j, overlap = walk.features - LANES
    cdef int halved = is_wide and walk.gradient != NULL
    cdef int64_t lead = max(PREFETCH_DISTANCE // <int64_t>sizeof(real), halved * walk.pitch)
    cdef const real* rows[GROUP]
    cdef vec totals[GROUP]
    cdef int i
    for i in range(GROUP):
        rows[i] = starts[i]
    for _ in range(walk.count):
        for i in range(GROUP):
            totals[i] = splat(0)
        for j from 0 <= j < last by LANES:
            add_row_terms(rows, j, load(walk.centre + j), load(walk.slopes + j),
                          lead + (j >> halved), totals)
        add_row_terms(rows, overlap, load(walk.centre + overlap), load(walk.slopes + last),
                      lead + (overlap >> halved), totals)
        add_sums(walk.residuals, totals[0], totals[1], totals[2], totals[3])
        if walk.gradient:
            for i in range(GROUP):
                totals[i] = splat(walk.residuals[i])
            if walk.weights:
                for i in range(GROUP):
                    totals[i] = totals[i] * splat(walk.weights[i])
                walk.weights += GROUP
            for j from 0 <= j < last by LANES:
                if is_wide:
                    for i in range(GROUP):
                        prefetch(rows[i] + lead + ((walk.features + j) >> 1))
                add_row_gradient(rows, j, load(walk.centre + j), totals, walk.gradient + j)
            add_row_gradient(rows, overlap, load(walk.centre + overlap), totals,
                             walk.gradient + last)
        walk.residuals += GROUP
        for i in range(GROUP):
            rows[i] += walk.pitch


cdef void walk_rows(const real** starts, Walk walk) noexcept nogil:
    """Add Σ β (x − c) to the residuals of four streams of rows, and their terms to the gradient.

    The loops along a short row cost more than its arithmetic, unless their length is a constant.
    """
    cdef int64_t last = round_up(walk.features, LANES) - LANES
    if last == 0:
        walk_fixed_rows(0, False, starts, walk)
    elif last == LANES:
        walk_fixed_rows(LANES, False, starts, walk)
    elif last == 2 * LANES:
        walk_fixed_rows(2 * LANES, False, starts, walk)
    else:
        walk_fixed_rows(last, True, starts, walk)


cdef inline void add_column_terms(int columns, const Reader* readers, const double* slopes,
                                  int64_t length, double* residuals) noexcept nogil:
    cdef Reader reader[GROUP]
    cdef vec slope[GROUP]
    cdef vec total
    cdef int j
    cdef int64_t i
    for j in range(columns):
        reader[j] = readers[j]
        slope[j] = splat(slopes[j])
    for i from 0 <= i < length by LANES:
        total = load(residuals + i)
        for j in range(columns):
            prefetch(reader[j].upcoming)
            reader[j].upcoming += reader[j].step
            total = muladd(centred(reader[j].values + i, splat(reader[j].centre)), slope[j], total)
        store(residuals + i, total)


cdef inline void add_column_gradient(int columns, const Reader* readers, const double* scores,
                                     int64_t length, double* gradient) noexcept nogil:
    cdef Reader reader[GROUP]
    cdef vec totals[GROUP]
    cdef int j
    cdef int64_t i
    for j in range(GROUP):
        totals[j] = splat(0)
    for j in range(columns):
        reader[j] = readers[j]
        # It goes on from where the forward walk stopped, so that memory is never idle.
        reader[j].upcoming += length // LANES * reader[j].step
    for i from 0 <= i < length by LANES:
        for j in range(columns):
            prefetch(reader[j].upcoming)
            reader[j].upcoming += reader[j].step
            totals[j] = muladd(
                centred(reader[j].values + i, splat(reader[j].centre)), load(scores + i), totals[j])
    add_sums(gradient, totals[0], totals[1], totals[2], totals[3])


cdef void walk_columns(int64_t count, const Reader* readers, const double* slopes, int64_t length,
                       double* residuals) noexcept nogil:
    cdef int64_t j, whole = count - count % GROUP
    for j from 0 <= j < whole by GROUP:
        add_column_terms(GROUP, readers + j, slopes + j, length, residuals)
    if count & 2:
        add_column_terms(2, readers + whole, slopes + whole, length, residuals)
    if count & 1:
        add_column_terms(1, readers + count - 1, slopes + count - 1, length, residuals)


cdef void walk_columns_back(int64_t count, const Reader* readers, const double* scores,
                            int64_t length, double* gradient) noexcept nogil:
    """Add the gradient, from the last column first, since that is the freshest in cache."""
    cdef int64_t j, whole = count - count % GROUP
    if count & 1:
        add_column_gradient(1, readers + count - 1, scores, length, gradient + count - 1)
    if count & 2:
        add_column_gradient(2, readers + whole, scores, length, gradient + whole)
    for j in range(whole // GROUP - 1, -1, -1):
        add_column_gradient(GROUP, readers + GROUP * j, scores, length, gradient + GROUP * j)


cdef inline void walk_fixed_columns(int features, bint weighted, const Reader* readers,
                                    const Reader* weights, double level, const double* slopes,
                                    int64_t length, double* sums) noexcept nogil:
    cdef Reader reader[GROUP]
    cdef vec slope[GROUP]
    cdef vec values[GROUP]
    cdef vec gradient[GROUP]
    cdef vec squares = splat(0), total = splat(0), weight = splat(0), negative = splat(0)
    cdef vec residual, score
    cdef int j
    cdef int64_t i
    for j in range(GROUP):
        gradient[j] = splat(0)
    for j in range(features + 1):
        reader[j] = readers[j]
        slope[j] = splat(slopes[j])
    for i from 0 <= i < length by LANES:
        residual = splat(level)
        for j in range(features + 1):
            prefetch(reader[j].upcoming)
            reader[j].upcoming += reader[j].step
            values[j] = load(reader[j].values + i) - splat(reader[j].centre)
            residual = muladd(values[j], slope[j], residual)
        score = residual
        if weighted:
            prefetch(weights.values + length + i)
            score = residual * load(weights.values + i)
            weight = weight + load(weights.values + i)
            negative = negative + where_positive(-load(weights.values + i), splat(NAN))
        squares = muladd(score, residual, squares)
        total = total + score
        for j in range(features):
            gradient[j] = muladd(values[j], score, gradient[j])
    add_sums(sums, squares, total, weight + negative, splat(0))
    add_sums(sums + GRADIENT, gradient[0], gradient[1], gradient[2], gradient[3])


cdef inline void walk_few_columns(int64_t features, bint weighted, const Reader* readers,
                                  const Reader* weights, double level, const double* slopes,
                                  int64_t length, double* sums) noexcept nogil:
    """Make all the sums in one pass, when the features and the target fit in one group."""
    if features == 1:
        walk_fixed_columns(1, weighted, readers, weights, level, slopes, length, sums)
    elif features == 2:
        walk_fixed_columns(2, weighted, readers, weights, level, slopes, length, sums)
    else:
        walk_fixed_columns(3, weighted, readers, weights, level, slopes, length, sums)


cdef void add_totals(double* residuals, const double* weights, int64_t length,
                     double* totals) noexcept nogil:
    """totals += Σ w r², Σ w r and Σ w, and r becomes w·r. A negative weight gives NaN."""
    cdef vec squares = splat(0), total = splat(0), weight = splat(0), negative = splat(0)
    cdef vec residual, score
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        score = residual = load(residuals + i)
        if weights:
            score = residual * load(weights + i)
            weight = weight + load(weights + i)
            negative = negative + where_positive(-load(weights + i), splat(NAN))
            store(residuals + i, score)
        squares = muladd(score, residual, squares)
        total = total + score
    add_sums(totals, squares, total, weight + negative, splat(0))
