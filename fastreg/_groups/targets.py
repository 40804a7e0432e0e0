"""One design, and a fit for each of many targets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.groupings import UNDETERMINED, GroupResults
from fastreg._backends.projections import FULL_GAP, Basis, Facts, Projections
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, PROMISE
from fastreg._base import options, thresholds
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._groups.fits import Fits
from fastreg._groups.grouped_sums import DROP_OR_FILL
from fastreg._groups.making_fits import fits_of
from fastreg._groups.running import checked_settings
from fastreg._groups.saved_fits import TARGETS
from fastreg._groups.shared_design import (
    SharedDesign,
    centred_squares,
    count_columns,
    exact_columns,
    fit_in_blocks,
    hard_runs,
    has_cancelled,
    is_in_reach,
    project,
    refit_precisely,
    refuse_bad_columns,
    residuals_of_columns,
    shared_design,
    usable_rows,
)
from fastreg._inference.bread import Bread
from fastreg._inference.covariance import Heteroscedastic
from fastreg._inference.error_choice import ErrorChoice, choose_errors
from fastreg._inference.system import System
from fastreg._inference.unreplicated import lost_directions, owners_of
from fastreg._inputs.argument import Argument, Compressed
from fastreg._inputs.arrays import from_array
from fastreg._inputs.checks import (
    as_droppable,
    check_alignment,
    to_features,
    to_weights,
)
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.labels import decode_labels, refuse_missing
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.stored_arrays import blocks_of_columns
from fastreg._levels.levels import Levels
from fastreg._moments.summing import Need, sum_rows
from fastreg._progress import counting_bar

# A robust variance under this share of the classical one may be rounding.
LEAST_VARIANCE = 1e-10
MOST_LEVERAGE = 1 - 1e-5
# A mean this many standard deviations from zero would cost predictions their ninth digit.
FAR_MEAN = 1e6
# Exact residuals serve if the terms are within so many times the target, or the residuals.
MOST_TERMS = 1e3
RESOLVED = 1e12


def _with_scores(basis: Basis, cov: str, clusters: Levels | None) -> Basis:
    if cov == "classical":
        return basis
    influence = basis.q @ basis.to_theta.T
    if clusters is not None:
        is_last = np.append(clusters.codes[1:] != clusters.codes[:-1], True)
        return basis._replace(power=0, is_last=is_last.view(np.uint8), influence=influence)
    power = Heteroscedastic(cov).power
    gaps = _gaps(basis)[:, None]
    gaps[gaps <= FULL_GAP] = np.inf
    return basis._replace(power=power, influence=influence**2 / gaps**power)


def _gaps(basis: Basis) -> Floats:
    """Return one less each row's leverage."""
    return 1 - np.einsum("ij,ij->i", basis.q, basis.q)


def _is_unreplicated(basis: Basis, clusters: Levels | None) -> Array:
    """Return whether each coefficient rests on one row or cluster, whose residuals show nothing."""
    codes = np.arange(len(basis.q)) if clusters is None else clusters.codes
    owners = owners_of(basis.to_theta, lost_directions(basis.q, codes))
    return np.array(list(map(bool, owners)) or [False] * len(basis.to_theta))


