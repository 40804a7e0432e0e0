"""From frames and files to a model, a batch of rows at a time. Files need the `tables` extra."""

from fastreg.tables._compare import Comparison, compare
from fastreg.tables._fitting import fit_table, ols
from fastreg.tables._model import TableModel

__all__ = ["Comparison", "TableModel", "compare", "fit_table", "ols"]
