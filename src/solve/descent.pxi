# Batch descent on dense rows, by a sweep for each step, or on their sums.
#
# Needs: simd/vectors, gram/sums, sweep/sweep, solve/steps

# Once Q has fallen this far, float64 has lost three of its digits and it is worked out afresh.
cdef double REANCHOR_BELOW = 1e-3

cdef struct RowDescent:
    Sweep sweep  # first, so that sweep_work can take this
    Descent* run
    int64_t tasks_per_round


cdef void aim_sweep(RowDescent* job) noexcept nogil:
    set_model(&job.sweep, 0, centred_level(job.run), job.run.slopes)
    memset(job.sweep.total.hi, 0, job.sweep.stride * sizeof(double))
    memset(job.sweep.total.lo, 0, job.sweep.stride * sizeof(double))


cdef void descent_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef RowDescent* job = <RowDescent*>context
    cdef const double* total = job.sweep.total.hi
    cdef int64_t j
    sweep_commit(context, task, worker, slot)
    if (task + 1) % job.tasks_per_round:
        return
    job.run.variance = total[SQUARES] / total[WEIGHT]
    for j in range(job.run.features):
        job.run.gradient[j] = total[GRADIENT + place(&job.sweep, j)] / total[WEIGHT]
    if take_step(job.run):
        aim_sweep(job)
    else:
        job.run.watch.stop()


cdef int descend_on_rows(Descent* run, Call call, const Layout* block, int threads) except -1:
    cdef Job tasks
    cdef RowDescent job
    plan_sweep(&job.sweep, &tasks, call, block, run.mean.hi, 1, run.max_steps + 1, threads)
    tasks.commit = descent_commit
    job.tasks_per_round = tasks.tasks_per_round
    job.run = run
    aim_sweep(&job)
    return call.execute(&tasks)


cdef double anchor_at(const Sums* sums, Pairs slopes, Pairs gradient_out) noexcept nogil:
    """Find Q and its half gradient, from the sums in double-double."""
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
    cdef Descent run
    cdef Sums sums
    call.on_poll = on_poll
    start_descent(&run, call, plan, state, costs_out, path_out)
    if isinstance(source, BlockView):
        descend_on_rows(&run, call, &(<BlockView>source).layout, threads)
    else:
        sums = view_sums(source)
        descend_on_sums(&run, call, &sums)
    return end_descent(&run, state)
