"""The means, bases and knots that a formula takes from the fitted rows. Means are weighted.

The bases and knots take no account of the weights, but a row counts as often as its count says.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._backends.sums import Sums
from fastreg._base.text import list_names
from fastreg._base.types import Floats
from fastreg._formula.arithmetic import (
    APPLY,
    CONSTANT,
    LEARN,
    PIECES,
    RECURRENCE,
    Program,
    columns_in,
    is_column,
    operand_start,
)
from fastreg._formula.bases import Recurrence, Transform, spline_pieces
from fastreg._formula.design import values_of
from fastreg._formula.terms import Factor
from fastreg._inputs.arrays import from_array
from fastreg._inputs.batch import COUNTS, Batch
from fastreg._inputs.conversion import fits_float64
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._models.specification import Specification
from fastreg._moments.algebra import merge_any
from fastreg._moments.quantiles import Counted, quantiles
from fastreg._moments.summing import sum_columns

# Under this share of x's spread, what a further degree adds is rounding.
LEAST_NEW_PART = 1e-7


def _values(factor: Factor, batch: Batch) -> Floats:
    return np.asarray(values_of([factor], batch), np.float64)


def _sum_weighted(factor: Factor, weights: str | None, batch: Batch) -> Sums | None:
    if not batch.n_rows:
        return None
    own = from_array("w", batch.values(weights)) if weights else None
    return sum_columns(Rows(from_array("x", _values(factor, batch)), None, own), batch.backend)


class _Rows(NamedTuple):
    batches: Source
    weights: str | None  # The key of each row's weight times its count.
    counts: str | None
    n_obs: int
    backend: Backend

    def mean_and_spread(self, factor: Factor, weights: str | None) -> tuple[float, float]:
        per_batch = partial(_sum_weighted, factor, weights)
        sums = self.batches.reduce(per_batch, partial(merge_any, self.backend))
        mean, spread = (sums.units.columns_out(each)[0] for each in (sums.mean[0], sums.spread()))
        return float(mean), float(spread) if sums.differs()[0] else 0.0

    def values(self, factor: Factor) -> Source:
        return self.batches.map(partial(_counted, factor, self.counts))


def _counted(factor: Factor, counts: str | None, batch: Batch) -> Counted:
    return Counted(_values(factor, batch), batch.values(counts) if counts else None)


def _polynomial_sums(recurrence: Recurrence, mean: float, threads: int, values: Counted) -> Floats:
    x, counts = values

    def of_slice(rows: slice) -> Floats:
        centred = x[rows] - mean
        squares = recurrence.at(centred) ** 2
        if counts is not None:
            squares = squares * counts[rows]
        return np.array([squares.sum(), (squares * centred).sum()])

    return sum(in_slices(of_slice, len(x), threads), np.zeros(2))


def _polynomials(rows: _Rows, operand: Factor, degree: int) -> list[Program]:
    """Return orthonormal polynomials by Stieltjes's method, with a read for each degree."""
    mean, spread = rows.mean_and_spread(operand, rows.counts)
    values = rows.values(operand)
    centres: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    programs: list[Program] = []
    for k in range(degree + 1):
        trial = (
            spread if k else rows.n_obs**0.5
        )  # The size is near this, which keeps squares in range.
        per_part = partial(
            _polynomial_sums, Recurrence(centres, (*sizes, trial or 1)), mean, rows.backend.threads
        )
        squares, moment = values.reduce(per_part, operator.add).tolist()
        if not (spread and squares > LEAST_NEW_PART**2):
            raise ValueError(
                f"{operand.label} needs over {degree} distinct values in the fitted rows"
            )
        sizes += (trial * squares**0.5,)
        programs.append(((CONSTANT, mean), (APPLY, "-"), (RECURRENCE, (centres, sizes))))
        centres += (moment / squares,)
    return programs[1:]


def _splines(values: Source, basis: Transform, label: str, threads: int) -> list[Program]:
    count = 0
    if basis.knots is None:
        count = basis.width - (basis.degree if basis.kind == "bs" else 1)
    low, *inner, high = quantiles(values, np.linspace(0, 1, count + 2), threads).tolist()
    knots = np.array(basis.knots or inner)
    if low == high:
        raise ValueError(f"{label} has only one value in the fitted rows")
    if not ((low < knots) & (knots < high)).all():
        raise ValueError(
            f"the knots of {label} must lie inside the fitted range, {low:g} to {high:g}, and "
            f"they are {list_names(knots.tolist())}; give others with knots="
        )
    columns = spline_pieces(basis, low, knots, high)
    if not all(map(len, columns)):
        raise ValueError(f"too many knots of {label} are equal; give fewer, or give knots=")
    return [((PIECES, tuple(map(tuple, pieces.tolist()))),) for pieces in columns]


def _steps(rows: _Rows, operand: Factor, transform: Transform) -> list[Program]:
    """Return the steps that make each column of a transform from its operand."""
    label = operand.label
    if transform.kind == "poly":
        return _polynomials(rows, operand, transform.width)
    if transform.kind in ("bs", "ns"):
        return _splines(rows.values(operand), transform, label, rows.backend.threads)
    mean, spread = rows.mean_and_spread(operand, rows.weights)
    centring: Program = ((CONSTANT, mean), (APPLY, "-"))
    if transform.kind == "center":
        return [centring]
    if not spread:
        raise ValueError(f"{label} has only one value in the fitted rows, so it cannot be scaled")
    if transform.kind == "scale":
        spread *= (rows.n_obs / (rows.n_obs - 1)) ** 0.5
    return [(*centring, (CONSTANT, spread), (APPLY, "/"))]


def _is_long(operand: Program, batch: Batch) -> bool:
    return not fits_float64(batch.numbers[columns_in(operand)[0]])


def _learn(rows: _Rows, factor: Factor, transform: Transform) -> list[Program]:
    """Return the steps. Values that float64 would round first lose their offset, exactly."""
    operand = factor.program
    if not (is_column(operand) and rows.batches.reduce(partial(_is_long, operand), operator.or_)):
        return _steps(rows, factor, transform)
    offset = rows.mean_and_spread(factor, rows.counts)[0]
    moving: Program = ((CONSTANT, offset), (APPLY, "-"))
    if transform.knots:
        transform = transform._replace(knots=tuple(knot - offset for knot in transform.knots))
    moved = factor._replace(program=(*operand, *moving))
    return [(*moving, *steps) for steps in _steps(rows, moved, transform)]


def learner(
    batches: Source, spec: Specification, n_obs: int, backend: Backend
) -> Callable[[Factor], Factor]:
    """Return what gives a factor its means and bases. Each is found only once."""
    rows = _Rows(batches, spec.total_weights, COUNTS if spec.counts else None, n_obs, backend)
    known: dict[tuple[Program, Transform], list[Program]] = {}

    def learned(factor: Factor) -> Factor:
        label = factor.family or factor.label
        program: Program = ()
        for kind, value in factor.program:
            if kind != LEARN:
                program += ((kind, value),)
                continue
            transform, column = value
            operand = program[operand_start(program) :]
            if (operand, transform) not in known:
                known[operand, transform] = _learn(rows, Factor(label, operand), transform)
            program += known[operand, transform][column]
        return factor._replace(program=program)

    return learned
