# One read of the rows that gives, for each target, either predictions or the sums of residuals.
# Tasks are summed in float64, and added up in double-double.
#
# Needs: rows/panel, rows/passes, gram/products, sweep/residuals

cdef enum:
    # A panel that is walked by columns is read twice, so it should stay in cache.
    PANEL_VALUES = 1 << 18
    STREAM_ROWS = PANEL_ROWS // GROUP
    # Streams that were a round number of rows apart would contend for the same cache sets.
    STAGGER_ROWS = 5

cdef struct Sweep:
    const Layout* block
    const double* centre  # of the features, and then of the targets
    double* predictions  # rows × targets; NULL if sums are wanted
    double* levels  # by target
    double* slopes  # by target, `stride` apart; laid out by slot_of if `by_rows`
    bint by_rows
    int64_t targets, stride, panel_rows, pitch, task_rows, worker_size
    double* workspaces  # by worker
    double* parts  # by slot, then by target, `stride` apart
    Pairs total


cdef inline int64_t place(const Sweep* sweep, int64_t feature) noexcept nogil:
    return slot_of(feature, sweep.block.features) if sweep.by_rows else feature


cdef struct Streams:
    # Four runs of `count` rows that start `apart`, of which those from row `stop` on are absent.
    int64_t start, apart, count, stop


cdef void read_interleaved(const Column* column, Streams streams, double shift, double sign,
                           double level, double* values_out) noexcept nogil:
    """out[4·i + s] = level + sign·(row i of stream s − shift). A NULL column is all ones."""
    cdef double spare[GROUP][STREAM_ROWS]
    cdef const double* values[GROUP]
    cdef double centre[GROUP]
    cdef int64_t i, stream, start
    for stream in range(GROUP):
        start = streams.start + stream * streams.apart
        values[stream] = spare[stream]
        centre[stream] = 0
        if start >= streams.stop or not column:
            spare[stream][0] = start < streams.stop
        elif is_plain(column):
            values[stream] = <const double*>column.data + start
            centre[stream] = shift
            for i from 0 <= i < streams.count by LINE:
                prefetch(values[stream] + 2 * STREAM_ROWS + i)
        else:
            read_column(column, start, streams.count, shift, spare[stream])
    for i in range(streams.count):
        for stream in range(GROUP):
            values_out[GROUP * i + stream] = level + sign * (values[stream][i] - centre[stream])


cdef inline void sweep_streams(const real* data, const Sweep* sweep, Streams streams,
                               double* workspace, double* part) noexcept nogil:
    cdef const Layout* block = sweep.block
    cdef int64_t target, i, stream, row, size = GROUP * streams.count, features = block.features
    cdef const real* starts[GROUP]
    cdef double* sums
    cdef Walk walk = Walk(sweep.centre, NULL, NULL, workspace, NULL, features, block.row_pitch,
                          streams.count)
    for stream in range(GROUP):  # An absent stream repeats the last row, with a weight of zero.
        row = streams.start + stream * streams.apart
        starts[stream] = data + min(row, streams.stop - 1) * block.row_pitch
    if not sweep.predictions and (block.weights or row >= streams.stop):
        walk.weights = workspace + PANEL_ROWS
        read_interleaved(block.weights, streams, 0, 1, 0, workspace + PANEL_ROWS)
        pad(workspace + PANEL_ROWS, size)
    else:
        part[WEIGHT] += size
    for target in range(sweep.targets):
        sums = part + target * sweep.stride
        walk.slopes = sweep.slopes + target * sweep.stride
        if sweep.predictions:
            fill(walk.residuals, size, sweep.levels[target])
        else:
            walk.gradient = sums + GRADIENT
            read_interleaved(block.columns + features + target, streams,
                             sweep.centre[features + target], -1, sweep.levels[target],
                             walk.residuals)
            pad(walk.residuals, size)
        walk_rows(starts, walk)
        if sweep.predictions:
            for stream in range(GROUP):
                row = streams.start + stream * streams.apart
                for i in range(min(streams.count, streams.stop - row)):
                    sweep.predictions[(row + i) * sweep.targets + target] = (
                        walk.residuals[GROUP * i + stream])
        add_totals(walk.residuals, walk.weights, round_up(size, LANES), sums)


