"""One design for many columns: its orthonormal basis, and precise fits for the few hard ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.groupings import GroupResults
from fastreg._backends.lazy_columns import single_columns
from fastreg._backends.projections import PROJECTED_TYPES, Basis, Facts, Projections
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import exponent_of
from fastreg._groups.by_group import solve_held_groups
from fastreg._groups.running import group_options, one_block
from fastreg._inference.bread import Bread
from fastreg._inputs.argument import Argument, Compressed
from fastreg._inputs.conversion import as_floats, to_readable, to_split
from fastreg._inputs.rows import Rows
from fastreg._levels.levels import Levels
from fastreg._levels.values import Values, objects
from fastreg._moments.summing import Need, sum_rows

# Up to this variance inflation, a basis that is made in float64 is orthonormal to 1e-12.
FLOAT_INFLATION = 1e2
# Bits of a value and of a coefficient whose products add up exactly.
SPLIT_BITS = 21
# Residual squares under this share of a column's have lost digits to cancellation.
LEAST_SHARE = 1e-5
MOST_INFLATION_BY_GAPS = 1e3


class SharedDesign(NamedTuple):
    rows: Rows  # It is a copy of the rows that count, in the order of the basis.
    bread: Bread
    basis: Basis
    places: Array  # Where each of the basis's coefficients stands in θ.


def usable_rows(rows: Rows, drops_missing: bool, backend: Backend) -> Array:
    """Return the rows that are complete and have weight."""
    is_missing = np.zeros(rows.count, bool)
    width = rows.features + rows.targets + bool(rows.weights)
    block = one_block(rows)._replace(features=width, targets=0, weighted=False)
    weights = rows.weight_vector()
    if backend.mark_missing(block, is_missing).any() or weights.min() < 0:
        rows.refuse_bad_values(drops_missing)
    is_usable = ~is_missing & (weights > 0)
    if not is_usable.any():
        raise ValueError("every row has a missing value, or a weight of zero")
    return np.flatnonzero(is_usable)


def shared_design(given: Rows, kept: Array, intercept: bool, backend: Backend) -> SharedDesign:
    is_all = np.array_equal(kept, np.arange(given.count))
    rows = given if is_all else given.select(kept).copy()
    sums = sum_rows(rows, backend, Need.PRECISE)
    bread = Bread(sums, intercept, backend)
    model = bread.score_model(0, bread.inflation > FLOAT_INFLATION)
    parts = []
    for _, block in rows.in_units(sums.units).blocks():
        white = np.empty((2, len(model.regressors), block.n_rows))
        backend.score_rows(block, model, white)
        parts.append(white[0, 1 - intercept :].T)
    roots = np.sqrt(rows.in_units(sums.units).weight_vector())
    q = np.multiply(parts[0] if len(parts) == 1 else np.vstack(parts), roots[:, None], order="C")
    places = model.regressors[1 - intercept :]
    to_theta = np.ascontiguousarray(bread.to_theta(model.precise).hi[places, 1 - intercept :])
    basis = Basis(kept, q, roots, roots / np.linalg.norm(roots), intercept, to_theta)
    return SharedDesign(rows, bread, basis, places)


def _take_columns(array: Array, chosen: Array) -> Array:
    # `take` is the quicker along rows, but would first copy the whole of any other layout.
    return array.take(chosen, axis=1) if array.flags.c_contiguous else array[:, chosen]


def exact_columns(columns: Argument, chosen: Array) -> Array:
    """Return a copy of some columns, in a type that rounds none of their values."""
    first = columns.parts[0]
    if isinstance(first, Compressed):
        return first.matrix[:, chosen].toarray()  # type: ignore[attr-defined]
    if len(columns.parts) == 1:
        return to_readable(_take_columns(np.asarray(first), chosen))
    singles = single_columns(map(np.asarray, columns.parts))
    arrays = [to_readable(np.asarray(singles[j])) for j in chosen]
    if len({array.dtype for array in arrays}) > 1:
        arrays = list(map(to_split, arrays))
    return np.concatenate([array.T for array in arrays]).T


def _blocks_of_columns(columns: Argument) -> Iterator[Array]:
    count = columns.parts[0].shape[0]
    step = max(thresholds.COPIED_COLUMN_VALUES // count, 16)
    waiting: list[Array] = []
    for part in columns.parts:
        array = np.asarray(part)
        if array.dtype == bool:
            array = array.view(np.uint8)
        is_in_place = array.dtype in PROJECTED_TYPES and array.flags.aligned
        if array.shape[1] == 1:
            waiting.append(as_floats(to_readable(array)).T)
        if waiting and (len(waiting) == step or array.shape[1] != 1 or part is columns.parts[-1]):
            yield np.concatenate(waiting).T
            waiting = []
        if array.shape[1] == 1:
            continue
        width = max(thresholds.READ_COLUMN_VALUES // count, 1024) if is_in_place else step
        for start in range(0, array.shape[1], width):
            block = array[:, start : start + width]
            yield block if is_in_place else np.require(as_floats(to_readable(block)), None, "A")


def project(
    columns: Argument, basis: Basis, backend: Backend, on_done: Callable[[int], None]
) -> Projections:
    found = []
    for block in _blocks_of_columns(columns):
        found.append(backend.project_columns(block, basis))
        on_done(block.shape[1])
    if len(found) == 1:
        return found[0]
    theta, variances, facts = zip(*found, strict=True)
    return Projections(np.vstack(theta), np.concatenate(variances, 1), np.vstack(facts))


def _leading_bits(values: Floats, sizes: Floats) -> Floats:
    grid = np.ldexp(1.0, exponent_of(sizes) - SPLIT_BITS)
    return np.rint(values / grid) * grid


def residuals_of_columns(
    design: SharedDesign, columns: Floats, theta: Floats, centre: Floats
) -> tuple[Floats, Floats]:
    """Turn columns into their residuals, in place and with twenty more bits than float64 has.

    `theta` is for the features less `centre`. The size of each fit's terms is returned too.
    """
    rows = Rows(design.rows.X)
    split = np.vstack([np.hstack(list(map(to_split, each.arrays))) for _, each in rows.blocks()])
    moved = Twofold((split["hi"], split["lo"])) - centre
    high, low = (
        np.insert(half, 0, one, axis=1)[:, design.places]
        for half, one in ((moved.hi, 1), (moved.lo, 0))
    )
    exponents = exponent_of(abs(high).max(axis=0))
    X = np.ldexp(high, -exponents)
    slopes = np.ldexp(theta, exponents).T
    leading_X = _leading_bits(X, np.ones(1))
    leading_slopes = _leading_bits(slopes, abs(slopes).max(axis=0))
    rest_of_X = (X - leading_X) + np.ldexp(low, -exponents)
    columns -= leading_X @ leading_slopes
    columns -= np.hstack([leading_X, rest_of_X]) @ np.vstack([slopes - leading_slopes, slopes])
    return columns, abs(slopes).max(axis=0)


def epsilon_of(columns: Argument) -> Floats:
    """Return that of each column, or one that serves them all."""
    are_alike = columns.epsilon.count(columns.epsilon[0]) == len(columns.epsilon)
    return np.array(columns.epsilon[0] if are_alike else columns.epsilon)


@np.errstate(invalid="ignore", over="ignore")
def has_cancelled(facts: Facts) -> Array:
    """Return whether each column's residual squares have lost digits."""
    return facts.rss < LEAST_SHARE * facts.inflation * facts.squares


