"""Users' text in messages and tables."""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any

# Names to quote in a message before cutting the list short.
MAX_LISTED = 12


def printable(text: str) -> str:
    """Escape control characters, which would break a table or command the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def list_names(names: Any, count: int | None = None) -> str:
    """Quote the first few names. `count` is that of them all, if only the first are given."""
    listed = ", ".join(map(repr, names[:MAX_LISTED]))
    more = (len(names) if count is None else count) - MAX_LISTED
    if more > 0:
        return f"{listed} and {more:,} more"
    return listed


def correct_digits(error: float) -> int:
    """Return the count of digits that a relative error leaves right."""
    return math.floor(-math.log10(min(error, 1)))


def for_the_terminal(text: str) -> str:
    """Return text that standard output can encode, even with a narrow code page."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "²".encode(encoding, "ignore"):
        text = text.replace("R²", "R2")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def matching(names: Sequence[str], patterns: Any, option: str) -> list[int]:
    """Return the places of the names that equal some pattern, or in which one is found."""
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"{option} takes patterns as text, not {pattern!r:.60}")
        found |= {j for j, name in enumerate(names) if name == pattern}
        try:
            found |= {j for j, name in enumerate(names) if re.search(pattern, name)}
        except re.error as error:
            if pattern not in names:
                raise ValueError(
                    f"{option} has {pattern!r}, which is no pattern: {error}"
                ) from None
    return sorted(found)
