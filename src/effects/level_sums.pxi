# out[code[i]] += f[i]·z[i], with z = [1, row i − shift]. f is a given factor or else the weight,
# times the residual c·z if there is a combination c.
#
# The rows are cut into bands by their shape and codes alone. Each band sums in float64 into a table
# of its own, which spans only the codes that it has, and the tables are added in order. If the
# codes
# are sorted, bands share only a first level, and each writes the rest of its table straight out.
#
# Needs: rows/panel, gram/sums

cdef enum:
    SLAB_VECTORS = 3  # Three sums and a row fit in the registers of every ISA.
    SLAB = SLAB_VECTORS * LANES
    FIRST_BAND_ROWS = 8192
    LEVELS_PER_TASK = 1024
    LEVELS_AHEAD = 16
    CACHED_TABLE = 1 << 12  # A table of fewer doubles needs no prefetching.

cdef struct LevelBand:
    int64_t start, stop, low, high  # its rows, and its codes
    double* table
    double* seen  # Σ f (z − centre) and Σ f (z − centre)² for each column, or else Σ f e

cdef struct LevelSums:
    const Layout* layout
    const int32_t* codes
    const double* factors
    const double* shift
    const double* combination
    const double* centre
    LevelBand* bands
    int64_t n_bands, levels, pitch, space_size
    bint is_sorted
    double* spaces  # by worker
    double* out
    double* factors_out  # or NULL
    Watch* watch

cdef struct PanelColumns:
    # For each column of z: its values, what is still to be taken from them, and its next rows.
    const double** values
    double* shifts
    Fetch* fetches
    double* factors
    double* panel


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


cdef bint bands_are_sorted(const LevelSums* job) noexcept nogil:
    cdef int64_t b
    for b in range(job.n_bands):
        if job.bands[b].high - job.bands[b].low > FIRST_BAND_ROWS:
            return False
        if b and job.bands[b].low < job.bands[b - 1].high - 1:
            return False
    return True


cdef int64_t spanned_levels(const LevelSums* job) noexcept nogil:
    cdef int64_t b, total = 0
    for b in range(job.n_bands):
        total += job.bands[b].high - job.bands[b].low
    return total


cdef inline int64_t rows_per_level(int64_t n_bands) noexcept nogil:
    """Return how many rows pay for a level in a table. The last few bands are worth more memory."""
    if n_bands <= 2:
        return 2
    return 8 if n_bands <= 8 else 48


cdef void join_bands(LevelSums* job) noexcept nogil:
    """Join bands until the tables are small beside the rows. Their count is a power of two."""
    cdef int64_t b, k, first, stop, count = 1, rows = job.layout.rows
    cdef LevelBand joined
    while 2 * count <= job.n_bands:
        count *= 2
    while True:
        for b in range(count):
            first = b * job.n_bands // count
            stop = (b + 1) * job.n_bands // count
            joined = job.bands[first]
            for k in range(first + 1, stop):
                joined.stop = job.bands[k].stop
                joined.low = min(joined.low, job.bands[k].low)
                joined.high = max(joined.high, job.bands[k].high)
            job.bands[b] = joined
        job.n_bands = count
        if spanned_levels(job) <= 9 * job.levels // 8 + rows // rows_per_level(count):
            return
        count //= 2


cdef void open_columns(const LevelSums* job, int64_t start, int64_t count,
                       PanelColumns* at) noexcept nogil:
    """Point at a panel's columns. Those that are not plain are packed, and are then shifted."""
    cdef const Layout* layout = job.layout
    cdef const Column* column
    cdef int64_t j, coming = start + 2 * PANEL_ROWS, step, stored_row
    if layout.packed_together:
        pack_first(layout, layout.packed_together, start, count, job.shift, at.panel + PITCH,
                   no_fetch(at.panel))
    for j in range(layout.width):
        column = layout.columns + j
        at.values[j + 1] = at.panel + (j + 1) * PITCH
        at.shifts[j + 1] = 0
        if j < layout.packed_together:
            pass
        elif count == PANEL_ROWS and is_plain(column):
            at.values[j + 1] = <const double*>column.data + start
            at.shifts[j + 1] = job.shift[j]
        else:
            pack_column(column, start, count, job.shift[j], at.panel + (j + 1) * PITCH)
        at.fetches[j + 1] = no_fetch(at.panel)
        if coming + PANEL_ROWS <= layout.rows and column.stride > 0:
            step = 2 * LANES * column.stride
            stored_row = column.rows[coming] if column.rows else coming
            at.fetches[j + 1] = Fetch(column.data + stored_row * column.stride, step)
            if j < layout.features and (layout.row_pitch or layout.half_pitch):
                at.fetches[j + 1].cursor += j * step // layout.features


