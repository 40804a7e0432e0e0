# One step of the iteration on levels, with the largest effect eliminated. Its levels are "groups".
#
#   t = Σₖ v[level of the cell in effect k],   a = means[group] − the group's weighted mean of t
#   out[each level of the cell] += w·(t + a)
#
# Cells are sorted by group. Columns lie in the lanes, in float64, and each band of groups sums into
# a table of its own.
#
# Needs: runtime/call, effects/level_sums

cdef enum:
    MOST_CELL_BANDS = 16
    KEPT_CELLS = 64  # A group of no more keeps each t, and need not gather it again.
    CELLS_AHEAD = 16  # The largest of the other effects is the one that misses the cache.
    CELLS_PER_LEVEL = 24  # A band with fewer would spend its time on clearing and adding its table.

cdef struct CellSweep:
    const int64_t* starts
    const int32_t** codes  # by effect, and numbered through all the effects
    const double* weights  # NULL if each is 1
    const double* means  # NULL for zeros
    const double* values  # in slabs
    const double* given  # the values as they came
    int64_t groups, effects, levels, width, pitch, bands, slabs, means_pitch
    double* tables
    double* groups_out  # or NULL
    double* out


cdef inline void add_levels(const double* values, const int32_t** codes, int64_t effects,
                            int64_t cell, int vectors, vec* t_out) noexcept nogil:
    cdef int64_t k
    cdef int v
    for v in range(vectors):
        t_out[v] = load(values + (<int64_t>codes[0][cell] * vectors + v) * LANES)
    for k in range(1, effects):
        for v in range(vectors):
            t_out[v] = t_out[v] + load(values + (<int64_t>codes[k][cell] * vectors + v) * LANES)


cdef inline void sweep_groups(const CellSweep* job, int64_t low, int64_t high, int64_t first,
                              int vectors, const int32_t** codes, int64_t effects,
                              const double* weights, double* table) noexcept nogil:
    cdef int64_t group, cell, k, j, ahead, pitch = vectors * LANES, start, stop
    cdef int64_t used = min(pitch, job.width - first), last = job.starts[job.groups] - 1
    cdef const double* values = job.values + first * job.levels
    cdef double* sums
    cdef double total
    cdef double own[SLAB]
    cdef vec t[SLAB_VECTORS]
    cdef vec a[SLAB_VECTORS]
    cdef vec kept[KEPT_CELLS][SLAB_VECTORS]
    cdef int v
    memset(own, 0, sizeof(own))
    for group in range(low, high):
        start = job.starts[group]
        stop = job.starts[group + 1]
        total = 0 if weights else <double>(stop - start)
        for v in range(vectors):
            a[v] = splat(0)
        for cell in range(start, stop):
            ahead = codes[0][min(cell + CELLS_AHEAD, last)] * pitch
            for j from 0 <= j < pitch by LINE:
                prefetch_soon(values + ahead + j)
                if not job.groups_out:
                    prefetch_soon(table + ahead + j)
            add_levels(values, codes, effects, cell, vectors, t)
            for v in range(vectors):
                kept[(cell - start) & KEPT_CELLS - 1][v] = t[v]
                a[v] = muladd(splat(weights[cell]), t[v], a[v]) if weights else a[v] + t[v]
            if weights:
                total += weights[cell]
        for v in range(vectors):
            a[v] = a[v] * splat(-1 / total)
        if job.means:
            memcpy(own, job.means + group * job.means_pitch + first, used * sizeof(double))
            for v in range(vectors):
                a[v] = a[v] + load(&own[v * LANES])
        if job.groups_out:
            for v in range(vectors):
                store(&own[v * LANES], a[v])
            memcpy(job.groups_out + group * job.width + first, own, used * sizeof(double))
            continue
        for cell in range(start, stop):
            if stop - start <= KEPT_CELLS:
                for v in range(vectors):
                    t[v] = kept[cell - start][v]
            else:
                add_levels(values, codes, effects, cell, vectors, t)
            for v in range(vectors):
                t[v] = (t[v] + a[v]) * splat(weights[cell]) if weights else t[v] + a[v]
            for k in range(effects):
                sums = table + codes[k][cell] * pitch
                for v in range(vectors):
                    store(sums + v * LANES, t[v] + load(sums + v * LANES))


