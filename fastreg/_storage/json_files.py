"""State as JSON."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from fastreg._storage.atomic import PathLike, replacing


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a {type(value).__name__} cannot be saved as JSON")
    values = array.ravel().tolist()
    if not np.isfinite(array).all():
        values = [item if math.isfinite(item) else str(item) for item in values]
    dtype = "float64" if array.dtype.kind == "f" else "int64"
    return {"dtype": dtype, "shape": array.shape, "values": values}


def _decode(mapping: dict[str, Any]) -> Any:
    if mapping.keys() != {"dtype", "shape", "values"}:
        return mapping
    dtype = {"float64": np.float64, "int64": np.int64}[mapping["dtype"]]
    return np.array(mapping["values"], dtype).reshape(mapping["shape"])


def write_state(state: dict[str, Any], path: PathLike) -> None:
    text = json.dumps(state, default=_encode, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_state(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes(), object_hook=_decode)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is cut short, or is not a fastreg model ({error})") from None
