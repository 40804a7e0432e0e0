"""The elastic net with no n × n matrix: exact solves on a working set of columns.

Several alphas are solved at a time, and one matrix product then checks them all against every
other column. Those that break optimality join the set.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import thresholds
from fastreg._base.twofold import ROUNDOFF
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._moments.algebra import about_origin
from fastreg._moments.summing import MAX_FEATURES, Need, sum_rows
from fastreg._solvers.direct.wide import weighted_copy
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import PathSolution, Penalty, solve_elastic
from fastreg._solvers.penalised.proximal import solve_proximally

# Beside the active columns, the set takes as many again of the likeliest, and at least this many.
CANDIDATES = 128
# BLAS's products of standardized columns, which are summed in short runs and err at random.
PRODUCT_ERROR = 4 * ROUNDOFF
# A gradient within this share of its terms of the penalty could lie on either side of it.
TIE = 1e-13


class _Columns:
    """The sums of a few columns, and the gradients of all. Dense rows are few, and are copied."""

    def __init__(self, operator: Operator, target: int) -> None:
        self.operator = operator
        self.target = target
        self.is_copied = not operator.rows.sparse and operator.rows.count <= MAX_FEATURES

    @cached_property
    def _copy(self) -> tuple[Floats, Floats]:
        Z, Y = weighted_copy(self.operator)
        return Z, Y[:, self.target]

    def sums(self, chosen: Array, precise: bool) -> tuple[Sums, int]:
        """Return the sums of the chosen columns, and the target's place in them."""
        operator = self.operator
        k = len(chosen)
        if precise or not self.is_copied:
            sums = sum_rows(operator.rows.copy(chosen), operator.backend, Need.PRECISE)
            return sums if operator.centred else about_origin(sums), self.target
        Z, y = self._copy
        kept = np.append(chosen, operator.features + self.target)
        part = Z.take(chosen, 1)
        cross = np.zeros((2, k + 1, k))
        np.matmul(part.T, part, out=cross[0, :k])
        cross[0, k] = y @ part
        squares = np.array([operator.squares[kept], np.zeros(k + 1)])
        arrays = operator.mean.take(kept, 1), squares, cross, PRODUCT_ERROR * squares[0]
        return Sums(*operator.sums[:2], *arrays, operator.sums.epsilon[kept], Units.plain(k, 1)), 0

    def negative_gradient(self, chosen: Array, slopes: Floats) -> Floats:
        if self.is_copied:
            Z, y = self._copy
            used = slopes.any(axis=0)
            return (y - slopes[:, used] @ Z.take(chosen[used], 1).T) @ Z
        full = np.zeros((len(slopes), self.operator.features))
        full[:, chosen] = slopes
        return np.array([self.operator.negative_gradient(row, self.target) for row in full])


def solve_on_working_set(
    operator: Operator,
    target: int,
    penalty: Penalty,
    alphas: Floats,
    report: Callable[[int], None] | None = None,
) -> PathSolution:
    n = operator.features
    columns = _Columns(operator, target)
    done = 0
    roots = np.sqrt(operator.squares[:n])
    size = math.sqrt(operator.squares[n + target])
    slopes = np.zeros((len(alphas), n))
    steps = np.zeros(len(alphas), np.int64)
    errors = [0.0]
    strength_of = (lambda g: g) if penalty.positive else abs
    start = np.zeros(n)
    extra = np.arange(0)
    precise = False
    scores = strength_of(columns.negative_gradient(np.arange(1), np.zeros((1, 1)))[0])
    while done < len(alphas):
        active = np.flatnonzero(start)
        batch = alphas[done : done + thresholds.BATCH_ALPHAS]
        if len(active) > thresholds.MAX_ACTIVE or len(extra) > 2 * thresholds.MAX_ACTIVE:
            start, steps[done], error = solve_proximally(operator, target, penalty, batch[0], start)
            slopes[done] = start
            done = done + 1
            extra = np.arange(0)
            errors.append(error)
            continue
        count = min(len(active) + max(len(active), CANDIDATES), n)
        chosen = np.unique(np.r_[active, extra, np.argpartition(-scores, count - 1)[:count]])
        sums, place = columns.sums(chosen, precise)
        found = solve_elastic(sums, place, penalty, batch, operator.backend, start[chosen])
        solved = found.theta[:, 1:]
        gradients = strength_of(columns.negative_gradient(chosen, solved))
        rounding_bound = TIE * np.outer(size + abs(solved) @ roots[chosen], roots)
        doubtful = gradients + rounding_bound > (operator.weight * penalty.l1 * batch)[:, None]
        is_tied = (doubtful[:, chosen] & (solved == 0)).any()
        if columns.is_copied and not precise and (is_tied or found.error > PROMISE):
            precise = True
            continue
        doubtful[:, chosen] = False
        if not penalty.l1 or np.isnan(found.error):  # With no threshold, all tie at an exact fit.
            doubtful &= (gradients > rounding_bound) & ~np.isnan(found.error)
        good = int(np.argmax(np.r_[doubtful.any(axis=1), True]))
        slopes[done : done + good, chosen] = solved[:good]
        steps[done : done + len(batch)] += found.steps
        if good:
            errors.append(found.error)
        latest = min(good, len(batch) - 1)
        start = np.zeros(n)
        start[chosen] = solved[latest]
        scores = gradients[-1]
        entrants = np.flatnonzero(doubtful[good:].any(axis=0))
        entrants = entrants[np.argsort(-gradients[latest, entrants])][: 2 * count]
        # Within one alpha the set only grows, so that it must come to an end.
        extra = (
            entrants if good else np.union1d(np.union1d(extra, entrants), chosen[solved[0] != 0])
        )
        done = done + good
        precise = precise and not good
        if report:
            report(good)
    return PathSolution(operator.theta(slopes, target), steps, float(np.max(errors)))
