"""Arithmetic on coefficients, such as "a = 0, b = 2*c" or "exp(b) - 1", with its gradient."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import permutations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.text import printable
from fastreg._base.types import Floats
from fastreg._formula.arithmetic import APPLY, COLUMN, CONSTANT, OPERATIONS, Program
from fastreg._formula.expressions import ExpressionParser
from fastreg._formula.tokens import END, MAX_DEPTH, FormulaError, Tokens
from fastreg._formula.variables import Variable

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MAX_REORDERED = 5
# The derivative by each operand.
_DERIVATIVES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "+": lambda a, b: (1, 1),
    "-": lambda a, b: (1, -1),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "**": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "negate": lambda a: (-1,),
    "log": lambda a: (1 / a,),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "exp": lambda a: (np.exp(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "abs": lambda a: (a / abs(a),),
    "asinh": lambda a: (1 / np.hypot(a, 1),),
    "sin": lambda a: (np.cos(a),),
    "cos": lambda a: (-np.sin(a),),
}


class Tangent(NamedTuple):
    """A function of the coefficients, at one point."""

    value: np.float64
    gradient: Floats | None = None  # It is None for a constant.
    is_linear: bool = True


def _applied(name: str, operands: list[Tangent]) -> Tangent:
    values = [each.value for each in operands]
    value = OPERATIONS[name](*values)
    pairs = zip(_DERIVATIVES[name](*values), operands, strict=True)
    terms = [factor * each.gradient for factor, each in pairs if each.gradient is not None]
    if not terms:
        return Tangent(value)
    scales = len(terms) == 1 and (name == "*" or (name == "/" and operands[1].gradient is None))
    is_linear = (name in ("+", "-", "negate") or scales) and all(e.is_linear for e in operands)
    return Tangent(value, np.sum(terms, axis=0), is_linear)


class Vocabulary(NamedTuple):
    """The names that an expression may use. A product's factors may come in any order."""

    names: list[str]
    combinations: Mapping[str, Floats]  # Further names, such as a baseline level, which is zero.

    def _spellings(self, text: str) -> dict[str, str]:
        own = [*self.combinations, *self.names]
        spellings: dict[str, str] = {}
        for name in own:
            factors = name.split(":")
            if 1 < len(factors) <= MAX_REORDERED and all(factor in text for factor in factors):
                spellings |= dict.fromkeys(map(":".join, permutations(factors)), name)
        spellings |= {name: name for name in own}
        return {printable(each): name for each, name in spellings.items()} | spellings

    def _no_such_term(self, name: str) -> str:
        return f"there is no term {name!r}; there are {', '.join(self.names[:12])}"

    def row_of(self, name: str) -> Floats:
        """Return the factor of each coefficient in what a name stands for."""
        own = name if name in self.names else self._spellings(str(name)).get(name)
        if own is None:
            raise KeyError(self._no_such_term(name))
        if own not in self.names:
            return self.combinations[own]
        return np.eye(1, len(self.names), self.names.index(own))[0]

    def weighted(self, weights: Mapping[str, float]) -> Floats:
        total = np.zeros(len(self.names))
        for name, weight in weights.items():
            if not (isinstance(weight, Real) and np.isfinite(float(weight))):
                raise ValueError(
                    f"the weight of {name!r} must be a finite number, not {weight!r:.40}"
                )
            try:
                total += float(weight) * self.row_of(name)
            except KeyError:
                raise ValueError(self._no_such_term(name)) from None
        return total

    def _numbered(self, text: str) -> tuple[str, list[str]]:
        """Return the text with a quoted number for each name, which may itself hold = or *."""
        spellings = self._spellings(text)
        longest_first = sorted((each for each in spellings if each and each in text), key=len)[::-1]
        known = "|".join(map(re.escape, longest_first)) or "(?!)"
        kept = rf"{_NUMBER}|[\w.]+(?=\s*\()|\*\*|[-+*/^,()=]"
        pattern = rf"`([^`]*)`|({known})(?![\w.(])|({kept})|(\S[\w.]*(?:=-?[\w.]+)?)"
        used: list[str] = []

        def number(found: re.Match[str]) -> str:
            if found[3]:
                return found[3]
            if (name := found[1] or found[2] or found[4]) not in spellings:
                raise ValueError(self._no_such_term(name))
            used.append(spellings[name])
            return f"`{len(used) - 1}`"

        return re.sub(pattern, number, text), used

    @np.errstate(all="ignore")
    def _tangent(self, program: Program, used: list[str], coef: Floats) -> Tangent:
        stack: list[Tangent] = []
        for kind, value in program:
            if kind == COLUMN:
                row = self.row_of(used[int(value)])
                stack.append(Tangent(row[row != 0] @ coef[row != 0], row))
            elif kind == CONSTANT:
                stack.append(Tangent(np.float64(value)))
            else:
                count = OPERATIONS[value].nin
                stack[-count:] = [_applied(value, stack[-count:])]
        (found,) = stack
        return found if found.gradient is not None else found._replace(gradient=np.zeros(len(coef)))

    def tangent(self, text: str, coef: Floats) -> Tangent:
        numbered, used = self._numbered(text)
        return self._tangent(_program(numbered, text), used, coef)

    def restrictions(self, text: str) -> tuple[Floats, Floats]:
        """Return R and q, of Rθ = q."""
        numbered, used = self._numbered(text)
        zeros = np.zeros(len(self.names))
        rows: list[Floats] = []
        for equation in numbered.split(","):
            sides = re.split("==?", equation)
            if not all(side.strip() and side.strip()[-1] not in "+-*/" for side in sides):
                raise ValueError(f"{text!r} has an equation that is not finished")
            found = [self._tangent(_program(side, text), used, zeros) for side in sides]
            if not all(each.is_linear and np.isfinite(each.value) for each in found):
                raise ValueError(
                    f"{text!r} is not linear in the terms, as 'a = 0, b = 2*c' is; estimate takes "
                    "a ratio or another function of them"
                )
            first, *others = (np.r_[each.gradient, each.value] for each in found)
            rows += [first - other for other in others] or [first]
        matrix = np.array(rows)
        return matrix[:, :-1], -matrix[:, -1]


def _program(numbered: str, text: str) -> Program:
    refusal = ValueError(
        f"{text!r:.200} is not arithmetic on the terms, as '(a + b)/2' and 'exp(b) - 1' are, with "
        f"under {MAX_DEPTH} levels of brackets"
    )
    tokens = Tokens(numbered)
    parser = ExpressionParser(tokens, lambda name, _: Variable(name), True)
    try:
        program = parser.expression()
    except FormulaError:
        raise refusal from None
    is_smooth = all(
        kind in (COLUMN, CONSTANT) or (kind == APPLY and value in _DERIVATIVES)
        for kind, value in program
    )
    if tokens.peek().kind != END or parser.shifts or not is_smooth:
        raise refusal
    return program
