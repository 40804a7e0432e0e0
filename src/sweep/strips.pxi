# A strip of columns side by side in the lanes: packing it from any layout, and its products.
#
# Needs: rows/column, simd/vectors

cdef enum:
    STRIP_VECTORS = 4
    STRIP = STRIP_VECTORS * LANES  # columns that are read together
    PROJECTED_ROWS = 64
    PROJECTED_WORDS = PROJECTED_ROWS // 8
    STRIP_AHEAD = 24

cdef enum:
    # A column's facts, as in fastreg/_backends/projections.py.
    SHIFT_FACT, SQUARES_FACT, RSS_FACT, COUNT_FACT, INFLATION_FACT, CLUSTERS_FACT, LEVERAGE_FACT
    CONSTANT_FACT, CONSTANT_SQUARES_FACT
    FACTS

ctypedef fused projected:
    double
    float
    int8_t
    uint8_t

cdef struct Projection:
    const char* data
    int64_t row_stride, column_stride, columns, count, k, space
    int kind, power  # The power of 1/√(1 − leverage) in a score; −1 if no score is wanted.
    bint shifts
    const int64_t* rows  # those of the data that are read, in the order of the basis
    const double* basis
    const double* roots  # √w
    const double* constant  # √w at unit length
    const uint8_t* is_last  # of its cluster; NULL if each row stands alone
    const double* to_theta
    const double* influence  # Q·mapᵀ; for rows that stand alone, its square over (1 − h)^power
    int64_t clusters  # It is 0 unless each one's products are kept.
    int64_t* starts  # of those clusters
    double* grams  # Each one's −QᵀQ, and then mapᵀ.
    double* workspace
    double* theta
    double* variances
    double* facts

cdef struct Strip:
    int64_t first, used
    bint lacks_rows
    double shifts[STRIP]
    double* panel  # (PROJECTED_ROWS, STRIP)
    double* products  # (k + 1, STRIP), which become b; the last is with the constant
    double* totals  # (k, STRIP): of one cluster's scores
    double* variances  # (k, STRIP)
    double* inverses  # (STRIP, k, k): G, and then its inverse
    double* maps  # (STRIP, k, k): map·G⁻¹
    double* by_cluster  # (clusters, k, STRIP)
    double* facts


cdef inline bint are_consecutive(const int64_t* rows, int64_t count) noexcept nogil:
    cdef int64_t i, gaps = 0
    for i in range(count):
        gaps |= rows[i] - rows[0] - i
    return not gaps


cdef void pack_byte_columns(const Projection* job, Strip* strip, int64_t start) noexcept nogil:
    """Pack a whole panel of bytes that lie by column, with eight rows to a little-endian word.

    A byte that is put under the bits of 2⁵² is that much more, as a double.
    """
    cdef const char* data = job.data + strip.first * job.column_stride + job.rows[start]
    cdef uint64_t words[PROJECTED_WORDS][STRIP]
    cdef uint64_t bits[STRIP]
    cdef double offsets[STRIP]
    cdef uint64_t signs = 0x8080808080808080ULL if job.kind == INT8 else 0
    cdef int64_t row, j
    cdef vec root
    for j in range(STRIP):
        offsets[j] = 2.0 ** 52 + (signs & 255) + strip.shifts[j]
        prefetch_soon(data + j * job.column_stride + 3 * PROJECTED_ROWS)
        for row in range(PROJECTED_WORDS):
            memcpy(&words[row][j], data + j * job.column_stride + 8 * row, 8)
    for row in range(PROJECTED_ROWS):
        for j in range(STRIP):
            bits[j] = ((words[row >> 3][j] ^ signs) >> 8 * (row & 7) & 255) | 0x4330000000000000ULL
        memcpy(strip.panel + row * STRIP, bits, sizeof(bits))
        root = splat(job.roots[start + row])
        for j from 0 <= j < STRIP by LANES:
            store(strip.panel + row * STRIP + j,
                  (load(strip.panel + row * STRIP + j) - load(&offsets[j])) * root)


cdef void pack_double_columns(const Projection* job, Strip* strip, int64_t start) noexcept nogil:
    """Pack a whole panel of doubles that lie by column."""
    cdef const double* columns[STRIP]
    cdef vec even, odd, shifts
    cdef int64_t row, j
    for j in range(STRIP):
        columns[j] = <const double*>(job.data + (strip.first + j) * job.column_stride)
    for j from 0 <= j < STRIP by LANES:
        shifts = load(&strip.shifts[j])
        for row from 0 <= row < PROJECTED_ROWS by 2:
            gather_columns(&columns[j], job.rows[start] + row, &even, &odd)
            store(strip.panel + row * STRIP + j, (even - shifts) * splat(job.roots[start + row]))
            store(strip.panel + (row + 1) * STRIP + j,
                  (odd - shifts) * splat(job.roots[start + row + 1]))


