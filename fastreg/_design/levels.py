"""The levels of a categorical column, and the spellings that count as the same one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

UNSEEN = -1


def _loosely(level: str) -> str:
    folded = unicodedata.normalize("NFKC", level).casefold()
    return folded.removesuffix(".").removesuffix(" 00:00:00")


def lookalikes(counts: Counter[str]) -> list[list[str]]:
    """Groups that differ only in letter case, width or a final stop, the commonest first."""
    groups: dict[str, list[str]] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        groups.setdefault(_loosely(level), []).append(level)
    return list(groups.values())


def in_order(levels: Iterable[str]) -> tuple[str, ...]:
    ordered = sorted(levels)
    are_numbers = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", level) for level in ordered)
    return tuple(sorted(ordered, key=float) if are_numbers else ordered)


class Codes:
    """Finds a level by its text, or else as the only lookalike, if that is allowed."""

    def __init__(self, levels: tuple[str, ...], allows_lookalikes: bool) -> None:
        self.exact = {level: code for code, level in enumerate(levels)}
        groups = lookalikes(Counter(levels)) if allows_lookalikes else []
        self.loose = {_loosely(g[0]): self.exact[g[0]] for g in groups if len(g) == 1}

    def of(self, level: str) -> int:
        return self.exact[level] if level in self.exact else self.loose.get(_loosely(level), UNSEEN)
