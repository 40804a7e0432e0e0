# A vector of float64 or of double-double values, so that one kernel serves both precisions.
#
# Needs: simd/twofold

ctypedef fused number:
    vec
    ddvec


cdef inline int64_t doubles_in(const number* _type) noexcept nogil:
    """Return the doubles in a number.

    The low parts, if there are any, lie LANES after the high ones.
    """
    return sizeof(_type[0]) // sizeof(double)


cdef inline number lifted(const number* _type, vec value) noexcept nogil:
    if number is ddvec:
        return twofold_vec(value, splat(0))
    else:
        return value


cdef inline vec high(number value) noexcept nogil:
    if number is ddvec:
        return value.hi
    else:
        return value


cdef inline vec square(number value) noexcept nogil:
    return high(value) * high(value)


cdef inline number plus_product(number total, number a, number b) noexcept nogil:
    if number is ddvec:
        return total + a * b
    else:
        return muladd(a, b, total)


cdef inline number less_product(number total, number a, number b) noexcept nogil:
    if number is ddvec:
        return total - a * b
    else:
        return muladd(-a, b, total)


cdef inline number where_above_zero(vec test, number value) noexcept nogil:
    if number is ddvec:
        return twofold_vec(where_positive(test, value.hi), where_positive(test, value.lo))
    else:
        return where_positive(test, value)


cdef inline vec is_positive(vec test) noexcept nogil:
    return where_positive(test, splat(1))


cdef inline double* element(const number* values, int64_t j) noexcept nogil:
    """Return element j of a row that lies along the lanes of several numbers."""
    return <double*>(values + <uint64_t>j // LANES) + <uint64_t>j % LANES


cdef inline number spread_element(const number* values, int64_t j) noexcept nogil:
    if number is ddvec:
        return twofold_vec(splat(element(values, j)[0]), splat(element(values, j)[LANES]))
    else:
        return splat(element(values, j)[0])


cdef inline void copy_element(const number* values, int64_t j, number* target,
                              int lane) noexcept nogil:
    (<double*>target)[lane] = element(values, j)[0]
    if number is ddvec:
        (<double*>target)[lane + LANES] = element(values, j)[LANES]
