"""Figures that line up on their decimal points, as text and in LaTeX with no package."""

import re
from collections import Counter
from functools import reduce
from operator import or_
from typing import NamedTuple

_FIGURE = re.compile(r"(\(?-?[0-9][0-9,]*)(\.[0-9]+)?(e[-+][0-9]+)?(\)?)(\*{0,3})")
_ESCAPES = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, [ and * would be taken for its options.
    "*": "{*}",
    "²": r"\textsuperscript{2}",
}


class Centred(str):
    """A cell that is never aligned as a figure, such as a heading or a count."""


def _figure(cell: str) -> re.Match[str] | None:
    return None if isinstance(cell, Centred) else _FIGURE.fullmatch(cell)


def whole_width(cell: str) -> int | None:
    """Return the count of characters before a figure's point, or None if this is no figure."""
    found = _figure(cell)
    return len(found[1]) if found else None


def aligned(cells: list[str]) -> list[str]:
    """Return a column's cells at one width, with figures aligned and all else centred."""
    wholes = list(map(whole_width, cells))
    most = max(filter(None, wholes), default=0)
    cells = [
        " " * (most - own) + cell if own else cell for cell, own in zip(cells, wholes, strict=True)
    ]
    span = max((len(cell) for cell, own in zip(cells, wholes, strict=True) if own), default=0)
    cells = [cell.ljust(span) if own else cell for cell, own in zip(cells, wholes, strict=True)]
    width = max(map(len, cells))
    return [f"{cell:^{width}}" for cell in cells]


def latex_text(text: str) -> str:
    text = "".join(_ESCAPES.get(character, character) for character in text)
    # A level such as time=-1 has a minus sign too.
    return re.sub(r"(?<==)-(?=[0-9])", "$-$", text)


class _Glyphs(NamedTuple):
    """A figure's pieces before and after its point."""

    left: list[str]
    right: list[str]


def _glyphs(cell: str) -> _Glyphs | None:
    if not (found := _figure(cell)):
        return None
    whole, fraction, exponent, bracket, stars = found.groups("")
    right = list(fraction)
    if exponent:
        right.append(rf"${{\times}}10^{{{int(exponent[1:])}}}$")
    right += filter(None, [bracket, stars and f"$^{{{stars}}}$"])
    return _Glyphs(["$-$" if mark == "-" else mark for mark in whole], right)


def _widths(glyphs: list[str]) -> Counter[str]:
    return Counter("0" if glyph.isdigit() else glyph for glyph in glyphs)


def _phantom(wanted: Counter[str], glyphs: list[str]) -> str:
    lacking = "".join((wanted - _widths(glyphs)).elements())
    return rf"\phantom{{{lacking}}}" if lacking else ""


def latex_column(cells: list[str]) -> list[str]:
    """Return a column's cells. Blank space gives each figure the same width on either side."""
    figures = list(map(_glyphs, cells))
    left = reduce(or_, (_widths(each.left) for each in figures if each), Counter[str]())
    right = reduce(or_, (_widths(each.right) for each in figures if each), Counter[str]())
    return [
        _phantom(left, own.left) + "".join(own.left + own.right) + _phantom(right, own.right)
        if own
        else latex_text(cell)
        for cell, own in zip(cells, figures, strict=True)
    ]
