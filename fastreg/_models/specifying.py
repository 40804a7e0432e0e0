"""From a formula, or from a target and its features, to a specification."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from fastreg._base.text import list_names
from fastreg._formula.design import additive_terms
from fastreg._formula.formula import Formula
from fastreg._formula.parser import outline, parse
from fastreg._formula.terms import Factor
from fastreg._formula.variables import AS_KEY, AS_NUMBER, AS_TIME, Variable
from fastreg._inference.error_choice import ErrorChoice, choose_errors
from fastreg._inputs.batch import Grouped
from fastreg._inputs.columns import DATE
from fastreg._levels.calendars import checked_step
from fastreg._models.panel import Panel
from fastreg._models.specification import Specification
from fastreg._tables.choosing import ColumnChoice, choose_columns
from fastreg._tables.column_names import Key, Wanted
from fastreg._tables.data import Data
from fastreg._tables.open_data import open_data
from fastreg._tables.read_options import ReadOptions, as_list


class Specified(NamedTuple):
    spec: Specification
    data: Data
    notes: list[str]


def _check_keys(keys: list[Any]) -> None:
    for key in keys:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"a column is given by a name or a position, not {key!r:.60}")


class Request(NamedTuple):
    """The options of a fit that name columns or choose its errors, as the caller gave them."""

    weights: Key | None = None
    cov: str | None = None
    cluster: Any = None
    lags: int | None = None
    time: Key | None = None
    unit: Key | None = None
    by: Sequence[str] = ()
    split: str | None = None
    step: Any = None
    taken: Sequence[Key | None] = ()  # Further columns that '.' leaves out.
    counts: Key | None = None

    @property
    def has_lagged_errors(self) -> bool:
        return isinstance(self.cov, str) and self.cov in ("HAC", "DK")

    def errors(self, has_shifts: bool) -> ErrorChoice:
        """Check the options, and return the choice of errors with its labels as they were named."""
        cluster = self.cluster
        clusters = as_list(cluster) if isinstance(cluster, list | tuple | None) else [cluster]
        others = [
            key for key in (self.time, self.unit, self.weights, self.counts) if key is not None
        ]
        _check_keys([*clusters, *others])
        if self.counts is not None and (has_shifts or self.has_lagged_errors):
            raise ValueError(
                "counts do not go with lags, 'HAC' or 'DK', since copies of a row have one time"
            )
        if has_shifts and self.time is None:
            raise ValueError("lags, leads and differences need time=, and on a panel unit=")
        order = self.time, self.unit, self.step
        if has_shifts and not self.has_lagged_errors:
            order = None, None, None
        return choose_errors(self.cov, list(dict.fromkeys(clusters)), self.lags, *order)


class _Variables:
    """Remembers each column that is asked for, as it is to be read."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.found = dict[Variable, None]()

    def resolve(self, name: str, use: str) -> Variable:
        variable = self.data.variable(name, use)
        self.found[variable] = None
        return variable

    def grouped(self, key: Key, use: str = AS_KEY) -> Grouped:
        """Resolve a name, or several that are joined by ^."""
        if isinstance(key, str) and re.search("[+,]", key) and not self.data.has(key):
            names = [part.strip() for part in re.split("[+,]", key)]
            if all(map(self.data.has, names)):
                raise ValueError(
                    f"{key!r} is no column; give a list for several ways of clustering, as in "
                    f"cluster={names}, or {'^'.join(names)!r} for their combinations"
                )
        is_combined = isinstance(key, str) and "^" in key and not self.data.has(key)
        keys = [part.strip() for part in str(key).split("^")] if is_combined else [key]
        return tuple(self.resolve(self.data.name_of(each), use).name for each in keys)

    def errors(self, errors: ErrorChoice) -> ErrorChoice:
        labels = errors.labels._replace(time=None).map(self.grouped)
        if errors.labels.time is not None:
            labels = labels._replace(time=self.grouped(errors.labels.time, AS_TIME))
            errors = errors._replace(step=errors.step or self.data.own_step(labels.time))
        elif errors.cov == "HAC" and not self.data.has_an_order:
            raise ValueError(
                "cov='HAC' needs time here, since the rows of several files, a query or Dask have "
                "no certain order"
            )
        return errors._replace(labels=labels)

    def number(self, key: Key | None) -> str | None:
        if key is None:
            return None
        variable = self.resolve(self.data.name_of(key), AS_NUMBER)
        if variable.kind == DATE:
            raise ValueError(f"{variable.name!r} holds dates, which are neither weights nor counts")
        return variable.name

    def groups(self, by: Sequence[str]) -> Grouped | None:
        return tuple(chain(*map(self.grouped, by))) or None


