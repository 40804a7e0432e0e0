# Combinations of columns that nearly cancel, and their products with every column.
#
# Eₐ = Σ cₐⱼ zⱼ with z = x − shift, by a compensated sum that is rounded once. Then Σ w Eₐ [z, 1, E]
# in float64, whose error is a share of ‖Eₐ‖ and not of the columns that cancelled in it.
#
# Needs: rows/passes, gram/products, sweep/residuals

cdef enum:
    # Operations for one term of a compensated sum.
    TERM_EFFORT = 10

cdef struct Combinations:
    Pass read
    const double* shift
    const double* zeros
    const double* factors  # a row for each combination
    Pairs constants  # −Σ c·shift
    int64_t count, stride


cdef void add_term(double factor, const double* column, int64_t length, Fetch fetch,
                   Pairs total) noexcept nogil:
    cdef vec factors = splat(factor)
    cdef ddvec product, step
    cdef int64_t i
    for i from 0 <= i < length by LANES:
        fetch_next(&fetch)
        product = exact_product(factors, load(column + i))
        step = exact_sum(load(total.hi + i), product.hi)
        put_vec(total, i, twofold_vec(step.hi, load(total.lo + i) + (step.lo + product.lo)))


cdef void combination_panel(const void* context, Visit* visit) noexcept nogil:
    cdef const Combinations* job = <const Combinations*>context
    cdef const Layout* block = job.read.block
    cdef int64_t a, i, j, p = block.width, count = visit.count, length = visit.length
    cdef double* panel = visit.workspace
    cdef double* weights = panel + p * PITCH
    cdef Pairs sums = pairs(weights + PITCH, weights + (1 + job.count) * PITCH)
    cdef double* spare = sums.lo + job.count * PITCH
    cdef Reader* readers = <Reader*>(spare + PITCH)
    cdef double factor
    pack(block, visit.start, count, job.zeros, panel,
         next_fetch(&visit.ahead, ceil_div(block.features, 2), TRANSPOSE_EFFORT)
         if block.row_pitch else no_fetch(panel))
    for a in range(job.count):
        fill(sums.hi + a * PITCH, count, job.constants.hi[a])
        fill(sums.lo + a * PITCH, count, job.constants.lo[a])
    for j in range(p):
        readers[j] = Reader(panel + j * PITCH, job.shift[j], <const char*>panel, 0)
        if is_long(block.columns + j):
            read_remainders(block.columns + j, visit.start, count, panel + j * PITCH, spare)
        for a in range(job.count):
            factor = job.factors[a * p + j]
            if factor:
                add_term(factor, panel + j * PITCH, length,
                         next_fetch(&visit.ahead, 1, TERM_EFFORT), offset(sums, a * PITCH))
            if factor and is_long(block.columns + j):
                subtract_multiple(sums.lo + a * PITCH, -factor, spare, count)
        if is_long(block.columns + j):
            pack_column(block.columns + j, visit.start, count, job.shift[j], panel + j * PITCH)
            readers[j].centre = 0
    fill(spare, count, 1)
    readers[p] = Reader(spare, 0, <const char*>panel, 0)
    if block.weights:
        pack_column(block.weights, visit.start, count, 0, weights)
    for a in range(job.count):
        readers[p + 1 + a] = Reader(sums.hi + a * PITCH, 0, <const char*>panel, 0)
        for i from a * PITCH <= i < a * PITCH + length by LANES:
            store(sums.hi + i, load(sums.hi + i) + load(sums.lo + i))
            store(sums.lo + i, load(sums.hi + i)
                  * load((weights if block.weights else spare) + i - a * PITCH))
    for a in range(job.count):
        walk_columns_back(p + 1 + job.count, readers, sums.lo + a * PITCH, length,
                          visit.run + a * job.stride)


def combination_sums(BlockView view, const double[::1] shift, const double[:, ::1] factors,
                     int threads, double[:, ::1] sums_out):
    cdef Call call = Call()
    cdef const Layout* block = &view.layout
    cdef int64_t a, j, terms = 0, p = block.width, count = factors.shape[0]
    cdef Combinations job
    job.shift = &shift[0]
    job.zeros = call.scratch(p, True)
    job.factors = &factors[0, 0]
    job.count = count
    job.stride = p + 1 + count + GROUP
    job.constants = new_pairs(call, count)
    for a in range(count):
        put(job.constants, a, widen(0) - twofold_dot(
            pairs(&factors[a, 0], job.zeros), pairs(job.shift, job.zeros), p))
        for j in range(p):
            terms += factors[a, j] != 0
    job.read.block = block
    job.read.on_panel = combination_panel
    job.read.has_low_parts = False
    job.read.size = count * job.stride
    job.read.products_per_row = TERM_EFFORT * terms + count * p
    job.read.workspace_size = (p + 2 + 2 * count) * PITCH + job.stride * sizeof(Reader) // 8
    job.read.prefetching_effort = TERM_EFFORT * terms + (
        TRANSPOSE_EFFORT * ceil_div(block.features, 2) if block.row_pitch else 0)
    run_pass(&job.read, call, threads)
    for a in range(count):
        memcpy(&sums_out[a, 0], job.read.total.hi + a * job.stride, (p + 1 + count) * 8)
