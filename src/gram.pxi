# G = Σ w z zᵀ with z = [1, x − shift, y − shift], in one read of any layout.
#
# The panel holds √w·z, after enough blank columns to make whole groups. G is kept as a strip for
# each group: its products with the ones and features before it, and then with itself. Products
# of one target with another are not needed, so many targets cost only their share.
# Runs of rows are summed in float64 (or in double-double, if `precise`), and runs are added up
# in double-double.

cdef enum:
    # With BLOCK_ROWS, this bounds the terms of a float64 sum: see FAST_NOISE in measured.py.
    BLOCKS_PER_RUN = 32
    # Values in a task: enough to make handing it out, and its cold start, negligible.
    TASK_VALUES = 1 << 17
    # Columns that are reused from L2 while every group passes by.
    CACHED_COLUMNS = 96
    # Up to this width the tiles are too brief to hide the read, and the transposition helps them.
    NARROW_COLUMNS = 12
    TURNS = BLOCK_ROWS // LANES

cdef struct Gram:
    const Layout* table
    const double* shift
    Watch* watch
    bint precise
    const double* unit  # BLOCK_ROWS ones
    # Panel columns: `ones` follows the blanks, and targets begin at `regressors`.
    int64_t ones, regressors, columns
    int64_t size, run_size, run_rows, runs_per_task, fetch_step, panel_size
    double* panels  # by worker
    double* runs  # by slot: `size` sums, a line with the count of rows, and low parts if precise
    Pairs total


