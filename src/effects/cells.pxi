# One step of the iteration on levels, with the largest effect eliminated. Its levels are "groups".
#
#   t = Σₖ v[level of the cell in effect k],   a = means[group] − the group's weighted mean of t
#   out[each level of the cell] += w·(t + a)
#
# Cells are sorted by group. Columns lie in the lanes, in float64. Each band of groups has a table
# of its own, in which a level's values and its sums lie side by side, and so share a cache line.
#
# Needs: runtime/call, effects/level_sums

cdef enum:
    MOST_CELL_BANDS = 16
    CELLS_AHEAD = 16  # The largest of the other effects is the one that misses the cache.
    CELLS_PER_LEVEL = 24  # A band with fewer would spend its time on filling and adding its table.

cdef enum SweepKind:
    PRODUCT_SWEEP
    MEANS_SWEEP  # v is zero.
    GROUPS_SWEEP  # It writes a, and no sums.

cdef struct CellList:
    const int64_t* starts
    const int32_t** codes  # by effect
    const int64_t* bounds  # where each effect's levels begin in a table
    const double* weights  # NULL if each is 1
    int64_t groups, effects, levels, bands

cdef struct CellSweep:
    CellList cells
    const double* means  # NULL for zeros
    const double* values  # NULL for zeros
    int64_t width, pitch, slabs, means_pitch
    SweepKind kind
    double* tables
    double* out


cdef CellList cell_list(const int64_t[::1] starts, codes, bounds, const double[::1] weights,
                        Call call) except *:
    cdef const int32_t[::1] own
    cdef int64_t k, effects = len(codes), groups = starts.shape[0] - 1
    cdef const int32_t** firsts = <const int32_t**>call.scratch(effects)
    cdef int64_t* lows = <int64_t*>call.scratch(effects + 1)
    for k in range(effects):
        own = codes[k]
        firsts[k] = &own[0]
    for k in range(effects + 1):
        lows[k] = bounds[k]
    cdef CellList cells = CellList(&starts[0], firsts, lows, NULL, groups, effects, lows[effects],
                                   1)
    if weights is not None:
        cells.weights = &weights[0]
    cells.bands += starts[groups] >= 4 * cells.levels
    while (cells.bands < MOST_CELL_BANDS
           and 2 * cells.bands * CELLS_PER_LEVEL * cells.levels <= starts[groups]):
        cells.bands *= 2
    return cells


cdef inline int64_t band_start(const CellList* cells, int64_t band) noexcept nogil:
    cdef int64_t* starts = <int64_t*>cells.starts
    cdef int64_t cell = starts[cells.groups] * band // cells.bands
    return lower_bound(starts, starts + cells.groups, cell) - starts


cdef inline double* level_of(const CellList* cells, int64_t k, int64_t cell, int vectors,
                             double* table) noexcept nogil:
    cdef int64_t low = cells.bounds[k] if k else 0
    return table + (low + cells.codes[k][cell]) * (2 * vectors * LANES)


cdef inline void add_levels(const CellList* cells, int64_t cell, int vectors, double* table,
                            vec* t_out) noexcept nogil:
    cdef int64_t k
    cdef int v
    for v in range(vectors):
        t_out[v] = load(level_of(cells, 0, cell, vectors, table) + v * LANES)
    for k in range(1, cells.effects):
        for v in range(vectors):
            t_out[v] = t_out[v] + load(level_of(cells, k, cell, vectors, table) + v * LANES)


cdef inline void prefetch_level(const CellList* cells, int64_t cell, int vectors,
                                double* table) noexcept nogil:
    cdef int j
    for j from 0 <= j < 2 * vectors * LANES by LINE:
        prefetch_soon(level_of(cells, 0, cell, vectors, table) + j)


cdef inline void add_cells(const CellList* cells, int64_t first, int count, int64_t ahead,
                           int vectors, SweepKind kind, const vec* a, double* table) noexcept nogil:
    """Add w·(t + a) to the levels of a few cells."""
    cdef vec terms[SCATTERED][SLAB_VECTORS]
    cdef double* sums[SCATTERED]
    cdef int64_t k
    cdef int i, v
    for i in range(count):
        if kind == MEANS_SWEEP:
            prefetch_level(cells, first + i + ahead, vectors, table)
        else:
            add_levels(cells, first + i, vectors, table, terms[i])
        for v in range(vectors):
            terms[i][v] = a[v] if kind == MEANS_SWEEP else terms[i][v] + a[v]
            if cells.weights:
                terms[i][v] = terms[i][v] * splat(cells.weights[first + i])
    for k in range(cells.effects):
        for i in range(count):
            sums[i] = level_of(cells, k, first + i, vectors, table) + vectors * LANES
        for i in range(count):
            for v in range(vectors):
                store(sums[i] + v * LANES, terms[i][v] + load(sums[i] + v * LANES))


