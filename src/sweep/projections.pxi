# Many columns, each fitted on the same orthonormal basis Q. Columns lie in the lanes. In float64.
#
#   c = √w (column − shift),   G = QᵀQ over the rows that c has,   b = G⁻¹Qᵀc,   θ = map·b
#
# A column that lacks no row has G = I. For robust errors a second read totals the scores of each
# cluster, whose rows are consecutive. Large clusters need none: their totals are Qᵍᵀc − QᵍᵀQᵍb.
# The caller judges from the results whether digits were lost.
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


cdef void leave_out_absent(const Projection* job, Strip* strip, int64_t start,
                           int64_t count) noexcept nogil:
    """Make each NaN zero, and take its row out of its column's G."""
    cdef int64_t at, column, row, i, found = 0, k = job.k
    cdef int32_t[PROJECTED_ROWS * STRIP] places
    cdef const double* q
    if not strip.lacks_rows:
        strip.lacks_rows = True
        memset(strip.inverses, 0, STRIP * k * k * sizeof(double))
    for at in range(count * STRIP):
        places[found] = <int32_t>at
        found += strip.panel[at] != strip.panel[at]
    for at in range(found):
        column = places[at] % STRIP
        row = start + places[at] // STRIP
        strip.panel[places[at]] = 0
        if column >= strip.used:
            continue
        q = job.basis + row * k
        for i in range(k):
            subtract_multiple(strip.inverses + (column * k + i) * k, q[i], q, k)
        strip.facts[column * FACTS + COUNT_FACT] -= 1
        strip.facts[column * FACTS + CONSTANT_SQUARES_FACT] -= job.constant[row] ** 2


cdef double invert_in_place(double* matrix, int64_t k) noexcept nogil:
    """Invert I + matrix, and return the inverse's trace; or infinity, if it is near singular."""
    cdef int64_t i, j
    cdef double pivot, factor, trace = 0
    for j in range(k):
        matrix[j * k + j] += 1
    for j in range(k):
        pivot = matrix[j * k + j]
        if not pivot > 1e-8:
            return INFINITY
        matrix[j * k + j] = 1
        for i in range(k):
            matrix[j * k + i] *= 1 / pivot
        for i in range(k):
            if i != j:
                factor = matrix[i * k + j]
                matrix[i * k + j] = 0
                subtract_multiple(matrix + i * k, factor, matrix + j * k, k)
    for j in range(k):
        trace += matrix[j * k + j]
    return trace


cdef void solve_strip(const Projection* job, Strip* strip, const double* units) noexcept nogil:
    cdef int64_t column, i, j, k = job.k
    cdef double* facts
    cdef double* inverse
    cdef double* maps
    cdef double* products = strip.totals
    cdef double* white = strip.totals + k
    cdef double* variances
    for column in range(strip.used):
        facts = strip.facts + column * FACTS
        variances = job.variances + (strip.first + column) * k
        for j in range(k):
            products[j] = strip.products[j * STRIP + column]
            white[j] = products[j]
            variances[j] = units[j]
        facts[INFLATION_FACT] = 1
        if strip.lacks_rows:
            inverse = strip.inverses + column * k * k
            maps = strip.maps + column * k * k
            facts[INFLATION_FACT] = invert_in_place(inverse, k) - (k - 1)
            memset(maps, 0, k * k * sizeof(double))
            for i in range(k):
                white[i] = dot(inverse + i * k, products, k)
                strip.products[i * STRIP + column] = white[i]
                for j in range(k):
                    subtract_multiple(maps + i * k, -job.to_theta[i * k + j], inverse + j * k, k)
                variances[i] = dot(maps + i * k, job.to_theta + i * k, k)
        facts[RSS_FACT] = facts[SQUARES_FACT] - dot(white, products, k)
        facts[CONSTANT_FACT] = strip.products[k * STRIP + column]
        for i in range(k):
            job.theta[(strip.first + column) * k + i] = dot(job.to_theta + i * k, white, k)


cdef void subtract_fits(const Projection* job, Strip* strip, int64_t start,
                        int64_t count) noexcept nogil:
    cdef vec left[STRIP_VECTORS]
    cdef vec factor
    cdef int64_t row, j
    cdef int v
    for row in range(count):
        for v in range(STRIP_VECTORS):
            left[v] = load(strip.panel + row * STRIP + v * LANES)
        for j in range(job.k):
            factor = splat(-job.basis[(start + row) * job.k + j])
            for v in range(STRIP_VECTORS):
                left[v] = muladd(factor, load(strip.products + j * STRIP + v * LANES), left[v])
        for v in range(STRIP_VECTORS):
            store(strip.panel + row * STRIP + v * LANES, left[v])


