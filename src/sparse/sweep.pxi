# The sweep on a sparse matrix: predictions, the fused cost and gradient, and the descent loop.
#
# Centring is implied, except in a column that is stored in every row. Only such a column can lie
# far from zero, and it is shifted as it is read.
#
# Needs: solve/steps, sparse/lines

cdef struct SparseSweep:
    Sparse matrix
    const Layout* dense  # the targets and weights
    const double* centre
    double* shift  # NULL if no column is shifted
    double* weights
    double* residuals
    double weight


cdef int plan_sparse(SparseSweep* job, Call call, block, BlockView dense,
                     const double* centre) except -1:
    cdef const int64_t[::1] full = block.full
    cdef int64_t i
    job.matrix = view_sparse(block)
    job.weight = 0
    job.centre = centre
    job.shift = NULL
    if centre == NULL:
        job.centre = call.scratch(job.matrix.features + block.targets, True)
    elif full.shape[0]:
        job.shift = call.scratch(job.matrix.features, True)
        for i in range(full.shape[0]):
            job.shift[full[i]] = centre[full[i]]
    job.residuals = call.scratch(job.matrix.rows)
    job.weights = call.scratch(job.matrix.rows)
    job.dense = &dense.layout if dense is not None else NULL
    if job.dense and job.dense.weights:
        read_column(job.dense.weights, 0, job.matrix.rows, 0, job.weights)
        for i in range(job.matrix.rows):
            job.weights[i] = job.weights[i] if job.weights[i] >= 0 else NAN
    elif job.dense:
        for i in range(job.matrix.rows):
            job.weights[i] = 1
    if job.dense:
        job.weight = weighted_sum(job.weights, NULL, job.matrix.rows)
    return 0


cdef double weighted_sum(const double* weights, const double* values, int64_t count) noexcept nogil:
    """Sum in halves, which keeps the rounding small."""
    cdef int64_t i, half = count // 2
    cdef double total = 0
    if count > PANEL_ROWS:
        return weighted_sum(weights, values, half) + weighted_sum(
            weights + half, values + half if values else values, count - half)
    for i in range(count):
        total += weights[i] * (values[i] if values else 1)
    return total


cdef inline double implied_centre(const SparseSweep* job, int64_t j) noexcept nogil:
    return job.centre[j] - (job.shift[j] if job.shift else 0)


cdef int add_products(SparseSweep* job, Call call, double level, const double* slopes,
                      double* gradient, int threads) except -1:
    """residuals += level + β(x − c). With CSR, any `gradient` gets Σ w r z in the same pass."""
    cdef Lines lines = Lines(&job.matrix, GATHER, job.shift, job.weights, slopes, job.residuals,
                             gradient, NULL, 0, 0)
    cdef int64_t i
    for i in range(job.matrix.features):
        level -= slopes[i] * implied_centre(job, i)
    for i in range(job.matrix.rows):
        job.residuals[i] += level
    if not job.matrix.by_rows:
        lines.motion = SCATTER
        lines.along = <double*>slopes
        lines.total = job.residuals
        lines.size = job.matrix.rows
    elif gradient:
        lines.motion = BOTH
        lines.size = job.matrix.features
    return run_lines(lines, call, threads)


cdef int sweep_target(SparseSweep* job, Call call, int64_t target, double level,
                      const double* slopes, double* squares_out, double* total_out,
                      double* gradient_out, int threads) except -1:
    cdef int64_t i, m = job.matrix.rows, n = job.matrix.features
    cdef dd squares = widen(0)
    cdef double part = 0
    read_column(job.dense.columns + target, 0, m, job.centre[n + target], job.residuals)
    for i in range(m):
        job.residuals[i] = -job.residuals[i]
    memset(gradient_out, 0, n * sizeof(double))
    add_products(job, call, level, slopes, gradient_out, threads)
    total_out[0] = weighted_sum(job.weights, job.residuals, m)
    for i in range(m):
        part += job.weights[i] * job.residuals[i] * job.residuals[i]
        job.residuals[i] *= job.weights[i]
        if i % PANEL_ROWS == 0:
            squares = squares + widen(part)
            part = 0
    squares_out[0] = squares.hi + part
    if not job.matrix.by_rows:
        run_lines(Lines(&job.matrix, GATHER, job.shift, NULL, job.residuals, gradient_out, NULL,
                        NULL, 0, 0), call, threads)
    for i in range(n):
        gradient_out[i] -= implied_centre(job, i) * total_out[0]
    return 0


def residual_sums(block, BlockView dense, const double[::1] centre, const double[:, ::1] theta,
                  int threads, double[:, ::1] sums_out):
    cdef Call call = Call()
    cdef SparseSweep job
    cdef int64_t k
    plan_sparse(&job, call, block, dense, <const double*>NULL if centre is None else &centre[0])
    for k in range(theta.shape[0]):
        sweep_target(&job, call, k, theta[k, 0], &theta[k, 1], &sums_out[k, 0], &sums_out[k, 1],
                     &sums_out[k, 2], threads)
    return job.weight


def predict(block, const double[::1] centre, const double[:, ::1] theta, int threads,
            double[:, ::1] predictions_out):
    cdef Call call = Call()
    cdef SparseSweep job
    cdef int64_t k, i
    cdef bint are_finite = True
    plan_sparse(&job, call, block, None, <const double*>NULL if centre is None else &centre[0])
    for k in range(theta.shape[0]):
        memset(job.residuals, 0, job.matrix.rows * sizeof(double))
        add_products(&job, call, theta[k, 0], &theta[k, 1], NULL, threads)
        for i in range(job.matrix.rows):
            predictions_out[i, k] = job.residuals[i]
            are_finite &= isfinite(job.residuals[i])
    return are_finite


def column_sums(block, BlockView dense, const double[::1] shift, int threads,
                double[:, ::1] sums_out):
    """Add Σw, Σwz and Σwz² over each column's stored entries to the rows of `sums_out`."""
    cdef Call call = Call()
    cdef SparseSweep job
    plan_sparse(&job, call, block, dense, NULL)
    cdef Lines lines = Lines(&job.matrix, COLUMN_SUMS, NULL, job.weights, NULL, NULL,
                             &sums_out[0, 0], NULL, 3 * job.matrix.features, 0)
    if shift is not None:
        lines.shift = &shift[0]
    run_lines(lines, call, threads)


def descend(block, BlockView dense, plan, state, int threads, double[::1] costs_out,
            double[:, ::1] path_out, on_poll):
    cdef Call call = Call()
    cdef SparseSweep job
    cdef Descent run
    cdef double total
    cdef int64_t j
    call.on_poll = on_poll
    start_descent(&run, call, plan, state, costs_out, path_out)
    plan_sparse(&job, call, block, dense, run.mean.hi)
    while True:
        sweep_target(&job, call, 0, centred_level(&run), run.slopes, &run.variance, &total,
                     run.gradient, threads)
        run.variance /= job.weight
        for j in range(run.features):
            run.gradient[j] /= job.weight
        if not take_step(&run):
            return end_descent(&run, state)
