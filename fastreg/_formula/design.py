"""Terms and levels as plain data, and the columns that they make of a batch of rows."""

from __future__ import annotations

import math
from functools import cached_property, reduce
from itertools import accumulate, chain, pairwise, product
from typing import NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import Indicator, Part, Product
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base import thresholds
from fastreg._base.text import list_names
from fastreg._base.types import Array, Floats
from fastreg._formula.arithmetic import columns_in, evaluator, is_column
from fastreg._formula.cohorts import period_name
from fastreg._formula.terms import (
    CONTRASTS,
    VALUES,
    Factor,
    Term,
    uses_in,
)
from fastreg._formula.variables import Variable
from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_column
from fastreg._inputs.batch import Batch
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.conversion import fits_float64
from fastreg._levels.levels import recoded
from fastreg._levels.lookup import UNSEEN, ColumnLookup, place_of_level
from fastreg._levels.values import Values
from fastreg._moments.summing import MAX_FEATURES


def _evaluated(factors: list[Factor], batch: Batch) -> Floats:
    product = np.empty(batch.n_rows)
    evaluators = [evaluator(factor.program, batch) for factor in factors]

    @np.errstate(all="ignore")
    def fill(rows: slice) -> bool:
        values = (np.asarray(evaluate(rows), np.float64) for evaluate in evaluators)
        product[rows] = reduce(np.multiply, values)
        return bool(np.isfinite(product[rows]).all())

    if not all(in_slices(fill, batch.n_rows, batch.backend.threads)):
        row = int(np.isfinite(product).argmin())
        label = ":".join(factor.label for factor in factors)
        raise batch.refusal(row, f"{label} is {product[row]}; drop such rows, or change the term")
    return product


def column_of(factors: list[Factor], batch: Batch) -> Part:
    """Return the product of numeric factors. That of many rows of bare columns is lazy."""
    if all(is_column(factor.program) for factor in factors):
        columns = [batch.column(*columns_in(factor.program)) for factor in factors]
        if len(columns) == 1:
            return columns[0]
        if batch.n_rows >= thresholds.LAZY_ROWS:
            return Product(columns)
    return _evaluated(factors, batch)[:, None]


def values_of(factors: list[Factor], batch: Batch) -> Array:
    return np.asarray(column_of(factors, batch))[:, 0]


def _side_by_side(columns: list[Part], count: int) -> Argument:
    epsilon = [from_column("X", column).epsilon[0] for column in columns]
    return Argument("X", [*columns] or [np.empty((count, 0))], epsilon, 2)


class TermValues(NamedTuple):
    """One term in some rows. It has codes if it has a category, and values if it has a number."""

    width: int
    codes: Array | None  # Each row's column within the term counts from 1, and 0 is none.
    values: Part | None

    def epsilon(self) -> list[float]:
        return [
            0.0 if self.values is None else from_column("X", self.values).epsilon[0]
        ] * self.width

    def written_out(self) -> list[Part]:
        if self.codes is None:
            assert self.values is not None
            return [self.values]
        indicators: list[Part] = [Indicator(self.codes, k + 1) for k in range(self.width)]
        if self.values is None:
            return indicators
        if fits_float64(self.values):
            return [Product([each, self.values]) for each in indicators]
        return [np.asarray(each) * np.asarray(self.values) for each in indicators]


def _with_codes(terms: list[TermValues], count: int) -> Argument:
    """Return a design in which the wide terms stay codes."""
    from fastreg._inputs.coded_matrix import CodedPart, Indicators

    columns: list[Part] = []
    places: list[int] = []
    blocks = []
    for start, term in zip(
        accumulate((term.width for term in terms), initial=0), terms, strict=False
    ):
        if term.width <= thresholds.MAX_SMALL_TERM:
            places += range(start, start + term.width)
            columns += term.written_out()
        else:
            assert term.codes is not None
            values = (
                None if term.values is None else np.ascontiguousarray(term.values, np.float64)[:, 0]
            )
            blocks.append(Indicators(start, term.width, term.codes, values))
    numbers = _side_by_side(columns, count)
    return numbers._replace(parts=[CodedPart(numbers, places, blocks)])


def reference_place(name: str, levels: Values, reference: str) -> int:
    place = place_of_level(levels, reference)
    if place == UNSEEN:
        raise ValueError(
            f"no fitted row has the ref {reference!r} in {name!r}; its levels are "
            f"{list_names(levels.spelled())}"
        )
    return int(place)


def _cell_codes(factor: Factor, batch: Batch) -> Array:
    codes = factor.cell_codes(batch)
    if codes.min(initial=0) < 0:
        row = int((codes < 0).argmax())
        levels = [batch.levels[name,] for name in columns_in(factor.program)]
        cohort, period = (each.name(each.codes[row]) for each in levels)
        raise batch.refusal(
            row, f"{factor.label} has the cohort {cohort} in {period}, which the fit never saw"
        )
    return codes


