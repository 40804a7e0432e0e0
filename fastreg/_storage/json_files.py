"""State as JSON."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from fastreg._storage.atomic import PathLike, replacing

_SUFFIXES = """csv tsv tab txt dat psv parquet parq pq feather arrow arrows ipc dta sav rds xlsx
    xlsm xlsb xls ods gz bz2 xz zst zip jsonl ndjson sqlite db duckdb npy npz h5 hdf5"""
_TABLES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_START = b'{"format": "fastreg"'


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


def refuse_to_replace_a_table(path: PathLike) -> None:
    names = os.fspath(path), os.path.realpath(path)
    if any(name.lower().endswith(_TABLES) for name in names) and os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(1 << 16)
        # Any text may have these suffixes, but a table has more than one line.
        is_plain = names[1].lower().endswith((".txt", ".dat")) and len(start.splitlines()) < 2
        if start and not (is_plain or start.startswith(_START)):
            raise ValueError(
                f"{names[0]} is there already, and has a table's suffix, so saving a model would "
                "destroy data; choose a name such as model.json"
            )


def write_state(state: dict[str, Any], path: PathLike) -> None:
    refuse_to_replace_a_table(path)
    text = json.dumps(state, default=_encode, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_state(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes(), object_hook=_decode)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is cut short, or is not a fastreg model ({error})") from None
