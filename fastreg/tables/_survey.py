"""Choosing the features, and finding out what kind each is."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column, terms_of
from fastreg._inputs.schema import list_names
from fastreg._moments.summing import MAX_FEATURES
from fastreg.tables._cells.dates import follow_the_format
from fastreg.tables._cells.levels import in_order, level_of, lookalikes
from fastreg.tables._cells.numbers import are_plain
from fastreg.tables._cells.spelling import is_date, is_number
from fastreg.tables._names import Key, is_unnamed
from fastreg.tables._table import SAMPLE_ROWS, Table

MAX_DEFAULT_LEVELS = 50
PLAIN_SAMPLE_CELLS = 32
EMPTY, OTHER = "empty", "other"


class Request(NamedTuple):
    target: Key
    features: list[Key] | None
    categorical: list[Key]
    weights: Key | None


class Choice(NamedTuple):
    features: list[Column]
    target: Column
    weights: Column | None
    skipped: dict[str, str]
    notes: list[str]


def stored_kind(table: Table, j: int) -> str | None:
    """None for text, which could be anything."""
    kind, types = table.types[j], pa.types
    if types.is_dictionary(kind):
        return CATEGORY
    if table.is_text(j) or types.is_null(kind):
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return NUMBER
    if types.is_date(kind) or types.is_timestamp(kind):
        return DATE
    return FLAG if types.is_boolean(kind) else OTHER


class _Candidate:
    """A column that may become a feature, and the values seen in it so far."""

    def __init__(self, table: Table, j: int, named: bool, categorical: bool) -> None:
        self.table, self.name, self.stored = table, table.names[j], stored_kind(table, j)
        self.named, self.categorical = named or categorical, categorical
        self.counts: Counter[str] = Counter()
        self.missing = table.engine.reading.missing

    def count(self, cells: Any) -> None:
        tally = pc.value_counts(cells)
        for text, count in zip(tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True):
            if (level := level_of(text)).lower() not in self.missing:
                self.counts[level] += count

    def count_sample(self, cells: Any) -> None:
        """Where every cell is plainly a number, a few say as much as all."""
        if not self.categorical and self.stored in (None, NUMBER) and are_plain(cells):
            cells = cells.drop_null()[:PLAIN_SAMPLE_CELLS]
        self.count(cells)

    def _mostly(self, test: Callable[[str], bool]) -> bool:
        passed = [count for text, count in self.counts.items() if test(text)]
        return 2 * sum(passed) >= self.counts.total() or 2 * len(passed) > len(self.counts)

    def kind(self) -> str:
        if not self.counts:
            return EMPTY
        if self.categorical or self.stored:
            return CATEGORY if self.categorical else str(self.stored)
        table = self.table
        if table.engine.reading.date_format and follow_the_format(table, list(self.counts)):
            return DATE
        return NUMBER if self._mostly(is_number) else DATE if self._mostly(is_date) else CATEGORY

    def has_too_many_levels(self) -> bool:
        limit = MAX_FEATURES if self.named else MAX_DEFAULT_LEVELS
        return len(self.counts) > limit and (self.named or len(lookalikes(self.counts)) > limit)

    def needs_every_row(self) -> bool:
        return (kind := self.kind()) == EMPTY or (
            kind == CATEGORY and not self.has_too_many_levels()
        )

    def objection(self) -> str | None:
        kind = self.kind()
        if kind == EMPTY:
            return "it is empty"
        if kind == OTHER:
            return "it holds neither numbers, dates nor text"
        if kind == DATE and not self.named:
            return "it holds dates; name it in --features to use days since 1970"
        if kind == CATEGORY and self.has_too_many_levels():
            if self.named:
                return f"it has over {MAX_FEATURES:,} values, which is the limit on features"
            return f"it is text with over {MAX_DEFAULT_LEVELS} values; --categorical would use it"
        if kind == CATEGORY and len(self._levels([])) == 1:
            return "it has only one value"
        return None

    def _levels(self, notes: list[str]) -> tuple[str, ...]:
        groups = lookalikes(self.counts)
        for group in (group for group in groups if len(group) > 1):
            verdict = "apart" if self.categorical else "as one; --categorical would keep them apart"
            notes.append(f"column {self.name!r}: counted {list_names(group)} {verdict}")
        return in_order(list(self.counts) if self.categorical else [group[0] for group in groups])

    def column(self, notes: list[str]) -> Column:
        kind = self.kind()
        return Column(self.name, kind, self._levels(notes) if kind == CATEGORY else ())


def _count_values(tables: list[Table], candidates: list[_Candidate]) -> None:
    """The first rows settle most columns. Text and empty ones take a read of their own."""
    sampled = 0
    for table in tables:
        if sampled < SAMPLE_ROWS:
            sampled += len(table.sample[0])
            for candidate in candidates:
                candidate.count_sample(table.sample[table.find(candidate.name)])
    unsettled = [candidate for candidate in candidates if candidate.needs_every_row()]
    for candidate in unsettled:
        candidate.counts.clear()
    for table in tables:
        reading = list(unsettled)
        expressions = [table.text_sql(table.find(candidate.name)) for candidate in reading]
        for batch in table.batches(expressions) if reading else ():
            for candidate, cells in zip(reading, batch.columns, strict=True):
                if candidate in unsettled:
                    candidate.count(cells)
                    if len(candidate.counts) > MAX_FEATURES:
                        unsettled.remove(candidate)
            if not unsettled:
                return


def _numeric_column(table: Table, j: int) -> Column:
    return Column(table.names[j], FLAG if stored_kind(table, j) == FLAG else NUMBER)


def choose_columns(tables: list[Table], request: Request) -> Choice:
    first, skipped = tables[0], {}
    target = first.find(request.target)
    weights = None if request.weights is None else first.find(request.weights)
    categorical = [first.find(key) for key in request.categorical]
    if request.features is None:
        chosen = [j for j in range(len(first.names)) if j not in (target, weights)]
        for j in chosen:
            if is_unnamed(first.names[j]) and j not in categorical:
                skipped[f"column{j + 1}"] = "it has no name, as an index has none"
        chosen = [j for j in chosen if f"column{j + 1}" not in skipped]
    else:
        chosen = [first.find(key) for key in request.features]
        chosen += [j for j in categorical if j not in chosen]
    for j, uses in Counter([target, *chosen]).items():
        if uses > 1 or j == target == weights or (j == target and j in categorical):
            raise ValueError(f"column {first.names[j]!r} is named twice, or for two purposes")

    named = request.features is not None
    candidates = [_Candidate(first, j, named, j in categorical) for j in chosen]
    _count_values(tables, candidates)
    features: list[Column] = []
    notes: list[str] = []
    for candidate in candidates:
        if (objection := candidate.objection()) is None:
            features.append(candidate.column(notes))
        elif candidate.named:
            raise ValueError(f"column {candidate.name!r} cannot be a feature: {objection}")
        else:
            skipped[candidate.name] = objection
    if not features:
        causes = "".join(f"; {name!r}: {cause}" for name, cause in list(skipped.items())[:3])
        raise ValueError(f"{first.label} has no column that can be a feature{causes}")
    if (count := len(terms_of(features))) > MAX_FEATURES:
        raise ValueError(f"the columns make {count:,} features, and the limit is {MAX_FEATURES:,}")
    weighting = None if weights is None else _numeric_column(first, weights)
    return Choice(features, _numeric_column(first, target), weighting, skipped, notes)
