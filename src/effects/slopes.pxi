# The step of effects/cells, for effects that have slopes. Each row is a cell. In float64.
#
#   t = Σₖ fₖ·v[level of the row in part k],   aᵦ = own[group, b] − Σ w qᵦ t over the group
#   out[each level of the row] += w fₖ·(t + Σᵦ qᵦ aᵦ)
#
# The bases q are orthonormal within each group, or zero.
#
# Needs: effects/cells

cdef struct SlopeSweep:
    CellSweep cells
    const double* factors  # (rows, parts)
    const double* bases  # (rows, n_bases)
    const double* own  # (groups, n_bases, width), or NULL for zeros
    int64_t n_bases
    double* workspace


cdef inline void add_sloped_levels(const SlopeSweep* job, const double* values, int64_t parts,
                                   int64_t row, int vectors, vec* t_out) noexcept nogil:
    cdef int64_t k
    cdef int v
    for v in range(vectors):
        t_out[v] = splat(0)
    for k in range(parts):
        for v in range(vectors):
            t_out[v] = muladd(
                splat(job.factors[row * parts + k]),
                load(values + (<int64_t>job.cells.codes[k][row] * vectors + v) * LANES), t_out[v])


cdef inline void sweep_sloped_groups(const SlopeSweep* job, int64_t low, int64_t high,
                                     int64_t first, int vectors, int64_t parts, int64_t n,
                                     vec* a, double* table) noexcept nogil:
    """`a` has SLAB_VECTORS for each of the `n` bases."""
    cdef const CellSweep* cells = &job.cells
    cdef const double* values = cells.values + first * cells.levels
    cdef int64_t group, row, b, k, ahead, start, stop, pitch = vectors * LANES
    cdef int64_t used = min(pitch, cells.width - first), last = cells.starts[cells.groups] - 1
    cdef double weight
    cdef double* sums
    cdef double own[SLAB]
    cdef vec t[SLAB_VECTORS]
    cdef vec kept[KEPT_CELLS][SLAB_VECTORS]
    cdef int v
    memset(own, 0, sizeof(own))
    for group in range(low, high):
        start = cells.starts[group]
        stop = cells.starts[group + 1]
        for b in range(n):
            if job.own:
                memcpy(own, job.own + (group * n + b) * cells.width + first, used * sizeof(double))
            for v in range(vectors):
                a[b * SLAB_VECTORS + v] = load(&own[v * LANES])
        for row in range(start, stop):
            ahead = cells.codes[0][min(row + CELLS_AHEAD, last)] * pitch
            for k from 0 <= k < pitch by LINE:
                prefetch_soon(values + ahead + k)
                prefetch_soon(table + ahead + k)
            add_sloped_levels(job, values, parts, row, vectors, t)
            weight = cells.weights[row] if cells.weights else 1
            for v in range(vectors):
                kept[(row - start) & KEPT_CELLS - 1][v] = t[v]
                for b in range(n):
                    a[b * SLAB_VECTORS + v] = muladd(splat(-weight * job.bases[row * n + b]), t[v],
                                                     a[b * SLAB_VECTORS + v])
        if cells.groups_out:
            for b in range(n):
                for v in range(vectors):
                    kept[0][v] = a[b * SLAB_VECTORS + v]
                memcpy(cells.groups_out + (group * n + b) * cells.width + first, kept,
                       used * sizeof(double))
            continue
        for row in range(start, stop):
            if stop - start <= KEPT_CELLS:
                for v in range(vectors):
                    t[v] = kept[row - start][v]
            else:
                add_sloped_levels(job, values, parts, row, vectors, t)
            for b in range(n):
                for v in range(vectors):
                    t[v] = muladd(splat(job.bases[row * n + b]), a[b * SLAB_VECTORS + v], t[v])
            for k in range(parts):
                weight = job.factors[row * parts + k]
                if cells.weights:
                    weight *= cells.weights[row]
                sums = table + cells.codes[k][row] * pitch
                for v in range(vectors):
                    store(sums + v * LANES, muladd(splat(weight), t[v], load(sums + v * LANES)))


