"""A formula fitted for each group, with one effect absorbed and robust errors if they are asked."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastreg._backends.groupings import UNDETERMINED, GroupResults
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base import options, thresholds
from fastreg._base.types import Array, Floats
from fastreg._effects.cell_means import less_cell_means, less_cell_slopes
from fastreg._effects.graph import Cells, find_singletons, without_singletons
from fastreg._formula.design import Design
from fastreg._groups.by_group import solve_held_groups, solve_streamed_groups
from fastreg._groups.group_errors import factored_results, use_robust_errors
from fastreg._groups.making_fits import fits_of
from fastreg._groups.running import group_options, one_block, require_few_features
from fastreg._inference.error_choice import COVARIANCES, choose_errors
from fastreg._inputs.batch import COUNTS, Batch, collected
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.calendars import calendar_of, places_in_time
from fastreg._levels.chronology import order_in_time
from fastreg._levels.levels import Levels, gathered, sorted_by_level
from fastreg._levels.lookup import Lookup
from fastreg._levels.values import Values
from fastreg._models.coding import Coded
from fastreg._models.estimate import has_unused_reference, with_references
from fastreg._models.formula_fits import CellMeans, FormulaFits, GroupPredictor, formula_fits
from fastreg._models.sample import singleton_notes, take_sample
from fastreg._models.specification import Specification
from fastreg._models.specifying import Request, Specified, from_formula
from fastreg._models.table_design import report, table_design
from fastreg._tables.read_options import Reading, ReadOptions, as_list, reads_tables

GROUP_COVARIANCES = ("classical", "HC1", "HAC")


class _Solved(NamedTuple):
    results: GroupResults
    keys: list[Values]
    cells: CellMeans | None = None


def _order_of(spec: Specification, batch: Batch) -> Array | None:
    """Return the rows by group, and in time within each; or None if they are in that order."""
    assert spec.by is not None
    groups = batch.levels[spec.by]
    backend = batch.backend
    if spec.labels.time is None:
        return sorted_by_level(groups, backend)[0]
    time = batch.levels[spec.labels.time]
    ranks = np.argsort(order_in_time(time.columns, "time")).astype(np.int32)
    times = time.codes
    if (ranks != np.arange(time.size)).any():
        times = gathered(ranks, times, backend.threads)

    def are_rising(codes: Array, times: Array) -> bool:
        def of_slice(rows: slice) -> bool:
            groups = codes[1:][rows] - codes[:-1][rows]
            is_later = times[1:][rows] > times[:-1][rows]
            return bool((groups + is_later).min() > 0)  # A fall of the group outweighs the time.

        return all(in_slices(of_slice, len(codes) - 1, backend.threads))

    if are_rising(groups.codes, times):
        return None
    order = backend.order_by_code(times, time.size, None)[0]
    order = backend.order_by_code(groups.codes, groups.size, order)[0]
    if not are_rising(*(gathered(each, order, backend.threads) for each in (groups.codes, times))):
        raise ValueError("a group has two rows at one time, so cov='HAC' cannot order them")
    return order


def _reordered(batch: Batch, order: Array | None) -> Batch:
    if order is None:
        return batch
    threads = batch.backend.threads
    return Batch(
        {name: gathered(batch.values(name), order, threads) for name in batch.numbers},
        {
            names: Levels(each.columns, gathered(each.codes, order, threads))
            for names, each in batch.levels.items()
        },
        batch.n_rows,
        lambda row: batch.place(int(order[row] if batch.kept is None else batch.kept[order[row]])),
        batch.backend,
    )


@np.errstate(divide="ignore", invalid="ignore")
def _allow_for_counts(results: GroupResults, repeats: Array) -> None:
    """Add to the freedom what the counts add to each group's rows."""
    std_error, _, residual_sd, df = results.statistics
    is_exact = (df == 0) & (repeats > 0)
    factor = np.sqrt(df / (df + repeats))
    std_error[:] = np.where(is_exact[:, None], 0 * results.theta, std_error * factor[:, None])
    residual_sd[:] = np.where(is_exact, 0, residual_sd * factor)
    df += repeats


def _solve(
    rows: Rows, groups: Levels, intercept: bool, repeats: Array | None, backend: Backend
) -> GroupResults:
    block = one_block(rows)
    results = factored_results(groups.size, rows.features)
    settings = group_options(block, intercept, False, 0)
    solve_held_groups(rows, block, groups, settings, results, backend)
    if repeats is not None:
        _allow_for_counts(results, repeats)
    return results


@np.errstate(divide="ignore", invalid="ignore")
def _allow_for_effects(results: GroupResults, alone: GroupResults, levels: Array) -> None:
    """Take the effect's levels from the freedom. `alone` fits the response on a constant."""
    std_error, r2, residual_sd, df = results.statistics
    left = df + 1 - levels
    total = alone.statistics.residual_sd**2 * alone.statistics.df
    r2[:] = 1 - residual_sd**2 * df / total
    factor = np.where(left > 0, np.sqrt(df / left), np.nan)
    std_error *= factor[:, None]
    residual_sd *= factor
    df[:] = left
    results.theta[:, 0] = 0


