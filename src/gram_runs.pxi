# G for a whole table, in one read on any count of threads.
#
# Runs of rows are summed in float64 (or in double-double, if `precise`), and runs are added up
# in double-double.

cdef enum:
    # With BLOCK_ROWS, this bounds the terms of a float64 sum: see FAST_NOISE in measured.py.
    BLOCKS_PER_RUN = 32
    # Values in a task: enough to make handing it out, and its cold start, negligible.
    TASK_VALUES = 1 << 17
    # Up to this width a block is too brief for memory to answer, so prefetching runs two ahead.
    BRIEF_WIDTH = 32


cdef void gram_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Gram* gram = <Gram*>context
    cdef const Layout* table = gram.table
    cdef int64_t first = task * gram.runs_per_task * gram.run_rows
    cdef int64_t stop = min(first + gram.runs_per_task * gram.run_rows, table.rows)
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
    for start from first <= start < stop by BLOCK_ROWS:
        count = min(stop - start, <int64_t>BLOCK_ROWS)
        length = round_up(count, LANES)
        run = gram.runs + gram.run_size * (
            slot * gram.runs_per_task + (start - first) // gram.run_rows)
        coming = start + (2 if table.width <= BRIEF_WIDTH else 1) * BLOCK_ROWS
        ahead = look_ahead(table, coming, min(stop - coming, <int64_t>BLOCK_ROWS), gram.pace)
        if gram.columns == GROUP and not gram.precise:
            if table.weights:
                add_narrow_products(True, gram, start, count, &ahead, panel.hi, run)
            else:
                add_narrow_products(False, gram, start, count, &ahead, panel.hi, run)
            continue
        if table.weights:
            weights = <const double*>table.weights.data + start
            if gram.precise or count < length or not is_plain(table.weights):
                weights = ones
                pack_column(table.weights, start, count, 0, ones)
            run[gram.size] += count_positive(
                weights, length, next_fetch(&ahead, 1, ROOT_EFFORT), roots)
        else:
            run[gram.size] += count
            if start == first or count < BLOCK_ROWS:
                fill(ones, count, 1)
        if gram.precise:
            pack_precisely(gram, start, count, offset(panel, gram.ones * PITCH),
                           norms + gram.ones * LANES)
            add_precise_products(gram, panel, norms, length, &ahead, worker, run)
        else:
            pack_and_square(gram, start, count, roots if table.weights else NULL, &ahead,
                            panel.hi, run)
            add_products(gram, panel.hi, length, &ahead, worker, run)
        if gram.watch.stopped(worker, 0):
            return


cdef void gram_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Gram* gram = <Gram*>context
    cdef int64_t i, start, count, size = gram.size + LINE
    cdef double* run
    for i in range(gram.runs_per_task):
        run = gram.runs + (slot * gram.runs_per_task + i) * gram.run_size
        for start from 0 <= start < size by TASK_VALUES:  # In slices, to hear Ctrl-C.
            count = min(size - start, <int64_t>TASK_VALUES)
            if gram.watch.stopped(worker, count):
                return
            drain(run + start, count, offset(gram.total, start))
            if gram.precise:
                drain(run + size + start, min(count, gram.size - start), offset(gram.total, start))


cdef int plan_gram(Gram* gram, Call call, const Layout* table, int64_t crossed,
                   bint precise) except -1:
    """Cut the rows by the table's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t blocks = ceil_div(table.rows, BLOCK_ROWS)
    cdef int64_t task_blocks = ceil_div(TASK_VALUES, BLOCK_ROWS * table.width), effort
    cdef double* unit
    gram.table, gram.precise = table, precise
    gram.columns = round_up(table.width + 1, GROUP)
    gram.ones = gram.columns - table.width - 1
    gram.regressors = gram.ones + 1 + crossed
    gram.size = round_up(strip_start(gram, gram.columns), LINE)
    gram.run_size = (1 + precise) * gram.size + LINE
    gram.panel_size = PITCH + gram.columns * (LINE + (1 + precise) * PITCH)
    # Short runs give small tables enough tasks to share; long ones spare large tables the drains.
    gram.run_rows = BLOCK_ROWS * min(
        max(blocks // 64, min(blocks // 16, 8), task_blocks, 4), <int64_t>BLOCKS_PER_RUN)
    gram.runs_per_task = max(min(task_blocks, blocks // 16) // BLOCKS_PER_RUN, 1)
    effort = gram.size - gram.ones * (gram.columns - GROUP) + (ROOT_EFFORT if table.weights else 0)
    if table.row_pitch and not precise:
        effort += TRANSPOSE_EFFORT * ceil_div(table.features, 2)
    gram.pace = pace_for(table, effort)
    unit = call.scratch(BLOCK_ROWS)
    fill(unit, BLOCK_ROWS, 1)
    gram.unit = unit
    gram.total = new_pairs(call, gram.size + LINE)
    return 0


cdef int sum_gram(Gram* gram, const double* shift, int threads) except -1:
    """Fill gram.total. The workers' memory is released on return."""
    cdef Call call = Call()
    cdef const Layout* table = gram.table
    cdef int64_t task_rows = gram.runs_per_task * gram.run_rows
    cdef int64_t slot_size = gram.runs_per_task * gram.run_size
    cdef Job job
    job.context, job.work, job.commit = gram, gram_work, gram_commit
    job.tasks_per_round, job.rounds = ceil_div(table.rows, task_rows), 1
    job.effort_per_task = task_rows * (4 * table.width + gram.size // 4) * (1 + 3 * gram.precise)
    # Each worker has sums of its own. Spares aside, they get 256 MiB or a quarter of the table.
    staff(&job, min(threads, max(1 << 25, table.rows * table.width // 4) // slot_size), slot_size)
    gram.shift, gram.watch = shift, &call.watch
    gram.panels = call.scratch(job.workers * gram.panel_size)
    gram.runs = call.scratch(job.slots * slot_size, True)
    return call.execute(&job)
