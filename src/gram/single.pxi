# G = Σ w z zᵀ with z = [x − shift, y − shift, 1], in float32, at twice the rate. It is good to
# about seven digits, which is enough to steer a refinement.
#
# A slab of rows is packed twice over, as the two sides of an outer-product tile. Each task then
# adds the slab to one square of G. A sum has DEPTH terms in float32, and goes on in float64.
#
# Needs: gram/sums

cdef enum:
    # A tile is TILE_HEIGHT values by two vectors. Both sides divide a square.
    SINGLE_WIDTH = 2 * SINGLE_LANES
    SQUARE = 96
    DEPTH = 256
    # A slab should stay in the last cache, yet outweigh the wait between packing and squaring.
    SLAB_VALUES = 1 << 20
    LEAST_SLAB_ROWS = 4 * DEPTH
    # Rows that are converted together, and those of a packing task.
    CONVERTED_ROWS = 16
    PACKED_ROWS = 64

cdef struct SingleJob:
    const Layout* block
    const double* shift
    const float* single_shift
    int64_t used, width  # the columns with the ones, and those in whole squares
    int64_t start, count  # the slab's rows
    float* converted  # by worker: CONVERTED_ROWS × width
    # Each is by DEPTH rows, then by strip of a tile's columns, and then by row.
    float* left
    float* right
    double* products  # by square of the lower triangle, then by tile
    Sums* sums


cdef void convert_rows(const SingleJob* job, int64_t start, int64_t count,
                       float* out) noexcept nogil:
    """Write √w·z, by rows."""
    cdef const Layout* block = job.block
    cdef int64_t i, j, together = 0
    cdef double values[CONVERTED_ROWS]
    cdef const float* source
    cdef float* row
    cdef float scale
    if block.half_pitch or (block.row_pitch and block.columns.kind == FLOAT32):
        together = block.features
        for i in range(count):
            row = out + i * job.width
            source = <const float*>(block.columns.data + (start + i) * block.columns.stride)
            if block.half_pitch:
                widen_halves(source, together, block.columns.kind == BFLOAT16, row)
                source = row
            for j in range(together):
                row[j] = source[j] - job.single_shift[j]
    for j in range(together, block.width):
        prefetch(block.columns[j].data + (start + 2 * count) * block.columns[j].stride)
        read_column(block.columns + j, start, count, job.shift[j], values)
        for i in range(count):
            out[i * job.width + j] = <float>values[i]
    for i in range(count):
        out[i * job.width + block.width] = 1
    if block.weights:
        read_column(block.weights, start, count, 0, values)
        for i in range(count):
            row = out + i * job.width
            scale = <float>sqrt(values[i])
            for j in range(job.used):
                row[j] *= scale


cdef inline void copy_strips(int strip, const SingleJob* job, const float* rows, int64_t first,
                             int64_t count, float* packed) noexcept nogil:
    cdef int64_t i, j
    packed += (first - first % DEPTH) * job.width + first % DEPTH * strip
    for j from 0 <= j < job.used by strip:
        for i in range(count):
            memcpy(packed + j * DEPTH + i * strip, rows + i * job.width + j, strip * sizeof(float))


