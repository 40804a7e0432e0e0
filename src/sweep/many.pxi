# The sweep for many targets, as matrix products on a panel: R = level + Z Bᵀ − Y, and then Zᵀ W R.
#
# Needs: rows/passes, gram/products, sweep/residuals

cdef enum:
    # From here on, a tile beats a sweep for each target.
    MANY_TARGETS = 5

cdef struct ManySweep:
    Pass read
    const double* centre
    const double* levels
    const double* slopes  # by tile of targets, then by feature, then by target
    double* predictions  # NULL if sums are wanted
    int64_t targets, padded, stride


cdef void multiply_panel(const ManySweep* job, const double* panel, Visit* visit,
                         double* out) noexcept nogil:
    """Add a tile. A tile may run a vector past the rows, into the spare line of each column."""
    cdef int64_t start, row, target, n = job.read.block.features
    for start from 0 <= start < n by TILE_DEPTH:
        for row from 0 <= row < visit.length by 2 * LANES:
            for target from 0 <= target < job.padded by TILE_HEIGHT:
                outer_tile(job.slopes + target * n + start * TILE_HEIGHT,
                           panel + start * PITCH + row, min(n - start, <int64_t>TILE_DEPTH),
                           out + target * PITCH + row)


cdef void write_predictions(const ManySweep* job, const double* fitted,
                            const Visit* visit) noexcept nogil:
    cdef double* out = job.predictions + visit.start * job.targets
    cdef int64_t row, target, i
    cdef vec total = splat(0)
    for row from 0 <= row < visit.count by LINE:
        for i in range(row, min(row + LINE, visit.count)):
            for target in range(job.targets):
                out[i * job.targets + target] = fitted[target * PITCH + i]
    for target in range(job.targets):
        for row from 0 <= row < visit.length by LANES:
            total = total + load(fitted + target * PITCH + row)
    visit.run[TOTAL] += lane_sum(total)


cdef void many_panel(const void* context, Visit* visit) noexcept nogil:
    cdef const ManySweep* job = <const ManySweep*>context
    cdef const Layout* block = job.read.block
    cdef int64_t target, j, n = block.features, count = visit.count
    cdef double* weights = visit.workspace
    cdef double* residuals = weights + PITCH
    cdef double* panel = residuals + round_up(job.padded, GROUP) * PITCH
    cdef double* column
    cdef Fetch fetch = no_fetch(panel)
    cdef int others
    if visit.is_first:
        memset(residuals, 0, (round_up(job.padded, GROUP) + n) * PITCH * sizeof(double))
    pack_features(block, visit.start, count, job.centre, panel, fetch)
    for target in range(job.padded):
        column = residuals + target * PITCH
        fill(column, count, job.levels[target])
        if target < job.targets and not job.predictions:
            pack_column(block.columns + n + target, visit.start, count, job.centre[n + target],
                        weights)
            subtract_multiple(column, 1, weights, count)
    multiply_panel(job, panel, visit, residuals)
    if job.predictions:
        write_predictions(job, residuals, visit)
        return
    fill(weights, count, 1)
    if block.weights:
        pack_column(block.weights, visit.start, count, 0, weights)
    for target in range(job.targets):
        add_totals(residuals + target * PITCH, weights, visit.length, visit.run + target * GROUP)
    for target from 0 <= target < job.targets by GROUP:
        j = 0
        while j < n:
            others = tile_width(n - j)
            tile(others, residuals + target * PITCH, panel + j * PITCH, PITCH, visit.length, fetch,
                 fetch, visit.run + job.stride + target * n + GROUP * j)
            j += others


cdef int sweep_many(ManySweep* job, Call call, const Layout* block, const double* centre,
                    const double[:, ::1] theta, int threads) except -1:
    """The totals hold a group of sums for each target, and from `stride` on the gradients."""
    cdef int64_t target, j, n = block.features
    job.targets = theta.shape[0]
    job.padded = round_up(theta.shape[0], TILE_HEIGHT)
    cdef double* levels = call.scratch(job.padded * (n + 1), True)
    cdef double* slopes = levels + job.padded
    for target in range(job.targets):
        levels[target] = theta[target, 0]
        for j in range(n):
            slopes[(target - target % TILE_HEIGHT) * n + j * TILE_HEIGHT
                   + target % TILE_HEIGHT] = theta[target, j + 1]
    job.centre = centre
    job.levels = levels
    job.slopes = slopes
    job.stride = GROUP * job.targets
    job.read.block = block
    job.read.on_panel = many_panel
    job.read.has_low_parts = False
    job.read.size = LINE if job.predictions else job.stride + round_up(job.targets, GROUP) * n
    job.read.workspace_size = (1 + round_up(job.padded, GROUP) + n) * PITCH
    job.read.products_per_row = job.read.prefetching_effort = (n + GROUP) * job.padded
    return run_pass(&job.read, call, threads)
