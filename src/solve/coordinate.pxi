# Coordinate descent on  βᵀAβ/2 − bᵀβ + Σ l1ⱼ|βⱼ| + Σ l2ⱼβⱼ²/2,  in float64. A has a unit diagonal.
#
# Needs: runtime/call, simd/vectors

cdef enum:
    # Sweeps between fresh computations of the gradient, which clear its drift.
    SWEEPS_PER_REFRESH = 64


cdef inline double shrink(double value, double by) noexcept nogil:
    return copysign(fabs(value) - by, value) if fabs(value) > by else 0


cdef double worst_violation(int64_t n, const double* downhill, const double* l1, const double* l2,
                            const double* slopes) noexcept nogil:
    """The largest entry of the least subgradient, which is zero at the minimum."""
    cdef double worst = 0
    cdef int64_t j
    for j in range(n):
        if slopes[j] == 0:
            worst = max(worst, fabs(shrink(downhill[j], l1[j])))
        else:
            worst = max(worst, fabs(downhill[j] - l2[j] * slopes[j] - copysign(l1[j], slopes[j])))
    return worst


def coordinate_descent(const double[:, ::1] matrix, const double[::1] right, const double[::1] l1,
                       const double[::1] l2, int64_t max_sweeps, double threshold,
                       double[::1] slopes):
    """Improve `slopes` in place. Returns the count of sweeps, and whether it converged."""
    cdef Call call = Call()
    cdef int64_t j, sweeps = 0, n = right.shape[0]
    cdef double* downhill = call.scratch(n)  # b − Aβ
    cdef double updated, size
    cdef bint converged = False
    with nogil:
        while sweeps < max_sweeps and not converged and not call.watch.stopped(0, n * n + 64):
            if sweeps % SWEEPS_PER_REFRESH == 0:
                for j in range(n):
                    downhill[j] = right[j] - dot(&matrix[j, 0], &slopes[0], n)
            size = 0
            for j in range(n):
                updated = shrink(downhill[j] + slopes[j], l1[j]) / (1 + l2[j])
                if updated != slopes[j]:
                    subtract_multiple(downhill, updated - slopes[j], &matrix[j, 0], n)
                    slopes[j] = updated
                size += fabs(updated)
            sweeps += 1
            converged = worst_violation(n, downhill, &l1[0], &l2[0], &slopes[0]) <= max(
                threshold, 8 * DBL_EPSILON * size)
    call.raise_if_interrupted()
    return sweeps, converged
