# out[i] = ((row i − table₁[code₁[i]]) − table₂[code₂[i]]) − …, in float64 and in C order.
#
# The first table holds any large offset, so the first difference is exact where that matters.
#
# Needs: runtime/call, rows/block

cdef enum:
    WITHIN_TASK_VALUES = 1 << 18
    WITHIN_PANEL = 128

cdef struct Within:
    const Layout* layout
    const int32_t** codes
    const double** tables
    int64_t n_tables, task_rows
    double* out


cdef inline void subtract_lanes(const Within* job, int64_t start, int64_t count, int64_t first,
                                int64_t width) noexcept nogil:
    """Subtract from LANES columns, two rows at a time."""
    cdef double panel[LANES * WITHIN_PANEL]
    cdef int64_t i, j, k, row, other
    cdef vec even, odd
    for j in range(LANES):
        panel[j * WITHIN_PANEL + min(count, <int64_t>WITHIN_PANEL - 1)] = 0
        read_column(job.layout.columns + first + j, start, count, 0, &panel[j * WITHIN_PANEL])
    for i from 0 <= i < count by 2:
        row = start + i
        other = start + min(i + 1, count - 1)
        load_columns(<const double*>&panel[i], WITHIN_PANEL, &even, &odd)
        for k in range(job.n_tables):
            even = even - load(job.tables[k] + job.codes[k][row] * width + first)
            odd = odd - load(job.tables[k] + job.codes[k][other] * width + first)
        store(job.out + other * width + first, odd)
        store(job.out + row * width + first, even)  # Last, since an odd row out is its own pair.


cdef void subtract_column(const Within* job, int64_t start, int64_t count, int64_t j,
                          int64_t width) noexcept nogil:
    cdef double values[WITHIN_PANEL]
    cdef int64_t i, k
    read_column(job.layout.columns + j, start, count, 0, values)
    for k in range(job.n_tables):
        for i in range(count):
            values[i] -= job.tables[k][job.codes[k][start + i] * width + j]
    for i in range(count):
        job.out[(start + i) * width + j] = values[i]


cdef void subtract_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef Within job = (<Within*>context)[0]  # A copy, which no store can alias.
    cdef int64_t width = job.layout.width, stop = min((task + 1) * job.task_rows, job.layout.rows)
    cdef int64_t start, count, j
    for start from task * job.task_rows <= start < stop by WITHIN_PANEL:
        count = min(<int64_t>WITHIN_PANEL, stop - start)
        if width < LANES:
            for j in range(width):
                subtract_column(&job, start, count, j, width)
            continue
        for j from 0 <= j < width by LANES:  # The last vector may repeat some columns.
            subtract_lanes(&job, start, count, min(j, width - LANES), width)


def subtract_levels(BlockView view, list codes, list tables, int threads,
                    double[:, ::1] within_out):
    cdef vector[const int32_t*] code_starts
    cdef vector[const double*] table_starts
    cdef const int32_t[::1] code
    cdef const double[:, ::1] table
    for code, table in zip(codes, tables):
        code_starts.push_back(&code[0])
        table_starts.push_back(&table[0, 0])
    cdef int64_t task_rows = ceil_div(WITHIN_TASK_VALUES, view.layout.width)
    cdef Within job = Within(&view.layout, code_starts.data(), table_starts.data(), len(tables),
                             task_rows, &within_out[0, 0])
    Call().share(&job, subtract_band, ceil_div(view.layout.rows, task_rows), 4 * WITHIN_TASK_VALUES,
                 threads)
