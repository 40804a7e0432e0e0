# Reading rows so that each lies along the lanes, and adding them to a fit's sums.
#
# Sums have a row of numbers for each of the k columns, filled as far as the diagonal.
#
# Needs: rows/panel, groups/solver

cdef enum:
    # Rows past a gathered one to prefetch: those of the next call or so.
    GATHER_AHEAD = 1024

cdef struct RowBuffer:
    # Up to PANEL_ROWS rows of [1, x, y]. One that is missing has a weight of zero.
    double* rows
    double weights[PANEL_ROWS]
    bint has_bad_value


cdef void read_values_at(const Column* column, int64_t start, const int64_t* places, int64_t count,
                         double* out) noexcept nogil:
    cdef const double* values = <const double*>column.data
    cdef int64_t i, step = column.stride // 8
    if not places:
        read_column(column, start, count, 0, out)
    elif column.kind == FLOAT64 and is_aligned_float(column):
        for i in range(count):
            prefetch_soon(values + (places[i] + GATHER_AHEAD) * step)
            out[i] = values[places[i] * step]
    else:
        for i in range(count):
            read_column(column, places[i], 1, 0, out + i)


cdef inline bint is_refused(double value, bint drops_missing) noexcept nogil:
    return not (isfinite(value) or (drops_missing and value != value))


cdef void read_rows(const number* _type, const ManyFits* job, int64_t start, const int64_t* places,
                    int64_t count, RowBuffer* buffer) noexcept nogil:
    """Read the rows from `start`, or those at `places`."""
    cdef const Layout* block = job.block
    cdef double values[PANEL_ROWS]
    cdef double* weights = buffer.weights
    cdef double* out
    cdef int64_t i, j, pitch = job.vectors * doubles_in(_type)
    cdef vec probe = splat(0)
    cdef double scale
    for j in range(block.width + (block.weights != NULL)):
        read_values_at(block.columns + j, start, places, count, values)
        pad(values, count)
        for i from 0 <= i < count by LANES:
            probe = muladd(load(values + i), splat(0), probe)
        scale = job.scales[j]
        if j == block.width:
            for i in range(count):
                weights[i] = values[i] * scale
                buffer.has_bad_value |= values[i] < 0
            break
        out = element(<number*>buffer.rows, j + 1)
        for i in range(count):
            out[i * pitch] = values[i] * scale
        if number is ddvec:
            if is_long(block.columns + j):
                for i in range(count):
                    read_column(block.columns + j, places[i] if places else start + i, 1, values[i],
                                out + i * pitch + LANES)
                    out[i * pitch + LANES] *= scale
    if not block.weights:
        fill(weights, count, 1)
    if lane_sum(probe) != 0:
        for i in range(count):
            for j in range(job.k):
                scale = element(<number*>(buffer.rows + i * pitch), j)[0] if j else weights[i]
                buffer.has_bad_value |= is_refused(scale, job.drops_missing)
                weights[i] = weights[i] if isfinite(scale) else 0


cdef void open_buffer(const number* _type, const ManyFits* job, RowBuffer* buffer,
                      double* space) noexcept nogil:
    cdef int64_t i, pitch = job.vectors * doubles_in(_type)
    buffer.rows = space
    buffer.has_bad_value = False
    memset(space, 0, PANEL_ROWS * pitch * sizeof(double))
    for i in range(PANEL_ROWS):
        space[i * pitch] = 1


cdef inline void take_shift(int64_t k, const ManyFits* job, const number* row,
                            number* shift_out) noexcept nogil:
    """Shift by one of the fit's own rows, so that a constant column sums to exactly zero."""
    cdef int64_t v
    for v in range(ceil_div(k, LANES)):
        shift_out[v] = where_above_zero(splat(job.has_intercept), row[v])
    element(shift_out, 0)[0] = 0


cdef inline void clear_sums(int64_t k, number* sums) noexcept nogil:
    cdef int64_t e
    for e in range(k * ceil_div(k, LANES)):
        sums[e] = lifted(sums, splat(0))


