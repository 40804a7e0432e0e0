"""response ~ terms | effects | endogenous ~ instruments. It is parsed, and never evaluated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from fastreg._formula.arithmetic import APPLY, COMPARISONS
from fastreg._formula.expressions import ExpressionParser, Resolver, Shift
from fastreg._formula.factors import CATEGORIES, FactorParser
from fastreg._formula.formula import Formula, Slopes
from fastreg._formula.hints import STEPWISE, unknown_function
from fastreg._formula.literals import Written, read_level
from fastreg._formula.terms import VALUES, Factor, Term, cells_factor, identity, term_name
from fastreg._formula.tokens import END, NUMERAL, Token, Tokens
from fastreg._formula.variables import AS_CATEGORY, AS_IT_IS, AS_KEY, AS_NUMBER, Variable
from fastreg._inputs.columns import CATEGORY
from fastreg._moments.summing import MAX_FEATURES

# Factors in one term. Coding a term takes time that doubles with each.
MAX_DEGREE = 8
# Of terms that a formula makes on the way, counting those that repeat or are taken away again.
MAX_WORK = 20 * MAX_FEATURES
MAX_SLOPES = 32

Terms = dict[frozenset[Any], Term]
_INTERCEPT: frozenset[Any] = frozenset()


def _is_made_from(factor: Factor, part: Factor) -> bool:
    steps, size = factor.program, len(part.program)
    return any(steps[start : start + size] == part.program for start in range(len(steps)))


class _Parser:
    def __init__(self, text: str, resolve: Resolver, rest: Sequence[str], has_kinds: bool) -> None:
        self.tokens = Tokens(text)
        self.expressions = ExpressionParser(self.tokens, resolve, has_kinds)
        self.factors = FactorParser(self.expressions)
        self.rest = rest
        self.offset: Factor | None = None
        self.has_dot = False
        self.work = 0

    def formula(self) -> Formula:
        tokens = self.tokens
        response = self.factors.number("ols fits one response; ols_many fits several")
        if not tokens.sees("~") and tokens.peek().kind != END:
            raise tokens.error(
                "one response must stand before '~'; I(…) does arithmetic, `…` quotes a name, and "
                "ols_many fits several",
                tokens.peek(),
            )
        tokens.expect("~")
        terms = self.sum({_INTERCEPT: ()}, takes_offsets=True)
        found = Formula(response, self.listed(terms), _INTERCEPT in terms, offset=self.offset)
        if tokens.sees("|") and not self.instruments_follow():
            tokens.take()
            found = self.with_effects(found)
        if tokens.sees("|"):
            start = tokens.take()
            endogenous = self.listed(self.sum({}))
            tokens.expect("~")
            found = found._replace(endogenous=endogenous, instruments=self.listed(self.sum({})))
            self.check_roles(found, start)
        if tokens.peek().kind != END:
            raise tokens.unexpected("'+', or the end,")
        if identity([response]) in map(
            identity, [*found.terms, *found.endogenous, *found.instruments]
        ):
            raise tokens.error(f"{response.label!r} is on both sides of '~'", tokens.tokens[0])
        with_cells = [term for term in found.all_terms() if cells_factor([term])]
        if with_cells and with_cells != [(found.sunab,)]:
            raise tokens.error(
                "sunab() may stand once, as an exogenous term of its own; ols_many(..., split=) "
                "fits it for each of some groups",
                tokens.tokens[0],
            )
        return found._replace(
            references=self.factors.references, has_dot=self.has_dot, shifts=self.shifts(found)
        )

    def shifts(self, found: Formula) -> tuple[Shift, ...]:
        shifts = self.expressions.shifts
        if clash := shifts.keys() & self.expressions.names:
            raise ValueError(f"{min(clash)!r} is both a column and a lag here; rename the column")
        used = found.column_kinds() if shifts else set()
        return tuple(shift for name, shift in shifts.items() if (name, False) in used)

    def listed(self, terms: Terms) -> list[Term]:
        """Return the terms by degree, with a term for each column of a basis."""
        found: list[Term] = []
        for term in sorted(filter(None, terms.values()), key=len):
            columns = list(map(self.factors.columns_of, term))
            self.spend(0, len(found) + math.prod(map(len, columns)), self.tokens.peek())
            found += product(*columns)
        return found

    def check_roles(self, found: Formula, start: Token) -> None:
        if not found.endogenous:
            raise self.tokens.error("this part names no endogenous term", start)
        others = set(map(identity, [*found.terms, *found.instruments]))
        for term in found.endogenous:
            if identity(term) in others:
                name = ":".join(factor.label for factor in term)
                raise self.tokens.error(
                    f"{name!r} is endogenous, so it must stand only before this part's '~'", start
                )
        for term in [*found.terms, *found.instruments]:
            for own in found.endogenous:
                if all(any(_is_made_from(f, part) for f in term) for part in own):
                    raise self.tokens.error(
                        f"{term_name(term)!r} is made from the endogenous {term_name(own)!r}, so "
                        "it is endogenous too; put it before this part's '~', with an instrument",
                        start,
                    )

    def instruments_follow(self) -> bool:
        tokens = self.tokens
        ahead = 1
        depth = 0
        while tokens.peek(ahead).kind != END and (depth or not tokens.sees("|", "~", ahead=ahead)):
            depth += tokens.sees("(", ahead=ahead) - tokens.sees(")", ahead=ahead)
            ahead += 1
        return tokens.sees("~", ahead=ahead)

    def with_effects(self, found: Formula) -> Formula:
        tokens = self.tokens
        if tokens.peek()[:2] == (NUMERAL, "0"):
            tokens.take()
            return found
        effects = dict[frozenset[str], tuple[tuple[str, ...], Slopes]]()
        while not effects or tokens.accept("+"):
            start = tokens.peek()
            names = [self.effect_column()]
            while tokens.accept("^"):
                names.append(self.effect_column())
            own = self.slopes()
            _, before = effects.get(frozenset(names), ((), Slopes((), False)))
            factors = {factor.program: factor for factor in before.factors + own.factors}
            if len(factors) > MAX_SLOPES:
                raise tokens.error(f"the limit on an effect's slopes is {MAX_SLOPES}", start)
            own = Slopes(tuple(factors.values()), before.has_intercept or own.has_intercept)
            effects[frozenset(names)] = tuple(dict.fromkeys(names)), own
        if tokens.sees(":", "*", "("):
            raise tokens.error(
                "an effect is a column's name, or several joined by '^'; g[x] gives it slopes",
                tokens.peek(),
            )
        # The first effect holds the constant.
        ordered = sorted(effects.values(), key=lambda effect: not effect[1].has_intercept)
        if found.intercept and not ordered[0][1].has_intercept:
            ordered.insert(0, ((), Slopes()))
        grouped, slopes = zip(*ordered, strict=True)
        has_slopes = any(each.factors for each in slopes)
        return found._replace(effects=list(grouped), slopes=slopes if has_slopes else ())

    def effect_column(self) -> str:
        if self.tokens.sees_call(*CATEGORIES):
            return self.factors.category().label
        if self.expressions.sees_function():
            token = self.tokens.peek()
            if token.text in STEPWISE:
                raise self.tokens.error(unknown_function(token.text), token)
            raise self.tokens.error("an effect is a column's name, or several joined by '^'", token)
        return self.expressions.column(AS_KEY).name

    def slopes(self) -> Slopes:
        tokens = self.tokens
        if not tokens.accept("["):
            return Slopes()
        is_alone = tokens.accept("[")
        factors = self.factors.factors(AS_NUMBER)
        while tokens.accept(","):
            factors += self.factors.factors(AS_NUMBER)
        tokens.expect("]")
        if is_alone:
            tokens.expect("]")
        return Slopes(tuple(factors), not is_alone)

    def add_offset(self) -> None:
        tokens = self.tokens
        first = tokens.take()
        tokens.take()
        program = self.expressions.expression()
        self.expressions.require_column(program, first)
        tokens.expect(")")
        label = tokens.written_since(first)
        if self.offset:
            program = (*self.offset.program, *program, (APPLY, "+"))
            label = f"{self.offset.label} + {label}"
        self.offset = Factor(label, program)

    def sum(self, terms: Terms, takes_offsets: bool = False) -> Terms:
        tokens = self.tokens
        sign = tokens.accept("+", "-") or "+"
        while sign:
            token = tokens.peek()
            adds = sign == "+"
            if token.kind == NUMERAL and token.text in ("0", "1") and not tokens.depth:
                tokens.take()
                part = Terms({_INTERCEPT: ()})
                adds = adds == (token.text == "1")
            elif takes_offsets and adds and tokens.sees_call("offset"):
                self.add_offset()
                part = {}
            else:
                part = self.product()
            for key, term in part.items():
                if adds:
                    terms.setdefault(key, term)
                elif terms.pop(key, None) is None and term and not self.has_dot:
                    raise tokens.error(
                        f"{term_name(term)!r} is not among the terms, so it cannot be taken away; "
                        "a range of columns is written out with +, and arithmetic goes inside I(…)",
                        token,
                    )
            self.spend(len(part), len(terms) - 1, token)
            sign = tokens.accept("+", "-")
        if tokens.sees("["):
            raise tokens.error(
                "an effect's slopes go after '|', as in y ~ 1 | id[x]", tokens.peek()
            )
        if tokens.sees(*COMPARISONS):
            raise tokens.error("a comparison goes inside I(…), as in I(x > 0)", tokens.peek())
        return terms

    def spend(self, work: int, size: int, token: Token) -> None:
        self.work += work
        if size > MAX_FEATURES or self.work > MAX_WORK:
            raise self.tokens.error(
                f"it expands to over {MAX_FEATURES:,} terms, which is the limit", token
            )

    def crossed(self, left: Terms, right: Terms, token: Token) -> Terms:
        self.spend(len(left) * len(right), 0, token)
        if len(left) == len(right) == 1 and token.text != "/":
            (first,), (second,) = left.values(), right.values()
            twice = [f for f in first if f.coding == VALUES and identity([f]) <= identity(second)]
            if twice and self.expressions.has_kinds:
                name = twice[0].family or twice[0].label
                raise self.tokens.error(
                    f"{name!r} times itself is no term; write I({name}^2)", token
                )
        terms: Terms = {}
        for key, first in left.items():
            for other, second in right.items():
                if len(both := key | other) > MAX_DEGREE:
                    raise self.tokens.error(
                        f"a term has over {MAX_DEGREE} factors, which is the limit", token
                    )
                if both not in terms:
                    terms[both] = first + tuple(f for f in second if not identity([f]) <= key)
                    self.spend(0, len(terms), token)
        return terms

    def product(self) -> Terms:
        tokens = self.tokens
        terms = self.interaction()
        while tokens.sees("*", "/"):
            token = tokens.take()
            if tokens.peek().kind == NUMERAL:
                raise tokens.error(f"arithmetic goes inside I(…), as in I(x {token.text} 2)", token)
            other = self.interaction()
            if token.text == "*":
                added = other | self.crossed(terms, other, token)
            else:
                whole = Terms({_INTERCEPT: ()})
                for key, term in terms.items():
                    whole = self.crossed(whole, {key: term}, token)
                added = self.crossed(whole, other, token)
            for key, term in added.items():
                terms.setdefault(key, other.get(key, term))
        return terms

    def interaction(self) -> Terms:
        terms = self.power()
        while self.tokens.sees(":"):
            token = self.tokens.take()
            terms = self.crossed(terms, self.power(), token)
        return terms

    def power(self) -> Terms:
        tokens = self.tokens
        is_dot = tokens.sees(".")
        base = self.atom()
        if not tokens.sees("^", "**"):
            return base
        token = tokens.take()
        if len(base) < 2 and not is_dot:
            raise tokens.error("arithmetic goes inside I(…), as in I(x^2)", token)
        order = Written([read_level(tokens)], token, tokens).integer(1, MAX_FEATURES)
        terms = base
        for _ in range(min(order, len(base)) - 1):
            terms = base | self.crossed(base, terms, token)
        return terms

    def atom(self) -> Terms:
        tokens = self.tokens
        token = tokens.peek()
        if tokens.accept("("):
            with tokens.nested():
                terms = self.sum({})
            tokens.expect(")")
            return terms
        if tokens.accept("."):
            self.has_dot = True
            columns = [self.expressions.resolve(name, AS_IT_IS) for name in self.rest]
            found: list[Term] = [(Factor.of(each.name, each.kind == CATEGORY),) for each in columns]
        else:
            found = self.factors.terms()
        self.spend(len(found) - 1, 0, token)
        return {identity(term): term for term in found}


def parse(text: str, resolve: Resolver, rest: Sequence[str] = ()) -> Formula:
    """Parse a formula, in which '.' stands for the columns in `rest`."""
    return _Parser(text, resolve, rest, True).formula()


def outline(text: str) -> tuple[list[str], Formula]:
    """Parse a formula with no data, which raises any error of syntax.

    Return its names too, the response's first.
    """
    names: dict[str, None] = {}

    def remember(name: str, use: str) -> Variable:
        names[name] = None
        return Variable(name, CATEGORY) if use in (AS_CATEGORY, AS_KEY) else Variable(name)

    formula = _Parser(text, remember, (), False).formula()
    return list(names), formula
