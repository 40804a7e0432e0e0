"""Which columns `fit_table` takes as features, and with which levels."""

from collections import Counter
from typing import NamedTuple

from fastreg._design.columns import CATEGORY, DATE, Column
from fastreg._design.levels import in_order, lookalikes
from fastreg._moments.summing import MAX_FEATURES
from fastreg.tables._data.files import Files
from fastreg.tables._data.survey import (
    EMPTY,
    Survey,
    count_levels,
    lookalike_notes,
    quantity_in,
    quantity_notes,
    sample_columns,
)
from fastreg.tables._formats.table import OTHER
from fastreg.tables._names import Key, is_unnamed

MAX_DEFAULT_LEVELS = 50


class Request(NamedTuple):
    target: Key
    features: list[Key] | None
    categorical: list[Key]
    weights: Key | None


class Choice(NamedTuple):
    features: list[Column]
    target: Column
    weights: Column | None
    notes: list[str]


def _has_too_many_levels(survey: Survey, is_named: bool) -> bool:
    limit = MAX_FEATURES if is_named else MAX_DEFAULT_LEVELS
    return len(survey.counts) > limit and (is_named or len(lookalikes(survey.counts)) > limit)


def _levels(survey: Survey) -> tuple[str, ...]:
    return in_order(
        survey.counts if survey.categorical else [group[0] for group in lookalikes(survey.counts)]
    )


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
    files: Files, request: Request, taken: set[int], skipped: dict[str, str]
) -> list[int]:
    first = files.first
    categorical = list(map(files.first.find, request.categorical))
    if request.features is not None:
        chosen = list(map(first.find, request.features))
        return chosen + [j for j in dict.fromkeys(categorical) if j not in chosen]
    chosen = []
    for j, name in enumerate(first.names):
        if j not in taken and (j in categorical or not (is_unnamed(name) or first.is_index(j))):
            chosen.append(j)
        elif j not in taken:
            is_nameless = is_unnamed(name)
            cause = (
                "it has no name, as an index has none"
                if is_nameless
                else "it is the index; --features would use it"
            )
            skipped[f"column{j + 1}" if is_nameless else name] = cause
    return chosen


def choose_columns(files: Files, request: Request, reserved: list[str]) -> Choice:
    """Columns that are `reserved`, such as clusters, are features only if they are named."""
    first = files.first
    skipped = dict[str, str]()
    if all(table.is_empty for table in files.tables):
        raise ValueError(f"{first.label} has no rows")
    target = first.find(request.target)
    weights = None if request.weights is None else first.find(request.weights)
    taken = {target, *map(first.find, reserved)} | ({weights} if weights is not None else set())
    chosen = _candidates(files, request, taken, skipped)
    categorical = set(map(first.find, request.categorical))
    for j, uses in Counter([target, *chosen]).items():
        if uses > 1 or j == target == weights or (j == target and j in categorical):
            raise ValueError(f"column {first.names[j]!r} is named twice, or for two purposes")

    surveys = [Survey(first, j, j in categorical) for j in chosen]
    named = {survey for survey in surveys if request.features is not None or survey.categorical}
    sample_columns(files.tables, surveys)
    unsettled = [
        each
        for each in surveys
        if each.kind == EMPTY
        or (each.kind == CATEGORY and not _has_too_many_levels(each, each in named))
    ]
    count_levels(unsettled, files.each_levels)
    features = []
    notes = []
    for survey in surveys:
        name = survey.name
        objection = _objection(survey, survey in named)
        if objection and survey in named:
            raise ValueError(f"column {name!r} cannot be a feature: {objection}")
        if objection:
            skipped[name] = objection
        elif survey.kind == CATEGORY:
            features.append(Column(name, CATEGORY, _levels(survey)))
            notes += lookalike_notes(
                name, lookalikes(survey.counts), survey.categorical, "--categorical"
            )
            notes += (
                [] if survey.categorical or survey.stored else quantity_notes(name, survey.counts)
            )
        else:
            features.append(Column(name, survey.kind))
    if not features:
        causes = "".join(f"; {name!r}: {cause}" for name, cause in list(skipped.items())[:3])
        raise ValueError(f"{first.label} has no column that can be a feature{causes}")
    notes += files.extra_column_notes() if request.features is None else []
    notes += [f"skipped column {name!r}: {cause}" for name, cause in skipped.items()]
    weighting = None if weights is None else files.numeric_column(weights)
    return Choice(features, files.numeric_column(target), weighting, notes)
