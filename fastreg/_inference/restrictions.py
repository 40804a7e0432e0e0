"""Linear restrictions on coefficients, such as "a = 0, b = 2*c", as a matrix."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from fastreg._base.text import printable
from fastreg._base.types import Floats

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


MAX_BRACKETS = 200
MAX_REORDERED = 5


def _tokens(text: str, names: list[str], baselines: Sequence[str]) -> list[str | float | int]:
    """Return operators, numbers, and the places of terms. A name may itself hold = or *.

    A product's factors may come in any order, and a baseline level is zero.
    """
    own: dict[str, Any] = dict.fromkeys(baselines, 0.0)
    own |= {name: place for place, name in enumerate(names)}
    places: dict[str, Any] = {}
    for name, place in own.items():
        factors = name.split(":")
        if 1 < len(factors) <= MAX_REORDERED and all(factor in text for factor in factors):
            places |= dict.fromkeys(map(":".join, permutations(factors)), place)
    places |= own
    places = {printable(name): place for name, place in places.items()} | places
    longest_first = sorted(
        (name for name in places if name and name in text), key=len, reverse=True
    )
    known = "|".join(map(re.escape, longest_first)) or "(?!)"
    pattern = re.compile(
        rf"\s*(?:`([^`]*)`|({known})(?![\w.])|({_NUMBER})|(==?|[-+*/,()])|(\S[\w.]*))"
    )
    tokens: list[str | float | int] = []
    for quoted, name, number, operator, other in pattern.findall(text):
        if (term := quoted or name or other) and term not in places:
            raise ValueError(f"there is no term {term!r}; there are {', '.join(names[:12])}")
        if term:
            tokens.append(places[term])
        else:
            tokens.append(float(number) if number else operator[:1])
    return tokens


def _split(tokens: list[Any], mark: str) -> list[list[Any]]:
    parts: list[list[Any]] = [[]]
    for token in tokens:
        if token == mark:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


class _Combination:
    """It parses a sum into the factor of each term, and then the constant."""

    def __init__(self, tokens: list[Any], size: int, text: str) -> None:
        self.tokens = [None, *reversed(tokens)]
        self.size = size
        self.refusal = ValueError(
            f"{text!r} is not linear in the terms, as 'a = 0, b = 2*c' and '(a + b)/2' are"
        )
        if tokens.count("(") > MAX_BRACKETS:
            raise ValueError(f"the limit on the brackets in an equation is {MAX_BRACKETS}")

    def whole(self, ending: str | None = None) -> Floats:
        row = self._product()
        while self.tokens[-1] in ("+", "-"):
            row = row + self._product()
        if self.tokens.pop() != ending:
            raise self.refusal
        return row

    def _product(self) -> Floats:
        row = self._signed()
        while self.tokens[-1] in ("*", "/"):
            divides = self.tokens.pop() == "/"
            other = self._signed()
            if not other[:-1].any() and (other[-1] or not divides):
                row = row / other[-1] if divides else row * other[-1]
            elif not (divides or row[:-1].any()):
                row = other * row[-1]
            else:
                raise self.refusal
        return row

    def _signed(self) -> Floats:
        sign = 1
        while (token := self.tokens.pop()) in ("+", "-"):
            sign *= -1 if token == "-" else 1
        if token == "(":
            return sign * self.whole(")")
        row = np.zeros(self.size + 1)
        if isinstance(token, float):
            row[-1] = sign * token
        elif isinstance(token, int):
            row[token] = sign
        else:
            raise self.refusal
        return row


def parse_combination(text: str, names: list[str], baselines: Sequence[str] = ()) -> Floats:
    """Return the factor of each term, and then the constant."""
    return _Combination(_tokens(text, names, baselines), len(names), text).whole()


def parse_restrictions(
    text: str, names: list[str], baselines: Sequence[str] = ()
) -> tuple[Floats, Floats]:
    """Return R and q, of Rθ = q."""
    rows: list[Floats] = []
    for equation in _split(_tokens(text, names, baselines), ","):
        parts = _split(equation, "=")
        if not all(part and part[-1] not in ("+", "-", "*", "/") for part in parts):
            raise ValueError(f"{text!r} has an equation that is not finished")
        first, *others = (_Combination(part, len(names), text).whole() for part in parts)
        rows += [first - other for other in others] or [first]
    matrix = np.array(rows)
    return matrix[:, :-1], -matrix[:, -1]
