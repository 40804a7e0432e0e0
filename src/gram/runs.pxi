# G for a whole block, in one read on any count of threads.
#
# Runs of rows are summed in float64 (or in double-double, if `precise`), and runs are added up
# in double-double.
#
# Needs: gram/products, gram/narrow

cdef enum:
    # With PANEL_ROWS, this bounds the terms of a float64 sum: see FAST_ERROR in _backends/sums.py.
    PANELS_PER_RUN = 32
    # Values in a task: enough to make handing it out, and its cold start, negligible.
    TASK_VALUES = 1 << 17
    # Up to this width a panel is too brief for memory to answer, so prefetching runs two ahead.
    BRIEF_WIDTH = 32
    # Each run costs a drain of all the sums, so it is never shorter than this many panels.
    SHORTEST_RUN = 4
    # A block is cut into FEW_TASKS before its runs grow past MODEST_RUN panels, and into
    # MANY_TASKS before they grow further. The first keeps threads fed, the second evens their load.
    FEW_TASKS = 16
    MODEST_RUN = 8
    MANY_TASKS = 64
    # A value costs about this many multiply-adds to read, and this many fit in one operation.
    READ_EFFORT = 4
    PRODUCTS_PER_EFFORT = 4
    PRECISE_SLOWDOWN = 4
    # The workers' own sums may take this many doubles, or a quarter of the block's if that is more.
    WORKER_SUMS_VALUES = 1 << 25


cdef void gram_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const GramJob* gram = <GramJob*>context
    cdef const Layout* block = gram.block
    cdef int64_t first = task * gram.runs_per_task * gram.run_rows
    cdef int64_t stop = min(first + gram.runs_per_task * gram.run_rows, block.rows)
    cdef int64_t start, count, length, coming
    cdef double* roots = gram.panels + worker * gram.panel_size
    cdef double* norms = roots + PITCH
    cdef Pairs panel = pairs(norms + gram.columns * LINE, norms + gram.columns * LINE)
    cdef double* ones = panel.hi + gram.ones * PITCH
    cdef double* run
    cdef const double* weights
    cdef Lookahead ahead
    if gram.precise:
        panel.lo += gram.columns * PITCH
    memset(norms, 0, (ones - norms) * sizeof(double))
    memset(panel.lo, 0, gram.ones * PITCH * sizeof(double))
    for start from first <= start < stop by PANEL_ROWS:
        count = min(stop - start, <int64_t>PANEL_ROWS)
        length = round_up(count, LANES)
        run = gram.runs + gram.run_size * (
            slot * gram.runs_per_task + (start - first) // gram.run_rows)
        coming = start + (2 if block.width <= BRIEF_WIDTH else 1) * PANEL_ROWS
        ahead = look_ahead(block, coming, min(stop - coming, <int64_t>PANEL_ROWS), gram.pace)
        if gram.columns == GROUP and not gram.precise:
            if block.weights:
                add_narrow_products(True, gram, start, count, &ahead, panel.hi, run)
            else:
                add_narrow_products(False, gram, start, count, &ahead, panel.hi, run)
            continue
        if block.weights:
            weights = <const double*>block.weights.data + start
            if gram.precise or count < length or not is_plain(block.weights):
                weights = ones
                pack_column(block.weights, start, count, 0, ones)
            run[gram.size] += count_positive(
                weights, length, next_fetch(&ahead, 1, ROOT_EFFORT), roots)
        else:
            run[gram.size] += count
            if start == first or count < PANEL_ROWS:
                fill(ones, count, 1)
        if gram.precise:
            pack_precisely(gram, start, count, offset(panel, gram.ones * PITCH),
                           norms + gram.ones * LANES)
            add_precise_products(gram, panel, norms, length, &ahead, worker, run)
        else:
            pack_and_square(gram, start, count, roots if block.weights else NULL, &ahead,
                            panel.hi, run)
            add_products(gram, panel.hi, length, &ahead, worker, run)
        if gram.watch.stopped(worker, 0):
            return


cdef void gram_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const GramJob* gram = <GramJob*>context
    cdef int64_t i, start, count, size = gram.size + LINE
    cdef double* run
    for i in range(gram.runs_per_task):
        run = gram.runs + (slot * gram.runs_per_task + i) * gram.run_size
        for start from 0 <= start < size by TASK_VALUES:  # In slices, to check for Ctrl-C.
            count = min(size - start, <int64_t>TASK_VALUES)
            if gram.watch.stopped(worker, count):
                return
            drain(run + start, count, offset(gram.total, start))
            if gram.precise:
                drain(run + size + start, min(count, gram.size - start), offset(gram.total, start))


cdef int plan_gram(GramJob* gram, Call call, const Layout* block, int64_t crossed,
                   bint precise) except -1:
    """Cut the rows by the block's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t panels = ceil_div(block.rows, PANEL_ROWS)
    cdef int64_t task_panels = ceil_div(TASK_VALUES, PANEL_ROWS * block.width), run_panels, effort
    cdef double* unit
    gram.block, gram.precise = block, precise
    gram.columns = round_up(block.width + 1, GROUP)
    gram.ones = gram.columns - block.width - 1
    gram.regressors = gram.ones + 1 + crossed
    gram.size = round_up(strip_start(gram, gram.columns), LINE)
    gram.run_size = (1 + precise) * gram.size + LINE
    gram.panel_size = PITCH + gram.columns * (LINE + (1 + precise) * PITCH)
    run_panels = max(panels // MANY_TASKS, min(panels // FEW_TASKS, <int64_t>MODEST_RUN),
                     task_panels, <int64_t>SHORTEST_RUN)
    gram.run_rows = PANEL_ROWS * min(run_panels, <int64_t>PANELS_PER_RUN)
    gram.runs_per_task = max(min(task_panels, panels // FEW_TASKS) // PANELS_PER_RUN, 1)
    effort = gram.size - gram.ones * (gram.columns - GROUP) + (ROOT_EFFORT if block.weights else 0)
    if block.row_pitch and not precise:
        effort += TRANSPOSE_EFFORT * ceil_div(block.features, 2)
    gram.pace = pace_for(block, effort)
    unit = call.scratch(PANEL_ROWS)
    fill(unit, PANEL_ROWS, 1)
    gram.unit = unit
    gram.total = new_pairs(call, gram.size + LINE)
    return 0


cdef int sum_gram(GramJob* gram, const double* shift, int threads) except -1:
    """Fill gram.total. The workers' memory is released on return."""
    cdef Call call = Call()
    cdef const Layout* block = gram.block
    cdef int64_t task_rows = gram.runs_per_task * gram.run_rows
    cdef int64_t room, slot_size = gram.runs_per_task * gram.run_size
    cdef Job job
    job.context, job.work, job.commit = gram, gram_work, gram_commit
    job.tasks_per_round, job.rounds = ceil_div(block.rows, task_rows), 1
    job.effort_per_task = task_rows * (READ_EFFORT * block.width + gram.size // PRODUCTS_PER_EFFORT)
    if gram.precise:
        job.effort_per_task *= PRECISE_SLOWDOWN
    room = max(<int64_t>WORKER_SUMS_VALUES, block.rows * block.width // 4)
    assign_workers(&job, min(threads, room // slot_size), slot_size)
    gram.shift, gram.watch = shift, &call.watch
    gram.panels = call.scratch(job.workers * gram.panel_size)
    gram.runs = call.scratch(job.slots * slot_size, True)
    return call.execute(&job)
