"""Standard errors and leverage, from the inverse of the moments."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._solvers.dependence import analyse
from fastreg._solvers.measured import Measured
from fastreg._solvers.normal import residual_squares, solve
from fastreg._solvers.rows import Rows
from fastreg._twofold import Twofold
from fastreg._types import Array, Floats

# Above this eigenvalue of the correlation matrix, its float64 inverse has twelve digits.
FLOAT_INVERSE_EIGENVALUE = 1e-4
# A row whose leverage is this near 1 is fitted exactly, so its residual says nothing.
FULL_LEVERAGE = 1 - 1e-10


class Sandwich(NamedTuple):
    variances: Floats  # of θ₀ and the slopes
    wald: float


class Inference:
    """Everything is in the moments' units. WᵀW inverts the moments of the basis columns."""

    def __init__(self, measured: Measured, fit_intercept: bool, backend: Backend) -> None:
        self.fit_intercept = fit_intercept
        self.solution = solve(measured, fit_intercept, backend)
        self.measured = measured if fit_intercept else measured.about_origin()
        sums, n = self.measured.sums, measured.features
        self.mean = Twofold(sums.mean)
        self.rss = residual_squares(self.measured, self.solution)
        self.df_residual = sums.n_rows - self.solution.rank - fit_intercept
        self.noise_variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)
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
        analysis = analyse(self.measured, self.measured.sums.n_rows - self.fit_intercept, backend)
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
        n = self.measured.features
        breach = centred[:, self.dependent] - centred[:, self.basis] @ self.relations.T
        rounding = (
            4
            * self.measured.epsilon[:n].clip(math.ulp(1.0))
            * (abs(centred) + abs(self.mean.hi[:n]))
        )
        allowed = rounding[:, self.dependent] + rounding[:, self.basis] @ abs(self.relations).T
        return np.all(abs(breach) <= allowed + 4 * np.outer(leverage**0.5, self.slack), axis=1)

    def unit_variances(self) -> Floats:
        """Of θ₀ and the slopes, per unit of noise. NaN for whatever cannot be estimated."""
        n = self.measured.features
        variances = np.full(n + 1, np.nan)
        variances[1 + self.basis] = (self.whitener**2).sum(axis=0)
        variances[1:][self.solution.entangled] = np.nan
        at_origin = np.array([self.least_leverage + self.white_mean @ self.white_mean])
        if self._is_estimable(-self.mean.hi[None, :n], at_origin)[0]:
            variances[0] = at_origin[0]
        return variances

    def _centred(self, values: Floats, columns: Array) -> Floats:
        if self.measured.exponents is not None:
            values = np.ldexp(values, -self.measured.exponents[columns])
        return (values - self.mean.hi[columns]) - self.mean.lo[columns]

    def leverages(self, rows: Rows) -> Iterator[tuple[int, Floats]]:
        """The variance of each row's prediction, per unit of noise, a block at a time."""
        for start, values in rows.matrices():
            centred = self._centred(values, np.arange(rows.features))
            white = centred[:, self.basis] @ self.whitener.T
            leverage = self.least_leverage + np.einsum("ij,ij->i", white, white)
            if len(self.dependent):
                leverage[~self._is_estimable(centred, leverage)] = np.nan
            yield start, leverage

    def sandwich(self, rows: Rows, target: int, kind: int) -> Sandwich:
        """The heteroscedasticity-consistent covariance HC`kind`."""
        measured, n, rank = self.measured, self.measured.features, len(self.basis)
        slopes = np.ldexp(self.solution.theta, -measured.theta_exponents(n))[target, 1:]
        to_theta = np.zeros((n + 1, rank + 1))
        to_theta[0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        to_theta[1 + self.basis, 1:] = self.whitener.T
        meat, unseen = np.zeros((2, rank + 1, rank + 1))
        seen = np.zeros(3)
        for _, values in rows.matrices():
            if not np.isfinite(values).all() or (rows.weights and values[:, -1].min() < 0):
                rows.refuse_bad_values()
            w = values[:, -1] if rows.weights else np.ones(len(values))
            values, w = values[w > 0], np.ldexp(w[w > 0], -measured.powers[-1])
            centred = self._centred(values[:, :n], np.arange(n))
            residual = self._centred(values[:, n + target], np.array(n + target)) - centred @ slopes
            white = np.empty((len(w), rank + 1))
            white[:, 0] = to_theta[0, 0]
            white[:, 1:] = centred[:, self.basis] @ self.whitener.T
            leverage = w * np.einsum("ij,ij->i", white, white)
            seen += len(w), leverage.sum(), w @ residual**2
            pull = w * residual
            if kind >= 2:
                exact = leverage > FULL_LEVERAGE
                unseen += (white[exact].T * w[exact]) @ white[exact]
                pull /= np.where(exact, np.inf, 1 - leverage) ** ((kind - 1) / 2)
            white *= pull[:, None]
            meat += white.T @ white
        self._check_rows(seen, slopes, target)
        if self.df_residual <= 0:
            return Sandwich(np.full(n + 1, np.nan), np.nan)
        if kind == 1:
            meat *= measured.sums.n_rows / self.df_residual
        variances = ((to_theta @ meat) * to_theta).sum(axis=1).clip(0)
        known = ((to_theta @ unseen) * to_theta).sum(axis=1) <= 1e-12 * self.unit_variances()
        effects = self.whitener @ measured.sums.cross[0, n + target, self.basis]
        testable = rank and not unseen.any() and np.linalg.matrix_rank(meat[1:, 1:]) == rank
        wald = effects @ np.linalg.solve(meat[1:, 1:], effects) / rank if testable else np.nan
        return Sandwich(np.where(known, variances, np.nan), float(wald))

    def _check_rows(self, seen: Floats, slopes: Floats, target: int) -> None:
        sums, n = self.measured.sums, self.measured.features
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
        sums, n = self.measured.sums, self.measured.features
        if len(self.dependent):
            return math.inf
        first, weight = 1 - self.fit_intercept, sums.weight[0]
        gram = weight * np.outer(*[np.r_[1, self.mean.hi[:n]]] * 2)
        gram[1:, 1:] += sums.cross[0, :n]
        root_inverse = np.zeros((n + 1, n + 1))
        root_inverse[:, 0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        root_inverse[1:, 1 + self.basis] = self.whitener
        # The small eigenvalue is taken as the inverse's large one, which float64 can resolve.
        powers = np.r_[0, self.measured.powers[:n]][first:]
        up, down = powers - powers.max(), powers.min() - powers
        largest = np.linalg.eigvalsh(np.ldexp(gram[first:, first:], up + up[:, None]))[-1]
        inverse_norm = np.linalg.norm(np.ldexp(root_inverse[first:, first:], down), 2)
        return float(np.ldexp(largest**0.5 * inverse_norm, powers.max() - powers.min()))
