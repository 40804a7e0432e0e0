# The sums of a CSR matrix and its dense targets, in double-double.
#
# Each worker owns some rows of the lower triangle, and adds to them in the order of the data's
# rows. So no worker needs a matrix of its own, and their count cannot change a bit. Products of
# small integers, as of dummies and counts, are exact. Their sums' low bytes have a triangle of
# their own, which stays in the cache, and only a carry goes to the matrix.
#
# Needs: simd/twofold, sparse/lines

cdef enum:
    MIRRORED_BAND = 32
    # As in fastreg/_backends/sparse.py: a matrix may come in this many bands of rows.
    MOST_BANDS = 8
    # Rows that are sampled to share out the columns, and the effort of one product.
    SAMPLED_ROWS = 1024
    PRODUCT_EFFORT = 16

cdef struct Products:
    Sparse matrix
    const Layout* dense
    const double* shift  # of the features, and then the targets
    Pairs cross, totals  # about the shift
    bint is_exact
    uint8_t* low_bytes  # if it is exact
    int64_t* edges  # of the workers' columns
    double* spare  # by worker: the weights and targets of a panel
    Watch* watch


cdef bint are_small_integers(const real* values, int64_t count, int64_t rows) noexcept nogil:
    cdef double limit = min(sqrt(2.0 ** 53 / rows), 2.0 ** 24)
    cdef int64_t k
    for k in range(count):
        if not (fabs(values[k]) < limit and values[k] == <int32_t>values[k]):
            return False
    return True


cdef inline void add_to(Pairs sums, int64_t at, dd term) noexcept nogil:
    put(sums, at, get(sums, at) + term)


cdef inline void add_row(bint is_exact, const real* values, const index* indices, int64_t count,
                         const Products* job, int64_t task, double weight,
                         Pairs targets) noexcept nogil:
    cdef int64_t a, b, i, j, total, n = job.matrix.features
    cdef int64_t first = job.edges[task], stop = job.edges[task + 1]
    cdef const double* shift = job.shift
    cdef bint is_sorted = job.matrix.is_sorted
    cdef uint8_t* low_bytes
    cdef Pairs row
    cdef dd left
    for a in range(count):
        i = indices[a]
        if not first <= i < stop:
            continue
        row = offset(job.cross, i * n)
        if is_exact:
            left = widen(values[a])
            low_bytes = job.low_bytes + (i * (i + 1) >> 1)
            job.totals.hi[i] += left.hi
        else:
            left = exact_difference(values[a], shift[i]) * widen(weight)
            add_to(job.totals, i, left)
        for b in range(a + 1 if is_sorted else count):
            j = indices[b]
            if j <= i and is_exact:
                total = low_bytes[j] + <int64_t>(left.hi * values[b])
                low_bytes[j] = <uint8_t>total
                if total != <uint8_t>total:
                    row.hi[j] += total - <uint8_t>total
            elif j <= i:
                add_to(row, j, left * exact_difference(values[b], shift[j]))
        for b in range(job.dense.width):
            add_to(job.cross, (n + b) * n + i, get(targets, b * PANEL_ROWS) if left.hi == 1
                   and left.lo == 0 else left * get(targets, b * PANEL_ROWS))


cdef void add_rows(const real* values, const index* indices, const Products* job, int64_t task,
                   int worker) noexcept nogil:
    cdef const Layout* dense = job.dense
    cdef const int64_t* starts = job.matrix.starts
    cdef double* weights = job.spare + worker * (1 + 2 * dense.width) * PANEL_ROWS
    cdef Pairs targets = pairs(weights + PANEL_ROWS, weights + (1 + dense.width) * PANEL_ROWS)
    cdef Pairs column
    cdef int64_t start, count, i, k, at
    for start from 0 <= start < job.matrix.rows by PANEL_ROWS:
        count = min(job.matrix.rows - start, <int64_t>PANEL_ROWS)
        if dense.weights:
            read_column(dense.weights, start, count, 0, weights)
        for k in range(dense.width):
            column = offset(targets, k * PANEL_ROWS)
            read_column(dense.columns + k, start, count, 0, column.hi)
            read_remainders(dense.columns + k, start, count, column.hi, column.lo)
            for i in range(count):
                put(column, i, get(column, i) - widen(job.shift[job.matrix.features + k]))
        for i in range(count):
            at = starts[start + i]
            k = starts[start + i + 1] - starts[start + i]
            if job.is_exact:
                add_row(True, values + at, indices + at, k, job, task, 1, offset(targets, i))
            else:
                add_row(False, values + at, indices + at, k, job, task,
                        weights[i] if dense.weights else 1, offset(targets, i))
            if job.watch.stopped(worker, k * k + 1):
                return


