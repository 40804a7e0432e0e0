# outₖ[codeₖ[i]] += f[i]·z[i], with z = [1, row i − shift], for each of several sets of codes. f is
# a given factor or else the weight, times the residual c·z if there is a combination c. The same
# read can give the Gram matrix. The sums by level are in float64.
#
# Needs: gram/sums, effects/level_rows, effects/level_tables

cdef enum:
    SLAB_VECTORS = 3  # Three sums and a row fit in the registers of every ISA.
    SLAB = SLAB_VECTORS * LANES

cdef struct LevelSums:
    RowSource source
    LevelTarget* targets
    int64_t n_targets, space_size
    int64_t step, pace  # of prefetching, in the sums by level and in the products
    const double* factors
    const double* combination  # in the lanes' order, or NULL
    double* factors_out  # or NULL
    double* squares  # Σ f e², by band
    GramJob* gram  # or NULL
    Pairs products  # by band
    double* spaces  # by worker
    Watch* watch


cdef inline void add_row(const double* row, double factor, int vectors,
                         double* sums) noexcept nogil:
    cdef int v
    for v in range(vectors):
        store(sums + v * LANES,
              muladd(splat(factor), load(row + v * LANES), load(sums + v * LANES)))


cdef inline void add_slab(const double* rows, const double* factors, const int32_t* codes,
                          int64_t count, int vectors, bint prefetches, int64_t pitch, Fetch fetch,
                          double* table) noexcept nogil:
    """Add distant rows together, since neighbours of one level would wait for each other."""
    cdef double* sums[SCATTERED]
    cdef const double* coming
    cdef int64_t first, i, apart = LEVEL_STRIP // SCATTERED
    cdef int k
    if count < LEVEL_STRIP:
        for i in range(count):
            add_row(rows + i * pitch, factors[i], vectors, table + codes[i] * pitch)
        return
    for first in range(apart):
        for k in range(SCATTERED if prefetches else 0):
            coming = table + codes[first + k * apart + LEVEL_STRIP] * pitch
            prefetch_soon(coming)
            if vectors > 1:
                prefetch_soon(coming + vectors * LANES - 1)
        for k in range(SCATTERED):
            sums[k] = table + codes[first + k * apart] * pitch
        for k in range(SCATTERED):
            i = first + k * apart
            if k % 2:
                fetch_next(&fetch)
            add_row(rows + i * pitch, factors[i], vectors, sums[k])