def _solve_held(spec: Specification, design: Design, batch: Batch, notes: list[str]) -> _Solved:
    assert spec.by is not None
    backend = batch.backend
    keys = batch.levels[spec.by].columns
    names = tuple(dict.fromkeys([*spec.by, *chain(*spec.formula.effects)]))
    if spec.formula.effects:
        batch = batch.grouped_by([names])
        before = batch.n_rows
        singletons = find_singletons(
            Cells([batch.levels[names]], None, None, batch.values(COUNTS) if spec.counts else None),
            backend,
        )
        batch = without_singletons([names], singletons, batch)
        notes += singleton_notes(before, batch.n_rows)
    if spec.errors.cov != "classical":
        batch = _reordered(batch, _order_of(spec, batch))
    rows = spec.rows(design, True, batch)
    groups = batch.levels[spec.by]
    counts = rows.labels.counts
    repeats = (
        None
        if counts is None
        else np.bincount(groups.codes, counts).astype(np.int64) - groups.counts()
    )
    cells = None
    if spec.formula.effects:
        levels = batch.levels[names]
        alone = _solve(rows.without_features(), groups, True, repeats, backend)
        slopes = rows.labels.slopes
        rows, means, firsts = less_cell_means(rows, levels, backend)
        cells = CellMeans(names, Lookup(levels.columns), means.hi, means.lo)
        unknowns = np.bincount(groups.codes[firsts])
        if slopes:
            rows, bases, values = less_cell_slopes(rows, levels, slopes[0], backend)
            cells = cells._replace(bases=bases, slopes=values)
            unknowns = np.bincount(groups.codes[firsts], 1 + np.count_nonzero(bases.scales, axis=0))
        results = _solve(rows, groups, True, repeats, backend)
        _allow_for_effects(results, alone, unknowns)
    else:
        results = _solve(rows, groups, spec.formula.intercept, repeats, backend)
    if spec.errors.cov != "classical":
        shares = None
        if spec.formula.effects:  # Each row's leverage on its own level's mean.
            shares = partial(_shares_of_levels, batch.levels[names].codes, rows.weight_vector())
        _make_robust(
            results, Rows(*rows.arguments, labels=Labels(counts=counts)), spec, batch, shares
        )
    if repeats is not None:
        results.n_obs[:] += repeats
    return _Solved(_with_every_group(results, keys, groups.columns), keys, cells)


def _shares_of_levels(codes: Array, weights: Floats, rows: Array) -> Floats:
    return weights[rows] / np.bincount(codes, weights)[codes[rows]]


