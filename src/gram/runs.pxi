# G for a whole block: which of the kernels takes each panel.
#
# Needs: rows/passes, gram/products, gram/narrow

cdef void gram_panel(const void* job, Visit* visit) noexcept nogil:
    cdef const GramJob* gram = <const GramJob*>job
    cdef const Layout* block = gram.read.block
    cdef int64_t start = visit.start, count = visit.count, length = visit.length
    cdef double* roots = visit.workspace
    cdef double* norms = roots + PITCH
    cdef Pairs panel = open_panel(gram, visit)
    cdef double* ones = panel.hi + gram.ones * PITCH
    cdef double* run = visit.run
    cdef const double* weights
    if gram.columns == GROUP and not (gram.precise or gram.triangle):
        if block.weights:
            add_narrow_products(True, gram, start, count, &visit.ahead, panel.hi, run)
        else:
            add_narrow_products(False, gram, start, count, &visit.ahead, panel.hi, run)
        return
    if block.weights:
        weights = <const double*>block.weights.data + start
        if gram.precise or count < length or not is_plain(block.weights):
            weights = ones
            pack_column(block.weights, start, count, 0, ones)
        run[gram.size] += count_positive(
            weights, length, next_fetch(&visit.ahead, 1, ROOT_EFFORT), roots)
    else:
        run[gram.size] += count
        if visit.is_first or count < PANEL_ROWS:
            fill(ones, count, 1)
    if gram.precise:
        pack_precisely(gram, start, count, offset(panel, gram.ones * PITCH),
                       norms + gram.ones * LANES)
        add_precise_products(gram, panel, norms, length, &visit.ahead, visit.worker, run)
    else:
        pack_and_square(gram, start, count, roots if block.weights else NULL, &visit.ahead,
                        panel.hi, run)
        add_products(gram, panel.hi, length, &visit.ahead, visit.worker, run)


cdef int prepare_gram(GramJob* gram, Call call, const Layout* block, int64_t crossed, bint precise,
                      const double* shift) except -1:
    cdef double* unit = call.scratch(PANEL_ROWS)
    fill(unit, PANEL_ROWS, 1)
    plan_gram(gram, block, block.width, crossed, precise)
    gram.read.on_panel = gram_panel
    gram.shift = shift
    gram.unit = unit
    return 0


cdef int sum_gram(GramJob* gram, Call call, const Layout* block, int64_t crossed, bint precise,
                  const double* shift, const double* triangle, int threads) except -1:
    prepare_gram(gram, call, block, crossed, precise, shift)
    if triangle:
        gram.triangle = triangle
        gram.read.workspace_size += TILE_HEIGHT * PITCH
        gram.read.products_per_row *= 2
    return run_pass(&gram.read, call, threads)
