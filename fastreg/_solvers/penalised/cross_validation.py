"""Scoring ridge penalties on folds: from the sums of each, or from wide rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._moments.algebra import about_origin, merge_all
from fastreg._moments.summing import SCORE_TOLERANCE, sum_columns
from fastreg._solvers.direct.normal import solve_ridge
from fastreg._solvers.direct.wide import row_products, weighted_targets
from fastreg._solvers.iterative.conjugate import solve_iteratively
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.predictions import Predictor, far_mean
from fastreg._solvers.r_squared import r2_from_rows, r2_from_sums

GRID_POINTS_PER_DECADE = 4
MAX_GRID_POINTS = 100
# Eigenvalues are good to a rounding of the largest. These keep six digits in what is unexplained.
SPECTRAL_CONDITION = 1e-6
LEAST_UNEXPLAINED = 1e-7
# Held-out squares under this share of a target's may be the rounding of its means.
LEAST_SPREAD = 1e-16
NO_SPLIT = "no split in cv has rows with weight on both of its sides"


def contiguous_folds(count: int, folds: int, least: int) -> list[range]:
    """Cut the rows as scikit-learn's KFold does: the first folds take the odd rows."""
    if count < least * folds:
        raise ValueError(
            f"cv={folds} needs {least} row(s) in each fold to score it, but X has n_samples={count}"
        )
    edges = [fold * (count // folds) + min(fold, count % folds) for fold in range(folds + 1)]
    return [range(edges[fold], edges[fold + 1]) for fold in range(folds)]


def leave_each_out(
    folds: Sequence[Sums], backend: Backend, outside: Sums | None = None
) -> Iterator[tuple[Sums, Sums]]:
    """Yield training and test sums. It only ever adds sums, since subtracting would cancel."""
    if len(folds) == 1:
        assert outside is not None
        yield outside, folds[0]
        return
    left = folds[: len(folds) // 2]
    right = folds[len(folds) // 2 :]
    for inside, rest in ((left, right), (right, left)):
        others = merge_all([*rest, outside] if outside else rest, backend)
        yield from leave_each_out(inside, backend, others)


def default_grid(sums: Sums) -> Floats:
    """Return alphas from far below the smallest column's squares to far above the largest's."""
    n = len(sums.units.features)
    varies = sums.differs()[:n]
    if not varies.any():
        return np.ones(1)
    decades = sums.units.decades_of_squares_out(np.where(varies, sums.squares[0, :n], 1))[varies]
    low, high = np.clip([math.floor(decades.min()) - 9, math.ceil(decades.max()) + 3], -300, 300)
    return np.logspace(low, high, min(GRID_POINTS_PER_DECADE * (high - low) + 1, MAX_GRID_POINTS))


def _spectral_scores(
    train: Sums, test: Sums, alphas: Floats, fit_intercept: bool
) -> tuple[Floats, Array]:
    """Return R² for each alpha and target from one eigendecomposition, and the alphas it is good
    for.
    """
    n = train.features
    inside = train if fit_intercept else about_origin(train)
    values, vectors = np.linalg.eigh(inside.cross[0, :n])
    # Too few rows leave directions that the data, and so the slopes, have nothing along.
    kept = slice(-max(min(train.n_rows - fit_intercept, n), 1), None)
    values = values[kept]
    vectors = vectors[:, kept]
    shrunk = values + alphas[:, None]
    is_good = shrunk[:, 0] > SPECTRAL_CONDITION * values[-1]
    shrink = 1 / np.where(is_good[:, None], shrunk, np.inf)
    moved = (test.mean[0] - inside.mean[0]) + (test.mean[1] - inside.mean[1])
    total = test.squares[0, n:]
    # In the eigenvectors' coordinates, with axes of alpha, target and eigenvector.
    own = inside.cross[0, n:] @ vectors
    curvature = vectors.T @ test.cross[0, :n] @ vectors
    right = test.cross[0, n:] @ vectors
    rss = np.empty((len(alphas), len(total)))
    step = max(thresholds.TARGET_BATCH_VALUES // own.size, 1)
    for start in range(0, len(alphas), step):
        slopes = own * shrink[start : start + step, None]
        curved = (slopes.reshape(-1, len(values)) @ curvature).reshape(slopes.shape)
        bias = slopes @ (moved[:n] @ vectors) - moved[n:]
        explained = np.einsum("atk,atk->at", curved - 2 * right, slopes)
        rss[start : start + step] = total + explained + test.weight[0] * bias**2
    is_good &= (rss > LEAST_UNEXPLAINED * total).all(axis=1) & total.all()
    return 1 - rss / np.where(total > 0, total, 1), is_good


def ridge_scores(
    train: Sums, test: Sums, alphas: Floats, fit_intercept: bool, backend: Backend
) -> Floats:
    """Return R² on the test rows, for each alpha and target."""
    scores = np.empty((len(alphas), len(train.error) - train.features))
    is_good = np.zeros(len(alphas), bool)
    if train.units.are_plain and test.units.are_plain and len(alphas) > 1:
        scores, is_good = _spectral_scores(train, test, alphas, fit_intercept)
    if not is_good.all():
        inside = train if fit_intercept else about_origin(train)
        fits = [
            solve_ridge(inside, alpha, True, backend, SCORE_TOLERANCE)
            if alpha
            else solve_ridge(train, 0.0, fit_intercept, backend, SCORE_TOLERANCE)
            for alpha in alphas[~is_good]
        ]
        predictor = Predictor.through(far_mean(train), np.array([fit.theta for fit in fits]))
        scores[~is_good] = r2_from_sums(test, predictor, backend)
    return scores


def weighted_splits(splits: Iterable[tuple[Sums, Sums]]) -> Iterator[tuple[Sums, Sums]]:
    found = False
    for train, test in splits:
        if train.n_rows and test.n_rows:
            found = True
            yield train, test
    if not found:
        raise ValueError(NO_SPLIT)


def _less_mean(values: Floats, roots: Floats, rows: Array | slice) -> Floats:
    """Return weighted rows, whose weights have these roots, less the mean of some of them."""
    return values - np.outer(roots, roots[rows] @ values[rows] / (roots[rows] @ roots[rows]))


def _dual_fold_scores(
    operator: Operator, products: Floats, train: Array, test: Array, alphas: Floats
) -> Floats:
    roots = np.sqrt(operator.rows.weight_vector())
    largest = products.diagonal().max()
    if operator.centred:
        products = _less_mean(_less_mean(products, roots, train).T, roots, train)
    inside = products[np.ix_(train, train)]
    if operator.centred:  # The targets have nothing along the direction that centring removed.
        along = roots[train] / np.linalg.norm(roots[train])
        inside += inside.trace() / len(train) * np.outer(along, along)
    values, vectors = np.linalg.eigh(inside)
    reach = products[np.ix_(test, train)] @ vectors
    is_good = values[0] + alphas > SPECTRAL_CONDITION * max(values[-1], largest)
    scores = np.full((len(alphas), operator.rows.targets), np.nan)
    for batch in operator.rows.target_batches(len(roots)):
        Y = weighted_targets(operator, batch)
        size = np.einsum("ij,ij->j", Y, Y)
        Y = _less_mean(Y, roots, train) if operator.centred else Y
        held_out = Y[test]
        total = (_less_mean(held_out, roots[test], slice(None)) ** 2).sum(axis=0)
        total[total <= LEAST_SPREAD * size] = np.nan
        right = vectors.T @ Y[train]
        for k in np.flatnonzero(is_good):
            missed = reach / (values + alphas[k]) @ right - held_out
            scores[k, batch] = 1 - np.einsum("ij,ij->j", missed, missed) / total
    return scores


def dual_scores(operator: Operator, splits: list[tuple[Array, Array]], alphas: Floats) -> Floats:
    """Return mean R² for each alpha and target, from the products of the rows.

    It is NaN where float64 does not reach.
    """
    products = row_products(operator)
    has_weight = operator.rows.weight_vector() > 0
    weighted = [(train[has_weight[train]], test[has_weight[test]]) for train, test in splits]
    used = [(train, test) for train, test in weighted if len(train) and len(test)]
    if not used:
        raise ValueError(NO_SPLIT)
    scores = (_dual_fold_scores(operator, products, *split, alphas) for split in used)
    return reduce(np.add, scores) / len(used)


def iterated_scores(whole: Operator, splits: list[tuple[Array, Array]], alphas: Floats) -> Floats:
    """Return mean R² for each alpha and target.

    Each solve starts from that of the next larger alpha.

    Once one does not converge, it and the smaller ones score −∞.
    """
    scores = np.full((len(splits), len(alphas), whole.rows.targets), -np.inf)
    backend = whole.backend
    for fold, (train, test) in enumerate(splits):
        rows = whole.rows.select(train)
        held_out = whole.rows.select(test)
        start = None
        operator = Operator(rows, sum_columns(rows, backend), whole.centred, backend)
        for k in np.argsort(-alphas):
            found = solve_iteratively(
                operator, np.full(rows.targets, alphas[k]), SCORE_TOLERANCE, start
            )
            if found.error > SCORE_TOLERANCE:
                break
            predictor = Predictor.through(far_mean(operator.sums), found.theta)
            start = found.theta[:, 1:]
            scores[fold, k] = r2_from_rows(held_out, predictor, backend)
    return scores.mean(axis=0)
