"""Which columns `fit_table` takes as features."""

from collections import Counter
from typing import NamedTuple

from fastreg._formula.variables import AS_CATEGORY, AS_IT_IS, AS_NUMBER, Variable
from fastreg._inputs.columns import CATEGORY, DATE, Column, Numbers, UnusableColumn
from fastreg._levels.levels import Levels
from fastreg._levels.tally import Tally, add_tallies, count_by_level, counted_values
from fastreg._levels.values import Values
from fastreg._moments.summing import MAX_FEATURES
from fastreg._tables.column_names import Key, is_unnamed
from fastreg._tables.data import Data
from fastreg._tables.patterns import refuse_numbers_as_text, spoiling_word
from fastreg._tables.table import Note, in_full

# Text with more levels than this, and fewer rows to each, names rows rather than grouping them.
MAX_DEFAULT_LEVELS = 50
LEAST_ROWS_PER_LEVEL = 10
# Counting stops at so many levels, which are then taken for names of rows too.
MOST_COUNTED_LEVELS = 100_000
_UNUSABLE = "it holds neither numbers, dates nor text"


class ColumnChoice(NamedTuple):
    target: Key
    features: list[Key] | None
    categorical: list[Key]
    weights: Key | None


class ChosenColumns(NamedTuple):
    features: list[Variable]
    target: Variable
    weights: Variable | None
    notes: list[str]


def _counted(data: Data, variable: Variable) -> tuple[Values | None, int]:
    """Return a category's levels, and its count of rows that have one."""
    tally: Tally = ()
    for levels in data.each_column(variable):
        assert isinstance(levels, Levels)
        if levels.size:
            tally = add_tallies(data.backend, tally, count_by_level(levels))
            if len(tally[0].sums) > MOST_COUNTED_LEVELS:
                return tally[0].levels[0].values, 0
    if not tally:
        return None, 0
    values, counts = counted_values(tally, data.backend)
    return values, int(counts.sum())


def _objection_to_levels(data: Data, variable: Variable, is_named: bool) -> str | None:
    values, rows = _counted(data, variable)
    if values is None:
        return "it is empty"
    if len(values) == 1:
        return "it has only one value"
    if variable.name not in data.exact:
        if not (values.is_text or values.declared or data.has_text):
            return _UNUSABLE
        refuse_numbers_as_text(variable.name, values, rows, data.is_spelled(variable.name))
    if is_named:
        is_too_many = len(values) > MAX_FEATURES
        return (
            f"it has over {MAX_FEATURES:,} values, the limit on features" if is_too_many else None
        )
    if len(values) > MAX_DEFAULT_LEVELS and rows < LEAST_ROWS_PER_LEVEL * len(values):
        cause = (
            f"it is text with over {MAX_DEFAULT_LEVELS} values, and under {LEAST_ROWS_PER_LEVEL} "
            "rows to each"
        )
    elif len(values) == rows:
        cause = "it is text that never repeats"
    else:
        return None
    example = f", such as {word[:40]!r}" if (word := spoiling_word(values)) else ""
    remedy = "; --categorical would use it"
    return Note(cause + remedy, cause + example + remedy)


def _objection(data: Data, variable: Variable, is_named: bool) -> str | None:
    if variable.kind == CATEGORY:
        return _objection_to_levels(data, variable, is_named)
    if variable.kind == DATE and not is_named:
        return "it holds dates; name it in --features to use days since 1970"
    return None if data.has_values(variable) else "it is empty"


def _is_usable(column: Column | None) -> bool:
    return not (isinstance(column, Numbers) and column.values.dtype.kind == "m")


def _variable(data: Data, name: str, is_categorical: bool) -> Variable | None:
    """Return how a column would be read, or None if it cannot be."""
    try:
        if is_categorical:
            return data.variable(name, AS_CATEGORY)
        return data.variable(name, AS_IT_IS) if _is_usable(data.typed_column(name)) else None
    except (UnusableColumn, TypeError):
        return None


def _candidates(
    data: Data, choice: ColumnChoice, taken: set[int], skipped: dict[str, str]
) -> list[int]:
    first = data.first
    categorical = list(map(first.find, choice.categorical))
    if choice.features is not None:
        chosen = list(map(first.find, choice.features))
        return chosen + [j for j in dict.fromkeys(categorical) if j not in chosen]
    data.require_same_columns()
    chosen = []
    for j, name in enumerate(first.names):
        if j in taken:
            continue
        if j in categorical or not (is_unnamed(name) or first.is_index(j)):
            chosen.append(j)
        elif is_unnamed(name):
            skipped[f"column{j + 1}"] = "it has no name, as an index has none"
        else:
            skipped[name] = "it is the index; --features would use it"
    return chosen


def choose_columns(data: Data, choice: ColumnChoice, reserved: list[Variable]) -> ChosenColumns:
    """Choose the features.

    Columns that are `reserved`, such as clusters, are features only if they are named.
    """
    first = data.first
    skipped = dict[str, str]()
    if all(table.is_empty for table in data.tables):
        raise ValueError(f"{first.label} has no rows")
    target = first.find(choice.target)
    weights = None if choice.weights is None else first.find(choice.weights)
    taken = {target, *(first.find(each.name) for each in reserved)}
    if weights is not None:
        taken.add(weights)
    chosen = _candidates(data, choice, taken, skipped)
    categorical = set(map(first.find, choice.categorical))
    for j, uses in Counter([target, *chosen]).items():
        if uses > 1 or j == target == weights or (j == target and j in categorical):
            raise ValueError(f"column {first.names[j]!r} is named twice, or for two purposes")

    response = data.variable(first.names[target], AS_NUMBER)
    weighting = None if weights is None else data.variable(first.names[weights], AS_NUMBER)
    offered = {j: _variable(data, first.names[j], j in categorical) for j in chosen}
    if any(table.runs_once for table in data.tables):
        data.keep(list(filter(None, [*offered.values(), response, weighting, *reserved])))
    features = []
    for j, variable in offered.items():
        is_named = choice.features is not None or j in categorical
        objection = _objection(data, variable, is_named) if variable else _UNUSABLE
        if objection and is_named:
            raise ValueError(f"column {first.names[j]!r} cannot be a feature: {objection}")
        if objection:
            skipped[first.names[j]] = objection
        elif variable:
            features.append(variable)
    if not features:
        causes = "".join(f"; {name!r}: {in_full(skipped[name])}" for name in list(skipped)[:3])
        raise ValueError(f"{first.label} has no column that can be a feature{causes}")
    data.features = frozenset(variable.name for variable in features)
    notes: list[str] = [
        Note(f"skipped column {name!r}: {cause}", f"skipped column {name!r}: {in_full(cause)}")
        for name, cause in skipped.items()
    ]
    return ChosenColumns(features, response, weighting, notes)
