# Double-double operations on arrays.
#
# Needs: runtime/call

cdef enum:
    # Operations in one double-double multiply-add, across the lanes.
    TWOFOLD_EFFORT = 8

cdef struct Pairs:
    double* hi
    double* lo


cdef inline Pairs pairs(const double* hi, const double* lo) noexcept nogil:
    cdef Pairs result
    result.hi = <double*>hi
    result.lo = <double*>lo
    return result


cdef inline Pairs vector_pairs(const double[:, ::1] array) noexcept nogil:
    return pairs(&array[0, 0], &array[1, 0])


cdef inline Pairs matrix_pairs(const double[:, :, ::1] array) noexcept nogil:
    return pairs(&array[0, 0, 0], &array[1, 0, 0])


cdef inline Pairs new_pairs(Call call, int64_t count) except *:
    cdef double* memory = call.scratch(2 * round_up(count, LINE), True)
    return pairs(memory, memory + round_up(count, LINE))


cdef inline Pairs offset(Pairs array, int64_t by) noexcept nogil:
    return pairs(array.hi + by, array.lo + by)


cdef inline dd widen(double value) noexcept nogil:
    return twofold(value, 0)


cdef inline dd get(Pairs array, int64_t i) noexcept nogil:
    return twofold(array.hi[i], array.lo[i])


cdef inline void put(Pairs array, int64_t i, dd value) noexcept nogil:
    array.hi[i] = value.hi
    array.lo[i] = value.lo


cdef inline ddvec splat_twofold(dd value) noexcept nogil:
    return twofold_vec(splat(value.hi), splat(value.lo))


cdef inline ddvec get_vec(Pairs array, int64_t i) noexcept nogil:
    return twofold_vec(load(array.hi + i), load(array.lo + i))


cdef inline void put_vec(Pairs array, int64_t i, ddvec value) noexcept nogil:
    store(array.hi + i, value.hi)
    store(array.lo + i, value.lo)


cdef void drain(double* part, int64_t count, Pairs total) noexcept nogil:
    """total += part, and part = 0. `count` is a multiple of LANES."""
    cdef int64_t i
    for i from 0 <= i < count by LANES:
        put_vec(total, i, get_vec(total, i) + twofold_vec(load(part + i), splat(0)))
        store(part + i, splat(0))


cdef dd twofold_dot(Pairs a, Pairs b, int64_t count) noexcept nogil:
    cdef ddvec even = twofold_vec(splat(0), splat(0))
    cdef ddvec odd = even
    cdef int64_t i, whole = count - count % (2 * LANES)
    cdef dd total = widen(0)
    if whole:
        for i from 0 <= i < whole by 2 * LANES:
            even = even + get_vec(a, i) * get_vec(b, i)
            odd = odd + get_vec(a, i + LANES) * get_vec(b, i + LANES)
        total = twofold_sum(even + odd)
    for i in range(whole, count):
        total = total + get(a, i) * get(b, i)
    return total


cdef void twofold_subtract_multiple(Pairs values, dd factor, Pairs other,
                                    int64_t count) noexcept nogil:
    cdef ddvec factors = splat_twofold(factor)
    cdef int64_t i, whole = count - count % LANES
    for i from 0 <= i < whole by LANES:
        put_vec(values, i, get_vec(values, i) - factors * get_vec(other, i))
    for i in range(whole, count):
        put(values, i, get(values, i) - factor * get(other, i))
