"""Names of levels that differ only in ways that a file's author may not have meant."""

import re
import unicodedata
from collections.abc import Mapping

# How text matches other text. By default, case is taken for an accident unless names show that it
# is meant.
EXACT = "exact"
USUAL = "usual"
LOOSE = "loose"

_LOOSE_EDGES = ("\n ", " \n", ".\n", "\t", '"', "\0")


def loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(' \t"\0\ufeff').removesuffix(".")


def lookalikes(counts: Mapping[str, int]) -> list[list[str]]:
    """Group names that differ only in case, width, padding or a final stop, the commonest first."""
    groups: dict[str, list[str]] = {}
    for name in counts:
        groups.setdefault(loosely(name), []).append(name)
    return [
        sorted(group, key=lambda name: (-counts[name], name))
        for group in groups.values()
        if len(group) > 1
    ]


def may_have_lookalikes(names: list[str]) -> bool:
    """Return False if some distinct names show at once that none look alike, as most ids do."""
    text = "\n".join(["", *names, ""])
    if not text.isascii() or any(edge in text for edge in _LOOSE_EDGES):
        return True
    return text not in (text.lower(), text.upper())


def _has_a_usual_case(name: str) -> bool:
    words = re.findall(r"[^\W_]+", name)
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)


def shows_that_case_matters(group: list[str]) -> bool:
    """Return whether lookalikes differ as no habit of typing explains, as aB3x and Ab3x do."""
    differ_in_case = len({name.strip(' \t".') for name in group}) > 1
    return differ_in_case and not all(map(_has_a_usual_case, group))


def is_ambiguous(group: list[str]) -> bool:
    """Return whether lookalikes could as well be two codes, as AA and Aa or CO and Co could."""
    key = loosely(group[0])
    pairs = {name for name in group if len(name) == 2}
    if not (key.isalpha() and key != key.upper() and len(pairs) > 1):
        return False
    return key[0] == key[-1] or {key.upper(), key.capitalize()} <= pairs


def are_one(group: list[str], match: str) -> bool:
    if match == USUAL:
        return not (shows_that_case_matters(group) or is_ambiguous(group))
    return match != EXACT