cdef inline void add_outer(int64_t k, const number* row, const number* shift, double weight,
                           number* sums, number* spare) noexcept nogil:
    """sums += w z zᵀ. `spare` has room for two rows."""
    cdef int64_t i, v, vectors = ceil_div(k, LANES)
    cdef number factor, weighted
    if k <= LANES:  # Broadcasts from the row itself do not wait for a store.
        weighted = (row[0] - shift[0]) * lifted(row, splat(weight))
        sums[0] = sums[0] + weighted
        for i in range(1, k):
            factor = spread_element(row, i) - spread_element(shift, i)
            sums[i] = plus_product(sums[i], factor, weighted)
        return
    for v in range(vectors):
        spare[v] = row[v] - shift[v]
        spare[vectors + v] = spare[v] * lifted(row, splat(weight))
    for i in range(k):
        factor = spread_element(spare, i)
        for v in range(<uint64_t>i // LANES + 1):
            sums[i * vectors + v] = plus_product(sums[i * vectors + v], factor, spare[vectors + v])


cdef inline void add_scaled(int64_t k, const number* sums, double factor, const number* other,
                            number* sums_out) noexcept nogil:
    """sums_out = sums + factor × other."""
    cdef int64_t i, v, vectors = ceil_div(k, LANES)
    for i in range(k):
        for v in range(i * vectors, i * vectors + i // LANES + 1):
            sums_out[v] = plus_product(sums[v], lifted(sums, splat(factor)), other[v])


cdef class ManyRequest:
    """What every kernel of many fits is given, and the arrays that it fills."""
    cdef ManyFits job
    cdef Call call
    cdef BlockView view

    def __cinit__(self, BlockView view, options, results):
        cdef const double[::1] scales = options.scales, epsilon = options.epsilon
        cdef const double[::1] ridge = options.ridge
        cdef double[:, ::1] theta = results.theta, errors = results.errors
        cdef double[:, ::1] centres = results.centres
        cdef double[:, :, ::1] factors = results.factors
        cdef int64_t[::1] counts = results.n_obs
        cdef uint8_t[::1] status = results.status
        self.call = Call()
        self.view = view
        memset(&self.job, 0, sizeof(ManyFits))
        if view is not None:
            self.job.block = &view.layout
        self.job.k = theta.shape[1] + 1
        self.job.vectors = ceil_div(theta.shape[1] + 1, LANES)
        self.job.min_rows = options.min_rows
        self.job.has_intercept = options.fit_intercept
        self.job.drops_missing = options.drop_missing
        self.job.starts_precise = options.precise
        self.job.scales = &scales[0]
        self.job.epsilon = &epsilon[0]
        self.job.watch = &self.call.watch
        self.job.theta = &theta[0, 0]
        self.job.counts = &counts[0]
        self.job.status = &status[0]
        if ridge is not None:
            self.job.ridge = &ridge[0]
        if errors is not None:
            self.job.errors = &errors[0, 0]
        if centres is not None:
            self.job.centres = &centres[0, 0]
        if factors is not None:
            self.job.factors = &factors[0, 0, 0]


cdef inline int64_t common_space(const ManyFits* job) noexcept nogil:
    """Return doubles for a batch and two buffers, at either precision."""
    return 2 * LANES * (batch_numbers(job.k) + 2 * PANEL_ROWS * job.vectors)


cdef double* open_batch(const number* _type, const ManyFits* job, Batch* batch, RowBuffer* buffers,
                        double* space) noexcept nogil:
    """Returns the space that is left."""
    cdef int64_t size = batch_numbers(job.k) * doubles_in(_type)
    memset(batch, 0, sizeof(Batch))
    memset(space, 0, size * sizeof(double))
    batch.space = space
    open_buffer(_type, job, buffers, space + size)
    size += PANEL_ROWS * job.vectors * doubles_in(_type)
    open_buffer(_type, job, buffers + 1, space + size)
    return space + common_space(job)