cdef inline void sweep_sloped_slab(const SlopeSweep* job, int64_t low, int64_t high, int64_t first,
                                   int vectors, vec* a, double* table) noexcept nogil:
    """A trend beside one other effect has a loop of its own, with its sums in registers."""
    cdef vec few[2 * SLAB_VECTORS]
    if job.cells.effects == 1 and job.n_bases == 2:
        sweep_sloped_groups(job, low, high, first, vectors, 1, 2, few, table)
    else:
        sweep_sloped_groups(job, low, high, first, vectors, job.cells.effects, job.n_bases, a,
                            table)


cdef void sweep_slopes_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef SlopeSweep job = (<SlopeSweep*>context)[0]  # A copy, which no store can alias.
    cdef const CellSweep* cells = &job.cells
    cdef int64_t band = task // cells.slabs, first = task % cells.slabs * SLAB
    cdef int64_t low = band_start(cells, band), high = band_start(cells, band + 1)
    cdef int64_t pitch = min(<int64_t>SLAB, cells.pitch - first)
    cdef double* table = cells.tables + (band * cells.pitch + first) * cells.levels
    cdef vec* a = <vec*>(job.workspace + task * (job.n_bases * SLAB + 2 * LINE))
    memset(table, 0, pitch * cells.levels * sizeof(double))
    if pitch == SLAB:
        sweep_sloped_slab(&job, low, high, first, SLAB_VECTORS, a, table)
    elif pitch == LANES:
        sweep_sloped_slab(&job, low, high, first, 1, a, table)
    else:
        sweep_sloped_slab(&job, low, high, first, 2, a, table)


def sweep_slopes(const int64_t[::1] starts, const int32_t[:, ::1] codes, const double[::1] weights,
                 const double[:, ::1] factors, const double[:, ::1] bases,
                 const double[:, ::1] values, const double[:, ::1] own, bint by_group, int threads,
                 double[:, ::1] out):
    """Write the groups' a if `by_group`, and otherwise the sums of the other effects' levels."""
    cdef Call call = Call()
    cdef SlopeSweep job
    cdef CellSweep* cells = &job.cells
    cdef int64_t k, rows = bases.shape[0]
    memset(&job, 0, sizeof(job))
    cells.starts = &starts[0]
    cells.groups = starts.shape[0] - 1
    cells.effects = codes.shape[0]
    cells.codes = <const int32_t**>call.scratch(cells.effects)
    for k in range(cells.effects):
        cells.codes[k] = &codes[k, 0]
    cells.levels = values.shape[0]
    cells.width = values.shape[1]
    cells.pitch = round_up(cells.width, LANES)
    cells.slabs = ceil_div(cells.width, SLAB)
    cells.bands = max(1, min(<int64_t>MOST_CELL_BANDS, rows // (CELLS_PER_LEVEL * cells.levels)))
    cells.bands = max(cells.bands, <int64_t>2)
    cells.given = &values[0, 0]
    cells.values = call.scratch(cells.pitch * cells.levels)
    cells.tables = call.scratch(cells.bands * cells.pitch * cells.levels)
    cells.out = &out[0, 0]
    if by_group:
        cells.groups_out = &out[0, 0]
    if weights is not None:
        cells.weights = &weights[0]
    if own is not None:
        job.own = &own[0, 0]
    job.factors = &factors[0, 0]
    job.bases = &bases[0, 0]
    job.n_bases = bases.shape[1]
    cdef int64_t tasks = cells.bands * cells.slabs
    cdef int64_t level_tasks = ceil_div(cells.levels, LEVELS_PER_TASK)
    job.workspace = call.scratch(tasks * (job.n_bases * SLAB + 2 * LINE))
    call.share(cells, pack_slabs, level_tasks, LEVELS_PER_TASK * cells.pitch, threads)
    call.share(&job, sweep_slopes_band, tasks, 8 * rows * SLAB // cells.bands, threads)
    if not by_group:
        call.share(cells, add_cell_tables, level_tasks,
                   LEVELS_PER_TASK * cells.pitch * cells.bands, threads)