@np.errstate(invalid="ignore", over="ignore")
def is_in_reach(found: Projections, columns: Argument) -> Array:
    """Return whether float64 serves each column's size, type and gaps."""
    facts = Facts(*found.facts.T)
    is_long = (epsilon_of(columns) == 0) & (abs(facts.shift) + facts.squares**0.5 > 2.0**52)
    is_constant = (facts.squares == 0) & ~found.theta.any(axis=1)
    return (
        (facts.inflation < MOST_INFLATION_BY_GAPS)
        & (facts.squares < 1 / EPSILON**16)
        & ((facts.squares > EPSILON**16) | is_constant)
        & ~is_long
    )


def _stacked(argument: Argument, copies: int) -> Argument:
    parts = [np.tile(to_readable(np.asarray(part)), (copies, 1)) for part in argument.parts]
    return argument._replace(parts=[*parts], labels=None, pandas_index=None)


def refit_precisely(
    design: Rows, column: Argument, is_feature: bool, intercept: bool, backend: Backend
) -> GroupResults:
    """Fit a copy of the design for each run of rows in `column`, as its target or last feature."""
    copies = column.parts[0].shape[0] // design.count
    X, y, *weights = (_stacked(each, copies) for each in design.arguments)
    if is_feature:
        X = X._replace(parts=X.parts + column.parts, epsilon=X.epsilon + column.epsilon)
    rows = Rows(X, y if is_feature else column, *weights)
    block = one_block(rows)
    results = GroupResults.blank(copies, rows.features, True, True)
    levels = Levels.numbered(np.repeat(np.arange(copies, dtype=np.int32), design.count), copies)
    settings = group_options(block, intercept, True, 0)
    solve_held_groups(rows, block, levels, settings, results, backend)
    return results


def hard_runs(
    columns: Argument, is_hard: Array, design: SharedDesign
) -> Iterator[tuple[Array, Argument]]:
    """Yield the places of some hard columns of one type, and their rows one after another."""
    if not is_hard.any():
        return
    epsilon = np.array(columns.epsilon)
    step = max(
        thresholds.COPIED_COLUMN_VALUES // (design.rows.count * (design.rows.features + 2)), 1
    )
    for own in np.unique(epsilon[is_hard]):
        hard = np.flatnonzero(is_hard & (epsilon == own))
        for start in range(0, len(hard), step):
            chosen = hard[start : start + step]
            values = exact_columns(columns, chosen)[design.basis.rows].T.reshape(-1, 1)
            yield chosen, Argument(columns.name, [values], [float(own)], 1)


def refuse_bad_columns(columns: Argument, facts: Facts, count: int, allows_missing: bool) -> None:
    is_bad = ~np.isfinite(facts.squares)
    if not allows_missing:
        is_bad |= facts.count < count
    if is_bad.any():
        Rows(columns).refuse_bad_values(allows_missing)


def fit_in_blocks(
    blocks: Iterable[Argument], fit: Callable[[Argument], GroupResults]
) -> tuple[GroupResults, list[Values]]:
    """Return the fits of every column, and their keys."""
    found, keys = zip(*((fit(block), _keys_of(block)) for block in blocks), strict=True)
    if len(found) == 1:
        return found[0], [keys[0]]
    fields = [None if own[0] is None else np.concatenate(own) for own in zip(*found, strict=True)]
    return GroupResults._make(fields), [Values(np.concatenate([each.array for each in keys]))]


def count_columns(columns: Any) -> int | None:
    shape = list(getattr(columns, "shape", ()))
    return int(shape[1]) if len(shape) == 2 else None


def _keys_of(columns: Argument) -> Values:
    if columns.labels is None:
        return Values(np.arange(len(columns.epsilon)))
    are_numbers = all(type(label) is int for label in columns.labels)
    return Values(np.array(columns.labels) if are_numbers else objects([*map(str, columns.labels)]))


def centred_squares(facts: Facts) -> Floats:
    return facts.squares - facts.constant**2 / facts.constant_squares