cdef inline int64_t strip_start(const Gram* gram, int64_t group) noexcept nogil:
    """Where the strip of the group that starts at column `group` begins."""
    cdef int64_t growing = min(group, round_up(gram.regressors, GROUP)) // GROUP
    cdef int64_t full = group // GROUP - growing
    return GROUP * (GROUP * growing * (growing + 1) // 2 + full * (gram.regressors + GROUP))


cdef inline int64_t entry(const Gram* gram, int64_t i, int64_t j) noexcept nogil:
    """Where the product of panel columns i ≥ j is kept."""
    cdef int64_t group = i - i % GROUP
    if j >= group:
        j += min(group, gram.regressors) - group
    return strip_start(gram, group) + GROUP * j + i % GROUP


cdef double count_positive(const double* weights, int64_t length, Fetch fetch,
                           double* roots_out) noexcept nogil:
    """A negative weight has a root of NaN, and so is noticed."""
    cdef vec count = splat(0)
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        prefetch(weights + BLOCK_ROWS + i)
        fetch_next(&fetch)
        count = count + where_positive(load(weights + i), splat(1))
        store(roots_out + i, root(load(weights + i)))
    return lane_sum(count)


cdef void pack_precisely(const Gram* gram, int64_t start, int64_t count, Pairs panel,
                         double* norms_out) noexcept nogil:
    """Fill the panel, from its column of weights on, with √w·z in double-double."""
    cdef const Layout* table = gram.table
    cdef int64_t i, j, length = round_up(count, LANES)
    cdef Pairs column
    cdef ddvec value
    cdef vec squares = splat(0)
    memset(norms_out, 0, table.width * sizeof(double))  # Borrowed as a shift of zero.
    pack(table, start, count, norms_out, panel.hi + PITCH, no_fetch(norms_out))
    for i from 0 <= i < length by LANES:
        squares = squares + load(panel.hi + i)
        put_vec(panel, i, twofold_root(load(panel.hi + i)))
    store(norms_out, root(squares))
    for j in range(table.width):
        column, squares = offset(panel, (j + 1) * PITCH), splat(0)
        read_remainders(table.columns + j, start, count, column.hi, column.lo)
        for i from 0 <= i < length by LANES:
            value = exact_sum(load(column.hi + i), splat(-gram.shift[j]))
            value = exact_sum(value.hi, value.lo + load(column.lo + i)) * get_vec(panel, i)
            put_vec(column, i, value)
            squares = muladd(value.hi, value.hi, squares)
        store(norms_out + (j + 1) * LANES, root(squares))


cdef void add_precise_products(const Gram* gram, Pairs panel, const double* norms, int64_t length,
                               Lookahead* ahead, int worker, double* run) noexcept nogil:
    cdef int64_t band, group, j, stop
    cdef Pairs sums = pairs(run, run + gram.size + LINE)
    for band from gram.ones <= band < gram.regressors by CACHED_COLUMNS // 2:
        for group from round_up(band + 1, GROUP) <= group < gram.columns by GROUP:
            for j in range(band, min(band + CACHED_COLUMNS // 2, group, gram.regressors)):
                precise_tile(offset(panel, group * PITCH), offset(panel, j * PITCH),
                             norms + group * LANES, norms + j * LANES, length,
                             next_fetch(ahead, TURNS, gram.fetch_step),
                             offset(sums, entry(gram, group, j)))
        if gram.watch.stopped(worker, gram.columns * length):
            return
    for j in range(gram.ones, gram.columns):
        group = j - j % GROUP
        precise_tile(offset(panel, group * PITCH), offset(panel, j * PITCH),
                     norms + group * LANES, norms + j * LANES, length,
                     next_fetch(ahead, TURNS, gram.fetch_step), offset(sums, entry(gram, group, j)))


cdef void add_products(const Gram* gram, const double* panel, int64_t length, Lookahead* ahead,
                       int worker, double* run) noexcept nogil:
    """Of each group with the columns before it."""
    cdef int64_t band, group, j, stop
    cdef int others
    cdef double* strip
    for band from gram.ones <= band < gram.regressors by CACHED_COLUMNS:
        for group from round_up(band + 1, GROUP) <= group < gram.columns by GROUP:
            j, stop = band, min(band + CACHED_COLUMNS, group, gram.regressors)
            strip = run + strip_start(gram, group)
            while j < stop:
                others = tile_width(stop - j)
                tile(others, panel + group * PITCH, panel + j * PITCH, PITCH, length,
                     next_fetch(ahead, TURNS, gram.fetch_step), strip + GROUP * j)
                j += others
        if gram.watch.stopped(worker, gram.columns * length):
            return


cdef void pack_and_square(const Gram* gram, int64_t start, int64_t count, const double* roots,
                          Lookahead* ahead, double* panel, double* run) noexcept nogil:
    """Fill the panel with √w·z, and add each group's products with itself."""
    cdef const Layout* table = gram.table
    cdef int64_t group, i, j, length = round_up(count, LANES)
    cdef double* column
    cdef double* sums
    cdef Operand operands[GROUP]
    cdef Fetch first, second
    cdef bint packs, whole = count == length
    if table.row_pitch:
        if table.width <= NARROW_COLUMNS:
            first = next_fetch(ahead, TURNS * ceil_div(table.features, 2), 6 * LANES)
        else:  # The next strip is in L2 or L3 by now, but is needed in L1.
            first = Fetch(table.columns.data + (start + STRIP_ROWS) * table.columns.stride,
                          2 * LANES * table.columns.itemsize)
        pack_features(table, start, count, gram.shift, panel + (gram.ones + 1) * PITCH, first)
    for group from 0 <= group < gram.columns by GROUP:
        packs = roots != NULL
        for i in range(GROUP):
            j, column = group + i - gram.ones - 1, panel + (group + i) * PITCH
            operands[i] = Operand(column, 0)
            if j == -1 and roots:
                operands[i].values = gram.unit
            elif j < (table.features if table.row_pitch else 0):
                pass
            elif whole and is_plain(table.columns + j):
                packs = True
                operands[i] = Operand(<const double*>table.columns[j].data + start, gram.shift[j])
            else:
                pack_column(table.columns + j, start, count, gram.shift[j], column)
        column, sums = panel + group * PITCH, run + entry(gram, group, group)
        first = next_fetch(ahead, TURNS, gram.fetch_step)
        second = next_fetch(ahead, TURNS, gram.fetch_step)
        if roots:
            diagonal_tile(True, True, operands, roots, column, length, first, second, sums)
        elif packs:
            diagonal_tile(True, False, operands, roots, column, length, first, second, sums)
        else:
            diagonal_tile(False, False, operands, roots, column, length, first, second, sums)


cdef void gram_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Gram* gram = <Gram*>context
    cdef const Layout* table = gram.table
    cdef int64_t first = task * gram.runs_per_task * gram.run_rows
    cdef int64_t stop = min(first + gram.runs_per_task * gram.run_rows, table.rows)
    cdef int64_t start, count, length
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
        ahead = look_ahead(table, start + count, min(stop - start - count, <int64_t>BLOCK_ROWS))
        if table.weights:
            weights = <const double*>table.weights.data + start
            if gram.precise or count < length or not is_plain(table.weights):
                weights = ones
                pack_column(table.weights, start, count, 0, ones)
            run[gram.size] += count_positive(
                weights, length, next_fetch(&ahead, TURNS, gram.fetch_step), roots)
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


cdef void gram_commit(void* context, int64_t task, int slot) noexcept nogil:
    cdef const Gram* gram = <Gram*>context
    cdef int64_t i
    cdef double* run
    for i in range(gram.runs_per_task):
        run = gram.runs + (slot * gram.runs_per_task + i) * gram.run_size
        drain(run, gram.size + LINE, gram.total)
        if gram.precise:
            drain(run + gram.size + LINE, gram.size, gram.total)


cdef int plan_gram(Gram* gram, Call call, const Layout* table, int64_t crossed,
                   bint precise) except -1:
    """Cut the rows by the table's shape alone, so that the thread count cannot change a bit."""
    cdef int64_t blocks = ceil_div(table.rows, BLOCK_ROWS)
    cdef int64_t task_blocks = ceil_div(TASK_VALUES, BLOCK_ROWS * table.width), tiles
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
    # Spread the prefetches over all the loops of a block.
    tiles = gram.size // (GROUP * TILE) + gram.columns // GROUP
    gram.fetch_step = 8 * LANES  # A column at a time.
    if table.row_pitch:
        gram.fetch_step = min(
            max(round_up(ceil_div(8 * LANES * table.width, tiles), 8), 16), <int64_t>CACHE_LINE)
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
    # Each worker has sums of its own. Together they may take 256 MiB, or a quarter of the table.
    staff(&job, min(threads, max(1 << 25, table.rows * table.width // 4) // slot_size), slot_size)
    gram.shift, gram.watch = shift, &call.watch
    gram.panels = call.scratch(job.workers * gram.panel_size)
    gram.runs = call.scratch(job.slots * slot_size, True)
    return call.execute(&job)
