"""Robust errors: in float64 where a bound on the rounding allows that, else in double-double."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._inference.bread import Bread
from fastreg._inference.covariance import Covariance, FittedRows, Meat, Origin
from fastreg._inference.same_rows import AGREEMENT, are_alike, require_same_rows
from fastreg._inference.satterthwaite import Satterthwaite
from fastreg._inference.unreplicated import NO_BEARING, Owners
from fastreg._inference.wald import Correlation, wald_statistic
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.algebra import merge_any
from fastreg._moments.summing import Need, sum_rows

# The share of a variance that a bound on its rounding may reach. Real errors are far smaller.
TOLERANCE = 1e-8
# The same in double-double, where what lies beyond can only be flagged.
LAST_TOLERANCE = 1e-6
# Beyond this variance inflation the float64 bounds seldom hold, so no read is spent on them.
MAX_FLOAT_INFLATION = 1e5
# As a share of the largest: a negative eigenvalue of this size is the rounding of a zero.
NEGLIGIBLE_EIGENVALUE = 1e-10


class Errors(NamedTuple):
    std_error: Floats  # of θ₀ and the slopes, in the caller's units
    correlation: Floats
    f: float  # that every fitted value is the same, or is zero if no constant is spanned
    df: int
    name: str = "classical"
    detail: str = ""
    n_clusters: list[int] | None = None
    is_clipped: bool = False
    factored: Correlation | None = None  # It is kept only if `correlation` would lose digits.
    spread: Floats | None = None  # The errors of one of the equally good fits, if there are many.
    # For each way of clustering: its meat in white coordinates, and its count of clusters.
    meats: tuple[tuple[Floats, int], ...] = ()
    one_way: tuple[int, ...] = ()  # These coefficients have the larger of their one-way errors.
    step: str = ""  # in time
    satterthwaite: Satterthwaite | None = None  # With it, each test has its own freedom.
    owners: Owners = ()  # They are given if finding the errors has shown them.


def _factored(bread: Bread, to_theta: Floats, white: Floats, roots: Floats) -> Correlation | None:
    farness = float(bread.white_mean @ bread.white_mean * bread.sums.weight[0])
    if max(bread.inflation, farness) < MAX_FLOAT_INFLATION:
        return None
    sizes = np.sqrt(abs(white.diagonal()))
    transform = np.nan_to_num(to_theta * sizes / roots[:, None], posinf=0, neginf=0)
    return Correlation(transform, np.nan_to_num(white / sizes / sizes[:, None], posinf=0, neginf=0))


@np.errstate(divide="ignore", invalid="ignore")
def errors_of(
    bread: Bread,
    target: int,
    to_theta: Floats,
    white: Floats,
    vcov: Floats,
    known: Array,
    f: float,
    df: int,
) -> Errors:
    """Return the errors for vcov = to_theta · white · to_thetaᵀ, with NaN for those not `known`."""
    is_unique = ~np.isnan(bread.unit_variances())
    known = known | (~is_unique & np.any(known))
    roots = np.where(known, np.sqrt(vcov.diagonal().clip(0)), np.nan)
    correlation = np.where(np.outer(roots, roots) == 0, 0, vcov / roots / roots[:, None])
    spread = bread.sums.units.like_theta_out(roots, target)
    factored = _factored(bread, to_theta, white, roots)
    std_error = np.where(is_unique, spread, np.nan)
    return Errors(std_error, correlation, f, df, factored=factored, spread=spread)


def _with_one_way_errors(errors: Errors, bread: Bread, target: int, white: Floats) -> Errors:
    """Where several ways give a negative variance, take the largest that any one of them gives."""
    to_theta = bread.to_theta(False).hi
    both, *singles = (
        ((to_theta @ meat) * to_theta).sum(axis=1)
        for meat in [white, *(m for m, _ in errors.meats)]
    )
    is_negative = (both < 0) & ~np.isnan(errors.std_error)
    if not is_negative.any() or errors.spread is None:
        return errors
    largest = bread.sums.units.like_theta_out(np.sqrt(np.max(singles, axis=0).clip(0)), target)
    spread = np.where(is_negative, largest, errors.spread)
    # Their covariances stay, unless that would put a correlation beyond 1.
    shrinking = np.where(is_negative, np.minimum(errors.spread / spread, 1), 1)
    correlation = errors.correlation * shrinking * shrinking[:, None]
    correlation[is_negative, is_negative] = 1
    return errors._replace(
        std_error=np.where(is_negative, largest, errors.std_error),
        spread=spread,
        correlation=correlation,
        factored=None,
        f=np.nan,
        one_way=tuple(np.flatnonzero(is_negative).tolist()),
    )


def _described(
    errors: Errors, meat: Meat, bread: Bread, target: int, whites: list[Floats], is_clipped: bool
) -> Errors:
    """`whites` are the meat and then its ways, in white coordinates and before any clipping."""
    slopes = len(bread.basis) + bread.fit_intercept - bread.spans_constant
    counts = meat.n_clusters or [meat.df + 1 if meat.is_of_totals else int(meat.n_rows)]
    errors = errors._replace(
        f=np.nan if meat.is_of_totals and slopes > meat.df else errors.f,
        name=meat.name,
        detail=meat.detail,
        n_clusters=meat.n_clusters,
        is_clipped=is_clipped,
        meats=tuple(zip(whites[1:] or whites, counts, strict=True)),
        step=meat.step,
    )
    return _with_one_way_errors(errors, bread, target, whites[0]) if is_clipped else errors


def _clipped(white: Twofold, meat: Meat) -> Twofold | None:
    """Return the meat without negative eigenvalues, or None if it has none."""
    if len(meat.n_clusters or ()) < 2 or not np.isfinite(white.hi).all():
        return None
    values, vectors = np.linalg.eigh(white.hi)
    if values[0] >= -NEGLIGIBLE_EIGENVALUE * abs(values).max():
        return None
    return Twofold.of((vectors * values.clip(0)) @ vectors.T)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def sandwich(bread: Bread, target: int, covariance: Covariance, fitted: FittedRows) -> Errors:
    is_benign = bread.inflation < MAX_FLOAT_INFLATION and bread.error < TOLERANCE
    if is_benign and (errors := _in_float64(bread, target, covariance, fitted)):
        return errors
    read = partial(_sum_precisely, fitted.schema, fitted.backend)
    sums = fitted.source.reduce(read, partial(merge_any, fitted.backend))
    require_same_rows(sums and are_alike(sums, bread.centred_sums))
    precise = Bread(sums, bread.fit_intercept, bread.backend, bread.freedom)
    return _precisely(precise, target, covariance, fitted)


def _sum_precisely(schema: Schema, backend: Backend, rows: Rows) -> Sums | None:
    if not rows.count:
        return None
    schema.joined(Schema.of(rows), "the model")
    return sum_rows(rows, backend, Need.PRECISE)


def _residual_terms(bread: Bread, model: ScoreModel) -> float:
    """Return the weighted squares of the terms that cancel in the residuals."""
    squares = abs(bread.sums.squares[0]) + bread.sums.weight[0] * bread.mean.lo**2
    return float(model.combination[0, 1:] ** 2 @ squares)


def _on_origin(model: ScoreModel, origin: Origin) -> tuple[ScoreModel, Floats]:
    """Return a model of the same residuals, and what makes the regressors from its own."""
    mixing = np.zeros(np.add(origin.factors.shape, 1))
    mixing[0, 0] = 1
    mixing[1:, 1:] = origin.factors
    mixing[1:, 0] = -origin.factors @ origin.mean.lo
    combination = Twofold.of(model.combination[0, 1:] @ mixing[1:])
    regressors = np.flatnonzero(mixing[model.regressors].any(axis=0))
    own = ScoreModel(origin.mean.hi.copy(), combination.parts, regressors, None)
    return own, mixing[np.ix_(model.regressors, regressors)]


def _in_float64(
    bread: Bread, target: int, covariance: Covariance, fitted: FittedRows
) -> Errors | None:
    model = bread.score_model(target, False)
    error = FAST_ERROR * bread.inflation
    assert model.whitener is not None
    to_white = model.whitener[0]
    to_theta = bread.to_theta(False).hi
    if covariance.power:
        model = model._replace(power=covariance.power, least_gap=error / TOLERANCE)
        to_white = np.eye(len(to_white))
    else:  # Whitening the sums is cheaper than whitening each row.
        model = model._replace(whitener=None)
    terms = _residual_terms(bread, model)
    units = bread.sums.units
    origin = None if covariance.power else fitted.origin
    if origin:
        model, mixing = _on_origin(model, origin)
        to_white = to_white.copy()
        to_white[1:, 0] = 0  # The mixing has taken out the whole of the means.
        fitted = FittedRows(origin.source, fitted.backend, origin.schema)
        units = origin.units
        terms = max(terms, float(model.combination[0, 1:] ** 2 @ origin.squares))
    meat = covariance.meat(fitted, model, units, bread.df_residual)
    matrices = [each.hi for each in (meat.matrix, *meat.ways)]
    sizes = np.sqrt(abs(matrices[0].diagonal()))
    if origin:
        sizes = abs(mixing) @ sizes
        matrices = [mixing @ each @ mixing.T for each in matrices]
    whites = [to_white @ each @ to_white.T for each in matrices]
    white = whites[0]
    if clipped := _clipped(Twofold.of(white), meat):
        white = clipped.hi
    vcov = to_theta @ white @ to_theta.T
    unit = bread.unit_variances()
    cancelled = (abs(to_theta) @ abs(to_white) @ sizes) ** 2
    residual_rounding = FAST_ERROR * error * terms * unit
    if (
        meat.n_full
        or meat.n_rows != bread.sums.n_rows
        or not abs(meat.rss - bread.rss[target]) < AGREEMENT * meat.rss
        or not np.isfinite(vcov).all()
        or np.any(
            np.maximum(FAST_ERROR * cancelled, residual_rounding / TOLERANCE)
            > TOLERANCE * abs(vcov.diagonal())
        )
    ):
        return None
    f = overall_f(bread, bread.white_slopes(target, False), Twofold.of(white), FAST_ERROR**0.5)
    errors = errors_of(
        bread, target, to_theta, white, vcov, np.array(bread.df_residual > 0), f, meat.df
    )
    return _described(errors, meat, bread, target, whites, bool(clipped))


def _precisely(bread: Bread, target: int, covariance: Covariance, fitted: FittedRows) -> Errors:
    inner = bread.backend.inner
    error = PRECISE_ERROR * bread.inflation
    least_gap = min(error / LAST_TOLERANCE, LAST_TOLERANCE)
    model = bread.score_model(target, True)._replace(power=covariance.power, least_gap=least_gap)
    meat = covariance.meat(fitted, model, bread.sums.units, bread.df_residual)
    whites = [each.hi for each in (meat.matrix, *meat.ways)]
    if clipped := _clipped(meat.matrix, meat):
        meat = meat._replace(matrix=clipped)
    to_theta = bread.to_theta(True)
    vcov = inner(inner(to_theta, meat.matrix), to_theta).hi
    unit = bread.unit_variances()
    cancelled = (abs(to_theta.hi) @ np.sqrt(abs(meat.matrix.hi.diagonal()))) ** 2
    known = PRECISE_ERROR * cancelled <= LAST_TOLERANCE * abs(vcov.diagonal())
    # An error that is zero, to within the rounding of the data, is known too.
    known |= PRECISE_ERROR * cancelled <= EPSILON**2 * _residual_terms(bread, model) * unit
    f = overall_f(bread, bread.white_slopes(target, True), meat.matrix, PRECISE_ERROR**0.5)
    if meat.full is not None:
        # A full row's residual says nothing, so whatever it bears on has no error.
        influence = inner(to_theta, Twofold(meat.full).T).hi
        rounding = NO_BEARING if bread.freedom.absorbed else 1e3 * error
        known &= (influence**2).sum(axis=1) <= rounding**2 * unit
        f = np.nan
    if bread.df_residual <= 0:
        known = np.array(False)
        f = np.nan
    errors = errors_of(bread, target, to_theta.hi, meat.matrix.hi, vcov, known, f, meat.df)
    return _described(errors, meat, bread, target, whites, bool(clipped))


def overall_f(bread: Bread, white_slopes: Twofold, white: Twofold, resolution: float) -> float:
    """Return the F of all the slopes. `white` is their covariance in white coordinates."""
    matrix = white[1:, 1:]
    inner = bread.backend.inner
    if bread.spans_constant and not bread.fit_intercept:
        constant = bread.whitener @ bread.centred_sums.mean[0, bread.basis]
        others = Twofold.of(np.linalg.svd(constant[None])[2][1:])
        matrix = inner(inner(others, matrix), others)
        white_slopes = (others * white_slopes).sum()
    return wald_statistic(white_slopes, matrix, resolution, bread.backend)
