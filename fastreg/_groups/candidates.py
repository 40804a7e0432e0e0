"""One target, fitted on each of many candidates in turn, beside the same covariates.

Each candidate is projected on the covariates and the target's residual. That gives both what the
covariates leave of it and its product with that residual.
"""

from collections.abc import Callable
from functools import partial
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
    count_columns,
    epsilon_of,
    fit_in_blocks,
    hard_runs,
    has_cancelled,
    is_in_reach,
    project,
    refit_precisely,
    refuse_bad_columns,
    shared_design,
    usable_rows,
)
from fastreg._inputs.argument import Argument, Compressed
from fastreg._inputs.checks import as_droppable, check_alignment, to_argument, to_weights
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.stored_arrays import blocks_of_columns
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


def _total_squares(design: SharedDesign, columns: Argument, facts: Facts) -> Floats:
    """Return the target's squares in each candidate's own rows, about any constant."""
    bread = design.bread
    sums = bread.centred_sums if bread.spans_constant else bread.sums
    total = np.full(len(facts.count), sums.squares[0, -1])
    if (facts.count < len(design.basis.rows)).any():
        rows = design.rows.without_features()
        alone = shared_design(rows, np.arange(rows.count), bread.spans_constant, bread.backend)
        basis = _basis_with_residual(alone)._replace(rows=design.basis.rows)
        total /= project(columns, basis, bread.backend, lambda _: None).variances[0, :, -1]
    return total


def _results(
    design: SharedDesign, found: Projections, total: Floats, epsilon: Floats
) -> tuple[GroupResults, Array]:
    """Return the fits, and whether the rounding of the stored values leaves each one sure."""
    bread = design.bread
    facts = Facts(*found.facts.T)
    # The share of the target's residual squares that the covariates leave in the candidate's rows.
    share = np.where(facts.count < len(design.basis.rows), 1 / found.variances[0, :, -1], 1)
    product = found.theta[:, -1] * share
    own = facts.rss + product**2 / share  # The squares that the covariates leave of the candidate.
    # A constant candidate has no slope, and leaves the fit of the covariates as it was.
    is_constant = facts.squares == 0
    rss = bread.rss[0] * share * np.where(is_constant, 1, facts.rss / own)
    df = facts.count - len(design.places) - 1
    results = GroupResults.blank(len(own), 1, True, False)
    results.theta[:, 0] = 0
    results.theta[:, 1] = product * np.sqrt(bread.rss[0]) / own
    statistics = results.statistics
    statistics.std_error[:, 0] = 0
    statistics.std_error[:, 1] = np.where(is_constant, np.nan, np.sqrt(rss / df / own))
    statistics.r2[:] = 1 - rss / total
    statistics.residual_sd[:] = np.sqrt(rss / (df + is_constant))
    statistics.df[:] = df
    results.n_obs[:] = facts.count
    results.status[:] = np.where(is_constant, UNDETERMINED, 0)
    about_zero = facts.squares + facts.shift**2 * bread.sums.weight[0]
    rounding = epsilon**2 * about_zero * (len(design.places) + 1)
    covariates = (bread.sums.rounding()[:-1] ** 2 / bread.sums.squares[0, :-1])[bread.basis]
    rounding += covariates.sum() * bread.inflation * facts.squares
    return results, ((LEAST_SHARE * own > rounding) | is_constant) & (df > 0)


def _fit_block(
    given: Rows,
    design: SharedDesign,
    basis: Basis,
    drops: bool,
    on_done: Callable[[int], None],
    columns: Argument,
) -> GroupResults:
    if not columns.epsilon:
        raise ValueError("candidates must have some rows and some columns")
    check_alignment(Rows(columns, given.y))
    check_alignment(Rows(given.X, columns, given.weights))
    bread = design.bread
    with np.errstate(all="ignore"):
        if isinstance(part := columns.parts[0], Compressed):
            found = _project_sparse(part.matrix, basis, on_done)  # type: ignore[attr-defined]
        else:
            found = project(columns, basis, bread.backend, on_done)
        facts = Facts(*found.facts.T)
        refuse_bad_columns(columns, facts, len(basis.rows), drops)
        total = _total_squares(design, columns, facts)
        results, is_sure = _results(design, found, total, epsilon_of(columns))
    is_sure &= is_in_reach(found, columns) & ~has_cancelled(facts) & bread.sums.units.are_plain
    for chosen, column in hard_runs(columns, ~is_sure, design):
        precise = refit_precisely(design.rows, column, True, bread.fit_intercept, bread.backend)
        results.theta[chosen, 1] = precise.theta[:, -1]
        results.n_obs[chosen] = precise.n_obs
        results.statistics.std_error[chosen, 1] = precise.statistics.std_error[:, -1]
        for out, values in zip(results.statistics[1:], precise.statistics[1:], strict=True):
            out[chosen] = values
        undetermined = np.where(np.isnan(precise.theta[:, -1]), UNDETERMINED, 0)
        results.status[chosen] = (precise.status & INACCURATE) | undetermined
    return results


def fit_candidates(
    candidates: Any,
    y: Any,
    *,
    covariates: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Fit y on each candidate in turn, beside the same covariates.

    Parameters
    ----------
    candidates : array, frame or sparse matrix of shape (rows, candidates)
        Floats and 8-bit integers are read in place, and may be a memory map. An h5py or zarr
        array is read in blocks.
    y : array of shape (rows,)
        The target.
    covariates : array or frame of shape (rows, features), optional
        The features that every fit has.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    fit_intercept : bool, default True
        Whether to fit a constant.
    missing : {"raise", "drop"}, default "raise"
        With "drop", each candidate is fitted on its own complete rows.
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
    candidates, y, covariates, sample_weight = as_droppable(
        missing, candidates, y, covariates, sample_weight
    )
    target = to_argument("y", y)
    count = target.parts[0].shape[0]
    if not count:
        raise ValueError("candidates must have some rows and some columns")
    X = Rows.featureless(count).X if covariates is None else to_argument("covariates", covariates)
    weights = None if sample_weight is None else to_weights(sample_weight, count)
    rows = Rows(X, target, weights)
    check_alignment(rows)
    intercept, drops, _ = checked_settings(fit_intercept, missing, True, rows.features + 1)
    reader = rows.backend(backend, n_jobs)
    design = shared_design(rows, usable_rows(rows, drops, reader), intercept, reader)
    with np.errstate(all="ignore"):
        basis = _basis_with_residual(design)
    with counting_bar(progress, count_columns(candidates), "fitting", "") as on_done:
        fit = partial(_fit_block, rows, design, basis, drops, on_done)
        results, keys = fit_in_blocks(blocks_of_columns("candidates", candidates), fit)
    schema = Schema(1, 1, ("slope",), None, False, True)
    return fits_of(results, schema, False, keys, ["candidate"], CANDIDATES)
