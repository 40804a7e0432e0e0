"""From files and frames to a model, a batch of rows at a time. It needs the `tables` extra."""

from fastreg._exceptions import missing_extra

try:
    import duckdb  # noqa: F401
    import pyarrow  # noqa: F401
except ImportError as error:
    raise missing_extra("tables", "Fitting tables") from error

from fastreg.tables._fitting import fit_table
from fastreg.tables._model import TableModel

__all__ = ["TableModel", "fit_table"]
