# The columns that the last, small effects have in the matrix of effects/cells, written out.
#
#   out[each level of the cell] += w·(the cell's indicators of the small levels − their means in
#                                     its group)
#
# Most groups of a panel have the same means as some usual one. Those are subtracted at the end, so
# such a cell costs one addition for each pair of effects. It is in float64.
#
# Needs: effects/cells

cdef enum:
    MOST_BORDER = 128
    PAIRS_AT_A_TIME = 64

cdef struct Border:
    CellList cells
    int64_t first_small, size, pitch, usual
    double usual_weights[MOST_BORDER]
    double usual_means[MOST_BORDER]
    # For each band: a row for each level, one of the small levels' weights, and a line of flags.
    double* tables
    double* out


cdef inline double* border_table(const Border* job, int64_t band) noexcept nogil:
    return job.tables + band * ((job.cells.levels + 1) * job.pitch + LINE)


cdef inline double weigh_group(const Border* job, int64_t start, int64_t stop,
                               const double* weights, double* small_out) noexcept nogil:
    """Add the weight of each small level, and return the group's."""
    cdef const CellList* cells = &job.cells
    cdef const int32_t* codes
    cdef double* own
    cdef double total = 0
    cdef int64_t k, cell
    for k in range(job.first_small, cells.effects):
        own = small_out + cells.bounds[k] - cells.bounds[job.first_small]
        codes = cells.codes[k]
        for cell in range(start, stop):
            own[codes[cell]] += weights[cell] if weights else 1
    for cell in range(start, stop if weights else start):
        total += weights[cell]
    return total if weights else stop - start


cdef inline void count_pairs(const int32_t* rows, const int32_t* columns, const double* weights,
                             int64_t count, int64_t pitch, double* table) noexcept nogil:
    cdef int64_t places[PAIRS_AT_A_TIME]
    cdef int64_t own[SCATTERED]
    cdef int64_t i, first, size, whole
    cdef int k
    for first from 0 <= first < count by PAIRS_AT_A_TIME:
        size = min(count - first, <int64_t>PAIRS_AT_A_TIME)
        whole = size - size % SCATTERED
        for i in range(size):
            places[i] = rows[first + i] * pitch + columns[first + i]
            prefetch_soon(table + places[i])
        for i from 0 <= i < whole by SCATTERED:
            for k in range(SCATTERED):
                own[k] = places[i + k]
            for k in range(SCATTERED):
                table[own[k]] += weights[first + i + k] if weights else 1
        for i in range(whole, size):
            table[places[i]] += weights[first + i] if weights else 1


cdef inline void cross_effects(const Border* job, int64_t start, int64_t stop,
                               const double* weights, double* table) noexcept nogil:
    cdef const CellList* cells = &job.cells
    cdef int64_t k, s, first = cells.bounds[job.first_small]
    for k in range(cells.effects):
        for s in range(job.first_small, cells.effects):
            if k != s:
                count_pairs(cells.codes[k] + start, cells.codes[s] + start,
                            weights + start if weights else NULL, stop - start, job.pitch,
                            table + cells.bounds[k] * job.pitch + cells.bounds[s] - first)


cdef void subtract_means(const Border* job, int64_t start, int64_t stop, const double* means,
                         double* table) noexcept nogil:
    """Take some means from the row of each cell's levels, once for each run of one level."""
    cdef const CellList* cells = &job.cells
    cdef const int32_t* codes
    cdef double* row
    cdef double weight = 0
    cdef int64_t k, cell, j, pitch = job.pitch
    for k in range(cells.effects):
        codes = cells.codes[k]
        for cell in range(start, stop):
            weight += cells.weights[cell] if cells.weights else 1
            if cell + 1 == stop or codes[cell + 1] != codes[cell]:
                row = table + (cells.bounds[k] + codes[cell]) * pitch
                for j from 0 <= j < pitch by LANES:
                    store(row + j, muladd(splat(-weight), load(means + j), load(row + j)))
                weight = 0


cdef inline bint repeats_the_usual(const Border* job, int64_t start, int64_t stop) noexcept nogil:
    cdef const int64_t* usual = job.cells.starts + job.usual
    cdef const int32_t* codes
    cdef int64_t k, i
    cdef int32_t differs = 0
    if stop - start != usual[1] - usual[0]:
        return False
    for k in range(job.first_small, job.cells.effects):
        codes = job.cells.codes[k]
        if codes[start] != codes[usual[0]]:
            return False
        for i in range(stop - start):
            differs |= codes[start + i] ^ codes[usual[0] + i]
    return not differs


