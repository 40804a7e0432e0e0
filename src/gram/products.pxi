# G = Σ w z zᵀ with z = [1, x − shift, y − shift], for PANEL_ROWS rows in any layout.
#
# The panel holds √w·z, after enough blank columns to make whole groups. G is kept as a strip for
# each group: its products with the ones and features before it, and then with itself. Products
# of one target with another are not needed, so many targets cost only their share.
#
# Needs: rows/panel, rows/passes, gram/whitening

cdef enum:
    # Columns that are reused from L2 while every group passes by.
    CACHED_COLUMNS = 96
    # The efforts of a turn that takes roots, and of one that transposes two columns.
    ROOT_EFFORT = 16
    TRANSPOSE_EFFORT = 8
    PRECISE_SLOWDOWN = 4

cdef struct GramJob:
    # A run has `size` sums and a line of counts. A workspace has a column of roots, the norms of
    # the panel's columns, and the panel.
    Pass read
    const double* shift
    bint precise
    const double* triangle  # It whitens the features, unless it is NULL.
    const double* unit  # PANEL_ROWS ones
    # Panel columns: `ones` follows the blanks, and targets begin at `regressors`.
    int64_t ones, regressors, columns, size


cdef inline int64_t strip_start(const GramJob* gram, int64_t group) noexcept nogil:
    """Return where the strip of the group that starts at column `group` begins."""
    cdef int64_t growing = min(group, round_up(gram.regressors, GROUP)) // GROUP
    cdef int64_t full = group // GROUP - growing
    return GROUP * (GROUP * growing * (growing + 1) // 2 + full * (gram.regressors + GROUP))


cdef inline int64_t entry(const GramJob* gram, int64_t i, int64_t j) noexcept nogil:
    """Return where the product of panel columns i ≥ j is kept."""
    cdef int64_t group = i - i % GROUP
    if j >= group:
        j += min(group, gram.regressors) - group
    return strip_start(gram, group) + GROUP * j + i % GROUP


cdef void plan_gram(GramJob* gram, const Layout* block, int64_t width, int64_t crossed,
                    bint precise) noexcept:
    """Plan for a panel of ones and `width` more columns."""
    gram.read.block = block
    gram.read.has_low_parts = precise
    gram.precise = precise
    gram.triangle = NULL
    gram.columns = round_up(width + 1, GROUP)
    gram.ones = gram.columns - width - 1
    gram.regressors = gram.ones + 1 + crossed
    gram.size = round_up(strip_start(gram, gram.columns), LINE)
    gram.read.size = gram.size + LINE
    gram.read.workspace_size = PITCH + gram.columns * (LINE + (1 + precise) * PITCH)
    gram.read.products_per_row = gram.size * (PRECISE_SLOWDOWN if precise else 1)
    gram.read.prefetching_effort = gram.size - gram.ones * (gram.columns - GROUP)
    if block.weights:
        gram.read.prefetching_effort += ROOT_EFFORT
    if not precise:
        gram.read.prefetching_effort += TRANSPOSE_EFFORT * ceil_div(block.packed_together, 2)


cdef inline Pairs open_panel(const GramJob* gram, const Visit* visit) noexcept nogil:
    """Return the panel with its blank columns cleared. Only a precise job's has low parts."""
    cdef double* norms = visit.workspace + PITCH
    cdef double* hi = norms + gram.columns * LINE
    cdef Pairs panel = pairs(hi, hi + gram.precise * gram.columns * PITCH)
    if visit.is_first:
        memset(norms, 0, (hi + gram.ones * PITCH - norms) * sizeof(double))
        memset(panel.lo, 0, gram.ones * PITCH * sizeof(double))
    return panel


cdef double count_positive(const double* weights, int64_t length, Fetch fetch,
                           double* roots_out) noexcept nogil:
    """Count the positive weights, and take their roots.

    A negative weight has a root of NaN, and so is noticed.
    """
    cdef vec count = splat(0)
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        fetch_next(&fetch)
        count = count + where_positive(load(weights + i), splat(1))
        store(roots_out + i, root(load(weights + i)))
    return lane_sum(count)


cdef void pack_precisely(const GramJob* gram, int64_t start, int64_t count, Pairs panel,
                         double* norms_out) noexcept nogil:
    """Fill the panel, from its column of weights on, with √w·z in double-double."""
    cdef const Layout* block = gram.read.block
    cdef int64_t i, j, length = round_up(count, LANES)
    cdef Pairs column
    cdef ddvec value
    cdef vec squares = splat(0)
    memset(norms_out, 0, block.width * sizeof(double))  # Borrowed as a shift of zero.
    pack(block, start, count, norms_out, panel.hi + PITCH, no_fetch(norms_out))
    for i from 0 <= i < length by LANES:
        squares = squares + load(panel.hi + i)
        put_vec(panel, i, twofold_root(load(panel.hi + i)))
    store(norms_out, root(squares))
    for j in range(block.width):
        column = offset(panel, (j + 1) * PITCH)
        squares = splat(0)
        shift_precisely(block.columns + j, start, count, gram.shift[j], column)
        for i from 0 <= i < length by LANES:
            value = get_vec(column, i) * get_vec(panel, i)
            put_vec(column, i, value)
            squares = muladd(value.hi, value.hi, squares)
        store(norms_out + (j + 1) * LANES, root(squares))


cdef void add_precise_products(const GramJob* gram, Pairs panel, const double* norms,
                               int64_t length, Lookahead* ahead, int worker,
                               double* run) noexcept nogil:
    cdef int64_t band, group, j, stop
    cdef Pairs sums = pairs(run, run + gram.size + LINE)
    for band from gram.ones <= band < gram.regressors by CACHED_COLUMNS // 2:
        for group from round_up(band + 1, GROUP) <= group < gram.columns by GROUP:
            for j in range(band, min(band + CACHED_COLUMNS // 2, group, gram.regressors)):
                precise_tile(offset(panel, group * PITCH), offset(panel, j * PITCH),
                             norms + group * LANES, norms + j * LANES, length,
                             next_fetch(ahead, 1, GROUP),
                             offset(sums, entry(gram, group, j)))
        if gram.read.watch.stopped(worker, gram.columns * length):
            return
    for j in range(gram.ones, gram.columns):
        group = j - j % GROUP
        precise_tile(offset(panel, group * PITCH), offset(panel, j * PITCH),
                     norms + group * LANES, norms + j * LANES, length,
                     next_fetch(ahead, 1, GROUP), offset(sums, entry(gram, group, j)))


cdef void add_products(const GramJob* gram, const double* panel, int64_t length, Lookahead* ahead,
                       int worker, double* run) noexcept nogil:
    """Add the products of each group with the columns before it."""
    cdef int64_t band, group, j, stop
    cdef int others
    cdef double* strip
    cdef Fetch first, second
    for band from gram.ones <= band < gram.regressors by CACHED_COLUMNS:
        for group from round_up(band + 1, GROUP) <= group < gram.columns by GROUP:
            j = band
            stop = min(band + CACHED_COLUMNS, group, gram.regressors)
            strip = run + strip_start(gram, group)
            while j < stop:
                others = tile_width(stop - j)
                first = next_fetch(ahead, 1, GROUP * others)
                second = no_fetch(ahead)
                if others > 3 and first.step == CACHE_LINE:
                    second = next_fetch(ahead, 1, 0)
                elif not first.step and j < band + GROUP * TILE:  # The next group may be in L3.
                    first.cursor = <const char*>(
                        panel + (group + GROUP + (j - band) // TILE) * PITCH)
                    first.step = LANES * sizeof(double)
                tile(others, panel + group * PITCH, panel + j * PITCH, PITCH, length, first, second,
                     strip + GROUP * j)
                j += others
        if gram.read.watch.stopped(worker, gram.columns * length):
            return


cdef void pack_and_square(const GramJob* gram, int64_t start, int64_t count, const double* roots,
                          Lookahead* ahead, double* panel, double* run) noexcept nogil:
    """Fill the panel with √w·z, and add each group's products with itself."""
    cdef const Layout* block = gram.read.block
    cdef int64_t group, i, j, length = round_up(count, LANES)
    cdef double* column
    cdef double* sums
    cdef Operand operands[GROUP]
    cdef Fetch first, second
    cdef bint packs, whole = count == length
    cdef int64_t packed = max(block.packed_together, block.features if gram.triangle else 0)
    if packed:
        first = no_fetch(panel)
        if block.packed_together:
            first = next_fetch(ahead, ceil_div(block.packed_together, 2), TRANSPOSE_EFFORT)
        pack_first(block, packed, start, count, gram.shift, panel + (gram.ones + 1) * PITCH, first)
    if gram.triangle:
        whiten_panel(gram.triangle, block.features, length, panel + (gram.ones + 1) * PITCH)
    for group from 0 <= group < gram.columns by GROUP:
        packs = roots != NULL
        for i in range(GROUP):
            j = group + i - gram.ones - 1
            column = panel + (group + i) * PITCH
            operands[i] = Operand(column, 0)
            if j == -1 and roots:
                operands[i].values = gram.unit
            elif j < packed:
                pass
            elif whole and is_plain(block.columns + j):
                packs = True
                operands[i] = Operand(<const double*>block.columns[j].data + start, gram.shift[j])
            else:
                pack_column(block.columns + j, start, count, gram.shift[j], column)
        column = panel + group * PITCH
        sums = run + entry(gram, group, group)
        first = next_fetch(ahead, 1, GROUP * GROUP // 2)
        second = next_fetch(ahead, 1, GROUP * GROUP // 2)
        if roots:
            diagonal_tile(True, True, operands, roots, column, length, first, second, sums)
        elif packs:
            diagonal_tile(True, False, operands, roots, column, length, first, second, sums)
        else:
            diagonal_tile(False, False, operands, roots, column, length, first, second, sums)
