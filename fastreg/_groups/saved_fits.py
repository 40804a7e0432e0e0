"""The kinds of many fits, and checking their saved state."""

from types import SimpleNamespace

import numpy as np

from fastreg._base import options
from fastreg._estimators.saved_sums import restore_schema
from fastreg._levels.saved_values import restore_array, with_details
from fastreg._levels.values import Values
from fastreg._storage.state import State, current, listed, shaped, typed

GROUPS = "groups"
WINDOWS = "windows"
TARGETS = "targets"
CANDIDATES = "candidates"


def _restore_keys(state: State) -> list[Values]:
    """Return the keys, which a pickle holds as arrays and a file as JSON."""
    arrays = [
        each if isinstance(each, np.ndarray) else restore_array(each)
        for each in listed("keys", state["keys"], dict, np.ndarray)
    ]
    details = listed("keys", state["key_details"], dict)
    return [with_details(array, own) for array, own in zip(arrays, details, strict=True)]


def _restore_layout(fits: SimpleNamespace, state: State) -> None:
    count = len(fits.n_obs)
    fits._kind = state["of"]
    kinds = (WINDOWS,) if fits._keys is None else (GROUPS, TARGETS, CANDIDATES)
    options.choice("its kind of fit", fits._kind, kinds)
    fits._df = None if fits._errors is None else shaped("df", state["df"], (count,), finite=False)
    if state["order"] is not None:
        fits._order = shaped("order", state["order"], (count,), np.int64)
        if not np.array_equal(np.sort(fits._order), np.arange(count)):
            raise ValueError("the order of its rows is damaged")
    if state["starts"] is not None:
        fits._starts = shaped("starts", state["starts"], (len(state["starts"]),), np.int64)
        if fits._starts[0] or fits._starts[-1] != count or (np.diff(fits._starts) < 0).any():
            raise ValueError("the order of its rows is damaged")
    if state["ties"] is not None:
        fits._ties = shaped("ties", state["ties"], (len(state["ties"]),), np.int64)
        if fits._ties[-1] != count - 1 or (np.diff(fits._ties, prepend=-1) <= 0).any():
            raise ValueError("the order of its rows is damaged")


def restore_fits(state: State) -> SimpleNamespace:
    """Return the attributes of some `Fits`."""
    state = current(state)
    fits = SimpleNamespace()
    fits._schema = restore_schema(state["columns"])
    fits._has_intercept = typed("fit_intercept", state["fit_intercept"], bool)
    count = len(state["n_obs"])
    size = fits._schema.features + 1
    fits.n_obs = shaped("n_obs", state["n_obs"], (count,), np.int64)
    fits._theta = shaped("theta", state["theta"], (count, size), finite=False)
    fits._errors = None
    fits._centres = None
    if state["statistics"] is not None:
        fits._errors = shaped("statistics", state["statistics"], (count, size + 2), finite=False)
    if state["centres"] is not None:
        fits._centres = shaped("centres", state["centres"], (count, size), finite=False)
    fits._index = state.get("index") if hasattr(state.get("index"), "nlevels") else None
    fits._key_names = listed("key names", state["key_names"], str)
    fits._keys = None if state["keys"] is None else _restore_keys(state)
    _restore_layout(fits, state)
    lengths = [len(values) for values in fits._keys or ()]
    if (
        lengths != [count] * len(fits._key_names)
        or fits._keys == []
        or len(set(fits._key_names)) < len(lengths)
    ):
        raise ValueError("its fits are damaged: their keys do not match")
    return fits
