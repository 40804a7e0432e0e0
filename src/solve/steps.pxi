# Batch descent, as fastreg/_backends/descent_loop.py states it. With a the mean residual and Q
# the variance of the residuals, J = (Q + a²) / 2. Only Q and its gradient need the data.
#
# Needs: simd/twofold

cdef enum Outcome:
    # As Outcome in fastreg/_backends/problems.py.
    UNFINISHED, CONVERGED, DIVERGED

cdef struct Descent:
    Watch* watch
    int64_t features, steps, max_steps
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


cdef inline double centred_level(const Descent* run) noexcept nogil:
    """Return the level for a sweep.

    A sweep centres on the means' high parts, and its level makes up for the low ones.
    """
    cdef double level = run.mean.lo[run.features]
    cdef int64_t j
    for j in range(run.features):
        level -= run.slopes[j] * run.mean.lo[j]
    return level


cdef int start_descent(Descent* run, Call call, plan, state, double[::1] costs_out,
                       double[:, ::1] path_out) except -1:
    cdef const double[::1] gain = plan.gain, spread = plan.spread, per_spread = plan.per_spread
    cdef double[::1] slopes = state.slopes
    cdef int64_t n = slopes.shape[0]
    run.watch = &call.watch
    run.features = n
    run.outcome = UNFINISHED
    run.steps = 0
    run.max_steps = costs_out.shape[0] - 1
    run.gain = &gain[0]
    run.spread = &spread[0]
    run.per_spread = &per_spread[0]
    run.mean = vector_pairs(plan.mean)
    run.fit_intercept = plan.fit_intercept
    run.centred = plan.centred
    run.rate = plan.rate
    run.threshold = plan.threshold
    run.level = twofold(state.level[0], state.level[1])
    run.lowest = state.lowest
    run.slopes = call.scratch(2 * n, True)  # The zeros after them serve as low parts.
    run.gradient = call.scratch(n)
    run.costs = &costs_out[0]
    run.path = <double*>NULL if path_out is None else &path_out[0, 0]
    memcpy(run.slopes, &slopes[0], n * sizeof(double))
    return 0


cdef tuple end_descent(const Descent* run, state):
    """Returns the count of steps and the outcome."""
    cdef double[::1] slopes = state.slopes
    memcpy(&slopes[0], run.slopes, run.features * sizeof(double))
    state.level = (run.level.hi, run.level.lo)
    state.lowest = run.lowest
    return run.steps, <int>run.outcome
