"""Standard errors and leverage, from the inverse of the sums."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import about_origin
from fastreg._solvers.direct.dependence import analyse
from fastreg._solvers.direct.normal import residual_squares, solve

# Above this eigenvalue of the correlation matrix, its float64 inverse has twelve digits.
FLOAT_INVERSE_EIGENVALUE = 1e-4
# A row whose leverage is this near 1 is fitted exactly, so its residual says nothing.
FULL_LEVERAGE = 1 - 1e-10


class Sandwich(NamedTuple):
    variances: Floats  # of θ₀ and the slopes
    wald: float


class Inference:
    """Everything is in the sums' units. WᵀW inverts the sums of the basis columns."""

    def __init__(self, sums: Sums, fit_intercept: bool, backend: Backend) -> None:
        self.fit_intercept = fit_intercept
        self.solution = solve(sums, fit_intercept, backend)
        self.sums = sums if fit_intercept else about_origin(sums)
        sums, n = self.sums, sums.features
        self.mean = Twofold(sums.mean)
        self.rss = residual_squares(self.sums, self.solution)
        self.df_residual = sums.n_rows - self.solution.rank - fit_intercept
        self.residual_variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)
        self.least_leverage = fit_intercept / sums.weight[0]
        self.basis: Array = np.arange(n)
        self.dependent: Array = np.arange(0)
        self.relations, self.slack = np.zeros((0, n)), np.zeros(0)
        if self.solution.smallest >= FLOAT_INVERSE_EIGENVALUE:
            scale = 1 / np.sqrt(sums.squares[0, :n])
            root = np.linalg.cholesky(sums.cross[0, :n] * scale * scale[:, None])
            self.whitener = np.linalg.inv(root) * scale
            self.white_mean = self.whitener @ self.mean.hi[:n]
        else:
            self._invert_carefully(backend)

    def _invert_carefully(self, backend: Backend) -> None:
        analysis = analyse(self.sums, self.sums.n_rows - self.fit_intercept, backend)
        factor, scale = analysis.factor, analysis.scale
        basis, dependent = self.basis, self.dependent = analysis.basis, analysis.dependent
        self.whitener = np.ldexp(factor.whitener(), -scale[basis])
        self.relations = np.ldexp(analysis.relations.hi, scale[dependent, None] - scale[basis])
        self.slack = np.ldexp(analysis.slack, scale[dependent])
        # The mean nearly obeys whatever the columns nearly obey, so this product cancels.
        mean = self.mean[basis].scaled(-scale[basis])
        solved = factor.inverse @ mean.hi
        missed = mean - backend.inner(factor.lower[: factor.rank], Twofold.of(solved[None]))[:, 0]
        solved += factor.inverse @ missed.hi
        self.white_mean = solved / np.sqrt(factor.remainder[: factor.rank])

    def _is_estimable(self, centred: Floats, leverage: Floats) -> Array:
        """Whether each point obeys the relations among the columns, as the fitted rows did."""
        n = self.sums.features
        breach = centred[:, self.dependent] - centred[:, self.basis] @ self.relations.T
        rounding = (
            4 * self.sums.epsilon[:n].clip(math.ulp(1.0)) * (abs(centred) + abs(self.mean.hi[:n]))
        )
        allowed = rounding[:, self.dependent] + rounding[:, self.basis] @ abs(self.relations).T
        return np.all(abs(breach) <= allowed + 4 * np.outer(leverage**0.5, self.slack), axis=1)

    def unit_variances(self) -> Floats:
        """Of θ₀ and the slopes, for a residual variance of 1. NaN for what cannot be estimated."""
        n = self.sums.features
        variances = np.full(n + 1, np.nan)
        variances[1 + self.basis] = (self.whitener**2).sum(axis=0)
        variances[1:][self.solution.non_unique] = np.nan
        at_origin = np.array([self.least_leverage + self.white_mean @ self.white_mean])
        if self._is_estimable(-self.mean.hi[None, :n], at_origin)[0]:
            variances[0] = at_origin[0]
        return variances

    def _centred(self, values: Floats, columns: Array) -> Floats:
        return (values - self.mean.hi[columns]) - self.mean.lo[columns]

    def leverages(self, rows: Rows) -> Iterator[tuple[int, Floats]]:
        """The variance of each row's prediction, for a residual variance of 1, by blocks."""
        for start, values in rows.in_units(
            Units(self.sums.units.features, rows.units.targets, 0)
        ).matrices():
            centred = self._centred(values, np.arange(rows.features))
            white = centred[:, self.basis] @ self.whitener.T
            leverage = self.least_leverage + np.einsum("ij,ij->i", white, white)
            if len(self.dependent):
                leverage[~self._is_estimable(centred, leverage)] = np.nan
            yield start, leverage

    def sandwich(self, rows: Rows, target: int, kind: int) -> Sandwich:
        """The heteroscedasticity-consistent covariance HC`kind`."""
        sums, n, rank = self.sums, self.sums.features, len(self.basis)
        slopes = sums.units.theta_in(self.solution.theta)[target, 1:]
        to_theta = np.zeros((n + 1, rank + 1))
        to_theta[0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        to_theta[1 + self.basis, 1:] = self.whitener.T
        meat, unseen = np.zeros((2, rank + 1, rank + 1))
        seen = np.zeros(3)
        for _, values in rows.in_units(sums.units).matrices():
            if not np.isfinite(values).all() or (rows.weights and values[:, -1].min() < 0):
                rows.refuse_bad_values()
            w = values[:, -1] if rows.weights else np.ones(len(values))
            values, w = values[w > 0], w[w > 0] if rows.weights else sums.units.weight_in(w)
            centred = self._centred(values[:, :n], np.arange(n))
            residual = self._centred(values[:, n + target], np.array(n + target)) - centred @ slopes
            white = np.empty((len(w), rank + 1))
            white[:, 0] = to_theta[0, 0]
            white[:, 1:] = centred[:, self.basis] @ self.whitener.T
            leverage = w * np.einsum("ij,ij->i", white, white)
            seen += np.array([len(w), leverage.sum(), w @ residual**2])
            scores = w * residual
            if kind >= 2:
                exact = leverage > FULL_LEVERAGE
                unseen += (white[exact].T * w[exact]) @ white[exact]
                scores /= np.where(exact, np.inf, 1 - leverage) ** ((kind - 1) / 2)
            white *= scores[:, None]
            meat += white.T @ white
        self._check_rows(seen, slopes, target)
        if self.df_residual <= 0:
            return Sandwich(np.full(n + 1, np.nan), np.nan)
        if kind == 1:
            meat *= sums.n_rows / self.df_residual
        variances = ((to_theta @ meat) * to_theta).sum(axis=1).clip(0)
        known = ((to_theta @ unseen) * to_theta).sum(axis=1) <= 1e-12 * self.unit_variances()
        effects = self.whitener @ sums.cross[0, n + target, self.basis]
        testable = rank and not unseen.any() and np.linalg.matrix_rank(meat[1:, 1:]) == rank
        wald = effects @ np.linalg.solve(meat[1:, 1:], effects) / rank if testable else np.nan
        return Sandwich(np.where(known, variances, np.nan), float(wald))

    def _check_rows(self, seen: Floats, slopes: Floats, target: int) -> None:
        sums, n = self.sums, self.sums.features
        count, leverage, rss = seen
        rounding = 1e-26 * (sums.squares[0, n + target] + slopes**2 @ sums.squares[0, :n])
        if not (
            count == sums.n_rows
            and abs(leverage - len(self.basis) - self.fit_intercept) <= 1e-3
            and abs(rss - self.rss[target]) <= 1e-4 * rss + rounding
        ):
            raise ValueError("X, y and sample_weight are not the rows that the model was fitted on")

    @np.errstate(over="ignore", invalid="ignore")
    def condition_number(self) -> float:
        """Of the weighted design as it was given, with its column of ones."""
        sums, n = self.sums, self.sums.features
        if len(self.dependent):
            return math.inf
        first, weight = 1 - self.fit_intercept, sums.weight[0]
        gram = weight * np.outer(*[np.r_[1, self.mean.hi[:n]]] * 2)
        gram[1:, 1:] += sums.cross[0, :n]
        root_inverse = np.zeros((n + 1, n + 1))
        root_inverse[:, 0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        root_inverse[1:, 1 + self.basis] = self.whitener
        # The small eigenvalue is taken as the inverse's large one, which float64 can resolve.
        sizes = np.r_[0, self.sums.units.features][first:]
        up, down = sizes - sizes.max(), sizes.min() - sizes
        largest = np.linalg.eigvalsh(np.ldexp(gram[first:, first:], up + up[:, None]))[-1]
        inverse_norm = np.linalg.norm(np.ldexp(root_inverse[first:, first:], down), 2)
        return float(np.ldexp(largest**0.5 * inverse_norm, sizes.max() - sizes.min()))
