"""Several formulas, or one for each level of a column, from as few reads as they allow."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

from fastreg._exceptions import RankWarning, warn
from fastreg._formula.arithmetic import columns_in
from fastreg._formula.parser import outline
from fastreg._formula.stepwise import require_few_models, single_formulas
from fastreg._formula.variables import AS_KEY, Variable
from fastreg._inputs.batch import Batch
from fastreg._levels.tally import Tally, add_tallies, count_by_level, counted_values
from fastreg._models.estimate import with_references
from fastreg._models.fitting import fitted_parts
from fastreg._models.sample import Selection, sample_of, select_rows
from fastreg._models.sharing import in_unions, with_shared_sums
from fastreg._models.specification import Specification, Subset
from fastreg._models.specifying import Request, Specified, specify
from fastreg._models.table_design import report
from fastreg._models.table_model import TableModel, table_model
from fastreg._progress import counting_bar
from fastreg._tables.column_names import Wanted
from fastreg._tables.data import Data
from fastreg._tables.open_data import open_data
from fastreg._tables.read_options import Reading, ReadOptions, reads_tables


class _Job(NamedTuple):
    heading: str
    formula: str
    specified: Specified


def _stored(spec: Specification) -> list[Variable]:
    return spec.panel.stored(spec.variables) if spec.panel else spec.variables


def _distinct(variables: Iterable[Variable]) -> list[Variable]:
    return list({variable.use: variable for variable in variables}.values())


def _count_levels(name: str, batch: Batch) -> Tally:
    return count_by_level(batch.levels[name,]) if batch.n_rows else ()


def _subsets(split: Variable, data: Data, formulas: int) -> list[Subset]:
    per_batch = partial(_count_levels, split.name)
    tally = data.batches([split]).reduce(per_batch, partial(add_tallies, data.backend))
    if not tally:
        raise ValueError(f"no row has a value in {split.name!r}")
    values, counts = counted_values(tally, data.backend)
    require_few_models(len(values) * formulas)
    return [Subset(split.name, values.take([k]), count) for k, count in enumerate(counts.tolist())]


def _jobs(
    formulas: dict[str, list[str]], data: Data, request: Request, split: str | None
) -> tuple[list[_Job], Counter[str]]:
    """Return a job for each model, and the count of each column's missing values."""
    are_lagged = [bool(outline(text)[1].shifts) for text in formulas]
    # No model's '.' may stand for what another has as its response, its time or its unit.
    taken = [name for text in formulas for name in columns_in(outline(text)[1].response.program)]
    request = request._replace(taken=[*taken, request.time, request.unit])
    each = []
    for text, is_lagged in zip(formulas, are_lagged, strict=True):
        own = request._replace(split=split)
        if any(are_lagged) and not (is_lagged or request.has_lagged_errors):
            own = own._replace(time=None, unit=None, step=None)
        each.append(specify(text, data, own))
    variables = _distinct(variable for spec, _, _ in each for variable in _stored(spec))
    data.keep(variables)
    subsets: list[Subset] | list[None] = [None]
    if split is not None:
        subsets = _subsets(data.variable(data.name_of(split), AS_KEY), data, len(formulas))
    jobs = []
    seen = Counter[str]()
    for subset in subsets:
        level = [f"{subset.column}={subset.level.spelled()[0]}"] if subset else []
        for (text, words), specified in zip(formulas.items(), each, strict=True):
            heading = ", ".join([*level, *words]) or specified.spec.formula.response.label
            seen[heading] += 1
            if seen[heading] > 1:
                heading += f" ({seen[heading]})"
            spec = specified.spec._replace(subset=subset)
            jobs.append(_Job(heading, text, specified._replace(spec=spec)))
    return jobs, data.batches(variables).reduce(attrgetter("missing"), operator.add)


def _families(jobs: list[_Job], missing: Counter[str]) -> list[list[_Job]]:
    """Return the jobs in sets that have the same rows and effects."""
    families: dict[Any, list[_Job]] = {}
    for job in jobs:
        spec = job.specified.spec
        formula = spec.formula
        gaps = frozenset(each.use for each in spec.variables if missing[each.name])
        key = (
            id(spec.subset),
            gaps,
            frozenset(formula.shifts),
            tuple(formula.effects),
            formula.slopes,
            formula.sunab,
        )
        families.setdefault(key, []).append(job)
    return list(families.values())


