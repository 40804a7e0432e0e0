"""The levels of a categorical column, and the spellings that count as the same one."""

import re
import unicodedata
from collections import Counter

from fastreg.tables._reading import tidy


def level_of(text: str | None) -> str:
    """One file's 2.0 is another's 2."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", tidy(text))


def _loosely(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().removesuffix(".")


def lookalikes(counts: Counter[str]) -> list[list[str]]:
    """Groups that differ only in letter case, width or a final stop, the commonest first."""
    groups: dict[str, list[str]] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        groups.setdefault(_loosely(level), []).append(level)
    return list(groups.values())


def in_order(levels: list[str]) -> tuple[str, ...]:
    are_numbers = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", level) for level in levels)
    return tuple(sorted(sorted(levels), key=float) if are_numbers else sorted(levels))


class Codes:
    MISSING, UNSEEN = -1, -2

    def __init__(self, levels: tuple[str, ...], missing: frozenset[str]) -> None:
        self.missing, self.exact = missing, {level: code for code, level in enumerate(levels)}
        groups = lookalikes(Counter(levels))
        self.loose = {_loosely(g[0]): self.exact[g[0]] for g in groups if len(g) == 1}

    def of(self, text: str | None) -> int:
        level = level_of(text)
        if level.lower() in self.missing:
            return self.MISSING
        return self.exact.get(level, self.loose.get(_loosely(level), self.UNSEEN))
