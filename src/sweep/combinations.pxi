# The fused gradient with no rounding to speak of, for combinations of columns that nearly cancel:
#
#     Eₐ = Σ cₐⱼ zⱼ,    gₐⱼ = Σ w Eₐ zⱼ,    z = [x − shift, 1]
#
# The caller chooses shifts that subtract exactly. Features that lie side by side and have no shift
# are walked along their rows, and everything else by columns. A value that is too long for a double
# takes two columns.
#
# Needs: rows/passes, gram/products, sweep/compensated

cdef enum:
    # Rows that are walked twice while they are in the cache.
    WALKED_ROWS = 64

cdef struct Combinations:
    Pass read
    int64_t count, exact  # The first `exact` combinations are compensated.
    int64_t along  # the features that are walked along their rows: all or none
    # Those have the first `slots` places, and the other columns have `width` more, in whole groups.
    int64_t slots, width
    const double* shift
    const double* packing_shift  # It is zero for the long columns.
    # These are by place.
    const double* factors  # a row for each combination
    const double* norms  # √Σ w z²
    const double* reaches  # by combination: Σ |c|·norm, or zero for no bias

cdef struct Scores:
    # One panel's rows.
    double* weights
    double* unit_biases  # BIAS / √w
    Pairs values  # by combination: E, and then w·E
    double* squares  # by combination: Σ w E² by lane


cdef void find_columns(const Combinations* job, Visit* visit, double* panel,
                       const double** columns_out) noexcept nogil:
    """Find the columns, then ones, and then the low part of each long column."""
    cdef const Layout* block = job.read.block
    cdef const Column* column
    cdef int64_t j, start = visit.start, count = visit.count
    cdef int64_t packed = 0 if job.along else block.packed_together
    cdef double* spare = panel + (block.width - job.along) * PITCH
    cdef double* own
    for j in range(job.width):
        columns_out[j] = panel + j * PITCH
    if packed:
        pack_first(block, packed, start, count, job.packing_shift, panel,
                   next_fetch(&visit.ahead, ceil_div(packed, 2), TRANSPOSE_EFFORT))
    fill(spare, count, 1)
    for j in range(job.along, block.width):
        column = block.columns + j
        own = panel + (j - job.along) * PITCH
        if j < packed:
            pass
        elif is_plain(column) and count == visit.length and not job.shift[j]:
            columns_out[j - job.along] = <const double*>column.data + start
        else:
            pack_column(column, start, count, job.packing_shift[j], own)
        if is_long(column):
            spare += PITCH
            shift_precisely(column, start, count, job.shift[j], pairs(own, spare))
    while spare + PITCH < panel + job.width * PITCH:
        spare += PITCH
        fill(spare, count, 0)


cdef void open_weights(const Layout* block, const Visit* visit, Scores scores) noexcept nogil:
    cdef int64_t row
    cdef vec weight
    if not block.weights:
        fill(scores.weights, visit.count, 1)
        fill(scores.unit_biases, visit.count, BIAS)
        return
    pack_column(block.weights, visit.start, visit.count, 0, scores.weights)
    for row from 0 <= row < visit.length by LANES:
        weight = load(scores.weights + row)
        store(scores.unit_biases + row, where_positive(weight, splat(BIAS) / root(weight)))


cdef void combine_columns(const Combinations* job, Visit* visit, const double** columns,
                          Scores scores) noexcept nogil:
    cdef int64_t a, j, row, at, length = visit.length
    cdef const double* factors
    cdef Pairs values
    for a in range(job.count):
        for row from 0 <= row < length by LANES:
            put_vec(scores.values, a * PITCH + row, twofold_vec(
                splat(job.reaches[a]) * load(scores.unit_biases + row), splat(0)))
    for j from 0 <= j < job.width by GROUP:
        for a in range(job.count):
            factors = job.factors + a * (job.slots + job.width) + job.slots + j
            values = offset(scores.values, a * PITCH)
            if a < job.exact:
                add_terms(True, factors, columns + j, length,
                          next_fetch(&visit.ahead, 1, GROUP * TERM_EFFORT), values)
            else:
                add_terms(False, factors, columns + j, length, next_fetch(&visit.ahead, 1, GROUP),
                          values)
    for a in range(job.count):
        store(scores.squares + a * LINE, splat(0))
        for row from 0 <= row < length by LANES:
            at = a * PITCH + row
            store(scores.values.hi + at, load(scores.values.hi + at)
                  - splat(job.reaches[a]) * load(scores.unit_biases + row))


