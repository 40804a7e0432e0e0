# Batch descent, as fastreg/_backends/descent_loop.py states it. With a the mean residual and Q
# the variance of the residuals, J = (Q + a²) / 2. Only Q and its gradient need the data, and they
# come from a sweep of the rows or from the sums.
#
# Needs: simd/vectors, gram/sums, sweep/sweep

cdef enum Outcome:
    # As Outcome in fastreg/_backends/problems.py.
    UNFINISHED, CONVERGED, DIVERGED

# Once Q has fallen this far, float64 has lost three of its digits and it is worked out afresh.
cdef double REANCHOR_BELOW = 1e-3

cdef struct Descent:
    Sweep sweep  # first, so that sweep_work can take a Descent
    Watch* watch
    int64_t features, steps, max_steps, tasks_per_round
    const double* gain
    const double* spread
    const double* per_spread
    Pairs mean
    bint fit_intercept, centred
    double rate, threshold, lowest, variance
    dd level
    double* slopes
    double* gradient
    double* costs
    double* path
    Outcome outcome


cdef bint take_step(Descent* run) noexcept nogil:
    """Record the cost, and step unless the run is over. Returns whether it stepped."""
    cdef int64_t j, n = run.features
    cdef dd fitted = twofold_dot(run.mean, pairs(run.slopes, run.slopes + n), n)
    cdef dd level = run.level if run.centred else run.level + fitted
    cdef double bias = (level - get(run.mean, n)).hi, cost = (run.variance + bias * bias) / 2
    cdef double size = run.spread[n], reach = fabs(run.mean.hi[n]), steepest = 0, centred
    for j in range(n):
        size += fabs(run.slopes[j]) * run.spread[j]
        centred = run.gradient[j]
        if not run.centred:
            reach += fabs(run.slopes[j] * run.mean.hi[j])
            run.gradient[j] += run.mean.hi[j] * bias
        steepest = max(steepest, fabs(centred if run.fit_intercept else run.gradient[j])
                       * run.per_spread[j])
    run.costs[run.steps] = cost
    if run.path:
        run.path[run.steps * (n + 1)] = (run.level - fitted if run.centred else run.level).hi
        memcpy(run.path + run.steps * (n + 1) + 1, run.slopes, n * sizeof(double))
    cdef double slope_rounding = 4 * DBL_EPSILON * size
    cdef double level_rounding = slope_rounding + 4 * DBL_EPSILON * reach
    cdef double allowance = 4 * (
        slope_rounding * size + level_rounding * (fabs(bias) + level_rounding))
    if not (isfinite(cost) and cost <= run.lowest * (1 + 1e-10) + allowance):
        run.outcome = DIVERGED
    elif run.threshold >= 0 and (
            steepest <= max(run.threshold, slope_rounding if run.fit_intercept else level_rounding)
            and (not run.fit_intercept or fabs(bias) <= max(run.threshold, level_rounding))):
        run.outcome = CONVERGED
    if run.outcome != UNFINISHED or run.steps == run.max_steps:
        return False
    run.lowest = min(run.lowest, cost)
    if run.fit_intercept:
        run.level = run.level - widen(run.rate * bias)
    for j in range(n):
        run.slopes[j] -= run.gain[j] * run.gradient[j] * run.rate
    run.steps += 1
    return True


cdef void aim_sweep(Descent* run) noexcept nogil:
    """The sweep centres on the means' high parts, and its level makes up for the low ones."""
    cdef double level = run.mean.lo[run.features]
    cdef int64_t j
    for j in range(run.features):
        level -= run.slopes[j] * run.mean.lo[j]
    set_model(&run.sweep, 0, level, run.slopes)
    memset(run.sweep.total.hi, 0, run.sweep.stride * sizeof(double))
    memset(run.sweep.total.lo, 0, run.sweep.stride * sizeof(double))


cdef void descent_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Descent* run = <Descent*>context
    cdef const double* total = run.sweep.total.hi
    cdef int64_t j
    sweep_commit(context, task, worker, slot)
    if (task + 1) % run.tasks_per_round:
        return
    run.variance = total[SQUARES] / total[WEIGHT]
    for j in range(run.features):
        run.gradient[j] = total[GRADIENT + place(&run.sweep, j)] / total[WEIGHT]
    if take_step(run):
        aim_sweep(run)
    else:
        run.watch.stop()


