"""The versioned state that saved files and pickles share. docs/storage.md describes it."""

from typing import Any

import numpy as np

from fastreg._base.types import Array

FORMAT = "fastreg"
VERSION = 2

State = dict[str, Any]


def stamped(kind: str, **contents: Any) -> State:
    return {"format": FORMAT, "version": VERSION, "kind": kind, **contents}


def check_stamp(state: Any) -> None:
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise ValueError("it is not a fastreg model")
    if state["version"] > VERSION:
        raise ValueError(
            f"it has format version {state['version']}, from a newer fastreg; this one reads "
            f"up to version {VERSION}, so upgrade fastreg-linear"
        )


def shaped(name: str, value: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """A fresh array. The kernels trust shapes, so nothing stored reaches them unchecked."""
    array = np.array(value, dtype, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"its {name} is damaged: expected finite values of shape {shape}")
    return array
