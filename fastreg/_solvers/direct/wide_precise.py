"""The wide problem in double-double, for dependent rows and columns in very different units."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.blocks import SPLIT
from fastreg._backends.problems import NormalSolution
from fastreg._backends.sums import PRECISE_ERROR, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import exponent_of
from fastreg._inputs.argument import Argument
from fastreg._inputs.conversion import to_split
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import about_origin, merge_all
from fastreg._solvers.direct.dependence import Analysis, analyse
from fastreg._solvers.direct.pivoted import solve_definite
from fastreg._solvers.direct.wide import as_sums, column_chunks
from fastreg._solvers.iterative.operator import Operator


def _centred(operator: Operator, argument: Argument, columns: slice) -> Twofold:
    """Return a row for each of the argument's columns, with no weights."""
    copy = Rows(argument, selection=operator.rows.selection).copy()
    values = copy.X.parts[0][0 : copy.count]
    values = values if values.dtype == SPLIT else to_split(values)
    exact = Twofold((values["hi"].T, values["lo"].T))
    weights = operator.rows.weight_vector()
    exact = exact - operator.mean[0, columns, None]
    if not operator.centred:
        return exact
    return exact - ((exact * weights).sum() / Twofold.of(weights).sum())[:, None]


def _chunks(operator: Operator) -> Iterator[tuple[slice, Twofold]]:
    for chosen, X in column_chunks(operator.rows):
        yield chosen, _centred(operator, X, chosen)


def row_products(operator: Operator, scale: Floats) -> Twofold:
    """Return the products of the centred rows, without weights and with scaled columns."""
    backend = operator.backend
    m = operator.rows.count
    parts: list[Sums] = []
    for chosen, columns in _chunks(operator):
        split = np.empty(columns.hi.shape, SPLIT)
        split["hi"], split["lo"] = columns.parts * scale[chosen, None]
        block = Rows(Argument("X", [split], [0.0] * m, 2)).whole()
        assert block is not None
        parts = [merge_all([*parts, backend.sums(block, m, np.zeros(m), True)[0]], backend)]
    return Twofold(about_origin(parts[0]).cross)


def _analyse_rows(
    operator: Operator, products: Twofold, rounding_bound: float, max_rank: int
) -> Analysis:
    """Return which rows depend on which, if each may have been moved by `rounding_bound`."""
    error = PRECISE_ERROR * abs(products.hi.diagonal()) + rounding_bound**2
    system = as_sums(products, Twofold.zeros(0, len(error)), error)
    return analyse(system, max_rank, operator.backend)


def _solve(operator: Operator, matrix: Twofold, right: Twofold) -> tuple[Twofold, float]:
    """Solve, with an estimate of the relative error."""
    size = len(matrix.hi)
    roots = np.sqrt(abs(matrix.hi.diagonal()))
    probe = Twofold.of(np.cos(np.arange(size) ** 2)[None] * roots)
    both = Twofold(np.concatenate([right.parts, probe.parts], axis=1))
    solved = solve_definite(matrix, both, operator.backend)
    is_singular = not solved.hi[-1].all()
    return solved[:-1], np.inf if is_singular else PRECISE_ERROR * size * np.linalg.norm(
        solved.hi[-1] * roots
    )


def _independent_rows(operator: Operator, Y: Twofold) -> tuple[Array, Twofold, list[int]]:
    """Return rows that span the others, their fitted values, and the columns that are not unique.

    The rank is judged on standardized columns, so that units cannot change it.
    """
    n = operator.features
    inner = operator.backend.inner
    weights = operator.rows.weight_vector()
    is_used = operator.sums.varies()[:n] if operator.centred else operator.squares[:n] > 0
    scale = np.ldexp(1.0 * is_used, -exponent_of(np.sqrt(operator.squares[:n])))
    present = np.flatnonzero(weights)
    rounding_bound = np.linalg.norm(operator.sums.rounding()[:n] * scale) / np.sqrt(operator.weight)
    products = row_products(operator, scale)[np.ix_(present, present)]
    analysis = _analyse_rows(operator, products, rounding_bound, len(present) - operator.centred)
    basis = present[analysis.basis]
    others = present[analysis.dependent]
    powers = analysis.scale
    R = analysis.factor.regressions(operator.backend)
    R = R.scaled(powers[analysis.dependent, None] - powers[analysis.basis])
    system = inner(R.T * weights[others], R.T) + np.diag(weights[basis])
    right = Y[:, basis] * weights[basis] + inner(Y[:, others] * weights[others], R.T)
    whitener = np.ldexp(analysis.factor.whitener(), -powers[analysis.basis])
    matrix = products[np.ix_(analysis.basis, analysis.basis)]
    is_unique = np.zeros(n, bool)
    for chosen, columns in _chunks(operator):
        Z = columns[:, basis] * scale[chosen, None]
        if len(near := np.flatnonzero(((Z.hi @ whitener.T) ** 2).sum(axis=1) > 0.99)):
            solved, error = _solve(operator, matrix, Z[near])
            gaps = (-(solved * Z[near]).sum() + 1.0).hi
            is_unique[chosen][near] = gaps <= error + rounding_bound**2 * (solved.hi**2).sum(axis=1)
    return (
        basis,
        solve_definite(system, right, operator.backend),
        np.flatnonzero(~is_unique).tolist(),
    )