cdef inline void sweep_slab(const CellSweep* job, int64_t low, int64_t high, int64_t first,
                            int vectors, double* table) noexcept nogil:
    """The commonest cases have loops of their own, with their pointers in registers."""
    cdef const int32_t* codes[2]
    codes[0] = job.codes[0]
    codes[1] = job.codes[job.effects - 1]
    if job.weights or job.effects > 2:
        sweep_groups(job, low, high, first, vectors, job.codes, job.effects, job.weights, table)
    elif job.effects == 2:
        sweep_groups(job, low, high, first, vectors, codes, 2, NULL, table)
    else:
        sweep_groups(job, low, high, first, vectors, codes, 1, NULL, table)


cdef inline int64_t band_start(const CellSweep* job, int64_t band) noexcept nogil:
    cdef int64_t* starts = <int64_t*>job.starts
    cdef int64_t cell = starts[job.groups] * band // job.bands
    return lower_bound(starts, starts + job.groups, cell) - starts


cdef void sweep_cells_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef CellSweep job = (<CellSweep*>context)[0]  # A copy, which no store can alias.
    cdef int64_t band = task // job.slabs, first = task % job.slabs * SLAB
    cdef int64_t low = band_start(&job, band), high = band_start(&job, band + 1)
    cdef int64_t pitch = min(<int64_t>SLAB, job.pitch - first)
    cdef double* table = job.tables + (band * job.pitch + first) * job.levels
    if not job.groups_out:
        memset(table, 0, pitch * job.levels * sizeof(double))
    if pitch == SLAB:
        sweep_slab(&job, low, high, first, SLAB_VECTORS, table)
    elif pitch == LANES:
        sweep_slab(&job, low, high, first, 1, table)
    else:
        sweep_slab(&job, low, high, first, 2, table)


cdef void add_cell_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const CellSweep* job = <CellSweep*>context
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.levels)
    cdef int64_t band, first, level, j, pitch
    cdef const double* table
    memset(job.out + low * job.width, 0, (high - low) * job.width * sizeof(double))
    for band in range(job.bands):
        for first from 0 <= first < job.width by SLAB:
            pitch = min(<int64_t>SLAB, job.pitch - first)
            table = job.tables + (band * job.pitch + first) * job.levels
            for level in range(low, high):
                for j in range(min(<int64_t>SLAB, job.width - first)):
                    job.out[level * job.width + first + j] += table[level * pitch + j]


cdef void pack_slabs(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef CellSweep job = (<CellSweep*>context)[0]
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.levels)
    cdef int64_t first, level, j, size, used
    cdef double* packed
    for first from 0 <= first < job.width by SLAB:
        size = min(<int64_t>SLAB, job.pitch - first)
        used = min(size, job.width - first)
        for level in range(low, high):
            packed = <double*>job.values + first * job.levels + level * size
            store(packed + size - LANES, splat(0))
            for j in range(used):
                packed[j] = job.given[level * job.width + first + j]


def sweep_cells(const int64_t[::1] starts, list codes, const double[::1] weights,
                const double[:, ::1] values, const double[:, :] means, bint by_group, int threads,
                double[:, ::1] out):
    """Sweep the cells.

    `out` takes each group's a if `by_group`, and otherwise the sums for each level.
    """
    cdef Call call = Call()
    cdef vector[const int32_t*] code_starts
    cdef const int32_t[::1] code
    for code in codes:
        code_starts.push_back(&code[0])
    cdef int64_t levels = values.shape[0], width = values.shape[1], pitch = round_up(width, LANES)
    cdef int64_t groups = starts.shape[0] - 1, cells = starts[groups]
    cdef int64_t bands = 1 + (cells >= 4 * levels)
    while bands < MOST_CELL_BANDS and 2 * bands * CELLS_PER_LEVEL * levels <= cells:
        bands *= 2
    cdef CellSweep job = CellSweep(
        &starts[0], code_starts.data(), NULL, NULL, call.scratch(levels * pitch), &values[0, 0],
        groups, len(codes), levels, width, pitch, bands, ceil_div(pitch, SLAB), 0,
        call.scratch(bands * levels * pitch), NULL, &out[0, 0])
    call.share(&job, pack_slabs, ceil_div(levels, LEVELS_PER_TASK), 4 * pitch * LEVELS_PER_TASK,
               threads)
    if weights is not None:
        job.weights = &weights[0]
    if means is not None:
        job.means = &means[0, 0]
        job.means_pitch = means.strides[0] // 8
    if by_group:
        job.groups_out = job.out
    call.share(&job, sweep_cells_band, bands * job.slabs, 8 * SLAB * cells // bands, threads)
    if not by_group:
        call.share(&job, add_cell_tables, ceil_div(levels, LEVELS_PER_TASK),
                   2 * bands * width * LEVELS_PER_TASK, threads)
