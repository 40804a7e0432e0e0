"""More columns than rows: β = Zᵀa with (ZZᵀ + alpha) a = y, in O(m²n) and with no n × n matrix.

Z is the centred rows times √w. Its rows add up to zero, so one of them is redundant.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg._backends.problems import NormalSolution
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import Rows
from fastreg._solvers.iterative.operator import Operator

# A column is unique if the rows fix it alone, and so its leverage among the columns is 1.
# float64 cannot tell whether one above this is.
FULL_LEVERAGE = 1 - 1e-6


def _centred(operator: Operator, argument: Argument, mean: Floats) -> Floats:
    rows = Rows(argument, selection=operator.rows.selection)
    centred = np.empty((rows.count, rows.features))
    for start, block in rows.blocks():
        operator.backend.centre(block, mean, centred[start : start + block.n_rows])
    if operator.rows.weights:
        centred *= np.sqrt(operator.rows.weight_vector())[:, None]
    return centred


def weighted_targets(operator: Operator, chosen: slice = slice(None)) -> Floats:
    assert operator.rows.y is not None
    means = operator.mean[:, operator.features :]
    return _centred(operator, operator.rows.y.columns(chosen), means[:, chosen])


def weighted_copy(operator: Operator) -> tuple[Floats, Floats]:
    Z = _centred(operator, operator.rows.X, operator.mean[:, : operator.features])
    return Z, weighted_targets(operator)


def column_chunks(rows: Rows) -> Iterator[tuple[slice, Argument]]:
    step = max(thresholds.WIDE_CHUNK_VALUES // rows.count, 256)
    for start in range(0, rows.features, step):
        chosen = slice(start, min(start + step, rows.features))
        if rows.sparse:
            some = rows.sparse.take(range(rows.sparse.shape[0]), np.arange(rows.features)[chosen])
            yield chosen, Argument("X", [some], rows.X.epsilon[chosen], 2)
        else:
            yield chosen, rows.X.columns(chosen)


def _as_it_lies(operator: Operator) -> Any:
    """Return X in float64, if it is sparse or BLAS can take it with no copy; and else None."""
    rows = operator.rows
    if rows.sparse:
        return rows.sparse.take(rows.selection).matrix.astype(float)
    X = rows.X.parts[0]
    is_whole = isinstance(X, np.ndarray) and X.shape == (rows.count, rows.features)
    if is_whole and isinstance(rows.selection, range) and X.dtype == np.float64:
        return X if isinstance(X, np.ndarray) and X.flags.forc and X.flags.aligned else None
    return None


def _write_slopes(operator: Operator, duals: Floats, slopes_out: Floats) -> None:
    """Write Zᵀa, for each row a of `duals`."""
    rows = operator.rows
    # A chunk is written out densely, which pays only if enough targets share it.
    if len(duals) > (thresholds.SPARSE_SWEPT_TARGETS if rows.sparse else 1):
        for chosen, chunk in column_chunks(rows):
            Z = _centred(operator, chunk, operator.mean[:, chosen])
            np.matmul(duals, Z, out=slopes_out[:, chosen])
        return
    weighted = duals * np.sqrt(rows.weight_vector())
    if rows.sparse or is_far(operator) or (X := _as_it_lies(operator)) is None:
        slopes_out[:] = operator.transposed_times(weighted)
    else:
        slopes_out[:] = weighted @ X - weighted.sum() * operator.mean[0, : operator.features]


def row_products(operator: Operator) -> Floats:
    """Return ZZᵀ in float64."""
    rows = operator.rows
    m = operator.rows.count
    X = _as_it_lies(operator)
    if X is not None and not is_far(operator):
        products = (X @ X.T).toarray() if rows.sparse else X @ X.T
        weights = rows.weight_vector()
        if operator.centred:
            along = products @ (weights / operator.weight)
            along -= along @ weights / operator.weight / 2
            products = products - along - along[:, None]
        return products * np.sqrt(np.outer(weights, weights))
    products = np.zeros((m, m))
    for chosen, chunk in column_chunks(rows):
        if X is not None and not rows.sparse and X.flags.f_contiguous and not rows.weights:
            Z = (
                X[:, chosen] - operator.mean[0, chosen]
            )  # It stays in Fortran order, as BLAS allows.
            Z -= operator.mean[1, chosen]
        else:
            Z = _centred(operator, chunk, operator.mean[:, chosen])
        products += Z @ Z.T
    return products


def is_far(operator: Operator) -> bool:
    """Return whether centring after a product would cost it more than a digit."""
    mean, squares = (values[: operator.features] for values in (operator.mean[0], operator.squares))
    return bool(operator.weight * (mean @ mean) > 10 * squares.sum())


def as_sums(matrix: Twofold, right: Twofold, error: Floats) -> Sums:
    """Return a system of equations in the form that the normal equation's solvers take."""
    m = len(matrix.hi)
    targets = len(right.hi)
    squares = Twofold.zeros(m + targets)
    squares[:m] = matrix[np.diag_indices(m)]
    squares[m:] = (right.hi**2 / np.where(squares.hi[:m] > 0, squares.hi[:m], np.inf)).sum(axis=1)
    cross = np.concatenate([matrix.parts, right.parts], axis=1)
    zeros = np.zeros(m + targets)
    errors = np.r_[error, zeros[m:]]
    units = Units.plain(m, targets)
    return Sums(m + 1, (1.0, 0.0), 0 * squares.parts, squares.parts, cross, errors, zeros, units)


