"""Finding a column from what the user called it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fastreg._inputs.schema import list_names
from fastreg.tables._reading import tidy

Key = str | int


class Wanted(NamedTuple):
    """What a file must have, which is how its header is recognised."""

    keys: Sequence[Key]
    # For files with no header: the names to give their columns, for each count of columns.
    layouts: Sequence[Sequence[str]] = ()


def fold(name: str | None) -> str:
    return tidy(name).casefold()


def is_unnamed(name: str) -> bool:
    """Blank, or one of the names that pandas gives to an index."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


def position(key: Key, width: int) -> int | None:
    """The index for a position that counts from 1, or back from −1."""
    if not re.fullmatch(r"-?[1-9][0-9]{0,5}", str(key).strip()) or abs(int(key)) > width:
        return None
    return int(key) - 1 if int(key) > 0 else width + int(key)


def find(key: Key, names: Sequence[str], source: str) -> int:
    """By name, then by name in any letter case, then by position."""
    if isinstance(key, str):
        matches = [j for j, name in enumerate(names) if name == tidy(key)]
        matches = matches or [j for j, name in enumerate(names) if name.casefold() == fold(key)]
        if len(matches) > 1:
            raise ValueError(f"{source} has {len(matches)} columns named {key!r}; rename one")
        if matches:
            return matches[0]
    if (index := position(key, len(names))) is None:
        raise ValueError(f"{source} has no column {key!r}; its columns are {list_names(names)}")
    return index