cdef inline void sweep_groups(const CellSweep* job, CellList cells, int64_t low, int64_t high,
                              int64_t first, int vectors, SweepKind kind,
                              double* table) noexcept nogil:
    cdef int64_t group, cell, j, start, stop, whole, ahead
    cdef int64_t used = min(<int64_t>vectors * LANES, job.width - first)
    cdef int64_t last_ahead = cells.starts[cells.groups] - CELLS_AHEAD
    # Before this group, whole vectors can overrun a row into the next.
    cdef int64_t roomy = high - (0 if used == vectors * LANES else LANES)
    cdef bint can_overrun = job.slabs == 1 or used == vectors * LANES
    cdef const double* means
    cdef double* sums
    cdef double total
    cdef double own[SLAB]
    cdef vec t[SLAB_VECTORS]
    cdef vec a[SLAB_VECTORS]
    cdef int v
    memset(own, 0, sizeof(own))
    for group in range(low, high):
        start = cells.starts[group]
        stop = cells.starts[group + 1]
        ahead = CELLS_AHEAD if stop <= last_ahead else 0
        for v in range(vectors):
            a[v] = splat(0)
        if kind != MEANS_SWEEP:
            total = 0 if cells.weights else <double>(stop - start)
            for cell in range(start, stop):
                prefetch_level(&cells, cell + ahead, vectors, table)
                add_levels(&cells, cell, vectors, table, t)
                for v in range(vectors):
                    a[v] = (muladd(splat(cells.weights[cell]), t[v], a[v]) if cells.weights
                            else a[v] + t[v])
                if cells.weights:
                    total += cells.weights[cell]
            for v in range(vectors):
                a[v] = a[v] * splat(-1 / total)
        if kind != PRODUCT_SWEEP:
            means = job.means + group * job.means_pitch + first
            if group >= roomy:
                means = <double*>memcpy(own, means, used * sizeof(double))
            for v in range(vectors):
                a[v] = a[v] + load(means + v * LANES)
        if kind == GROUPS_SWEEP:
            sums = job.out + group * job.width + first
            if can_overrun and group < roomy:
                for v in range(vectors):
                    store(sums + v * LANES, a[v])
            else:
                for v in range(vectors):
                    store(&own[v * LANES], a[v])
                for j in range(used):
                    sums[j] = own[j]
            continue
        whole = stop - (stop - start) % SCATTERED
        for cell from start <= cell < whole by SCATTERED:
            add_cells(&cells, cell, SCATTERED, ahead, vectors, kind, a, table)
        if stop - whole >= 2:
            add_cells(&cells, whole, 2, ahead, vectors, kind, a, table)
        if (stop - whole) % 2:
            add_cells(&cells, stop - 1, 1, ahead, vectors, kind, a, table)


cdef inline void sweep_of_kind(const CellSweep* job, int64_t low, int64_t high, int64_t first,
                               int vectors, SweepKind kind, double* table) noexcept nogil:
    """The commonest cases have loops of their own, with their pointers in registers."""
    cdef CellList cells = job.cells
    cdef const int32_t* codes[2]
    cdef int64_t bounds[2]
    if cells.effects > 2 or (cells.weights and cells.effects > 1):
        sweep_groups(job, cells, low, high, first, vectors, kind, table)
        return
    codes[0] = cells.codes[0]
    codes[1] = cells.codes[cells.effects - 1]
    bounds[1] = cells.bounds[1]
    cells.codes = codes
    cells.bounds = bounds
    if cells.weights:
        cells.effects = 1
        sweep_groups(job, cells, low, high, first, vectors, kind, table)
    elif cells.effects == 2:
        sweep_groups(job, cells, low, high, first, vectors, kind, table)
    else:
        cells.effects = 1
        sweep_groups(job, cells, low, high, first, vectors, kind, table)


cdef inline void sweep_slab(const CellSweep* job, int64_t low, int64_t high, int64_t first,
                            int vectors, double* table) noexcept nogil:
    if job.kind == PRODUCT_SWEEP:
        sweep_of_kind(job, low, high, first, vectors, PRODUCT_SWEEP, table)
    elif job.kind == MEANS_SWEEP:
        sweep_of_kind(job, low, high, first, vectors, MEANS_SWEEP, table)
    else:
        sweep_of_kind(job, low, high, first, vectors, GROUPS_SWEEP, table)


