# Z = X − mean in float64 and C order, where the mean is double-double.
#
# Needs: runtime/call, simd/twofold, rows/block

cdef enum:
    # Columns are written at a stride, so the rows of a task should stay in cache.
    CENTRED_TASK_ROWS = 64

cdef struct Centring:
    const Layout* block
    Pairs mean
    double* centred


cdef void centre_rows(const real* data, const Centring* job, int64_t first,
                      int64_t stop) noexcept nogil:
    cdef int64_t i, j, n = job.block.features
    cdef const real* row
    for i in range(first, stop):
        row = data + i * job.block.row_pitch
        for j in range(n):
            job.centred[i * n + j] = (row[j] - job.mean.hi[j]) - job.mean.lo[j]


cdef void centring_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Centring* job = <Centring*>context
    cdef const Layout* block = job.block
    cdef int64_t i, j, first = task * CENTRED_TASK_ROWS
    cdef int64_t count = min(block.rows - first, <int64_t>CENTRED_TASK_ROWS)
    cdef double values[CENTRED_TASK_ROWS]
    if not block.row_pitch:
        for j in range(block.features):
            read_column(block.columns + j, first, count, job.mean.hi[j], values)
            for i in range(count):
                job.centred[(first + i) * block.features + j] = values[i] - job.mean.lo[j]
    elif block.columns.kind == FLOAT64:
        centre_rows(<const double*>block.columns.data, job, first, first + count)
    else:
        centre_rows(<const float*>block.columns.data, job, first, first + count)


def centre_block(BlockView view, const double[:, :] mean, int threads, double[:, ::1] centred_out):
    """Centre the features. Each half of `mean` is contiguous."""
    cdef Centring job = Centring(&view.layout, pairs(&mean[0, 0], &mean[1, 0]), &centred_out[0, 0])
    Call().share(&job, centring_work, ceil_div(view.layout.rows, CENTRED_TASK_ROWS),
                 4 * CENTRED_TASK_ROWS * view.layout.features, threads)
