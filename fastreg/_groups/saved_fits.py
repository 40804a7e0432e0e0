"""The kinds of many fits, and how they are stored."""

from typing import Any

import numpy as np

from fastreg._estimators.saved_sums import SCHEMA
from fastreg._levels.saved_values import details_state, restore_array, with_details
from fastreg._levels.values import Values
from fastreg._storage.codec import FLAG, MAPPING, TEXT, array, many, maybe, one_of, plain, record
from fastreg._storage.state import State, current, stamped

GROUPS = "groups"
WINDOWS = "windows"
TARGETS = "targets"
CANDIDATES = "candidates"

_FIELDS = record(
    dict,
    _schema=SCHEMA.at("columns"),
    _has_intercept=FLAG.at("fit_intercept"),
    _theta=array("fits", "features + 1", finite=False).at("theta"),
    n_obs=array("fits", dtype=np.int64),
    _errors=maybe(array("fits", "features + 3", finite=False)).at("statistics"),
    _centres=maybe(array("fits", "features + 1", finite=False)).at("centres"),
    _key_names=many(TEXT).where(lambda own: len(set(own)) == len(own)).at("key_names"),
    _kind=one_of(GROUPS, WINDOWS, TARGETS, CANDIDATES).at("of"),
    _df=maybe(array("fits", finite=False)).at("df"),
    _order=maybe(
        array("fits", dtype=np.int64).where(lambda own: (np.sort(own) == np.arange(len(own))).all())
    ).at("order"),
    _starts=maybe(
        array("ends", dtype=np.int64).where(lambda own: not own[0] and (np.diff(own) >= 0).all())
    ).at("starts"),
    _ties=maybe(
        array("times", dtype=np.int64).where(lambda own: (np.diff(own, prepend=-1) > 0).all())
    ).at("ties"),
)


def fits_state(fits: Any) -> State:
    keys = fits._keys
    return stamped(
        "Fits",
        **_FIELDS.write(fits),
        keys=None if keys is None else [values.array for values in keys],
        key_details=list(map(details_state, keys or ())),
        index=fits._index,
    )


def _restore_keys(state: State) -> list[Values]:
    """Return the keys, which a pickle holds as arrays and a file as JSON."""
    arrays = [
        each if isinstance(each, np.ndarray) else restore_array(each)
        for each in many(plain(dict, np.ndarray, np.recarray)).read(state["keys"], "list of keys")
    ]
    details = many(MAPPING).read(state["key_details"], "list of keys")
    return [with_details(each, own) for each, own in zip(arrays, details, strict=True)]


def restore_fits(state: State) -> dict[str, Any]:
    """Return the attributes of some `Fits`."""
    state = current(state)
    fields = _FIELDS.read(state)
    count = len(fields["n_obs"])
    keys = None if state["keys"] is None else _restore_keys(state)
    lengths = [len(values) for values in keys or ()]
    if lengths != [count] * len(fields["_key_names"]) or (not keys) != (fields["_kind"] == WINDOWS):
        raise ValueError("its fits are damaged: their keys do not match")
    for name, last in (("_starts", count), ("_ties", count - 1)):
        if fields[name] is not None and fields[name][-1] != last:
            raise ValueError("the order of its rows is damaged")
    if fields["_errors"] is not None and fields["_df"] is None:
        raise ValueError("its df is damaged")
    index = state.get("index") if hasattr(state.get("index"), "nlevels") else None
    return fields | {"_keys": keys or None, "_index": index}