cdef inline double* table_of_band(const CellSweep* job, int64_t band, int64_t first) noexcept nogil:
    return job.tables + 2 * (band * job.pitch + first) * job.cells.levels


cdef double* open_band(const CellSweep* job, int64_t band, int64_t first) noexcept nogil:
    """Return a band's table for one slab, with the values beside sums of zero."""
    cdef int64_t level, j, size = min(<int64_t>SLAB, job.pitch - first)
    cdef int64_t used = min(size, job.width - first)
    cdef int64_t roomy = max(job.cells.levels - LANES, <int64_t>0) if job.values else 0
    cdef double* table = table_of_band(job, band, first)
    for level in range(roomy):
        for j from 0 <= j < size by LANES:
            store(table + 2 * level * size + j, load(job.values + level * job.width + first + j))
            store(table + (2 * level + 1) * size + j, splat(0))
    memset(table + 2 * roomy * size, 0, 2 * (job.cells.levels - roomy) * size * sizeof(double))
    for level in range(roomy, job.cells.levels if job.values else 0):
        memcpy(table + 2 * level * size, job.values + level * job.width + first,
               used * sizeof(double))
    return table


cdef void sweep_cells_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef CellSweep job = (<CellSweep*>context)[0]  # A copy, which no store can alias.
    cdef int64_t band = task // job.slabs, first = task % job.slabs * SLAB
    cdef int64_t low = band_start(&job.cells, band), high = band_start(&job.cells, band + 1)
    cdef int64_t size = min(<int64_t>SLAB, job.pitch - first)
    cdef double* table = open_band(&job, band, first)
    if size == SLAB:
        sweep_slab(&job, low, high, first, SLAB_VECTORS, table)
    elif size == LANES:
        sweep_slab(&job, low, high, first, 1, table)
    else:
        sweep_slab(&job, low, high, first, 2, table)


cdef void add_cell_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef CellSweep job = (<CellSweep*>context)[0]
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.cells.levels)
    cdef int64_t band, first, level, j, size, at
    cdef double own[SLAB]
    cdef vec total
    for first from 0 <= first < job.width by SLAB:
        size = min(<int64_t>SLAB, job.pitch - first)
        for level in range(low, high):
            for j from 0 <= j < size by LANES:
                at = (2 * level + 1) * size + j
                total = load(table_of_band(&job, 0, first) + at)
                for band in range(1, job.cells.bands):
                    total = total + load(table_of_band(&job, band, first) + at)
                store(&own[j], total)
            for j in range(min(size, job.width - first)):
                job.out[level * job.width + first + j] = own[j]


cdef CellSweep plan_cells(CellList cells, const double[:, ::1] values, bint by_group, Call call,
                          double[:, ::1] out) except *:
    cdef int64_t width = out.shape[1], pitch = round_up(width, LANES)
    cdef CellSweep job = CellSweep(
        cells, NULL, NULL, width, pitch, ceil_div(pitch, SLAB), 0,
        GROUPS_SWEEP if by_group else PRODUCT_SWEEP,
        call.scratch(2 * cells.bands * cells.levels * pitch), &out[0, 0])
    if values is None:
        job.kind = MEANS_SWEEP
    else:
        job.values = &values[0, 0]
    return job


cdef int run_cells(CellSweep* job, Task work, Call call, int threads) except -1:
    """`job` is the first field of whatever `work` takes."""
    cdef const CellList* cells = &job.cells
    call.share(job, work, cells.bands * job.slabs,
               8 * SLAB * cells.starts[cells.groups] // cells.bands, threads)
    if job.kind == GROUPS_SWEEP:
        return 0
    return call.share(job, add_cell_tables, ceil_div(cells.levels, LEVELS_PER_TASK),
                      16 * cells.bands * job.pitch * LEVELS_PER_TASK, threads)


def sweep_cells(cells, const double[:, ::1] values, const double[:, :] means, int threads,
                double[:, ::1] out):
    """Sweep the cells. With both values and means, `out` takes each group's a.

    With either alone the other is zero, and `out` takes the sums for each level.
    """
    cdef Call call = Call()
    cdef CellList listed = cell_list(cells.starts, cells.codes, cells.bounds, cells.weights, call)
    cdef CellSweep job = plan_cells(listed, values, means is not None, call, out)
    if means is not None:
        job.means = &means[0, 0]
        job.means_pitch = means.strides[0] // 8
    run_cells(&job, sweep_cells_band, call, threads)
