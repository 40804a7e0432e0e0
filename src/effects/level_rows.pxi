# A strip of rows as z = [row − shift, 1], each in whole vectors, with the columns in the lanes.
#
# Columns that are less the same tables are read as they are stored, and a table's row is then
# subtracted a vector at a time.
#
# Needs: rows/panel

cdef enum:
    LEVEL_STRIP = 64
    CACHED_TABLE = 1 << 12  # A table of fewer doubles needs no prefetching.
    MOST_OPEN_TABLES = 8

cdef struct OpenTable:
    const int32_t* codes
    const double* values
    int64_t pitch
    # Whole vectors would overrun the last levels, so those have a copy with room after it.
    int64_t first_copied
    const double* copy
    bint is_large

cdef struct RowSource:
    Layout layout
    OpenTable tables[MOST_OPEN_TABLES]
    int64_t n_tables, pitch
    const double* shift
    const double* signs  # −1 in the lanes of the columns, and 0 in the rest

cdef struct OpenPanel:
    # For each lane: its values, and what is still to be taken from them.
    const double** values
    double* shifts
    double* panel
    double* rows
    Lookahead ahead
    int64_t step  # the bytes that each turn of a loop prefetches


cdef bint can_open_tables(const Layout* layout) noexcept nogil:
    cdef int64_t k
    if not layout.width or count_alike(layout.columns, layout.width) < layout.width:
        return False
    for k in range(layout.columns.recipe.n_tables):
        if layout.columns.recipe.tables[k].factor:
            return False
    return layout.columns.recipe.n_tables <= MOST_OPEN_TABLES


cdef int open_table(const LevelTable* given, int64_t place, const RowSource* source, Call call,
                    OpenTable* table_out) except -1:
    cdef int64_t level, first = given.levels - LANES - 1
    cdef bint is_large = given.levels * given.pitch > CACHED_TABLE
    if first < 0 or not is_large:
        first = 0
    cdef double* copy = call.scratch((given.levels - first) * given.pitch + source.pitch, True)
    for level in range(first, given.levels):
        memcpy(copy + (level - first) * given.pitch, given.values + level * given.pitch + place,
               source.layout.width * sizeof(double))
    table_out[0] = OpenTable(given.codes, given.values + place, given.pitch, first, copy, is_large)
    if not first:
        table_out.values = copy
        table_out.first_copied = given.levels
    return 0


cdef int open_source(const Layout* layout, const double* shift, Call call,
                     RowSource* source) except -1:
    cdef int64_t j, k
    source.layout = layout[0]
    source.shift = shift
    source.n_tables = 0
    source.pitch = round_up(layout.width + 1, LANES)
    cdef double* signs = call.scratch(source.pitch, True)
    for j in range(layout.width):
        signs[j] = -1
    source.signs = signs
    if not can_open_tables(layout):
        return 0
    cdef const Recipe* recipe = layout.columns.recipe
    cdef Column* stored_columns = <Column*>call.scratch((layout.width + 1) * sizeof(Column))
    for j in range(layout.width):
        stored_columns[j] = layout.columns[j].recipe.inputs[0]
    if layout.weights:
        stored_columns[layout.width] = layout.weights[0]
    source.layout.columns = stored_columns
    source.layout.packed_together = 0
    source.n_tables = recipe.n_tables
    for k in range(recipe.n_tables):
        open_table(recipe.tables + k, recipe.place, source, call, source.tables + k)
    return 0


cdef inline int64_t panel_space(const RowSource* source) noexcept nogil:
    return round_up((2 + LEVEL_STRIP) * source.pitch + (source.layout.width + 1) * PITCH, LINE)


cdef OpenPanel blank_panel(const RowSource* source, double* space) noexcept nogil:
    cdef int64_t j, pitch = source.pitch
    cdef OpenPanel at
    at.values = <const double**>space
    at.shifts = space + pitch
    at.rows = space + 2 * pitch
    at.panel = at.rows + LEVEL_STRIP * pitch
    cdef double* ones = at.panel + source.layout.width * PITCH
    fill(ones, PANEL_ROWS, 1)
    for j in range(pitch):  # Spare lanes repeat the column of ones.
        at.values[j] = ones
        at.shifts[j] = 0
    return at


cdef void open_columns(const RowSource* source, int64_t start, int64_t count,
                       OpenPanel* at) noexcept nogil:
    """Point at a panel's columns. Those that are not plain are packed."""
    cdef const Layout* layout = &source.layout
    cdef const Column* column
    cdef int64_t j
    if count < PANEL_ROWS:
        memset(at.panel, 0, layout.width * PITCH * sizeof(double))
    if layout.packed_together:
        pack_first(layout, layout.packed_together, start, count, source.shift, at.panel,
                   no_fetch(at.panel))
    for j in range(layout.width):
        column = layout.columns + j
        at.values[j] = at.panel + j * PITCH
        at.shifts[j] = source.shift[j]
        if j < layout.packed_together:
            at.shifts[j] = 0
        elif count == PANEL_ROWS and is_plain(column):
            at.values[j] = <const double*>column.data + start
        elif source.n_tables:  # The shift comes after the tables.
            pack_column(column, start, count, 0, at.panel + j * PITCH)
        else:
            pack_column(column, start, count, source.shift[j], at.panel + j * PITCH)
            at.shifts[j] = 0


