"""The constants that a formula's functions take: levels, numbers, lists and ranges."""

import math
import re
from typing import NamedTuple

from fastreg._formula.tokens import NAME, NUMERAL, QUOTED, TEXT, Token, Tokens
from fastreg._levels.spelling import name_of
from fastreg._moments.summing import MAX_FEATURES

TRUTHS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_CLOSING = {"(": ")", "[": "]"}


def read_level(tokens: Tokens) -> str:
    sign = tokens.accept("-")
    token = tokens.peek()
    if token.kind == NAME and token.text in ("inf", "Inf"):
        tokens.take()
        return f"{sign}inf"
    if token.kind not in ((NUMERAL,) if sign else (NUMERAL, TEXT, NAME, QUOTED)):
        raise tokens.unexpected("a level")
    tokens.take()
    if token.kind == NUMERAL and not token.text.isdigit():
        return name_of(float(sign + token.text))
    return token.text[1:-1] if token.kind == TEXT else sign + token.text


def _level_or_range(tokens: Tokens) -> list[str]:
    start = tokens.peek()
    first = read_level(tokens)
    if not tokens.accept(":"):
        return [first]
    last = read_level(tokens)
    if not (_INTEGER.fullmatch(first) and _INTEGER.fullmatch(last)):
        raise tokens.error("a range goes between whole numbers, as in 0:2", start)
    step = 1 if int(last) >= int(first) else -1
    numbers = range(int(first), int(last) + step, step)
    if len(numbers) > MAX_FEATURES:
        raise tokens.error(
            f"this range has over {MAX_FEATURES:,} values, which is the limit", start
        )
    return list(map(str, numbers))


class Written(NamedTuple):
    """One value or several, as they were written."""

    values: list[str]
    token: Token
    tokens: Tokens

    def refusal(self, cause: str) -> ValueError:
        return self.tokens.error(cause, self.token)

    def integers(self) -> list[int]:
        if not all(map(_INTEGER.fullmatch, self.values)):
            raise self.refusal("this must be a whole number")
        return list(map(int, self.values))

    def integer(self, least: int, most: int) -> int:
        first, *others = self.integers()
        if others or not least <= first <= most:
            raise self.refusal(f"this must be at least {least}, and the limit is {most:,}")
        return first

    def numbers(self) -> list[float]:
        try:
            numbers = list(map(float, self.values))
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            raise self.refusal("these must be numbers")
        return numbers

    def flag(self) -> bool:
        if len(self.values) > 1 or self.values[0] not in TRUTHS:
            raise self.refusal("this must be TRUE or FALSE")
        return TRUTHS[self.values[0]]


def read_literal(tokens: Tokens) -> Written:
    start = tokens.peek()
    if tokens.sees_call("c"):
        tokens.take()
    opening = tokens.accept(*_CLOSING)
    values = _level_or_range(tokens)
    if opening:
        while tokens.accept(",") and not tokens.sees(_CLOSING[opening]):
            values += _level_or_range(tokens)
            if len(values) > MAX_FEATURES:
                raise tokens.error(f"this list is over the limit of {MAX_FEATURES:,}", start)
        tokens.expect(_CLOSING[opening])
    return Written(values, start, tokens)


def read_keywords(
    tokens: Tokens, function: str, names: tuple[str, ...], by_place: int
) -> dict[str, Written]:
    """Read a call's remaining arguments, and its bracket. The first few need no keyword."""
    found: dict[str, Written] = {}
    while tokens.accept(","):
        token = tokens.peek()
        name = next((each for each in names[:by_place] if each not in found), None)
        if token.kind == NAME and tokens.sees("=", ahead=1):
            name = token.text
            tokens.at += 2
        if name not in names or name in found:
            offered = ", ".join(f"{each}=" for each in names) or "nothing"
            given = f", and not {name}=" if name and name not in names else ""
            raise tokens.error(f"{function}() goes on with {offered} here{given}", token)
        found[name] = read_literal(tokens)
    tokens.expect(")")
    return found
