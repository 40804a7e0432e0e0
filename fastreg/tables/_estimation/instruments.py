"""Two-stage least squares, as an ordinary fit of other rows.

With X̂ the first stage's fitted values and y* = y − (X − X̂)β, the fit of y* on X̂ has the
slopes β and the residuals y − Xβ. So every covariance applies to it as it stands.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.hypotheses import wald
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Floats
from fastreg._estimators.moments import read_moments, unpack
from fastreg._inference.bread import Bread
from fastreg._inference.sandwich import Errors
from fastreg._inputs.argument import Argument
from fastreg._inputs.parts import Parts
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.algebra import of_features
from fastreg._solvers.direct.normal import solve
from fastreg._solvers.predictor import Predictor, far_mean
from fastreg._solvers.residuals import predictions

# Staiger and Stock's rule of thumb.
WEAK_F = 10

# A fit's errors under the chosen covariance, for one target.
ErrorsOf = Callable[[Bread, int, Parts, Schema], Errors]


class Layout(NamedTuple):
    """The features are the endogenous columns, the exogenous ones, and then the instruments."""

    endogenous: int
    exogenous: int
    instruments: list[int]  # the places of those that are used


class SecondStage(NamedTuple):
    rows: Parts
    first_stage_f: Floats
    first_sums: Sums  # whose last column is y


def _chosen(argument: Argument, places: list[int], count: int) -> Argument:
    parts = [argument.column(j).parts[0] for j in places] or [np.empty((count, 0))]
    labels = tuple(argument.labels[j] for j in places) if argument.labels else None
    return Argument(argument.name, parts, [argument.epsilon[j] for j in places], 2, labels)


def _beside(first: Argument, second: Argument) -> Argument:
    parts = first.parts + second.parts * bool(second.epsilon)
    return Argument(
        first.name,
        parts,
        first.epsilon + second.epsilon,
        2,
        (*(first.labels or ()), *(second.labels or ())),
    )


def _first_stage_rows(layout: Layout, rows: Rows) -> Rows:
    m, k, instruments = layout
    assert rows.y is not None
    X = _chosen(rows.X, [*range(m, m + k), *instruments], rows.count)
    first = Rows(X, _beside(_chosen(rows.X, list(range(m)), rows.count), rows.y), rows.weights)
    first.labels = rows.labels
    return first


def _second_stage_rows(
    layout: Layout, predictor: Predictor, slopes: Floats, backend: Backend, first: Rows
) -> Rows:
    m, k, _ = layout
    assert first.y is not None
    fitted = np.empty((0, m))
    y = np.empty((0, 1))
    if first.count:
        fitted = predictions(Rows(first.X), predictor, backend)[:, :m]
        actual = np.hstack([np.asarray(part, np.float64) for part in first.y.parts])
        y = actual[:, m:] - np.einsum("ij,j->i", actual[:, :m] - fitted, slopes)[:, None]
    endogenous = _chosen(first.y, list(range(m)), first.count)
    endogenous = endogenous._replace(
        name="X", parts=[fitted], epsilon=[max(e, EPSILON) for e in endogenous.epsilon]
    )
    X = _beside(endogenous, _chosen(first.X, list(range(k)), first.count))
    rows = Rows(X, Argument("y", [y], [EPSILON], 1, (first.y.labels or ())[m:]), first.weights)
    rows.labels = first.labels
    return rows


def _independent(sums: Sums, exogenous: int, intercept: bool, backend: Backend) -> list[int]:
    """The instruments that add something to the exogenous columns and to those before them."""

    def rank(features: list[int]) -> int:
        return solve(of_features(sums, features), intercept, backend).rank if features else 0

    doubtful = solve(sums, intercept, backend).non_unique
    kept = list(range(exogenous))
    for j in range(exogenous, sums.features):
        if j not in doubtful or rank([*kept, j]) > rank(kept):
            kept.append(j)
    return kept[exogenous:]


def _endogenous_slopes(bread: Bread, layout: Layout) -> Floats:
    """Near enough: an error here only moves y* along X − X̂, which the second stage cannot see."""
    m, k, _ = layout
    sums = bread.sums
    n = bread.sums.features
    white = bread.whitener @ sums.cross[0][[*range(n, n + m), *range(k), n + m]][:, bread.basis].T
    sizes = np.linalg.norm(white[:, :-1], axis=0)
    sizes[sizes == 0] = 1
    slopes = np.linalg.lstsq(white[:, :-1] / sizes, white[:, -1], rcond=1e-14)[0] / sizes
    return np.ldexp(slopes[:m], sums.units.targets[m] - sums.units.targets[:m])


def _first_stage_f(bread: Bread, target: int, errors: Errors, count: int) -> float:
    coef = bread.solution.theta[target, -count:]
    std_error = errors.std_error[-count:]
    if not (std_error > 0).all():
        return np.inf if coef.any() and not np.isnan(std_error).any() else np.nan
    return wald(
        np.eye(count), np.zeros(count), coef, std_error, errors.correlation[-count:, -count:]
    )[0]


def second_stage(
    source: Parts,
    layout: Layout,
    intercept: bool,
    absorbed: int,
    errors_of: ErrorsOf,
    backend: Backend,
) -> SecondStage:
    m, k, offered = layout
    schema, sums = unpack(read_moments(source.map(partial(_first_stage_rows, layout)), backend))
    kept = _independent(sums, k, intercept, backend)
    if len(kept) < max((sums.differs() | (not absorbed))[-1 - m : -1].sum(), 1):
        raise ValueError(
            f"there are fewer instruments ({len(kept)}) than endogenous terms ({m}), "
            "once those are "
            "left out that the effects, the other terms or each other determine"
        )
    layout = Layout(m, k, [offered[j - k] for j in kept])
    features = [*range(k), *kept]
    schema = schema._replace(features=len(features), labels=tuple(map(schema.name, features)))
    first = source.map(partial(_first_stage_rows, layout))
    bread = Bread(of_features(sums, features), intercept, backend, absorbed)
    f = [_first_stage_f(bread, j, errors_of(bread, j, first, schema), len(kept)) for j in range(m)]
    predictor = Predictor.through(far_mean(bread.centred_sums), bread.solution.theta)
    stage = partial(
        _second_stage_rows, layout, predictor, _endogenous_slopes(bread, layout), backend
    )
    return SecondStage(first.map(stage), np.array(f), bread.sums)
