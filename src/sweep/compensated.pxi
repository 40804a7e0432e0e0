# The two halves of a compensated gradient: E += Σ cⱼ zⱼ, and gⱼ += Σ s zⱼ for scores s = w E.
#
# As in precise_tile, each total starts from a bias that Cauchy–Schwarz puts above anything it can
# reach, so its steps are exact. If a sum is not `exact`, it has no bias and is plain float64.
# Each half has a form with the lanes across the rows of a group of columns, and one with the lanes
# along rows that lie side by side.
#
# Needs: sweep/residuals

cdef enum:
    # Operations for one term of a compensated sum.
    TERM_EFFORT = 4

# Over 3, for the norms' rounding.
cdef double BIAS = 3.125


cdef inline void add_term(bint exact, vec factor, vec value, vec* total,
                          vec* errors) noexcept nogil:
    cdef ddvec step = biased_step(total[0], factor, in_register(value) if exact else value)
    total[0] = step.hi
    if exact:
        errors[0] = errors[0] + step.lo


cdef inline void add_score(bint exact, ddvec score, vec value, vec* total,
                           vec* errors) noexcept nogil:
    if exact:
        value = in_register(value)
    cdef ddvec step = biased_step(total[0], score.hi, value)
    total[0] = step.hi
    if exact:
        errors[0] = errors[0] + muladd(score.lo, value, step.lo)


cdef inline void add_unbiased(Pairs sums, int64_t at, vec total, vec errors,
                              vec bias) noexcept nogil:
    cdef ddvec step = exact_sum(load(sums.hi + at), total - bias)
    put_vec(sums, at, twofold_vec(step.hi, load(sums.lo + at) + (step.lo + errors)))


cdef inline void add_terms(bint exact, const double* factors, const double** columns,
                           int64_t length, Fetch fetch, Pairs totals) noexcept nogil:
    """Add a group of columns to totals that are biased."""
    cdef vec factor[GROUP]
    cdef const double* column[GROUP]
    cdef ddvec total
    cdef int64_t row
    cdef int j
    for j in range(GROUP):
        factor[j] = splat(factors[j])
        column[j] = columns[j]
    for row from 0 <= row < length by LANES:
        fetch_next(&fetch)
        total = get_vec(totals, row)
        for j in range(GROUP):
            add_term(exact, factor[j], load(column[j] + row), &total.hi, &total.lo)
        store(totals.hi + row, total.hi)
        if exact:
            store(totals.lo + row, total.lo)


cdef inline void add_gradient(bint exact, Pairs scores, vec size, const double** columns,
                              const double* norms, int64_t length, Fetch fetch,
                              Pairs sums) noexcept nogil:
    """Add to the sums of a group of columns, which are kept by lane. `size` is √Σ w E²."""
    cdef vec totals[GROUP]
    cdef vec errors[GROUP]
    cdef const double* column[GROUP]
    cdef int64_t row
    cdef int j
    size = size * splat(BIAS if exact else 0)
    for j in range(GROUP):
        column[j] = columns[j]
        totals[j] = size * splat(norms[j])
        errors[j] = splat(0)
    for row from 0 <= row < length by LANES:
        fetch_next(&fetch)
        for j in range(GROUP):
            add_score(exact, get_vec(scores, row), load(column[j] + row), &totals[j], &errors[j])
    for j in range(GROUP):
        add_unbiased(sums, j * LANES, totals[j], errors[j], size * splat(norms[j]))


cdef struct RowStrip:
    # Rows of floats that fill a vector. Their factors, norms and sums are laid out by slot_of.
    int64_t features, pitch, count
    Fetch fetch


cdef inline void add_terms_along(bint exact, const real* data, RowStrip* strip,
                                 const double* factors, double reach, const double* unit_biases,
                                 Pairs total) noexcept nogil:
    """Add each row's terms to totals that are not biased, but that lie on the grid of the bias."""
    cdef const real* rows[GROUP]
    cdef vec totals[GROUP]
    cdef vec errors[GROUP]
    cdef Fetch fetch = strip.fetch
    cdef int64_t first, j, pitch = strip.pitch, count = strip.count
    cdef int64_t overlap = strip.features - LANES, last = round_up(strip.features, LANES) - LANES
    cdef int i
    for first from 0 <= first < count by GROUP:
        for i in range(GROUP):
            rows[i] = data + min(first + i, count - 1) * pitch
            totals[i] = splat(reach * unit_biases[first + i] if exact else 0)
            errors[i] = splat(0)
        for j from 0 <= j < last by LANES:
            fetch_next(&fetch)
            for i in range(GROUP):
                add_term(exact, load(factors + j), load(rows[i] + j), &totals[i], &errors[i])
        fetch_next(&fetch)
        for i in range(GROUP):
            add_term(exact, load(factors + last), load(rows[i] + overlap), &totals[i], &errors[i])
        if exact:
            for i in range(GROUP):
                totals[i] = totals[i] - splat(reach * unit_biases[first + i])
            add_sums(total.lo + first, errors[0], errors[1], errors[2], errors[3])
        add_sums(total.hi + first, totals[0], totals[1], totals[2], totals[3])
    strip.fetch = fetch


cdef inline void add_vectors_along(bint exact, int vectors, const real* data, RowStrip* strip,
                                   int64_t first, Pairs scores, double size, const double* norms,
                                   Pairs sums) noexcept nogil:
    cdef vec totals[GROUP]
    cdef vec errors[GROUP]
    cdef vec bias = splat(BIAS * size if exact else 0)
    cdef Fetch fetch = strip.fetch
    cdef int64_t row, pitch = strip.pitch
    cdef int64_t last = min(first + (vectors - 1) * LANES, strip.features - LANES) - first
    cdef const real* values = data + first
    cdef ddvec score
    cdef int k
    for k in range(vectors):
        totals[k] = bias * load(norms + first + k * LANES)
        errors[k] = splat(0)
    for row in range(strip.count):
        fetch_next(&fetch)
        score = splat_twofold(get(scores, row))
        for k in range(vectors):
            add_score(exact, score, load(values + (last if k == vectors - 1 else k * LANES)),
                      &totals[k], &errors[k])
        values += pitch
    for k in range(vectors):
        add_unbiased(sums, first + k * LANES, totals[k], errors[k],
                     bias * load(norms + first + k * LANES))
    strip.fetch = fetch


cdef inline void add_gradient_along(bint exact, const real* data, RowStrip* strip, Pairs scores,
                                    double size, const double* norms, Pairs sums) noexcept nogil:
    cdef int64_t j = 0, left = ceil_div(strip.features, LANES)
    # A lone vector would wait on its own sums, so the last five go as three and two.
    while left == GROUP or left > GROUP + 1:
        add_vectors_along(exact, GROUP, data, strip, j, scores, size, norms, sums)
        j += GROUP * LANES
        left -= GROUP
    if left >= 3:
        add_vectors_along(exact, 3, data, strip, j, scores, size, norms, sums)
        j += 3 * LANES
        left -= 3
    if left == 2:
        add_vectors_along(exact, 2, data, strip, j, scores, size, norms, sums)
    elif left == 1:
        add_vectors_along(exact, 1, data, strip, j, scores, size, norms, sums)
