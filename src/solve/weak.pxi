# The weak columns' part of the normal equation, in double-double.
#
# Each weak column a has a combination vₐ of itself and the strong columns that comes nearest to
# zero, and S holds the products of those combinations. One that stands clear of its rounding joins
# the fit. The others are dependent, and the slopes move along their combinations to the least norm.
#
# Needs: solve/regressions

# A relation this steep, in the caller's units, would cost the least norm too many digits.
cdef double STEEPEST_RELATION = 2.0 ** 24

cdef struct Weak:
    const Sums* sums
    int64_t n, count, targets, joined  # The first `joined` are in the fit.
    int64_t* order
    Pairs combinations, slopes  # a row for each weak column; and for each target
    Pairs schur  # the weak columns and then the targets, against the weak columns
    Pairs rss
    const double* roots  # of each column's squares
    const double* tolerances  # how far rounding may have moved each feature
    const double* errors
    double sensitivity  # of a standardized slope, to an error in the sums
    double smallest
    Watch* watch


cdef inline Pairs combination_of(const Weak* weak, int64_t a) noexcept nogil:
    return offset(weak.combinations, a * weak.n)


cdef void form_schur(Weak* weak, const int64_t* columns, const double* ridge) noexcept nogil:
    """Form the weak columns' Schur complement.

    `combinations` holds the weak columns' regressions on entry.
    """
    cdef int64_t a, b, j, n = weak.n
    cdef Pairs v
    for a in range(weak.count):
        v = combination_of(weak, a)
        weak.order[a] = a
        for j in range(n):
            put(v, j, widen(j == columns[a]) - get(v, j))
        for b in range(weak.count + weak.targets):
            put(weak.schur, b * weak.count + a,
                twofold_dot(offset(weak.sums.cross, columns[b] * n), v, n)
                + widen(ridge[columns[a]] if a == b else 0))


cdef double slack_of(const Weak* weak, int64_t a) noexcept nogil:
    cdef double slack = 0
    cdef int64_t j
    for j in range(weak.n):
        slack += (combination_of(weak, a).hi[j] * weak.tolerances[j]) ** 2
    return sqrt(slack)


cdef void join_fit(Weak* weak, int64_t a) noexcept nogil:
    cdef int64_t i, b, j, n = weak.n, count = weak.count
    cdef Pairs v = combination_of(weak, a), products = offset(weak.schur, a * count)
    cdef dd pivot = get(products, a), share
    cdef double largest = 0, squares = 0, error = 0
    for i in range(weak.joined, count + weak.targets):
        b = weak.order[i] if i < count else i
        share = get(weak.schur, b * count + a) / pivot
        if i < count:
            twofold_subtract_multiple(combination_of(weak, b), share, v, n)
        else:
            put(weak.rss, b - count, get(weak.rss, b - count) - share * share * pivot)
            twofold_subtract_multiple(offset(weak.slopes, (b - count) * n), widen(0) - share, v, n)
        twofold_subtract_multiple(offset(weak.schur, b * count), share, products, count)
    for j in range(n):
        largest = max(largest, fabs(v.hi[j]) * weak.roots[j])
        squares += (v.hi[j] * weak.roots[j]) ** 2
        error += v.hi[j] * v.hi[j] * weak.errors[j]
    weak.sensitivity = hypot(weak.sensitivity, largest / pivot.hi * sqrt(error))
    weak.smallest = min(weak.smallest, pivot.hi / squares)


cdef void join_clear_columns(Weak* weak, int64_t most) noexcept nogil:
    """Factor the weak columns. The one that stands furthest above its rounding goes next."""
    cdef int64_t i, a, best
    cdef double clearance, clearest
    while weak.joined < most and not weak.watch.stopped(0, weak.count * weak.n):
        best = -1
        clearest = 1
        for i in range(weak.joined, weak.count):
            a = weak.order[i]
            clearance = weak.schur.hi[a * weak.count + a] / slack_of(weak, a) ** 2
            if clearance > clearest:
                best = i
                clearest = clearance
        if best < 0:
            return
        a = weak.order[best]
        weak.order[best] = weak.order[weak.joined]
        weak.order[weak.joined] = a
        weak.joined += 1
        join_fit(weak, a)


cdef bint tidy_relation(Weak* weak, int64_t a, int64_t own, uint8_t* non_unique) noexcept nogil:
    """Zero the terms that are only rounding. Returns False if some term is in doubt."""
    cdef Pairs v = combination_of(weak, a)
    cdef double size, slack = slack_of(weak, a), doubt = slack / sqrt(weak.smallest)
    cdef int64_t j
    for j in range(weak.n):
        size = fabs(v.hi[j]) * weak.roots[j]
        if j != own and size <= slack:
            put(v, j, widen(0))
        elif (j != own and size <= doubt) or fabs(v.hi[j]) > STEEPEST_RELATION:
            return False
        else:
            non_unique[j] = True
    return True


cdef void shorten_slopes(Weak* weak) noexcept nogil:
    """Take out of the slopes whatever lies along the relations, by Gram-Schmidt."""
    cdef int64_t i, b, n = weak.n
    cdef Pairs v, other
    cdef dd squares, along
    for i in range(weak.joined, weak.count):
        if weak.watch.stopped(0, weak.count * n):
            return
        v = combination_of(weak, weak.order[i])
        squares = twofold_dot(v, v, n)
        for b in range(i + 1, weak.count + weak.targets):
            other = (combination_of(weak, weak.order[b]) if b < weak.count
                     else offset(weak.slopes, (b - weak.count) * n))
            along = twofold_dot(v, other, n)
            if along.hi:
                twofold_subtract_multiple(other, along / squares, v, n)
