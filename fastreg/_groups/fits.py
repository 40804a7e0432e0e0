"""The results of many fits."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base import options
from fastreg._base.text import list_names
from fastreg._base.types import Array, Floats
from fastreg._groups.saved_fits import CANDIDATES, TARGETS, WINDOWS, fits_state, restore_fits
from fastreg._inputs.checks import to_features
from fastreg._inputs.conversion import to_split
from fastreg._inputs.labels import decode_labels
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.chronology import order_in_time
from fastreg._levels.levels import Levels, crossed, recoded
from fastreg._levels.lookup import UNSEEN, Lookup
from fastreg._levels.saved_values import array_state
from fastreg._levels.values import Values
from fastreg._solvers.predictions import Predictor, predictions
from fastreg._storage.state import State, Stored

if TYPE_CHECKING:
    from fastreg._report.summary import Summary


class Fits(Stored):
    """The results of many fits, with a row for each.

    They come from `fit_groups`, `fit_rolling`, `fit_targets` and `fit_candidates`.

    Attributes
    ----------
    n_obs : ndarray
        The count of rows in each fit.

    Examples
    --------
    >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
    >>> fastreg.fit_groups(x, y, g)
    <Fits of 2 groups, on 1 feature(s)>
    """

    n_obs: Array
    _theta: Floats
    _errors: Floats | None
    _centres: Floats | None
    _schema: Schema
    _has_intercept: bool
    _keys: list[Values] | None
    _key_names: list[str]
    _kind: str
    _df: Floats | None  # It is that of each fit's t tests.
    _index: Any = None
    # For windows: the rows in order, and where each group starts. They are None if they are plain.
    _order: Array | None = None
    _starts: Array | None = None
    _ties: Array | None = None  # In that order, the last row of each run of one time.

    def __init__(self) -> None:
        raise TypeError("Fits come from fastreg.fit_groups, fastreg.fit_rolling or fastreg.load")

    def __len__(self) -> int:
        return len(self.n_obs)

    def __repr__(self) -> str:
        return f"<Fits of {len(self):,} {self._kind}, on {self._schema.features:,} feature(s)>"

    @property
    def groups(self) -> Array | None:
        """The keys, with a field for each column if there were several. Instants are in UTC."""
        if self._keys is None:
            return None
        if len(self._keys) == 1:
            return self._keys[0].array
        return np.rec.fromarrays([values.array for values in self._keys], names=self._key_names)  # type: ignore[call-overload]

    @property
    def names(self) -> list[str]:
        """The names of the columns of `theta_`."""
        return ["intercept", *self._schema.names()] if self._has_intercept else self._schema.names()

    @property
    def theta_(self) -> Floats:
        """θ₀, if it is fitted, and then the slopes."""
        return self._theta[:, 1 - self._has_intercept :]

    @property
    def coef_(self) -> Floats:
        """The slopes."""
        return self._theta[:, 1:]

    @property
    def intercept_(self) -> Floats:
        """θ₀, which is zero if it is not fitted."""
        return self._theta[:, 0]

    def _statistics(self) -> Floats:
        if self._errors is None:
            raise AttributeError("std_error, t, p, r2 and residual_sd need statistics=True")
        return self._errors

    @property
    def std_error(self) -> Floats:
        """The standard errors, in the shape of `theta_`. They need statistics."""
        return self._statistics()[:, 1 - self._has_intercept : -2]

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def t(self) -> Floats:
        """Each coefficient over its standard error, in the shape of `theta_`."""
        return self.theta_ / self.std_error

    @cached_property
    def p(self) -> Floats:
        """The two-sided p value of each `t`."""
        from scipy import special

        t = self.t
        assert self._df is not None
        return 2 * special.stdtr(self._df[:, None], -abs(t))

    @property
    def r2(self) -> Floats:
        """R², which is uncentred if the columns span no constant."""
        return self._statistics()[:, -2]

    @property
    def residual_sd(self) -> Floats:
        """The residuals' standard deviation, for a weight of 1."""
        return self._statistics()[:, -1]

    def _table(self) -> tuple[list[str], list[Array]]:
        names = [*self.names, "n_obs"]
        columns = [*self.theta_.T, self.n_obs]
        if self._errors is not None:
            names += [*(f"std_error({name})" for name in self.names), "r2", "residual_sd"]
            columns += [*self.std_error.T, self.r2, self.residual_sd]
        return names, columns

    def to_frame(self) -> Any:
        """Return the fits as a table.

        Returns
        -------
        pandas.DataFrame
            It is indexed by the groups, or as the rows were.

        Examples
        --------
        >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
        >>> fastreg.fit_groups(x, y, g).to_frame().columns.tolist()
        ['intercept', 'x0', 'n_obs']
        """
        import pandas as pd

        index = self._index
        names, columns = self._table()
        if self._keys is not None:
            keys = [
                pd.Index(each.array).tz_localize("UTC").tz_convert(each.zone)
                if each.zone and each.array.dtype.kind == "M"
                else each.array
                for each in self._keys
            ]
            index = pd.MultiIndex.from_arrays(keys, names=self._key_names)
            index = index if index.nlevels > 1 else index.get_level_values(0)
        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)

    def to_polars(self) -> Any:
        """Return a polars frame, with any keys in its first columns.

        Returns
        -------
        polars.DataFrame
            It has the columns of `to_frame`.

        Examples
        --------
        >>> fits = fastreg.fit_groups([1, 2, 1, 2], [1, 3, 2, 7], ["a", "a", "b", "b"])
        >>> fits.to_polars()["x0"].to_list()
        [2.0, 5.0]
        """
        import polars as pl

        names, columns = self._table()
        keys = []
        for each in self._keys or ():
            key = pl.Series(each.array.tolist() if each.array.dtype == object else each.array)
            if each.zone and each.array.dtype.kind == "M":
                key = key.dt.replace_time_zone("UTC").dt.convert_time_zone(str(each.zone))
            keys.append(key)
        names = [*self._key_names, *names]
        if len(set(names)) < len(names):
            raise ValueError(f"polars needs distinct names, and these are {list_names(names)}")
        values = [pl.Series(column, nan_to_null=True) for column in columns]
        return pl.DataFrame(dict(zip(names, [*keys, *values], strict=True)))

    def _earlier_windows(self, lag: int) -> Array:
        """Return the row that is so many rows or times before each in its own group, or −1."""
        if lag and self._starts is None:
            raise ValueError("these fits were saved without their rows' order; fit them again")
        places = np.arange(len(self)) - min(lag, len(self))
        if self._ties is not None:
            runs = np.searchsorted(self._ties, np.arange(len(self))) - min(lag, len(self))
            places = np.where(runs < 0, -1, self._ties[runs.clip(0)])
        if self._starts is not None:
            places[places < np.repeat(self._starts[:-1], np.diff(self._starts))] = -1
        if self._order is not None:
            places[self._order] = np.where(places < 0, -1, self._order[places])
        return places

    def _places(self, groups: Any, rows: Rows, lag: int) -> Array:
        """Return the fit of each row; −1 if its label is missing."""
        if lag and self._kind != WINDOWS:
            raise ValueError("lag is for the fits of fit_rolling")
        if (self._keys is None) != (groups is None):
            raise ValueError("predict takes groups for the fits of fit_groups, and for no others")
        if self._keys is None:
            if rows.count != len(self):
                raise ValueError(f"X has {rows.count} rows, but there are {len(self)} windows")
            return self._earlier_windows(lag)
        backend = select_backend()
        levels = crossed(decode_labels("groups", groups, rows, backend)[0], backend)
        if len(levels.columns) != len(self._keys):
            raise ValueError(
                f"groups has {len(levels.columns)} column(s), but the fit had {len(self._keys)}"
            )
        places = Lookup(self._keys).find(levels.columns)
        if len(unseen := np.flatnonzero(places == UNSEEN)):
            key = tuple(values.array[unseen[:1]].tolist()[0] for values in levels.columns)
            raise ValueError(f"no fit was made for the group {key if len(key) > 1 else key[0]!r}")
        return recoded(levels.codes, places)

    def predict(self, X: Any, groups: Any = None, *, lag: int = 0) -> Floats:
        """Predict each row by its own group's or window's fit, or by every target's.

        Parameters
        ----------
        X : array or frame of shape (rows, features)
            For windows, it must have a row for each.
        groups : array or frame, optional
            Each row's label, for the fits of groups. An unseen one is an error.
        lag : int, default 0
            For windows, use the one that ended so many rows earlier in the row's group. With 0
            the prediction is in-sample.

        Returns
        -------
        ndarray
            It is NaN where the fit is unknown.

        Examples
        --------
        >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
        >>> fastreg.fit_groups(x, y, g).predict([10], ["a"]).round(6).tolist()
        [21.0]
        """
        if self._kind == CANDIDATES:
            raise ValueError("the fits of candidates keep their slopes alone, and cannot predict")
        rows = Rows(to_features(X))
        self._schema.check_features(rows.X, "Fits")
        lag = options.integer("lag", lag, 0)
        if self._kind == TARGETS and groups is None and not lag:
            return self._predict_targets(rows)
        places = self._places(groups, rows, lag)
        predicted = np.empty(rows.count)
        if not len(self):
            return np.full(rows.count, np.nan)
        for start, block in rows.blocks(bounded=True):
            own = places[start : start + block.n_rows]
            values = np.hstack(list(map(to_split, block.arrays)))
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

    def _predict_targets(self, rows: Rows) -> Floats:
        is_known: Any = np.isfinite(self._theta).all(axis=1)
        theta = np.where(is_known[:, None], self._theta, 0)
        centre = None
        if self._centres is not None:  # The targets share their point.
            theta[:, 0] = np.where(is_known, self._centres[:, 0], 0)
            centre = np.append(self._centres[0, 1:], np.zeros(len(theta)))
        predicted = predictions(rows, Predictor(theta, centre), select_backend())
        predicted[:, ~is_known] = np.nan
        return predicted

    def average(self, lags: int = 0, *, level: float = 0.95, step: Any = None) -> Summary:
        """Return the mean θ over the groups in the order of their keys, as Fama and MacBeth do.

        Each term is averaged over the groups that determine it, with a warning if some do not.

        Parameters
        ----------
        lags : int, default 0
            For Newey-West's errors.
        level : float, default 0.95
            The coverage of the intervals.
        step : number, timedelta or {"month", "quarter", "year", "distinct"}, optional
            One step in time. By default the times show it.

        Returns
        -------
        Summary
            The mean, with its errors.

        Examples
        --------
        >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
        >>> float(fastreg.fit_groups(x, y, g).average().coef[1].round(6))
        1.75
        """
        from fastreg._groups.averages import Series, summarise_average
        from fastreg._levels.calendars import calendar_of, checked_step, places_in_time

        if self._keys is None:
            raise ValueError("average is for the fits of fit_groups; windows overlap")
        lags = options.integer("lags", lags, 0)
        level = options.number("level", level, most=1, strict=True)
        places, period = np.arange(len(self)), 1
        if lags:
            order_in_time(self._keys, "groups")  # It refuses keys that are no times.
            calendar = calendar_of(Levels.one_row_each(self._keys), None, checked_step(step))
            places, period = places_in_time(calendar, self._keys, select_backend())
        order = np.argsort(places, kind="stable")
        r2 = None if self._errors is None else self.r2[order]
        series = Series(self.theta_[order], places[order], period, self.n_obs[order], r2)
        return summarise_average(series, self.names, self._has_intercept, lags, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fits as JSON, without any pandas index. `load` opens it.

        Parameters
        ----------
        path : str or path
            The file. It is replaced whole, or not at all.

        Examples
        --------
        >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
        >>> fastreg.fit_groups(x, y, g).save("fits.json")
        """
        from fastreg._storage.json_files import write_state

        state = self.__getstate__()
        del state["index"]
        state["keys"] = (
            None if self._keys is None else [array_state(each.array) for each in self._keys]
        )
        write_state(state, path)

    def __getstate__(self) -> State:
        return fits_state(self)

    def __setstate__(self, state: State) -> None:
        vars(self).update(restore_fits(state))
