# out[code[i]] += f[i]·[1, row i − shift], where f is a given factor, or else the weight.
#
# The rows are cut into bands by their shape and codes alone. Each band sums in float64 into a table
# of its own, which spans only the codes that it has, and the tables are added in order.
#
# Needs: runtime/call, rows/block

cdef enum:
    SLAB_VECTORS = 3  # Three sums and a row fit in the registers of every ISA.
    SLAB = SLAB_VECTORS * LANES
    LEVEL_PANEL = 128
    FIRST_BAND_ROWS = 4096
    LEVELS_PER_TASK = 1024

cdef struct LevelBand:
    int64_t start, stop, low, high  # its rows, and its codes
    double* table

cdef struct LevelSums:
    const Layout* layout
    const int32_t* codes
    const double* factors
    const double* shift
    LevelBand* bands
    int64_t n_bands, slabs, levels, pitch
    double* out


cdef void span_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef LevelBand* band = job.bands + task
    cdef int32_t low = job.codes[band.start], high = low
    cdef int64_t i
    for i in range(band.start, band.stop):
        low = min(low, job.codes[i])
        high = max(high, job.codes[i])
    band.low = low
    band.high = high + 1


cdef int64_t spanned_levels(const LevelSums* job) noexcept nogil:
    cdef int64_t b, total = 0
    for b in range(job.n_bands):
        total += job.bands[b].high - job.bands[b].low
    return total


cdef void join_bands(LevelSums* job) noexcept nogil:
    """Join bands until the tables are small beside the rows. The last few are worth more memory."""
    cdef int64_t b, rows = job.layout.rows
    cdef LevelBand first, second
    while spanned_levels(job) > 9 * job.levels // 8 + rows // (8 if job.n_bands <= 8 else 64):
        for b in range(ceil_div(job.n_bands, 2)):
            first = job.bands[2 * b]
            second = job.bands[min(2 * b + 1, job.n_bands - 1)]
            job.bands[b] = LevelBand(first.start, second.stop, min(first.low, second.low),
                                     max(first.high, second.high), NULL)
        job.n_bands = ceil_div(job.n_bands, 2)


cdef inline void add_panel(const double* panel, const double* factors, const int32_t* codes,
                           int64_t count, int64_t low, int64_t pitch, int vectors,
                           double* table) noexcept nogil:
    cdef int64_t i
    cdef int v
    cdef vec even, odd
    cdef double* first
    cdef double* second
    for i from 0 <= i < count by 2:
        first = table + (codes[i] - low) * pitch
        second = table + (codes[min(i + 1, count - 1)] - low) * pitch
        for v in range(vectors):
            load_columns(panel + v * LANES * LEVEL_PANEL + i, LEVEL_PANEL, &even, &odd)
            store(first + v * LANES, muladd(splat(factors[i]), even, load(first + v * LANES)))
            store(second + v * LANES, muladd(splat(factors[i + 1]), odd, load(second + v * LANES)))


cdef void sum_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef const Layout* layout = job.layout
    cdef const LevelBand* band = job.bands + task // job.slabs
    cdef int64_t first = task % job.slabs * SLAB, pitch = min(<int64_t>SLAB, job.pitch - first)
    cdef int64_t start, count, i, j
    cdef double* table = band.table + first * (band.high - band.low)
    cdef double panel[SLAB * LEVEL_PANEL]
    cdef double factors[LEVEL_PANEL + 1]
    memset(table, 0, pitch * (band.high - band.low) * sizeof(double))
    memset(panel, 0, sizeof(panel))
    for i in range(LEVEL_PANEL):
        panel[i] = factors[i] = 1
    for start from band.start <= start < band.stop by LEVEL_PANEL:
        count = min(<int64_t>LEVEL_PANEL, band.stop - start)
        if job.factors:
            memcpy(factors, job.factors + start, count * sizeof(double))
        elif layout.weights:
            read_column(layout.weights, start, count, 0, factors)
        factors[count] = 0  # An odd row out is paired with one that adds nothing.
        for j in range(max(first, <int64_t>1), min(first + SLAB, layout.width + 1)):
            read_column(layout.columns + j - 1, start, count, job.shift[j - 1],
                        &panel[(j - first) * LEVEL_PANEL])
        if pitch == SLAB:
            add_panel(panel, factors, job.codes + start, count, band.low, SLAB, SLAB_VECTORS, table)
        else:
            add_panel(panel, factors, job.codes + start, count, band.low, pitch, pitch // LANES,
                      table)


cdef void add_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.levels)
    cdef int64_t b, first, level, j, pitch, width = job.layout.width + 1
    cdef const LevelBand* band
    cdef const double* sums
    memset(job.out + low * width, 0, (high - low) * width * sizeof(double))
    for b in range(job.n_bands):
        band = job.bands + b
        for first from 0 <= first < width by SLAB:
            pitch = min(<int64_t>SLAB, job.pitch - first)
            for level in range(max(low, band.low), min(high, band.high)):
                sums = band.table + first * (band.high - band.low) + (level - band.low) * pitch
                for j in range(min(<int64_t>SLAB, width - first)):
                    job.out[level * width + first + j] += sums[j]


def level_sums(BlockView view, const int32_t[::1] codes, const double[::1] factors,
               const double[::1] shift, int threads, double[:, ::1] sums_out):
    """Sum by level. Every code is a row of `sums_out`. `factors` may be None."""
    cdef Call call = Call()
    cdef int64_t b, rows = view.layout.rows, pitch = round_up(view.layout.width + 1, LANES)
    cdef vector[LevelBand] bands
    for b from 0 <= b < rows by FIRST_BAND_ROWS:
        bands.push_back(LevelBand(b, min(b + FIRST_BAND_ROWS, rows), 0, 0, NULL))
    cdef LevelSums job = LevelSums(
        &view.layout, &codes[0], NULL, &shift[0], bands.data(), bands.size(), ceil_div(pitch, SLAB),
        sums_out.shape[0], pitch, &sums_out[0, 0])
    if factors is not None:
        job.factors = &factors[0]
    call.share(&job, span_band, job.n_bands, 2 * FIRST_BAND_ROWS, threads)
    join_bands(&job)
    cdef int64_t size = spanned_levels(&job) * pitch, tasks = ceil_div(job.levels, LEVELS_PER_TASK)
    cdef double* table = call.scratch(size)
    for b in range(job.n_bands):
        bands[b].table = table
        table += (bands[b].high - bands[b].low) * pitch
    call.share(&job, sum_band, job.n_bands * job.slabs, 4 * SLAB * rows // job.n_bands, threads)
    call.share(&job, add_tables, tasks, 4 * size // tasks, threads)
