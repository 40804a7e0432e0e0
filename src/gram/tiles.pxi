# Register tiles of dot products. A group is four columns `pitch` apart, and a tile gives
# sums[4·j + i] += group[i] · other[j], over `length` rows, a multiple of LANES.
#
# Needs: simd/twofold, rows/lookahead, rows/panel

cdef enum:
    GROUP = 4
    # GROUP × TILE sums, TILE operands and one more must fit in the registers.
    TILE = 3 * REGISTERS // 16
    # An outer-product tile has this many sums of two vectors.
    TILE_HEIGHT = 2 * TILE
    # Columns whose two vectors stay in L1 while every such tile passes by. It is whole tiles.
    TILE_DEPTH = 120
    # Repeated rows repeat their rounding errors, which must not pile up in a low part for long.
    FOLD_STEPS = 4


cdef struct Operand:
    # A column that is still to be shifted.
    const double* values
    double shift


cdef inline void fixed_tile(int others, bint fetches_twice, const double* group,
                            const double* other, int64_t pitch, int64_t length, Fetch first,
                            Fetch second, double* sums) noexcept nogil:
    cdef vec totals[TILE][GROUP]
    cdef vec right[TILE]
    cdef vec left
    cdef int i, j
    cdef const double* end = group + length
    for j from 0 <= j < GROUP * others by LINE:
        prefetch(sums + j)
    for j in range(others):
        for i in range(GROUP):
            totals[j][i] = splat(0)
    while True:
        fetch_next(&first)
        if fetches_twice:
            fetch_next(&second)
        for j in range(others):
            right[j] = load(other + j * pitch)
        for i in range(GROUP):
            left = in_register(load(group + i * pitch))
            for j in range(others):
                totals[j][i] = muladd(left, right[j], totals[j][i])
        group += LANES
        other += LANES
        if group == end:
            break
    add_sums(sums, totals[0][0], totals[0][1], totals[0][2], totals[0][3])
    for j in range(1, others):
        add_sums(sums + GROUP * j, totals[j][0], totals[j][1], totals[j][2], totals[j][3])


cdef inline int tile_width(int64_t others) noexcept nogil:
    """Return how many of the `others` columns the next tile takes.

    A lone one would stall the FMAs.
    """
    if TILE > 4 and (others == 4 or TILE < others <= TILE + 2):
        return 4
    if others >= TILE and others != TILE + 1:
        return TILE
    if others > 3:
        return 3 if others > 4 else 2
    return others


cdef inline void tile(int others, const double* group, const double* other, int64_t pitch,
                      int64_t length, Fetch first, Fetch second, double* sums) noexcept nogil:
    """Add float64 sums, for a count of `others` that tile_width gave.

    Only tiles of over three others are long enough to need the second run of prefetches.
    """
    if others == TILE and (TILE == 3 or not second.step):
        fixed_tile(TILE, False, group, other, pitch, length, first, second, sums)
    elif others == TILE:
        fixed_tile(TILE, True, group, other, pitch, length, first, second, sums)
    elif TILE > 4 and others == 4:
        fixed_tile(4, True, group, other, pitch, length, first, second, sums)
    elif others == 1:
        fixed_tile(1, False, group, other, pitch, length, first, second, sums)
    elif others == 2:
        fixed_tile(2, False, group, other, pitch, length, first, second, sums)
    else:
        fixed_tile(3, False, group, other, pitch, length, first, second, sums)


cdef inline void diagonal_tile(bint packs, bint scales, const Operand* operands,
                               const double* roots, double* group, int64_t length, Fetch first,
                               Fetch second, double* sums) noexcept nogil:
    """Multiply a group of the panel against itself, for j ≤ i alone.

    If it `packs`, it fills the group from the operands as it goes, and may scale them by `roots`.
    """
    cdef vec totals[GROUP][GROUP]
    cdef vec values[GROUP]
    cdef vec shifts[GROUP]
    cdef const double* sources[GROUP]
    cdef int i, j
    cdef int64_t row = 0
    for j in range(GROUP):
        sources[j] = operands[j].values if packs else group + j * PITCH
        shifts[j] = splat(operands[j].shift if packs else 0)
        for i in range(GROUP):
            totals[j][i] = splat(0)
    while True:
        fetch_next(&first)
        fetch_next(&second)
        for i in range(GROUP):
            values[i] = load(sources[i] + row)
            if packs:
                values[i] = values[i] - shifts[i]
                if scales:
                    values[i] = values[i] * load(roots + row)
                store(group + i * PITCH + row, values[i])
            values[i] = in_register(values[i])
            for j in range(i + 1):
                totals[j][i] = muladd(values[i], values[j], totals[j][i])
        row += LANES
        if row == length:
            break
    for j in range(GROUP):
        add_sums(sums + GROUP * j, totals[j][0], totals[j][1], totals[j][2], totals[j][3])


cdef inline void outer_tile(const double* factors, const double* values, int64_t depth,
                            double* out) noexcept nogil:
    """Add combinations of `depth` columns of a panel to TILE_HEIGHT others, for two vectors."""
    cdef vec totals[TILE_HEIGHT][2]
    cdef vec first, second, factor
    cdef int i
    for i in range(TILE_HEIGHT):
        totals[i][0] = load(out + i * PITCH)
        totals[i][1] = load(out + i * PITCH + LANES)
    for _ in range(depth):
        first = load(values)
        second = load(values + LANES)
        for i in range(TILE_HEIGHT):
            factor = in_register(splat(factors[i]))
            totals[i][0] = muladd(factor, first, totals[i][0])
            totals[i][1] = muladd(factor, second, totals[i][1])
        values += PITCH
        factors += TILE_HEIGHT
    for i in range(TILE_HEIGHT):
        store(out + i * PITCH, totals[i][0])
        store(out + i * PITCH + LANES, totals[i][1])


cdef void precise_tile(Pairs group, Pairs other, const double* group_norms,
                       const double* other_norms, int64_t length, Fetch fetch,
                       Pairs sums) noexcept nogil:
    """Add double-double sums against one other column. The norms are by lane, LANES to a column.

    Each total starts at 3‖a‖‖b‖. By Cauchy–Schwarz it then stays within a factor of two of any
    earlier value, so its steps, and the removal of that bias, are exact.
    """
    cdef vec totals[GROUP]
    cdef vec errors[GROUP]
    cdef vec left, scale = splat(3.125) * load(other_norms)  # Over 3, for the norms' rounding.
    cdef ddvec right, step
    cdef int i
    cdef int64_t row
    for i in range(GROUP):
        totals[i] = scale * load(group_norms + i * LANES)
        errors[i] = splat(0)
    for row from 0 <= row < length by LANES:
        fetch_next(&fetch)
        right = get_vec(other, row)
        for i in range(GROUP):
            left = load(group.hi + i * PITCH + row)
            step = biased_step(totals[i], left, right.hi)
            totals[i] = step.hi
            errors[i] = errors[i] + muladd(
                left, right.lo, muladd(load(group.lo + i * PITCH + row), right.hi, step.lo))
        if row % (FOLD_STEPS * LANES) == (FOLD_STEPS - 1) * LANES:
            for i in range(GROUP):
                left = totals[i] + errors[i]
                totals[i], errors[i] = left, errors[i] - (left - totals[i])
    for i in range(GROUP):
        step = twofold_vec(totals[i] - scale * load(group_norms + i * LANES), errors[i])
        put(sums, i, get(sums, i) + twofold_sum(step))
