# The minimum of  βᵀAβ/2 − bᵀβ + a·Σ (l1ⱼ|βⱼ| + l2ⱼβⱼ²/2)  for each a in turn, perhaps with β ≥ 0.
#
# Coordinate descent guesses which slopes are not zero, and their signs. Given those the minimum
# solves a linear system, so we step towards its solution, drop a slope that reaches zero, and add
# those whose gradient breaks optimality, until none does. The factor is float64 until a pivot is
# too small for that, and the last gradients are double-double if A is that good.
#
# Needs: solve/triangle

cdef enum:
    MAX_GUESSING_SWEEPS = 40
    # More at a time save gradients, but more of them must then be dropped again.
    ENTRANTS = 16
    MAX_REFINING_STEPS = 6

# Shares of the diagonal below which a pivot is lost in the factor's rounding.
cdef double FLOAT_PIVOT = 1e-9, PRECISE_PIVOT = 1e-27
# The rounding of a gradient, as a share of the sum of its terms' sizes.
cdef double FLOAT_GRADIENT = 4 * DBL_EPSILON, PRECISE_GRADIENT = 1e-30
# Refining stops after a step this small, since the next would be a millionth of it or less.
cdef double REFINED = 1e-13

cdef struct ActiveSet:
    int64_t n, steps, max_steps, hi_pitch, lo_pitch
    Pairs matrix, right, slopes, gradient, face, spare
    const double* l1
    const double* l2
    const double* rounding  # how far storing each column may have moved it
    double strength, right_size, threshold
    bint positive, has_precise_matrix, is_unresolved
    bint is_stale  # The slopes have moved since the gradient was found.
    double* roots  # of the diagonal
    double* signs  # 0 outside the active set
    double* excess  # of each gradient over its penalty; −∞ for a column that is barred
    int64_t* active
    Triangle factor
    Watch* watch


cdef inline Pairs matrix_row(const ActiveSet* state, int64_t j) noexcept nogil:
    return pairs(state.matrix.hi + j * state.hi_pitch, state.matrix.lo + j * state.lo_pitch)


cdef inline dd penalty(const ActiveSet* state, const double* base, int64_t j) noexcept nogil:
    return widen(state.strength * base[j])


cdef void guess_signs(ActiveSet* state) noexcept nogil:
    """Run coordinate descent, until a sweep changes no sign or no slope by much."""
    cdef double* slopes = state.slopes.hi
    cdef double* gradient = state.gradient.hi
    cdef double value, moved
    cdef bint changed
    cdef int64_t j, n = state.n
    find_gradient(state, False)
    for _ in range(min(<int64_t>MAX_GUESSING_SWEEPS, state.max_steps)):
        changed = False
        moved = 0
        for j in range(n):
            value = gradient[j] + matrix_row(state, j).hi[j] * slopes[j]
            value = copysign(max((value if state.positive else fabs(value))
                                 - penalty(state, state.l1, j).hi, 0.0), value)
            value = value / (state.roots[j] * state.roots[j]) if value and state.roots[j] else 0
            if value != slopes[j]:
                changed |= value * slopes[j] <= 0
                moved = max(moved, fabs(value - slopes[j]) * state.roots[j])
                subtract_multiple(gradient, value - slopes[j], matrix_row(state, j).hi, n)
                put(state.slopes, j, widen(value))
        state.steps += 1
        if not changed or moved <= state.threshold or state.watch.stopped(0, n * n):
            return


cdef void find_gradient(ActiveSet* state, bint precise) noexcept nogil:
    """Find b − Aβ, which points downhill."""
    cdef int64_t j, n = state.n
    state.is_stale = False
    memcpy(state.gradient.hi, state.right.hi, n * sizeof(double))
    for j in range(n):
        state.gradient.lo[j] = state.right.lo[j] if precise else 0
    for j in range(n):
        if state.slopes.hi[j] and precise:
            twofold_subtract_multiple(state.gradient, get(state.slopes, j), matrix_row(state, j), n)
        elif state.slopes.hi[j]:
            subtract_multiple(state.gradient.hi, state.slopes.hi[j], matrix_row(state, j).hi, n)


