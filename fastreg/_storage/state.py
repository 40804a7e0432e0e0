"""The versioned state that saved files and pickles share. docs/storage.md describes it."""

from importlib import import_module
from typing import Any

import numpy as np

from fastreg._base.types import Array

FORMAT = "fastreg"
VERSION = 4

State = dict[str, Any]


def stamped(kind: str, **contents: Any) -> State:
    return {"format": FORMAT, "version": VERSION, "kind": kind, **contents}


def current(state: Any) -> State:
    """Return a stored state in the present format version."""
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise ValueError("it is not a fastreg model")
    if typed("version", state["version"], int) < 1:
        raise ValueError("its version is damaged")
    if state["version"] > VERSION:
        raise ValueError(
            f"it has format version {state['version']}, from a newer fastreg; this one reads "
            f"up to version {VERSION}, so upgrade fastreg-linear"
        )
    if state["version"] == VERSION:
        return state
    from fastreg._storage.migrate import migrated

    return migrated(state)


def shaped(
    name: str, value: Any, shape: tuple[int, ...], dtype: Any = np.float64, finite: bool = True
) -> Array:
    """Return a fresh array. The kernels trust shapes, so nothing stored reaches them unchecked."""
    given = np.asarray(value)
    kinds = "iu" if np.dtype(dtype).kind == "i" else "iuf"
    if (
        given.shape != shape
        or (given.size and given.dtype.kind not in kinds)
        or (finite and not np.isfinite(given).all())
    ):
        raise ValueError(
            f"its {name} is damaged: expected {'finite values' if finite else 'numbers'} of shape "
            f"{shape}"
        )
    return np.array(given, dtype, order="C")


def typed(name: str, value: Any, *types: type[Any] | None) -> Any:
    """Return a stored value if it has one of these very types, where None allows null."""
    if type(value) not in types and not (value is None and None in types):
        raise ValueError(f"its {name} is damaged: it cannot be {value!r:.40}")
    return value


def listed(name: str, values: Any, *types: type[Any]) -> list[Any]:
    """Return a stored list if each item has one of these types."""
    if not isinstance(values, list | tuple) or not all(isinstance(item, types) for item in values):
        raise ValueError(f"its list of {name} is damaged")
    return list(values)


def restore(state: State, cls: type[Any]) -> Any:
    """Return an object of this class from its state in a file."""
    state = current(state)
    if state["kind"] != cls.__name__:
        raise ValueError(f"it holds a {state['kind']!r} where a {cls.__name__} should be")
    stored = object.__new__(cls)
    stored.__setstate__(state | {"python_attributes": {}})
    if hasattr(stored, "_check_loaded"):
        stored._check_loaded()
    return stored


def blank(kind: str) -> Any:
    """Return a public class's object, for a pickle to fill. Pickles name this function alone."""
    return object.__new__(getattr(import_module("fastreg"), kind))


class Stored:
    """Its pickles do not depend on where its class is defined."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not type(self).__module__.startswith("fastreg."):
            return super().__reduce_ex__(protocol)
        return blank, (type(self).__name__,), self.__getstate__()