cdef inline void add_slab(const PanelColumns* at, int64_t first, int vectors, const int32_t* codes,
                          int64_t count, int64_t known, int64_t pitch,
                          double* table) noexcept nogil:
    """Add two rows at a time. An odd row out is paired with one that adds nothing.

    The levels of the `known` rows are prefetched, if that is above zero.
    """
    cdef const double* values[SLAB]
    cdef vec shifts[SLAB_VECTORS]
    cdef vec even, odd, even_factor, odd_factor
    cdef Fetch* fetches = at.fetches + first
    cdef const double* factors = at.factors
    cdef double* own
    cdef double* other
    cdef int64_t i
    cdef int v
    memcpy(values, at.values + first, vectors * LANES * sizeof(double*))
    for v in range(vectors):
        shifts[v] = load(at.shifts + first + v * LANES)
    for i from 0 <= i < count by 2:
        if i + LEVELS_AHEAD + 1 < known:
            for v in range(2):
                own = table + codes[i + LEVELS_AHEAD + v] * pitch
                prefetch_soon(own)
                prefetch_soon(own + vectors * LANES - 1)
        own = table + codes[i] * pitch
        other = table + codes[min(i + 1, count - 1)] * pitch
        even_factor = splat(factors[i])
        odd_factor = splat(factors[i + 1])
        for v in range(vectors):
            fetch_next(fetches + v * LANES + (i >> 1 & LANES - 1))
            gather_columns(&values[v * LANES], i, &even, &odd)
            store(own + v * LANES, muladd(even_factor, even - shifts[v], load(own + v * LANES)))
            store(other + v * LANES, muladd(odd_factor, odd - shifts[v], load(other + v * LANES)))


cdef void add_panel(const LevelSums* job, const LevelBand* band, int64_t start, int64_t count,
                    const PanelColumns* at, double* table) noexcept nogil:
    """Add a panel to a table that begins at the band's lowest level."""
    cdef int64_t first, pitch = job.pitch, known = 0
    cdef const int32_t* codes = job.codes + start
    if not job.is_sorted and (band.high - band.low) * pitch > CACHED_TABLE:
        known = band.stop - start
    table = <double*>(<uintptr_t>table - band.low * pitch * sizeof(double))
    for first from 0 <= first < pitch by SLAB:
        if first + SLAB <= pitch:
            add_slab(at, first, SLAB_VECTORS, codes, count, known, pitch, table + first)
        elif first + LANES == pitch:
            add_slab(at, first, 1, codes, count, known, pitch, table + first)
        else:
            add_slab(at, first, 2, codes, count, known, pitch, table + first)


cdef inline void add_moments(const double* column, double centre, const double* factors,
                             int64_t length, double* seen) noexcept nogil:
    cdef vec totals[2]
    cdef vec squares[2]
    cdef vec value, term
    cdef int64_t i
    cdef int k
    for k in range(2):
        totals[k] = splat(0)
        squares[k] = splat(0)
    for i from 0 <= i < length by 2 * LANES:
        for k in range(2):
            value = load(column + i + k * LANES) - splat(centre)
            term = value * load(factors + i + k * LANES)
            totals[k] = totals[k] + term
            squares[k] = muladd(term, value, squares[k])
    seen[0] += lane_sum(totals[0] + totals[1])
    seen[1] += lane_sum(squares[0] + squares[1])