def _select_together(family: list[_Job], data: Data) -> Selection:
    specs = [job.specified.spec for job in family]
    terms = [term for spec in specs for term in spec.formula.all_terms()]
    union = specs[0]._replace(
        formula=specs[0].formula._replace(terms=terms),
        variables=_distinct(variable for spec in specs for variable in spec.variables),
    )
    return select_rows(union, data, is_shared=True)


def _fit_family(
    family: list[_Job], data: Data, reading: ReadOptions
) -> Iterator[tuple[str, TableModel | ValueError]]:
    """Yield each model by its heading, or else the reason why it has no fit."""
    try:
        selection = _select_together(family, data)
    except ValueError as error:
        if len(family) == 1:
            yield family[0].heading, error
        else:  # The cause may lie in just one of them.
            for job in family:
                yield from _fit_family([job], data, reading)
        return
    jobs = []
    samples = []
    for job in family:
        try:
            sample = sample_of(job.specified.spec, selection, data)
            samples.append(with_references(sample, reading))
            jobs.append(job)
        except ValueError as error:
            yield job.heading, error
    for run in in_unions(samples) if samples else ():
        chosen = [samples[k] for k in run]
        with suppress(ValueError):  # The model that caused it will meet it again.
            chosen = with_shared_sums(chosen, reading.progress)
        for k, sample in zip(run, chosen, strict=True):
            heading, formula, specified = jobs[k]
            try:
                yield heading, table_model(fitted_parts(sample, data, formula, specified.notes))
            except ValueError as error:
                yield heading, error


def _fitted_models(results: dict[str, TableModel | ValueError]) -> dict[str, TableModel]:
    models = {name: each for name, each in results.items() if isinstance(each, TableModel)}
    failures = [(name, each) for name, each in results.items() if isinstance(each, ValueError)]
    if not models:
        raise failures[0][1]
    report(list(dict.fromkeys(note for model in models.values() for note in model.notes)))
    if failures:
        warn(
            f"{len(failures):,} of {len(results):,} models cannot be fitted, and are left out; the "
            f"first is {failures[0][0]!r}, where {failures[0][1]}",
            RankWarning,
        )
    return models


@reads_tables
def ols_many(
    formula: str,
    data: Any,
    *,
    split: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: str | None = None,
    unit: str | None = None,
    step: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> dict[str, TableModel]:
    """Fit every model that a formula with several responses or steps stands for.

    Models with the same rows and effects share their reads and their absorbing.

    Parameters
    ----------
    formula : str
        As in `ols`. Also, ``c(a, b)`` lists responses, ``sw(a, b)`` is a and then b, and
        ``csw(a, b)`` is a and then a + b. ``sw0`` and ``csw0`` begin with neither.
    data : table
        A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
    split : str, optional
        A column, each of whose levels gets its own models.
    weights : str, optional
        The column of precision weights.
    counts : str, optional
        The column that says how many equal rows each one stands for.
    cov : str, optional
        The standard errors: "classical", "HC0" to "HC3", "cluster", "CR2", "CR3", "HAC" or "DK".
    cluster : str or list of str, optional
        Up to three columns of clusters. Giving any chooses clustered errors.
    lags : int, optional
        For "HAC" and "DK". By default it is the fourth root of the count of periods.
    time : str, optional
        The column of periods, for "HAC", "DK" and lagged terms.
    unit : str, optional
        The column of a panel's units, for "HAC" and lagged terms.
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
    dict of str to TableModel
        The models by short heading, as `compare` takes them. There may be at most 1,000.

    Examples
    --------
    >>> data = {"y": [1, 3, 4, 8, 9], "a": [0, 1, 2, 3, 4], "b": [1, 0, 0, 1, 0]}
    >>> [model.formula for model in fastreg.ols_many("y ~ csw(a, b)", data).values()]
    ['y ~ a', 'y ~ a + b']
    """
    if not isinstance(split, str | None):
        raise TypeError(f"split must be a column's name, not {split!r:.60}")
    formulas = single_formulas(formula)
    names = list(dict.fromkeys(name for text in formulas for name in outline(text)[0]))
    how = ReadOptions.of(reading, n_jobs=n_jobs, backend=backend)
    request = Request(weights, cov, cluster, lags, time, unit, step=step, counts=counts)
    results = {}
    with open_data(data, Wanted(names), how) as opened:
        jobs, missing = _jobs(formulas, opened, request, split)
        with counting_bar(how.progress, len(jobs), "fitting", " models") as on_done:
            for family in _families(jobs, missing):
                for heading, result in _fit_family(family, opened, how):
                    results[heading] = result
                    on_done(1)
    return _fitted_models({job.heading: results[job.heading] for job in jobs})
