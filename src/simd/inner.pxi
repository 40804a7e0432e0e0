# Products of double-double matrices.
#
# Needs: simd/twofold

cdef struct Inner:
    Pairs a, b, product
    int64_t a_pitch, b_pitch, a_rows, b_rows, length


cdef void inner_work(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Inner* job = <Inner*>context
    cdef int64_t i, j, first = task * LINE
    for i in range(first, min(first + LINE, job.b_rows)):
        for j in range(job.a_rows):
            put(job.product, j * job.b_rows + i, twofold_dot(
                offset(job.a, j * job.a_pitch), offset(job.b, i * job.b_pitch), job.length))


def inner(const double[:, :, :] a, const double[:, :, :] b, int threads,
          double[:, :, ::1] product_out):
    """Write A Bᵀ in double-double. Each row of A and B is contiguous."""
    cdef Inner job = Inner(
        pairs(&a[0, 0, 0], &a[1, 0, 0]), pairs(&b[0, 0, 0], &b[1, 0, 0]), matrix_pairs(product_out),
        a.strides[1] // 8, b.strides[1] // 8, a.shape[1], b.shape[1], a.shape[2])
    Call().share(&job, inner_work, ceil_div(job.b_rows, LINE),
                 TWOFOLD_EFFORT * LINE * job.a_rows * job.length, threads)
