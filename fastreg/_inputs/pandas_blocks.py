"""pandas objects that are one NumPy array. Visiting each column would take far longer."""

from typing import Any

import numpy as np

from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_array

# Up to this many values, a copy costs less than finding out whether there is one.
COPIED_VALUES = 1 << 14


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def from_pandas(name: str, value: Any) -> Argument | None:
    """None if `value` has to be read column by column."""
    if type(value).__name__ == "Series" and _is_numeric(value.dtype):
        labels = (value.name,) if value.name else None
    elif type(value).__name__ == "DataFrame" and _is_one_block(value):
        labels = tuple(value.columns.tolist())
        if len(set(labels)) < len(labels):
            return None
    else:
        return None
    return Argument(*from_array(name, value.to_numpy())[:4], labels, value.index)


def _is_one_block(frame: Any) -> bool:
    dtypes = set(frame.dtypes.to_numpy())
    if len(dtypes) != 1 or not _is_numeric(dtypes.pop()):
        return False
    # Converting the first row shows, cheaply, whether converting them all would copy.
    return len(frame) * len(frame.columns) <= COPIED_VALUES or np.may_share_memory(
        frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()
    )
