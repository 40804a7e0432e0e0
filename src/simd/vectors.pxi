# Operations on short float64 arrays of any length.
#
# Needs: nothing

cdef inline double dot(const double* a, const double* b, int64_t count) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef int64_t i, whole = count - count % (2 * LANES)
    cdef double total = 0
    if whole:
        for i from 0 <= i < whole by 2 * LANES:
            even = muladd(load(a + i), load(b + i), even)
            odd = muladd(load(a + i + LANES), load(b + i + LANES), odd)
        total = lane_sum(even + odd)
    for i in range(whole, count):
        total += a[i] * b[i]
    return total


cdef inline void subtract_multiple(double* values, double factor, const double* other,
                                   int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        values[i] -= factor * other[i]


cdef inline double patternless(int64_t i) noexcept nogil:
    """Return entries for the start of an iteration, with no pattern that a design could share."""
    return <double>(<uint32_t>((i + 3) * (i + 5) * 2654435761U)) / 2.0 ** 32 - 0.5
