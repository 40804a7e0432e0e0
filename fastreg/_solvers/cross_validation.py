"""Scoring ridge penalties from the moments of each fold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._solvers.measured import Measured, merge
from fastreg._solvers.normal import solve_ridge
from fastreg._solvers.scores import score_moments
from fastreg._types import Floats

GRID_POINTS_PER_DECADE = 4
MAX_GRID_POINTS = 100


def contiguous_folds(count: int, folds: int) -> list[range]:
    """As scikit-learn's KFold: the first folds take the odd rows."""
    if count < 2 * folds:
        raise ValueError(
            f"cv={folds} needs two rows in each fold to score it, but X has n_samples={count}"
        )
    edges = [fold * (count // folds) + min(fold, count % folds) for fold in range(folds + 1)]
    return [range(edges[fold], edges[fold + 1]) for fold in range(folds)]


def merge_all(parts: Iterable[Measured], backend: Backend) -> Measured:
    return reduce(lambda first, second: merge(first, second, backend), parts)


def leave_each_out(
    folds: Sequence[Measured], backend: Backend, outside: Measured | None = None
) -> Iterator[tuple[Measured, Measured]]:
    """Training and test moments. It only ever adds moments, since subtracting would cancel."""
    if len(folds) == 1:
        assert outside is not None
        yield outside, folds[0]
        return
    left, right = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for inside, rest in ((left, right), (right, left)):
        others = merge_all([*rest, outside] if outside else rest, backend)
        yield from leave_each_out(inside, backend, others)


def default_grid(measured: Measured) -> Floats:
    """From far below the smallest column's squares to far above the largest's."""
    n, powers = measured.features, measured.powers
    varies = measured.varies()[:n]
    if not varies.any():
        return np.ones(1)
    decades = np.log10(measured.sums.squares[0, :n][varies])
    decades += (2 * powers[:n][varies] + powers[-1]) * math.log10(2)
    low, high = np.clip([math.floor(decades.min()) - 9, math.ceil(decades.max()) + 3], -300, 300)
    return np.logspace(low, high, min(GRID_POINTS_PER_DECADE * (high - low) + 1, MAX_GRID_POINTS))


def mean_scores(
    splits: Iterable[tuple[Measured, Measured]],
    alphas: Floats,
    fit_intercept: bool,
    backend: Backend,
) -> Floats:
    scores = []
    for train, test in splits:
        if train.sums.n_rows and test.sums.n_rows:
            fits = (solve_ridge(train, alpha, fit_intercept, backend).theta for alpha in alphas)
            scores.append([score_moments(test, theta, backend) for theta in fits])
    if not scores:
        raise ValueError("no split in cv has rows with weight on both of its sides")
    return np.mean(scores, axis=0)
