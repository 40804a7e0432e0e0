"""response ~ terms | effects | endogenous ~ instruments. It is parsed, and never evaluated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastreg._formula.arithmetic import APPLY, COLUMN, CONSTANT, FUNCTIONS, Program, columns_in
from fastreg._formula.terms import VALUES, Factor, Term, identity, uses_in
from fastreg._formula.tokens import END, NAME, NUMERAL, QUOTED, TEXT, Token, Tokens
from fastreg._formula.variables import AS_CATEGORY, AS_IT_IS, AS_NUMBER, Variable
from fastreg._inputs.columns import CATEGORY
from fastreg._levels.spelling import name_of
from fastreg._moments.summing import MAX_FEATURES

# Factors in one term. Coding a term takes time that doubles with each.
MAX_DEGREE = 8
# Of terms that a formula makes on the way, counting those that repeat or are taken away again.
MAX_WORK = 20 * MAX_FEATURES

# Finds the column that a name means, for one of those uses.
Resolver = Callable[[str, str], Variable]
Terms = dict[frozenset[Any], Term]
_INTERCEPT: frozenset[Any] = frozenset()


class Formula(NamedTuple):
    response: Factor
    terms: list[Term]
    intercept: bool = True
    effects: Sequence[tuple[str, ...]] = ()
    endogenous: Sequence[Term] = ()
    instruments: Sequence[Term] = ()
    references: dict[str, str] | None = None  # the baselines that were asked for, by column
    has_dot: bool = False

    def column_kinds(self) -> set[tuple[str, bool]]:
        """Return each column that it uses, and whether it does so as a category."""
        terms = [(self.response,), *self.terms, *self.endogenous, *self.instruments]
        return uses_in(terms) | {(name, True) for names in self.effects for name in names}


def _by_degree(terms: Terms) -> list[Term]:
    return sorted(filter(None, terms.values()), key=len)


class _Parser:
    def __init__(self, text: str, resolve: Resolver, rest: Sequence[str]) -> None:
        self.tokens = Tokens(text)
        self.resolve = resolve
        self.rest = rest
        self.references: dict[str, str] = {}
        self.has_dot = False
        self.work = 0

    def formula(self) -> Formula:
        tokens = self.tokens
        response = self.factor(AS_NUMBER)
        if not tokens.sees("~") and tokens.peek().kind != END:
            raise tokens.error(
                "one response must stand before '~'; I(…) does arithmetic, and `…` quotes a name",
                tokens.peek(),
            )
        tokens.expect("~")
        terms = self.sum({_INTERCEPT: ()})
        found = Formula(response, _by_degree(terms), _INTERCEPT in terms)
        if tokens.sees("|") and not self.instruments_follow():
            tokens.take()
            found = found._replace(effects=self.effects())
        if tokens.sees("|"):
            start = tokens.take()
            endogenous = _by_degree(self.sum({}))
            tokens.expect("~")
            found = found._replace(endogenous=endogenous, instruments=_by_degree(self.sum({})))
            self.check_roles(found, start)
        if tokens.peek().kind != END:
            raise tokens.unexpected("'+', or the end,")
        if identity([response]) in map(
            identity, [*found.terms, *found.endogenous, *found.instruments]
        ):
            raise tokens.error(f"{response.label!r} is on both sides of '~'", tokens.tokens[0])
        return found._replace(references=self.references, has_dot=self.has_dot)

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

    def instruments_follow(self) -> bool:
        ahead = 1
        while self.tokens.peek(ahead).kind != END and not self.tokens.sees("|", "~", ahead=ahead):
            ahead += 1
        return self.tokens.sees("~", ahead=ahead)

    def effects(self) -> list[tuple[str, ...]]:
        tokens = self.tokens
        effects = dict[frozenset[str], tuple[str, ...]]()
        if tokens.peek()[:2] == (NUMERAL, "0"):
            tokens.take()
            return []
        while not effects or tokens.accept("+"):
            names = [self.column(AS_CATEGORY).name]
            while tokens.accept("^"):
                names.append(self.column(AS_CATEGORY).name)
            effects[frozenset(names)] = tuple(dict.fromkeys(names))
        if tokens.sees(":", "*", "(", "["):
            raise tokens.error(
                "an effect is a column's name, or several joined by '^'", tokens.peek()
            )
        return list(effects.values())

    def sum(self, terms: Terms) -> Terms:
        tokens = self.tokens
        sign = tokens.accept("+", "-") or "+"
        while sign:
            token = tokens.peek()
            if token.kind == NUMERAL and token.text in ("0", "1") and not tokens.depth:
                tokens.take()
                part = Terms({_INTERCEPT: ()})
                adds = (sign == "+") == (token.text == "1")
            else:
                part = self.product()
                adds = sign == "+"
            for key, term in part.items():
                if adds:
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            self.spend(len(part), len(terms) - 1, token)
            sign = tokens.accept("+", "-")
        if tokens.sees("^", "**", "/"):
            raise tokens.error("arithmetic goes inside I(…), as in I(x**2)", tokens.peek())
        return terms

    def spend(self, work: int, size: int, token: Token) -> None:
        self.work += work
        if size > MAX_FEATURES or self.work > MAX_WORK:
            raise self.tokens.error(
                f"it expands to over {MAX_FEATURES:,} terms, which is the limit", token
            )

    def crossed(self, left: Terms, right: Terms, token: Token) -> Terms:
        self.spend(len(left) * len(right), 0, token)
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
        terms = self.interaction()
        while self.tokens.sees("*"):
            token = self.tokens.take()
            other = self.interaction()
            for key, term in [*other.items(), *self.crossed(terms, other, token).items()]:
                terms.setdefault(key, term)
        return terms

    def interaction(self) -> Terms:
        terms = self.atom()
        while self.tokens.sees(":"):
            token = self.tokens.take()
            terms = self.crossed(terms, self.atom(), token)
        return terms

    def atom(self) -> Terms:
        tokens = self.tokens
        if tokens.accept("("):
            with tokens.nested():
                terms = self.sum({})
            tokens.expect(")")
            return terms
        if tokens.accept("."):
            self.has_dot = True
            columns = [self.resolve(name, AS_IT_IS) for name in self.rest]
            factors = [Factor.of(column.name, column.kind == CATEGORY) for column in columns]
        else:
            factors = [self.factor(AS_IT_IS)]
        return {identity([factor]): (factor,) for factor in factors}

    def column(self, use: str) -> Variable:
        if self.tokens.peek().kind not in (NAME, QUOTED):
            raise self.tokens.unexpected("a column's name")
        token = self.tokens.take()
        try:
            return self.resolve(token.text, use)
        except ValueError as error:
            raise self.tokens.error(str(error), token) from None

    def is_call(self) -> bool:
        return self.tokens.peek().kind == NAME and self.tokens.sees("(", ahead=1)

    def factor(self, use: str) -> Factor:
        tokens = self.tokens
        first = self.tokens.peek()
        if not self.is_call():
            column = self.column(use)
            return Factor.of(column.name, column.kind == CATEGORY)
        if first.text == "C" and use == AS_IT_IS:
            return self.category()
        program = self.call()
        if not columns_in(program):
            raise tokens.error("this term names no column", first)
        written = tokens.formula[first.start : tokens.peek(-1).start + 1]
        return Factor(written.replace("`", ""), program, VALUES)

    def category(self) -> Factor:
        tokens = self.tokens
        tokens.at += 2
        name = self.column(AS_CATEGORY).name
        if tokens.accept(","):
            if tokens.peek()[:2] != (NAME, "ref"):
                raise tokens.unexpected("'ref'")
            tokens.take()
            tokens.expect("=")
            token = tokens.peek()
            level = self.level()
            if self.references.setdefault(name, level) != level:
                raise tokens.error(f"{name!r} already has another ref", token)
        tokens.expect(")")
        return Factor.of(name, True)

    def level(self) -> str:
        sign = self.tokens.accept("-")
        token = self.tokens.peek()
        if token.kind not in ((NUMERAL,) if sign else (NUMERAL, TEXT, NAME, QUOTED)):
            raise self.tokens.unexpected("a level")
        self.tokens.take()
        if token.kind == NUMERAL and not token.text.isdigit():
            return name_of(float(sign + token.text))
        return token.text[1:-1] if token.kind == TEXT else sign + token.text

    def call(self) -> Program:
        tokens = self.tokens
        name = self.tokens.take()
        if name.text != "I" and name.text not in FUNCTIONS:
            known = ", ".join(["I", *FUNCTIONS])
            raise tokens.error(
                f"{name.text!r} is not one of the functions here: {known}, and C as a term", name
            )
        program = self.bracket()
        return program if name.text == "I" else (*program, (APPLY, name.text))

    def bracket(self) -> Program:
        self.tokens.expect("(")
        program = self.chain(("+", "-"), lambda: self.chain(("*", "/"), self.power))
        self.tokens.expect(")")
        return program

    def chain(self, marks: tuple[str, str], operand: Callable[[], Program]) -> Program:
        steps = list(operand())
        while mark := self.tokens.accept(*marks):
            steps += [*operand(), (APPLY, mark)]
        return tuple(steps)

    def power(self) -> Program:
        tokens = self.tokens
        with tokens.nested():
            if sign := tokens.accept("-", "+"):
                operand = self.power()
                return (*operand, (APPLY, "negate")) if sign == "-" else operand
            base: Program
            if tokens.peek().kind == NUMERAL:
                base = ((CONSTANT, float(tokens.take().text)),)
            elif tokens.sees("(") or self.is_call():
                base = self.call() if self.is_call() else self.bracket()
            else:
                base = ((COLUMN, self.column(AS_NUMBER).name),)
            return (*base, *self.power(), (APPLY, "**")) if tokens.accept("**", "^") else base


def parse(text: str, resolve: Resolver, rest: Sequence[str] = ()) -> Formula:
    """Parse a formula, in which '.' stands for the columns in `rest`."""
    return _Parser(text, resolve, rest).formula()


def names_in(text: str) -> list[str]:
    """Return the names in a formula, the response's first. Errors of syntax are raised here."""
    names: dict[str, None] = {}

    def remember(name: str, use: str) -> Variable:
        names[name] = None
        return Variable(name, CATEGORY) if use == AS_CATEGORY else Variable(name)

    parse(text, remember)
    return list(names)
