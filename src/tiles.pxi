# Register tiles of dot products. A group is four columns `pitch` apart, and a tile gives
# sums[4·j + i] += group[i] · other[j], over `length` rows, a multiple of LANES.

cdef enum:
    GROUP = 4
    # GROUP × TILE sums, TILE operands and one more must fit in the registers.
    TILE = 3 * REGISTERS // 16
    # Repeated rows repeat their rounding errors, which must not pile up in a low part for long.
    FOLD_STEPS = 4


cdef struct Fetch:
    # Two runs of memory to prefetch during a tile, and the bytes to advance for each vector.
    const char* first
    const char* second
    int64_t first_step, second_step


cdef inline void fetch_next(Fetch* fetch) noexcept nogil:
    prefetch(fetch.first)
    prefetch(fetch.second)
    fetch.first += fetch.first_step
    fetch.second += fetch.second_step


cdef inline Fetch plan_fetch(Lookahead* ahead, int64_t run_size) noexcept nogil:
    cdef Fetch fetch
    cdef int64_t size
    fetch.first = next_run(ahead, run_size, &size)
    fetch.first_step = size // (BLOCK_ROWS // LANES)
    fetch.second = next_run(ahead, run_size, &size)
    fetch.second_step = size // (BLOCK_ROWS // LANES)
    return fetch


cdef inline Fetch no_fetch(const void* cached) noexcept nogil:
    cdef Fetch fetch
    fetch.first = fetch.second = <const char*>cached
    fetch.first_step = fetch.second_step = 0
    return fetch


cdef inline void fixed_tile(int others, const double* group, const double* other, int64_t pitch,
                            int64_t length, Fetch fetch, double* sums) noexcept nogil:
    cdef vec totals[TILE][GROUP]
    cdef vec right[TILE]
    cdef vec left
    cdef int i, j
    cdef const double* end = group + length
    for j in range(others):
        for i in range(GROUP):
            totals[j][i] = splat(0)
    while group != end:
        fetch_next(&fetch)
        for j in range(others):
            right[j] = load(other + j * pitch)
        for i in range(GROUP):
            left = load(group + i * pitch)
            for j in range(others):
                totals[j][i] = muladd(left, right[j], totals[j][i])
        group += LANES
        other += LANES
    for j in range(others):
        add_sums(sums + GROUP * j, totals[j][0], totals[j][1], totals[j][2], totals[j][3])


cdef inline int tile_width(int64_t others) noexcept nogil:
    """How many of the `others` columns the next tile takes. A lone one would stall the FMAs."""
    if others >= TILE and others != TILE + 1:
        return TILE
    if others > 3:
        return 3 if others > 4 else 2
    return others


cdef void tile(int others, const double* group, const double* other, int64_t pitch, int64_t length,
               const Fetch* fetch, double* sums) noexcept nogil:
    """float64 sums, for a count of `others` that tile_width gave."""
    if others == TILE:
        fixed_tile(TILE, group, other, pitch, length, fetch[0], sums)
    elif others == 1:
        fixed_tile(1, group, other, pitch, length, fetch[0], sums)
    elif others == 2:
        fixed_tile(2, group, other, pitch, length, fetch[0], sums)
    else:
        fixed_tile(3, group, other, pitch, length, fetch[0], sums)


cdef void diagonal_tile(const double* group, int64_t pitch, int64_t length, Fetch fetch,
                        double* sums) noexcept nogil:
    """A group against itself, for j ≤ i alone."""
    cdef vec totals[GROUP][GROUP]
    cdef vec values[GROUP]
    cdef int i, j
    cdef int64_t row
    for j in range(GROUP):
        for i in range(GROUP):
            totals[j][i] = splat(0)
    for row from 0 <= row < length by LANES:
        fetch_next(&fetch)
        for i in range(GROUP):
            values[i] = load(group + i * pitch + row)
            for j in range(i + 1):
                totals[j][i] = muladd(values[i], values[j], totals[j][i])
    for j in range(GROUP):
        add_sums(sums + GROUP * j, totals[j][0], totals[j][1], totals[j][2], totals[j][3])


cdef void precise_tile(Pairs group, Pairs other, const double* group_norms,
                       const double* other_norms, int64_t pitch, int64_t length, Fetch fetch,
                       Pairs sums) noexcept nogil:
    """Double-double sums against one other column. The norms are by lane, LANES to a column.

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
        totals[i], errors[i] = scale * load(group_norms + i * LANES), splat(0)
    for row from 0 <= row < length by LANES:
        fetch_next(&fetch)
        right = get_vec(other, row)
        for i in range(GROUP):
            left = load(group.hi + i * pitch + row)
            step = biased_step(totals[i], left, right.hi)
            totals[i] = step.hi
            errors[i] = errors[i] + muladd(
                left, right.lo, muladd(load(group.lo + i * pitch + row), right.hi, step.lo))
        if row % (FOLD_STEPS * LANES) == (FOLD_STEPS - 1) * LANES:
            for i in range(GROUP):
                left = totals[i] + errors[i]
                totals[i], errors[i] = left, errors[i] - (left - totals[i])
    for i in range(GROUP):
        step = twofold_vec(totals[i] - scale * load(group_norms + i * LANES), errors[i])
        put(sums, i, get(sums, i) + twofold_sum(step))
