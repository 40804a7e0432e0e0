"""The public, mergeable summary of some rows."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._estimators.saved_sums import SCHEMA, restore_sums, sums_state
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema, sum_of_logs
from fastreg._inputs.source import Source
from fastreg._moments.algebra import merge, reweighted
from fastreg._moments.summing import Need, sum_rows
from fastreg._storage.state import State, Stored, current, stamped


class Moments(Stored):
    """The count, means and centred cross-products of some rows, from one read.

    ``a + b`` gives the moments of both sets of rows, and an estimator's `fit_moments` fits them.
    ``0.9 * a`` scales every weight. ``Moments()`` has no rows.
    They pickle, so they can be computed on other machines.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
    >>> fastreg.Moments.from_arrays(X[:2], y[:2]) + fastreg.Moments.from_arrays(X[2:], y[2:])
    <Moments of 6 rows and 2 features>
    """

    __slots__ = ("_backend", "_schema", "_sums")

    def __init__(self) -> None:
        # Both are None if no row has any weight.
        self._schema: Schema | None = None
        self._sums: Sums | None = None
        self._backend = "auto"

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> Moments:
        """Read some rows, which may be anything that `fit` takes, or none.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,) or (rows, targets)
            The target.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which may be zero but not negative.
        n_jobs : int, optional
            The count of threads, which is every core by default. It never changes the result.
        backend : {"auto", "native", "numpy"}, default "auto"
            The compiled kernels, or their NumPy reference.

        Returns
        -------
        Moments
            Their sums.

        Examples
        --------
        >>> fastreg.Moments.from_arrays([0, 1, 2], [1, 3, 4])
        <Moments of 3 rows and 1 features>
        """
        source = to_source(X, y, sample_weight, allow_empty=True)
        return read_moments(source, source.backend(backend, n_jobs))

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        backend = self._backend if self._sums else other._backend
        return join(self, other, select_backend(backend))

    def __radd__(self, other: int) -> Moments:
        """Add these to zero, so that `sum` works."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, factor: float) -> Moments:
        """Scale every row's weight, so that earlier rows can be forgotten by degrees."""
        factor = options.number("factor", factor, strict=True)
        if self._schema is None or self._sums is None:
            return self
        logs = self._schema.log_weights + self._sums.n_rows * math.log(factor)
        schema = self._schema._replace(is_weighted=True, log_weights=logs)
        return moments_of(schema, reweighted(self._sums, factor), select_backend(self._backend))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        if self._sums is None:
            return "Moments()"
        return f"<Moments of {self._sums.n_rows:,} rows and {self._sums.features:,} features>"

    def __getstate__(self) -> State:
        return stamped(
            "Moments",
            backend=self._backend,
            columns=self._schema and SCHEMA.write(self._schema),
            moments=sums_state(self._sums),
        )

    def __setstate__(self, state: State) -> None:
        state = current(state)
        self._schema = None
        self._sums = None
        self._backend = state["backend"]
        if state["columns"]:
            self._schema = schema = SCHEMA.read(state["columns"], "list of columns")
            self._sums = restore_sums(state["moments"], schema)


def moments_of(schema: Schema, sums: Sums, backend: Backend) -> Moments:
    moments = Moments()
    if sums.n_rows:
        moments._schema = schema
        moments._sums = sums
    moments._backend = "numpy" if backend.name == "numpy" else "auto"
    return moments


def unpack(moments: Moments) -> tuple[Schema, Sums]:
    if not isinstance(moments, Moments):
        raise TypeError(f"moments must be a fastreg.Moments, not a {type(moments).__name__}")
    if moments._schema is None or moments._sums is None:
        raise ValueError("there are no rows to fit, or their sample_weight is zero throughout")
    return moments._schema, moments._sums


def read_part(rows: Rows, backend: Backend, need: Need = Need.MERGING) -> Moments:
    if not rows.count:
        return Moments()
    sums = sum_rows(rows, backend, need)
    logs = sum_of_logs(rows.weight_vector(), backend.threads) if rows.weights else 0.0
    return moments_of(Schema.of(rows)._replace(log_weights=logs), sums, backend)


def join(first: Moments, second: Moments, backend: Backend, owner: str = "Moments") -> Moments:
    if first._sums is None or second._sums is None:
        return second if first._sums is None else first
    schema, sums = unpack(first)
    other_schema, other_sums = unpack(second)
    return moments_of(schema.joined(other_schema, owner), merge(sums, other_sums, backend), backend)


def read_moments(source: Source, backend: Backend, need: Need = Need.MERGING) -> Moments:
    per_part = partial(read_part, backend=backend, need=need)
    return source.reduce(per_part, partial(join, backend=backend))