cdef void sweep_rows(const real* data, const Sweep* sweep, int64_t first, int64_t stop,
                     double* workspace, double* part) noexcept nogil:
    """Sweep four distant streams of rows, which memory serves faster than one."""
    cdef int64_t start, count, apart = (stop - first) // GROUP
    for start from first <= start < first + apart by STREAM_ROWS:
        count = min(first + apart - start, <int64_t>STREAM_ROWS)
        sweep_streams(data, sweep, Streams(start, apart, count, stop), workspace, part)
    if first + GROUP * apart < stop:
        sweep_streams(data, sweep, Streams(first + GROUP * apart, 1, 1, stop), workspace, part)


cdef inline void open_column(const Column* column, int64_t start, int64_t count, double centre,
                             double* spare, Reader* reader_out) noexcept nogil:
    """Read a column where it lies if that is possible, and otherwise from a copy in `spare`."""
    reader_out.upcoming = column.data + (start + 2 * count) * column.stride
    reader_out.step = LANES * column.stride
    if is_plain(column) and count % LANES == 0:
        reader_out.values = <const double*>column.data + start
        reader_out.centre = centre
    else:
        pack_column(column, start, count, centre, spare)
        reader_out.values = spare
        reader_out.centre = 0


cdef void open_features(const Sweep* sweep, int64_t start, int64_t count, double* panel,
                        Reader* readers_out) noexcept nogil:
    cdef const Layout* block = sweep.block
    cdef const Column* columns = block.columns
    cdef const Column* ahead
    cdef const char* upcoming = columns.data + (start + 2 * count) * columns.stride
    cdef int64_t j, step = LANES * columns.itemsize // 2
    if block.row_pitch:  # The transposition and the columns' loops each prefetch half.
        pack_features(block, start, count, sweep.centre, panel, Fetch(upcoming, 2 * step))
        for j in range(block.features):
            readers_out[j] = Reader(
                panel + j * PITCH, 0, upcoming + (block.features + j) * (count // LANES) * step,
                step)
        return
    for j in range(block.features):
        open_column(columns + j, start, count, sweep.centre[j], panel + j * sweep.pitch,
                    readers_out + j)
        if block.features > CACHED_COLUMNS:  # Panels ahead would not stay in L2, but a group will.
            ahead = columns + min(j + GROUP, block.features - 1)
            readers_out[j].upcoming = ahead.data + start * ahead.stride
            readers_out[j].step = LANES * ahead.stride
        elif block.features >= GROUP and not sweep.predictions:  # Each of two walks takes half.
            readers_out[j].step //= 2


cdef void sweep_columns(const Sweep* sweep, int64_t first, int64_t stop, double* workspace,
                        double* part) noexcept nogil:
    cdef const Layout* block = sweep.block
    cdef int64_t features = block.features, pitch = sweep.pitch
    cdef int64_t start, count, length, target, i
    cdef double* residuals = workspace
    cdef double* panel = workspace + 2 * PANEL_ROWS
    cdef Reader* readers = <Reader*>(panel + (features + 1) * pitch)
    cdef double* sums
    cdef const double* slopes
    cdef double level
    cdef bint is_narrow = 0 < features < GROUP and not sweep.predictions
    cdef Reader weights
    weights.values = NULL
    for start from first <= start < stop by sweep.panel_rows:
        count = min(stop - start, sweep.panel_rows)
        length = round_up(count, LANES)
        open_features(sweep, start, count, panel, readers)
        if block.weights:
            open_column(block.weights, start, count, 0, workspace + PANEL_ROWS, &weights)
        for target in range(sweep.targets):
            sums = part + target * sweep.stride
            if not sweep.predictions:  # The target is one more column, with a slope of −1.
                open_column(block.columns + features + target, start, count,
                            sweep.centre[features + target], panel + features * pitch,
                            readers + features)
            slopes = sweep.slopes + target * sweep.stride
            level = sweep.levels[target]
            if is_narrow and block.weights:
                walk_few_columns(features, True, readers, &weights, level, slopes, length, sums)
                continue
            if is_narrow and count == length:
                walk_few_columns(features, False, readers, NULL, level, slopes, length, sums)
                continue
            fill(residuals, count, level)
            walk_columns(features + (not sweep.predictions), readers, slopes, length, residuals)
            add_totals(residuals, weights.values, length, sums)
            if not sweep.predictions:
                walk_columns_back(features, readers, residuals, length, sums + GRADIENT)
            elif sweep.targets == 1:
                memcpy(sweep.predictions + start, residuals, count * sizeof(double))
            else:
                for i in range(count):
                    sweep.predictions[(start + i) * sweep.targets + target] = residuals[i]
    if not block.weights:
        part[WEIGHT] = stop - first


cdef void sweep_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>context
    cdef const Layout* block = sweep.block
    cdef int64_t first = task % ceil_div(block.rows, sweep.task_rows) * sweep.task_rows
    cdef int64_t stop = min(first + sweep.task_rows, block.rows)
    cdef double* workspace = sweep.workspaces + worker * sweep.worker_size
    cdef double* part = sweep.parts + slot * sweep.targets * sweep.stride
    if not sweep.by_rows:
        sweep_columns(sweep, first, stop, workspace, part)
    elif block.columns.kind == FLOAT64:
        sweep_rows(<const double*>block.columns.data, sweep, first, stop, workspace, part)
    else:
        sweep_rows(<const float*>block.columns.data, sweep, first, stop, workspace, part)


cdef void sweep_commit(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>context
    cdef int64_t size = sweep.targets * sweep.stride
    drain(sweep.parts + slot * size, size, sweep.total)


cdef int plan_sweep(Sweep* sweep, Job* job, Call call, const Layout* block, const double* centre,
                    int64_t targets, int64_t rounds, int threads) except -1:
    """Cut the rows by the block's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t features = block.features, values = block.rows * block.width
    cdef int64_t task_values = min(max(values // 32, TASK_VALUES // 8), 4 * TASK_VALUES)
    sweep.block = block
    sweep.centre = centre
    sweep.targets = targets
    sweep.predictions = NULL
    sweep.by_rows = block.row_pitch != 0 and features >= LANES
    sweep.stride = round_up(GRADIENT + features + GROUP, LINE)
    sweep.panel_rows = round_up(
        min(PANEL_VALUES // block.width + 1, block.rows, <int64_t>PANEL_ROWS), 2 * LINE)
    sweep.pitch = PITCH if block.row_pitch else sweep.panel_rows + LINE
    sweep.task_rows = round_up(ceil_div(task_values, block.width), sweep.panel_rows)
    if sweep.by_rows:
        sweep.task_rows += GROUP * STAGGER_ROWS
    sweep.worker_size = 2 * PANEL_ROWS
    if not sweep.by_rows:
        sweep.worker_size += round_up(
            (features + 1) * (sweep.pitch + <int64_t>sizeof(Reader) // 8), LINE)
    job.context = sweep
    job.work = sweep_work
    job.commit = sweep_commit
    job.tasks_per_round = ceil_div(block.rows, sweep.task_rows)
    job.rounds = rounds
    job.effort_per_task = 4 * min(sweep.task_rows, block.rows) * (features + 2) * targets
    assign_workers(job, threads, targets * sweep.stride)
    sweep.levels = call.scratch(targets)
    sweep.slopes = call.scratch(targets * sweep.stride, True)
    sweep.workspaces = call.scratch(job.workers * sweep.worker_size)
    sweep.parts = call.scratch(job.slots * targets * sweep.stride, True)
    sweep.total = new_pairs(call, targets * sweep.stride)
    return 0


cdef void set_model(Sweep* sweep, int64_t target, double level,
                    const double* slopes) noexcept nogil:
    cdef int64_t j, features = sweep.block.features
    sweep.levels[target] = level
    for j in range(features):
        sweep.slopes[target * sweep.stride + place(sweep, j)] = slopes[j]
    if not sweep.by_rows:
        sweep.slopes[target * sweep.stride + features] = -1