cdef bint try_to_add(ActiveSet* state, int64_t j) noexcept nogil:
    """Try to make column j active.

    If column j depends on the active ones, its coefficients on them are left in `spare`.
    """
    cdef Pairs row = matrix_row(state, j)
    cdef int64_t i, size = state.factor.size
    cdef double bound = state.rounding[j]
    for i in range(size):
        put(state.spare, i, get(row, state.active[i]))
    cdef dd pivot = reduce_row(&state.factor, state.spare,
                               get(row, j) + penalty(state, state.l2, j))
    cdef double share = pivot.hi / (state.roots[j] * state.roots[j])
    if share > (PRECISE_PIVOT if state.factor.precise else FLOAT_PIVOT):
        append_row(&state.factor, state.spare, pivot)
        state.factor.size = size
    if not (share > FLOAT_PIVOT and pivot.hi > bound * bound):
        solve_upper(&state.factor, state.spare)
        for i in range(size):
            bound = hypot(bound, state.spare.hi[i] * state.rounding[state.active[i]])
        if not (state.factor.precise and share > PRECISE_PIVOT and pivot.hi > bound * bound):
            return False
    state.active[size] = j
    state.factor.size = size + 1
    put(state.face, size, widen(0))
    return True


cdef void refactor(ActiveSet* state) noexcept nogil:
    """Factor the slopes that are not zero. One whose column depends on the others becomes zero."""
    cdef int64_t j
    state.factor.size = 0
    state.is_stale = True
    for j in range(state.n):
        state.signs[j] = 0
        if state.slopes.hi[j] and not state.watch.stopped(0, j * j) and try_to_add(state, j):
            state.signs[j] = copysign(1, state.slopes.hi[j])
        else:
            put(state.slopes, j, widen(0))


cdef void drop(ActiveSet* state, int64_t gone) noexcept nogil:
    cdef int64_t i, size = state.factor.size - 1
    cdef dd face
    state.signs[state.active[gone]] = 0
    put(state.slopes, state.active[gone], widen(0))
    for i in range(gone, size):
        state.active[i] = state.active[i + 1]
        put(state.face, i, get(state.face, i + 1))
    if not state.factor.precise:
        remove_row(&state.factor, gone, state.spare.hi)
        return
    state.factor.size = gone
    for i in range(gone, size):
        face = get(state.face, i)
        if try_to_add(state, state.active[i]):
            put(state.face, state.factor.size - 1, face)
        else:
            state.signs[state.active[i]] = 0
            put(state.slopes, state.active[i], widen(0))


cdef int64_t first_to_vanish(const ActiveSet* state, double direction,
                             double* length) noexcept nogil:
    """Shorten a step along direction × spare to where a slope reaches zero. Returns it, or −1."""
    cdef int64_t i, j, found = -1
    cdef double rate
    for i in range(state.factor.size):
        j = state.active[i]
        rate = -direction * state.spare.hi[i] * state.signs[j]
        if rate > 0 and fabs(state.slopes.hi[j]) <= rate * length[0]:
            found = i
            length[0] = fabs(state.slopes.hi[j]) / rate
    return found


cdef double move(ActiveSet* state, double length) noexcept nogil:
    """Move along `spare`, and return the size of the change."""
    cdef int64_t i, j
    cdef double size = 0
    for i in range(state.factor.size):
        j = state.active[i]
        put(state.slopes, j, get(state.slopes, j) + get(state.spare, i) * widen(length))
        size += fabs(state.spare.hi[i] * length) * state.roots[j]
    return size


