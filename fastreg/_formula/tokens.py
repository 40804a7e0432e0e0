"""A formula's words and marks, and errors that point at one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fastreg._base.text import printable

MAX_LENGTH = 500_000
MAX_DEPTH = 50
# Characters on either side of an error that are shown.
CONTEXT = 40

NAME = "name"
QUOTED = "quoted"
NUMERAL = "numeral"
TEXT = "text"
MARK = "mark"
END = "end"
_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]+)`
    | (?P<numeral>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>\.?[^\W\d](?:[\w.]|[^\x00-\x7f\s])*)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<mark>\*\*|[=!<>]=|\S)""",
    re.VERBOSE,
)


class FormulaError(ValueError):
    """A formula cannot be understood. Its first line gives the cause, and two more show the place.

    Examples
    --------
    >>> try:
    ...     fastreg.ols("y ~ x +", {"x": [1], "y": [2]})
    ... except fastreg.FormulaError as error:
    ...     print(str(error).splitlines()[0])
    in the formula, at character 8: it ends where a column's name should be
    """


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Tokens:
    def __init__(self, formula: str) -> None:
        if not isinstance(formula, str):
            raise TypeError(
                f"formula must be text, such as 'y ~ x', not a {type(formula).__name__}"
            )
        if len(formula) > MAX_LENGTH:
            raise ValueError(
                f"the formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}"
            )
        self.formula = formula
        self.at = 0
        self.depth = 0
        found = ((str(match.lastgroup), match) for match in _TOKEN.finditer(formula))
        self.tokens = [Token(kind, match[kind], match.start()) for kind, match in found]
        self.tokens += [Token(END, "", len(formula))] * 2

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def sees_call(self, *names: str) -> bool:
        """Return whether a call of one of these functions comes next, or of any."""
        token = self.peek()
        return token.kind == NAME and self.sees("(", ahead=1) and (not names or token.text in names)

    def written_since(self, first: Token) -> str:
        """Return the text from a token up to the next that is to be taken, with no backticks."""
        return self.formula[first.start : self.peek().start].rstrip().replace("`", "")

    def take(self) -> Token:
        token = self.peek()
        if token.kind != END:
            self.at += 1
        return token

    def sees(self, *marks: str, ahead: int = 0) -> bool:
        return self.peek(ahead).kind == MARK and self.peek(ahead).text in marks

    def accept(self, *marks: str) -> str:
        return self.take().text if self.sees(*marks) else ""

    def expect(self, mark: str) -> Token:
        if not self.sees(mark):
            raise self.unexpected(repr(mark))
        return self.take()

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"it is nested over {MAX_DEPTH} deep, which is the limit", self.peek())
        yield
        self.depth -= 1

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.peek()
        found = "it ends" if token.kind == END else f"it has {token.text[:CONTEXT]!r}"
        return self.error(f"{found} where {wanted} should be", token)

    def error(self, cause: str, token: Token) -> FormulaError:
        before = printable(self.formula[max(token.start - CONTEXT, 0) : token.start])
        after = printable(self.formula[token.start : token.start + CONTEXT])
        return FormulaError(
            f"in the formula, at character {token.start + 1}: {cause}\n"
            f"    {before}{after}\n    {' ' * len(before)}^"
        )