cdef inline double to_scores(Scores scores, int64_t a, int64_t first,
                             int64_t stop) noexcept nogil:
    """Multiply some of a combination's values by their weights, and return their √Σ w E²."""
    cdef vec weight, squares = splat(0)
    cdef ddvec value, score
    cdef int64_t row
    for row from first <= row < stop by LANES:
        weight = load(scores.weights + row)
        value = get_vec(scores.values, a * PITCH + row)
        value = exact_sum(where_positive(weight, value.hi), where_positive(weight, value.lo))
        score = value * twofold_vec(weight, splat(0))
        put_vec(scores.values, a * PITCH + row, score)
        squares = muladd(score.hi, value.hi, squares)
    store(scores.squares + a * LINE, load(scores.squares + a * LINE) + squares)
    return sqrt(lane_sum(squares))


cdef inline void walk_strip(bint exact, const real* rows, RowStrip* strip, const Combinations* job,
                            int64_t a, int64_t first, Scores scores, Pairs sums) noexcept nogil:
    cdef Pairs values = offset(scores.values, a * PITCH + first)
    add_terms_along(exact, rows, strip, job.factors + a * (job.slots + job.width), job.reaches[a],
                    scores.unit_biases + first, values)
    add_gradient_along(exact, rows, strip, values, to_scores(scores, a, first, first + strip.count),
                       job.norms, offset(sums, a * (job.slots + job.width * LANES)))


cdef void walk_along(const real* data, const Combinations* job, const Visit* visit,
                     Scores scores, Pairs sums) noexcept nogil:
    """Finish the combinations and add the features' gradient, a strip of rows at a time."""
    cdef const Layout* block = job.read.block
    cdef int64_t a, first, vectors = job.slots // LANES
    cdef int64_t turns = job.count * WALKED_ROWS * (vectors + round_up(vectors, GROUP)) // GROUP
    cdef int64_t strip_bytes = WALKED_ROWS * block.columns.stride
    cdef RowStrip strip = RowStrip(job.along, block.row_pitch, 0, no_fetch(data))
    cdef const real* rows
    for first from 0 <= first < visit.count by WALKED_ROWS:
        rows = data + (visit.start + first) * strip.pitch
        strip.count = min(visit.count - first, <int64_t>WALKED_ROWS)
        strip.fetch = Fetch(<const char*>rows + max(strip_bytes, <int64_t>2 * PREFETCH_DISTANCE),
                            ceil_div(strip_bytes, turns))
        for a in range(job.exact):
            walk_strip(True, rows, &strip, job, a, first, scores, sums)
        for a in range(job.exact, job.count):
            walk_strip(False, rows, &strip, job, a, first, scores, sums)


cdef void add_column_gradients(const Combinations* job, Visit* visit, const double** columns,
                               Scores scores, Pairs sums) noexcept nogil:
    """Go from the last columns first, since they are the freshest in the cache."""
    cdef int64_t a, j
    cdef Pairs values, own
    cdef vec size
    for j from job.width - GROUP >= j >= 0 by GROUP:
        for a in range(job.count):
            values = offset(scores.values, a * PITCH)
            size = root(load(scores.squares + a * LINE))
            own = offset(sums, a * (job.slots + job.width * LANES) + job.slots + j * LANES)
            if a < job.exact:
                add_gradient(True, values, size, columns + j, job.norms + job.slots + j,
                             visit.length, next_fetch(&visit.ahead, 1, GROUP * TERM_EFFORT), own)
            else:
                add_gradient(False, values, size, columns + j, job.norms + job.slots + j,
                             visit.length, next_fetch(&visit.ahead, 1, GROUP), own)


