# Scores, and the sum of their outer products, for robust standard errors.
#
# With v = [1, columns − shift]: the residual is e = c·v, the regressors z are some of v, the
# leverage is h = w‖Tz‖² for a lower triangular T, and the score is s = w e / (1 − h)^(power/2).
# A row may stand for n equal ones, and may have a leverage on effects too. Then h is each copy's
# whole leverage, and s is divided by √n.
# The sums are of s²(Tz)(Tz)ᵀ, or of s²zzᵀ if there is no T. All is float64, or all double-double.
#
# Needs: gram/runs

cdef enum:
    # After the sums: the count of rows, Σh, Σwe², and the count of rows with h near 1.
    SEEN_ROWS, SEEN_LEVERAGE, SEEN_RSS, SEEN_FULL

cdef enum:
    # Vectors of rows that are whitened at a time, for each of a group of outputs.
    WHITENED_VECTORS = 2

cdef struct ScoreJob:
    GramJob gram
    Pairs combination  # c
    Pairs whitener  # T, with gram.ones blank rows before it; NULL if there is none
    const int64_t* regressors  # places in v
    int64_t size, panel_size
    int power
    double least_gap  # A row with 1 − h no greater has no score, and is marked as full.
    const double* counts  # n, or NULL
    const double* leverages  # on the effects, or NULL
    # Each may be NULL. `white` is double-double, with a row for each regressor.
    uint8_t* full_out
    double* leverage_out
    double* scores_out
    Pairs white_out

cdef struct ScoreColumns:
    Pairs values, residuals, gaps, scores  # v, e, 1 − h and s
    double* weights
    double* leverage


cdef ScoreColumns read_values(const ScoreJob* job, Visit* visit) noexcept nogil:
    cdef const Layout* block = job.gram.read.block
    cdef int64_t j, start = visit.start, count = visit.count
    cdef double* spare = visit.workspace + job.panel_size
    cdef ScoreColumns at
    at.residuals = pairs(spare, spare + PITCH)
    at.gaps = pairs(spare + 2 * PITCH, spare + 3 * PITCH)
    at.scores = pairs(spare + 4 * PITCH, spare + 5 * PITCH)
    at.weights = spare + 6 * PITCH
    at.leverage = spare + 7 * PITCH
    at.values = pairs(spare + 8 * PITCH, spare + (9 + block.width) * PITCH)
    fill(at.values.hi, count, 1)
    if block.weights:
        pack_column(block.weights, start, count, 0, at.weights)
    else:
        at.weights = at.values.hi
    if not job.gram.precise:
        pack(block, start, count, job.gram.shift, at.values.hi + PITCH,
             next_fetch(&visit.ahead, ceil_div(block.packed_together, 2), TRANSPOSE_EFFORT)
             if block.packed_together else no_fetch(spare))
        return at
    fill(at.values.lo, count, 0)
    pack(block, start, count, job.gram.unit, at.values.hi + PITCH, no_fetch(spare))
    for j in range(block.width):
        shift_precisely(block.columns + j, start, count, job.gram.shift[j],
                        offset(at.values, (j + 1) * PITCH))
    return at


cdef inline void whiten_rows(int vectors, const ScoreJob* job, int64_t group, const double* values,
                             double* white_out, double* leverage) noexcept nogil:
    cdef const double* factors = job.whitener.hi + group * job.size
    cdef const double* column
    cdef vec totals[GROUP][WHITENED_VECTORS]
    cdef vec squares
    cdef int64_t j
    cdef int i, k
    for i in range(GROUP):
        for k in range(vectors):
            totals[i][k] = splat(0)
    for j in range(group + GROUP - job.gram.ones):
        column = values + job.regressors[j] * PITCH
        for i in range(GROUP):
            for k in range(vectors):
                totals[i][k] = muladd(
                    splat(factors[i * job.size + j]), load(column + k * LANES), totals[i][k])
    for k in range(vectors):
        squares = load(leverage + k * LANES)
        for i in range(GROUP):
            store(white_out + i * PITCH + k * LANES, totals[i][k])
            squares = muladd(totals[i][k], totals[i][k], squares)
        store(leverage + k * LANES, squares)


cdef void whiten(const ScoreJob* job, ScoreColumns* at, int64_t length,
                 double* panel) noexcept nogil:
    cdef int64_t group, row, whole = length - length % (WHITENED_VECTORS * LANES)
    for row from 0 <= row < whole by WHITENED_VECTORS * LANES:
        for group from 0 <= group < job.gram.columns by GROUP:
            whiten_rows(WHITENED_VECTORS, job, group, at.values.hi + row,
                        panel + group * PITCH + row, at.leverage + row)
    for row from whole <= row < length by LANES:
        for group from 0 <= group < job.gram.columns by GROUP:
            whiten_rows(1, job, group, at.values.hi + row, panel + group * PITCH + row,
                        at.leverage + row)
    for row from 0 <= row < length by LANES:
        store(at.leverage + row, load(at.leverage + row) * load(at.weights + row))
        store(at.gaps.hi + row, splat(1) - load(at.leverage + row))