cdef void score_whole_strip(const Projection* job, Strip* strip, int64_t start,
                            int64_t count) noexcept nogil:
    cdef int64_t row, j, low = 0, k = job.k
    if not job.is_last:
        for j in range(count * STRIP):
            strip.panel[j] *= strip.panel[j]
        multiply_strip(strip.panel, job.influence + start * k, k, count, strip.variances)
        return
    for row in range(count):
        if not (job.is_last[start + row] or row == count - 1):
            continue
        multiply_strip(strip.panel + low * STRIP, job.influence + (start + low) * k, k,
                       row + 1 - low, strip.totals)
        low = row + 1
        if job.is_last[start + row]:
            for j in range(k * STRIP):
                strip.variances[j] += strip.totals[j] * strip.totals[j]
                strip.totals[j] = 0


cdef void score_strip_with_gaps(const Projection* job, Strip* strip, int64_t start, int64_t count,
                                bint* has_rows) noexcept nogil:
    """Here each column's totals lie together."""
    cdef int64_t row, column, j, k = job.k
    cdef const double* q
    cdef double* totals
    cdef double* facts
    cdef double score, leverage
    for row in range(count):
        q = job.basis + (start + row) * k
        for column in range(strip.used):
            totals = strip.totals + column * k
            facts = strip.facts + column * FACTS
            score = strip.panel[row * STRIP + column]
            if score == score:
                if job.power:
                    leverage = 0
                    for j in range(k):
                        leverage += q[j] * dot(strip.inverses + (column * k + j) * k, q, k)
                    facts[LEVERAGE_FACT] = max(facts[LEVERAGE_FACT], leverage)
                    score /= sqrt(1 - leverage) if job.power == 1 else 1 - leverage
                subtract_multiple(totals, -score, q, k)
                has_rows[column] = True
            if has_rows[column] and (not job.is_last or job.is_last[start + row]):
                for j in range(k):
                    score = dot(strip.maps + (column * k + j) * k, totals, k)
                    strip.variances[j * STRIP + column] += score * score
                memset(totals, 0, k * sizeof(double))
                facts[CLUSTERS_FACT] += 1
                has_rows[column] = False


cdef void score_strip(const Projection* job, Strip* strip) noexcept nogil:
    cdef int64_t start, count, k = job.k
    cdef bint[STRIP] has_rows
    memset(has_rows, 0, sizeof(has_rows))
    memset(strip.totals, 0, 2 * k * STRIP * sizeof(double))
    for start from 0 <= start < job.count by PROJECTED_ROWS:
        count = min(job.count - start, <int64_t>PROJECTED_ROWS)
        pack_strip(job, strip, start, count)
        subtract_fits(job, strip, start, count)
        if strip.lacks_rows:
            score_strip_with_gaps(job, strip, start, count, has_rows)
        else:
            score_whole_strip(job, strip, start, count)