cdef inline void border_groups(const Border* job, int64_t low, int64_t high, const double* weights,
                               double* table) noexcept nogil:
    cdef const int64_t* starts = job.cells.starts
    cdef int64_t group, j, pitch = job.pitch, repeats = 0
    cdef double* totals = table + job.cells.levels * pitch
    cdef double small[MOST_BORDER]
    cdef double means[MOST_BORDER]
    cdef double total
    cdef vec own, differs
    memset(small, 0, sizeof(small))
    cross_effects(job, starts[low], starts[high], weights, table)
    for group in range(low, high):
        if not weights and repeats_the_usual(job, starts[group], starts[group + 1]):
            repeats += 1
            continue
        total = weigh_group(job, starts[group], starts[group + 1], weights, small)
        differs = splat(0)
        for j from 0 <= j < pitch by LANES:
            own = load(&small[j])
            store(&small[j], splat(0))
            store(totals + j, load(totals + j) + own)
            own = own / splat(total) - load(&job.usual_means[j])
            store(&means[j], own)
            differs = muladd(own, own, differs)
        if lane_sum(differs) != 0:
            totals[pitch] = 1
            subtract_means(job, starts[group], starts[group + 1], means, table)
    for j in range(job.size):
        totals[j] += repeats * job.usual_weights[j]


cdef void border_band(void* context, int64_t band, int worker, int slot) noexcept nogil:
    cdef Border job = (<Border*>context)[0]  # A copy, which no store can alias.
    cdef int64_t low = band_start(&job.cells, band), high = band_start(&job.cells, band + 1)
    cdef double* table = border_table(&job, band)
    memset(table, 0, (border_table(&job, band + 1) - table) * sizeof(double))
    if job.cells.weights:
        border_groups(&job, low, high, job.cells.weights, table)
    else:
        border_groups(&job, low, high, NULL, table)


cdef void add_border_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Border* job = <Border*>context
    cdef const int64_t* bounds = job.cells.bounds + job.first_small
    cdef int64_t level, band, j, low = task * LEVELS_PER_TASK
    cdef double own[MOST_BORDER]
    cdef double weight
    cdef vec total
    for level in range(low, min(low + LEVELS_PER_TASK, job.cells.levels)):
        for j from 0 <= j < job.pitch by LANES:
            total = splat(0)
            for band in range(job.cells.bands):
                total = total + load(border_table(job, band) + level * job.pitch + j)
            store(&own[j], total)
        weight = 0
        if level < bounds[0]:  # Its products with one small effect add up to its weight.
            for j in range(bounds[1] - bounds[0]):
                weight += own[j]
        else:
            for band in range(job.cells.bands):
                weight += border_table(job, band)[job.cells.levels * job.pitch + level - bounds[0]]
            own[level - bounds[0]] += weight
        for j in range(job.size):
            job.out[level * job.size + j] = own[j] - weight * job.usual_means[j]


def border_columns(cells, int64_t first_small, int64_t usual, int threads, double[:, ::1] out):
    """Write the columns. Return whether every group has the means of the `usual` one."""
    cdef Call call = Call()
    cdef Border job
    cdef int64_t j, band
    memset(&job, 0, sizeof(job))
    job.cells = cell_list(cells.starts, cells.codes, cells.bounds, cells.weights, call)
    job.first_small = first_small
    job.size = out.shape[1]
    job.pitch = round_up(job.size, LANES)
    job.out = &out[0, 0]
    job.tables = call.scratch(job.cells.bands * ((job.cells.levels + 1) * job.pitch + LINE))
    cdef const int64_t* starts = job.cells.starts
    cdef double total = weigh_group(&job, starts[usual], starts[usual + 1], job.cells.weights,
                                    job.usual_weights)
    job.usual = usual
    for j in range(job.size):
        job.usual_means[j] = job.usual_weights[j] / total
    call.share(&job, border_band, job.cells.bands,
               8 * job.pitch * starts[job.cells.groups] // job.cells.bands, threads)
    call.share(&job, add_border_tables, ceil_div(job.cells.levels, LEVELS_PER_TASK),
               16 * job.cells.bands * job.pitch * LEVELS_PER_TASK, threads)
    for band in range(job.cells.bands):
        if border_table(&job, band + 1)[-LINE]:
            return False
    return True
