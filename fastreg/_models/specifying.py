"""From a formula, or from a target and its features, to a specification."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from fastreg._base.text import list_names
from fastreg._formula.design import additive_terms
from fastreg._formula.parser import Formula, names_in, parse
from fastreg._formula.terms import Factor
from fastreg._formula.variables import AS_CATEGORY, AS_NUMBER, AS_TIME, Variable
from fastreg._inference.error_choice import ErrorChoice, choose_errors
from fastreg._inputs.batch import Grouped
from fastreg._io.column_names import Key, Wanted
from fastreg._io.data import Data
from fastreg._io.open_data import open_data, require_extra
from fastreg._io.read_options import ReadOptions, as_list
from fastreg._models.specification import Specification

if TYPE_CHECKING:
    from fastreg._io.choosing import ColumnChoice


class Specified(NamedTuple):
    spec: Specification
    data: Data
    notes: list[str]


def _check_keys(keys: list[Any]) -> None:
    for key in keys:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"a column is given by a name or a position, not {key!r:.60}")


def named_errors(cov: Any, cluster: Any, lags: Any, time: Any, unit: Any) -> ErrorChoice:
    """Return the choice of errors, with its labels as the caller named them."""
    clusters = as_list(cluster) if isinstance(cluster, list | tuple | None) else [cluster]
    _check_keys([*clusters, *(key for key in (time, unit) if key is not None)])
    return choose_errors(cov, list(dict.fromkeys(clusters)), lags, time, unit)


class _Variables:
    """Remembers each column that is asked for, as it is to be read."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.found = dict[Variable, None]()
        self.kept_apart: set[str] = set()

    def resolve(self, name: str, use: str) -> Variable:
        variable = self.data.variable(name, use)
        self.found[variable] = None
        if use == AS_CATEGORY:
            self.kept_apart.add(variable.name)
        return variable

    def grouped(self, key: Key, use: str = AS_CATEGORY) -> Grouped:
        """Resolve a name, or several that are joined by ^."""
        is_combined = isinstance(key, str) and "^" in key and not self.data.has(key)
        keys = [part.strip() for part in str(key).split("^")] if is_combined else [key]
        return tuple(self.resolve(self.data.name_of(each), use).name for each in keys)

    def errors(self, errors: ErrorChoice) -> ErrorChoice:
        labels = errors.labels._replace(time=None).map(self.grouped)
        if errors.labels.time is not None:
            labels = labels._replace(time=self.grouped(errors.labels.time, AS_TIME))
        return errors._replace(labels=labels)

    def groups(self, by: list[str]) -> Grouped | None:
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
    if errors.cov in ("HC2", "HC3") and (formula.effects or formula.endogenous):
        raise ValueError(
            f"cov={errors.cov!r} is not offered with effects or instruments; use 'HC1', or cluster"
        )


@contextmanager
def from_formula(
    text: str,
    source: Any,
    weights: Key | None,
    errors: ErrorChoice,
    reading: ReadOptions,
    by: list[str],
) -> Iterator[Specified]:
    _check_keys([] if weights is None else [weights])
    with open_data(source, Wanted(names_in(text)), reading, literally=True) as data:
        own = _Variables(data)
        formula = parse(text, own.resolve)
        reserved = _Variables(data)
        errors = reserved.errors(errors)
        groups = reserved.groups(by)
        weighting = (
            None if weights is None else reserved.resolve(data.name_of(weights), AS_NUMBER).name
        )
        notes = []
        if formula.has_dot:
            notes = _left_out_notes(
                errors, {name for name, _ in formula.column_kinds()}, "'.' leaves"
            )
            others = {name for name, _ in formula._replace(terms=[]).column_kinds()}
            others |= {variable.name for variable in reserved.found}
            formula = parse(
                text, own.resolve, [name for name in data.usable_names() if name not in others]
            )
        _check_formula(formula, errors)
        used = formula.column_kinds()
        variables = list(
            dict.fromkeys([*(each for each in own.found if each.use in used), *reserved.found])
        )
        spec = Specification(
            formula, variables, weighting, errors, frozenset(own.kept_apart), groups
        )
        yield Specified(spec, data, notes)


@contextmanager
def from_choice(
    source: Any, choice: ColumnChoice, errors: ErrorChoice, reading: ReadOptions, by: list[str]
) -> Iterator[Specified]:
    require_extra()
    from fastreg._io.choosing import choose_columns
    from fastreg._io.file_data import open_files

    keys = [choice.target, *(choice.features or ()), *choice.categorical, *as_list(choice.weights)]
    _check_keys(keys)
    labels = [*errors.labels.columns(), *by]
    others = [*labels, *(part.strip() for key in labels for part in str(key).split("^"))]
    wanted = Wanted(keys, (), None if choice.features is None else others)
    with open_files(source, wanted, reading) as files:
        reserved = _Variables(files)
        errors = reserved.errors(errors)
        groups = reserved.groups(by)
        features, target, weights, notes = choose_columns(
            files, choice, [each.name for each in reserved.found]
        )
        if choice.features is None:
            notes += _left_out_notes(
                errors, {each.name for each in [target, *features]}, "the features leave"
            )
        formula = Formula(Factor.of(target.name), additive_terms(features))
        # A feature comes first, since it has its levels.
        variables: dict[tuple[str, bool], Variable] = {}
        for variable in filter(None, [*features, target, *reserved.found, weights]):
            variables.setdefault(variable.use, variable)
        weighting = None if weights is None else weights.name
        yield Specified(
            Specification(formula, list(variables.values()), weighting, errors, by=groups),
            files,
            notes,
        )
