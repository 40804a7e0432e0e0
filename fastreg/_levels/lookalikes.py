"""Names of levels that differ only in ways that a file's author may not have meant."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

from fastreg._levels.lookup import UNSEEN

_LOOSE_EDGES = ("\n ", " \n", ".\n", "\t", '"', "\0")


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(' \t"\0\ufeff').removesuffix(".")


def lookalikes(counts: Mapping[str, int]) -> list[list[str]]:
    """Group names that differ only in case, width, padding or a final stop, the commonest first."""
    groups: dict[str, list[str]] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        groups.setdefault(_loosely(name), []).append(name)
    return list(groups.values())


def has_lookalikes(names: list[str]) -> bool:
    """Return whether any of some distinct names look alike. Most ids show at once that none can."""
    text = "\n".join(["", *names, ""])
    has_one_case = text.isascii() and text in (text.lower(), text.upper())
    if has_one_case and not any(edge in text for edge in _LOOSE_EDGES):
        return False
    return len(set(map(_loosely, names))) < len(names)


def find_lookalikes(known: list[str], new: list[str]) -> list[int]:
    """Return the place of the one known name that each new one looks like, or else UNSEEN."""
    places: dict[str, int] = {}
    for place, name in enumerate(map(_loosely, known)):
        places[name] = UNSEEN if name in places else place
    return [places.get(_loosely(name), UNSEEN) for name in new]


def order_of_names(names: list[str]) -> list[int]:
    """Return the order of these names: as numbers if they all are, and else by the alphabet."""
    order = sorted(range(len(names)), key=names.__getitem__)
    if all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) for name in names):
        order.sort(key=lambda place: Decimal(names[place]))
    return order
