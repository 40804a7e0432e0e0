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
from fastreg._inference.covariance import Covariance, Meat, Reading
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.algebra import in_units, merge_any
from fastreg._moments.summing import Need, sum_rows
from fastreg._solvers.direct.pivoted import factorise

# The share of a variance that a bound on its rounding may reach. Real errors are far smaller.
TOLERANCE = 1e-8
# The same in double-double, where what lies beyond can only be flagged.
LAST_TOLERANCE = 1e-6
# Rows count as the fitted ones if their sums agree to this share.
AGREEMENT = 1e-7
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


@np.errstate(divide="ignore", invalid="ignore")
def errors_of(bread: Bread, target: int, vcov: Floats, known: Array, f: float, df: int) -> Errors:
    roots = np.where(
        known & ~np.isnan(bread.unit_variances()), np.sqrt(vcov.diagonal().clip(0)), np.nan
    )
    correlation = np.where(np.outer(roots, roots) == 0, 0, vcov / roots / roots[:, None])
    return Errors(bread.sums.units.like_theta_out(roots, target), correlation, f, df)


def _described(errors: Errors, meat: Meat, bread: Bread, is_clipped: bool) -> Errors:
    # The totals of G clusters or periods span only G − 1 directions.
    is_testable = len(bread.basis) + bread.fit_intercept - bread.spans_constant <= meat.df
    return errors._replace(
        f=errors.f if is_testable or meat.name.startswith(("HC", "Newey")) else np.nan,
        name=meat.name,
        detail=meat.detail,
        n_clusters=meat.n_clusters,
        is_clipped=is_clipped,
    )


def _clipped(white: Twofold, meat: Meat) -> Twofold | None:
    """Without its negative eigenvalues, if clusters of several ways have left it any."""
    if len(meat.n_clusters or ()) < 2 or not np.isfinite(white.hi).all():
        return None
    values, vectors = np.linalg.eigh(white.hi)
    if values[0] >= -NEGLIGIBLE_EIGENVALUE * abs(values).max():
        return None
    return Twofold.of((vectors * values.clip(0)) @ vectors.T)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def sandwich(bread: Bread, target: int, covariance: Covariance, reading: Reading) -> Errors:
    is_benign = bread.inflation < MAX_FLOAT_INFLATION
    if is_benign and (errors := _in_float64(bread, target, covariance, reading)):
        return errors
    read = partial(_sum_precisely, reading.schema, reading.backend)
    sums = reading.source.reduce(read, partial(merge_any, reading.backend))
    if sums is None or not _are_alike(sums, bread.centred_sums):
        raise ValueError("X, y and sample_weight are not the rows that the model was fitted on")
    precise = Bread(sums, bread.fit_intercept, bread.backend, bread.absorbed)
    return _precisely(precise, target, covariance, reading)


def _sum_precisely(schema: Schema, backend: Backend, rows: Rows) -> Sums | None:
    if not rows.count:
        return None
    schema.joined(Schema.of(rows), "the model")
    return sum_rows(rows, backend, Need.PRECISE)


def _are_alike(sums: Sums, fitted: Sums) -> bool:
    sums = in_units(sums, fitted.units)
    size = np.sqrt(abs(fitted.squares[0]))
    moved = (Twofold(sums.mean) - Twofold(fitted.mean)).hi * fitted.weight[0] ** 0.5
    return bool(
        sums.n_rows == fitted.n_rows
        and np.all(abs(moved) <= AGREEMENT * size + fitted.rounding())
        and np.all(abs(sums.squares[0] - fitted.squares[0]) <= AGREEMENT * size**2)
        and np.all(
            abs(sums.cross[0] - fitted.cross[0])
            <= AGREEMENT * np.outer(size, size[: sums.features])
        )
    )


def _residual_terms(bread: Bread, model: ScoreModel) -> float:
    """The weighted squares of the terms that cancel in the residuals."""
    squares = abs(bread.sums.squares[0]) + bread.sums.weight[0] * bread.mean.lo**2
    return float(model.combination[0, 1:] ** 2 @ squares)


