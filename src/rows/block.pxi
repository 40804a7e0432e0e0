# The caller's rows where they lie: features, then targets, and perhaps a column of weights.
#
# Needs: rows/column

cdef struct Layout:
    const Column* columns
    const Column* weights  # NULL if there are none
    int64_t rows, features, width
    # Elements from row to row, if the features are floats that lie side by side; otherwise 0.
    int64_t row_pitch
    int64_t half_pitch  # The same for 16-bit floats.
    int64_t packed_together  # The count of the first columns that are best packed in one call.


@cython.final
cdef class BlockView:
    """Views of 2-D arrays and lazy columns that stand side by side. Any weights are the last."""

    cdef Layout layout
    cdef vector[Column] columns
    cdef list arrays
    cdef object kind_of
    cdef Call recipes  # It owns their memory.
    cdef object last_tables  # Columns that share their tables share one view of them too.
    cdef LevelTable* last_view

    def __cinit__(self, list arrays, kind_of, Py_ssize_t features, bint weighted):
        cdef Column column
        cdef Py_ssize_t j, apart = 0
        self.arrays = arrays
        self.kind_of = kind_of
        for array in arrays:
            for j in range(self.describe(array, &column, &apart)):
                self.columns.push_back(column)
                column.data += apart
        self.layout.rows = len(arrays[0])
        self.layout.columns = self.columns.data()
        self.layout.features = features
        self.layout.width = self.columns.size() - weighted
        self.layout.weights = &self.columns.back() if weighted else NULL
        if features >= 2 and is_aligned_float(self.layout.columns):
            self.layout.row_pitch = find_row_pitch(self.layout.columns, features)
        elif features >= 2 and is_half(self.layout.columns) and is_aligned(self.layout.columns):
            self.layout.half_pitch = find_row_pitch(self.layout.columns, features)
        if self.layout.row_pitch or self.layout.half_pitch:
            self.layout.packed_together = features
        elif self.last_view:
            self.layout.packed_together = self.layout.width

    cdef void* room(self, int64_t size) except NULL:
        if self.recipes is None:
            self.recipes = Call()
        return self.recipes.scratch(ceil_div(size, sizeof(double)), True)

    cdef Py_ssize_t describe(self, array, Column* column, Py_ssize_t* apart_out) except -1:
        """Describe the first of an array's columns. Return their count, and how far apart."""
        cdef Py_buffer view
        cdef const int32_t[::1] rows
        cdef Kind kind = self.kind_of(array)
        memset(column, 0, sizeof(Column))
        if kind == TAKEN:
            self.describe(array.stored, column, apart_out)
            rows = array.rows
            column.rows = &rows[0]
            return 1
        if kind > TAKEN:
            self.describe_recipe(array, kind, column)
            return 1
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        column.data = <const char*>view.buf
        column.stride = view.strides[0]
        column.itemsize = view.itemsize
        column.kind = kind
        apart_out[0] = view.strides[1]
        cdef Py_ssize_t count = view.shape[1]
        PyBuffer_Release(&view)
        return count

    cdef Column* describe_each(self, list arrays) except NULL:
        cdef Column* columns = <Column*>self.room(len(arrays) * sizeof(Column))
        cdef Py_ssize_t k, apart
        for k in range(len(arrays)):
            self.describe(arrays[k], columns + k, &apart)
        return columns

    cdef int describe_recipe(self, lazy, Kind kind, Column* column) except -1:
        cdef Recipe* recipe = <Recipe*>self.room(sizeof(Recipe))
        cdef const int32_t[::1] codes
        if kind == INDICATOR:
            codes = lazy.codes
            recipe.codes = &codes[0]
            recipe.place = lazy.level
        else:
            recipe.inputs = self.describe_each(lazy.inputs)
            recipe.n_inputs = len(lazy.inputs)
            column[0] = recipe.inputs[0]
        if kind == WITHIN:
            recipe.tables = self.describe_tables(lazy.tables)
            recipe.n_tables = len(lazy.tables)
            recipe.place = lazy.place
        column.kind = kind
        column.recipe = recipe
        return 0

    cdef LevelTable* describe_tables(self, list tables) except NULL:
        cdef const int32_t[::1] codes
        cdef const double[:, :] values
        cdef Py_ssize_t k
        if tables is self.last_tables:
            return self.last_view
        cdef LevelTable* views = <LevelTable*>self.room(len(tables) * sizeof(LevelTable))
        for k in range(len(tables)):
            codes = tables[k].codes
            values = tables[k].values
            views[k] = LevelTable(&codes[0], &values[0, 0], values.shape[0],
                                  values.strides[0] // 8, NULL)
            if tables[k].factor is not None:
                views[k].factor = self.describe_each([tables[k].factor])
        self.last_tables = tables
        self.last_view = views
        return views


cdef int64_t find_row_pitch(const Column* columns, int64_t features) noexcept nogil:
    cdef int64_t j
    for j in range(1, features):
        if (columns[j].kind != columns.kind or columns[j].stride != columns.stride
                or columns[j].rows or columns[j].data - columns.data != j * columns.itemsize):
            return 0
    return columns.stride // columns.itemsize