def _gaps(spec: Specification, batch: Batch) -> Array:
    """Return the count of steps that are missing after each row, within its group."""
    assert spec.by is not None
    groups, times = batch.levels[spec.by], batch.levels[spec.labels.time]
    calendar = calendar_of(times, groups, spec.errors.step)
    places, period = places_in_time(calendar, times.columns, batch.backend)
    moves = np.diff(places[times.codes], append=0)
    moves[np.cumsum(groups.counts()) - 1] = period
    if period > 1 and (moves % period).any():
        raise ValueError(f"a group's times are not whole steps of {calendar} apart; give --step")
    if not moves.all():
        raise ValueError("a group has two rows at one time, so cov='HAC' cannot order them")
    return (moves // period if period > 1 else moves) - 1


def _make_robust(
    results: GroupResults,
    rows: Rows,
    spec: Specification,
    batch: Batch,
    shares: Callable[[Array], Floats] | None,
) -> None:
    errors = spec.errors
    counts = results.n_obs
    lags = np.full(len(counts), errors.lags or 0)
    if errors.cov == "HAC" and errors.lags is None:
        lags = np.sqrt(np.sqrt(counts)).astype(np.int64)
    gaps = _gaps(spec, batch) if spec.labels.time and lags.any() else None
    use_robust_errors(results, rows, lags, gaps, shares, batch.backend)
    if errors.cov == "HAC":
        results.statistics.df[:] = counts - 1


def _with_every_group(
    results: GroupResults, keys: list[Values], kept: list[Values]
) -> GroupResults:
    """Return the results, with NaN for each group whose rows were all singletons."""
    if len(keys[0]) == len(kept[0]):
        return results
    full = factored_results(len(keys[0]), results.theta.shape[1] - 1)
    places = Lookup(keys).find(kept)
    for out, values, blank in zip(
        full, results, (np.nan, 0, UNDETERMINED, np.nan, 0, np.nan), strict=True
    ):
        if out is not None:
            out[:] = blank
            out[places] = values
    return full


def _relations(factors: Floats) -> tuple[Floats, Array]:
    owners, columns = np.nonzero(factors[:, -1, 1:-1] == 0)
    return factors[owners, 1 + columns], owners


def fit_by_group(specified: Specified, formula: str | None) -> FormulaFits:
    spec, data, notes = specified
    assert spec.by is not None
    effects = spec.formula.effects
    if spec.formula.endogenous or len(effects) > min(spec.formula.n_intercepts, 1):
        raise ValueError(
            "fits by group take at most one effect, which must have intercepts, and no "
            "instruments; ols_many(..., split=) takes the others"
        )
    if spec.formula.sunab:
        raise ValueError("fits by group take no sunab term; ols_many(..., split=) does")
    if not set(spec.labels.unit or ()) <= set(spec.by):
        raise ValueError("with cov='HAC' each group must be one series; add the unit to by")
    # The effect is absorbed within each group, so its singletons are not those of the table.
    sample = take_sample(
        spec._replace(
            formula=spec.formula._replace(effects=(), intercept=spec.formula.has_constant)
        ),
        data,
    )
    design = sample.coded.design
    if has_unused_reference(sample):  # The whole table shows whether the other levels span it.
        pooled = with_references(take_sample(spec._replace(by=None), data), data.reading)
        design = Design(design.variables, pooled.coded.design.terms)
    spec = sample.spec._replace(formula=sample.spec.formula._replace(effects=effects))
    width = len(design.names)
    require_few_features(width)
    notes = [*data.notes(), *notes, *sample.notes]
    is_plain = spec.errors.cov == "classical" and not (spec.formula.effects or spec.counts)
    if is_plain and sample.batches.only_part is None:
        slices = sample.batches.split(
            partial(Batch.slices, step=thresholds.GROUP_SLICE_VALUES // (width + 1))
        )
        found, results = solve_streamed_groups(
            slices.map(partial(spec.rows, design, True)),
            spec.formula.intercept,
            False,
            partial(factored_results, features=width),
            data.backend,
        )
        solved = _Solved(results, found.keys)
    else:
        batch = collected(sample.batches, data.backend)
        assert batch is not None
        solved = _solve_held(spec, design, batch.grouped_by(list(spec.formula.effects)), notes)
    report(notes)

    factors = solved.results.factors
    assert factors is not None and spec.by is not None
    schema = Schema(width, 1, design.names, (spec.formula.response.label,), False, True)
    has_intercept = spec.formula.intercept and not spec.formula.effects
    fits = fits_of(solved.results, schema, has_intercept, solved.keys, list(spec.by))
    predictor = GroupPredictor(
        table_design(spec, Coded(design, 0, len(design.terms)), None, data, formula is None),
        spec.by,
        Lookup(solved.keys),
        solved.cells,
        factors[:, -3].copy(),
        factors[:, -2].copy(),
        *_relations(factors),
    )
    return formula_fits(fits, predictor)


@reads_tables
def ols_groups(
    formula: str,
    data: Any,
    by: str | list[str],
    *,
    weights: str | None = None,
    counts: str | None = None,
    cov: str | None = None,
    lags: int | None = None,
    time: str | None = None,
    unit: str | None = None,
    step: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> FormulaFits:
    """Fit a formula within each group of a table's rows.

    Parameters
    ----------
    formula : str
        As in `ols`, with at most one effect, which is absorbed within each group.
    data : table
        A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
    by : str or list of str
        The columns whose values make the groups.
    weights : str, optional
        The column of precision weights.
    counts : str, optional
        The column that says how many equal rows each one stands for.
    cov : {"classical", "HC1", "HAC"}, default "classical"
        The kind of standard errors.
    lags : int, optional
        For "HAC". By default it is the fourth root of each group's count of rows.
    time : str, optional
        The column that orders a group's rows, for "HAC" and for lagged terms.
    unit : str, optional
        The column within which lagged terms are taken. By default they stay within the group.
    step : number, timedelta or {"month", "quarter", "year", "distinct"}, optional
        One step in time. By default the times show it.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
        How the table is read, as in `fit_table`.
    sheet, match, progress : optional
        Likewise.

    Returns
    -------
    FormulaFits
        It has a row for each group, with statistics.

    Examples
    --------
    >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 1, 2, 3]}
    >>> fastreg.ols_groups("y ~ x", data, by="g").coef_.tolist()
    [[2.0], [1.0]]
    """
    if cov not in (*GROUP_COVARIANCES, None):
        choose_errors(cov if cov not in COVARIANCES else None, [], None, None, None)
        options.choice("cov", cov, GROUP_COVARIANCES)
    names = as_list(by)
    if not (names and all(isinstance(name, str) for name in names)):
        raise TypeError(f"by must be a column's name, or a list of names, not {by!r:.60}")
    how = ReadOptions.of(reading, n_jobs=n_jobs, backend=backend)
    request = Request(weights, cov, None, lags, time, unit, names, step=step, counts=counts)
    with from_formula(formula, data, request, how) as specified:
        return fit_by_group(specified, formula)
