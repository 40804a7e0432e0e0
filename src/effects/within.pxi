# out[i] = ((row i − table₁[code₁[i]]) − table₂[code₂[i]]) − …, in float64 and in C order.
#
# The first table holds any large offset, so the first difference is exact where that matters.
#
# Needs: runtime/call, rows/block

cdef enum:
    WITHIN_TASK_VALUES = 1 << 18
    WITHIN_PANEL = 64

cdef struct Within:
    const Layout* layout
    const int32_t** codes
    const double** tables
    int64_t n_tables, task_rows
    double* out


cdef void subtract_band(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef const Within* job = <Within*>context
    cdef int64_t width = job.layout.width, stop = min((task + 1) * job.task_rows, job.layout.rows)
    cdef int64_t start, count, i, j, k, whole = width - width % LANES
    cdef double column[WITHIN_PANEL]
    cdef double* row
    cdef const double* effect
    for start from task * job.task_rows <= start < stop by WITHIN_PANEL:
        count = min(<int64_t>WITHIN_PANEL, stop - start)
        for j in range(width):
            read_column(job.layout.columns + j, start, count, 0, column)
            for i in range(count):
                job.out[(start + i) * width + j] = column[i]
        for k in range(job.n_tables):
            for i in range(start, start + count):
                row, effect = job.out + i * width, job.tables[k] + job.codes[k][i] * width
                prefetch_soon(job.tables[k] + job.codes[k][min(i + WITHIN_PANEL, stop - 1)] * width)
                for j from 0 <= j < whole by LANES:
                    store(row + j, load(row + j) - load(effect + j))
                for j in range(whole, width):
                    row[j] -= effect[j]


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