cdef void combination_panel(const void* context, Visit* visit) noexcept nogil:
    cdef const Combinations* job = <const Combinations*>context
    cdef const Layout* block = job.read.block
    cdef int64_t a
    cdef double* panel = visit.workspace
    cdef double* weights = panel + job.width * PITCH
    cdef double* values = weights + 2 * PITCH
    cdef double* squares = values + 2 * job.count * PITCH
    cdef const double** columns = <const double**>(squares + job.count * LINE)
    cdef Scores scores = Scores(
        weights, weights + PITCH, pairs(values, values + job.count * PITCH), squares)
    cdef Pairs sums = pairs(visit.run, visit.run + job.read.size)
    if visit.is_first:  # A group of rows may run past the last.
        memset(weights, 0, (squares - weights) * sizeof(double))
    if job.along:
        visit.ahead.next_column += job.along
    find_columns(job, visit, panel, columns)
    open_weights(block, visit, scores)
    combine_columns(job, visit, columns, scores)
    if not job.along:
        for a in range(job.count):
            to_scores(scores, a, 0, visit.count)
    elif block.columns.kind == FLOAT64:
        walk_along(<const double*>block.columns.data, job, visit, scores, sums)
    else:
        walk_along(<const float*>block.columns.data, job, visit, scores, sums)
    add_column_gradients(job, visit, columns, scores, sums)


cdef int plan_combinations(Combinations* job, Call call, const double[:, ::1] factors,
                           const double[::1] norms, vector[int64_t]& owners) except -1:
    """Give each column its place. `owners` gets the column of each place that follows the slots."""
    cdef const Layout* block = job.read.block
    cdef int64_t a, j, k, at, p = block.width
    cdef double* packing_shift = call.scratch(p)
    job.along = block.features if block.row_pitch and block.features >= LANES else 0
    for j in range(p):
        packing_shift[j] = 0 if is_long(block.columns + j) else job.shift[j]
        if j < block.features and job.shift[j]:
            job.along = 0
    for j in range(job.along, p + 1):
        owners.push_back(j)
    for j in range(p):
        if is_long(block.columns + j):
            owners.push_back(j)
    job.slots = round_up(job.along, LANES)
    job.width = round_up(owners.size(), GROUP)
    cdef int64_t places = job.slots + job.width
    cdef double* own_factors = call.scratch(job.count * places, True)
    cdef double* own_norms = call.scratch(places, True)
    cdef double* reaches = call.scratch(job.count, True)
    for k in range(job.along + <int64_t>owners.size()):
        j = k if k < job.along else owners[k - job.along]
        at = slot_of(k, job.along) if k < job.along else job.slots + k - job.along
        own_norms[at] = norms[j]
        for a in range(job.count):
            own_factors[a * places + at] = factors[a, j]
        for a in range(job.exact):
            reaches[a] += fabs(factors[a, j]) * norms[j]
    job.packing_shift = packing_shift
    job.factors = own_factors
    job.norms = own_norms
    job.reaches = reaches
    return 0


def combination_sums(BlockView view, const double[::1] shift, const double[:, ::1] factors,
                     const double[::1] norms, int64_t exact, int threads,
                     double[:, :, ::1] sums_out):
    """Add g to `sums_out`. It, `factors` and `norms` have a last column for the ones."""
    cdef Call call = Call()
    cdef Combinations job
    cdef vector[int64_t] owners
    job.read.block = &view.layout
    job.count = factors.shape[0]
    job.exact = exact
    job.shift = &shift[0]
    plan_combinations(&job, call, factors, norms, owners)
    cdef int64_t a, j, at, size = job.slots + job.width * LANES
    job.read.on_panel = combination_panel
    job.read.has_low_parts = True
    job.read.size = job.count * size
    job.read.workspace_size = (2 + 2 * job.count + job.width) * PITCH + job.count * LINE + job.width
    job.read.products_per_row = 2 * (TERM_EFFORT * exact + job.count - exact) * (
        job.slots + job.width)
    job.read.prefetching_effort = job.read.products_per_row
    run_pass(&job.read, call, threads)
    cdef Pairs sums, totals
    for a in range(job.count):
        sums = offset(matrix_pairs(sums_out), a * factors.shape[1])
        totals = offset(job.read.total, a * size)
        for j in range(job.along):
            put(sums, j, get(sums, j) + get(totals, slot_of(j, job.along)))
        for j in range(<int64_t>owners.size()):
            at = owners[j]
            put(sums, at, get(sums, at) + twofold_sum(get_vec(totals, job.slots + j * LANES)))
