"""From a formula, or from a target and its features, to a specification."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from fastreg._design.batch import Grouped
from fastreg._design.columns import CATEGORY, Column
from fastreg._design.design import Design
from fastreg._design.formula import AS_CATEGORY, AS_IT_IS, AS_NUMBER, Formula, names_in, parse
from fastreg._design.terms import Factor
from fastreg._inference.choice import ErrorChoice, choose_errors
from fastreg.tables._data.opening import open_data, require_extra
from fastreg.tables._data.protocol import Data
from fastreg.tables._estimation.specification import Specification
from fastreg.tables._names import Key, Wanted
from fastreg.tables._reading import Reading, as_list

if TYPE_CHECKING:
    from fastreg.tables._data.choosing import Request


class Specified(NamedTuple):
    spec: Specification
    data: Data
    notes: list[str]


def named_errors(cov: Any, cluster: Any, lags: Any, time: Any, unit: Any) -> ErrorChoice:
    clusters = [cluster] if not isinstance(cluster, list | tuple | None) else as_list(cluster)
    _check_keys([*clusters, *(key for key in (time, unit) if key is not None)])
    return choose_errors(cov, list(dict.fromkeys(clusters)), lags, time, unit)


def _check_keys(keys: list[Any]) -> None:
    for key in keys:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"a column is given by a name or a position, not {key!r:.60}")


class _Columns:
    """Remembers each column that is asked for, as it is to be read."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.found = dict[Column, None]()
        self.kept_apart: set[str] = set()

    def resolve(self, name: str, use: str) -> Column:
        column = self.data.column(name, use)
        self.found[column] = None
        if use == AS_CATEGORY:
            self.kept_apart.add(column.name)
        return column

    def grouped(self, key: Key, use: str = AS_CATEGORY) -> Grouped:
        """A name, or several joined by ^."""
        is_combined = isinstance(key, str) and "^" in key and not self.data.has(key)
        keys = [part.strip() for part in str(key).split("^")] if is_combined else [key]
        return tuple(self.resolve(self.data.name_of(each), use).name for each in keys)

    def errors(self, errors: ErrorChoice) -> ErrorChoice:
        # Times are ordered as the numbers or dates that they are.
        last = AS_CATEGORY if errors.cov == "cluster" or self.data.is_literal else AS_IT_IS
        uses = [*[AS_CATEGORY] * (len(errors.labels) - 1), last]
        return errors._replace(labels=list(map(self.grouped, errors.labels, uses)))


@contextmanager
def from_formula(
    text: str,
    source: Any,
    weights: Key | None,
    errors: ErrorChoice,
    reading: Reading,
    by: list[str],
) -> Iterator[Specified]:
    _check_keys(as_list(weights) if isinstance(weights, str | int | None) else [weights])
    with open_data(source, Wanted(names_in(text)), reading, literally=True) as data:
        columns = _Columns(data)
        formula = parse(text, columns.resolve)
        reserved = _Columns(data)
        errors = reserved.errors(errors)
        grouped = list(map(reserved.grouped, by))
        weighting = (
            None if weights is None else reserved.resolve(data.name_of(weights), AS_NUMBER).name
        )
        if formula.has_dot:
            others = {name for name, _ in formula._replace(terms=[]).column_kinds()}
            others |= {column.name for column in reserved.found}
            formula = parse(
                text, columns.resolve, [n for n in data.usable_names() if n not in others]
            )
        if not (formula.terms or formula.intercept or formula.effects or formula.endogenous):
            raise ValueError("the formula has no terms, and no intercept")
        if errors.cov in ("HC2", "HC3") and (formula.effects or formula.endogenous):
            raise ValueError(
                f"cov={errors.cov!r} is not offered with effects or instruments; use "
                "'HC1', or cluster"
            )
        used = formula.column_kinds()
        own = [c for c in columns.found if (c.name, c.kind == CATEGORY) in used]
        read = list(dict.fromkeys([*own, *reserved.found]))
        yield Specified(
            Specification(formula, read, weighting, errors, frozenset(columns.kept_apart), grouped),
            data,
            [],
        )


@contextmanager
def from_request(
    source: Any, request: Request, errors: ErrorChoice, reading: Reading, by: list[str]
) -> Iterator[Specified]:
    require_extra()
    from fastreg.tables._data.choosing import choose_columns
    from fastreg.tables._data.files import open_files

    keys = [
        request.target,
        *(request.features or ()),
        *request.categorical,
        *as_list(request.weights),
    ]
    _check_keys(keys)
    with open_files(source, Wanted(keys), reading) as files:
        reserved = _Columns(files)
        errors = reserved.errors(errors)
        grouped = list(map(reserved.grouped, by))
        features, target, weights, notes = choose_columns(
            files, request, [c.name for c in reserved.found]
        )
        files.features = frozenset(column.name for column in features)
        formula = Formula(Factor.of(target.name), Design.additive(features).terms)
        read = {
            (c.name, c.kind == CATEGORY): c
            for c in [*reserved.found, *filter(None, [weights]), *features]
        }
        columns = list(dict.fromkeys([*features, target, *read.values()]))
        yield Specified(
            Specification(formula, columns, weights and weights.name, errors, by=grouped),
            files,
            notes,
        )
