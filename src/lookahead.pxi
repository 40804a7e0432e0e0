# The bytes of the next block of rows, prefetched by loops that have arithmetic to do meanwhile.

cdef struct Fetch:
    # A run of memory, and the bytes to advance in each turn of a loop.
    const char* cursor
    int64_t step

cdef struct Lookahead:
    const Layout* table
    int64_t start, count, next_column
    const char* cursor
    int64_t left


cdef inline void fetch_next(Fetch* fetch) noexcept nogil:
    prefetch(fetch.cursor)
    fetch.cursor += fetch.step


cdef inline Fetch no_fetch(const void* cached) noexcept nogil:
    return Fetch(<const char*>cached, 0)


cdef inline Lookahead look_ahead(const Layout* table, int64_t start, int64_t count) noexcept nogil:
    return Lookahead(table, start, count, 0 if count > 0 else table.width + 1, NULL, 0)


cdef bint advance_column(Lookahead* ahead) noexcept nogil:
    cdef const Layout* table = ahead.table
    cdef const Column* column
    cdef int64_t columns
    while ahead.next_column < table.width + (table.weights != NULL):
        column = table.columns + ahead.next_column
        columns = table.features if table.row_pitch and ahead.next_column == 0 else 1
        ahead.next_column += columns
        # Reversed and sparsely strided columns are left to the hardware.
        if 0 < column.stride <= 2 * columns * column.itemsize:
            ahead.cursor = column.data + ahead.start * column.stride
            ahead.left = ahead.count * column.stride
            return True
    return False


cdef inline Fetch next_fetch(Lookahead* ahead, int64_t turns, int64_t step) noexcept nogil:
    """The next run, for a loop of so many turns. It advances by `step` at most."""
    cdef Fetch fetch
    if ahead.left <= 0 and (ahead.next_column > ahead.table.width or not advance_column(ahead)):
        return no_fetch(ahead)
    fetch = Fetch(ahead.cursor, step if ahead.left >= turns * step else ceil_div(ahead.left, turns))
    ahead.cursor += turns * step
    ahead.left -= turns * step
    return fetch
