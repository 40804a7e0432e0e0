# A Cholesky factor L that gains and loses rows, in float64 or in double-double.
#
# Needs: simd/vectors, simd/twofold

cdef enum:
    # Rows that are rotated together, since each one's rotations wait on one another.
    ROTATED_ROWS = 8

cdef struct Triangle:
    int64_t size, pitch
    bint precise
    Pairs lower  # The low parts are used only if `precise`, but for those of `reciprocal`.
    Pairs reciprocal  # of the diagonal


cdef inline Pairs triangle_row(const Triangle* factor, int64_t i) noexcept nogil:
    return offset(factor.lower, i * factor.pitch)


cdef void solve_lower(const Triangle* factor, Pairs values) noexcept nogil:
    """values = L⁻¹ values."""
    cdef int64_t i
    for i in range(factor.size):
        if factor.precise:
            put(values, i, (get(values, i) - twofold_dot(triangle_row(factor, i), values, i))
                * get(factor.reciprocal, i))
        else:
            values.hi[i] -= dot(triangle_row(factor, i).hi, values.hi, i)
            put(values, i, widen(values.hi[i] * factor.reciprocal.hi[i]))


cdef void solve_upper(const Triangle* factor, Pairs values) noexcept nogil:
    """values = L⁻ᵀ values."""
    cdef int64_t i
    for i in range(factor.size - 1, -1, -1):
        if factor.precise:
            put(values, i, get(values, i) * get(factor.reciprocal, i))
            twofold_subtract_multiple(values, get(values, i), triangle_row(factor, i), i)
        else:
            values.hi[i] *= factor.reciprocal.hi[i]
            subtract_multiple(values.hi, values.hi[i], triangle_row(factor, i).hi, i)


cdef dd reduce_row(const Triangle* factor, Pairs row, dd diagonal) noexcept nogil:
    """Turn a new row of the matrix into that of L, and return its pivot."""
    solve_lower(factor, row)
    if factor.precise:
        return diagonal - twofold_dot(row, row, factor.size)
    return widen(diagonal.hi - dot(row.hi, row.hi, factor.size))


cdef void append_row(Triangle* factor, Pairs row, dd pivot) noexcept nogil:
    cdef int64_t last = factor.size
    cdef Pairs new = triangle_row(factor, last)
    cdef dd diagonal = twofold_sqrt(pivot)
    memcpy(new.hi, row.hi, last * sizeof(double))
    new.hi[last] = diagonal.hi
    if factor.precise:
        memcpy(new.lo, row.lo, last * sizeof(double))
        new.lo[last] = diagonal.lo
    put(factor.reciprocal, last, widen(1) / diagonal)
    factor.size += 1


cdef void remove_row(Triangle* factor, int64_t gone, double* spare) noexcept nogil:
    """Remove a row from a float64 factor by Givens rotations. `spare` has room for two rows."""
    cdef double* cosines = spare
    cdef double* sines = spare + factor.pitch
    cdef double* rows[ROTATED_ROWS]
    cdef double carried[ROTATED_ROWS]
    cdef double value, radius
    cdef int64_t first, count, j, k
    factor.size -= 1
    for first from gone <= first < factor.size by ROTATED_ROWS:
        count = min(factor.size - first, <int64_t>ROTATED_ROWS)
        for k in range(count):
            rows[k] = triangle_row(factor, first + k).hi
            memcpy(rows[k], rows[k] + factor.pitch, (first + k + 2) * sizeof(double))
            carried[k] = rows[k][gone]
        for j in range(gone, first + count):
            if j >= first:
                value = rows[j - first][j + 1]
                radius = sqrt(carried[j - first] * carried[j - first] + value * value)
                cosines[j] = carried[j - first] / radius
                sines[j] = value / radius
                put(factor.reciprocal, j, widen(1 / radius))
            for k in range(max(j - first, 0), count):
                value = rows[k][j + 1]
                rows[k][j] = cosines[j] * carried[k] + sines[j] * value
                carried[k] = cosines[j] * value - sines[j] * carried[k]


cdef double least_eigenvalue(const Triangle* factor, const double* roots, const int64_t* places,
                             Pairs vector) noexcept nogil:
    """Return that of the matrix with row and column i divided by roots[places[i]]."""
    cdef int64_t i, n = factor.size
    cdef double estimate = 1
    for i in range(n):
        vector.hi[i] = patternless(i)
    if n:
        for _ in range(2):
            for i in range(n):
                put(vector, i, widen(vector.hi[i] * estimate * roots[places[i]]))
            solve_lower(factor, vector)
            solve_upper(factor, vector)
            for i in range(n):
                vector.hi[i] *= roots[places[i]]
            estimate = 1 / sqrt(dot(vector.hi, vector.hi, n))
    for i in range(n):
        estimate = min(estimate, (factor.reciprocal.hi[i] * roots[places[i]]) ** -2)
    return estimate
