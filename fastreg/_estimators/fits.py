"""The results of many fits."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.many import ManyResults
from fastreg._backends.selection import many_backend, select_backend
from fastreg._base import options
from fastreg._base.types import Array, Floats
from fastreg._estimators import saved
from fastreg._inputs.checks import check_index, to_features
from fastreg._inputs.conversion import to_split
from fastreg._inputs.keys import to_keys
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._storage.labels import labels_state, restore_labels
from fastreg._storage.state import State, check_stamp, stamped

if TYPE_CHECKING:
    from fastreg._summary import Summary


class Fits:
    """What `fit_groups` and `fit_rolling` return, with a row for each fit.

    `groups` holds the sorted keys, with a field for each column if there were several; it is None
    for windows. `std_error`, `r2` and `residual_sd` need `statistics=True`.
    """

    __module__ = "fastreg"
    n_obs: Array
    _theta: Floats
    _errors: Floats | None
    _centres: Floats | None
    _schema: Schema
    _has_intercept: bool
    _keys: list[Array] | None
    _key_names: list[str]
    _index: Any = None

    def __init__(self) -> None:
        raise TypeError("Fits come from fastreg.fit_groups, fastreg.fit_rolling or fastreg.load")

    def __len__(self) -> int:
        return len(self.n_obs)

    def __repr__(self) -> str:
        kind = "windows" if self._keys is None else "groups"
        return f"<Fits of {len(self):,} {kind}, on {self._schema.features:,} feature(s)>"

    @property
    def groups(self) -> Array | None:
        if self._keys is None or len(self._keys) == 1:
            return self._keys[0] if self._keys else None
        return np.rec.fromarrays(self._keys, names=self._key_names)  # type: ignore[call-overload]

    @property
    def names(self) -> list[str]:
        """Of the columns of `theta_`."""
        return ["intercept"] * self._has_intercept + self._schema.names()

    @property
    def theta_(self) -> Floats:
        return self._theta[:, 1 - self._has_intercept :]

    @property
    def coef_(self) -> Floats:
        return self._theta[:, 1:]

    @property
    def intercept_(self) -> Floats:
        return self._theta[:, 0]

    def _statistics(self) -> Floats:
        if self._errors is None:
            raise AttributeError("std_error, r2 and residual_sd need statistics=True")
        return self._errors

    @property
    def std_error(self) -> Floats:
        return self._statistics()[:, 1 - self._has_intercept : -2]

    @property
    def r2(self) -> Floats:
        return self._statistics()[:, -2]

    @property
    def residual_sd(self) -> Floats:
        return self._statistics()[:, -1]

    def _table(self) -> tuple[list[str], list[Array]]:
        names = [*self.names, "n_obs"]
        columns = [*self.theta_.T, self.n_obs]
        if self._errors is not None:
            names += [*(f"std_error({name})" for name in self.names), "r2", "residual_sd"]
            columns += [*self.std_error.T, self.r2, self.residual_sd]
        return names, columns

    def to_frame(self) -> Any:
        """A pandas frame, indexed by the groups, or as the rows were."""
        import pandas as pd

        index = self._index
        names, columns = self._table()
        if self._keys is not None:
            index = pd.MultiIndex.from_arrays(self._keys, names=self._key_names)
            index = index if index.nlevels > 1 else index.get_level_values(0)
        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)

    def _places(self, groups: Any, rows: Rows) -> Array:
        """The fit of each row; −1 if its label is missing."""
        if (self._keys is None) != (groups is None):
            raise ValueError("predict takes groups for the fits of fit_groups, and for no others")
        if self._keys is None:
            if rows.count != len(self):
                raise ValueError(f"X has {rows.count} rows, but there are {len(self)} windows")
            return np.arange(rows.count)
        kernels = many_backend(select_backend())
        given = to_keys("groups", groups, rows.count, kernels)
        check_index("groups", given.row_labels, rows)
        if len(given.values) != len(self._keys):
            raise ValueError(
                f"groups has {len(given.values)} column(s), but the fit had {len(self._keys)}"
            )
        both = {
            k: _stacked(own, new)
            for k, (own, new) in enumerate(zip(self._keys, given.values, strict=True))
        }
        joint = to_keys("groups", both, len(both[0]), kernels).groups
        codes = joint.row_codes()
        places = np.full(joint.size, -1)
        places[codes[: len(self)]] = np.arange(len(self))
        if len(unseen := np.flatnonzero((places := places[codes[len(self) :]]) < 0)):
            key = tuple(values[unseen[:1]].tolist()[0] for values in given.values)
            raise ValueError(f"no fit was made for the group {key if len(key) > 1 else key[0]!r}")
        return np.append(places, -1)[given.groups.row_codes()]

    def predict(self, X: Any, groups: Any = None) -> Floats:
        """Each row by its own group's fit, or its own window's. NaN where that cannot be known."""
        rows = Rows(to_features(X))
        self._schema.check_features(rows.X, "Fits")
        places = self._places(groups, rows)
        predicted = np.empty(rows.count)
        if not len(self):
            return np.full(rows.count, np.nan)
        for start, block in rows.blocks(bounded=True):
            own = places[start : start + block.n_rows]
            values = np.hstack([to_split(a) if a.dtype.names is None else a for a in block.arrays])
            if np.isinf(values["hi"]).any():
                rows.refuse_bad_values(allow_missing=True)
            level = self._theta[own, 0]
            moved = values["hi"]
            if self._centres is not None:
                level = self._centres[own, 0]
                moved = (moved - self._centres[own, 1:]) + values["lo"]
            # An unknown slope does no harm where its column has not moved.
            terms = np.where(moved == 0, 0, moved * self._theta[own, 1:])
            predicted[start : start + len(own)] = np.where(
                own < 0, np.nan, level + terms.sum(axis=1)
            )
        return predicted

    def average(self, lags: int = 0, *, level: float = 0.95) -> Summary:
        """The mean θ over the groups in key order, with Newey-West errors: Fama and MacBeth's."""
        from fastreg._inference.averages import summarise_average

        if self._keys is None:
            raise ValueError("average is for the fits of fit_groups; windows overlap")
        r2 = None if self._errors is None else self.r2
        lags = options.integer("lags", lags, 0)
        level = options.number("level", level, most=1, strict=True)
        return summarise_average(self.theta_, self.names, self.n_obs, r2, lags, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fits as JSON, whole or not at all. `fastreg.load` opens it."""
        from fastreg._storage.json_files import write_state

        state = self.__getstate__()
        del state["index"]
        state["keys"] = None if self._keys is None else list(map(labels_state, self._keys))
        write_state(state, path)

    def __getstate__(self) -> State:
        return stamped(
            "Fits",
            columns=saved.schema_state(self._schema),
            fit_intercept=self._has_intercept,
            theta=self._theta,
            n_obs=self.n_obs,
            statistics=self._errors,
            centres=self._centres,
            keys=self._keys,
            key_names=self._key_names,
            index=self._index,
        )

    def __setstate__(self, state: State) -> None:
        check_stamp(state)
        self._schema = saved.restore_schema(state["columns"])
        self._has_intercept = bool(state["fit_intercept"])
        self._theta = state["theta"]
        self.n_obs = state["n_obs"]
        self._index = state.get("index")
        self._errors = state["statistics"]
        self._centres = state["centres"]
        self._key_names = state["key_names"]
        self._keys = state["keys"] and [
            restore_labels(k) if isinstance(k, dict) else k for k in state["keys"]
        ]
        count = len(self.n_obs)
        size = self._schema.features + 1
        shapes = [
            (self._theta, (count, size)),
            (self._errors, (count, size + 2)),
            (self._centres, (count, size)),
        ]
        for values, shape in shapes + [(keys, (count,)) for keys in self._keys or ()]:
            if values is not None and values.shape != shape:
                raise ValueError("its fits are damaged: their arrays do not match")


def _stacked(own: Array, new: Array) -> Array:
    """NumPy would turn numbers beside text into text, and then 1 would match '1'."""
    is_alike = own.dtype.kind == new.dtype.kind or {own.dtype.kind, new.dtype.kind} <= set("biuf")
    if own.dtype.kind == "M" and new.dtype.kind == "O":
        new = new.astype("datetime64")
        is_alike = True
    return np.concatenate([own, new], dtype=None if is_alike else object)


def fits_of(
    results: ManyResults,
    schema: Schema,
    has_intercept: bool,
    keys: list[Array] | None,
    names: list[str | None],
    index: Any = None,
) -> Fits:
    fits = object.__new__(Fits)
    fits._theta, fits.n_obs, _, fits._errors, fits._centres = results
    fits._schema = schema
    fits._has_intercept = has_intercept
    fits._keys = keys
    fits._index = index
    is_named = None not in names and len(set(names)) == len(names)
    fits._key_names = [str(name) if is_named else f"group{k or ''}" for k, name in enumerate(names)]
    return fits