cdef inline double multiply_by_residuals(const LevelSums* job, const PanelColumns* at,
                                         int64_t length) noexcept nogil:
    """Turn the factors f into f·e, and return Σ f e²."""
    cdef vec residuals[COMBINED_VECTORS]
    cdef vec slope, shift, score, squares = splat(0)
    cdef const double* column
    cdef int64_t row, j
    cdef int k
    for row from 0 <= row < length by COMBINED_VECTORS * LANES:
        for k in range(COMBINED_VECTORS):
            residuals[k] = splat(job.combination[0])
        for j in range(1, job.layout.width + 1):
            slope = splat(job.combination[j])
            shift = splat(at.shifts[j])
            column = at.values[j] + row
            for k in range(COMBINED_VECTORS):
                residuals[k] = muladd(slope, load(column + k * LANES) - shift, residuals[k])
        for k in range(COMBINED_VECTORS):
            score = residuals[k] * load(at.factors + row + k * LANES)
            store(at.factors + row + k * LANES, score)
            squares = muladd(score, residuals[k], squares)
    return lane_sum(squares)


cdef void make_factors(const LevelSums* job, const LevelBand* band, int64_t start, int64_t count,
                       const PanelColumns* at) noexcept nogil:
    """Make the factors, which are zero past the last row."""
    cdef const Layout* layout = job.layout
    cdef int64_t j, length = round_up(count, COMBINED_VECTORS * LANES)
    if job.factors:
        memcpy(at.factors, job.factors + start, count * sizeof(double))
    elif layout.weights:
        read_column(layout.weights, start, count, 0, at.factors)
    else:
        fill(at.factors, count, 1)
    memset(at.factors + count, 0, (length - count) * sizeof(double))
    if job.centre:
        for j in range(layout.width):
            add_moments(at.values[j + 1], job.centre[j], at.factors, length, band.seen + 2 * j)
    if job.combination:
        band.seen[0] += multiply_by_residuals(job, at, length)
    if job.factors_out:
        memcpy(job.factors_out + start, at.factors, count * sizeof(double))


cdef void write_sorted_band(const LevelSums* job, int64_t b, const double* table) noexcept nogil:
    """Write the levels that no earlier band has, and keep the first level if one has it."""
    cdef const LevelBand* band = job.bands + b
    cdef int64_t level, j, width = job.layout.width + 1
    cdef int64_t first = job.bands[b - 1].high if b else 0
    if band.low < first:
        memcpy(band.table, table, width * sizeof(double))
    else:
        memset(job.out + first * width, 0, (band.low - first) * width * sizeof(double))
    for level in range(max(first, band.low), band.high):
        for j in range(width):
            job.out[level * width + j] = table[(level - band.low) * job.pitch + j]


cdef void sum_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef const LevelBand* band = job.bands + task
    cdef double* space = job.spaces + worker * job.space_size
    cdef double* panel = space + 4 * job.pitch + PITCH
    cdef PanelColumns at = PanelColumns(<const double**>space, space + job.pitch,
                                        <Fetch*>(space + 2 * job.pitch), panel - PITCH, panel)
    cdef double* table = panel + (job.layout.width + 1) * PITCH if job.is_sorted else band.table
    cdef int64_t start, count, j
    memset(table, 0, job.pitch * (band.high - band.low) * sizeof(double))
    fill(panel, PANEL_ROWS, 1)
    for j in range(job.pitch):  # Spare lanes repeat the column of ones.
        at.values[j] = panel
        at.shifts[j] = 0
        at.fetches[j] = no_fetch(panel)
    for start from band.start <= start < band.stop by PANEL_ROWS:
        count = min(<int64_t>PANEL_ROWS, band.stop - start)
        if count < PANEL_ROWS:
            memset(panel + PITCH, 0, job.layout.width * PITCH * sizeof(double))
        open_columns(job, start, count, &at)
        make_factors(job, band, start, count, &at)
        add_panel(job, band, start, count, &at, table)
        if job.watch.stopped(worker, PANEL_ROWS * job.pitch):
            return
    if job.is_sorted:
        write_sorted_band(job, task, table)


