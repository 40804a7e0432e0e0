"""The sizes at which work is done in another way. None of them may change an answer.

Each is read as ``thresholds.NAME`` where it is used, so that a test can lower it and send a few
rows along the path of many.
"""

# --- Rows in memory

# Values in a block that has to be converted or gathered.
BLOCK_VALUES = 1 << 19
# Pieces shorter than this are cheaper to copy together than to read one by one.
MIN_PIECE_ROWS = 2048
# With fewer rows, copying a column or checking it costs less than arranging not to.
LAZY_ROWS = 1 << 14
# Reading a smaller share of the stored rows several times costs more than copying them.
LEAST_DENSITY = 0.8
# Up to this many values, a copy costs less than finding out whether there is one.
COPIED_FRAME_VALUES = 1 << 14
# A band of rows is worth its own scan of a CSC matrix once it has this many entries.
SPARSE_BAND_ENTRIES = 1 << 18
# Results merged by one task. A task costs the scheduler far more than a merge costs.
DASK_FAN_IN = 16
# Rows in a slice: few enough for NumPy's temporaries to stay in the cache.
SLICE_ROWS = 1 << 16

# --- Files and streams

# An array on disk is read in blocks of about so many values, if it has more.
STORED_VALUES = 1 << 22

# Rows that a query is asked for at a time.
BATCH_ROWS = 1 << 17
# The store lies in memory up to this size, and up to a sixteenth of all that there is.
STORE_BYTES = 1 << 26
# Its keys are coded in parts of so many rows.
CODED_ROWS = 1 << 21
# A store above this share of the memory is read in parts, if its levels have few combinations.
WHOLE_SHARE = 0.5
# The values in such a part.
PART_VALUES = 1 << 22
# A chunk should stay in cache between its checks and its sums, yet outweigh their fixed costs.
CHUNK_CELLS = 1 << 20
# Arrow's threads share a chunk in blocks.
TEXT_CHUNK_BYTES = 1 << 23
TEXT_BLOCK_BYTES = 1 << 20
# Batches are joined until they have this many values, which outweighs the cost of merging sums.
JOINED_VALUES = 1 << 17
# A single read of no more than this in all is made into one batch.
HELD_VALUES = 1 << 21

# --- Sums and solvers

# Below about this many operations, double-double costs no more than checking whether it is needed.
FREE_PRECISION = 1_000_000
# Below this many, a precise read costs less than the fixed cost of refining.
QUICK_PRECISION = 10_000_000
# So many targets or weak columns are swept, however few the features are.
FEW_SWEPT_COLUMNS = 4
# With fewer features than this to each further weak column, a whitened read is the quicker.
FEATURES_PER_WEAK_COLUMN = 16
# From so many features a probe costs little, so every refinement measures the sums' error.
PROBED_FEATURES = 100
# Many targets are taken in batches, whose temporaries each have about this many values.
TARGET_BATCH_VALUES = 1 << 19
# The slopes of up to so many targets on wide sparse rows take a sweep each.
SPARSE_SWEPT_TARGETS = 100
# Up to so many rows to a feature, folds of many targets are scored from the rows' products.
DUAL_ROWS_PER_FEATURE = 2
# A ridge is summed in float32 from so many features, and so many of them to each target.
SINGLE_FEATURES = 192
SINGLE_FEATURES_PER_TARGET = 96
# Entries of a double-double matrix to update at a time, which bounds the temporaries.
BAND_VALUES = 1 << 15
# Up to this many features, an n × n matrix is cheap however few the rows are.
CHEAP_FEATURES = 100
# With more sparse rows than this, their m × m products cost more than conjugate gradients do.
MAX_SPARSE_DUAL = 2000
# Up to this size, NumPy's general routines are the quickest.
SMALL_MATRIX = 100
# Values of Z at a time: enough for BLAS's full rate, and few enough to stay in cache.
WIDE_CHUNK_VALUES = 1 << 20
# Histories are allocated a batch at a time, so that a huge max_iter costs nothing until it is used.
BATCH_STEPS = 1 << 16
BATCH_PATH_VALUES = 1 << 22
# Alphas of a path that share one working set.
BATCH_ALPHAS = 10
# With more active slopes than this, a factor costs more than iterating on all the columns.
MAX_ACTIVE = 3000

# --- Formulas

# Up to this many columns of levels, writing them out costs less than summing by level.
MAX_WRITTEN_OUT = 24
# A term with no more columns than this is always written out.
MAX_SMALL_TERM = 3
# Models are summed together up to this many columns, or twice those of the widest model.
SHARED_COLUMNS = 128
# A grid with a slot for each unit and period may have this many for each row.
MOST_SLOTS = 4
# Values of a batch that are written out at a time.
GROUP_SLICE_VALUES = 1 << 23

# --- Effects

# The effect's levels times the design's columns, beyond which this has no advantage.
MOST_MEANS = 1 << 23
# Double-double rows are written out in slices of this many values, and kept if those are few.
WITHIN_SLICE_VALUES = 1 << 23
HELD_SLICES = 8
# The last effects are eliminated without iterating, up to so many levels in all. It is at most 128.
BORDER_LEVELS = 64
# With under so many pairs of cells for each level, levels of few neighbours are eliminated first.
PAIRS_PER_LEVEL = 4
# Rows with so few combinations of levels are summed by those, and not by each effect.
FEW_CELLS = 4096
# So few levels converge in as few steps.
FEW_LEVELS = 32
# The kernel gives each level a whole vector of sums, which so few columns would mostly waste.
NARROW_COLUMNS = 2

# --- Standard errors

# Values of a series whose windows are summed at a time.
WINDOW_VALUES = 1 << 20
# The totals of sparse rows stay sparse if they would be more values than this.
MOST_TOTALS = 1 << 23
# Codes must first become a sparse matrix, each of whose values costs as much as so many totals.
TOTALS_PER_VALUE = 3
# The sums of single clusters are held for so many values at a time.
CLUSTER_CHUNK_VALUES = 1 << 19

# --- Many fits

# Values that are copied at a time, and that are read in place between reports of progress.
COPIED_COLUMN_VALUES = 1 << 22
READ_COLUMN_VALUES = 1 << 28
