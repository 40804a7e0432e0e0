"""Terms and levels as plain data, and the columns that they make of a batch of rows."""

from __future__ import annotations

import math
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np

from fastreg._base.types import Array
from fastreg._design.arithmetic import columns_in, evaluate
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, Column, column_state, restore_column
from fastreg._design.levels import UNSEEN, Codes
from fastreg._design.terms import CONTRASTS, VALUES, Factor, Term, factor_state, restore_factor
from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_array
from fastreg._inputs.labels import level_text
from fastreg._inputs.schema import list_names
from fastreg._moments.summing import MAX_FEATURES

# Up to this many columns of levels, writing them out costs less than summing by level.
MAX_WRITTEN_OUT = 24
# A term with no more columns than this is always written out.
MAX_SMALL_TERM = 3


def _checked(label: str, values: Array, batch: Batch) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(values.sum()) and not (is_finite := np.isfinite(values)).all():
            row = int(is_finite.argmin())
            raise batch.refusal(
                row, f"{label} is {values[row]}; drop such rows, or change the term"
            )
    return values


def values_of(factors: list[Factor], batch: Batch) -> Array:
    """The product of numeric factors."""
    values = [evaluate(factor.program, batch.numbers) for factor in factors]
    if len(factors) == len(factors[0].program) == 1:
        return values[0]
    with np.errstate(over="ignore", invalid="ignore"):
        total = reduce(np.multiply, (np.asarray(each, np.float64) for each in values))
    return _checked(":".join(factor.label for factor in factors), total, batch)


def _side_by_side(columns: list[Array], count: int) -> Argument:
    parts = [from_array("X", column) for column in columns]
    matrices = [part.parts[0] for part in parts] or [np.empty((count, 0))]
    return Argument("X", matrices, [part.epsilon[0] for part in parts], 2)


def _fits_float64(values: Array) -> bool:
    is_long = values.dtype.kind in "iu" and values.itemsize == 8
    return not is_long or max(-int(values.min()), int(values.max())) <= 2**53


class Design:
    """`is_literal` says that a level matches only its own spelling, as in a frame."""

    def __init__(self, columns: list[Column], terms: list[Term], is_literal: bool) -> None:
        used = {
            (n, f.coding != VALUES) for term in terms for f in term for n in columns_in(f.program)
        }
        self.columns = [c for c in columns if (c.name, c.kind == CATEGORY) in used]
        if len(self.columns) != len(used) or not all(terms):
            raise ValueError("its columns are damaged: they do not match its terms")
        self.terms = terms
        self.is_literal = is_literal
        self.levels = {c.name: c.levels for c in self.columns if c.kind == CATEGORY}
        self.widths = [math.prod(map(len, map(self._suffixes, term))) for term in terms]
        if (count := sum(self.widths)) > MAX_FEATURES:
            raise ValueError(
                f"the columns make {count:,} features, and the limit is {MAX_FEATURES:,}"
                + "; a formula can absorb a category as an effect, as in y ~ x | firm"
                * bool(self.levels)
            )

    @staticmethod
    def additive(columns: list[Column]) -> Design:
        terms = [(Factor.of(column.name, column.kind == CATEGORY),) for column in columns]
        return Design(columns, list(terms), False)

    def _suffixes(self, factor: Factor) -> tuple[str, ...]:
        if factor.coding == VALUES:
            return ("",)
        return self.levels[factor.label][factor.coding == CONTRASTS :]

    @cached_property
    def names(self) -> tuple[str, ...]:
        def spelled(factor: Factor) -> list[str]:
            mark = "=" * (factor.coding != VALUES)
            return [factor.label + mark + level for level in self._suffixes(factor)]

        return tuple(
            ":".join(parts) for term in self.terms for parts in product(*map(spelled, term))
        )

    @property
    def has_many_levels(self) -> bool:
        return sum(width for width in self.widths if width > MAX_SMALL_TERM) > MAX_WRITTEN_OUT

    @cached_property
    def codes(self) -> dict[str, Codes]:
        return {name: Codes(levels, not self.is_literal) for name, levels in self.levels.items()}

    def _level_codes(self, name: str, batch: Batch) -> Array:
        (levels,), codes = batch.labels[name,]
        texts = list(map(level_text, levels))
        table = np.array(list(map(self.codes[name].of, texts)), np.int32)
        if UNSEEN in table:
            row = int((table[codes] == UNSEEN).argmax())
            raise batch.refusal(
                row,
                f"column {name!r} has {texts[codes[row]][:60]!r}, which the fit never saw; its "
                f"levels are {list_names(self.levels[name])}",
            )
        return codes if (table == np.arange(len(table))).all() else table[codes]

    def _term_codes(self, term: Term, level_codes: dict[str, Array]) -> Array:
        """Each row's column within the term, counting from 1; 0 for a row in none."""
        first, *others = (factor for factor in term if factor.coding != VALUES)
        codes = level_codes[first.label] + np.int32(first.coding != CONTRASTS)
        for factor in others:
            own = level_codes[factor.label] + np.int32(factor.coding != CONTRASTS)
            codes = (
                ((codes - 1) * np.int32(len(self._suffixes(factor))) + own)
                * (codes > 0)
                * (own > 0)
            )
        return codes

    def features(self, batch: Batch, written_out: bool = False) -> Argument:
        """Numbers where they lie. Many levels stay codes, unless they must be `written_out`."""
        level_codes = {name: self._level_codes(name, batch) for name in self.levels}
        pieces = []
        for term, width in zip(self.terms, self.widths, strict=True):
            numbers = [factor for factor in term if factor.coding == VALUES]
            codes = self._term_codes(term, level_codes) if len(numbers) < len(term) else None
            pieces.append((width, codes, values_of(numbers, batch) if numbers else None))
        stays_coded = (
            self.has_many_levels
            and batch.n_rows > 0
            and not written_out
            and all(_fits_float64(values) for _, _, values in pieces if values is not None)
        )
        columns: list[Array] = []
        places = list[int]()
        blocks = list[Any]()
        epsilon = list[float]()
        for width, codes, values in pieces:
            start = len(epsilon)
            epsilon += (from_array("X", values).epsilon if values is not None else [0.0]) * width
            if stays_coded and width > MAX_SMALL_TERM:
                blocks.append(
                    (
                        start,
                        width,
                        codes,
                        None if values is None else np.ascontiguousarray(values, np.float64),
                    )
                )
                continue
            places += range(start, start + width)
            if codes is None:
                assert values is not None
                columns.append(values)
            else:
                indicators = np.arange(1, width + 1, dtype=np.int32)[:, None] == codes
                columns += list(indicators if values is None else indicators * values)
        argument = _side_by_side(columns, batch.n_rows)
        if blocks:
            from fastreg._inputs.coded import CodedPart, Indicators

            argument = argument._replace(
                parts=[CodedPart(argument, places, [Indicators(*b) for b in blocks])]
            )
        return argument._replace(epsilon=epsilon, labels=self.names)

    def state(self) -> dict[str, Any]:
        return {
            "columns": list(map(column_state, self.columns)),
            "terms": [list(map(factor_state, term)) for term in self.terms],
            "literal": self.is_literal,
        }

    @staticmethod
    def restored(state: dict[str, Any]) -> Design:
        columns = list(map(restore_column, state["columns"]))
        if "terms" not in state:
            return Design.additive(columns)
        terms = [tuple(map(restore_factor, term)) for term in state["terms"]]
        return Design(columns, terms, bool(state["literal"]))