cdef void add_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelSums* job = <LevelSums*>context
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, job.levels)
    cdef int64_t b, level, j, width = job.layout.width + 1
    cdef const LevelBand* band
    cdef const double* sums
    memset(job.out + low * width, 0, (high - low) * width * sizeof(double))
    for b in range(job.n_bands):
        band = job.bands + b
        for level in range(max(low, band.low), min(high, band.high)):
            sums = band.table + (level - band.low) * job.pitch
            for j in range(width):
                job.out[level * width + j] += sums[j]


cdef void add_shared_levels(const LevelSums* job) noexcept nogil:
    cdef int64_t b, j, width = job.layout.width + 1, last = job.bands[job.n_bands - 1].high
    memset(job.out + last * width, 0, (job.levels - last) * width * sizeof(double))
    for b in range(1, job.n_bands):
        if job.bands[b].low < job.bands[b - 1].high:
            for j in range(width):
                job.out[job.bands[b].low * width + j] += job.bands[b].table[j]


cdef int sum_by_level(LevelSums* job, Call call, int threads) except -1:
    cdef int64_t b, size, longest = 0, seen_size = round_up(2 * job.layout.width + 1, LINE)
    call.share(job, span_band, job.n_bands, 2 * FIRST_BAND_ROWS, threads)
    job.is_sorted = bands_are_sorted(job)
    if not job.is_sorted:
        join_bands(job)
    size = job.pitch * (job.n_bands if job.is_sorted else spanned_levels(job))
    cdef double* table = call.scratch(size)
    cdef double* seen = call.scratch(job.n_bands * seen_size, True)
    for b in range(job.n_bands):
        job.bands[b].table = table
        job.bands[b].seen = seen + b * seen_size
        if job.is_sorted:
            longest = max(longest, job.bands[b].high - job.bands[b].low)
            table += job.pitch
        else:
            table += (job.bands[b].high - job.bands[b].low) * job.pitch
    job.space_size = round_up((job.layout.width + 2) * PITCH + (longest + 4) * job.pitch, LINE)
    job.spaces = call.scratch(min(threads, job.n_bands) * job.space_size)
    call.share(job, sum_band, job.n_bands, 4 * job.pitch * job.layout.rows // job.n_bands, threads)
    if job.is_sorted:
        add_shared_levels(job)
        return 0
    cdef int64_t tasks = ceil_div(job.levels, LEVELS_PER_TASK)
    return call.share(job, add_tables, tasks, 4 * size // tasks, threads)


def level_sums(BlockView view, const int32_t[::1] codes, const double[::1] factors,
               const double[::1] shift, const double[::1] combination, int threads,
               double[:, ::1] sums_out, double[:, ::1] moments_out, double[::1] factors_out):
    """Sum by level, where every code is a row of `sums_out`. Return Σ f e for a combination.

    `moments_out` takes a centre for each column, and the sums and the squares about it. It needs
    a shift of zero and no combination. Only `shift` and `sums_out` cannot be None.
    """
    cdef Call call = Call()
    cdef int64_t b, j, rows = view.layout.rows
    cdef vector[LevelBand] bands
    cdef LevelSums job
    cdef double residual_squares = 0
    for b from 0 <= b < rows by FIRST_BAND_ROWS:
        bands.push_back(LevelBand(b, min(b + FIRST_BAND_ROWS, rows), 0, 0, NULL, NULL))
    memset(&job, 0, sizeof(job))
    job.layout = &view.layout
    job.codes = &codes[0]
    job.shift = &shift[0]
    job.bands = bands.data()
    job.n_bands = bands.size()
    job.levels = sums_out.shape[0]
    job.pitch = round_up(view.layout.width + 1, LANES)
    job.out = &sums_out[0, 0]
    job.watch = &call.watch
    if factors is not None:
        job.factors = &factors[0]
    if factors_out is not None:
        job.factors_out = &factors_out[0]
    if combination is not None:
        job.combination = &combination[0]
    if moments_out is not None:
        choose_shift(job.layout, &moments_out[0, 0])
        job.centre = &moments_out[0, 0]
    sum_by_level(&job, call, threads)
    for b in range(job.n_bands):
        residual_squares += bands[b].seen[0]
        if job.centre:
            for j in range(2 * view.layout.width):
                moments_out[1 + j % 2, j // 2] += bands[b].seen[j]
    return residual_squares
