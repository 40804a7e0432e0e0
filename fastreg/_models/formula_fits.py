"""The fits of a formula for each group, which read new rows as their own were read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastreg._base import options
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._effects.level_bases import BASES, LevelBases
from fastreg._formula.design import values_of
from fastreg._formula.variables import Variable
from fastreg._groups.fits import Fits
from fastreg._inference.estimable import BREACH_TOLERANCE
from fastreg._inputs.batch import Batch, Grouped
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.conversion import to_split
from fastreg._inputs.rows import Rows
from fastreg._levels.levels import recoded
from fastreg._levels.lookup import UNSEEN, Lookup
from fastreg._levels.saved_values import LEVELS
from fastreg._levels.values import Values
from fastreg._models.predicting import BatchResult
from fastreg._models.row_results import PerBatch, batch_reader, each_row
from fastreg._models.saved_tables import restore_table, table_state
from fastreg._models.specification import slope_columns
from fastreg._models.table_design import TableDesign
from fastreg._storage.codec import NAMES, array, many, maybe, record, same
from fastreg._storage.state import State, current
from fastreg._tables.data import Data
from fastreg._tables.read_options import ReadOptions, Rereading, reads_tables


class CellMeans(NamedTuple):
    """The combinations of a group and a level of the effect."""

    names: Grouped
    lookup: Lookup
    means: Floats  # of the features and the response
    low_means: Floats  # What float64 has no room for, beside long integers.
    bases: LevelBases | None = None
    slopes: Floats | None = None  # Those of the same columns, on each basis.

    def beyond_means(self, cells: Array, columns: Sequence[list[Array]]) -> Floats:
        """Return what else the effect explains of each row, or NaN where that is not determined."""
        values = self.low_means[cells]
        if self.bases and self.slopes is not None:
            for slopes, basis in zip(self.slopes, self.bases.at(cells, columns[0], 1), strict=True):
                values += slopes[cells] * basis[:, None]
            values[self.bases.breaches(cells, columns[0])] = np.nan
        return values


class GroupPredictor(NamedTuple):
    table: TableDesign
    by: Grouped
    groups: Lookup
    cells: CellMeans | None
    residual: Floats  # Each group's v for which v·([1, x, y] − shift) is a row's residual.
    shifts: Floats
    # Each relation that held among some group's columns, as such a v; and that group.
    relations: Floats
    owners: Array
    skips_unseen: bool = False

    @property
    def label_names(self) -> Grouped:
        return self.cells.names if self.cells else self.by

    def _groups_of(self, batch: Batch) -> Array:
        levels = batch.levels[self.by]
        table = self.groups.find(levels.columns)
        if UNSEEN in table:
            row = int((table[levels.codes] == UNSEEN).argmax())
            name = levels.name(levels.codes[row])
            group = f"{name[:60]!r} of {'^'.join(self.by)}"
            raise batch.refusal(
                row, f"no fit was made for the group {group}; unseen='nan' skips it"
            )
        return recoded(levels.codes, table)

    def _breaks_a_relation(self, z: Floats, size: Floats, groups: Array) -> Array:
        is_broken = np.zeros(len(z), bool)
        firsts = np.searchsorted(self.owners, groups)
        counts = np.searchsorted(self.owners, groups, "right") - firsts
        for turn in range(counts.max(initial=0)):
            rows = np.flatnonzero(counts > turn)
            v = self.relations[firsts[rows] + turn, :-1]
            allowed = (abs(v) * (BREACH_TOLERANCE * abs(z[rows]) + 8 * size[rows])).sum(axis=1)
            is_broken[rows] |= ~(abs((v * z[rows]).sum(axis=1)) <= allowed)
        return is_broken

    def _fitted(self, batch: Batch) -> Floats:
        groups = self._groups_of(batch)
        rows = Rows(self.table.design.features(batch, True))
        fitted = np.empty(batch.n_rows)
        cells = np.zeros(batch.n_rows, np.int64)
        if self.cells:
            levels = batch.levels[self.cells.names]
            cells = self.cells.lookup.find(levels.columns)[levels.codes]
        rounding = np.maximum(np.append(0, rows.X.epsilon), EPSILON)
        slopes = slope_columns(self.table.slopes, batch)
        for start, block in rows.blocks(bounded=True):
            here = slice(start, start + block.n_rows)
            x = np.hstack(list(map(to_split, block.arrays)))
            shift = self.shifts[groups[here]]
            moved = x["hi"]
            origin = np.zeros_like(shift)
            if self.cells:
                columns = [[column[here] for column in own] for own in slopes]
                origin[:, 1:] = self.cells.means[cells[here].clip(0)]
                shift[:, 1:] += self.cells.beyond_means(cells[here].clip(0), columns)
                moved = moved - origin[:, 1:-1]
            z = np.insert((moved - shift[:, 1:-1]) + x["lo"], 0, 1, axis=1)
            shift += origin
            values = shift[:, -1] - (self.residual[groups[here], :-1] * z).sum(axis=1)
            size = rounding * (abs(shift[:, :-1]) + abs(z))
            is_unknown = self._breaks_a_relation(z, size, groups[here]) | (cells[here] < 0)
            fitted[here] = np.where(is_unknown, np.nan, values)
        return fitted + self.table.offsets(batch)

    def results(self, are_residuals: bool, batch: Batch) -> BatchResult:
        batch = batch.grouped_by([self.by, self.label_names])
        if self.skips_unseen:
            batch = self.table.without_unseen(batch)
            levels = batch.levels[self.by]
            batch = batch.without((self.groups.find(levels.columns) == UNSEEN)[levels.codes])
        values = self._fitted(batch) if batch.n_rows else np.empty(0)
        if are_residuals:
            values = values_of([self.table.response], batch) - values
        return BatchResult([batch.spread(values[:, None])], 0)


_CELLS = record(
    CellMeans,
    names=NAMES.at("columns"),
    lookup=many(LEVELS).via(attrgetter("columns"), Lookup).at("levels"),
    means=array("levels", "features + 1"),
    low_means=array("levels", "features + 1"),
    bases=maybe(BASES),
    slopes=maybe(array("slopes", "levels", "features + 1")),
).where(lambda own: len(own.names) == len(own.lookup.columns) and len(own.means) == own.lookup.size)
_PREDICTOR = record(
    dict,
    cells=maybe(_CELLS),
    residual=array("groups", "features + 2", finite=False),
    shifts=array("groups", "features + 2", finite=False),
    relations=array("values of relations", finite=False).via(np.ravel, same),
    owners=array("relations", dtype=np.int64),
)


def _restore_predictor(state: State, by: Grouped, keys: list[Values]) -> GroupPredictor:
    table = restore_table(state)
    n = len(table.design.names)
    slopes = len(table.slopes[0].factors) if table.slopes else 0
    fields = _PREDICTOR.read(state, features=n, groups=len(keys[0]), slopes=slopes)
    fields["relations"] = fields["relations"].reshape(len(fields["owners"]), n + 2)
    if cells := fields["cells"]:
        lacks_slopes = slopes and (cells.bases is None or cells.slopes is None)
        if lacks_slopes or not set(cells.names) >= set(by):
            raise ValueError("the levels of its effect are damaged")
    return GroupPredictor(table, by, Lookup(keys), **fields)


class FormulaFits(Fits):
    """What `ols_groups` returns: `Fits` whose methods read a table.

    Examples
    --------
    >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 1, 2, 3]}
    >>> fastreg.ols_groups("y ~ x", data, "g")
    <Fits of 2 groups, on 1 feature(s)>
    """

    _predictor: GroupPredictor

    def _plan(
        self, are_residuals: bool, unseen: str, data: Data
    ) -> tuple[list[Variable], PerBatch]:
        table = self._predictor.table
        variables = table.observed(data) if are_residuals else table.inputs
        labels = [Variable(name, CATEGORY) for name in self._predictor.label_names]
        by_use = {variable.use: variable for variable in [*labels, *variables]}
        skips_unseen = options.choice("unseen", unseen, ("raise", "nan")) == "nan"
        predictor = self._predictor._replace(skips_unseen=skips_unseen)
        return list(by_use.values()), partial(predictor.results, are_residuals)

    def _each_row(self, data: Any, are_residuals: bool, unseen: str, reading: Rereading) -> Floats:
        how = ReadOptions.of(reading, repeats=True)
        name = "residual" if are_residuals else "prediction"
        return each_row(
            self._predictor.table, data, how, partial(self._plan, are_residuals, unseen), name
        )

    @reads_tables
    def predict_batches(
        self,
        source: Any,
        *,
        keep: str | list[str] | None = None,
        residuals: bool = False,
        unseen: str = "raise",
        **reading: Unpack[Rereading],
    ) -> Any:
        """Predict a batch at a time, each row by its own group's fit, beside some of its columns.

        Parameters
        ----------
        source : table
            A frame, a dict of columns, a lazy frame, a query, an Arrow stream, or files.
        keep : str or list of str, optional
            Columns to copy, such as a key.
        residuals : bool, default False
            Whether to add the response less its prediction.
        unseen : {"raise", "nan"}, default "raise"
            What a row gets whose group or level the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        pyarrow.RecordBatchReader
            The kept columns, "prediction" and any "residual". A row with none has a null.

        Examples
        --------
        >>> data = {"g": list("aabb"), "x": [0, 1, 0, 1], "y": [1, 3, 2, 7]}
        >>> fits = fastreg.ols_groups("y ~ x", data, "g")
        >>> fits.predict_batches(data, keep="g").read_all().column_names
        ['g', 'prediction']
        """
        names = ["prediction", "residual"][: 1 + options.flag("residuals", residuals)]
        how = ReadOptions.of(reading, repeats=True)
        plan = partial(self._plan, False, unseen)
        return batch_reader(self._predictor.table, source, how, plan, keep, names)

    @reads_tables
    def predict(self, data: Any, *, unseen: str = "raise", **reading: Unpack[Rereading]) -> Floats:  # type: ignore[override]
        """Predict each row by its own group's fit.

        Parameters
        ----------
        data : table
            A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
        unseen : {"raise", "nan"}, default "raise"
            What a row gets whose group or level the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        ndarray
            It is NaN where a value is missing, or the group's rows do not determine the result.

        Examples
        --------
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 1, 2, 3]}
        >>> fastreg.ols_groups("y ~ x", data, "g").predict({"g": ["a", "b"], "x": 5})
        array([10.,  5.])
        """
        return self._each_row(data, False, unseen, reading)

    @reads_tables
    def residuals(
        self, data: Any, *, unseen: str = "raise", **reading: Unpack[Rereading]
    ) -> Floats:
        """Return each row's response less its prediction.

        Parameters
        ----------
        data : table
            A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
        unseen : {"raise", "nan"}, default "raise"
            What a row gets whose group or level the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        ndarray
            It is NaN where the prediction is, or the response is missing.

        Examples
        --------
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 1, 2, 3]}
        >>> fastreg.ols_groups("y ~ x", data, "g").residuals({"g": "a", "x": 5, "y": 11})
        array([1.])
        """
        return self._each_row(data, True, unseen, reading)

    def __getstate__(self) -> State:
        table = table_state(self._predictor.table) | _PREDICTOR.write(self._predictor)
        return super().__getstate__() | {"kind": "FormulaFits", "table": table}

    def __setstate__(self, state: State) -> None:
        state = current(state)
        super().__setstate__(state)
        table = state["table"]
        self._predictor = _restore_predictor(table, tuple(self._key_names), self._keys or [])


def formula_fits(fits: Fits, predictor: GroupPredictor) -> FormulaFits:
    found = object.__new__(FormulaFits)
    vars(found).update(vars(fits), _predictor=predictor)
    return found
