"""Which columns `fit_table` takes as features, and with which levels."""

from collections import Counter
from typing import NamedTuple

from fastreg._formula.variables import Variable
from fastreg._inputs.columns import CATEGORY, DATE
from fastreg._io.column_names import Key, is_unnamed
from fastreg._io.file_data import FileData
from fastreg._io.formats.table import OTHER
from fastreg._io.survey import (
    EMPTY,
    Survey,
    count_levels,
    levels_by_name,
    lookalike_notes,
    quantity_in,
    quantity_notes,
    sample_columns,
)
from fastreg._levels.lookalikes import lookalikes
from fastreg._levels.values import Values
from fastreg._moments.summing import MAX_FEATURES

MAX_DEFAULT_LEVELS = 50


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


def _has_too_many_levels(survey: Survey, is_named: bool) -> bool:
    limit = MAX_FEATURES if is_named else MAX_DEFAULT_LEVELS
    return len(survey.counts) > limit and (is_named or len(lookalikes(survey.counts)) > limit)


def _levels(survey: Survey) -> Values:
    assert survey.values is not None
    return levels_by_name(survey.values, survey.counts, survey.categorical)


def _objection(survey: Survey, is_named: bool) -> str | None:
    if survey.kind == EMPTY:
        return "it is empty"
    if survey.kind == OTHER:
        return "it holds neither numbers, dates nor text, or a mix of them"
    if survey.kind == DATE and not is_named:
        return "it holds dates; name it in --features to use days since 1970"
    if survey.kind != CATEGORY:
        return None
    example = quantity_in(survey.counts)
    text = f"text, such as {example[:40]!r}," if example else "text"
    if _has_too_many_levels(survey, is_named):
        if is_named:
            return f"it has over {MAX_FEATURES:,} values, which is the limit on features"
        return f"it is {text} with over {MAX_DEFAULT_LEVELS} values; --categorical would use it"
    if len(levels := _levels(survey)) == 1:
        return "it has only one value"
    if len(levels) == survey.counts.total() and not is_named:
        return f"it is {text} that never repeats; --categorical would use it"
    return None


def _candidates(
    files: FileData, choice: ColumnChoice, taken: set[int], skipped: dict[str, str]
) -> list[int]:
    first = files.first
    categorical = list(map(files.first.find, choice.categorical))
    if choice.features is not None:
        chosen = list(map(first.find, choice.features))
        return chosen + [j for j in dict.fromkeys(categorical) if j not in chosen]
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


def choose_columns(files: FileData, choice: ColumnChoice, reserved: list[str]) -> ChosenColumns:
    """Choose the features.

    Columns that are `reserved`, such as clusters, are features only if they are named.
    """
    first = files.first
    skipped = dict[str, str]()
    if all(table.is_empty for table in files.tables):
        raise ValueError(f"{first.label} has no rows")
    target = first.find(choice.target)
    weights = None if choice.weights is None else first.find(choice.weights)
    taken = {target, *map(first.find, reserved)}
    if weights is not None:
        taken.add(weights)
    chosen = _candidates(files, choice, taken, skipped)
    categorical = set(map(first.find, choice.categorical))
    for j, uses in Counter([target, *chosen]).items():
        if uses > 1 or j == target == weights or (j == target and j in categorical):
            raise ValueError(f"column {first.names[j]!r} is named twice, or for two purposes")

    surveys = [Survey(first, j, j in categorical) for j in chosen]
    asked_for = {survey for survey in surveys if choice.features is not None or survey.categorical}
    sample_columns(files.tables, surveys)
    unsettled = [
        each
        for each in surveys
        if each.kind == EMPTY
        or (each.kind == CATEGORY and not _has_too_many_levels(each, each in asked_for))
    ]
    count_levels(unsettled, files.each_levels, files.backend)
    features = []
    notes = []
    for survey in surveys:
        name = survey.name
        objection = _objection(survey, survey in asked_for)
        if objection and survey in asked_for:
            raise ValueError(f"column {name!r} cannot be a feature: {objection}")
        if objection:
            skipped[name] = objection
        elif survey.kind == CATEGORY:
            features.append(Variable(name, CATEGORY, _levels(survey)))
            notes += lookalike_notes(
                name, lookalikes(survey.counts), survey.categorical, "--categorical"
            )
            if not (survey.categorical or survey.stored):
                notes += quantity_notes(name, survey.counts)
        else:
            features.append(Variable(name, survey.kind))
    if not features:
        causes = "".join(f"; {name!r}: {cause}" for name, cause in list(skipped.items())[:3])
        raise ValueError(f"{first.label} has no column that can be a feature{causes}")
    if choice.features is None:
        notes += files.extra_column_notes()
    notes += [f"skipped column {name!r}: {cause}" for name, cause in skipped.items()]
    files.offer_as_categories([variable.name for variable in features])
    weighting = None if weights is None else files.numeric_column(weights)
    return ChosenColumns(features, files.numeric_column(target), weighting, notes)
