"""Linear restrictions on coefficients, such as "a = 0, b = 2*c", as a matrix."""

import re
from typing import Any

import numpy as np

from fastreg._base.types import Floats

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _tokens(text: str, names: list[str]) -> list[str | float | int]:
    """Return operators, numbers, and the places of terms. A name may itself hold = or *."""
    places = {name: place for place, name in enumerate(names)}
    longest_first = sorted((name for name in names if name and name in text), key=len, reverse=True)
    known = "|".join(map(re.escape, longest_first)) or "(?!)"
    pattern = re.compile(
        rf"\s*(?:`([^`]*)`|({known})(?![\w.])|({_NUMBER})|(==?|[-+*/,])|(\S[\w.]*))"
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


def _side(tokens: list[Any], size: int, text: str) -> Floats:
    """Return the factor of each term, and then the constant."""
    row = np.zeros(size + 1)
    factor = 1.0
    place = size
    pending = "*"
    for token in [*tokens, "+", None]:
        if token is None:
            return row
        if not isinstance(token, str) and pending:
            if isinstance(token, float) and (token or pending == "*"):
                factor = factor * token if pending == "*" else factor / token
            elif isinstance(token, int) and place == size and pending == "*":
                place = token
            else:
                break
            pending = ""
        elif token in ("+", "-"):
            if not pending:
                row[place] += factor
                factor = 1.0
                place = size
                pending = "*"
            factor *= -1 if token == "-" else 1
        elif isinstance(token, str) and not pending:
            pending = token
        else:
            break
    raise ValueError(f"{text!r} is not a list of linear equations, such as 'a = 0, b = 2*c'")


def parse_restrictions(text: str, names: list[str]) -> tuple[Floats, Floats]:
    """Return R and q, of Rθ = q."""
    rows: list[Floats] = []
    for equation in _split(_tokens(text, names), ","):
        parts = _split(equation, "=")
        if not all(part and not isinstance(part[-1], str) for part in parts):
            raise ValueError(f"{text!r} has an equation that is not finished")
        first, *others = (_side(part, len(names), text) for part in parts)
        rows += [first - other for other in others] or [first]
    matrix = np.array(rows)
    return matrix[:, :-1], -matrix[:, -1]