cdef int descend_on_rows(Descent* run, Call call, const Layout* block, int threads) except -1:
    cdef Job job
    plan_sweep(&run.sweep, &job, call, block, run.mean.hi, 1, run.max_steps + 1, threads)
    job.commit, run.tasks_per_round = descent_commit, job.tasks_per_round
    aim_sweep(run)
    return call.execute(&job)


cdef double anchor_at(const Sums* sums, Pairs slopes, Pairs gradient_out) noexcept nogil:
    """Q and its half gradient, from the sums in double-double."""
    cdef int64_t j, n = sums.features
    cdef Pairs target = offset(sums.cross, n * n)
    for j in range(n):
        put(gradient_out, j, (twofold_dot(offset(sums.cross, j * n), slopes, n) - get(target, j))
            / sums.weight)
    return ((get(sums.squares, n) - twofold_dot(target, slopes, n)) / sums.weight
            + twofold_dot(gradient_out, slopes, n)).hi


cdef int descend_on_sums(Descent* run, Call call, const Sums* sums) except -1:
    cdef int64_t j, n = run.features
    cdef double* anchor = call.scratch(n)
    cdef double* moved = call.scratch(n)
    cdef Pairs anchor_gradient = new_pairs(call, n)
    cdef double anchor_variance = 0, per_weight = 1 / sums.weight.hi
    with nogil:
        while not run.watch.stopped(0, n * n + 64):
            if run.steps:
                run.variance = anchor_variance
                for j in range(n):
                    moved[j] = run.slopes[j] - anchor[j]
                for j in range(n):
                    run.gradient[j] = (
                        anchor_gradient.hi[j] + dot(sums.cross.hi + j * n, moved, n) * per_weight)
                    run.variance += moved[j] * (run.gradient[j] + anchor_gradient.hi[j])
            if not run.steps or (0 < anchor_variance
                                 and run.variance < REANCHOR_BELOW * anchor_variance):
                memcpy(anchor, run.slopes, n * sizeof(double))
                anchor_variance = anchor_at(
                    sums, pairs(run.slopes, run.slopes + n), anchor_gradient)
                memcpy(run.gradient, anchor_gradient.hi, n * sizeof(double))
                run.variance = anchor_variance
            if run.variance < 0:
                run.variance = 0
            if not take_step(run):
                break
    return call.raise_if_interrupted()


def descend(source, plan, state, int threads, double[::1] costs_out, double[:, ::1] path_out,
            on_poll):
    """Advance `state` on a BlockView or on Sums. Returns the count of steps and the outcome."""
    cdef Call call = Call()
    cdef const double[::1] gain = plan.gain, spread = plan.spread, per_spread = plan.per_spread
    cdef double[::1] slopes = state.slopes
    cdef Descent run
    cdef Sums sums
    cdef int64_t n = slopes.shape[0]
    call.on_poll = on_poll
    run.watch, run.features, run.outcome = &call.watch, n, UNFINISHED
    run.steps, run.max_steps = 0, costs_out.shape[0] - 1
    run.gain, run.spread, run.per_spread = &gain[0], &spread[0], &per_spread[0]
    run.mean, run.fit_intercept = vector_pairs(plan.mean), plan.fit_intercept
    run.centred, run.rate, run.threshold = plan.centred, plan.rate, plan.threshold
    run.level, run.lowest = twofold(state.level[0], state.level[1]), state.lowest
    run.slopes = call.scratch(2 * n, True)  # The zeros after them serve as low parts.
    run.gradient = call.scratch(n)
    run.costs, run.path = &costs_out[0], <double*>NULL if path_out is None else &path_out[0, 0]
    memcpy(run.slopes, &slopes[0], n * sizeof(double))
    if isinstance(source, BlockView):
        descend_on_rows(&run, call, &(<BlockView>source).layout, threads)
    else:
        sums = view_sums(source)
        descend_on_sums(&run, call, &sums)
    memcpy(&slopes[0], run.slopes, n * sizeof(double))
    state.level, state.lowest = (run.level.hi, run.level.lo), run.lowest
    return run.steps, <int>run.outcome
