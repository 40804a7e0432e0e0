"""The versioned state that saved files and pickles share. docs/storage.md describes it."""

from importlib import import_module
from typing import Any

from fastreg._storage.codec import INTEGER

FORMAT = "fastreg"
VERSION = 4

State = dict[str, Any]


def stamped(kind: str, **contents: Any) -> State:
    return {"format": FORMAT, "version": VERSION, "kind": kind, **contents}


def current(state: Any) -> State:
    """Return a stored state in the present format version."""
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise ValueError("it is not a fastreg model")
    if INTEGER.read(state["version"], "version") < 1:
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
