"""Two-stage least squares, as an ordinary fit of other columns.

With X̂ the first stage's fitted values and y* = y − (X − X̂)β, the fit of y* on X̂ has the
slopes β and the residuals y − Xβ. So every covariance applies to it as it stands. Both are linear
in the given columns, so their sums follow from those of the columns, in double-double.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._backends.lazy_columns import Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._inference.bread import Bread, Freedom
from fastreg._inference.covariance import Origin
from fastreg._inference.instrument_checks import (
    Roles,
    Stages,
    checks_of,
    endogeneity,
    overidentification,
)
from fastreg._inference.system import System
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, of_columns, of_features
from fastreg._moments.combining import Combinations, combined_columns, with_combinations
from fastreg._moments.refining import has_rough_residuals
from fastreg._moments.summing import Need, sum_source
from fastreg._solvers.direct.normal import solve

# Staiger and Stock's rule of thumb.
WEAK_F = 10
# X̂ and y* are written in float64 if its rounding is under this share of their own parts.
FLOAT_ROUNDING = 1e-11


def _chosen(argument: Argument, places: list[int], count: int) -> Argument:
    parts = [argument.column(j).parts[0] for j in places] or [np.empty((count, 0))]
    labels = tuple(argument.labels[j] for j in places) if argument.labels else None
    return Argument(argument.name, parts, [argument.epsilon[j] for j in places], 2, labels)


def _beside(first: Argument, second: Argument) -> Argument:
    if not second.epsilon:
        return first
    labels = (*(first.labels or ()), *(second.labels or ()))
    return Argument(
        first.name, first.parts + second.parts, first.epsilon + second.epsilon, 2, labels
    )


def _first_stage_rows(roles: Roles, rows: Rows) -> Rows:
    X = _chosen(rows.X, roles.exogenous + roles.instruments, rows.count)
    return Rows(X, _chosen(rows.X, roles.endogenous, rows.count), rows.weights, labels=rows.labels)


def _combined(
    rows: Rows, combinations: Combinations, precise: bool, backend: Backend
) -> list[Part]:
    assert rows.y is not None
    old = _beside(rows.X, rows.y)
    return single_columns([combined_columns(old, combinations, precise, backend)])


def _augmented_rows(
    kept: list[int],
    fitted: Combinations,
    epsilon: list[float],
    precise: bool,
    backend: Backend,
    rows: Rows,
) -> Rows:
    own = _chosen(rows.X, kept, rows.count)
    parts = own.parts + _combined(rows, fitted, precise, backend)
    return Rows(
        Argument("X", parts, own.epsilon + epsilon, 2), rows.y, rows.weights, labels=rows.labels
    )


def _second_stage_rows(
    roles: Roles,
    combinations: Combinations,
    epsilon: list[float],
    precise: bool,
    backend: Backend,
    rows: Rows,
) -> Rows:
    assert rows.y is not None
    new = _combined(rows, combinations, precise, backend)
    fitted = _chosen(rows.X, roles.endogenous, rows.count)._replace(
        parts=[*new[:-1]], epsilon=epsilon[:-1]
    )
    X = _beside(fitted, _chosen(rows.X, roles.exogenous, rows.count))
    y = rows.y._replace(parts=[new[-1]], epsilon=epsilon[-1:])
    return Rows(X, y, rows.weights, labels=rows.labels)


def _with_independent_instruments(
    sums: Sums, roles: Roles, intercept: bool, freedom: Freedom, backend: Backend
) -> Roles:
    """Keep the instruments that add something to the exogenous columns and to those before them."""

    def rank(features: list[int]) -> int:
        return solve(of_features(sums, features), intercept, backend).rank if features else 0

    offered = roles.exogenous + roles.instruments
    doubtful = {
        offered[j] for j in solve(of_features(sums, offered), intercept, backend).non_unique
    }
    kept = list(roles.exogenous)
    for j in roles.instruments:
        if j not in doubtful or rank([*kept, j]) > rank(kept):
            kept.append(j)
    instruments = kept[len(roles.exogenous) :]
    needed = sums.differs()[roles.endogenous].sum() if freedom.absorbed else len(roles.endogenous)
    if len(instruments) < max(needed, 1):
        raise ValueError(
            f"there are fewer instruments ({len(instruments)}) than endogenous terms "
            f"({len(roles.endogenous)}), once those are left out that the effects, the other "
            "terms or each other determine"
        )
    return roles._replace(instruments=instruments)


def _fit_stages(
    sums: Sums, roles: Roles, intercept: bool, freedom: Freedom, backend: Backend
) -> Stages:
    roles = _with_independent_instruments(sums, roles, intercept, freedom, backend)
    endogenous, exogenous, instruments = roles
    y = sums.features
    m = len(endogenous)
    first = Bread(
        of_columns(sums, exogenous + instruments, endogenous), intercept, backend, freedom
    )
    factors = Twofold.zeros(m + 1, y + 1)
    factors[:m, exogenous + instruments] = first.precise_slopes()
    factors[m, y] = 1.0
    mean = Twofold(sums.mean)
    replaced = [*endogenous, y]

    def second_stage() -> tuple[Bread, Combinations, Sums]:
        new_mean = mean[replaced] if intercept else (factors * mean).sum()
        combinations = Combinations(
            factors, mean, new_mean, sums.units.columns, sums.units.columns[replaced]
        )
        # X̂ bears the errors of the sums, and the rounding, of all that it was made from.
        terms = abs(factors.hi)
        terms[range(m), endogenous] = 1
        joined = with_combinations(
            sums, combinations, (terms @ np.sqrt(sums.error)) ** 2, np.ones(m + 1), backend
        )
        sizes = joined.rounding()[y + 1 :]
        joined.epsilon[y + 1 :] = np.divide(
            terms @ sums.rounding(), sizes, out=np.zeros(m + 1), where=sizes > 0
        )
        chosen = of_columns(joined, [*range(y + 1, y + 1 + m), *exogenous], [y + 1 + m])
        return Bread(chosen, intercept, backend, freedom), combinations, joined

    slopes = second_stage()[0].precise_slopes()[0, :m]
    factors[m] = factors[m] + (factors[:m].T * slopes).sum()
    factors[m, endogenous] = -slopes
    second, combinations, joined = second_stage()
    return Stages(first, second, combinations, roles, joined)


def _keeps_the_promise(bread: Bread) -> bool:
    solution = bread.solution._replace(theta=bread.sums.units.theta_in(bread.solution.theta))
    return not (
        solution.error > PROMISE or solution.non_unique or has_rough_residuals(bread.sums, solution)
    )


def _needs_precise_rows(sums: Sums, stages: Stages) -> bool:
    second = stages.second
    factors, _, new_mean, *_ = stages.combinations
    rounding = EPSILON * (abs(factors.hi) @ sums.spread() + abs(new_mean.hi))
    own = second.sums.spread()[: len(rounding)] / math.sqrt(second.inflation)
    own[-1] = math.sqrt(second.rss[0] / sums.weight[0])
    return bool((rounding > FLOAT_ROUNDING * own).any())


def two_stage(
    rows: Source,
    sums: Sums,
    roles: Roles,
    names: tuple[str, ...],
    intercept: bool,
    freedom: Freedom,
    make_system: Callable[[Bread, Schema, Source], System],
    backend: Backend,
) -> System:
    """Return the second stage. `names` are those of every column, the response last."""
    # Whatever was restored in the sums was for the fit of y on all the features, and not for these.
    stages = _fit_stages(sums.as_rough(), roles, intercept, freedom, backend)
    if not (_keeps_the_promise(stages.first) and _keeps_the_promise(stages.second)):
        resummed = sum_source(rows, backend, Need.PRECISE)
        assert resummed is not None
        sums = resummed._replace(epsilon=sums.epsilon)
        stages = _fit_stages(sums, roles, intercept, freedom, backend)
    roles = stages.roles

    def schema_of(features: list[int], targets: list[int]) -> Schema:
        labels = [tuple(names[j] for j in places) for places in (features, targets)]
        return Schema(len(features), len(targets), labels[0], labels[1], False, len(targets) == 1)

    first_schema = schema_of(roles.exogenous + roles.instruments, roles.endogenous)
    first = make_system(stages.first, first_schema, rows.map(partial(_first_stage_rows, roles)))
    if first.absorption:
        offered = roles.exogenous + roles.instruments
        before = of_columns(first.absorption.before, offered, roles.endogenous)
        is_absorbed = np.pad(first.absorption.terms, (0, sums.features))[offered]
        first = replace(
            first, absorption=first.absorption._replace(terms=is_absorbed, before=before)
        )
    m = len(roles.endogenous)
    firsts = [first, *(replace(first, target=j) for j in range(1, m))]
    # An instrument that rests on one cluster has no error, and nor has a test that needs it.
    is_unreplicated = any(first.owners[-len(roles.instruments) :])
    f = [np.nan if is_unreplicated else each.wald_f(len(roles.instruments)) for each in firsts]

    epsilon = stages.second.sums.epsilon[[*range(m), -1]].tolist()
    precise = _needs_precise_rows(sums, stages)
    second_rows = partial(_second_stage_rows, roles, stages.combinations, epsilon, precise, backend)
    second_schema = schema_of(roles.endogenous + roles.exogenous, [-1])
    second = make_system(stages.second, second_schema, rows.map_on_read(second_rows))
    n = sums.features
    schema = schema_of(list(range(n)), [-1])._replace(repeats=freedom.repeats)
    given = replace(second, schema=schema, rows=rows)
    inside = sums if intercept else about_origin(sums)
    factors = np.vstack([np.eye(n + 1), stages.combinations.factors.hi])
    fitted = list(range(n + 1, n + 1 + m))

    def with_origin(system: System, columns: list[int]) -> System:
        origin = Origin(
            rows, schema, sums.units, Twofold(inside.mean), inside.squares[0], factors[columns]
        )
        return replace(system, origin=origin)

    second = with_origin(second, [*fitted, *roles.exogenous, -1])

    # The fit of y on X and X̂ has the same test of X̂ as that on X has of the first residuals.
    kept = roles.endogenous + roles.exogenous
    both = of_columns(stages.joined, [*kept, *fitted], [n])
    to_fitted = stages.combinations.first(m)
    both_rows = rows.map_on_read(
        partial(_augmented_rows, kept, to_fitted, epsilon[:m], precise, backend)
    )
    bread = Bread(both, intercept, backend, freedom)
    if not _keeps_the_promise(bread):
        resummed = sum_source(both_rows, backend, Need.PRECISE)
        assert resummed is not None
        bread = Bread(resummed._replace(epsilon=both.epsilon), intercept, backend, freedom)
    augmented = make_system(bread, Schema(len(kept) + m, 1, None, None, False, True), both_rows)
    augmented = with_origin(augmented, [*kept, *fitted, n])
    spare = overidentification(stages, given, sums.units)
    needed = endogeneity(augmented, m)
    if is_unreplicated and any(augmented.owners[-m:]):
        needed = needed._replace(statistic=np.nan)
    checks = checks_of(np.array(f), stages, spare, needed)
    # The second stage's columns lie in the first's span, so they lose no direction that it keeps.
    return replace(
        second,
        structural=sums,
        checks=checks,
        is_replicated=not first.owners,
        first_stages=tuple(firsts),
    )
