"""Users' text in messages and tables."""

import math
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
