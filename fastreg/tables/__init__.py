"""The functions and classes for tables, under the names that they were first released with."""

from fastreg._models.fitting import fit_table, ols
from fastreg._models.table_model import TableModel
from fastreg._report.comparison import compare
from fastreg._report.paper_table import Comparison

__all__ = ["Comparison", "TableModel", "compare", "fit_table", "ols"]