cdef void sum_cluster_grams(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Projection* job = <Projection*>context
    cdef int64_t row, i, k = job.k
    cdef const double* q
    for row in range(job.starts[task], job.starts[task + 1]):
        q = job.basis + row * k
        for i in range(k):
            subtract_multiple(job.grams + (task * k + i) * k, q[i], q, k)


cdef void multiply_by_cluster(const Projection* job, Strip* strip, int64_t start,
                              int64_t count) noexcept nogil:
    cdef int64_t cluster = lower_bound(job.starts, job.starts + job.clusters, start + 1) - job.starts
    cdef int64_t high, low = start, k = job.k
    while low < start + count:
        high = min(job.starts[cluster], start + count)
        multiply_strip(strip.panel + (low - start) * STRIP, job.basis + low * k, k, high - low,
                       strip.by_cluster + (cluster - 1) * k * STRIP)
        low = high
        cluster += 1


cdef void score_kept_clusters(const Projection* job, Strip* strip) noexcept nogil:
    cdef int64_t cluster, j, k = job.k
    cdef double* own
    memset(strip.variances, 0, k * STRIP * sizeof(double))
    for cluster in range(job.clusters):
        own = strip.by_cluster + cluster * k * STRIP
        multiply_strip(strip.products, job.grams + cluster * k * k, k, k, own)
        memset(strip.totals, 0, k * STRIP * sizeof(double))
        multiply_strip(own, job.grams + job.clusters * k * k, k, k, strip.totals)
        for j in range(k * STRIP):
            strip.variances[j] += strip.totals[j] * strip.totals[j]


cdef int keep_large_clusters(Projection* job, Call call, int threads) except -1:
    cdef int64_t row, j, count = 0, k = job.k
    for row in range(job.count):
        count += job.is_last[row]
    if 4 * k * count > job.count:
        return 0
    job.starts = <int64_t*>call.scratch(count + 1, True)
    for row in range(job.count):
        if job.is_last[row]:
            job.clusters += 1
            job.starts[job.clusters] = row + 1
    job.grams = call.scratch((count + 1) * k * k, True)
    for j in range(k * k):
        job.grams[count * k * k + j] = job.to_theta[j % k * k + j // k]
    return call.share(job, sum_cluster_grams, count, k * k * job.count // count, threads)


cdef void project_strip(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Projection* job = <Projection*>context
    cdef int64_t start, count, column, cluster, j, k = job.k
    cdef double[STRIP] squares
    cdef Strip strip
    cdef double* units = job.workspace + worker * job.space
    strip.first = task * STRIP
    strip.used = min(job.columns - strip.first, <int64_t>STRIP)
    strip.lacks_rows = False
    strip.panel = units + round_up(k, LINE)
    strip.products = strip.panel + PROJECTED_ROWS * STRIP
    strip.totals = strip.products + (k + 1) * STRIP
    strip.variances = strip.totals + k * STRIP
    strip.inverses = strip.variances + k * STRIP
    strip.maps = strip.inverses + STRIP * k * k
    strip.by_cluster = strip.maps + STRIP * k * k
    memset(strip.by_cluster, 0, job.clusters * k * STRIP * sizeof(double))
    strip.facts = job.facts + strip.first * FACTS
    memset(strip.shifts, 0, sizeof(strip.shifts))
    memset(strip.products, 0, (k + 1) * STRIP * sizeof(double))
    memset(strip.facts, 0, strip.used * FACTS * sizeof(double))
    if job.shifts:
        find_strip_shifts(job, &strip)
    for j in range(strip.used):
        strip.facts[j * FACTS + SHIFT_FACT] = strip.shifts[j]
        strip.facts[j * FACTS + COUNT_FACT] = job.count
        strip.facts[j * FACTS + CONSTANT_SQUARES_FACT] = 1
    for start from 0 <= start < job.count by PROJECTED_ROWS:
        count = min(job.count - start, <int64_t>PROJECTED_ROWS)
        pack_strip(job, &strip, start, count)
        if square_strip(strip.panel, count, squares):
            leave_out_absent(job, &strip, start, count)
            square_strip(strip.panel, count, squares)
        for j in range(strip.used):
            strip.facts[j * FACTS + SQUARES_FACT] += squares[j]
        if job.clusters:
            multiply_by_cluster(job, &strip, start, count)
        else:
            multiply_strip(strip.panel, job.basis + start * k, k, count, strip.products)
        if not job.shifts:
            multiply_strip(strip.panel, job.constant + start, 1, count, strip.products + k * STRIP)
    for cluster in range(job.clusters):
        subtract_multiple(strip.products, -1, strip.by_cluster + cluster * k * STRIP, k * STRIP)
    if job.shifts:  # The constant is the first of the basis.
        memcpy(strip.products + k * STRIP, strip.products, STRIP * sizeof(double))
    for j in range(k):
        units[j] = dot(job.to_theta + j * k, job.to_theta + j * k, k)
    solve_strip(job, &strip, units)
    if job.power < 0:
        return
    if job.clusters and not strip.lacks_rows:
        score_kept_clusters(job, &strip)
    else:
        score_strip(job, &strip)
    for column in range(strip.used):
        for j in range(k):
            job.variances[(job.columns + strip.first + column) * k + j] = strip.variances[
                j * STRIP + column]


def project_columns(size_t address, int kind, int64_t row_stride, int64_t column_stride, basis,
                    int threads, double[:, ::1] theta_out, double[:, :, ::1] variances_out,
                    double[:, ::1] facts_out):
    """The columns start at `address`, and are aligned."""
    cdef Call call = Call()
    cdef Projection job
    cdef const int64_t[::1] rows = basis.rows
    cdef const double[:, ::1] q = basis.q, to_theta = basis.to_theta, influence = basis.influence
    cdef const double[::1] roots = basis.roots, constant = basis.constant
    cdef const uint8_t[::1] is_last = basis.is_last
    memset(&job, 0, sizeof(job))
    job.data = <const char*>address
    job.kind = kind
    job.row_stride = row_stride
    job.column_stride = column_stride
    job.columns = theta_out.shape[0]
    job.count = q.shape[0]
    job.k = q.shape[1]
    job.power = basis.power
    job.shifts = basis.has_constant
    job.rows = &rows[0]
    job.basis = &q[0, 0]
    job.roots = &roots[0]
    job.constant = &constant[0]
    job.to_theta = &to_theta[0, 0]
    if is_last is not None:
        job.is_last = &is_last[0]
    if influence is not None:
        job.influence = &influence[0, 0]
    job.theta = &theta_out[0, 0]
    job.variances = &variances_out[0, 0, 0]
    job.facts = &facts_out[0, 0]
    job.space = round_up(job.k, LINE) + STRIP * (PROJECTED_ROWS + 3 * job.k + 1 + 2 * job.k * job.k)
    if job.is_last:
        keep_large_clusters(&job, call, threads)
        job.space += job.clusters * job.k * STRIP
    cdef int64_t tasks = ceil_div(job.columns, STRIP)
    job.workspace = call.scratch(min(threads, tasks) * job.space)
    call.share(&job, project_strip, tasks, job.count * STRIP * (job.k + 4), threads)
