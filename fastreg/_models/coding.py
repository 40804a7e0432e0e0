"""From the levels that the fitted rows have to a design."""

from typing import NamedTuple

from fastreg._formula.design import Design, reference_place
from fastreg._formula.formula import Formula
from fastreg._formula.terms import Term, coded, identity
from fastreg._formula.variables import named
from fastreg._levels.tally import Tally, counted_values
from fastreg._levels.values import Values
from fastreg._models.census import require_few_levels
from fastreg._models.specification import Specification
from fastreg._tables.data import Data
from fastreg._tables.patterns import refuse_numbers_as_text, spoiling_word


class Coded(NamedTuple):
    design: Design  # It has the endogenous terms, the exogenous ones, and then the instruments.
    n_endogenous: int  # These count terms, and not columns.
    n_exogenous: int

    @property
    def without_instruments(self) -> Design:
        count = self.n_endogenous + self.n_exogenous
        design = self.design
        return Design(design.variables, design.terms[:count]) if self.n_endogenous else design


def _with_baseline(name: str, levels: Values, reference: str | None) -> Values:
    if reference is None:
        return levels
    place = reference_place(name, levels, reference)
    return levels.take([place, *range(place), *range(place + 1, len(levels))])


def used_levels(
    spec: Specification, tallies: dict[str, Tally], data: Data, notes: list[str]
) -> dict[str, Values]:
    """Return the levels that the fitted rows have of each category, the baseline first."""
    found = {}
    for name in spec.categories:
        values, counts = counted_values(tallies[name], data.backend)
        require_few_levels(name, len(values))
        if name not in data.exact:
            refuse_numbers_as_text(name, values, int(counts.sum()), data.is_spelled(name))
            if data.is_spelled(name) and (word := spoiling_word(values)):
                notes.append(
                    f"column {name!r} has {word[:40]!r}, which is not a number, so its values are "
                    "levels"
                )
        if len(values) == 1:
            notes.append(f"column {name!r} has only one level in the fitted rows")
        found[name] = _with_baseline(name, named(values), (spec.formula.references or {}).get(name))
    return found


def _coded_terms(formula: Formula) -> tuple[list[Term], list[Term], list[Term]]:
    spanned = {identity(())} if formula.has_constant else set()
    exogenous = coded(formula.terms, spanned)
    return (
        coded(formula.endogenous, set(spanned)),
        exogenous,
        coded(formula.instruments, set(spanned)),
    )


def design_of(spec: Specification, levels: dict[str, Values]) -> Coded:
    endogenous, exogenous, instruments = _coded_terms(spec.formula)
    design = Design(spec.with_levels(levels), [*endogenous, *exogenous, *instruments])
    return Coded(design, len(endogenous), len(exogenous))
