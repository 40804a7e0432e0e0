"""Scoring ridge penalties from the sums of each fold."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Floats
from fastreg._moments.algebra import merge_all
from fastreg._solvers.direct.normal import solve_ridge
from fastreg._solvers.predictor import Predictor, far_mean
from fastreg._solvers.scores import score_sums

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


def leave_each_out(
    folds: Sequence[Sums], backend: Backend, outside: Sums | None = None
) -> Iterator[tuple[Sums, Sums]]:
    """Training and test sums. It only ever adds sums, since subtracting would cancel."""
    if len(folds) == 1:
        assert outside is not None
        yield outside, folds[0]
        return
    left, right = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for inside, rest in ((left, right), (right, left)):
        others = merge_all([*rest, outside] if outside else rest, backend)
        yield from leave_each_out(inside, backend, others)


def default_grid(sums: Sums) -> Floats:
    """From far below the smallest column's squares to far above the largest's."""
    n = sums.features
    varies = sums.differs()[:n]
    if not varies.any():
        return np.ones(1)
    decades = sums.units.decades_of_squares_out(np.where(varies, sums.squares[0, :n], 1))[varies]
    low, high = np.clip([math.floor(decades.min()) - 9, math.ceil(decades.max()) + 3], -300, 300)
    return np.logspace(low, high, min(GRID_POINTS_PER_DECADE * (high - low) + 1, MAX_GRID_POINTS))


def mean_scores(
    splits: Iterable[tuple[Sums, Sums]],
    alphas: Floats,
    fit_intercept: bool,
    backend: Backend,
) -> Floats:
    scores = []
    for train, test in splits:
        if train.n_rows and test.n_rows:
            mean = far_mean(train)
            fits = (solve_ridge(train, alpha, fit_intercept, backend).theta for alpha in alphas)
            scores.append(
                [score_sums(test, Predictor.through(mean, theta), backend) for theta in fits]
            )
    if not scores:
        raise ValueError("no split in cv has rows with weight on both of its sides")
    return np.mean(scores, axis=0)
