# One read of a block on any count of threads, a panel's rows at a time, by a kernel that sums.
#
# Runs of rows are summed in float64, or with low parts, and runs are added up in double-double.
#
# Needs: simd/twofold, rows/lookahead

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
    # Reading a value is about this many operations, and this many multiply-adds are one.
    READ_EFFORT = 4
    PRODUCTS_PER_EFFORT = 4
    # The workers' own sums may take this many doubles, or a quarter of the block's if that is more.
    WORKER_SUMS_VALUES = 1 << 25

cdef struct Visit:
    # The rows of one panel. `length` is `count` rounded up to whole vectors.
    int64_t start, count, length
    bint is_first  # of its task: the workspace holds nothing yet
    int worker
    double* workspace
    double* run  # `size` sums, and then any low parts
    Lookahead ahead

ctypedef void (*OnPanel)(const void* job, Visit* visit) noexcept nogil

cdef struct Pass:
    # A kernel's own struct starts with this, and the kernel fills in what is above `watch`.
    const Layout* block
    OnPanel on_panel
    int64_t size, workspace_size, products_per_row, prefetching_effort
    bint has_low_parts
    Watch* watch
    int64_t run_size, run_rows, runs_per_task, pace
    double* workspaces  # by worker
    double* runs  # by slot
    Pairs total


cdef void pass_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Pass* job = <Pass*>context
    cdef int64_t start, coming, first = task * job.runs_per_task * job.run_rows
    cdef int64_t stop = min(first + job.runs_per_task * job.run_rows, job.block.rows)
    cdef Visit visit
    visit.worker = worker
    visit.workspace = job.workspaces + worker * job.workspace_size
    for start from first <= start < stop by PANEL_ROWS:
        visit.start = start
        visit.count = min(stop - start, <int64_t>PANEL_ROWS)
        visit.length = round_up(visit.count, LANES)
        visit.is_first = start == first
        visit.run = job.runs + job.run_size * (
            slot * job.runs_per_task + (start - first) // job.run_rows)
        coming = start + (2 if job.block.width <= BRIEF_WIDTH else 1) * PANEL_ROWS
        visit.ahead = look_ahead(
            job.block, coming, min(stop - coming, <int64_t>PANEL_ROWS), job.pace)
        job.on_panel(job, &visit)
        if job.watch.stopped(worker, 0):
            return


cdef void pass_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Pass* job = <Pass*>context
    cdef int64_t i, start, count
    cdef double* run
    for i in range(job.runs_per_task):
        run = job.runs + (slot * job.runs_per_task + i) * job.run_size
        for start from 0 <= start < job.size by TASK_VALUES:  # In slices, to check for Ctrl-C.
            count = min(job.size - start, <int64_t>TASK_VALUES)
            if job.watch.stopped(worker, count):
                return
            drain(run + start, count, offset(job.total, start))
            if job.has_low_parts:
                drain(run + job.size + start, count, offset(job.total, start))


cdef void cut_rows(Pass* job) noexcept:
    """Cut the rows by the block's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t panels = ceil_div(job.block.rows, PANEL_ROWS)
    cdef int64_t task_panels = ceil_div(TASK_VALUES, PANEL_ROWS * job.block.width)
    cdef int64_t run_panels = max(
        panels // MANY_TASKS, min(panels // FEW_TASKS, <int64_t>MODEST_RUN), task_panels,
        <int64_t>SHORTEST_RUN)
    job.run_rows = PANEL_ROWS * min(run_panels, <int64_t>PANELS_PER_RUN)
    job.runs_per_task = max(min(task_panels, panels // FEW_TASKS) // PANELS_PER_RUN, 1)


cdef int run_pass(Pass* job, Call owner, int threads) except -1:
    """Fill job.total, which `owner` holds. The workers' memory is released on return."""
    cdef Call call = Call()
    cdef const Layout* block = job.block
    cdef int64_t room = max(<int64_t>WORKER_SUMS_VALUES, block.rows * block.width // 4)
    cdef Job tasks
    cut_rows(job)
    job.size = round_up(job.size, LINE)
    job.workspace_size = round_up(job.workspace_size, LINE)
    job.run_size = (1 + job.has_low_parts) * job.size
    job.watch = &call.watch
    job.pace = pace_for(block, job.prefetching_effort)
    job.total = new_pairs(owner, job.size)
    cdef int64_t task_rows = job.runs_per_task * job.run_rows
    cdef int64_t slot_size = job.runs_per_task * job.run_size
    tasks.context = job
    tasks.work = pass_work
    tasks.commit = pass_commit
    tasks.tasks_per_round = ceil_div(block.rows, task_rows)
    tasks.rounds = 1
    tasks.effort_per_task = min(task_rows, block.rows) * (
        READ_EFFORT * block.width + job.products_per_row // PRODUCTS_PER_EFFORT)
    assign_workers(&tasks, min(threads, room // slot_size), slot_size)
    job.workspaces = call.scratch(tasks.workers * job.workspace_size)
    job.runs = call.scratch(tasks.slots * slot_size, True)
    return call.execute(&tasks)
