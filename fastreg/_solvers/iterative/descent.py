"""Setting up a batch descent, and running it in batches of steps."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block, Blocks, SparseBlock
from fastreg._backends.problems import Outcome, Plan, Position
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows
from fastreg._moments.summing import MAX_FEATURES
from fastreg._solvers.iterative.curvature import eigenvalue_range
from fastreg._solvers.iterative.minimum import Minimum, allowed_distance
from fastreg._solvers.iterative.operator import Operator

# After this many Lanczos steps the largest eigenvalue is known to well within the margin between
# MAX_RATE and 2, which is where descent turns unstable.
CURVATURE_STEPS = 16
MAX_RATE = 1.7
# Beyond this, an unscaled column's curvature overflows.
LARGEST_UNIT = 2.0**500
# A sparse entry takes as long as this many dense ones.
SPARSE_SLOWDOWN = 8
# A run that meets its tolerance this many times too far from the minimum would need far more steps.
FLAT_VALLEY = 1000


class Settings(NamedTuple):
    rate: float | None  # None: from the curvature
    max_steps: int
    tol: float | None
    scale: str | None
    start: Floats | None  # θ₀ first, in the caller's units
    record_path: bool
    fit_intercept: bool


class Run(NamedTuple):
    theta: Floats
    costs: Floats
    path: Floats | None
    rate: float
    outcome: Outcome
    distance: float = 0.0  # from the true minimum, if it stopped short of that


def sums_are_cheaper(rows: Rows, steps: int) -> bool:
    """Return whether the sums cost less than sweeps.

    With k entries in a row the sums cost about k/16 reads, and a step on them n²/mk of one.
    """
    m = rows.count
    n = rows.features
    if n > MAX_FEATURES or not rows.sparse:
        return n <= MAX_FEATURES and n * (m / 16 + steps) <= (steps + 2) * m
    entries = rows.sparse.matrix.nnz + m
    return entries**2 / m + n * n * (steps / SPARSE_SLOWDOWN + 1) <= (steps + 2) * entries


class Descent:
    """Steps on the sums if they have cross-products, and otherwise on the rows."""

    def __init__(self, sums: Sums, rows: Rows | None, settings: Settings, backend: Backend) -> None:
        self.sums = sums
        self.rows = rows
        self.settings = settings
        self.backend = backend
        self.mean = sums.mean[0, :-1]
        self.spread = sums.spread()
        self.centred = settings.fit_intercept and settings.scale is not None
        if settings.fit_intercept:
            size = self.spread[:-1] * sums.varies()[:-1]
        else:
            size = np.hypot(self.spread[:-1], self.mean)
        self.per_spread = 1 / np.where(size > 0, size, np.inf)
        self.per_scale = self._per_scale()
        self.minimum: Minimum | None = None

    def _per_scale(self) -> Floats:
        """Return 1 / scale for each feature. It is zero for a column that has nothing to move."""
        with np.errstate(over="ignore"):
            unit = self.sums.units.features_out(1.0)
        if self.settings.scale is None:
            if unit.max(initial=0) > LARGEST_UNIT:
                raise ValueError("X is too large to descend on unscaled; use scale='std'")
            return unit
        if self.settings.scale == "std":
            return self.per_spread
        assert self.rows is not None
        low, high = self.rows.extremes()
        width = (high - low)[: len(unit)]
        has_width = self.sums.varies()[:-1] & (width > 0)
        unscaled = 1 / unit.clip(1 / LARGEST_UNIT, LARGEST_UNIT)
        return (self.per_spread > 0) / np.where(has_width, width, unscaled)

    def _covariance_times(self, slopes: Floats) -> Floats:
        sums = self.sums
        if self.sums.features:
            return sums.cross[0, :-1] @ slopes / sums.weight[0]
        return self._operator.gram_times(slopes) / sums.weight[0]

    @cached_property
    def _operator(self) -> Operator:
        assert self.rows is not None
        return Operator(self.rows, self.sums, True, self.backend)

    @np.errstate(over="ignore", invalid="ignore")
    def curvature(self, steps: int) -> tuple[float, float]:
        """Return the extreme eigenvalues of the cost's Hessian, in the scaled units."""
        uncentred_mean = 0 * self.mean if self.centred else self.mean
        first = int(self.settings.fit_intercept)

        def multiply(vector: Floats) -> Floats:
            slopes = vector[first:] * self.per_scale
            bias = uncentred_mean @ slopes + vector[:first].sum()
            image = np.full(len(vector), bias)
            image[first:] = (
                self._covariance_times(slopes) + uncentred_mean * bias
            ) * self.per_scale
            return image

        return eigenvalue_range(multiply, first + len(self.mean), steps)

    def _rate(self) -> float:
        if self.settings.rate is not None:
            return self.settings.rate
        low, high = self.curvature(CURVATURE_STEPS)
        if not np.isfinite(high):
            raise ValueError("X is too large to descend on unscaled; use scale='std'")
        return min(2 / (low + high), MAX_RATE / high) if high > 1e-300 else 1.0

    def _start(self) -> Position:
        n = len(self.mean)
        start = self.settings.start
        if start is None:
            return Position((0.0, 0.0), np.zeros(n))
        start = self.sums.units.theta_in(start[None])[0]
        level = Twofold.of(start[0])
        if self.centred:
            level += (Twofold(self.sums.mean)[:-1] * start[1:]).sum()
        return Position(tuple(level.parts), start[1:].copy())

    def _threshold(self, position: Position) -> float:
        if self.settings.tol is None:
            return -1.0
        if self.spread[-1] > 0:
            return self.settings.tol * float(self.spread[-1])
        # A constant y sends the slopes towards zero, and their own rounding level with them.
        reach = abs(position.level[0]) + abs(position.slopes) @ self.spread[:-1]
        return EPSILON * float(reach + abs(self.sums.mean[0, -1]))

    def _data(self) -> Block | SparseBlock | Blocks | Sums:
        rows = self.rows
        if self.sums.features:
            return self.sums
        assert rows is not None
        return (
            rows.whole() or rows.sparse_block() or (lambda: (block for _, block in rows.blocks()))
        )

    def _distance(self, position: Position, steps: int, allowed: float) -> float:
        """Return the distance to the true minimum."""
        if self.minimum is None:
            intercept = self.settings.fit_intercept
            self.minimum = Minimum(self.sums, self.rows, intercept, steps, allowed, self.backend)
        return self.minimum.distance(position.slopes)

    def run(self, report: Callable[[int, float], None] | None = None) -> Run:
        """Descend. `report` is given the count of steps and the cost, a few times a second."""
        settings = self.settings
        n = len(self.mean)
        position = self._start()
        plan = Plan(
            self.sums.mean,
            self.spread,
            self.per_scale**2,
            self.per_spread,
            settings.fit_intercept,
            self.centred,
            self._rate(),
            self._threshold(position),
        )
        limit = (
            max(thresholds.BATCH_PATH_VALUES // (n + 1), 1)
            if settings.record_path
            else thresholds.BATCH_STEPS
        )
        data = self._data()
        done = 0
        units = self.sums.units
        allowed = allowed_distance(settings.tol or 0.0)
        cost_batches: list[Floats] = []
        path_batches: list[Floats] = []

        def poll() -> None:
            assert report is not None
            latest = max(int(np.searchsorted(np.isnan(costs), True)) - 1, 0)
            report(done + latest, float(units.cost_out(costs[latest])))

        while True:
            costs = np.full(
                min(settings.max_steps - done, limit, thresholds.BATCH_STEPS) + 1, np.nan
            )
            path = np.empty((len(costs), n + 1)) if settings.record_path else None
            steps, outcome = self.backend.descend(
                data, plan, position, costs, path, poll if report else None
            )
            if report:
                poll()
            done += steps
            distance = 0.0
            if outcome == Outcome.CONVERGED:
                distance = self._distance(position, done, allowed)
            if distance > allowed:
                outcome = Outcome.UNFINISHED
                plan = plan._replace(threshold=plan.threshold * allowed / distance / 2)
            is_stuck = distance > allowed and (distance > FLAT_VALLEY * allowed or not steps)
            finished = outcome != Outcome.UNFINISHED or done == settings.max_steps or is_stuck
            # A batch's last entry is the next one's first.
            cost_batches.append(costs[: steps + finished])
            if path is not None:
                path_batches.append(path[: steps + finished])
            if finished:
                break
        history = units.cost_out(np.concatenate(cost_batches))
        if outcome == Outcome.DIVERGED:
            return Run(np.full(n + 1, np.nan), history, None, plan.rate, outcome)
        if path is not None:
            path = units.like_theta_out(np.concatenate(path_batches))
        return Run(self._theta(position), history, path, plan.rate, outcome, distance * is_stuck)

    def _theta(self, position: Position) -> Floats:
        intercept: float | Floats = position.level[0]
        if self.centred:
            mean = Twofold(self.sums.mean)
            slopes = Twofold.of(position.slopes[None])
            intercept = (Twofold(position.level) - self.backend.inner(slopes, mean[None, :-1])).hi
        return self.sums.units.theta_out(np.append(intercept, position.slopes)[None])[0]