cdef inline void pack_strip_as(const projected* _type, const Projection* job, Strip* strip,
                               int64_t start, int64_t count) noexcept nogil:
    cdef const char* data = job.data + strip.first * job.column_stride
    cdef const char* line
    cdef const projected* values
    cdef double* out
    cdef double[STRIP] own
    cdef int64_t row, j, ahead
    cdef bint is_dense = job.column_stride == sizeof(projected) and strip.used == STRIP
    memset(own, 0, sizeof(own))
    for row in range(count):
        line = data + job.rows[start + row] * job.row_stride
        if is_dense:
            ahead = job.rows[min(start + row + STRIP_AHEAD, job.count - 1)] * job.row_stride
            for j from 0 <= j <= STRIP * <int64_t>sizeof(projected) by CACHE_LINE:
                prefetch_soon(data + ahead + j)
            values = <const projected*>line
            for j in range(STRIP):
                own[j] = values[j]
        else:
            for j in range(strip.used):
                own[j] = (<const projected*>(line + j * job.column_stride))[0]
        out = strip.panel + row * STRIP
        for j from 0 <= j < STRIP by LANES:
            store(out + j, (load(&own[j]) - load(&strip.shifts[j])) * splat(job.roots[start + row]))


cdef void pack_strip(const Projection* job, Strip* strip, int64_t start,
                     int64_t count) noexcept nogil:
    cdef bint is_whole = (count == PROJECTED_ROWS and strip.used == STRIP
                          and are_consecutive(job.rows + start, count))
    if is_whole and job.row_stride == 1 and (job.kind == INT8 or job.kind == UINT8):
        pack_byte_columns(job, strip, start)
    elif is_whole and job.row_stride == sizeof(double) and job.kind == FLOAT64:
        pack_double_columns(job, strip, start)
    elif job.kind == FLOAT64:
        pack_strip_as(<double*>NULL, job, strip, start, count)
    elif job.kind == FLOAT32:
        pack_strip_as(<float*>NULL, job, strip, start, count)
    elif job.kind == INT8:
        pack_strip_as(<int8_t*>NULL, job, strip, start, count)
    else:
        pack_strip_as(<uint8_t*>NULL, job, strip, start, count)


cdef void find_strip_shifts(const Projection* job, Strip* strip) noexcept nogil:
    """Take each column's first value that is present."""
    cdef double[STRIP] shifts
    cdef int64_t row, j, left = STRIP
    cdef Projection unweighted = job[0]
    cdef double one = 1
    for j in range(STRIP):
        shifts[j] = NAN
    for row in range(job.count):
        unweighted.rows = job.rows + row
        unweighted.roots = &one
        unweighted.count = 1
        pack_strip(&unweighted, strip, 0, 1)
        for j in range(STRIP):
            if shifts[j] != shifts[j] and strip.panel[j] == strip.panel[j]:
                shifts[j] = strip.panel[j]
                left -= 1
        if not left:
            break
    memcpy(strip.shifts, shifts, sizeof(shifts))


cdef inline void add_strip_products(const double* panel, const double* factors, int64_t pitch,
                                    int64_t count, int some, double* out) noexcept nogil:
    """Add the panel's products with `some` columns of factors."""
    cdef vec totals[3][STRIP_VECTORS]
    cdef vec factor
    cdef int64_t row
    cdef int i, v
    for i in range(some):
        for v in range(STRIP_VECTORS):
            totals[i][v] = splat(0)
    for row in range(count):
        for i in range(some):
            factor = splat(factors[row * pitch + i])
            for v in range(STRIP_VECTORS):
                totals[i][v] = muladd(factor, load(panel + row * STRIP + v * LANES), totals[i][v])
    for i in range(some):
        for v in range(STRIP_VECTORS):
            store(out + i * STRIP + v * LANES, load(out + i * STRIP + v * LANES) + totals[i][v])


cdef void multiply_strip(const double* panel, const double* factors, int64_t k, int64_t count,
                         double* out) noexcept nogil:
    cdef int64_t j
    for j from 0 <= j < k - 1 by 2:
        add_strip_products(panel, factors + j, k, count, 2, out + j * STRIP)
    if k % 2:
        add_strip_products(panel, factors + k - 1, k, count, 1, out + (k - 1) * STRIP)


cdef inline bint square_strip(const double* panel, int64_t count, double* out) noexcept nogil:
    """Write each column's squares, and return whether any is NaN."""
    cdef vec totals[STRIP_VECTORS]
    cdef vec values, both = splat(0)
    cdef int64_t row
    cdef int v
    for v in range(STRIP_VECTORS):
        totals[v] = splat(0)
    for row in range(count):
        for v in range(STRIP_VECTORS):
            values = load(panel + row * STRIP + v * LANES)
            totals[v] = muladd(values, values, totals[v])
    for v in range(STRIP_VECTORS):
        store(out + v * LANES, totals[v])
        both = both + totals[v]
    return lane_sum(both) != lane_sum(both)
