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
    connected to. Returns the count of components."""
    cdef int64_t cell, a, b, count = roots_out.shape[0]
    cdef int64_t* parents = &roots_out[0]
    with nogil:
        for a in range(count):
            parents[a] = a
        for cell in range(first.shape[0]):
            if not cell or first[cell] != first[cell - 1]:
                a = root_of(parents, first[cell])
            b = parents[offset + second[cell]]
            if a != b:
                b = root_of(parents, offset + second[cell])
            if a != b:
                parents[max(a, b)] = min(a, b)
                a = min(a, b)
                count -= 1
                if count == 1:
                    break
        for a in range(roots_out.shape[0]):
            parents[a] = parents[parents[a]]
    return count
