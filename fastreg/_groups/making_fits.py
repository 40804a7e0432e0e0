"""From a backend's results to `Fits`, with a warning of those that are not sure."""

from typing import Any

import numpy as np

from fastreg._backends.groupings import INACCURATE, UNDETERMINED, GroupResults
from fastreg._base.types import Array
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._groups.fits import Fits
from fastreg._groups.saved_fits import GROUPS
from fastreg._inputs.schema import Schema
from fastreg._levels.values import Values


def _warn_of(fits: Fits, is_flagged: Array, outcome: str, category: type[Warning]) -> None:
    if not len(places := np.flatnonzero(is_flagged)):
        return
    if fits.groups is None:
        first = f"ends at row {places[0]}"
    else:
        first = f"is {fits._kind.removesuffix('s')} {fits.groups[places[:1]].tolist()[0]!r}"
    warn(f"{len(places):,} of {len(fits):,} fits {outcome}; the first {first}", category)


def windows_of(
    fits: Fits, index: Any, order: Array | None, starts: Array, ties: Array | None
) -> Fits:
    """Return the fits of windows, with the order of their rows."""
    fits._index = index
    fits._order = None if order is None else order.astype(np.int64, copy=False)
    fits._starts = starts
    fits._ties = ties
    return fits


def fits_of(
    results: GroupResults,
    schema: Schema,
    has_intercept: bool,
    keys: list[Values] | None,
    names: list[str | None],
    kind: str = GROUPS,
) -> Fits:
    """Return these results as Fits, and warn of those that are not sure."""
    fits = object.__new__(Fits)
    fits._theta, fits.n_obs, _, errors, fits._centres, _ = results
    fits._errors = None if errors is None else errors[:, :-1]
    fits._df = None if errors is None else errors[:, -1]
    fits._kind = kind
    fits._schema = schema
    fits._has_intercept = has_intercept
    fits._keys = keys
    is_named = None not in names and len(set(names)) == len(names)
    fits._key_names = [str(name) if is_named else f"group{k or ''}" for k, name in enumerate(names)]
    if results.status.any():
        undetermined = "have coefficients that their rows do not determine, which are NaN"
        inaccurate = "may have under nine digits: their columns are nearly dependent or extreme"
        _warn_of(fits, results.status & UNDETERMINED, undetermined, RankWarning)
        _warn_of(fits, results.status & INACCURATE, inaccurate, AccuracyWarning)
    return fits
