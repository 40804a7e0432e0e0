"""The functions and classes for tables, under the names that they were first released with."""

from fastreg._models.fitting import fit_table, ols
from fastreg._models.table_model import TableModel
from fastreg._report.comparison import Comparison, compare

__all__ = ["Comparison", "TableModel", "compare", "fit_table", "ols"]
