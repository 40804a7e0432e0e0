# The tables into which rows are summed by level, and how they are added up.
#
# The rows are cut into pieces, and those are joined into bands, by their shape and codes alone.
# Each band sums in float64 into a table of its own, which spans only the codes that it has, and the
# tables are added in order. If the codes are sorted, pieces share only a first level, and each
# writes the rest of its table straight out. Few levels get a table for each piece too, which keeps
# their sums short.
#
# Needs: runtime/call

cdef enum:
    PIECE_ROWS = 8192  # As in fastreg/_backends/groupings.py, with FEW_LEVELS.
    FEW_LEVELS = 256
    MOST_LEVEL_BANDS = 256
    LEVELS_PER_TASK = 1024

cdef struct Span:
    int64_t low, high  # the codes of some rows
    double* table

cdef struct LevelTarget:
    const int32_t* codes
    int64_t rows, levels, width, pitch, n_pieces, n_bands
    Span* pieces
    Span* bands
    bint is_sorted
    int64_t piece_size  # of a piece's own table, or 0 if it has none
    double* out  # Its rows have the sum of the ones first.


cdef void span_piece(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const LevelTarget* target = <LevelTarget*>context
    cdef const int32_t* codes = target.codes + task * PIECE_ROWS
    cdef int32_t low = codes[0], high = low
    cdef int64_t i
    for i in range(min(<int64_t>PIECE_ROWS, target.rows - task * PIECE_ROWS)):
        low = min(low, codes[i])
        high = max(high, codes[i])
    target.pieces[task] = Span(low, high + 1, NULL)


cdef int span_pieces(LevelTarget* target, Call call, int threads) except -1:
    cdef int64_t p, longest = 0
    cdef Span* pieces = <Span*>call.scratch(3 * target.n_pieces)
    target.pieces = pieces
    target.bands = <Span*>call.scratch(3 * MOST_LEVEL_BANDS)
    target.is_sorted = target.levels > FEW_LEVELS
    if not target.is_sorted:
        for p in range(target.n_pieces):
            pieces[p] = Span(0, target.levels, NULL)
        target.piece_size = target.levels * target.pitch
        return 0
    call.share(target, span_piece, target.n_pieces, 2 * PIECE_ROWS, threads)
    for p in range(target.n_pieces):
        longest = max(longest, pieces[p].high - pieces[p].low)
        if longest > PIECE_ROWS or (p and pieces[p].low < pieces[p - 1].high - 1):
            target.is_sorted = False
    target.piece_size = longest * target.pitch if target.is_sorted else 0
    return 0


cdef inline int64_t first_piece(const LevelTarget* target, int64_t band) noexcept nogil:
    return band * target.n_pieces // target.n_bands


cdef bint join_pieces(LevelTarget* target, int64_t n_bands) noexcept nogil:
    """Return whether so many tables are small beside the rows. The last few are worth more."""
    cdef int64_t b, p, spanned = 0
    cdef int64_t rows_per_level = 2 if n_bands <= 2 else 8 if n_bands <= 8 else 48
    cdef Span* band
    target.n_bands = n_bands
    if target.is_sorted:
        return True
    for b in range(n_bands):
        band = target.bands + b
        band[0] = target.pieces[first_piece(target, b)]
        for p in range(first_piece(target, b), first_piece(target, b + 1)):
            band.low = min(band.low, target.pieces[p].low)
            band.high = max(band.high, target.pieces[p].high)
        spanned += band.high - band.low
    return spanned <= 9 * target.levels // 8 + target.rows // rows_per_level


cdef int plan_bands(LevelTarget* targets, int64_t count, Call call, int threads) except -1:
    """Give every target the same bands, whose count is a power of two, and their tables."""
    cdef int64_t k, b, size, n_bands = 1
    cdef double* table
    cdef LevelTarget* target
    while 2 * n_bands <= min(targets.n_pieces, <int64_t>MOST_LEVEL_BANDS):
        n_bands *= 2
    for k in range(count):
        span_pieces(targets + k, call, threads)
        while not join_pieces(targets + k, n_bands):
            n_bands //= 2
    for k in range(count):
        target = targets + k
        join_pieces(target, n_bands)
        if target.is_sorted:
            table = call.scratch(target.n_pieces * target.pitch)
            for b in range(target.n_pieces):
                target.pieces[b].table = table + b * target.pitch
            continue
        size = 0
        for b in range(n_bands):
            size += (target.bands[b].high - target.bands[b].low) * target.pitch
        table = call.scratch(size)
        for b in range(n_bands):
            target.bands[b].table = table
            table += (target.bands[b].high - target.bands[b].low) * target.pitch
    return 0


cdef inline void clear_table(const LevelTarget* target, Span span, double* table) noexcept nogil:
    memset(table, 0, (span.high - span.low) * target.pitch * sizeof(double))


cdef inline void add_level(const double* sums, int64_t width, double* out) noexcept nogil:
    cdef int64_t j
    out[0] += sums[width]
    for j in range(width):
        out[j + 1] += sums[j]


cdef inline void write_levels(const double* table, int64_t levels, int64_t width, int64_t pitch,
                              double* out) noexcept nogil:
    """Write whole vectors, but for the last levels. Each overruns into the level after it."""
    cdef int64_t level, j, whole = max(levels - LANES, <int64_t>0)
    for level in range(whole):
        out[0] = table[width]
        for j from 0 <= j < width by LANES:
            store(out + 1 + j, load(table + j))
        table += pitch
        out += width + 1
    memset(out, 0, (levels - whole) * (width + 1) * sizeof(double))
    for level in range(levels - whole):
        add_level(table + level * pitch, width, out + level * (width + 1))


cdef void close_piece(const LevelTarget* target, int64_t band, int64_t p,
                      const double* table) noexcept nogil:
    """Write the levels that no earlier piece has, and keep the first level if one has it."""
    cdef Span piece = target.pieces[p]
    cdef int64_t i, first = target.pieces[p - 1].high if p else 0, size = target.width + 1
    cdef double* sums = target.bands[band].table
    if not target.is_sorted:
        for i in range(target.piece_size):
            sums[i] += table[i]
        return
    if piece.low < first:
        memcpy(piece.table, table, target.pitch * sizeof(double))
    else:
        memset(target.out + first * size, 0, (piece.low - first) * size * sizeof(double))
        first = piece.low
    write_levels(table + (first - piece.low) * target.pitch, piece.high - first, target.width,
                 target.pitch, target.out + first * size)


cdef void add_tables(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef LevelTarget target = (<LevelTarget*>context)[0]  # A copy, which no store can alias.
    cdef int64_t low = task * LEVELS_PER_TASK, high = min(low + LEVELS_PER_TASK, target.levels)
    cdef int64_t b, level, size = target.width + 1
    cdef Span band
    memset(target.out + low * size, 0, (high - low) * size * sizeof(double))
    for b in range(target.n_bands):
        band = target.bands[b]
        for level in range(max(low, band.low), min(high, band.high)):
            add_level(band.table + (level - band.low) * target.pitch, target.width,
                      target.out + level * size)


cdef int close_target(LevelTarget* target, Call call, int threads) except -1:
    cdef int64_t p, size = target.width + 1, last = target.pieces[target.n_pieces - 1].high
    if not target.is_sorted:
        return call.share(target, add_tables, ceil_div(target.levels, LEVELS_PER_TASK),
                          4 * target.n_bands * target.pitch * LEVELS_PER_TASK, threads)
    memset(target.out + last * size, 0, (target.levels - last) * size * sizeof(double))
    for p in range(1, target.n_pieces):
        if target.pieces[p].low < target.pieces[p - 1].high:
            add_level(target.pieces[p].table, target.width,
                      target.out + target.pieces[p].low * size)
    return 0