def _in_float64(
    bread: Bread, target: int, covariance: Covariance, reading: Reading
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
    meat = covariance.meat(reading, model, bread.sums.units, bread.df_residual)
    white = to_white @ meat.matrix.hi @ to_white.T
    if clipped := _clipped(Twofold.of(white), meat):
        white = clipped.hi
    vcov = to_theta @ white @ to_theta.T
    unit = bread.unit_variances()
    cancelled = (abs(to_theta) @ abs(to_white) @ np.sqrt(abs(meat.matrix.hi.diagonal()))) ** 2
    blurred = FAST_ERROR * error * _residual_terms(bread, model) * unit
    if (
        meat.n_full
        or meat.n_rows != bread.sums.n_rows
        or not abs(meat.rss - bread.rss[target]) < AGREEMENT * meat.rss
        or not np.isfinite(vcov).all()
        or np.any(
            np.maximum(FAST_ERROR * cancelled, blurred / TOLERANCE)
            > TOLERANCE * abs(vcov.diagonal())
        )
    ):
        return None
    f = _wald(bread, bread.effects(target, False), Twofold.of(white), FAST_ERROR**0.5)
    errors = errors_of(bread, target, vcov, np.array(bread.df_residual > 0), f, meat.df)
    return _described(errors, meat, bread, bool(clipped))


def _precisely(bread: Bread, target: int, covariance: Covariance, reading: Reading) -> Errors:
    inner = bread.backend.inner
    error = PRECISE_ERROR * bread.inflation
    least_gap = min(error / LAST_TOLERANCE, LAST_TOLERANCE)
    model = bread.score_model(target, True)._replace(power=covariance.power, least_gap=least_gap)
    meat = covariance.meat(reading, model, bread.sums.units, bread.df_residual)
    if clipped := _clipped(meat.matrix, meat):
        meat = meat._replace(matrix=clipped)
    to_theta = bread.to_theta(True)
    vcov = inner(inner(to_theta, meat.matrix), to_theta).hi
    unit = bread.unit_variances()
    cancelled = (abs(to_theta.hi) @ np.sqrt(abs(meat.matrix.hi.diagonal()))) ** 2
    known = PRECISE_ERROR * cancelled <= LAST_TOLERANCE * abs(vcov.diagonal())
    # An error that is zero, to within the rounding of the data, is known too.
    known |= PRECISE_ERROR * cancelled <= EPSILON**2 * _residual_terms(bread, model) * unit
    f = _wald(bread, bread.effects(target, True), meat.matrix, PRECISE_ERROR**0.5)
    if meat.full is not None:
        # A full row's residual says nothing, so whatever it bears on has no error.
        influence = inner(to_theta, Twofold(meat.full).T).hi
        known &= (influence**2).sum(axis=1) <= (1e3 * error) ** 2 * unit
        f = np.nan
    if bread.df_residual <= 0:
        known = np.array(False)
        f = np.nan
    return _described(errors_of(bread, target, vcov, known, f, meat.df), meat, bread, bool(clipped))


def _wald(bread: Bread, effects: Twofold, white: Twofold, resolution: float) -> float:
    """`white` is the covariance in white coordinates, good to the square of `resolution`."""
    matrix = white[1:, 1:]
    inner = bread.backend.inner
    if bread.spans_constant and not bread.fit_intercept:
        constant = bread.whitener @ bread.centred_sums.mean[0, bread.basis]
        others = Twofold.of(np.linalg.svd(constant[None])[2][1:])
        matrix = inner(inner(others, matrix), others)
        effects = (others * effects).sum()
    size = len(effects.hi)
    roots = np.sqrt(abs(matrix.hi.diagonal()))
    if not (size and roots.all()):
        return np.nan
    values, vectors = np.linalg.eigh(matrix.hi / np.outer(roots, roots))
    if values[0] > FAST_ERROR / TOLERANCE:
        return float(((effects.hi / roots) @ vectors) ** 2 @ (1 / values) / size)
    stacked = Twofold(np.concatenate([matrix.parts, effects.parts[:, None]], 1))
    diagonal = Twofold.zeros(size + 1)
    diagonal[:size] = matrix[np.diag_indices(size)]
    factor = factorise(
        lambda j: stacked[:, j], diagonal, 100 * resolution * roots, size, bread.backend
    )
    return float(-factor.remainder[-1] / size) if factor.rank == size else np.nan
