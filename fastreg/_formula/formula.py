"""A parsed formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastreg._formula.arithmetic import APPLY, LEARN
from fastreg._formula.expressions import Shift
from fastreg._formula.terms import Factor, Term, cells_factor, uses_in


class Slopes(NamedTuple):
    """What each level of one effect has of its own."""

    factors: Term = ()
    has_intercept: bool = True


class Formula(NamedTuple):
    response: Factor
    terms: list[Term]
    intercept: bool = True
    # One with no columns is the constant, which stands beside effects that are slopes alone.
    effects: Sequence[tuple[str, ...]] = ()
    endogenous: Sequence[Term] = ()
    instruments: Sequence[Term] = ()
    references: dict[str, str] | None = None  # the baselines that were asked for, by column
    has_dot: bool = False
    slopes: tuple[Slopes, ...] = ()  # There is one for each effect, unless none has a slope.
    offset: Factor | None = None
    shifts: tuple[Shift, ...] = ()

    @property
    def target(self) -> Factor:
        """What the terms are fitted to: the response, less any offset."""
        if self.offset is None:
            return self.response
        steps = (*self.response.program, *self.offset.program, (APPLY, "-"))
        return self.response._replace(program=steps)

    @property
    def n_intercepts(self) -> int:
        """The count of the effects that have intercepts, which come first."""
        if not (self.slopes and self.effects):
            return len(self.effects)
        return sum(each.has_intercept for each in self.slopes)

    @property
    def has_constant(self) -> bool:
        return self.intercept or self.n_intercepts > 0

    @property
    def sunab(self) -> Factor | None:
        return cells_factor(self.terms)

    @property
    def must_learn(self) -> bool:
        """Whether some factor still needs a mean or a basis from the fitted rows."""
        steps = (step for term in self.all_terms() for factor in term for step in factor.program)
        return any(kind == LEARN for kind, _ in steps)

    def effect_names(self) -> list[list[str]]:
        """Return the name of each effect, and then those of its slopes."""
        names = [["^".join(columns)] for columns in self.effects]
        for own, slopes in zip(names, self.slopes, strict=False):
            own += [f"{own[0]}[{factor.label}]" for factor in slopes.factors]
        return names

    def all_terms(self) -> list[Term]:
        slopes = (each.factors for each in self.slopes)
        return [(self.target,), *self.terms, *self.endogenous, *self.instruments, *slopes]

    def column_kinds(self) -> set[tuple[str, bool]]:
        """Return each column that it uses, and whether it does so as a category."""
        return uses_in(self.all_terms()) | {
            (name, True) for names in self.effects for name in names
        }

    def with_factors(self, change: Callable[[Factor], Factor]) -> Formula:
        def changed(terms: Sequence[Term]) -> list[Term]:
            return [tuple(map(change, term)) for term in terms]

        return self._replace(
            response=change(self.response),
            terms=changed(self.terms),
            endogenous=changed(self.endogenous),
            instruments=changed(self.instruments),
            slopes=tuple(Slopes(tuple(map(change, own)), has) for own, has in self.slopes),
            offset=self.offset and change(self.offset),
        )
