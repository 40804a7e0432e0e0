# The bytes of a coming panel's rows, prefetched by loops that have arithmetic to do meanwhile.
#
# Each loop takes a share in proportion to its effort, counted in multiply-adds to a turn. A CPU
# drops prefetches that come in a burst, and then waits for those lines with nothing to do.
#
# Needs: runtime/call, rows/block

cdef enum:
    TURNS = PANEL_ROWS // LANES
    PACE_UNIT = 1 << 16
    LEAST_STEP = 16  # bytes

cdef struct Fetch:
    # A run of memory, and the bytes to advance in each turn of a loop.
    const char* cursor
    int64_t step

cdef struct Lookahead:
    const Layout* block
    int64_t start, count, next_column
    const char* cursor
    int64_t left
    # In bytes × PACE_UNIT to a turn: what a unit of effort should fetch, and what is now due.
    int64_t pace, due


cdef inline void fetch_next(Fetch* fetch) noexcept nogil:
    prefetch(fetch.cursor)
    fetch.cursor += fetch.step


cdef inline Fetch no_fetch(const void* cached) noexcept nogil:
    return Fetch(<const char*>cached, 0)


cdef inline int64_t pace_for(const Layout* block, int64_t effort) noexcept nogil:
    """Return the pace of prefetching.

    `effort` is that of all the loops of a panel. The pace has an eighth to spare.
    """
    cdef int64_t j, row_bytes = 0
    for j in range(block.width + (block.weights != NULL)):
        row_bytes += block.columns[j].itemsize
    return ceil_div(9 * PACE_UNIT // 8 * LANES * row_bytes, effort)


cdef inline Lookahead look_ahead(const Layout* block, int64_t start, int64_t count,
                                 int64_t pace) noexcept nogil:
    return Lookahead(block, start, count, 0 if count > 0 else block.width + 1, NULL, 0, pace, 0)


cdef bint advance_column(Lookahead* ahead) noexcept nogil:
    cdef const Layout* block = ahead.block
    cdef const Column* column
    cdef int64_t columns, first, count
    while ahead.next_column < block.width + (block.weights != NULL):
        column = block.columns + ahead.next_column
        columns = 1
        if ahead.next_column == 0 and (block.row_pitch or block.half_pitch):
            columns = block.features
        ahead.next_column += columns
        first = ahead.start
        count = ahead.count
        if column.rows:
            first = column.rows[ahead.start]
            count = column.rows[ahead.start + ahead.count - 1] + 1 - first
        # Reversed and sparsely strided columns are left to the hardware.
        if 0 < column.stride <= 2 * columns * column.itemsize and count <= 2 * ahead.count:
            ahead.cursor = column.data + first * column.stride
            ahead.left = count * column.stride
            return True
    return False


cdef inline Fetch next_fetch(Lookahead* ahead, int64_t loops, int64_t effort) noexcept nogil:
    """Return the next run, for so many loops over a panel's rows. It skips no cache line."""
    cdef Fetch fetch
    cdef int64_t step, turns = loops * TURNS
    ahead.due += ahead.pace * effort * loops
    if ahead.due < LEAST_STEP * PACE_UNIT * loops:
        return no_fetch(ahead)
    if ahead.left <= 0 and (ahead.next_column > ahead.block.width or not advance_column(ahead)):
        return no_fetch(ahead)
    step = min(ahead.due // (PACE_UNIT * loops), <int64_t>CACHE_LINE)
    if ahead.left <= turns * min(2 * step, <int64_t>CACHE_LINE):  # Leave no scrap of a column.
        step = ceil_div(ahead.left, turns)
    fetch = Fetch(ahead.cursor, step)
    ahead.cursor += turns * step
    ahead.left -= turns * step
    ahead.due -= PACE_UNIT * loops * step
    return fetch


cdef inline Fetch steady_fetch(Lookahead* ahead, int64_t turns, int64_t step) noexcept nogil:
    """Return the next run, for a short loop that takes so many bytes in each turn."""
    cdef Fetch fetch
    if ahead.left <= 0 and (ahead.next_column > ahead.block.width or not advance_column(ahead)):
        return no_fetch(ahead)
    fetch = Fetch(ahead.cursor, step)
    ahead.cursor += turns * step
    ahead.left -= turns * step
    return fetch
