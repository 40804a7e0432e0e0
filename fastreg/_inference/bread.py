"""The inverse of the sums, from which come every standard error and leverage."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import STATISTICS_PROMISE, Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._moments.algebra import about_origin
from fastreg._solvers.direct.dependence import analyse
from fastreg._solvers.direct.normal import residual_squares, solve
from fastreg._solvers.direct.symmetric import inverse_root, largest_eigenvalue

# Above this eigenvalue of the correlation matrix, its float64 inverse has twelve digits.
FLOAT_INVERSE_EIGENVALUE = 1e-4
# Above this one it has eight, which is about all that refined sums have.
REFINED_INVERSE_EIGENVALUE = 1e-8
# Each doubles the digits of a whitener, which starts with at least four.
WHITENER_REFINEMENTS = 3


class Freedom(NamedTuple):
    """What the sums do not show of the degrees of freedom."""

    absorbed: int = 0  # The rank of any effects that have been taken out of the columns.
    repeats: int = 0  # What the rows' counts add to their number.


AS_SUMMED = Freedom()


class Bread:
    """All is in the sums' units. WᵀW inverts the sums of the basis columns, for the whitener W.

    White coordinates are [1/√Σw, W(x − mean)], in which the columns are orthonormal.
    """

    def __init__(
        self, sums: Sums, fit_intercept: bool, backend: Backend, freedom: Freedom = AS_SUMMED
    ) -> None:
        self.fit_intercept = fit_intercept
        self.backend = backend
        self.freedom = freedom
        self.n_obs = sums.n_rows + freedom.repeats
        self.solution = solve(sums, fit_intercept, backend)
        self.centred_sums = sums
        self.sums = sums = sums if fit_intercept else about_origin(sums)
        n = sums.features
        self.mean = Twofold(sums.mean)
        self.rss = residual_squares(sums, self.solution)
        self.df_residual = self.n_obs - self.solution.rank - fit_intercept - freedom.absorbed
        self.residual_variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)
        self.least_leverage = fit_intercept / sums.weight[0]
        self.basis: Array = np.arange(n)
        self.dependent: Array = np.arange(0)
        self.relations = np.zeros((0, n))
        self.slack = np.zeros(0)
        # What refined sums may be off by in a variance or a leverage, as a share of it.
        self.error = min(sums.anchor.gain, STATISTICS_PROMISE) if sums.anchor else 0.0
        least = REFINED_INVERSE_EIGENVALUE if sums.anchor else FLOAT_INVERSE_EIGENVALUE
        if self.solution.smallest >= least and self.solution.rank == n:
            self.error += 4 * EPSILON / self.solution.smallest
            scale = 1 / np.sqrt(sums.squares[0, :n])
            self.whitener = inverse_root(sums.cross[0, :n] * scale * scale[:, None]) * scale
            self.white_mean = self.whitener @ self.mean.hi[:n]
        else:
            self._invert_carefully()

    def _invert_carefully(self) -> None:
        analysis = analyse(self.sums, self.sums.n_rows - self.fit_intercept, self.backend)
        factor = analysis.factor
        scale = analysis.scale
        basis, dependent = self.basis, self.dependent = analysis.basis, analysis.dependent
        self.whitener = np.ldexp(factor.whitener(), -scale[basis])
        self.relations = np.ldexp(analysis.relations.hi, scale[dependent, None] - scale[basis])
        self.slack = np.ldexp(analysis.slack, scale[dependent])
        # The mean nearly obeys whatever the columns nearly obey, so this product cancels.
        mean = self.mean[basis].scaled(-scale[basis])
        solved = factor.inverse @ mean.hi
        reached = self.backend.inner(factor.lower[: factor.rank], Twofold.of(solved[None]))
        solved += factor.inverse @ (mean - reached[:, 0]).hi
        self.white_mean = solved / np.sqrt(factor.remainder[: factor.rank])

    @cached_property
    def spans_constant(self) -> bool:
        """Whether there is an intercept, or columns that add up to one."""
        if self.fit_intercept or self.freedom.absorbed:
            return self.fit_intercept
        return solve(self.centred_sums, True, self.backend).rank < self.solution.rank

    @cached_property
    def inflation(self) -> float:
        """The largest variance inflation factor: what the inverse multiplies errors by."""
        return float(((self.whitener**2).sum(0) * self.sums.squares[0, self.basis]).max(initial=1))

    @cached_property
    def precise_whitener(self) -> Twofold:
        inner = self.backend.inner
        whitener = Twofold.of(self.whitener)
        matrix = Twofold(self.sums.cross)[np.ix_(self.basis, self.basis)]
        for _ in range(WHITENER_REFINEMENTS):
            excess = (inner(inner(whitener, matrix), whitener) - np.eye(len(self.basis))).hi
            lower = np.tril(excess) - np.diag(excess.diagonal() / 2)
            whitener = whitener - inner(Twofold.of(lower), whitener.T)
        return whitener

    def _whitener(self, precise: bool) -> Twofold:
        return self.precise_whitener if precise else Twofold.of(self.whitener)

    def _times(self, matrix: Twofold, vector: Twofold) -> Twofold:
        return self.backend.inner(matrix, vector[None])[:, 0]

    def _white_one(self) -> Twofold:
        return Twofold.of(float(self.fit_intercept)) / Twofold(self.sums.weight).sqrt()

    def to_theta(self, precise: bool) -> Twofold:
        """The matrix that takes coefficients in white coordinates to θ."""
        matrix = Twofold.zeros(self.sums.features + 1, len(self.basis) + 1)
        whitener = self._whitener(precise)
        matrix[0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        if precise:
            matrix[0, 0] = self._white_one()
            matrix[0, 1:] = -(whitener * self.mean[self.basis]).sum()
        matrix[1 + self.basis, 1:] = whitener.T
        return matrix

    def white_slopes(self, target: int, precise: bool) -> Twofold:
        """Return the slopes in white coordinates."""
        cross = Twofold(self.sums.cross)[self.sums.features + target][self.basis]
        return self._times(self._whitener(precise), cross)

    def precise_slopes(self) -> Twofold:
        """Return a row of slopes for each target, in double-double. Dependent columns have none."""
        n = self.sums.features
        cross = Twofold(self.sums.cross)
        matrix = cross[np.ix_(self.basis, self.basis)]
        right = cross[n:][:, self.basis]
        solved = Twofold.zeros(*right.hi.shape)
        is_benign = self.solution.smallest >= FLOAT_INVERSE_EIGENVALUE
        refinements = WHITENER_REFINEMENTS if is_benign else 2 * WHITENER_REFINEMENTS
        for _ in range(refinements):
            missed = right - self.backend.inner(solved, matrix)
            white = self.backend.inner(missed, Twofold.of(self.whitener))
            solved += self.backend.inner(white, Twofold.of(self.whitener.T))
        slopes = Twofold.zeros(len(solved.hi), n)
        slopes[:, self.basis] = solved
        return slopes

    def score_model(self, target: int | None, precise: bool) -> ScoreModel:
        """Return the model of a target's scores or, with no target, of the leverage alone."""
        n = self.sums.features
        size = len(self.basis) + 1
        mean = self.mean
        whitener = Twofold.zeros(size, size)
        whitener[1:, 1:] = self._whitener(precise)
        whitener[1:, 0] = -self._times(whitener[1:, 1:], Twofold.of(mean.lo[self.basis]))
        whitener[0, 0] = self._white_one()
        shift = mean.hi[: n if target is None else None]
        combination = Twofold.zeros(len(shift) + 1)
        if target is not None:
            combination[1 + self.basis] = -self._times(
                whitener[1:, 1:].T, self.white_slopes(target, precise)
            )
            combination[1 + n + target] = 1.0
            combination[0] = -(combination[1:] * mean.lo).sum()
        regressors = np.r_[0, 1 + self.basis].astype(np.int64)
        return ScoreModel(shift, combination.parts, regressors, whitener.parts, precise=precise)

    def is_estimable(self, centred: Floats, leverage: Floats) -> Array:
        """Return whether each point obeys the relations that held among the fitted columns."""
        n = self.sums.features
        breach = centred[:, self.dependent] - centred[:, self.basis] @ self.relations.T
        epsilon = 4 * self.sums.epsilon[:n].clip(math.ulp(1.0))
        rounding = epsilon * (abs(centred) + abs(self.mean.hi[:n]))
        allowed = rounding[:, self.dependent] + rounding[:, self.basis] @ abs(self.relations).T
        return np.all(abs(breach) <= allowed + 4 * np.outer(leverage**0.5, self.slack), axis=1)

    def null_directions(self, target: int) -> Floats:
        """Return changes of θ that change no fitted value, in the caller's units."""
        n = self.sums.features
        null = np.zeros((len(self.dependent), n + 1))
        null[range(len(null)), 1 + self.dependent] = 1
        null[:, 1 + self.basis] = -self.relations
        null[:, 0] = -null[:, 1:] @ self.mean.hi[:n]
        null[:, ~np.isnan(self.unit_variances())] = 0
        return self.sums.units.like_theta_out(null, target)

    def unit_variances(self) -> Floats:
        """Return the variances of θ for a residual variance of 1, with NaN if inestimable."""
        n = self.sums.features
        variances = np.full(n + 1, np.nan)
        variances[1 + self.basis] = (self.whitener**2).sum(axis=0)
        variances[1:][self.solution.non_unique] = np.nan
        at_origin = np.array([self.least_leverage + self.white_mean @ self.white_mean])
        if self.is_estimable(-self.mean.hi[None, :n], at_origin)[0]:
            variances[0] = at_origin[0]
        return variances

    @np.errstate(over="ignore", invalid="ignore")
    def condition_number(self) -> float:
        """Return that of the weighted design as it was given, with its column of ones."""
        sums = self.sums
        n = self.sums.features
        if len(self.dependent) or not (n or self.fit_intercept):
            return math.inf if n else math.nan
        first = 1 - self.fit_intercept
        weight = sums.weight[0]
        gram = weight * np.outer(*[np.r_[1, self.mean.hi[:n]]] * 2)
        gram[1:, 1:] += sums.cross[0, :n]
        root_inverse = np.zeros((n + 1, n + 1))
        root_inverse[:, 0] = np.r_[self.least_leverage**0.5, -self.white_mean]
        root_inverse[1:, 1 + self.basis] = self.whitener
        # The small eigenvalue is taken as the inverse's large one, which float64 can resolve.
        sizes = np.r_[0, self.sums.units.features][first:]
        up = sizes - sizes.max()
        down = sizes.min() - sizes
        gram = gram[first:, first:]
        root_inverse = root_inverse[first:, first:]
        if sizes.any():
            gram = np.ldexp(gram, up + up[:, None])
            root_inverse = np.ldexp(root_inverse, down)
        largest = abs(root_inverse).max()
        inverse = (root_inverse / largest).T @ (root_inverse / largest)
        product = largest_eigenvalue(gram) * largest_eigenvalue(inverse)
        return float(np.ldexp(product**0.5 * largest, sizes.max() - sizes.min()))
