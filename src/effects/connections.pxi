# How levels hang together through the cells that they share.
#
# Needs: runtime/call

def peel_singletons(list codes, const double[::1] counts, list rows_out):
    """Take away each cell that is a level's only row, until there is none.

    `counts` has each cell's rows, or is None for one. `rows_out` has zeros for each effect, and
    takes the rows that each level is left with.
    """
    cdef Call call = Call()
    cdef vector[const int32_t*] code
    cdef vector[int64_t*] rows, last
    cdef vector[int64_t] waiting, sizes
    cdef const int32_t[::1] code_view
    cdef int64_t[::1] rows_view
    for code_view, rows_view in zip(codes, rows_out):
        code.push_back(&code_view[0])
        rows.push_back(&rows_view[0])
        sizes.push_back(rows_view.shape[0])
        # The exclusive or of a level's cells is its last one, once the others have gone.
        last.push_back(<int64_t*>call.scratch(rows_view.shape[0], True))
    cdef int64_t cells = len(codes[0]), effects = len(codes), cell, k, level, other
    cdef bint are_rows = counts is None, has_singletons = False
    with nogil:
        for k in range(effects):
            for cell in range(cells):
                rows[k][code[k][cell]] += 1 if are_rows else <int64_t>counts[cell]
            for level in range(sizes[k]):
                if rows[k][level] == 1:
                    waiting.push_back(level * effects + k)
                    has_singletons = True
        if has_singletons:
            for k in range(effects):
                for cell in range(cells):
                    last[k][code[k][cell]] ^= cell
        while not waiting.empty():
            level = waiting.back() // effects
            k = waiting.back() % effects
            waiting.pop_back()
            if rows[k][level] != 1:
                continue
            cell = last[k][level]
            for other in range(effects):
                level = code[other][cell]
                rows[other][level] -= 1
                last[other][level] ^= cell
                if rows[other][level] == 1:
                    waiting.push_back(level * effects + other)


cdef inline int64_t root_of(int64_t* parents, int64_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def components(const int32_t[::1] first, const int32_t[::1] second, int64_t offset,
               int64_t[::1] roots_out):
    """Write, for the levels of two effects (the second from `offset` on), the least that each is
    connected to. Every level has a cell. Returns the count of components, and if that is 1 the
    roots mean nothing."""
    cdef Call call = Call()
    cdef int64_t cell, a, b, size = roots_out.shape[0] - offset, count = size
    # Every level has a cell, so the second effect's levels alone make the components.
    cdef int64_t* parents = &roots_out[offset]
    cdef int32_t* partners = <int32_t*>call.scratch(ceil_div(offset, 2), True)  # a level, plus 1
    cdef int64_t* least = <int64_t*>call.scratch(size)
    with nogil:
        for b in range(size):
            parents[b] = b
        for cell in range(first.shape[0]):
            if count == 1:
                break
            a = partners[first[cell]] - 1
            if a < 0:
                partners[first[cell]] = second[cell] + 1
            elif a != second[cell] and parents[a] != parents[second[cell]]:
                a = root_of(parents, a)
                b = root_of(parents, second[cell])
                parents[max(a, b)] = min(a, b)
                count -= a != b
        if count > 1:
            for b in range(size):
                parents[b] = parents[parents[b]]
                least[b] = offset + b
            for a in range(offset - 1, -1, -1):
                if partners[a]:
                    least[parents[partners[a] - 1]] = a
            for a in range(offset):
                roots_out[a] = least[parents[partners[a] - 1]] if partners[a] else a
                count += not partners[a]
            for b in range(size):
                parents[b] = least[parents[b]]
    return count
