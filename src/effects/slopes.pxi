# The step of effects/cells, for effects that have slopes. Each row is a cell. In float64.
#
#   t = Σₖ fₖ·v[level of the row in part k],   aᵦ = own[group, b] − Σ w qᵦ t over the group
#   out[each level of the row] += w fₖ·(t + Σᵦ qᵦ aᵦ)
#
# The bases q are orthonormal within each group, or zero.
#
# Needs: effects/cells

cdef enum:
    KEPT_CELLS = 64  # A group of no more keeps each t, and need not gather it again.

cdef struct SlopeSweep:
    CellSweep sweep
    const double* factors  # (rows, parts)
    const double* bases  # (rows, n_bases)
    const double* own  # (groups, n_bases, width), or NULL for zeros
    int64_t n_bases
    double* workspace


cdef inline void add_sloped_levels(const SlopeSweep* job, double* table, int64_t parts,
                                   int64_t row, int vectors, vec* t_out) noexcept nogil:
    cdef int64_t k
    cdef int v
    for v in range(vectors):
        t_out[v] = splat(0)
    for k in range(parts):
        for v in range(vectors):
            t_out[v] = muladd(
                splat(job.factors[row * parts + k]),
                load(level_of(&job.sweep.cells, k, row, vectors, table) + v * LANES), t_out[v])


cdef inline void sweep_sloped_groups(const SlopeSweep* job, int64_t low, int64_t high,
                                     int64_t first, int vectors, int64_t parts, int64_t n,
                                     vec* a, double* table) noexcept nogil:
    """`a` has SLAB_VECTORS for each of the `n` bases."""
    cdef const CellList* cells = &job.sweep.cells
    cdef int64_t group, row, b, k, start, stop, width = job.sweep.width
    cdef int64_t used = min(<int64_t>vectors * LANES, width - first)
    cdef int64_t last = cells.starts[cells.groups] - 1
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
                memcpy(own, job.own + (group * n + b) * width + first, used * sizeof(double))
            for v in range(vectors):
                a[b * SLAB_VECTORS + v] = load(&own[v * LANES])
        for row in range(start, stop):
            prefetch_level(cells, min(row + CELLS_AHEAD, last), vectors, table)
            add_sloped_levels(job, table, parts, row, vectors, t)
            weight = cells.weights[row] if cells.weights else 1
            for v in range(vectors):
                kept[(row - start) & KEPT_CELLS - 1][v] = t[v]
                for b in range(n):
                    a[b * SLAB_VECTORS + v] = muladd(splat(-weight * job.bases[row * n + b]), t[v],
                                                     a[b * SLAB_VECTORS + v])
        if job.sweep.kind == GROUPS_SWEEP:
            for b in range(n):
                for v in range(vectors):
                    kept[0][v] = a[b * SLAB_VECTORS + v]
                memcpy(job.sweep.out + (group * n + b) * width + first, kept,
                       used * sizeof(double))
            continue
        for row in range(start, stop):
            if stop - start <= KEPT_CELLS:
                for v in range(vectors):
                    t[v] = kept[row - start][v]
            else:
                add_sloped_levels(job, table, parts, row, vectors, t)
            for b in range(n):
                for v in range(vectors):
                    t[v] = muladd(splat(job.bases[row * n + b]), a[b * SLAB_VECTORS + v], t[v])
            for k in range(parts):
                weight = job.factors[row * parts + k]
                if cells.weights:
                    weight *= cells.weights[row]
                sums = level_of(cells, k, row, vectors, table) + vectors * LANES
                for v in range(vectors):
                    store(sums + v * LANES, muladd(splat(weight), t[v], load(sums + v * LANES)))


cdef inline void sweep_sloped_slab(const SlopeSweep* job, int64_t low, int64_t high, int64_t first,
                                   int vectors, vec* a, double* table) noexcept nogil:
    """A trend beside one other effect has a loop of its own, with its sums in registers."""
    cdef vec few[2 * SLAB_VECTORS]
    if job.sweep.cells.effects == 1 and job.n_bases == 2:
        sweep_sloped_groups(job, low, high, first, vectors, 1, 2, few, table)
    else:
        sweep_sloped_groups(job, low, high, first, vectors, job.sweep.cells.effects, job.n_bases,
                            a, table)


cdef void sweep_slopes_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef SlopeSweep job = (<SlopeSweep*>context)[0]  # A copy, which no store can alias.
    cdef const CellList* cells = &job.sweep.cells
    cdef int64_t band = task // job.sweep.slabs, first = task % job.sweep.slabs * SLAB
    cdef int64_t low = band_start(cells, band), high = band_start(cells, band + 1)
    cdef int64_t pitch = min(<int64_t>SLAB, job.sweep.pitch - first)
    cdef double* table = open_band(&job.sweep, band, first)
    cdef vec* a = <vec*>(job.workspace + task * (job.n_bases * SLAB + 2 * LINE))
    if pitch == SLAB:
        sweep_sloped_slab(&job, low, high, first, SLAB_VECTORS, a, table)
    elif pitch == LANES:
        sweep_sloped_slab(&job, low, high, first, 1, a, table)
    else:
        sweep_sloped_slab(&job, low, high, first, 2, a, table)


def sweep_slopes(cells, const double[:, ::1] values, const double[:, ::1] own, bint by_group,
                 int threads, double[:, ::1] out):
    """Write the groups' a if `by_group`, and otherwise the sums of the other effects' levels."""
    cdef Call call = Call()
    cdef CellList listed = cell_list(cells.starts, cells.codes, cells.bounds, cells.weights, call)
    cdef const double[:, ::1] factors = cells.factors, bases = cells.bases
    listed.bands = max(listed.bands, <int64_t>2)
    cdef SlopeSweep job = SlopeSweep(plan_cells(listed, values, by_group, call, out),
                                     &factors[0, 0], &bases[0, 0], NULL, bases.shape[1], NULL)
    if own is not None:
        job.own = &own[0, 0]
    job.workspace = call.scratch(listed.bands * job.sweep.slabs * (job.n_bases * SLAB + 2 * LINE))
    run_cells(&job.sweep, sweep_slopes_band, call, threads)
