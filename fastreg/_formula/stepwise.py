"""From a formula with several responses or steps to the single formulas that it stands for."""

from __future__ import annotations

import math
from itertools import pairwise, product
from typing import NamedTuple

from fastreg._formula.expressions import SHIFTS
from fastreg._formula.hints import STEPWISE
from fastreg._formula.literals import read_literal
from fastreg._formula.tokens import END, MARK, Tokens

MAX_MODELS = 1000


class Choice(NamedTuple):
    text: str
    heading: str


class _Slot(NamedTuple):
    """The tokens from `start` up to `stop`, and what may stand in their place."""

    start: int
    stop: int
    choices: list[Choice]


def require_few_models(count: int) -> None:
    if count > MAX_MODELS:
        raise ValueError(f"this expands to {count:,} models, and the limit is {MAX_MODELS:,}")


def _text(tokens: Tokens, start: int, stop: int) -> str:
    return tokens.formula[tokens.tokens[start].start : tokens.tokens[stop].start].strip()


def _cuts(tokens: Tokens, start: int, separator: str, ending: str) -> list[int]:
    """Return the place before `start`, and those of each separator and of the ending."""
    cuts = [start - 1]
    depth = 0
    tokens.at = start
    while tokens.peek().kind != END and (depth or not tokens.sees(ending)):
        if not depth and tokens.sees(separator):
            cuts.append(tokens.at)
        depth += tokens.sees("(", "[") - tokens.sees(")", "]")
        tokens.take()
    cuts.append(tokens.at)
    tokens.expect(ending)
    return cuts


def _parts(tokens: Tokens, cuts: list[int]) -> list[str]:
    parts = [_text(tokens, before + 1, after) for before, after in pairwise(cuts)]
    if "" in parts:
        raise tokens.error("a term is missing here", tokens.tokens[cuts[parts.index("") + 1]])
    return parts


def _each_lag(response: str) -> list[str]:
    """Return a response for each order in a range of lags or leads."""
    tokens = Tokens(response)
    if not tokens.sees_call(*SHIFTS):
        return [response]
    cuts = _cuts(tokens, 2, ",", ")")
    if len(cuts) != 3 or tokens.peek().kind != END:
        return [response]
    tokens.at = cuts[1] + 1
    if tokens.sees("=", ahead=1):
        tokens.at += 2
    return [f"{_text(tokens, 0, cuts[1])}, {k})" for k in read_literal(tokens).integers()]


def _responses(tokens: Tokens) -> _Slot:
    is_listed = tokens.sees_call("c", "cbind", "sw")
    cuts = _cuts(tokens, 2, ",", ")") if is_listed else _cuts(tokens, 0, "+", "~")
    responses = []
    for part in _parts(tokens, cuts):
        responses += _each_lag(part)
        require_few_models(len(responses))
    if is_listed:
        tokens.expect("~")
    return _Slot(0, tokens.at - 1, [Choice(each, each.replace("`", "")) for each in responses])


def _steps(tokens: Tokens) -> _Slot:
    start = tokens.at
    name = tokens.peek().text
    is_added = tokens.sees("~", "|", "+", ahead=-1)
    parts = _parts(tokens, _cuts(tokens, start + 2, ",", ")"))
    require_few_models(len(parts))
    is_added &= tokens.sees("~", "|", "+", "-") or tokens.peek().kind == END
    choices = [Choice(part, part) for part in parts]
    if name.startswith("c"):
        choices = [Choice(" + ".join(parts[: k + 1]), f"+ {part}") for k, part in enumerate(parts)]
    if not is_added:
        choices = [each._replace(text=f"({each.text})") for each in choices]
    if name.endswith("0"):
        if not is_added:
            raise tokens.error(f"{name}() must be a term of its own", tokens.tokens[start])
        choices.insert(0, Choice("", "none"))
    return _Slot(start, tokens.at, choices)


def _tidied(text: str) -> str:
    """Return a formula without the signs and the parts that an empty step leaves bare."""
    tokens = Tokens(text)
    kept = ""
    before = ""
    for token, following in pairwise(tokens.tokens):
        piece = text[token.start : following.start]
        mark = token.text if token.kind == MARK else ""
        ends_part = following.kind == END or following[:2] in ((MARK, "|"), (MARK, "~"))
        if mark == "+" and (ends_part or before or following[:2] in ((MARK, "+"), (MARK, "-"))):
            continue
        if before and (token.kind == END or mark == "|"):
            kept = kept.rstrip()[:-1] if before == "|" else kept.rstrip() + " 1 "
        kept += piece
        before = mark if mark in ("~", "|") else ""
    return kept.strip()


def single_formulas(text: str) -> dict[str, list[str]]:
    """Return each single formula, with a few words for each way in which it differs."""
    tokens = Tokens(text)
    slots = [_responses(tokens)]
    while tokens.peek().kind != END:
        if tokens.sees_call(*STEPWISE):
            slots.append(_steps(tokens))
        else:
            tokens.take()
    require_few_models(math.prod(len(slot.choices) for slot in slots))
    ends = [*(slot.start for slot in slots[1:]), tokens.at]
    between = [_text(tokens, slot.stop, end) for slot, end in zip(slots, ends, strict=True)]
    formulas: dict[str, list[str]] = {}
    for chosen in product(*(slot.choices for slot in slots)):
        pieces = (
            piece for pair in zip(chosen, between, strict=True) for piece in (pair[0].text, pair[1])
        )
        varying = zip(chosen, slots, strict=True)
        words = [choice.heading for choice, slot in varying if len(slot.choices) > 1]
        formulas.setdefault(_tidied(" ".join(filter(None, pieces))), words)
    return formulas
