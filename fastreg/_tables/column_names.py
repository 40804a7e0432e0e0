"""Finding a column from what the user called it."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from fastreg._formula.variables import no_such_column
from fastreg._tables.read_options import tidy

Key = str | int


class Wanted(NamedTuple):
    """What a file must have, which is how its header is recognised."""

    keys: Sequence[Key]
    # For files with no header: the names to give their columns, for each count of columns.
    layouts: Sequence[Sequence[str]] = ()
    loose_names: bool = False  # A frame's columns are found in any case too, or by position.


def fold(name: str | None) -> str:
    return tidy(name).casefold()


def is_unnamed(name: str) -> bool:
    """Return whether a name is blank, or is one that pandas gives to an index."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


def position(key: Key, width: int) -> int | None:
    """Return the index for a position that counts from 1, or back from −1."""
    if not re.fullmatch(r"-?[1-9][0-9]{0,5}", str(key).strip()) or abs(int(key)) > width:
        return None
    return int(key) - 1 if int(key) > 0 else width + int(key)


def _places(names: Sequence[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        places.setdefault(name, []).append(j)
    return places


class Names:
    def __init__(self, names: list[str], source: str) -> None:
        self.names = names
        self.source = source
        self.exact = _places(names)

    @cached_property
    def folded(self) -> dict[str, list[int]]:
        return _places([name.casefold() for name in self.names])

    def matches(self, name: str) -> list[int]:
        return self.exact.get(name) or self.exact.get(tidy(name)) or self.folded.get(fold(name), [])

    def find(self, key: Key) -> int:
        """Find a file's column. A number that could be a name or a position is refused."""
        if isinstance(key, int) and any(re.fullmatch(r"-?[0-9]+", name) for name in self.names):
            raise ValueError(
                f"{self.source} has columns that are named by numbers, so {key} could be a name or "
                f"a position; give the column's name as text, such as {self.names[-1]!r}"
            )
        return self.find_by_any(key, len(self.names))

    def find_by_any(self, key: Key, width: int) -> int:
        """Find a column by name, then by name in any letter case, then by position."""
        if isinstance(key, str) and (matches := self.matches(key)):
            if len(matches) > 1:
                raise ValueError(
                    f"{self.source} has {len(matches)} columns named {key!r}; rename one"
                )
            return matches[0]
        if (index := position(key, width)) is None:
            raise no_such_column(self.source, key, self.names)
        return index
