"""Telling the user of everything that was assumed, skipped or dropped."""

import logging

from fastreg._design.columns import Column
from fastreg._inputs.schema import list_names
from fastreg.tables._names import fold, is_unnamed
from fastreg.tables._table import Table


def report(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("fastreg").warning("%s", note)


def reading_notes(tables: list[Table]) -> list[str]:
    notes = []
    for table in tables:
        notes += [f"{table.label}: {note}" for note in table.notes]
        if table.headerless:
            notes.append(f"{table.label} has no header; its columns are {list_names(table.names)}")
    return notes


def extra_column_notes(tables: list[Table]) -> list[str]:
    known, notes = set(map(fold, tables[0].names)), []
    for table in tables[1:]:
        if extra := [n for n in table.names if fold(n) not in known and not is_unnamed(n)]:
            notes.append(f"{table.label}: skipped {list_names(extra)}, which the first file lacks")
    return notes


def unused_level_notes(seen: list[Column], used: list[Column]) -> list[str]:
    notes = []
    for before, after in zip(seen, used, strict=True):
        if unused := sorted(set(before.levels) - set(after.levels)):
            notes.append(f"column {before.name!r}: no fitted row has {list_names(unused)}")
    return notes


def describe_missing(missing: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in missing.items())
