# One read of the rows that gives, for each target, either predictions or the sums of residuals.
# Tasks are summed in float64, and added up in double-double.

cdef enum:
    # A target's sums are Σ w r², Σ w r and Σ w, on a line of their own, and then the gradient.
    SQUARES = 0
    TOTAL = 1
    WEIGHT = 2
    GRADIENT = LINE
    # A block that is walked by columns is read twice, so it should stay in L2.
    BLOCK_VALUES = 1 << 17
    STREAM_ROWS = BLOCK_ROWS // GROUP

cdef struct Sweep:
    const Layout* table
    const double* centre  # of the features, and then of the targets
    double* predictions  # rows × targets; NULL if sums are wanted
    double* levels  # by target
    double* slopes  # by target, `stride` apart; laid out by slot_of if `by_rows`
    bint by_rows
    int64_t targets, stride, block_rows, task_rows, worker_size
    double* workspaces  # by worker
    double* parts  # by slot, then by target, `stride` apart
    Pairs total


cdef inline int64_t place(const Sweep* sweep, int64_t feature) noexcept nogil:
    return slot_of(feature, sweep.table.features) if sweep.by_rows else feature


cdef void read_interleaved(const Column* column, int64_t start, int64_t apart, int64_t count,
                           int64_t stop, double shift, double* values_out) noexcept nogil:
    """out[4·i + s] = column[start + s·apart + i] − shift, or zero from row `stop` on."""
    cdef double values[GROUP][STREAM_ROWS]
    cdef int64_t i, stream, present
    for stream in range(GROUP):
        present = max(min(count, stop - start - stream * apart), 0)
        if column and present:
            read_column(column, start + stream * apart, present, shift, values[stream])
        elif not column:
            for i in range(present):
                values[stream][i] = -shift
        for i in range(present, count):
            values[stream][i] = 0
    for i in range(count):
        for stream in range(GROUP):
            values_out[GROUP * i + stream] = values[stream][i]


cdef inline void sweep_rows(const real* data, const Sweep* sweep, int64_t first, int64_t stop,
                            double* workspace, double* part) noexcept nogil:
    """Four distant streams of rows, which memory serves faster than one."""
    cdef const Layout* table = sweep.table
    cdef int64_t apart = ceil_div(stop - first, GROUP), features = table.features
    cdef int64_t start, count, target, i, stream, row
    cdef double* residuals = workspace
    cdef double* weights = workspace + BLOCK_ROWS
    cdef double* gradient
    cdef double level
    cdef const real* rows[GROUP]
    for start from first <= start < first + apart by STREAM_ROWS:
        count = min(first + apart - start, <int64_t>STREAM_ROWS)
        if not sweep.predictions:
            # A stream that has run out repeats the last row, with a weight of zero.
            read_interleaved(table.weights, start, apart, count, stop,
                             0 if table.weights else -1, weights)
            pad(weights, GROUP * count)
        for target in range(sweep.targets):
            level, gradient = sweep.levels[target], <double*>NULL
            if sweep.predictions:
                for i in range(GROUP * count):
                    residuals[i] = level
            else:
                gradient = part + target * sweep.stride + GRADIENT
                read_interleaved(table.columns + features + target, start, apart, count, stop,
                                 sweep.centre[features + target], residuals)
                for i in range(GROUP * count):
                    residuals[i] = level - residuals[i]
            for i in range(count):
                for stream in range(GROUP):
                    row = min(start + stream * apart + i, stop - 1)
                    rows[stream] = data + row * table.row_pitch
                walk_four_rows(rows, features, sweep.centre, sweep.slopes + target * sweep.stride,
                               weights + GROUP * i, residuals + GROUP * i, gradient)
            pad(residuals, GROUP * count)
            if sweep.predictions:
                for stream in range(GROUP):
                    row = start + stream * apart
                    for i in range(min(count, stop - row)):
                        sweep.predictions[(row + i) * sweep.targets + target] = (
                            residuals[GROUP * i + stream])
            add_totals(residuals, <double*>NULL if sweep.predictions else weights,
                       round_up(GROUP * count, LANES), part + target * sweep.stride)


cdef inline void open_column(const Column* column, int64_t start, int64_t count, double centre,
                             double* spare, Source* source_out) noexcept nogil:
    """Read a column where it lies if that is possible, and otherwise from a copy in `spare`."""
    source_out.upcoming = column.data + (start + count) * column.stride
    source_out.step = LANES * column.stride
    if is_plain(column) and count % LANES == 0:
        source_out.values, source_out.centre = <const double*>column.data + start, centre
    else:
        pack_column(column, start, count, centre, spare)
        source_out.values, source_out.centre = spare, 0


cdef void open_features(const Sweep* sweep, int64_t start, int64_t count, double* panel,
                        Source* sources_out) noexcept nogil:
    cdef const Layout* table = sweep.table
    cdef const Column* first = table.columns
    cdef int64_t j, pitch = sweep.block_rows + LINE
    if table.row_pitch:
        pack_features(table, start, count, sweep.centre, panel, pitch)
    for j in range(table.features):
        if table.row_pitch:  # Each column's loop prefetches its share of the next rows.
            sources_out[j].values, sources_out[j].centre = panel + j * pitch, 0
            sources_out[j].step = LANES * first.itemsize
            sources_out[j].upcoming = (
                first.data + (start + count) * first.stride + j * count * first.itemsize)
        else:
            open_column(first + j, start, count, sweep.centre[j], panel + j * pitch,
                        sources_out + j)