def _left_out_notes(errors: ErrorChoice, used: set[str], whole: str) -> list[str]:
    names = [name for name in dict.fromkeys(chain(*errors.labels.columns())) if name not in used]
    if not names:
        return []
    return [
        f"{whole} out {list_names(names)}, which the standard errors use; name it to make it a "
        "term too"
    ]


def _check_formula(formula: Formula, errors: ErrorChoice) -> None:
    if not (formula.terms or formula.intercept or formula.effects or formula.endogenous):
        raise ValueError("the formula has no terms, and no intercept")
    if errors.cov == "HAC" and formula.effects and errors.labels.time is None:
        raise ValueError("with effects, cov='HAC' needs time, and on a panel unit")
    if formula.endogenous and errors.cov in ("CR2", "CR3"):
        raise ValueError(f"cov={errors.cov!r} is not offered with instruments; use cov='cluster'")
    if formula.endogenous and errors.cov in ("HC2", "HC3"):
        raise ValueError(
            f"cov={errors.cov!r} is not offered with instruments; use 'HC1', or cluster"
        )


def _panel_of(formula: Formula, request: Request, groups: Grouped | None, data: Data) -> Panel:
    assert request.time is not None
    keys = _Variables(data)
    time = keys.grouped(request.time, AS_TIME)
    unit = keys.groups(groups or ()) if request.unit is None else keys.grouped(request.unit)
    names = dict.fromkeys(shift.column for shift in formula.shifts)
    lagged = [data.variable(name, AS_NUMBER) for name in names]
    step = checked_step(request.step) or data.own_step(time)
    return Panel(time, unit or (), list(keys.found), lagged, formula.shifts, step=step)


def specify(text: str, data: Data, request: Request) -> Specified:
    own = _Variables(data)
    formula = parse(text, own.resolve)
    reserved = _Variables(data)
    errors = reserved.errors(request.errors(bool(formula.shifts)))
    groups = reserved.groups(request.by)
    if request.split is not None:
        reserved.resolve(data.name_of(request.split), AS_KEY)
    weights = reserved.number(request.weights)
    counts = reserved.number(request.counts)
    panel = _panel_of(formula, request, groups, data) if formula.shifts else None
    notes = []
    if formula.has_dot:
        data.require_same_columns()
        notes = _left_out_notes(errors, {name for name, _ in formula.column_kinds()}, "'.' leaves")
        others = {name for name, _ in formula._replace(terms=[]).column_kinds()}
        others |= {variable.name for variable in [*reserved.found, *(panel.keys if panel else ())]}
        for key in filter(None, request.taken):
            parts = [key] if data.has(str(key)) else str(key).split("^")
            others |= {
                data.name_of(str(part).strip()) for part in parts if data.has(str(part).strip())
            }
        rest = [name for name in data.usable_names() if name not in others]
        formula = parse(text, own.resolve, rest)
    _check_formula(formula, errors)
    used = formula.column_kinds()
    variables = [each for each in own.found if each.use in used]
    variables += [Variable(shift.name) for shift in formula.shifts]
    variables = list(dict.fromkeys([*variables, *reserved.found]))
    spec = Specification(formula, variables, weights, errors, groups, panel, counts=counts)
    return Specified(spec, data, notes)


@contextmanager
def from_formula(
    text: str, source: Any, request: Request, reading: ReadOptions
) -> Iterator[Specified]:
    names, outlined = outline(text)
    request.errors(bool(outlined.shifts))  # A wrong option is refused before any file is opened.
    with open_data(source, Wanted(names), reading) as data:
        yield specify(text, data, request)


@contextmanager
def from_choice(
    source: Any, choice: ColumnChoice, request: Request, reading: ReadOptions
) -> Iterator[Specified]:
    keys = [choice.target, *(choice.features or ()), *choice.categorical, *as_list(choice.weights)]
    _check_keys(keys)
    errors = request.errors(False)
    with open_data(source, Wanted(keys, loose_names=True), reading) as data:
        reserved = _Variables(data)
        errors = reserved.errors(errors)
        groups = reserved.groups(request.by)
        counts = reserved.number(request.counts)
        features, target, weights, notes = choose_columns(data, choice, list(reserved.found))
        if choice.features is None:
            notes += _left_out_notes(
                errors, {each.name for each in [target, *features]}, "the features leave"
            )
        formula = Formula(Factor.of(target.name), additive_terms(features))
        used = filter(None, [*features, target, *reserved.found, weights])
        variables = {variable.use: variable for variable in used}
        weighting = None if weights is None else weights.name
        yield Specified(
            Specification(
                formula, list(variables.values()), weighting, errors, by=groups, counts=counts
            ),
            data,
            notes,
        )