def deflated(operator: Operator, products: Floats) -> tuple[Floats, Array]:
    """Return the products of the rows that have weight, with the redundant direction given a
    typical size. y has nothing along it, so the solution is the same. The rows' mask comes too."""
    weights = operator.rows.weight_vector()
    present = weights > 0
    products = products if present.all() else products[np.ix_(present, present)]
    if operator.centred:
        along = np.sqrt(weights[present] / operator.weight * np.trace(products) / len(products))
        products = products + np.outer(along, along)
    return products, present


def _duals(
    operator: Operator, matrix: Floats, present: Array, alphas: Floats
) -> tuple[Floats, float] | None:
    """Return a row a for each target, and the least eigenvalue of any system that was solved."""
    backend = operator.backend
    m = len(matrix)
    system = as_sums(Twofold.of(matrix), Twofold.zeros(0, m), np.zeros(m))
    duals = weighted_targets(operator).T  # They are solved in place.
    step = max(thresholds.TARGET_BATCH_VALUES // m, 1)
    least = np.inf
    for alpha in np.unique(alphas).tolist():
        factor = backend.factor(system, np.full(m, alpha), EPSILON / PROMISE)
        if factor is None or not factor.reciprocal.all():
            return None
        least = min(least, factor.smallest * (matrix.diagonal().min() + alpha))
        targets = np.flatnonzero(alphas == alpha)
        for start in range(0, len(targets), step):
            batch = np.ix_(targets[start : start + step], present)
            duals[batch] = backend.substitute(factor, duals[batch])
    return duals, least


def _has_unique_column(operator: Operator, matrix: Floats, present: Array, least: float) -> bool:
    """Return whether some column may be fixed by the rows alone."""
    suspects = np.flatnonzero(operator.squares[: operator.features] > least / 2)
    if not len(suspects):
        return False
    few = Operator(operator.rows.copy(suspects), operator.sums, True, operator.backend)
    Z = _centred(few, few.rows.X, operator.mean.take(suspects, 1))[present]
    return bool((Z * (np.linalg.inv(matrix) @ Z)).sum(axis=0).max() > FULL_LEVERAGE)


def solve_wide(operator: Operator, alphas: Floats) -> NormalSolution | None:
    """Solve in float64, with an alpha for each target, or return None if that falls short."""
    n = operator.features
    matrix, present = deflated(operator, row_products(operator))
    if (solved := _duals(operator, matrix, present, alphas)) is None:
        return None
    duals, least = solved
    error = EPSILON * (np.linalg.norm(matrix) + least) / least
    if error > PROMISE:
        return None
    non_unique = []
    if not alphas.all():
        rounding = (operator.sums.rounding()[:n] ** 2).sum()
        if least <= 4 * rounding or _has_unique_column(operator, matrix, present, least):
            return None
        non_unique = list(range(n))
    theta = np.empty((len(alphas), n + 1))
    _write_slopes(operator, duals, theta[:, 1:])
    for batch in operator.rows.target_batches(n):
        theta[batch] = operator.theta(theta[batch, 1:], batch)
    rank = len(matrix) - operator.centred
    return NormalSolution(theta, np.zeros(len(alphas)), rank, non_unique, error, 0.0)