def solve_wide_precisely(operator: Operator, alphas: Floats) -> NormalSolution:
    assert operator.rows.y is not None
    n = operator.features
    weights = operator.rows.weight_vector()
    Y = _centred(operator, operator.rows.y, slice(n, None))
    duals = Twofold.zeros(len(alphas), len(weights))
    is_used = operator.sums.varies()[:n] | (not operator.centred) | alphas.all()
    products = row_products(operator, is_used.astype(float))
    errors = [0.0]
    rank = n
    non_unique: list[int] = []
    for alpha in np.unique(alphas).tolist():
        targets = np.flatnonzero(alphas == alpha)
        if alpha:
            used = np.flatnonzero(weights)
            matrix = products[np.ix_(used, used)]
            right = Y[np.ix_(targets, used)]
            matrix[np.diag_indices(len(used))] += (
                Twofold.of(np.full(len(used), alpha)) / weights[used]
            )
        else:
            used, right, non_unique = _independent_rows(operator, Y[targets])
            matrix = products[np.ix_(used, used)]
            rank = len(used)
        if len(used):
            duals[np.ix_(targets, used)], error = _solve(operator, matrix, right)
            errors.append(error)
    slopes = np.zeros((len(alphas), n))
    for chosen, columns in _chunks(operator):
        slopes[:, chosen] = operator.backend.inner(duals, columns).hi * is_used[chosen]
    theta = operator.theta(slopes, slice(None))
    return NormalSolution(theta, np.zeros(len(alphas)), rank, non_unique, max(errors), 0.0)


def equivalent_features(operator: Operator) -> Floats:
    """Return at most m columns with the same products between rows, and so the same ridge fits."""
    products = row_products(operator, np.ones(operator.features))
    analysis = _analyse_rows(operator, products, 0, len(products.hi))
    factor = analysis.factor
    features = np.zeros((len(products.hi), max(analysis.factor.rank, 1)))
    features[factor.order, : factor.rank] = factor.lower.hi * np.sqrt(
        factor.remainder[: factor.rank]
    )
    return np.ldexp(features, analysis.scale[:, None])


def precise_wide_errors(operator: Operator, alphas: Floats) -> tuple[Floats, float]:
    """Return the mean of w e² for each alpha and target, and a bound on its relative error.

    With P the inverse of ZZᵀ + alpha/w, less its part along the intercept, e = (Py)ᵢ / Pᵢᵢ.
    """
    assert operator.rows.y is not None
    weights = operator.rows.weight_vector()
    used = np.flatnonzero(weights)
    m = len(used)
    diagonal = np.diag_indices(m)
    products = row_products(operator, np.ones(operator.features))[np.ix_(used, used)]
    if operator.centred:  # A constant changes no P, and lifts the direction that centring removed.
        products = products + np.full((m, m), products.hi.diagonal().mean() / m)
    Y = _centred(operator, operator.rows.y, slice(operator.features, None))[:, used]
    errors = np.empty((len(alphas), len(Y.hi)))
    worst = 0.0
    for k, alpha in enumerate(alphas.tolist()):
        matrix = products.copy()
        matrix[diagonal] += Twofold.of(np.full(m, alpha)) / weights[used]
        inverse, error = _solve(operator, matrix, Twofold.of(np.eye(m)))
        with np.errstate(divide="ignore", invalid="ignore"):
            if operator.centred:
                totals = inverse.sum()
                inverse = inverse - totals[:, None] * (totals / totals.sum())[None]
            left_out = operator.backend.inner(Y, inverse).hi / inverse[diagonal].hi
        errors[k] = np.nan_to_num(left_out**2 @ weights[used] / m, nan=np.inf, posinf=np.inf)
        worst = max(worst, error)
    return errors, worst