cdef void sweep_columns(const Sweep* sweep, int64_t first, int64_t stop, double* workspace,
                        double* part) noexcept nogil:
    cdef const Layout* table = sweep.table
    cdef int64_t features = table.features, pitch = sweep.block_rows + LINE
    cdef int64_t start, count, length, target, i
    cdef double* residuals = workspace
    cdef double* panel = workspace + 2 * BLOCK_ROWS
    cdef Source* sources = <Source*>(panel + (features + 1) * pitch)
    cdef double* sums
    cdef Source weights
    weights.values = NULL
    start = first
    while start < stop:
        count = min(stop - start, sweep.block_rows)
        if count > LANES:  # Only the last few rows need be copied.
            count -= count % LANES
        length = round_up(count, LANES)
        open_features(sweep, start, count, panel, sources)
        if table.weights:
            open_column(table.weights, start, count, 0, workspace + BLOCK_ROWS, &weights)
        for target in range(sweep.targets):
            sums = part + target * sweep.stride
            for i from 0 <= i < length by LANES:
                store(residuals + i, splat(sweep.levels[target]))
            pad(residuals, count)
            if not sweep.predictions:  # The target is one more column, with a slope of −1.
                open_column(table.columns + features + target, start, count,
                            sweep.centre[features + target], panel + features * pitch,
                            sources + features)
            walk_columns(features + (not sweep.predictions), sources,
                         sweep.slopes + target * sweep.stride, length, residuals)
            add_totals(residuals, weights.values, length, sums)
            if not sweep.predictions:
                walk_columns_back(features, sources, residuals, length, sums + GRADIENT)
            elif sweep.targets == 1:
                memcpy(sweep.predictions + start, residuals, count * sizeof(double))
            else:
                for i in range(count):
                    sweep.predictions[(start + i) * sweep.targets + target] = residuals[i]
        start += count
    if not table.weights:
        part[WEIGHT] = stop - first


cdef void sweep_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>context
    cdef const Layout* table = sweep.table
    cdef int64_t first = task % ceil_div(table.rows, sweep.task_rows) * sweep.task_rows
    cdef int64_t stop = min(first + sweep.task_rows, table.rows)
    cdef double* workspace = sweep.workspaces + worker * sweep.worker_size
    cdef double* part = sweep.parts + slot * sweep.targets * sweep.stride
    if not sweep.by_rows:
        sweep_columns(sweep, first, stop, workspace, part)
    elif table.columns.kind == FLOAT64:
        sweep_rows(<const double*>table.columns.data, sweep, first, stop, workspace, part)
    else:
        sweep_rows(<const float*>table.columns.data, sweep, first, stop, workspace, part)


cdef void sweep_commit(void* context, int64_t task, int slot) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>context
    cdef int64_t size = sweep.targets * sweep.stride
    drain(sweep.parts + slot * size, size, sweep.total)


cdef int plan_sweep(Sweep* sweep, Job* job, Call call, const Layout* table, const double* centre,
                    int64_t targets, int64_t rounds, int threads) except -1:
    """Cut the rows by the table's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t features = table.features, values = table.rows * table.width
    cdef int64_t task_values = min(max(values // 32, TASK_VALUES // 8), 4 * TASK_VALUES)
    sweep.table, sweep.centre, sweep.targets = table, centre, targets
    sweep.predictions = NULL
    sweep.by_rows = table.row_pitch != 0 and features >= MIN_ROW_FEATURES
    sweep.stride = round_up(GRADIENT + features + GROUP, LINE)
    sweep.block_rows = round_up(
        min(BLOCK_VALUES // table.width + 1, table.rows, <int64_t>BLOCK_ROWS), STRIP_ROWS)
    sweep.task_rows = round_up(ceil_div(task_values, table.width), sweep.block_rows)
    sweep.worker_size = 2 * BLOCK_ROWS
    if not sweep.by_rows:
        sweep.worker_size += round_up(
            (features + 1) * (sweep.block_rows + LINE + <int64_t>sizeof(Source) // 8), LINE)
    job.context, job.work, job.commit = sweep, sweep_work, sweep_commit
    job.tasks_per_round, job.rounds = ceil_div(table.rows, sweep.task_rows), rounds
    job.effort_per_task = 4 * min(sweep.task_rows, table.rows) * (features + 2) * targets
    staff(job, threads, targets * sweep.stride)
    sweep.levels = call.scratch(targets)
    sweep.slopes = call.scratch(targets * sweep.stride, True)
    sweep.workspaces = call.scratch(job.workers * sweep.worker_size)
    sweep.parts = call.scratch(job.slots * targets * sweep.stride, True)
    sweep.total = new_pairs(call, targets * sweep.stride)
    return 0


cdef void set_model(Sweep* sweep, int64_t target, double level,
                    const double* slopes) noexcept nogil:
    cdef int64_t j, features = sweep.table.features
    sweep.levels[target] = level
    for j in range(features):
        sweep.slopes[target * sweep.stride + place(sweep, j)] = slopes[j]
    if not sweep.by_rows:
        sweep.slopes[target * sweep.stride + features] = -1
