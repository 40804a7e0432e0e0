"""Parsing the smallest parts of a formula's terms: columns, categories, bases and indicators."""

from __future__ import annotations

from fastreg._formula.arithmetic import APPLY, COLUMN, CONSTANT, LEARN, Program
from fastreg._formula.bases import Transform
from fastreg._formula.cohorts import period_name
from fastreg._formula.expressions import SHIFTS, ExpressionParser
from fastreg._formula.hints import unknown_contrast
from fastreg._formula.literals import Written, read_keywords, read_level
from fastreg._formula.terms import CELLS, SELECTED, Factor, Term
from fastreg._formula.tokens import NAME, Token
from fastreg._formula.variables import AS_CATEGORY, AS_IT_IS, AS_KEY, AS_NUMBER
from fastreg._inputs.columns import CATEGORY
from fastreg._moments.summing import MAX_FEATURES

CATEGORIES = ("C", "factor", "as.factor")
MAX_POLYNOMIAL_DEGREE = 50
MAX_SPLINE_DEGREE = 10
MAX_SPLINE_COLUMNS = 1000


def _spline(kind: str, given: dict[str, Written]) -> Transform:
    degree = given["degree"].integer(1, MAX_SPLINE_DEGREE) if "degree" in given else 3
    least = degree if kind == "bs" else 1
    if "knots" not in given:
        width = given["df"].integer(least, MAX_SPLINE_COLUMNS) if "df" in given else least
        return Transform(kind, width, degree)
    knots = tuple(sorted(given["knots"].numbers()))
    width = least + len(knots)
    if width > MAX_SPLINE_COLUMNS:
        raise given["knots"].refusal(f"the limit on a spline is {MAX_SPLINE_COLUMNS:,} columns")
    if "df" in given and given["df"].integer(1, MAX_FEATURES) != width:
        raise given["df"].refusal(f"these knots make {width} columns; give df or knots, not both")
    return Transform(kind, width, degree, knots)


class FactorParser:
    def __init__(self, expressions: ExpressionParser) -> None:
        self.expressions = expressions
        self.tokens = expressions.tokens
        self.references: dict[str, str] = {}
        # The columns of each basis. Until the terms are complete, one factor stands for them all.
        self.families: dict[Program, list[Factor]] = {}

    def terms(self) -> list[Term]:
        """Parse one name or call, after '~'."""
        tokens = self.tokens
        if tokens.sees_call(*CATEGORIES):
            return [(self.category(),)]
        if tokens.sees_call("i"):
            return [self._indicators()]
        if tokens.sees_call("sunab"):
            return [(self._cells(),)]
        if tokens.sees_call("poly", "bs", "ns"):
            return [(self._basis(),)]
        return [(factor,) for factor in self.factors(AS_IT_IS)]

    def factors(self, use: str) -> list[Factor]:
        """Parse a column or a function of columns. Only a range of lags makes several."""
        expressions = self.expressions
        first = self.tokens.peek()
        if not expressions.sees_function():
            column = expressions.column(use)
            return [Factor.of(column.name, column.kind == CATEGORY)]
        if first.text in SHIFTS:
            factors = [Factor(*pair) for pair in expressions.shifted_columns()]
        else:
            program = expressions.call()
            factors = [Factor(self.tokens.written_since(first), program)]
        expressions.require_column(factors[0].program, first)
        return factors

    def number(self, purpose: str) -> Factor:
        first = self.tokens.peek()
        factor, *others = self.factors(AS_NUMBER)
        if others:
            raise self.tokens.error(f"this makes several columns, but {purpose}", first)
        return factor

    def category(self) -> Factor:
        tokens = self.tokens
        tokens.at += 2
        name = self.expressions.column(AS_CATEGORY).name
        if tokens.accept(","):
            token = tokens.peek()
            level = self._baseline()
            if level is not None and self.references.setdefault(name, level) != level:
                raise tokens.error(f"{name!r} already has another ref", token)
        tokens.expect(")")
        return Factor.of(name, True)

    def _baseline(self) -> str | None:
        tokens = self.tokens
        token = tokens.peek()
        if token[:2] == (NAME, "ref"):
            tokens.take()
            tokens.expect("=")
            return read_level(tokens)
        if token.kind != NAME or tokens.sees("=", ahead=1):
            raise tokens.unexpected("'ref'")
        if token.text != "Treatment":
            raise tokens.error(unknown_contrast(token.text), token)
        tokens.take()
        if not tokens.accept("(") or tokens.accept(")"):
            return None
        if tokens.peek().text == "reference" and tokens.sees("=", ahead=1):
            tokens.at += 2
        level = read_level(tokens)
        tokens.expect(")")
        return level

    def _indicators(self) -> Term:
        tokens = self.tokens
        tokens.at += 2
        if tokens.sees_call(*CATEGORIES):
            name = self.category().label
        else:
            name = self.expressions.column(AS_CATEGORY).name
        times: Term = ()
        if tokens.sees(",") and not tokens.sees("=", ahead=2):
            tokens.take()
            times = (self.number("i() multiplies by one"),)
        given = read_keywords(tokens, "i", ("ref",), len(times))
        category = Factor.of(name, True)
        if not (given or times):
            return (category,)
        omitted = tuple(sorted(set(given["ref"].values))) if given else ()
        return (category._replace(coding=SELECTED, omitted=omitted), *times)

    def _cells(self) -> Factor:
        tokens = self.tokens
        first = tokens.take()
        tokens.take()
        cohort = self.expressions.column(AS_KEY).name
        tokens.expect(",")
        period = self.expressions.column(AS_KEY).name
        if cohort == period:
            raise tokens.error("sunab takes a column of cohorts, and another of periods", first)
        given = read_keywords(tokens, "sunab", ("ref",), 0)
        omitted = tuple(map(period_name, sorted(set(given["ref"].numbers() if given else [-1]))))
        program = (COLUMN, cohort), (COLUMN, period), (APPLY, "-")
        return Factor(tokens.written_since(first), program, CELLS, omitted)

    def _basis(self) -> Factor:
        tokens = self.tokens
        first = tokens.take()
        tokens.take()
        operand = self.expressions.expression()
        self.expressions.require_column(operand, first)
        programs = [(*operand, *steps) for steps in self._basis_steps(first)]
        label = tokens.written_since(first)
        columns = [
            Factor(f"{label}[{k}]", program, family=label) for k, program in enumerate(programs, 1)
        ]
        self.families.setdefault(programs[-1], columns)
        return columns[-1]

    def _basis_steps(self, function: Token) -> list[Program]:
        kind = function.text
        if kind == "poly":
            given = read_keywords(self.tokens, kind, ("degree", "raw"), 1)
            degree = given["degree"].integer(1, MAX_POLYNOMIAL_DEGREE) if "degree" in given else 1
            if "raw" in given and given["raw"].flag():
                return [((CONSTANT, k + 1.0), (APPLY, "**")) for k in range(degree)]
            transform = Transform(kind, degree)
        else:
            names = ("df", "knots", "degree") if kind == "bs" else ("df", "knots")
            transform = _spline(kind, read_keywords(self.tokens, kind, names, 1))
        return [((LEARN, (transform, k)),) for k in range(transform.width)]

    def columns_of(self, factor: Factor) -> list[Factor]:
        return self.families[factor.program] if factor.family else [factor]
