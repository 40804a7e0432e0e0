# Centred sums in double-double, as fastreg/_backends/sums.py lays them out.
#
# Needs: gram/runs, gram/columns

cdef enum:
    SHIFT_SAMPLES = 15
    CENTRED_BAND = LINE

cdef struct Sums:
    int64_t features, width
    dd weight
    Pairs mean, squares, cross


cdef Sums view_arrays(const double[:, ::1] mean, const double[:, ::1] squares,
                      const double[:, :, ::1] cross) noexcept:
    cdef Sums view
    view.width = cross.shape[1]
    view.features = cross.shape[2]
    view.mean = vector_pairs(mean)
    view.squares = vector_pairs(squares)
    view.cross = matrix_pairs(cross)
    return view


cdef Sums view_sums(sums) except *:
    cdef Sums view = view_arrays(sums.mean, sums.squares, sums.cross)
    view.weight = twofold(sums.weight[0], sums.weight[1])
    return view


cdef void choose_shift(const Layout* block, double* shift_out) noexcept nogil:
    """Choose the median of a few scattered rows, which neither an outlier nor sorting can mislead.

    It is also one of the column's own values, so constants and dummies stay exact.
    """
    cdef int64_t rows[SHIFT_SAMPLES]
    cdef double values[SHIFT_SAMPLES]
    cdef double weight = 1
    cdef int64_t i, j, row, count, chosen = 0
    for i in range(SHIFT_SAMPLES):
        # Steps of the golden ratio do not fall in with a period in the data.
        row = <int64_t>((i + 1) * 0.6180339887498949 % 1 * block.rows)
        if block.weights:
            read_column(block.weights, row, 1, 0, &weight)
        if weight > 0:
            rows[chosen] = row
            chosen += 1
    for j in range(block.width):
        count = 0
        values[0] = 0
        for i in range(chosen):
            read_column(block.columns + j, rows[i], 1, 0, values + count)
            count += <bint>isfinite(values[count])
        nth_element(&values[0], &values[count // 2], &values[0] + count)
        shift_out[j] = values[count // 2]


cdef struct Totals:
    const GramJob* gram
    Sums* sums


cdef void centre_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    """Centre a band of rows, and its mirror image, whose writes then fill whole cache lines."""
    cdef const GramJob* gram = (<Totals*>context).gram
    cdef Sums* sums = (<Totals*>context).sums
    cdef int64_t i, j, first = gram.ones + 1, features = sums.features, band = task * CENTRED_BAND
    cdef int64_t stop = min(band + CENTRED_BAND, sums.width)
    cdef dd totals[CENTRED_BAND]
    cdef dd product
    for i in range(band, stop):
        totals[i - band] = get(gram.read.total, entry(gram, first + i, gram.ones))
    for j in range(min(stop, features)):
        for i in range(max(band, j), stop):
            product = get(gram.read.total, entry(gram, first + i, first + j))
            product = product - totals[i - band] * get(sums.mean, j)
            put(sums.cross, i * features + j, product)
            if i < features:
                put(sums.cross, j * features + i, product)


cdef int centre(const GramJob* gram, Call call, Sums* sums, int threads,
                double* about_shift_out) except -1:
    """C = G − s sᵀ / W, where s holds the sums about the shift."""
    cdef int64_t i, first = gram.ones + 1
    cdef dd total, product
    cdef Totals job = Totals(gram, sums)
    sums.weight = get(gram.read.total, entry(gram, gram.ones, gram.ones))
    if sums.weight.hi == 0:
        return 0
    for i in range(sums.width):
        total = get(gram.read.total, entry(gram, first + i, gram.ones))
        product = get(gram.read.total, entry(gram, first + i, first + i))
        put(sums.mean, i, total / sums.weight)
        put(sums.squares, i, product - total * get(sums.mean, i))
        about_shift_out[i] = product.hi
    call.share(&job, centre_band, ceil_div(sums.width, CENTRED_BAND),
               LANES * TWOFOLD_EFFORT * CENTRED_BAND * sums.features // 2, threads)
    for i in range(sums.width):
        put(sums.mean, i, get(sums.mean, i) + widen(gram.shift[i]))
    return 0


def sum_block(BlockView view, const double[::1] shift, bint precise, const double[:, :] lower,
              int threads, mean_out, squares_out, cross_out, double[::1] about_shift_out):
    """Returns the count of rows and the two parts of Σw.

    A shift of None is chosen from the data. `about_shift_out` gets the squares about the shift.
    With a unit triangle `lower`, the sums are those of shift + L⁻¹(x − shift), in float64.
    """
    cdef Call call = Call()
    cdef Sums sums = view_arrays(mean_out, squares_out, cross_out)
    cdef double* used_shift = call.scratch(sums.width)
    cdef const double* triangle = NULL
    cdef GramJob gram
    cdef ColumnSums wide
    cdef int64_t j, count
    if shift is not None:
        memcpy(used_shift, &shift[0], sums.width * sizeof(double))
    if not (sums.features or precise) and max(view.layout.rows, TOO_WIDE) < sums.width:
        wide.block = &view.layout
        wide.shift = used_shift
        wide.chooses_shift = shift is None
        count = sum_wide_columns(&wide, call, &sums.weight, threads)
        if count:
            for j in range(sums.width):
                put(sums.mean, j, get(wide.totals, j) / sums.weight)
                put(sums.squares, j, get(wide.squares, j) - get(wide.totals, j) * get(sums.mean, j))
                put(sums.mean, j, get(sums.mean, j) + widen(used_shift[j]))
                about_shift_out[j] = wide.squares.hi[j]
        return count, (sums.weight.hi, sums.weight.lo)
    if shift is None:
        choose_shift(&view.layout, used_shift)
    if lower is not None:
        triangle = pack_triangle(call, lower)
    sum_gram(&gram, call, &view.layout, sums.features, precise, used_shift, triangle, threads)
    centre(&gram, call, &sums, threads, &about_shift_out[0])
    return <int64_t>gram.read.total.hi[gram.size], (sums.weight.hi, sums.weight.lo)


def merge(first, second, mean_out, squares_out, cross_out):
    """C = C₁ + C₂ + d dᵀ W₁W₂/W, with d = μ₂ − μ₁. Returns the two parts of W."""
    cdef Call call = Call()
    cdef Sums a = view_sums(first), b = view_sums(second)
    cdef Sums out = view_arrays(mean_out, squares_out, cross_out)
    cdef Pairs gap = new_pairs(call, a.width)
    cdef dd weight = a.weight + b.weight
    cdef dd share = b.weight / weight, weighted_gap
    cdef int64_t i, j, at, whole = a.features - a.features % LANES
    with nogil:
        for i in range(a.width):
            put(gap, i, get(b.mean, i) - get(a.mean, i))
        for i in range(a.width):
            if call.watch.stopped(0, 16 * a.features):
                break
            # From the heavier side, so that a slight chunk far away costs the mean no digits.
            if share.hi <= 0.5:
                put(out.mean, i, get(a.mean, i) + get(gap, i) * share)
            else:
                put(out.mean, i, get(b.mean, i) - get(gap, i) * (a.weight / weight))
            weighted_gap = get(gap, i) * (a.weight * share)
            put(out.squares, i,
                get(a.squares, i) + get(b.squares, i) + weighted_gap * get(gap, i))
            at = i * a.features
            for j from 0 <= j < whole by LANES:
                put_vec(out.cross, at + j, get_vec(a.cross, at + j) + get_vec(b.cross, at + j)
                        + splat_twofold(weighted_gap) * get_vec(gap, j))
            for j in range(whole, a.features):
                put(out.cross, at + j,
                    get(a.cross, at + j) + get(b.cross, at + j) + weighted_gap * get(gap, j))
    call.raise_if_interrupted()
    return weight.hi, weight.lo
