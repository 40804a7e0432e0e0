# G for a block that fits in one group. No tile reads its columns again, so they need no panel,
# and the weights need no roots.
#
# Needs: gram/products

cdef inline void narrow_tile(int width, bint weighted, const Operand* operands, int64_t length,
                             Lookahead* ahead, double* run, double* count_out) noexcept nogil:
    """Sum a narrow panel. The weights follow the other operands. A negative one gives NaN."""
    cdef vec totals[GROUP][GROUP]
    cdef vec values[GROUP]
    cdef Operand source[GROUP]
    cdef Fetch fetches[GROUP]
    cdef vec weight, term, count = splat(0)
    cdef int i, j, first = GROUP - width
    cdef int64_t row
    for j in range(GROUP):
        for i in range(GROUP):
            totals[j][i] = splat(0)
    for j in range(width + weighted):
        source[j] = operands[j]
        fetches[j] = next_fetch(ahead, 1, GROUP * GROUP)
    for row from 0 <= row < length by LANES:
        for j in range(width + weighted):
            fetch_next(&fetches[j])
        if weighted:
            weight = load(source[width].values + row)
            count = count + where_positive(weight, splat(1))
            totals[first - 1][first - 1] = totals[first - 1][first - 1] + (
                weight + where_positive(-weight, splat(NAN)))
        for i in range(width):
            term = values[i] = load(source[i].values + row) - splat(source[i].shift)
            if weighted:
                term = term * weight
            totals[first - 1][first + i] = totals[first - 1][first + i] + term
            for j in range(i + 1):
                totals[first + j][first + i] = muladd(term, values[j], totals[first + j][first + i])
    for j in range(GROUP):
        if j >= first - 1:
            add_sums(run + GROUP * j, totals[j][0], totals[j][1], totals[j][2], totals[j][3])
    if weighted:
        count_out[0] += lane_sum(count)


cdef inline void add_narrow_products(bint weighted, const GramJob* gram, int64_t start,
                                     int64_t count, Lookahead* ahead, double* panel,
                                     double* run) noexcept nogil:
    cdef const Layout* block = gram.read.block
    cdef int64_t j, length = round_up(count, LANES)
    cdef Operand operands[GROUP]
    cdef double shift
    if block.row_pitch:
        pack_features(block, start, count, gram.shift, panel,
                      next_fetch(ahead, ceil_div(block.features, 2), GROUP * GROUP))
    for j in range(block.width + weighted):
        operands[j] = Operand(panel + j * PITCH, 0)
        shift = gram.shift[j] if j < block.width else 0
        if block.row_pitch and j < block.features:
            pass
        elif count == length and is_plain(block.columns + j):
            operands[j] = Operand(<const double*>block.columns[j].data + start, shift)
        else:
            pack_column(block.columns + j, start, count, shift, panel + j * PITCH)
    if block.width == 1:
        narrow_tile(1, weighted, operands, length, ahead, run, run + gram.size)
    elif block.width == 2:
        narrow_tile(2, weighted, operands, length, ahead, run, run + gram.size)
    else:
        narrow_tile(3, weighted, operands, length, ahead, run, run + gram.size)
    if not weighted:
        run[entry(gram, gram.ones, gram.ones)] += count
        run[gram.size] += count
