# The normal equation C β = c where it is well conditioned: C is scaled to a unit diagonal and
# factored in float64, and β is refined against the double-double moments.
#
# Needs: simd/vectors, gram/tiles, gram/sums

cdef enum:
    # Rows of the factor that stay in cache while the earlier ones pass by.
    FACTOR_ROWS = 48
    INVERSE_ITERATIONS = 4
    MAX_REFINEMENTS = 8

cdef struct Factor:
    int64_t size, pitch
    double* lower  # zero above the diagonal, as the tiles need
    double* scale  # 1 / √Cⱼⱼ, or 0 for a constant column, which is left out
    double* reciprocal  # of the factor's diagonal
    Watch* watch


cdef bint finish_group(Factor* factor, const Sums* sums, int64_t row, int64_t group,
                       const double* products) noexcept nogil:
    """Four entries of a row, given their dot products over the columns before `group`."""
    cdef double* lower = factor.lower + row * factor.pitch
    cdef double value
    cdef int64_t j, k
    for j in range(group, min(group + GROUP, row + 1)):
        value = sums.cross.hi[row * factor.size + j] * factor.scale[row] * factor.scale[j]
        value = (1 if j == row else value) - products[j - group]
        for k in range(group, j):
            value -= lower[k] * factor.lower[j * factor.pitch + k]
        if j < row:
            lower[j] = value * factor.reciprocal[j]
        elif value > DBL_EPSILON:
            lower[j] = sqrt(value)
            factor.reciprocal[j] = 1 / lower[j]
        else:
            return False
    return True


cdef bint factorise(Factor* factor, const Sums* sums) noexcept nogil:
    cdef double products[GROUP * FACTOR_ROWS]
    cdef Fetch fetch = no_fetch(products)
    cdef int64_t band, stop, group, first, row, pitch = factor.pitch
    cdef int others
    for band from 0 <= band < factor.size by FACTOR_ROWS:
        stop = min(band + FACTOR_ROWS, factor.size)
        for group from 0 <= group < stop by GROUP:
            row = first = max(band, group)
            memset(products, 0, GROUP * (stop - first) * sizeof(double))
            while group and row < stop:
                others = tile_width(stop - row)
                tile(others, factor.lower + group * pitch, factor.lower + row * pitch, pitch,
                     round_up(group, LANES), fetch, fetch, &products[GROUP * (row - first)])
                row += others
            for row in range(first, stop):
                if not finish_group(factor, sums, row, group, &products[GROUP * (row - first)]):
                    return False
            if factor.watch.stopped(0, FACTOR_ROWS * group):
                return False
    return True


cdef void substitute(const Factor* factor, double* values) noexcept nogil:
    """values = (L Lᵀ)⁻¹ values."""
    cdef int64_t i
    for i in range(factor.size):
        values[i] = (values[i] - dot(factor.lower + i * factor.pitch, values, i)) * (
            factor.reciprocal[i])
    for i in range(factor.size - 1, -1, -1):
        values[i] *= factor.reciprocal[i]
        subtract_multiple(values, values[i], factor.lower + i * factor.pitch, i)


cdef double smallest_eigenvalue(const Factor* factor, double* vector) noexcept nogil:
    """By inverse iteration. It errs on the high side, by a small factor."""
    cdef int64_t i, n = factor.size
    cdef double estimate = 1
    for i in range(n):
        vector[i] = patternless(i)
    for _ in range(INVERSE_ITERATIONS if n else 0):
        if factor.watch.stopped(0, n * n):
            return 0
        substitute(factor, vector)
        estimate = 1 / sqrt(dot(vector, vector, n))
        for i in range(n):
            vector[i] *= estimate
    for i in range(n):
        estimate = min(estimate, 1 / (factor.reciprocal[i] * factor.reciprocal[i]))
    return estimate


cdef double solve_target(const Factor* factor, const Sums* sums, int64_t target, Pairs slopes,
                         Pairs residual, double* change) noexcept nogil:
    """Fill `slopes`, and return the residual sum of squares."""
    cdef int64_t j, step, n = factor.size
    cdef Pairs right = offset(sums.cross, (n + target) * n)
    cdef double size, first_size = 0, last_size = 0
    cdef dd explained = widen(0)
    for j in range(n):
        put(slopes, j, widen(0))
        put(residual, j, get(right, j))
    for step in range(MAX_REFINEMENTS):
        if factor.watch.stopped(0, 16 * n * n):
            return 0
        if step:
            explained = twofold_dot(right, slopes, n)
            for j in range(n):
                put(residual, j, get(right, j) - twofold_dot(offset(sums.cross, j * n), slopes, n))
        for j in range(n):
            change[j] = residual.hi[j] * factor.scale[j]
        substitute(factor, change)
        size = sqrt(dot(change, change, n))
        for j in range(n):
            put(slopes, j, get(slopes, j) + widen(change[j] * factor.scale[j]))
        if not step:
            first_size = size
        elif size == 0 or size / last_size * size <= 1e-26 * first_size:
            break  # Each change shrinks by a like ratio, so the next would be lost.
        last_size = size
    return (get(sums.squares, n + target) - explained - twofold_dot(residual, slopes, n)).hi


def quick_solve(sums_in, double[:, ::1] theta_out, double[::1] rss_out):
    """Returns the smallest eigenvalue of the scaled matrix, or 0 if it could not be factored."""
    cdef Call call = Call()
    cdef Sums sums = view_sums(sums_in)
    cdef int64_t j, target, n = sums.features
    cdef Pairs slopes = new_pairs(call, n), residual = new_pairs(call, n)
    cdef double* change = call.scratch(3 * n)
    cdef double smallest = 0
    cdef Factor factor
    factor.size, factor.pitch = n, round_up(n, 2 * LINE) + LINE
    factor.lower = call.scratch(round_up(n, GROUP) * factor.pitch, True)
    factor.scale, factor.reciprocal, factor.watch = change + n, change + 2 * n, &call.watch
    with nogil:
        for j in range(n):
            factor.scale[j] = 1 / sqrt(sums.squares.hi[j]) if sums.squares.hi[j] > 0 else 0
        if factorise(&factor, &sums):
            smallest = smallest_eigenvalue(&factor, change)
            for target in range(sums.width - n):
                if call.watch.stopped(0, 0):
                    break
                rss_out[target] = solve_target(&factor, &sums, target, slopes, residual, change)
                theta_out[target, 0] = (
                    get(sums.mean, n + target) - twofold_dot(sums.mean, slopes, n)).hi
                memcpy(&theta_out[target, 1], slopes.hi, n * sizeof(double))
    call.raise_if_interrupted()
    return smallest