cdef inline void find_levels(OpenTable table, int64_t row, int64_t count, int64_t rows,
                             int64_t width, const double** levels_out) noexcept nogil:
    """Point at the table's row for each of a strip's, and prefetch those of the next strip."""
    cdef int64_t i, code
    cdef int32_t most = 0
    cdef const double* coming
    for i in range(count):
        levels_out[i] = table.values + table.codes[row + i] * table.pitch
        most = max(most, table.codes[row + i])
    for i in range(count if most >= table.first_copied else 0):
        code = table.codes[row + i] - table.first_copied
        if code >= 0:
            levels_out[i] = table.copy + code * table.pitch
    for i in range(count, LEVEL_STRIP):
        levels_out[i] = table.copy
    # The hardware follows levels that come in order.
    if (table.is_large and row + 2 * LEVEL_STRIP <= rows
            and not 0 <= table.codes[row + 2 * LEVEL_STRIP - 1] - most <= LEVEL_STRIP):
        for i in range(LEVEL_STRIP):
            coming = table.values + table.codes[row + LEVEL_STRIP + i] * table.pitch
            prefetch_soon(coming)
            if width > 2:
                prefetch_soon(coming + width - 1)


cdef inline void transpose_strip(const RowSource* source, OpenPanel* at, int64_t offset,
                                 const double** levels, int64_t n_tables) noexcept nogil:
    cdef const double* values[LANES]
    cdef vec even, odd, shift, signs
    cdef int64_t first, i, k, pitch = source.pitch
    cdef double* out
    cdef Fetch fetch
    for first from 0 <= first < pitch by LANES:
        for k in range(LANES):
            values[k] = at.values[first + k] + offset
        shift = load(at.shifts + first)
        signs = load(source.signs + first)
        fetch = steady_fetch(&at.ahead, LEVEL_STRIP // 2, at.step)
        out = at.rows + first
        for i from 0 <= i < LEVEL_STRIP by 2:
            fetch_next(&fetch)
            gather_columns(values, i, &even, &odd)
            for k in range(n_tables):
                even = muladd(signs, load(levels[k * LEVEL_STRIP + i] + first), even)
                odd = muladd(signs, load(levels[k * LEVEL_STRIP + i + 1] + first), odd)
            store(out, even - shift)
            store(out + pitch, odd - shift)
            out += 2 * pitch


cdef void read_strip(const RowSource* source, OpenPanel* at, int64_t start, int64_t offset,
                     int64_t count) noexcept nogil:
    """Write the rows from `offset` in the panel at `start`. Those past `count` are finite."""
    cdef const double* levels[MOST_OPEN_TABLES * LEVEL_STRIP]
    cdef int64_t k
    for k in range(source.n_tables):
        find_levels(source.tables[k], start + offset, count, source.layout.rows,
                    source.layout.width, &levels[k * LEVEL_STRIP])
    if source.n_tables == 0:
        transpose_strip(source, at, offset, levels, 0)
    elif source.n_tables == 1:
        transpose_strip(source, at, offset, levels, 1)
    elif source.n_tables == 2:
        transpose_strip(source, at, offset, levels, 2)
    elif source.n_tables == 3:
        transpose_strip(source, at, offset, levels, 3)
    else:
        transpose_strip(source, at, offset, levels, source.n_tables)


cdef double multiply_by_residuals(const double* rows, int64_t pitch, const double* combination,
                                  double* factors) noexcept nogil:
    """Turn a strip's factors f into f·e, for e = combination·z, and return Σ f e²."""
    cdef double residuals[LEVEL_STRIP]
    cdef vec terms[4]
    cdef vec score, squares = splat(0)
    cdef int64_t i, first
    cdef int k
    memset(residuals, 0, sizeof(residuals))
    for i from 0 <= i < LEVEL_STRIP by 4:
        for k in range(4):
            terms[k] = load(combination) * load(rows + (i + k) * pitch)
        for first from LANES <= first < pitch by LANES:
            for k in range(4):
                terms[k] = muladd(load(combination + first), load(rows + (i + k) * pitch + first),
                                  terms[k])
        add_sums(&residuals[i], terms[0], terms[1], terms[2], terms[3])
    for i from 0 <= i < LEVEL_STRIP by LANES:
        score = load(&residuals[i]) * load(factors + i)
        store(factors + i, score)
        squares = muladd(score, load(&residuals[i]), squares)
    return lane_sum(squares)
