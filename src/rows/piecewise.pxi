# A polynomial in pieces, such as one column of a spline. In float64, by Horner's rule.
#
# A piece is a row [low, high, origin, coefficients of x − origin from the highest]. It holds from
# low up to but not including high, and the result is zero where no piece holds.
#
# Needs: nothing

def piecewise(const double[::1] x, const double[:, ::1] pieces, double[::1] out):
    cdef int64_t start, count, piece, i, j
    cdef double[256] values
    cdef double low, high, origin, coefficient
    cdef const double* given
    cdef double* found
    with nogil:
        for start from 0 <= start < x.shape[0] by 256:
            count = min(x.shape[0] - start, <int64_t>256)
            given = &x[start]
            found = &out[start]
            for i in range(count):
                found[i] = given[i] - given[i]  # It keeps a NaN.
            for piece in range(pieces.shape[0]):
                low = pieces[piece, 0]
                high = pieces[piece, 1]
                origin = pieces[piece, 2]
                memset(values, 0, sizeof(values))
                for j in range(3, pieces.shape[1]):
                    coefficient = pieces[piece, j]
                    for i in range(count):
                        values[i] = values[i] * (given[i] - origin) + coefficient
                for i in range(count):
                    found[i] = values[i] if (given[i] >= low) & (given[i] < high) else found[i]