cdef double descend_on_face(ActiveSet* state) noexcept nogil:
    """Go to the minimum over the active slopes, dropping any that reach zero on the way."""
    cdef int64_t i, j, gone = 0
    cdef double length, moved = 0
    for i in range(state.factor.size):
        j = state.active[i]
        put(state.face, i, get(state.gradient, j) - penalty(state, state.l2, j)
            * get(state.slopes, j) - widen(state.signs[j] * penalty(state, state.l1, j).hi))
    while gone >= 0 and not state.watch.stopped(0, state.factor.size * state.factor.size):
        memcpy(state.spare.hi, state.face.hi, state.factor.size * sizeof(double))
        memcpy(state.spare.lo, state.face.lo, state.factor.size * sizeof(double))
        solve_lower(&state.factor, state.spare)
        solve_upper(&state.factor, state.spare)
        length = 1
        gone = first_to_vanish(state, 1, &length)
        moved += move(state, length)
        if gone >= 0:
            for i in range(state.factor.size):
                put(state.face, i, get(state.face, i) * (widen(1) - widen(length)))
            drop(state, gone)
    return moved


cdef double total_size(const ActiveSet* state) noexcept nogil:
    cdef double size = state.right_size
    cdef int64_t i
    for i in range(state.factor.size):
        size += fabs(state.slopes.hi[state.active[i]]) * state.roots[state.active[i]]
    return size


cdef void use_precise_factor(ActiveSet* state) noexcept nogil:
    state.factor.precise = True
    refactor(state)


cdef void exchange(ActiveSet* state, int64_t j, double sign, double slack) noexcept nogil:
    """Let dependent column j take the place of an active one, which leaves the fit as it is."""
    cdef double length = INFINITY, excess = state.excess[j] * state.roots[j], terms = state.roots[j]
    cdef double floor = PRECISE_PIVOT if state.factor.precise else FLOAT_PIVOT
    cdef int64_t i, gone = first_to_vanish(state, -sign, &length)
    for i in range(state.factor.size):
        terms += fabs(state.spare.hi[i]) * state.roots[state.active[i]]
    if excess <= slack * terms:
        state.excess[j] = -INFINITY
    elif 2 * length * floor * state.roots[j] * state.roots[j] <= excess:
        move(state, -sign * length)
        state.is_stale = True
        drop(state, gone)
        if try_to_add(state, j):
            state.signs[j] = sign
            put(state.slopes, j, widen(sign * length))
    elif state.has_precise_matrix and not state.factor.precise:
        use_precise_factor(state)
    else:
        state.excess[j] = -INFINITY
        state.is_unresolved |= not state.rounding[j]


cdef bint admit(ActiveSet* state, bint precise) noexcept nogil:
    """Add the slopes that break optimality the most. Returns whether any does."""
    cdef double slack = (PRECISE_GRADIENT if precise else FLOAT_GRADIENT) * total_size(state)
    cdef double sign
    cdef int64_t j, worst, count
    for j in range(state.n):
        if state.excess[j] > -INFINITY:
            sign = 1 if state.positive else copysign(1, state.gradient.hi[j])
            state.excess[j] = 0 if state.signs[j] or not state.roots[j] else max(-1e300, (
                get(state.gradient, j) * widen(sign) - penalty(state, state.l1, j)
            ).hi / state.roots[j])
    for count in range(ENTRANTS):
        worst = max_element(state.excess, state.excess + state.n) - state.excess
        if not state.excess[worst] > slack:
            return count > 0
        sign = copysign(1, state.gradient.hi[worst])
        if not try_to_add(state, worst):
            if count == 0:  # An exchange starts from the face's minimum, and so goes alone.
                exchange(state, worst, sign, slack)
            return True
        state.signs[worst] = sign
        state.excess[worst] = 0
    return True