cdef void whiten_precisely(const ScoreJob* job, ScoreColumns* at, int64_t length,
                           Pairs panel) noexcept nogil:
    cdef int64_t i, row
    cdef ddvec white, leverage
    for i in range(job.gram.ones, job.gram.columns):
        combine_precisely(offset(job.whitener, i * job.size), job.regressors,
                          i + 1 - job.gram.ones, at.values, length, offset(panel, i * PITCH))
    for row from 0 <= row < length by LANES:
        leverage = splat_twofold(widen(0))
        for i in range(job.gram.ones, job.gram.columns):
            white = get_vec(panel, i * PITCH + row)
            leverage = leverage + white * white
        leverage = leverage * twofold_vec(load(at.weights + row), splat(0))
        store(at.leverage + row, leverage.hi)
        put_vec(at.gaps, row, splat_twofold(widen(1)) - leverage)


cdef void complete_gaps(const ScoreJob* job, ScoreColumns* at, const Visit* visit) noexcept nogil:
    cdef int64_t i
    cdef double copies
    for i in range(visit.count if job.leverages else 0):
        at.gaps.hi[i] -= job.leverages[visit.start + i]
    for i in range(visit.count if job.counts else 0):
        copies = job.counts[visit.start + i]
        at.gaps.hi[i] = (at.gaps.hi[i] + (copies - 1)) / copies


cdef void share_among_copies(const double* counts, int64_t count, double* scores) noexcept nogil:
    cdef int64_t i, whole = count - count % LANES
    for i from 0 <= i < whole by LANES:
        store(scores + i, load(scores + i) / root(load(counts + i)))
    for i in range(whole, count):
        scores[i] /= sqrt(counts[i])


cdef void make_scores(const ScoreJob* job, ScoreColumns* at, Visit* visit) noexcept nogil:
    """Make the scores. A score needs no low part: its rounding is that of its own row's term."""
    cdef vec rows = splat(0), leverage = splat(0), rss = splat(0), full = splat(0)
    cdef vec weight, score, gap, clear
    cdef int64_t row
    for row from 0 <= row < visit.length by LANES:
        weight = load(at.weights + row)
        score = weight * load(at.residuals.hi + row)
        rows = rows + where_positive(weight, splat(1)) + where_positive(-weight, splat(NAN))
        leverage = leverage + load(at.leverage + row)
        rss = muladd(score, load(at.residuals.hi + row), rss)
        if job.power:
            gap = load(at.gaps.hi + row)
            clear = gap - splat(job.least_gap)
            full = full + (splat(1) - where_positive(clear, splat(1)))
            score = where_positive(clear, score / (gap if job.power == 2 else root(gap)))
        store(at.scores.hi + row, score)
    add_sums(visit.run + job.gram.size, rows, leverage, rss, full)


cdef void write_rows(const ScoreJob* job, const ScoreColumns* at, const Visit* visit,
                     Pairs panel) noexcept nogil:
    cdef int64_t i, place, rows = job.gram.read.block.rows, size = visit.count * sizeof(double)
    if job.full_out:
        for i in range(visit.count):
            job.full_out[visit.start + i] = not at.gaps.hi[i] > job.least_gap
    if job.leverage_out:
        memcpy(job.leverage_out + visit.start, at.leverage, size)
        memcpy(job.scores_out + visit.start, at.scores.hi, size)
    if job.white_out.hi:
        for i in range(job.size):
            place = (job.gram.ones + i) * PITCH
            memcpy(job.white_out.hi + i * rows + visit.start, panel.hi + place, size)
            if job.gram.precise:
                memcpy(job.white_out.lo + i * rows + visit.start, panel.lo + place, size)


