"""A fitted least squares system. Summaries, tests and diagnostics are functions of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array
from fastreg._effects.dummies import Nesting
from fastreg._inference.bread import Bread
from fastreg._inference.cluster_sums import ClusterSums, cluster_sums
from fastreg._inference.correlated import Clustered, Lagged
from fastreg._inference.covariance import Covariance, FittedRows, Heteroscedastic, Origin
from fastreg._inference.effect_leverages import with_effect_leverages
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inference.few_clusters import bias_reduced_errors, jackknife_errors
from fastreg._inference.outcomes import InstrumentChecks
from fastreg._inference.sandwich import Errors, errors_of, sandwich
from fastreg._inference.unreplicated import Owners, unreplicated
from fastreg._inference.wald import correlation_of, wald_test
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source


class Absorption(NamedTuple):
    """What the effects took from a system."""

    effects: tuple[tuple[str, int], ...]  # Each one's name, and its count of levels.
    nested: int  # The rank of those that are nested in a cluster, less one.
    terms: Array  # Whether each feature was absorbed.
    before: Sums  # Those of the columns as they were given, without cross-products.
    has_constant: bool  # It is False for slopes alone, with no intercept.
    nesting: Nesting


@dataclass(frozen=True, eq=False)
class System:
    """The sums and their bread, the chosen covariance, and the way to read the rows again."""

    bread: Bread
    schema: Schema
    target: int = 0
    choice: ErrorChoice = field(default_factory=ErrorChoice)
    rows: Source | None = None
    reader: Backend | None = None  # It reads the rows, if that is not the bread's own.
    cluster_names: tuple[str, ...] = ()
    absorption: Absorption | None = None
    # With instruments, the bread is that of the second stage. These are the sums before it.
    structural: Sums | None = None
    checks: InstrumentChecks | None = None
    origin: Origin | None = None
    is_replicated: bool = False  # Its columns are known to rest on no single cluster or row.
    first_stages: tuple[System, ...] = ()

    @property
    def covariance(self) -> Covariance | None:
        """The way to sum the scores, or None for classical errors."""
        cov, lags, labels, step = self.choice
        if cov == "classical":
            return None
        if cov in ("cluster", "CR2", "CR3"):
            return Clustered(self.cluster_names, self.absorption.nested if self.absorption else 0)
        if cov in ("HAC", "DK"):
            return Lagged(cov, lags, labels.time is not None, self.bread.sums.n_rows, step)
        return Heteroscedastic(cov)

    @property
    def df_model(self) -> int:
        bread = self.bread
        return bread.solution.rank + bread.fit_intercept - bread.spans_constant

    @property
    def has_constant(self) -> bool:
        """Whether the intercept, the columns or the effects can shift every fitted value."""
        return self.bread.spans_constant or bool(self.absorption and self.absorption.has_constant)

    def share_unexplained(self, sums: Sums, is_centred: bool) -> float:
        """Return the residual squares as a share of those of the target in `sums`."""
        column = len(sums.units.features) + self.target
        total = Twofold(sums.squares)[column]
        if not is_centred:
            mean = Twofold(sums.mean)[column]
            total = total + mean * mean * Twofold(sums.weight)
        if not total.hi > 0:
            return np.nan
        own = self.bread.sums.units
        exponent = (
            2 * (own.targets - sums.units.targets)[self.target] + own.weight - sums.units.weight
        )
        share = float(np.ldexp(self.bread.rss[self.target] / total.hi, exponent))
        # With instruments the residuals may be larger than the response.
        return min(share, 1.0) if self.structural is None else share

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _classical_errors(self) -> Errors:
        bread = self.bread
        sums = bread.centred_sums if bread.spans_constant else bread.sums
        total = sums.squares[0, sums.features + self.target]
        variance = bread.residual_variance[self.target]
        explained = max(total - bread.rss[self.target], 0) if total > 0 else np.nan
        f = explained / self.df_model / variance if self.df_model else np.nan
        to_theta = bread.to_theta(False).hi
        white = variance * np.eye(to_theta.shape[1])
        vcov = variance * (to_theta @ to_theta.T)
        return errors_of(
            bread, self.target, to_theta, white, vcov, np.array(True), f, bread.df_residual
        )

    @cached_property
    def errors(self) -> Errors:
        """The standard errors under the chosen covariance. Any but the classical read the rows."""
        if self.choice.cov == "CR3":
            return jackknife_errors(self.bread, self.target, self.by_cluster(), self.cluster_names)
        if self.choice.cov == "CR2":
            return bias_reduced_errors(
                self.bread, self.target, self.by_cluster(), self.cluster_names
            )
        if (covariance := self.covariance) is None:
            return self._classical_errors()
        fitted = self.with_leverages() if covariance.power else self.fitted_rows
        return sandwich(self.bread, self.target, covariance, fitted)

    @cached_property
    def owners(self) -> Owners:
        """For each coefficient, the clusters or rows that it rests on alone, if any does."""
        cov = self.choice.cov
        if cov == "CR2":
            return self.errors.owners
        is_sandwich = cov in ("HC0", "HC1", "cluster", "HAC", "DK")
        if self.is_replicated or not is_sandwich or self.bread.df_residual <= 0:
            return ()
        nesting = self.absorption.nesting if self.absorption else None
        is_one_way = cov == "cluster" and len(self.errors.meats) == 1
        if nesting and is_one_way and len(nesting.nested) == len(nesting.cells.levels):
            nesting = None
        by = {"cluster": "clusters", "DK": "time"}.get(cov, "rows")
        meats = list(self.errors.meats)
        return unreplicated(self.bread, self.target, self.fitted_rows, by, meats, nesting)

    @property
    def fitted_rows(self) -> FittedRows:
        assert self.rows is not None
        return FittedRows(self.rows, self.reader or self.bread.backend, self.schema, self.origin)

    def with_leverages(self) -> FittedRows:
        """Return the fitted rows, with their leverages on any effects."""
        fitted = self.fitted_rows
        if not self.absorption:
            return fitted
        nesting = self.absorption.nesting
        rows = with_effect_leverages(fitted.source, self.schema.features, nesting, fitted.backend)
        return fitted._replace(source=rows)

    def by_cluster(self) -> ClusterSums:
        """Read the rows, and return each cluster's share of the sums."""
        nesting = self.absorption.nesting if self.absorption else None
        return cluster_sums(self.bread, self.target, self.fitted_rows, nesting)

    def wald_f(self, count: int) -> float:
        """Return the Wald F that the last few slopes are all zero."""
        errors = self.errors
        coef = self.bread.solution.theta[self.target, -count:]
        std_error = errors.std_error[-count:]
        if not (std_error > 0).all():
            return np.inf if coef.any() and not np.isnan(std_error).any() else np.nan
        correlation = correlation_of(errors.correlation, errors.factored, np.arange(-count, 0))
        backend = self.bread.backend
        return wald_test(np.eye(count), np.zeros(count), coef, std_error, correlation, backend).f
