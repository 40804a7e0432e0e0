"""The public, mergeable summary of some rows."""

from __future__ import annotations

from functools import partial
from typing import Any

from fastreg import _state
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._inputs.checks import is_dask, to_rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.measure import measure
from fastreg._solvers.measured import Measured, merge

# None stands for no rows, or rows of no weight.
Chunk = tuple[Schema, Measured] | None


def read_chunk(X: Any, y: Any, sample_weight: Any, *, backend: Backend, allow_flat: bool) -> Chunk:
    rows = to_rows(X, y, sample_weight, allow_flat=allow_flat, allow_empty=True)
    if not rows.count:
        return None
    measured = measure(rows, backend)
    return (Schema.of(rows), measured) if measured.sums.n_rows else None


def join_chunks(first: Chunk, second: Chunk, backend: Backend, owner: str = "Moments") -> Chunk:
    if first is None or second is None:
        return first or second
    return first[0].joined(second[0], owner), merge(first[1], second[1], backend)


def _read_on_worker(backend: str, n_jobs: int, allow_flat: bool, *data: Any) -> Moments:
    chunk = read_chunk(*data, backend=select_backend(backend, n_jobs), allow_flat=allow_flat)
    return Moments._of(chunk, backend)


def block_reader(backend: str, n_jobs: int | None, allow_flat: bool) -> Any:
    """For Dask, which already runs a task on each core."""
    return partial(_read_on_worker, backend, 1 if n_jobs in (None, -1) else n_jobs, allow_flat)


def read_any(
    X: Any, y: Any, sample_weight: Any, backend: str, n_jobs: int | None, allow_flat: bool = False
) -> Chunk:
    engine = select_backend(backend, n_jobs)
    if not is_dask(X):
        return read_chunk(X, y, sample_weight, backend=engine, allow_flat=allow_flat)
    from fastreg._inputs.distributed import sum_blocks

    return sum_blocks(block_reader(backend, n_jobs, allow_flat), X, y, sample_weight)._chunk


class Moments:
    """The count, means and centred cross-products of some rows, from one read.

    `a + b` gives the moments of both sets of rows, and `estimator.fit_moments(a)` fits them.
    `Moments()` has no rows. They pickle, so they can be computed on other machines.
    """

    __module__ = "fastreg"
    __slots__ = ("_backend", "_chunk")

    def __init__(self) -> None:
        self._chunk: Chunk = None
        self._backend = "auto"

    @classmethod
    def _of(cls, chunk: Chunk, backend: str) -> Moments:
        moments = cls()
        moments._chunk, moments._backend = chunk, "numpy" if backend == "numpy" else "auto"
        return moments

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
        """Read X and y, which may be anything that `fit` takes, or empty."""
        return cls._of(read_any(X, y, sample_weight, backend, n_jobs, allow_flat=True), backend)

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        backend = self._backend if self._chunk else other._backend
        return self._of(join_chunks(self._chunk, other._chunk, select_backend(backend)), backend)

    def __radd__(self, other: int) -> Moments:
        """So that `sum` works."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        if self._chunk is None:
            return "Moments()"
        schema, measured = self._chunk
        return f"<Moments of {measured.sums.n_rows:,} rows and {schema.features:,} features>"

    def __getstate__(self) -> _state.State:
        chunk = self._chunk
        return _state.stamped(
            "Moments",
            backend=self._backend,
            columns=chunk and _state.schema_state(chunk[0]),
            moments=chunk and _state.moments_state(chunk[1]),
        )

    def __setstate__(self, state: _state.State) -> None:
        _state.check_stamp(state)
        self._chunk, self._backend = None, state["backend"]
        if state["columns"]:
            schema = _state.restore_schema(state["columns"])
            self._chunk = schema, _state.restore_moments(state["moments"], schema)