cdef void add_scored_products(const ScoreJob* job, const ScoreColumns* at, Visit* visit,
                              double* panel) noexcept nogil:
    cdef const GramJob* gram = &job.gram
    cdef Operand operands[GROUP]
    cdef Fetch first, second
    cdef int64_t group, i
    for group from 0 <= group < gram.columns by GROUP:
        for i in range(GROUP):
            operands[i] = Operand(panel + (group + i) * PITCH, 0)
            if group + i >= gram.ones and not job.whitener.hi:
                operands[i].values = at.values.hi + job.regressors[group + i - gram.ones] * PITCH
        first = next_fetch(&visit.ahead, 1, GROUP * GROUP // 2)
        second = next_fetch(&visit.ahead, 1, GROUP * GROUP // 2)
        diagonal_tile(True, True, operands, at.scores.hi, panel + group * PITCH, visit.length,
                      first, second, visit.run + entry(gram, group, group))
    add_products(gram, panel, visit.length, &visit.ahead, visit.worker, visit.run)


cdef void add_scored_products_precisely(const ScoreJob* job, const ScoreColumns* at, Visit* visit,
                                        Pairs panel) noexcept nogil:
    cdef double* norms = visit.workspace + PITCH
    cdef int64_t i, row
    cdef ddvec value
    cdef vec squares
    for i in range(job.gram.ones, job.gram.columns):
        squares = splat(0)
        for row from 0 <= row < visit.length by LANES:
            value = get_vec(panel, i * PITCH + row) * twofold_vec(
                load(at.scores.hi + row), splat(0))
            put_vec(panel, i * PITCH + row, value)
            squares = muladd(value.hi, value.hi, squares)
        store(norms + i * LANES, root(squares))
    add_precise_products(&job.gram, panel, norms, visit.length, &visit.ahead, visit.worker,
                         visit.run)


cdef void score_panel(const void* context, Visit* visit) noexcept nogil:
    cdef const ScoreJob* job = <const ScoreJob*>context
    cdef int64_t width = job.gram.read.block.width + 1
    cdef Pairs panel = open_panel(&job.gram, visit)
    cdef ScoreColumns at = read_values(job, visit)
    fill(at.leverage, visit.length, 0)
    if job.gram.precise:
        combine_precisely(job.combination, NULL, width, at.values, visit.length, at.residuals)
        whiten_precisely(job, &at, visit.length, panel)
    else:
        combine(job.combination.hi, width, at.values.hi, visit.length, at.residuals.hi)
        if job.whitener.hi:
            whiten(job, &at, visit.length, panel.hi)
    if job.power:
        complete_gaps(job, &at, visit)
    make_scores(job, &at, visit)
    if job.counts:
        share_among_copies(job.counts + visit.start, visit.count, at.scores.hi)
    write_rows(job, &at, visit, panel)
    if job.leverage_out:
        return
    if job.gram.precise:
        add_scored_products_precisely(job, &at, visit, panel)
    else:
        add_scored_products(job, &at, visit, panel.hi)


cdef int plan_scores(ScoreJob* job, Call call, const Layout* block, model) except -1:
    cdef const double[::1] shift = model.shift
    cdef const int64_t[::1] regressors = model.regressors
    cdef const double[:, :, ::1] whitener = model.whitener
    cdef const double[::1] counts = model.counts, leverages = model.leverages
    cdef int64_t size = regressors.shape[0]
    memset(job, 0, sizeof(ScoreJob))
    plan_gram(&job.gram, block, size - 1, size - 1, model.precise)
    job.gram.read.on_panel = score_panel
    job.gram.shift = &shift[0]
    job.gram.unit = call.scratch(block.width, True)  # Here it serves as a shift of zero.
    job.regressors = &regressors[0]
    job.size = size
    job.panel_size = job.gram.read.workspace_size
    job.gram.read.workspace_size += PITCH * (8 + (1 + job.gram.precise) * (block.width + 1))
    job.combination = vector_pairs(model.combination)
    job.power = model.power
    job.least_gap = model.least_gap
    if counts is not None:
        job.counts = &counts[0]
    if leverages is not None:
        job.leverages = &leverages[0]
    if whitener is not None:
        job.whitener = new_pairs(call, job.gram.columns * size)
        memcpy(job.whitener.hi + job.gram.ones * size, &whitener[0, 0, 0], size * size * 8)
        memcpy(job.whitener.lo + job.gram.ones * size, &whitener[1, 0, 0], size * size * 8)
        job.gram.read.products_per_row *= 2
    return 0


def sum_scores(BlockView view, model, int threads, double[:, :, ::1] meat_out,
               uint8_t[::1] full_out):
    """Returns the count of rows, Σh, Σwe², and the count of full rows."""
    cdef Call call = Call()
    cdef ScoreJob job
    cdef Pairs meat = matrix_pairs(meat_out)
    cdef int64_t i, j
    plan_scores(&job, call, &view.layout, model)
    if full_out is not None:
        job.full_out = &full_out[0]
    run_pass(&job.gram.read, call, threads)
    for i in range(job.size):
        for j in range(i + 1):
            put(meat, i * job.size + j, get(
                job.gram.read.total, entry(&job.gram, job.gram.ones + i, job.gram.ones + j)))
            put(meat, j * job.size + i, get(meat, i * job.size + j))
    return [job.gram.read.total.hi[job.gram.size + i] for i in range(SEEN_FULL + 1)]


def score_rows(BlockView view, model, int threads, double[::1] leverage_out,
               double[::1] scores_out, double[:, :, ::1] white_out):
    """Write each row's own values. The model has a whitener, and `white_out` may be None."""
    cdef Call call = Call()
    cdef ScoreJob job
    plan_scores(&job, call, &view.layout, model)
    job.leverage_out = &leverage_out[0]
    job.scores_out = &scores_out[0]
    if white_out is not None:
        job.white_out = matrix_pairs(white_out)
    run_pass(&job.gram.read, call, threads)