cdef void add_low_bytes(const Products* job, int64_t task) noexcept nogil:
    cdef int64_t i, j
    cdef const uint8_t* low_bytes
    cdef double* row
    for i in range(job.edges[task], job.edges[task + 1]):
        low_bytes = job.low_bytes + (i * (i + 1) >> 1)
        row = job.cross.hi + i * job.matrix.features
        for j in range(i + 1):
            row[j] += low_bytes[j]


cdef void products_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Products* job = <Products*>context
    cdef const Sparse* matrix = &job.matrix
    if matrix.has_float32 and matrix.has_int32:
        add_rows(<const float*>matrix.values, <const int32_t*>matrix.indices, job, task, worker)
    elif matrix.has_float32:
        add_rows(<const float*>matrix.values, <const int64_t*>matrix.indices, job, task, worker)
    elif matrix.has_int32:
        add_rows(<const double*>matrix.values, <const int32_t*>matrix.indices, job, task, worker)
    else:
        add_rows(<const double*>matrix.values, <const int64_t*>matrix.indices, job, task, worker)
    if job.is_exact:
        add_low_bytes(job, task)


cdef int64_t share_columns(Products* job, double* costs, int parts) noexcept:
    """Cut the columns into parts of like cost, judged from some rows. Returns the whole cost."""
    cdef const Sparse* matrix = &job.matrix
    cdef int64_t row, k, j, part = 1, step = ceil_div(matrix.rows, SAMPLED_ROWS)
    cdef double total = 0, reached = 0, cost
    for row from 0 <= row < matrix.rows by step:
        for k in range(matrix.starts[row], matrix.starts[row + 1]):
            j = ((<const int32_t*>matrix.indices)[k] if matrix.has_int32
                 else (<const int64_t*>matrix.indices)[k])
            cost = k - matrix.starts[row] + 4 * (1 + job.dense.width)
            costs[j] = costs[j] + cost
            total = total + cost
    for k in range(parts + 1):
        job.edges[k] = matrix.features if k else 0
    for j in range(matrix.features):
        reached += costs[j]
        if part < parts and reached >= total * part / parts:
            job.edges[part] = j + 1
            part = part + 1
    return <int64_t>total * step


def add_sparse_products(block, BlockView dense, const double[::1] shift, bint may_be_exact,
                        int threads, double[:, :, ::1] cross, double[:, ::1] totals):
    """Add to the lower triangle and the targets' rows of `cross`. Return whether it was exact."""
    cdef Call call = Call()
    cdef Products job
    job.matrix = view_sparse(block)
    job.dense = &dense.layout
    job.shift = &shift[0]
    job.cross = matrix_pairs(cross)
    job.totals = vector_pairs(totals)
    job.watch = &call.watch
    cdef int64_t first = job.matrix.starts[0], count = stored_count(&job.matrix)
    cdef int64_t rows = job.matrix.rows * MOST_BANDS
    job.is_exact = may_be_exact and (
        are_small_integers(<const float*>job.matrix.values + first, count, rows)
        if job.matrix.has_float32
        else are_small_integers(<const double*>job.matrix.values + first, count, rows))
    if job.is_exact:
        job.low_bytes = <uint8_t*>call.scratch(
            job.matrix.features * (job.matrix.features + 1) // 16 + 1, True)
    threads = <int>min(threads, 1 + count // TASK_ENTRIES)
    job.edges = <int64_t*>call.scratch(threads + 1)
    job.spare = call.scratch(threads * (1 + 2 * dense.layout.width) * PANEL_ROWS)
    cdef int64_t cost = share_columns(&job, call.scratch(job.matrix.features, True), threads)
    call.share(&job, products_work, threads, PRODUCT_EFFORT * cost // threads, threads)
    return job.is_exact


cdef struct Mirror:
    Pairs cross, totals, means
    int64_t features, width


cdef void centre_and_mirror(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Mirror* job = <Mirror*>context
    cdef int64_t i, j, left, n = job.features, top = task * MIRRORED_BAND
    cdef int64_t stop = min(top + MIRRORED_BAND, job.width), count
    for i in range(top, stop):
        twofold_subtract_multiple(offset(job.cross, i * n), get(job.totals, i), job.means,
                                  min(i + 1, n))
    for left from 0 <= left < min(stop, n) by LINE:
        for i in range(top, min(stop, n)):
            count = min(left + LINE, i)
            for j in range(left, count):
                put(job.cross, j * n + i, get(job.cross, i * n + j))


def centre_products(double[:, :, ::1] cross, const double[:, ::1] totals,
                    const double[:, ::1] means, int threads):
    """C = G − s mᵀ, with both halves of the features' matrix filled in."""
    cdef Mirror job = Mirror(matrix_pairs(cross), vector_pairs(totals), vector_pairs(means),
                             cross.shape[2], cross.shape[1])
    Call().share(&job, centre_and_mirror, ceil_div(job.width, MIRRORED_BAND),
                 TWOFOLD_EFFORT * MIRRORED_BAND * job.features, threads)
