"""What a fit leaves besides its public attributes."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fastreg._backends.sums import SmallFit, Sums
from fastreg._base.types import Floats
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import MAX_FEATURES, require_room, sum_rows
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.predictions import far_mean

if TYPE_CHECKING:
    from fastreg._inference.bread import Bread


class Fit:
    """`options` are those that it was made with."""

    bread: Bread | None = None
    is_chunked = False  # It came from chunks or moments, and may be meant to take more.

    def __init__(self, options: dict[str, Any], schema: Schema, sums: Sums | None) -> None:
        self.options = options
        self.schema = schema
        self.sums = sums

    @cached_property
    def far_mean(self) -> Floats | None:
        return self.sums and far_mean(self.sums)

    @property
    def reveals_rows(self) -> bool:
        """Whether its sums must not be stored: those of so few rows would give them back."""
        sums = None if self.is_chunked else self.sums
        return sums is not None and sums.n_rows <= sums.features

    def required_sums(self) -> Sums:
        require_room(self.schema.features)
        if self.sums is None:
            raise ValueError(
                "this estimator holds only coefficients: it is part of a model with effects or "
                "instruments, or was saved with sums=False or after a fit of no more rows than "
                "columns"
            )
        return self.sums

    def without_sums(self) -> Fit:
        """Return this fit without its sums, for an estimator that cannot go on from them."""
        fit = Fit(self.options, self.schema, None)
        fit.far_mean = self.far_mean
        return fit


class PackedFit(Fit):
    def __init__(self, options: dict[str, Any], schema: Schema, small: SmallFit) -> None:
        self.options = options
        self.schema = schema
        self.small = small

    @cached_property
    def sums(self) -> Sums:  # type: ignore[override]
        return self.small.sums()


class RowsFit(Fit):
    """Of more columns than rows. A copy of the rows stands in for their larger sums."""

    def __init__(self, options: dict[str, Any], operator: Operator, keep: bool) -> None:
        self.options = options
        self.schema = Schema.of(operator.rows)
        self.far_mean = far_mean(operator.sums)
        self.backend = operator.backend
        self.rows = operator.rows.copy() if keep and operator.features <= MAX_FEATURES else None

    @cached_property
    def sums(self) -> Sums | None:  # type: ignore[override]
        return sum_rows(self.rows, self.backend) if self.rows else None

    @property
    def reveals_rows(self) -> bool:
        return True