cdef void pack_singles(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const SingleJob* job = <SingleJob*>context
    cdef float* rows = job.converted + worker * CONVERTED_ROWS * job.width
    cdef int64_t first, count, stop = min((task + 1) * PACKED_ROWS, job.count)
    for first from task * PACKED_ROWS <= first < stop by CONVERTED_ROWS:
        count = min(stop - first, <int64_t>CONVERTED_ROWS)
        convert_rows(job, job.start + first, count, rows)
        copy_strips(TILE_HEIGHT, job, rows, first, count, job.left)
        copy_strips(SINGLE_WIDTH, job, rows, first, count, job.right)


cdef inline void single_tile(const float* left, const float* right, int64_t depth, Fetch fetch,
                             double* sums) noexcept nogil:
    cdef singles totals[TILE_HEIGHT][2]
    cdef singles first, second, value
    cdef const float* end = right + depth * SINGLE_WIDTH
    cdef int i
    for i from 0 <= i < TILE_HEIGHT * SINGLE_WIDTH by LINE:
        prefetch(sums + i)
    for i in range(TILE_HEIGHT):
        totals[i][0] = totals[i][1] = splat_single(0)
    while True:
        fetch_next(&fetch)
        first = load_singles(right)
        second = load_singles(right + SINGLE_LANES)
        for i in range(TILE_HEIGHT):
            value = splat_single(left[i])
            totals[i][0] = muladd_singles(value, first, totals[i][0])
            totals[i][1] = muladd_singles(value, second, totals[i][1])
        left += TILE_HEIGHT
        right += SINGLE_WIDTH
        if right == end:
            break
    for i in range(TILE_HEIGHT):
        add_widened(sums + i * SINGLE_WIDTH, totals[i][0])
        add_widened(sums + i * SINGLE_WIDTH + SINGLE_LANES, totals[i][1])


cdef inline int64_t square_row(int64_t square) noexcept nogil:
    """Return the row of a square, among those of the lower triangle."""
    return <int64_t>((sqrt(8.0 * square + 1) - 1) / 2)


cdef inline double* single_entry(const SingleJob* job, int64_t i, int64_t j) noexcept nogil:
    """Return where the product of columns i ≥ j is kept."""
    cdef int64_t row = i // SQUARE, square = row * (row + 1) // 2 + j // SQUARE
    return (job.products + SQUARE * (square * SQUARE + j % SQUARE - j % SINGLE_WIDTH)
            + i % SQUARE * SINGLE_WIDTH + j % SINGLE_WIDTH)


cdef void add_square(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const SingleJob* job = <SingleJob*>context
    cdef int64_t row = square_row(task)
    cdef int64_t top = row * SQUARE, side = (task - row * (row + 1) // 2) * SQUARE
    cdef int64_t first, depth, i, j
    cdef const float* right
    cdef Fetch fetch
    for first from 0 <= first < job.count by DEPTH:
        depth = min(job.count - first, <int64_t>DEPTH)
        for j from side <= j < min(side + SQUARE, job.used) by SINGLE_WIDTH:
            right = job.right + first * job.width + j * DEPTH
            # The tiles of one strip prefetch the next between them.
            fetch = Fetch(<const char*>(right + SINGLE_WIDTH * DEPTH),
                          SINGLE_WIDTH * sizeof(float) * TILE_HEIGHT // SQUARE)
            for i from max(top, j - j % TILE_HEIGHT) <= i < min(top + SQUARE, job.used) by (
                    TILE_HEIGHT):
                single_tile(job.left + first * job.width + i * DEPTH, right, depth, fetch,
                            single_entry(job, i, j))
                fetch.cursor += DEPTH * fetch.step


cdef void centre_square(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """Write a square of C = G − s sᵀ / W and its mirror image. The means are about the shift."""
    cdef const SingleJob* job = <SingleJob*>context
    cdef Sums* sums = job.sums
    cdef int64_t row = square_row(task), n = sums.features
    cdef int64_t top = row * SQUARE, side = (task - row * (row + 1) // 2) * SQUARE
    cdef int64_t i, j, bottom = min(top + SQUARE, sums.width)
    cdef double total
    for i in range(top, bottom):
        total = sums.weight.hi * sums.mean.hi[i]
        for j in range(side, min(side + SQUARE, i + 1, n)):
            sums.cross.hi[i * n + j] = single_entry(job, i, j)[0] - total * sums.mean.hi[j]
    for j in range(side, min(side + SQUARE, n)):
        for i in range(max(top, j + 1), min(bottom, n)):
            sums.cross.hi[j * n + i] = sums.cross.hi[i * n + j]


def sum_singles(BlockView view, int threads, mean_out, squares_out, cross_out,
                double[::1] about_shift_out):
    """Write centred sums, whose low parts must start at zero, and the squares about the shift."""
    cdef Call call = Call()
    cdef const Layout* block = &view.layout
    cdef Sums sums = view_arrays(mean_out, squares_out, cross_out)
    cdef int64_t j, ones = block.width, width = round_up(block.width + 1, SQUARE)
    cdef int64_t squares = width // SQUARE * (width // SQUARE + 1) // 2
    cdef int64_t slab_rows = round_up(
        min(max(SLAB_VALUES // width, <int64_t>LEAST_SLAB_ROWS), block.rows), DEPTH)
    cdef double* shift = call.scratch(ones)
    cdef float* single_shift = <float*>call.scratch(ones)
    choose_shift(block, shift)
    for j in range(block.features):
        single_shift[j] = <float>shift[j]
    cdef int packers = min(threads, slab_rows // PACKED_ROWS)
    cdef SingleJob job = SingleJob(
        block, shift, single_shift, ones + 1, width, 0, 0,
        <float*>call.scratch(packers * CONVERTED_ROWS * width // 2, True),
        <float*>call.scratch(slab_rows * width // 2), <float*>call.scratch(slab_rows * width // 2),
        call.scratch(squares * SQUARE * SQUARE, True), &sums)
    while job.start < block.rows:
        job.count = min(block.rows - job.start, slab_rows)
        call.share(&job, pack_singles, ceil_div(job.count, PACKED_ROWS),
                   2 * READ_EFFORT * PACKED_ROWS * width, packers)
        call.share(&job, add_square, squares, SQUARE * SQUARE * job.count // 8, threads)
        job.start += job.count
    sums.weight = widen(single_entry(&job, ones, ones)[0])
    for j in range(ones):
        sums.mean.hi[j] = single_entry(&job, ones, j)[0] / sums.weight.hi
        about_shift_out[j] = single_entry(&job, j, j)[0]
        sums.squares.hi[j] = (
            about_shift_out[j] - sums.weight.hi * sums.mean.hi[j] * sums.mean.hi[j])
    call.share(&job, centre_square, squares, 2 * READ_EFFORT * SQUARE * SQUARE, threads)
    for j in range(ones):
        put(sums.mean, j, get(sums.mean, j) + widen(shift[j]))
