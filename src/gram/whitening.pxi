# zⱼ = xⱼ − Σ Lⱼₖ zₖ over k < j, for the features of a panel and in float64. If L is the unit
# triangle of their sums, the new columns are nearly orthogonal, and their sums lose nothing.
#
# Needs: gram/tiles

cdef const double* pack_triangle(Call call, const double[:, :] lower) except NULL:
    """Return −L below its diagonal: by tile of rows, then by column, and then by row."""
    cdef int64_t j, k, n = lower.shape[0]
    cdef double* packed = call.scratch(round_up(n, TILE_HEIGHT) * n, True)
    for j in range(n):
        for k in range(j):
            packed[(j - j % TILE_HEIGHT) * n + k * TILE_HEIGHT + j % TILE_HEIGHT] = -lower[j, k]
    return packed


cdef inline void finish_tile(int64_t count, const double* factors, double* columns) noexcept nogil:
    """Substitute within a tile's own columns."""
    cdef vec first, second, factor
    cdef int64_t j, k
    for j in range(1, count):
        first = load(columns + j * PITCH)
        second = load(columns + j * PITCH + LANES)
        for k in range(j):
            factor = splat(factors[k * TILE_HEIGHT + j])
            first = muladd(factor, load(columns + k * PITCH), first)
            second = muladd(factor, load(columns + k * PITCH + LANES), second)
        store(columns + j * PITCH, first)
        store(columns + j * PITCH + LANES, second)


cdef void whiten_panel(const double* triangle, int64_t n, int64_t length,
                       double* panel) noexcept nogil:
    """A tile may add zeros to columns past the features, and to the spare line of each."""
    cdef int64_t band, stop, row, j
    cdef const double* factors
    for band from 0 <= band < n by TILE_DEPTH:
        stop = min(band + TILE_DEPTH, n)
        for row from 0 <= row < length by 2 * LANES:
            for j from band <= j < n by TILE_HEIGHT:
                factors = triangle + j * n
                outer_tile(factors + band * TILE_HEIGHT, panel + band * PITCH + row,
                           min(j, stop) - band, panel + j * PITCH + row)
                if j + TILE_HEIGHT <= stop:
                    finish_tile(TILE_HEIGHT, factors + j * TILE_HEIGHT, panel + j * PITCH + row)
                elif j < stop:
                    finish_tile(stop - j, factors + j * TILE_HEIGHT, panel + j * PITCH + row)
