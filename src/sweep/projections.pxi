# Many columns, each fitted on the same orthonormal basis Q. Columns lie in the lanes. In float64.
#
#   c = √w (column − shift),   G = QᵀQ over the rows that c has,   b = G⁻¹Qᵀc,   θ = map·b
#
# A column that lacks no row has G = I. For robust errors a second read totals the scores of each
# cluster, whose rows are consecutive. Large clusters need none: their totals are Qᵍᵀc − QᵍᵀQᵍb.
# The caller judges from the results whether digits were lost.
#
# Needs: sweep/strips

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
    cdef const int64_t* starts = job.starts
    cdef int64_t cluster = lower_bound(starts, starts + job.clusters, start + 1) - starts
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