def _project_targets(
    design: SharedDesign, Y: Argument, basis: Basis, on_done: Callable[[int], None]
) -> tuple[Projections, Array]:
    """Return the projections, and whether each keeps its digits.

    The residuals of a near-perfect fit are taken exactly, and projected in their turn.
    """
    backend = design.bread.backend
    found = project(Y, basis, backend, on_done)
    facts = Facts(*found.facts.T)
    is_sure = is_in_reach(found, Y) & design.bread.sums.units.are_plain
    cancelled = np.flatnonzero(is_sure & has_cancelled(facts))
    sums = design.bread.sums
    centre = sums.mean[0, :-1] * basis.has_constant
    on_residuals = basis._replace(rows=np.arange(len(basis.rows)))
    step = max(thresholds.TARGET_BATCH_VALUES // len(basis.rows), design.rows.features + 16)
    for start in range(0, len(cancelled), step):
        chosen = cancelled[start : start + step]
        theta = found.theta[chosen]
        theta[:, 0] += facts.shift[chosen]
        if basis.has_constant:  # About the means, no large terms cancel.
            theta[:, 0] = facts.shift[chosen] + facts.constant[chosen] / sums.weight[0] ** 0.5
        columns = as_floats(exact_columns(Y, chosen)).take(basis.rows, axis=0)
        residuals, terms = residuals_of_columns(design, columns, theta, centre)
        again = backend.project_columns(residuals, on_residuals)
        left = Facts(*again.facts.T)
        own_size = abs(facts.shift[chosen]) + np.sqrt(facts.squares[chosen] / sums.weight[0])
        resolved = np.maximum(MOST_TERMS * own_size, RESOLVED * np.sqrt(left.rss / sums.weight[0]))
        is_sure[chosen] = ~has_cancelled(left) & (terms <= resolved)
        found.variances[:, chosen] = again.variances
        facts.rss[chosen] = left.rss
        theta[:, 0] += left.shift - facts.shift[chosen]
        theta[:, 0] -= (Twofold.of(theta) * np.append(0, centre)[design.places]).sum().hi
        found.theta[chosen] = theta + again.theta
    return found, is_sure


def _keeps_the_promise(design: SharedDesign, found: Projections) -> Array:
    """Return whether the way back from the basis leaves each target's slopes their digits."""
    bread = design.bread
    facts = Facts(*found.facts.T)
    error = FAST_ERROR * bread.inflation**0.5 * facts.inflation * np.sqrt(facts.squares)
    if not (is_kept := error <= PROMISE * np.sqrt(facts.squares)).all():
        sizes = np.append(0, np.sqrt(abs(bread.sums.squares[0, :-1])))[design.places]
        is_kept |= error <= PROMISE * abs(found.theta * sizes).max(axis=1)
    return is_kept


def _robust_variances(
    found: Projections, cov: str, clusters: Levels | None, df: Floats
) -> tuple[Floats, Floats]:
    """Return the variances with their small-sample factor, and the freedom of their tests."""
    facts = Facts(*found.facts.T)
    if clusters is None:
        factor = facts.count / df if cov == "HC1" else np.ones(len(df))
        return found.variances[1] * factor[:, None], df
    groups = np.where(facts.clusters > 0, facts.clusters, clusters.size)
    factor = groups / (groups - 1) * (facts.count - 1) / df
    return found.variances[1] * factor[:, None], groups - 1


def _results(
    design: SharedDesign, found: Projections, cov: str, clusters: Levels | None
) -> tuple[GroupResults, Array]:
    """Return the fits, and whether each one's errors are sure."""
    bread = design.bread
    facts = Facts(*found.facts.T)
    df = facts.count - len(design.places)
    variance = facts.rss / df
    variances = found.variances[0] * variance[:, None]
    is_sure = df > 0
    if cov != "classical":
        classical = variances
        variances, df = _robust_variances(found, cov, clusters, df)
        is_borne = _is_unreplicated(design.basis, clusters)
        is_sure &= (variances >= LEAST_VARIANCE * classical)[:, ~is_borne].all(axis=1) & (df > 0)
        is_sure &= facts.leverage < MOST_LEVERAGE
        if cov in ("HC2", "HC3"):
            gaps = _gaps(design.basis)
            is_sure &= not ((gaps > FULL_GAP) & (gaps < 1 - MOST_LEVERAGE)).any()
        variances[:, is_borne] = np.nan
    total = facts.squares
    if bread.spans_constant:
        total = centred_squares(facts)
    results = GroupResults.blank(len(df), design.rows.features, True, False)
    is_run = (np.diff(design.places) == 1).all()
    places = slice(design.places[0], design.places[-1] + 1) if is_run else design.places
    if design.places[0] or not is_run:
        results.theta[:, 0] = 0
        results.statistics.std_error[:, 0] = 0
    results.theta[:, places] = found.theta
    results.statistics.std_error[:, places] = np.sqrt(variances, out=variances)
    results.theta[:, 0] += facts.shift
    results.statistics.r2[:] = 1 - facts.rss / total
    results.statistics.residual_sd[:] = np.sqrt(variance)
    results.statistics.df[:] = df
    results.n_obs[:] = facts.count
    unknown = np.flatnonzero(np.isnan(bread.unit_variances()))
    results.theta[:, unknown] = np.nan
    results.statistics.std_error[:, unknown] = np.nan
    results.status[:] = UNDETERMINED if len(unknown) else 0
    return results, is_sure


@np.errstate(all="ignore")
def _centres(design: SharedDesign, found: Projections, theta: Floats) -> Floats:
    """Return each target's fitted value at the features' rounded means, and then those means."""
    sums = design.bread.sums
    mean = sums.units.columns_out(sums.mean)[:, :-1]
    facts = Facts(*found.facts.T)
    centres = np.tile(np.append(0, mean[0]), (len(theta), 1))
    centres[:, 0] = facts.shift + facts.constant / sums.weight[0] ** 0.5 - theta[:, 1:] @ mean[1]
    return centres


def _single_errors(
    rows: Rows, intercept: bool, cov: str, clusters: Levels | None, backend: Backend
) -> tuple[Floats, float]:
    """Return the robust errors of one hard target, and their freedom."""
    kept = usable_rows(rows, True, backend)
    labels = Labels(clusters=() if clusters is None else (clusters.take(kept),))
    if clusters is not None and labels.clusters[0].size < 2:
        return np.full(rows.features + 1, np.nan), 0
    rows = Rows(*rows.select(kept).copy().arguments, labels=labels)
    bread = Bread(sum_rows(rows, backend, Need.PRECISE), intercept, backend)
    system = System(bread, Schema.of(rows), 0, ErrorChoice(cov, None, labels), rows)
    is_lone = np.array(list(map(bool, system.owners)) or False)
    return np.where(is_lone, np.nan, system.errors.std_error), system.errors.df


def _mend_errors(
    results: GroupResults,
    hard: Array,
    design: SharedDesign,
    Y: Argument,
    cov: str,
    clusters: Levels | None,
) -> None:
    bread = design.bread
    for j in hard[np.isfinite(results.statistics.residual_sd[hard])]:
        column = exact_columns(Y, np.array([j]))[design.basis.rows]
        y = Argument("Y", [column], [Y.epsilon[j]], 1)
        rows = Rows(design.rows.X, y, design.rows.weights)
        results.statistics.std_error[j], results.statistics.df[j] = _single_errors(
            rows, bread.fit_intercept, cov, clusters, bread.backend
        )


def _rows_and_clusters(
    rows: Rows, cluster: Any, drops: bool, backend: Backend
) -> tuple[Array, Levels | None]:
    """Return the rows that count, with those of each cluster together, and their clusters."""
    kept = usable_rows(rows, drops, backend)
    if cluster is None:
        return kept, None
    levels, *others = decode_labels("cluster", cluster, rows, backend)[0]
    if others:
        raise ValueError(f"fit_targets takes one column of clusters, not {len(others) + 1}")
    if not drops:
        refuse_missing("cluster", levels, DROP_OR_FILL)
    kept = kept[levels.codes[kept] >= 0]
    kept = kept[backend.order_by_code(levels.codes[kept], levels.size, None)[0]]
    codes = levels.codes[kept]
    codes = np.cumsum(np.diff(codes, prepend=codes[:1]) > 0, dtype=np.int32)
    if not codes.any():
        raise ValueError("every row is in one cluster; errors need at least two")
    return kept, Levels.numbered(codes, int(codes[-1]) + 1)


def _fit_block(
    given: Rows,
    design: SharedDesign,
    basis: Basis,
    cov: str,
    clusters: Levels | None,
    drops: bool,
    on_done: Callable[[int], None],
    Y: Argument,
) -> GroupResults:
    check_alignment(Rows(given.X, Y, given.weights))
    if isinstance(Y.parts[0], Compressed):
        raise TypeError("Y is sparse, but fit_targets needs it dense; try Y.toarray()")
    if not Y.epsilon:
        raise ValueError("Y has no columns")
    bread = design.bread
    count = len(basis.rows)
    with np.errstate(all="ignore"):
        found, keeps_digits = _project_targets(design, Y, basis, on_done)
        keeps_digits &= _keeps_the_promise(design, found)
        results, is_sure = _results(design, found, cov, clusters)
    refuse_bad_columns(Y, Facts(*found.facts.T), count, drops)
    is_hard = ~(is_sure & keeps_digits)
    sums = bread.sums
    if (abs(sums.mean[0]) > FAR_MEAN * sums.spread())[:-1][bread.basis].any():
        results = results._replace(centres=_centres(design, found, results.theta))
        is_hard |= Facts(*found.facts.T).count < count  # Its own means are not those.
    for chosen, column in hard_runs(Y, is_hard, design):
        precise = refit_precisely(design.rows, column, False, bread.fit_intercept, bread.backend)
        for out, values in zip(results[:4], precise[:4], strict=True):
            out[chosen] = values  # type: ignore[index]
        if results.centres is not None and precise.centres is not None:
            moves = (results.centres[chosen, 1:] - precise.centres[:, 1:]) * precise.theta[:, 1:]
            results.centres[chosen, 0] = precise.centres[:, 0] + moves.sum(axis=1)
    if cov != "classical":
        _mend_errors(results, np.flatnonzero(is_hard), design, Y, cov, clusters)
    return results


def fit_targets(
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    cov: str | None = None,
    cluster: Any = None,
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Fit each column of Y on the same features, with standard errors.

    Parameters
    ----------
    X : array or frame of shape (rows, features)
        The design that all the fits share.
    Y : array or frame of shape (rows, targets)
        It is read in place, and may be a memory map. An h5py or zarr array is read in blocks.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    fit_intercept : bool, default True
        Whether to fit a constant.
    missing : {"raise", "drop"}, default "raise"
        With "drop", a row is left out only of the targets that lack it.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}, default "classical"
        The kind of standard errors.
    cluster : array of shape (rows,), optional
        Each row's cluster. Giving it chooses clustered errors.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    Fits
        It has a row for each target, whose name or place is in `groups`.

    Examples
    --------
    >>> Y = [[1, 9], [3, 7], [5, 6], [7.5, 2]]
    >>> fastreg.fit_targets([0, 1, 2, 3], Y).coef_.round(2).tolist()
    [[2.15], [-2.2]]
    """
    X, Y, sample_weight = as_droppable(missing, X, Y, sample_weight)
    features = to_features(X)
    count = features.parts[0].shape[0]
    weights = None if sample_weight is None else to_weights(sample_weight, count)
    rows = Rows(features, from_array("Y", np.zeros(count, np.int8)), weights)
    check_alignment(rows)
    intercept, drops, _ = checked_settings(fit_intercept, missing, True, rows.features)
    clustering = [] if cluster is None else [cluster]
    cov = choose_errors(cov, clustering, None, None, None).cov
    options.choice("cov", cov, ("classical", "HC0", "HC1", "HC2", "HC3", "cluster"))
    reader = rows.backend(backend, n_jobs)

    kept, clusters = _rows_and_clusters(rows, cluster, drops, reader)
    design = shared_design(rows, kept, intercept, reader)
    if not len(design.places):
        raise ValueError("X has no column that is not all zero, and there is no intercept")
    with np.errstate(all="ignore"):
        basis = _with_scores(design.basis, cov, clusters)
    with counting_bar(progress, count_columns(Y), "fitting", "") as on_done:
        fit = partial(_fit_block, rows, design, basis, cov, clusters, drops, on_done)
        results, keys = fit_in_blocks(blocks_of_columns("Y", Y), fit)
    return fits_of(results, Schema.of(rows), intercept, keys, ["target"], TARGETS)
