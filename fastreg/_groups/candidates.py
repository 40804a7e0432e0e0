"""One target, fitted on each of many candidates in turn, beside the same covariates.

Each candidate is projected on the covariates and the target's residual. That gives both what the
covariates leave of it and its product with that residual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.groupings import INACCURATE, UNDETERMINED, GroupResults
from fastreg._backends.projections import Basis, Facts, Projections
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._groups.fits import Fits
from fastreg._groups.making_fits import fits_of
from fastreg._groups.running import checked_settings
from fastreg._groups.saved_fits import CANDIDATES
from fastreg._groups.shared_design import (
    LEAST_SHARE,
    SharedDesign,
    epsilon_of,
    hard_runs,
    has_cancelled,
    is_in_reach,
    keys_of,
    project,
    refit_precisely,
    refuse_bad_columns,
    shared_design,
    usable_rows,
)
from fastreg._inputs.argument import Compressed
from fastreg._inputs.checks import check_alignment, to_argument, to_weights
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._progress import counting_bar


def _basis_with_residual(design: SharedDesign) -> Basis:
    """Return the basis, with the target's residual at unit length as its last column."""
    bread = design.bread
    basis = design.basis
    model = bread.score_model(0, True)
    blocks = design.rows.in_units(bread.sums.units).blocks()
    scores = np.concatenate(
        [bread.backend.score_rows(block, model, None)[1] for _, block in blocks]
    )
    residuals = scores / basis.roots
    q = np.column_stack([basis.q, residuals / np.linalg.norm(residuals)])
    return basis._replace(q=np.ascontiguousarray(q), to_theta=np.eye(q.shape[1]))


def _project_sparse(matrix: Any, basis: Basis, on_done: Callable[[int], None]) -> Projections:
    """Project the stored entries alone, with no shift."""
    count, columns = matrix.shape
    factors = np.zeros((count, basis.q.shape[1] + 1))
    factors[basis.rows] = np.column_stack([basis.q, basis.roots]) * basis.roots[:, None]
    products = np.zeros((columns, factors.shape[1]))
    step = max(thresholds.COPIED_COLUMN_VALUES * columns // max(matrix.nnz, 1), 1)
    for start in range(0, columns, step):
        block = matrix[:, start : start + step].astype(np.float64)
        products[start : start + step, :-1] = block.T @ factors[:, :-1]
        products[start : start + step, -1] = block.multiply(block).T @ factors[:, -1]
        on_done(block.shape[1])
    found = Projections.blank(columns, basis.q.shape[1])._replace(theta=products[:, :-1])
    facts = Facts(*found.facts.T)
    facts.squares[:] = products[:, -1]
    facts.rss[:] = facts.squares - (found.theta**2).sum(axis=1)
    facts.count[:] = len(basis.rows)
    facts.inflation[:] = 1
    return found


def _results(
    design: SharedDesign, found: Projections, epsilon: Floats
) -> tuple[GroupResults, Array]:
    """Return the fits, and whether the rounding of the stored values leaves each one sure."""
    bread = design.bread
    facts = Facts(*found.facts.T)
    product = found.theta[:, -1]
    own = facts.rss + product**2  # The squares that the covariates leave of the candidate.
    rss = bread.rss[0] * facts.rss / own
    df = bread.df_residual - 1
    sums = bread.centred_sums if bread.spans_constant else bread.sums
    results = GroupResults.blank(len(own), 1, True, False)
    results.theta[:, 0] = 0
    results.theta[:, 1] = product * np.sqrt(bread.rss[0]) / own
    results.statistics.std_error[:, 0] = 0
    results.statistics.std_error[:, 1] = np.sqrt(rss / df / own)
    results.statistics.r2[:] = 1 - rss / sums.squares[0, -1]
    results.statistics.residual_sd[:] = np.sqrt(rss / df)
    results.statistics.df[:] = df
    results.n_obs[:] = len(design.basis.rows)
    # A constant candidate has no slope, and leaves the fit of the covariates as it was.
    is_constant = facts.squares == 0
    alone = bread.rss[0]
    results.statistics.r2[is_constant] = 1 - alone / sums.squares[0, -1]
    results.statistics.residual_sd[is_constant] = np.sqrt(bread.residual_variance[0])
    results.status[:] = np.where(is_constant, UNDETERMINED, 0)
    about_zero = facts.squares + facts.shift**2 * bread.sums.weight[0]
    rounding = epsilon**2 * about_zero * (len(design.places) + 1)
    covariates = (bread.sums.rounding()[:-1] ** 2 / bread.sums.squares[0, :-1])[bread.basis]
    rounding += covariates.sum() * bread.inflation * facts.squares
    return results, (LEAST_SHARE * own > rounding) | is_constant


def fit_candidates(
    candidates: Any,
    y: Any,
    *,
    covariates: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Fit y on each candidate in turn, beside the same covariates.

    Parameters
    ----------
    candidates : array, frame or sparse matrix of shape (rows, candidates)
        Floats and 8-bit integers are read in place, and may be a memory map.
    y : array of shape (rows,)
        The target.
    covariates : array or frame of shape (rows, features), optional
        The features that every fit has.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    fit_intercept : bool, default True
        Whether to fit a constant.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    Fits
        It has a row for each candidate. `theta_` has one column, the candidate's slope.

    Examples
    --------
    >>> candidates = [[0, 1], [1, 1], [2, 0], [2, 2]]
    >>> fastreg.fit_candidates(candidates, [1, 3, 5, 5.5]).theta_.round(2).tolist()
    [[2.14], [0.25]]
    """
    columns = to_argument("candidates", candidates)
    count = columns.parts[0].shape[0]
    if not (count and columns.epsilon):
        raise ValueError("candidates must have some rows and some columns")
    X = Rows.featureless(count).X if covariates is None else to_argument("covariates", covariates)
    weights = None if sample_weight is None else to_weights(sample_weight, count)
    rows = Rows(X, to_argument("y", y), weights)
    check_alignment(Rows(columns, rows.y))
    check_alignment(rows)
    intercept, _, _ = checked_settings(fit_intercept, "raise", True, rows.features + 1)
    reader = rows.backend(backend, n_jobs)
    design = shared_design(rows, usable_rows(rows, False, reader), intercept, reader)

    size = len(columns.epsilon)
    with np.errstate(all="ignore"), counting_bar(progress, size, "fitting", "") as on_done:
        basis = _basis_with_residual(design)
        if isinstance(part := columns.parts[0], Compressed):
            found = _project_sparse(part.matrix, basis, on_done)  # type: ignore[attr-defined]
        else:
            found = project(columns, basis, reader, on_done)
        results, is_sure = _results(design, found, epsilon_of(columns))
    refuse_bad_columns(columns, Facts(*found.facts.T), len(basis.rows), False)
    is_sure &= is_in_reach(found, columns) & ~has_cancelled(Facts(*found.facts.T))
    is_sure &= design.bread.sums.units.are_plain and design.bread.df_residual > 1
    assert results.errors is not None
    for chosen, column in hard_runs(columns, ~is_sure, design):
        precise = refit_precisely(design.rows, column, True, intercept, reader)
        assert precise.errors is not None
        results.theta[chosen, 1] = precise.theta[:, -1]
        results.errors[chosen, 1:] = precise.errors[:, -4:]
        undetermined = np.where(np.isnan(precise.theta[:, -1]), UNDETERMINED, 0)
        results.status[chosen] = (precise.status & INACCURATE) | undetermined
    schema = Schema(1, 1, ("slope",), None, False, True)
    return fits_of(results, schema, False, keys_of(columns), ["candidate"], CANDIDATES)
