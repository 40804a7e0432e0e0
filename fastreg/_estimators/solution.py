"""The record of one fit, which estimators and table models both hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._backends.sums import SmallFit, Sums
from fastreg._base.types import Array, Floats
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import MAX_FEATURES, require_room, sum_rows
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.predictions import Predictor, far_mean

if TYPE_CHECKING:
    from fastreg._inference.bread import Bread
    from fastreg._inference.estimable import Relation
    from fastreg._inference.system import System
    from fastreg._report.summary import Summary

Attributes = dict[str, Any]


def coefficients(theta: Floats, schema: Schema) -> Attributes:
    if schema.flat_target:
        return {"coef_": theta[0, 1:], "intercept_": float(theta[0, 0])}
    return {"coef_": theta[:, 1:], "intercept_": theta[:, 0]}


def theta_of(attributes: Mapping[str, Any], schema: Schema) -> Floats:
    theta = np.empty((schema.targets, schema.features + 1))
    theta[:, 0] = attributes["intercept_"]
    theta[:, 1:] = attributes["coef_"]
    return theta


class Solution:
    """The options, columns, sums, coefficients and covariance. It never changes."""

    # The coefficients and whatever else the solver gave, by their public names.
    attributes: Mapping[str, Any] = MappingProxyType({})
    is_chunked = False  # It came from chunks or moments, and may be meant to take more.
    is_transformed = False  # Its sums are those of what the effects leave, or of a second stage.
    summary: Summary | None = None  # It is None if the sums give it.
    relation: Relation | None = None  # Likewise, or if the columns are independent.
    absorbed: Sequence[int] = ()  # The features that the effects leave nothing of.
    undetermined: Sequence[int] | None = None  # Their places in θ, if only coefficients are held.
    first_stages: Mapping[str, Summary] = MappingProxyType({})  # by endogenous term
    notes: Sequence[str] = ()

    def __init__(self, options: dict[str, Any], schema: Schema, sums: Sums | None) -> None:
        self.options = options
        self.schema = schema
        self.sums = sums

    def replaced(self, **changes: Any) -> Solution:
        other = object.__new__(type(self))
        own = vars(self).copy()
        if "sums" in changes:
            own.pop("far_mean", None)
            own.pop("bread", None)
        vars(other).update(own | changes)
        return other

    def without_sums(self) -> Solution:
        """Return it for an estimator that cannot go on from its sums."""
        bare = Solution(self.options, self.schema, None)
        return bare.replaced(attributes=self.attributes, far_mean=self.far_mean)

    def for_predicting(self) -> Solution:
        """Return what a table model needs of it to predict."""
        undetermined = np.flatnonzero(self.is_undetermined()).tolist()
        return self.without_sums().replaced(
            relation=self.required_relation(), undetermined=undetermined
        )

    @property
    def only_predicts(self) -> bool:
        """Whether it is a table model's, and was saved without its sums."""
        return self.undetermined is not None

    def require_more_than_coefficients(self) -> None:
        if self.only_predicts:
            raise ValueError(
                "this model was saved with sums=False, so it only predicts and scores; fit it again"
            )

    @property
    def fit_intercept(self) -> bool:
        return bool(self.options["fit_intercept"])

    @property
    def theta(self) -> Floats:
        return theta_of(self.attributes, self.schema)

    @property
    def slopes(self) -> Floats:
        return self.attributes["coef_"]

    @property
    def has_full_rank(self) -> bool:
        return bool(self.attributes["rank_"] == self.schema.features)

    @cached_property
    def far_mean(self) -> Floats | None:
        return self.sums and far_mean(self.sums)

    @property
    def predictor(self) -> Predictor:
        return Predictor.through(self.far_mean, self.theta)

    @property
    def reveals_rows(self) -> bool:
        """Whether its sums must not be stored: those of so few rows would give them back."""
        sums = None if self.is_chunked else self.sums
        return sums is not None and sums.n_rows <= sums.features

    def required_sums(self) -> Sums:
        require_room(self.schema.features)
        self.require_more_than_coefficients()
        if self.sums is None:
            raise ValueError(
                "this estimator holds only coefficients: it is part of a model with effects or "
                "instruments, or was saved with sums=False or after a fit of no more rows than "
                "columns"
            )
        return self.sums

    @cached_property
    def bread(self) -> Bread:
        from fastreg._inference.bread import Bread, Freedom

        if self.options["positive"]:
            raise ValueError("a fit with positive=True has no standard errors or intervals")
        backend = select_backend(self.options["backend"], self.options["n_jobs"])
        return Bread(
            self.required_sums(), self.fit_intercept, backend, Freedom(0, self.schema.repeats)
        )

    def system(self, target: int = 0) -> System:
        """Return the system under classical errors."""
        from fastreg._inference.system import System

        return System(self.bread, self.schema, target)

    def summarised(self, level: float) -> Summary:
        """Return the summary that it holds, or else the classical one."""
        from fastreg._report.summarising import summarise

        return self.summary or summarise(self.system(), level)

    def required_relation(self) -> Relation | None:
        """Return what new rows must obey, if the columns are dependent."""
        if self.is_transformed or self.sums is None or self.has_full_rank:
            return self.relation
        from fastreg._inference.estimable import relation_of

        return relation_of(self.bread, self.bread.centred_sums)

    def is_undetermined(self) -> Array:
        """Return whether the rows leave the intercept, and then each slope, undetermined."""
        found = np.zeros(self.schema.features + 1, bool)
        found[1:][list(self.absorbed)] = True
        found[list(self.undetermined or ())] = True
        if self.sums and not self.has_full_rank:
            found |= np.isnan(self.bread.unit_variances())
        elif self.summary:
            found[1 - self.fit_intercept :] |= self.summary._behind.null.any(axis=0)
        return found


class PackedSolution(Solution):
    def __init__(self, options: dict[str, Any], schema: Schema, small: SmallFit) -> None:
        self.options = options
        self.schema = schema
        self.small = small
        self.attributes = coefficients(small.theta, schema) | {"rank_": small.rank}

    @cached_property
    def sums(self) -> Sums:  # type: ignore[override]
        return self.small.sums()


class WideSolution(Solution):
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
