# The fused cost and gradient, and predictions. Each row of `theta` is a level and then slopes.
#
# Needs: sweep/sweep, sweep/many

cdef const double* to_centre(Call call, BlockView view, const double[::1] centre) except NULL:
    if centre is None:
        return call.scratch(view.layout.width, True)
    return &centre[0]


cdef int plan_model(Sweep* sweep, Job* job, Call call, BlockView view, const double* centre,
                    const double[:, ::1] theta, int threads) except -1:
    cdef int64_t target
    plan_sweep(sweep, job, call, &view.layout, centre, theta.shape[0], 1, threads)
    for target in range(theta.shape[0]):
        set_model(sweep, target, theta[target, 0], &theta[target, 1])
    return 0


def residual_sums(BlockView view, const double[::1] centre, const double[:, ::1] theta, int threads,
                  double[:, ::1] sums_out):
    """Write Σ w r², Σ w r and Σ w r (x − centre) in each row of `sums_out`, and return Σ w."""
    cdef Call call = Call()
    cdef Sweep sweep
    cdef Job job
    cdef int64_t target, j
    cdef const double* total
    cdef ManySweep many
    if theta.shape[0] >= MANY_TARGETS:
        many.predictions = NULL
        sweep_many(&many, call, &view.layout, to_centre(call, view, centre), theta, threads)
        for target in range(many.targets):
            total = many.read.total.hi + target * GROUP
            sums_out[target, 0] = total[SQUARES]
            sums_out[target, 1] = total[TOTAL]
            total = many.read.total.hi + many.stride + (
                (target - target % GROUP) * view.layout.features + target % GROUP)
            for j in range(view.layout.features):
                sums_out[target, 2 + j] = total[GROUP * j]
        return many.read.total.hi[WEIGHT]
    plan_model(&sweep, &job, call, view, to_centre(call, view, centre), theta, threads)
    call.execute(&job)
    for target in range(sweep.targets):
        total = sweep.total.hi + target * sweep.stride
        sums_out[target, 0] = total[SQUARES]
        sums_out[target, 1] = total[TOTAL]
        for j in range(view.layout.features):
            sums_out[target, 2 + j] = total[GRADIENT + place(&sweep, j)]
    return sweep.total.hi[WEIGHT]


def predict(BlockView view, const double[::1] centre, const double[:, ::1] theta, int threads,
            double[:, ::1] predictions_out):
    """Returns whether the predictions' sum is finite, as it is not after a NaN or an infinity."""
    cdef Call call = Call()
    cdef Sweep sweep
    cdef Job job
    cdef int64_t target
    cdef double total = 0
    cdef ManySweep many
    if theta.shape[0] >= MANY_TARGETS:
        many.predictions = &predictions_out[0, 0]
        sweep_many(&many, call, &view.layout, to_centre(call, view, centre), theta, threads)
        return isfinite(many.read.total.hi[TOTAL])
    plan_model(&sweep, &job, call, view, to_centre(call, view, centre), theta, threads)
    sweep.predictions = &predictions_out[0, 0]
    call.execute(&job)
    for target in range(sweep.targets):
        total += sweep.total.hi[target * sweep.stride + TOTAL]
    return isfinite(total)