cdef inline void add_strip(OpenPanel* at, const double* factors, const int32_t* codes,
                           int64_t count, bint prefetches, int64_t pitch,
                           double* table) noexcept nogil:
    cdef int64_t first
    cdef const double* rows = at.rows
    cdef Fetch fetch
    for first from 0 <= first < pitch by SLAB:
        fetch = steady_fetch(&at.ahead, LEVEL_STRIP // 2, at.step)
        if pitch == LANES:
            add_slab(rows, factors, codes, count, 1, prefetches, LANES, fetch, table)
        elif first + SLAB <= pitch:
            add_slab(rows + first, factors, codes, count, SLAB_VECTORS, prefetches, pitch, fetch,
                     table + first)
        elif first + LANES == pitch:
            add_slab(rows + first, factors, codes, count, 1, prefetches, pitch, fetch,
                     table + first)
        else:
            add_slab(rows + first, factors, codes, count, 2, prefetches, pitch, fetch,
                     table + first)


cdef void make_factors(const LevelSums* job, int64_t start, int64_t count,
                       double* factors_out) noexcept nogil:
    """Make a panel's factors, which are zero past the last row."""
    if job.factors:
        memcpy(factors_out, job.factors + start, count * sizeof(double))
    elif job.source.layout.weights:
        read_column(job.source.layout.weights, start, count, 0, factors_out)
    else:
        fill(factors_out, count, 1)
    memset(factors_out + count, 0, (PANEL_ROWS - count) * sizeof(double))


cdef double add_panel(const LevelSums* job, OpenPanel* at, int64_t start, int64_t count,
                      double** tables) noexcept nogil:
    """Add a panel to tables whose addresses are those of level 0, and return Σ f e²."""
    cdef double factors[PANEL_ROWS]
    cdef double squares = 0
    cdef int64_t offset, k, own, pitch = job.source.pitch
    cdef const LevelTarget* target
    cdef const int32_t* codes
    cdef int64_t coming = start + 2 * PANEL_ROWS
    at.ahead = look_ahead(&job.source.layout, coming,
                          min(job.targets.rows - coming, <int64_t>PANEL_ROWS), job.pace)
    at.step = job.step
    open_columns(&job.source, start, count, at)
    make_factors(job, start, count, factors)
    for offset from 0 <= offset < count by LEVEL_STRIP:
        own = min(count - offset, <int64_t>LEVEL_STRIP)
        read_strip(&job.source, at, start, offset, own)
        if job.combination:
            squares += multiply_by_residuals(at.rows, pitch, job.combination, &factors[offset])
        for k in range(job.n_targets):
            target = job.targets + k
            codes = target.codes + start + offset
            if (target.piece_size or target.levels * pitch <= CACHED_TABLE
                    or start + offset + 2 * LEVEL_STRIP > target.rows):
                add_strip(at, &factors[offset], codes, own, False, pitch, tables[k])
            else:
                add_strip(at, &factors[offset], codes, LEVEL_STRIP, True, pitch, tables[k])
    if job.factors_out:
        memcpy(job.factors_out + start, factors, count * sizeof(double))
    return squares


cdef void square_panel(const LevelSums* job, int64_t band, int64_t start, int64_t count,
                       bint is_last, Lookahead ahead, Visit* visit) noexcept nogil:
    """Add a panel to the Gram matrix."""
    cdef const Pass* read = &job.gram.read
    visit.start = start
    visit.count = count
    visit.length = round_up(count, LANES)
    visit.ahead = ahead
    gram_panel(job.gram, visit)
    visit.is_first = False
    if is_last or (start // PANEL_ROWS + 1) % PANELS_PER_RUN == 0:
        drain(visit.run, read.size, offset(job.products, band * read.size))


cdef inline double* from_level_zero(const LevelTarget* target, Span span,
                                    double* table) noexcept nogil:
    return <double*>(<uintptr_t>table - span.low * target.pitch * sizeof(double))


cdef void sum_band(void* context, int64_t band, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef double* space = job.spaces + worker * job.space_size
    cdef OpenPanel at = blank_panel(&job.source, space)
    cdef double** tables = <double**>(space + panel_space(&job.source))
    cdef double* pieces = <double*>tables + round_up(job.n_targets, LINE)
    cdef double* table
    cdef const LevelTarget* target
    cdef int64_t p, k, start, stop, count
    cdef Visit visit
    if job.gram:
        visit.worker = worker
        visit.is_first = True
        visit.run = pieces
        visit.workspace = visit.run + job.gram.read.size
        pieces = visit.workspace + job.gram.read.workspace_size
        memset(visit.run, 0, job.gram.read.size * sizeof(double))
    for k in range(job.n_targets):
        target = job.targets + k
        if not target.is_sorted:
            clear_table(target, target.bands[band], target.bands[band].table)
            tables[k] = from_level_zero(target, target.bands[band], target.bands[band].table)
    for p in range(first_piece(job.targets, band), first_piece(job.targets, band + 1)):
        table = pieces
        for k in range(job.n_targets):
            target = job.targets + k
            if target.piece_size:
                clear_table(target, target.pieces[p], table)
                tables[k] = from_level_zero(target, target.pieces[p], table)
                table += target.piece_size
        stop = min((p + 1) * PIECE_ROWS, job.targets.rows)
        for start from p * PIECE_ROWS <= start < stop by PANEL_ROWS:
            count = min(<int64_t>PANEL_ROWS, stop - start)
            job.squares[band * LINE] += add_panel(job, &at, start, count, tables)
            if job.gram:
                square_panel(job, band, start, count, start + count == stop, at.ahead, &visit)
            if job.watch.stopped(worker, PANEL_ROWS * job.source.pitch):
                return
        table = pieces
        for k in range(job.n_targets):
            if job.targets[k].piece_size:
                close_piece(job.targets + k, band, p, table)
                table += job.targets[k].piece_size


cdef void pace_prefetching(LevelSums* job) noexcept:
    """Spread a panel's bytes over all the loops, of which any products take a third."""
    cdef const Layout* layout = &job.source.layout
    cdef int64_t pitch = job.source.pitch
    cdef int64_t turns = PANEL_ROWS // 2 * (pitch // LANES + job.n_targets * ceil_div(pitch, SLAB))
    cdef int64_t size = pace_for(layout, 1) * TURNS // PACE_UNIT
    if job.gram:
        job.pace = pace_for(layout, 2 * job.gram.read.prefetching_effort)
        size = 2 * size // 3
    job.step = min(ceil_div(size, turns), <int64_t>CACHE_LINE)


cdef int sum_by_level(LevelSums* job, const Layout* layout, const double* shift, list codes,
                      list sums_out, Call call, int threads) except -1:
    cdef const int32_t[::1] own_codes
    cdef double[:, ::1] out
    cdef int64_t k
    open_source(layout, shift, call, &job.source)
    job.n_targets = len(codes)
    job.targets = <LevelTarget*>call.scratch(job.n_targets * sizeof(LevelTarget))
    job.watch = &call.watch
    for k in range(job.n_targets):
        own_codes = codes[k]
        out = sums_out[k]
        job.targets[k] = LevelTarget(
            &own_codes[0], layout.rows, out.shape[0], layout.width, job.source.pitch,
            ceil_div(layout.rows, PIECE_ROWS), 1, NULL, NULL, False, 0, &out[0, 0])
    pace_prefetching(job)
    plan_bands(job.targets, job.n_targets, call, threads)
    cdef int64_t n_bands = job.targets.n_bands
    job.squares = call.scratch(n_bands * LINE, True)
    job.space_size = panel_space(&job.source) + round_up(job.n_targets, LINE)
    for k in range(job.n_targets):
        job.space_size += round_up(job.targets[k].piece_size, LINE)
    if job.gram:
        job.products = new_pairs(call, n_bands * job.gram.read.size)
        job.space_size += job.gram.read.size + job.gram.read.workspace_size
    job.spaces = call.scratch(min(threads, n_bands) * job.space_size)
    call.share(job, sum_band, n_bands, 4 * job.source.pitch * layout.rows // n_bands, threads)
    for k in range(job.n_targets):
        close_target(job.targets + k, call, threads)
    return 0


def level_sums(BlockView view, codes, const double[::1] factors, const double[::1] shift,
               const double[::1] combination, int threads, sums_out, double[::1] factors_out):
    """Sum by level, where every code is a row of `sums_out`. Return Σ f e for a combination.

    The factors and the combination may be None.
    """
    cdef Call call = Call()
    cdef LevelSums job
    cdef int64_t b, width = view.layout.width
    cdef double* in_lanes
    cdef double squares = 0
    memset(&job, 0, sizeof(job))
    if factors is not None:
        job.factors = &factors[0]
    if factors_out is not None:
        job.factors_out = &factors_out[0]
    if combination is not None:
        in_lanes = call.scratch(round_up(width + 1, LANES), True)
        for b in range(width + 1):
            in_lanes[b] = combination[(b + 1) % (width + 1)]
        job.combination = in_lanes
    sum_by_level(&job, &view.layout, &shift[0], [codes], [sums_out], call, threads)
    for b in range(job.targets.n_bands):
        squares += job.squares[b * LINE]
    return squares


def sum_block_and_levels(BlockView view, list codes, int threads, double[::1] shift_out,
                         list sums_out, mean_out, squares_out, cross_out,
                         double[::1] about_shift_out):
    """Do the work of `sum_block` and of `level_sums` about one shift, which it chooses."""
    cdef Call call = Call()
    cdef Sums sums = view_arrays(mean_out, squares_out, cross_out)
    cdef LevelSums job
    cdef GramJob gram
    cdef int64_t b
    memset(&job, 0, sizeof(job))
    choose_shift(&view.layout, &shift_out[0])
    prepare_gram(&gram, call, &view.layout, sums.features, False, &shift_out[0])
    gram.read.workspace_size = round_up(gram.read.workspace_size, LINE)
    gram.read.watch = &call.watch
    job.gram = &gram
    sum_by_level(&job, &view.layout, &shift_out[0], codes, sums_out, call, threads)
    gram.read.total = new_pairs(call, gram.read.size)
    for b in range(job.targets.n_bands):
        drain(job.products.hi + b * gram.read.size, gram.read.size, gram.read.total)
        drain(job.products.lo + b * gram.read.size, gram.read.size, gram.read.total)
    centre(&gram, call, &sums, threads, &about_shift_out[0])
    return <int64_t>gram.read.total.hi[gram.size], (sums.weight.hi, sums.weight.lo)
