# Means and squares of a block that is too wide for a panel. Each task has some of the columns.
#
# Needs: rows/panel, gram/products, simd/vectors

cdef enum:
    # From this width a panel is far larger than the cache, and has too few rows to share out.
    TOO_WIDE = 1024
    TASK_COLUMNS = 512
    # Rows in a float64 sum, before it joins a double-double one.
    SUMMED_ROWS = 64
    SHORT_VECTORS = 4

cdef struct ColumnSums:
    const Layout* block
    const double* weights
    double* shift
    bint chooses_shift
    int64_t samples[3]  # rows that have weight
    Pairs totals, squares


cdef void add_across(const real* data, const ColumnSums* job, int64_t first, int64_t count,
                     int64_t start, int64_t stop, double* totals, double* squares) noexcept nogil:
    cdef const real* row
    cdef const double* shift = job.shift + first
    cdef double weight, z
    cdef int64_t i, j
    for i in range(start, stop):
        row = data + i * job.block.row_pitch + first
        weight = job.weights[i]
        for j in range(count):
            z = row[j] - shift[j]
            totals[j] += weight * z
            squares[j] += weight * z * z


cdef inline void add_short_column(const ColumnSums* job, int64_t j) noexcept nogil:
    """Sum a plain column with no weights, in which no lane has more than SUMMED_ROWS rows."""
    cdef const double* values = <const double*>job.block.columns[j].data
    cdef int64_t i, rows = job.block.rows, whole = rows - rows % (SHORT_VECTORS * LANES)
    cdef vec totals[SHORT_VECTORS]
    cdef vec squares[SHORT_VECTORS]
    cdef vec z
    cdef double total = 0, square = 0, shift = job.shift[j]
    cdef int k
    for k in range(SHORT_VECTORS):
        totals[k] = splat(0)
        squares[k] = splat(0)
    for i from 0 <= i < whole by SHORT_VECTORS * LANES:
        for k in range(SHORT_VECTORS):
            prefetch(values + rows + i + k * LANES)
            z = load(values + i + k * LANES) - splat(shift)
            totals[k] = totals[k] + z
            squares[k] = muladd(z, z, squares[k])
    for i in range(whole, rows):
        total += values[i] - shift
        square += (values[i] - shift) ** 2
    for k in range(SHORT_VECTORS):
        total += lane_sum(totals[k])
        square += lane_sum(squares[k])
    put(job.totals, j, widen(total))
    put(job.squares, j, widen(square))


cdef void column_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const ColumnSums* job = <ColumnSums*>context
    cdef const Layout* block = job.block
    cdef int64_t i, j, start, count, first = task * TASK_COLUMNS
    cdef int64_t stop = min(first + TASK_COLUMNS, block.width)
    cdef int64_t across = max(min(stop, block.features) - first, 0) if block.row_pitch else 0
    cdef double totals[TASK_COLUMNS]
    cdef double squares[TASK_COLUMNS]
    cdef double values[SUMMED_ROWS]
    cdef double weighted[SUMMED_ROWS]
    if job.chooses_shift:
        for j in range(first, stop):
            for i in range(3):
                read_column(block.columns + j, job.samples[i], 1, 0, values + i)
            job.shift[j] = max(min(values[0], values[1]), min(max(values[0], values[1]), values[2]))
    memset(totals, 0, sizeof(totals))
    memset(squares, 0, sizeof(squares))
    if across:
        for start from 0 <= start < block.rows by SUMMED_ROWS:
            count = min(start + SUMMED_ROWS, block.rows)
            if block.columns.kind == FLOAT64:
                add_across(<const double*>block.columns.data, job, first, across, start, count,
                           totals, squares)
            else:
                add_across(<const float*>block.columns.data, job, first, across, start, count,
                           totals, squares)
            drain(totals, round_up(across, LANES), offset(job.totals, first))
            drain(squares, round_up(across, LANES), offset(job.squares, first))
    for j in range(first + across, stop):
        if not block.weights and block.rows <= SUMMED_ROWS * SHORT_VECTORS * LANES and is_plain(
                block.columns + j):
            add_short_column(job, j)
            continue
        for start from 0 <= start < block.rows by SUMMED_ROWS:
            count = min(block.rows - start, <int64_t>SUMMED_ROWS)
            read_column(block.columns + j, start, count, job.shift[j], values)
            for i in range(count):
                weighted[i] = values[i] * job.weights[start + i]
            put(job.totals, j, get(job.totals, j) + widen(dot(values, job.weights + start, count)))
            put(job.squares, j, get(job.squares, j) + widen(dot(values, weighted, count)))


cdef int64_t sum_wide_columns(ColumnSums* job, Call call, dd* weight_out, int threads) except -1:
    """Returns the count of rows with weight. A negative weight gives NaN."""
    cdef const Layout* block = job.block
    cdef double* weights = call.scratch(block.rows + LINE)
    cdef int64_t i, k, count = 0
    fill(weights, block.rows, 1)
    if block.weights:
        read_column(block.weights, 0, block.rows, 0, weights)
    weight_out[0] = widen(0)
    job.weights = weights
    memset(job.samples, 0, sizeof(job.samples))
    for i in range(block.rows):
        weight_out[0] = weight_out[0] + widen(weights[i] if weights[i] >= 0 else NAN)
        for k in range(3):  # The last with weight before each third ends, or else the first.
            if weights[i] > 0 and (not count or 3 * i < (k + 1) * block.rows):
                job.samples[k] = i
        count += weights[i] > 0
    job.totals = new_pairs(call, block.width)
    job.squares = new_pairs(call, block.width)
    call.share(job, column_work, ceil_div(block.width, TASK_COLUMNS),
               READ_EFFORT * TASK_COLUMNS * block.rows, threads)
    return count