cdef double finish(ActiveSet* state) noexcept nogil:
    """Returns the least eigenvalue of the active columns' scaled matrix: NaN if out of steps."""
    cdef bint precise = state.factor.precise
    cdef bint has_entrants = False, is_stuck
    cdef int64_t refinements = 0, settled = 0
    cdef double moved, least
    memset(state.excess, 0, state.n * sizeof(double))
    while state.steps < state.max_steps and not state.watch.stopped(0, state.n * state.n):
        state.steps += 1
        if state.is_stale:
            precise |= state.factor.precise
            find_gradient(state, precise)
        moved = descend_on_face(state)
        find_gradient(state, precise)
        if moved > FLOAT_PIVOT * total_size(state):  # Barred columns deserve another look.
            memset(state.excess, 0, state.n * sizeof(double))
        # Entrants that were dropped at once had an excess that was only rounding.
        is_stuck = has_entrants and moved == 0 and state.factor.size == settled
        settled = state.factor.size
        if not is_stuck and admit(state, precise):
            refinements = 0
            has_entrants = state.factor.size > settled
            continue
        has_entrants = False
        refinements += 1
        if state.has_precise_matrix and not precise:
            precise = state.is_stale = True
            memset(state.excess, 0, state.n * sizeof(double))
            continue
        if precise and moved > REFINED * total_size(state) and refinements < MAX_REFINING_STEPS:
            continue
        least = least_eigenvalue(&state.factor, state.roots, state.active, state.spare)
        if least >= FLOAT_PIVOT or state.factor.precise or not state.has_precise_matrix:
            return 0 if state.is_unresolved else least
        use_precise_factor(state)
    return NAN


def elastic_path(problem, const double[::1] strengths, const double[::1] start,
                 double[:, ::1] slopes_out, double[::1] least_out, int64_t[::1] steps_out):
    """Solve along the path.

    Each solution starts from the one before. The rows of the matrices are contiguous.
    """
    cdef Call call = Call()
    cdef const double[:, :] hi = problem.matrix, lo = problem.matrix_low
    cdef const double[::1] l1 = problem.l1, l2 = problem.l2, rounding = problem.rounding
    cdef int64_t j, k, n = start.shape[0]
    cdef bint has_ridge = False
    cdef ActiveSet state
    state.n = n
    state.watch = &call.watch
    state.max_steps = problem.max_steps
    state.matrix = pairs(&hi[0, 0], &lo[0, 0])
    state.right = vector_pairs(problem.right)
    state.hi_pitch = hi.strides[0] // 8
    state.lo_pitch = lo.strides[0] // 8
    state.l1 = &l1[0]
    state.l2 = &l2[0]
    state.rounding = &rounding[0]
    state.right_size = problem.right_size
    state.threshold = problem.tol * problem.right_size
    state.positive = problem.positive
    state.has_precise_matrix = problem.precise
    state.factor.size = 0
    state.factor.pitch = round_up(n + 1, LINE)
    state.factor.precise = False
    state.factor.lower.hi = call.scratch(n * state.factor.pitch)
    state.factor.lower.lo = call.scratch(n * state.factor.pitch * state.has_precise_matrix)
    state.factor.reciprocal = new_pairs(call, n)
    state.slopes = new_pairs(call, n)
    state.gradient = new_pairs(call, n)
    state.face = new_pairs(call, n)
    state.spare = new_pairs(call, state.factor.pitch)
    state.roots = call.scratch(n)
    state.signs = call.scratch(n)
    state.excess = call.scratch(n)
    state.active = <int64_t*>call.scratch(n)
    with nogil:
        memcpy(state.slopes.hi, &start[0], n * sizeof(double))
        for k in range(strengths.shape[0]):
            state.strength = strengths[k]
            state.steps = 0
            state.is_unresolved = False
            for j in range(n):
                state.roots[j] = sqrt(max(hi[j, j], 0.0) + state.strength * l2[j])
                has_ridge |= l2[j] > 0
            if k == 0:
                guess_signs(&state)
            if k == 0 or has_ridge:
                refactor(&state)
            least_out[k] = finish(&state)
            steps_out[k] = state.steps
            memcpy(&slopes_out[k, 0], state.slopes.hi, n * sizeof(double))
    call.raise_if_interrupted()
