"""Arrays of labels as JSON: numbers, text, booleans, dates and durations."""

from typing import Any

import numpy as np

from fastreg._base.types import Array


def labels_state(labels: Array) -> dict[str, Any]:
    kind = labels.dtype.kind
    items = (labels.astype(np.int64) if kind in "mM" else labels).tolist()
    if kind == "f":
        items = list(map(repr, items))  # JSON has no infinity.
    elif kind == "S":
        items = [item.decode("latin-1") for item in items]
    elif kind == "O" and items and all(hasattr(item, "toordinal") for item in items):
        return labels_state(labels.astype("datetime64"))
    return {"type": "object" if kind in "OT" else labels.dtype.str, "items": items}


def restore_labels(state: dict[str, Any]) -> Array:
    dtype = np.dtype(state["type"])
    items = state["items"]
    if dtype.kind in "mM":
        return np.array(items, np.int64).astype(dtype)
    return np.array(
        [item.encode("latin-1") for item in items] if dtype.kind == "S" else items, dtype
    )
