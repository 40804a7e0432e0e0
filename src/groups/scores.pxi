# Each group's robust variances, from its run of rows and the factors of its fit. In float64.
#
#   z = [1, x, y] − shift,   e = v_y·z,   u = w e Σⱼ (vⱼ·z) mapⱼ
#   variances = Σ (the sum of u over a window of lags + 1 rows)² / (lags + 1), over every window
#   leverages = the largest w Σⱼ (vⱼ·z)² / pivotⱼ
#
# Needs: rows/panel, simd/vectors

cdef struct GroupScores:
    const Layout* block
    const int64_t* starts
    const int64_t* lags
    const double* factors  # as groups/solver writes them
    const double* maps  # (groups, k − 1, k − 1)
    int64_t groups, per_task, pitch, space
    double* workspace
    double* variances
    double* leverages


cdef void whiten_group_panel(const Layout* block, const double* v, int64_t start, int64_t count,
                             double* panel, double* leverage) noexcept nogil:
    """Write each vⱼ·z, with the residual last, and then multiply them all by w e."""
    cdef int64_t i, j, row, k = block.features + 2
    cdef double* scores = panel + (k - 1) * PITCH
    cdef double lanes[LANES]
    cdef vec total, white
    fill(panel, count, 1)
    for j in range(1, k):
        pack_column(block.columns + j - 1, start, count, v[k * k + j], panel + j * PITCH)
    for row from 0 <= row < count by LANES:
        for j from k > j > 0:
            total = splat(v[j * k + j]) * load(panel + j * PITCH + row)
            for i in range(j):
                total = muladd(splat(v[j * k + i]), load(panel + i * PITCH + row), total)
            store(panel + j * PITCH + row, total)
    if block.weights:
        pack_column(block.weights, start, count, 0, panel + k * PITCH)
        for row in range(count):
            scores[row] *= panel[k * PITCH + row]
    for row from 0 <= row < count by LANES:
        total = splat(0)
        for j in range(k - 1):
            white = load(panel + j * PITCH + row)
            total = muladd(white * white, splat(v[(k + 1) * k + j]), total)
        store(lanes, total * load(panel + k * PITCH + row) if block.weights else total)
        for i in range(min(count - row, <int64_t>LANES)):
            leverage[0] = max(leverage[0], lanes[i])
    for j in range(k - 1):
        for row from 0 <= row < count by LANES:
            store(panel + j * PITCH + row, load(panel + j * PITCH + row) * load(scores + row))


cdef inline void add_windows(double* sums, int64_t count, int64_t width,
                             double* squares) noexcept nogil:
    """Add the squares of the windows that end here. The sums before these lie just before them."""
    cdef int64_t row
    cdef double window
    cdef vec total = splat(0), windows
    for row from 0 <= row <= count - LANES by LANES:
        windows = load(sums + row) - load(sums + row - width)
        total = muladd(windows, windows, total)
    squares[0] += lane_sum(total)
    for row in range(count - count % LANES, count):
        window = sums[row] - sums[row - width]
        squares[0] += window * window


cdef inline void accumulate_three(double* sums, int64_t pitch, int64_t count) noexcept nogil:
    """Turn three runs into their running sums, which hides the latency of each."""
    cdef double last[3]
    cdef int64_t row
    cdef int i
    for i in range(3):
        last[i] = (sums - 1)[i * pitch]
    for row in range(count):
        for i in range(3):
            last[i] += sums[i * pitch + row]
            sums[i * pitch + row] = last[i]


cdef void score_group(const GroupScores* job, int64_t group, double* panel) noexcept nogil:
    cdef int64_t k = job.block.features + 2, size = k - 1
    cdef int64_t low = job.starts[group], high = job.starts[group + 1]
    cdef int64_t width = min(job.lags[group], high - low) + 1
    cdef int64_t start, count, row, i, j
    cdef const double* maps = job.maps + group * size * size
    cdef double* variances = job.variances + group * size
    # For each coefficient: the last `width` running sums, and then those of this panel.
    cdef double* history = panel + (k + 1) * PITCH
    cdef double* sums
    cdef vec total
    for i in range(size):
        variances[i] = 0
        memset(history + i * job.pitch, 0, width * sizeof(double))
    for start from low <= start < high by PANEL_ROWS:
        count = min(high - start, <int64_t>PANEL_ROWS)
        whiten_group_panel(job.block, job.factors + group * (k + 2) * k, start, count, panel,
                           job.leverages + group)
        for i in range(size):
            sums = history + i * job.pitch + width
            for row from 0 <= row < count by LANES:
                total = splat(0)
                for j in range(size):
                    total = muladd(splat(maps[j * size + i]), load(panel + j * PITCH + row), total)
                store(sums + row, total)
            if width == 1:
                variances[i] += dot(sums, sums, count)
        if width == 1:
            continue
        for i from 0 <= i < size by 3:
            accumulate_three(history + i * job.pitch + width, job.pitch, count)
        for i in range(size):
            sums = history + i * job.pitch + width
            add_windows(sums, count, width, variances + i)
            for row in range(width):
                sums[row - width] = sums[row - width + count]
    for i in range(size):
        sums = history + i * job.pitch
        for row in range(width - 1):
            variances[i] += (sums[width - 1] - sums[row]) ** 2
        # Each further lag adds a window that holds all the rows.
        variances[i] += (job.lags[group] + 1 - width) * sums[width - 1] ** 2
        variances[i] /= job.lags[group] + 1


cdef void score_some_groups(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const GroupScores* job = <GroupScores*>context
    cdef int64_t group
    for group in range(task * job.per_task, min((task + 1) * job.per_task, job.groups)):
        score_group(job, group, job.workspace + worker * job.space)


def group_variances(BlockView view, const int64_t[::1] starts, const int64_t[::1] lags,
                    const double[:, :, ::1] factors, const double[:, :, ::1] maps, int threads,
                    double[:, ::1] variances_out, double[::1] leverages_out):
    cdef Call call = Call()
    cdef GroupScores job
    cdef int64_t group, most_lags = 0, k = view.layout.features + 2
    for group in range(lags.shape[0]):
        most_lags = max(most_lags, min(lags[group], starts[group + 1] - starts[group]))
    job.block = &view.layout
    job.starts = &starts[0]
    job.lags = &lags[0]
    job.factors = &factors[0, 0, 0]
    job.maps = &maps[0, 0, 0]
    job.variances = &variances_out[0, 0]
    job.leverages = &leverages_out[0]
    job.groups = lags.shape[0]
    job.per_task = ceil_div(job.groups * 4096, view.layout.rows)
    job.pitch = most_lags + 1 + PITCH
    job.space = round_up((k + 1) * PITCH + round_up(k - 1, 3) * job.pitch, LINE)
    cdef int64_t tasks = ceil_div(job.groups, job.per_task)
    job.workspace = call.scratch(min(threads, tasks) * job.space, True)
    call.share(&job, score_some_groups, tasks, view.layout.rows * k * k // tasks, threads)