class Design:
    def __init__(self, variables: list[Variable], terms: list[Term]) -> None:
        used = uses_in(terms)
        self.variables = [variable for variable in variables if variable.use in used]
        if len(self.variables) != len(used) or not all(terms):
            raise ValueError("its columns are damaged: they do not match its terms")
        self.terms = terms
        categories = {factor.label for factor in chain(*terms) if factor.is_category}
        self.levels = {
            each.name: ColumnLookup(each.levels)
            for each in self.variables
            if each.levels is not None and each.name in categories
        }
        self.widths = [math.prod(map(self._width, term)) for term in terms]
        if (count := sum(self.widths)) > MAX_FEATURES:
            message = f"the columns make {count:,} features, and the limit is {MAX_FEATURES:,}"
            if self.levels:
                message += "; a formula can absorb a category as an effect, as in y ~ x | firm"
            raise ValueError(message)

    def shown_levels(self, factor: Factor) -> Array:
        """Return the places of a category's levels that have a column."""
        known = self.levels[factor.label].known
        places = np.arange(int(factor.coding == CONTRASTS), len(known))
        omitted = [reference_place(factor.label, known, level) for level in factor.omitted]
        return np.delete(places, omitted) if omitted else places

    def _width(self, factor: Factor) -> int:
        if factor.cohorts:
            return len(factor.cohorts.cells)
        return 1 if factor.coding == VALUES else len(self.shown_levels(factor))

    def factor_names(self, factor: Factor) -> list[str]:
        if factor.coding == VALUES:
            return [factor.label]
        if factor.cohorts:
            cohort, period = columns_in(factor.program)
            cells = factor.cohorts.cells
            return [f"{period}={period_name(k)}:{cohort}={period_name(c)}" for k, c, _ in cells]
        names = self.levels[factor.label].known.spelled()
        return [f"{factor.label}={names[place]}" for place in self.shown_levels(factor)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            ":".join(parts)
            for term in self.terms
            for parts in product(*map(self.factor_names, term))
        )

    @property
    def places(self) -> list[range]:
        """The columns of each term."""
        return [range(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    @property
    def has_many_levels(self) -> bool:
        return (
            sum(width for width in self.widths if width > thresholds.MAX_SMALL_TERM)
            > thresholds.MAX_WRITTEN_OUT
        )

    def _level_codes(self, name: str, batch: Batch) -> Array:
        levels = batch.levels[name,]
        table = self.levels[name].find(levels.values)
        if UNSEEN in table:
            row = int((table[levels.codes] == UNSEEN).argmax())
            raise batch.refusal(
                row,
                f"column {name!r} has {levels.name(levels.codes[row])[:60]!r}, which the fit "
                f"never saw; its levels are {list_names(self.levels[name].known.spelled())}",
            )
        if np.array_equal(table, np.arange(len(table))):
            return levels.codes
        return recoded(levels.codes, table, batch.backend)

    def _term_codes(
        self, categories: list[Factor], level_codes: dict[str, Array], backend: Backend
    ) -> Array:
        """Return each row's column within the term, counting from 1, or 0 for a row in none."""
        codes = None
        for factor in categories:
            own = level_codes[factor.label]
            if factor.coding != CONTRASTS:
                columns = np.zeros(len(self.levels[factor.label].known), np.int32)
                shown = self.shown_levels(factor)
                columns[shown] = np.arange(1, len(shown) + 1)
                own = recoded(own, columns, backend)
            if codes is not None:
                place = (codes - 1) * np.int32(self._width(factor)) + own
                own = np.where((codes > 0) & (own > 0), place, np.int32(0))
            codes = own
        assert codes is not None
        return codes

    def features(self, batch: Batch, written_out: bool = False) -> Argument:
        """Return X, with numbers where they lie. Many levels stay codes, unless `written_out`."""
        level_codes = {name: self._level_codes(name, batch) for name in self.levels}
        terms = []
        for term, width in zip(self.terms, self.widths, strict=True):
            numbers = [factor for factor in term if factor.coding == VALUES]
            codes = _cell_codes(term[0], batch) if term[0].cohorts else None
            if categories := [factor for factor in term if factor.is_category]:
                codes = self._term_codes(categories, level_codes, batch.backend)
            terms.append(TermValues(width, codes, column_of(numbers, batch) if numbers else None))
        stays_coded = (
            self.has_many_levels
            and batch.n_rows > 0
            and not written_out
            and all(term.values is None or fits_float64(term.values) for term in terms)
        )
        if stays_coded:
            argument = _with_codes(terms, batch.n_rows)
        else:
            argument = _side_by_side(
                [column for term in terms for column in term.written_out()], batch.n_rows
            )
        epsilon = [each for term in terms for each in term.epsilon()]
        return argument._replace(epsilon=epsilon, labels=self.names)


def additive_terms(variables: list[Variable]) -> list[Term]:
    """Return a term for each of these, by itself."""
    return [(Factor.of(variable.name, variable.kind == CATEGORY),) for variable in variables]
