"""A frame or a dict of columns, taken literally. A column that is not used is never touched."""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._backends.protocol import READABLE, Backend
from fastreg._base.types import Array
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column, no_such_column
from fastreg._design.formula import AS_CATEGORY, AS_NUMBER
from fastreg._inputs.checks import are_equal
from fastreg._inputs.frame_keys import as_array
from fastreg._inputs.frames import as_narwhals
from fastreg._inputs.keys import is_missing
from fastreg._inputs.labels import labels_of, level_text
from fastreg._inputs.opening import partitions_of
from fastreg._inputs.parts import Held, Parts

LABEL = "the data"
_KINDS = dict.fromkeys("iufm", NUMBER) | dict.fromkeys("USTO", CATEGORY) | {"b": FLAG, "M": DATE}


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        or type(data).__module__.startswith("pandas")
        or isinstance(as_narwhals("data", data), nw.DataFrame)
    )


def _of_objects(name: str, values: Array) -> Array:
    """Numbers and dates in their own types. Anything else stays, to be taken for levels."""
    kinds = set(map(type, values))
    if kinds <= {str}:
        return values
    absent = np.fromiter(map(is_missing, values), bool, len(values))
    kinds = set(map(type, values[~absent]))
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        plain = np.array(np.where(absent, np.nan, values).tolist())
        return plain.astype(np.float64) if plain.dtype == object else plain
    if all(issubclass(kind, datetime.date) for kind in kinds):
        return np.array(
            [None if gap else _naive(v) for v, gap in zip(values, absent, strict=True)],
            "datetime64[us]",
        )
    if len({issubclass(kind, str) for kind in kinds}) > 1:
        other = next(v for v in values[~absent] if not isinstance(v, str))
        raise ValueError(f"column {name!r} mixes text with other values, such as {other!r:.40}")
    return values


def _naive(moment: Any) -> Any:
    is_zoned = getattr(moment, "tzinfo", None)
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else moment


def _unwrapped(name: str, column: Any) -> Any:
    """An array; or a narwhals series, for what NumPy has no type for."""
    dtype = getattr(column, "dtype", None)
    if str(dtype).startswith("Sparse") and hasattr(column, "sparse"):
        return _unwrapped(name, column.sparse.to_dense())
    if (
        not isinstance(dtype, np.dtype)
        and type(column).__module__.startswith("pandas")
        and not hasattr(column, "iloc")
    ):
        import pandas as pd

        column = pd.Series(column)
    if not isinstance(dtype, np.dtype) and isinstance(
        series := as_narwhals(name, column), nw.Series
    ):
        if series.dtype not in (nw.Object, nw.Unknown):
            return series
        column = np.fromiter(series.to_list(), object, len(series))
    if np.ma.is_masked(column):
        column = np.where(column.mask, None, column.data)
    is_list = isinstance(column, list | tuple)
    values = (
        np.fromiter(column, object, len(column)) if is_list else np.atleast_1d(np.asarray(column))
    )
    if values.ndim > 1:
        raise ValueError(f"column {name!r} must be one column, but it has the shape {values.shape}")
    return _of_objects(name, values) if values.dtype == object else values


def _kind_of(column: Any) -> str | None:
    if isinstance(column, np.ndarray):
        return _KINDS.get(column.dtype.kind)
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Duration:
        return NUMBER
    if dtype in (nw.Date, nw.Datetime):
        return DATE
    return (
        FLAG
        if dtype == nw.Boolean
        else CATEGORY
        if dtype in (nw.String, nw.Categorical, nw.Enum)
        else None
    )


def _as_numbers(column: Any) -> Array:
    """NaN where a value is missing. Dates are days since 1970, and durations days."""
    if not isinstance(column, np.ndarray):
        is_plain = column.dtype.is_temporal() or not (
            column.null_count() or column.dtype in (nw.Decimal, nw.Int128)
        )
        column = as_array(column if is_plain else column.cast(nw.Float64))
    if column.dtype.kind in "mM":
        span = column - np.datetime64(0, "D") if column.dtype.kind == "M" else column
        return span / np.timedelta64(1, "D")
    return (
        column
        if column.dtype in READABLE
        else column.astype(np.float32 if column.dtype.char == "e" else np.float64)
    )


class Frame:
    is_literal = True

    def __init__(self, frame: Any, backend: Backend) -> None:
        is_native = isinstance(frame, Mapping) or type(frame).__module__.startswith("pandas")
        self.frame, self.backend = frame if is_native else as_narwhals("data", frame), backend
        if not isinstance(frame, Mapping) and not hasattr(self.frame, "columns"):
            raise TypeError(
                f"data must be a frame, a dict of columns or files, not a {type(frame).__name__}"
            )
        keys = list(frame if isinstance(frame, Mapping) else self.frame.columns)
        self.keys, self.uses = {str(key): key for key in keys}, Counter(map(str, keys))
        self.opened: dict[str, Any] = {}
        self.index: tuple[str, Any] | None = None

    def usable_names(self) -> list[str]:
        return list(self.keys)

    def has(self, name: str) -> bool:
        return name in self.keys

    def name_of(self, key: str | int) -> str:
        return str(key)

    def has_missing_words(self) -> bool:
        return False

    def open(self, name: str) -> Any:
        if name not in self.opened:
            if name not in self.keys:
                raise no_such_column(LABEL, name, list(self.keys))
            if self.uses[name] > 1:
                raise ValueError(
                    f"{LABEL} has {self.uses[name]} columns named {name!r}; rename one"
                )
            column = self.frame[self.keys[name]]
            if isinstance(self.frame, Mapping) and hasattr(column, "iloc"):
                self.index = self.index or (name, column.index)
                if not are_equal(self.index[1], column.index):
                    raise ValueError(
                        f"the indexes of {self.index[0]!r} and {name!r} differ; align them"
                    )
            self.opened[name] = _unwrapped(name, column)
        return self.opened[name]

    def kind(self, name: str) -> str | None:
        return _kind_of(self.open(name))

    def column(self, name: str, use: str) -> Column:
        if (kind := self.kind(name)) is None:
            raise ValueError(
                f"column {name!r} holds {self.open(name).dtype}, which is neither real numbers, dates nor text"
            )
        if use == AS_NUMBER and kind == CATEGORY:
            raise ValueError(f"column {name!r} holds text or categories, where numbers are needed")
        return Column(name, CATEGORY if use == AS_CATEGORY else kind)

    def levels(self, name: str, counts: Counter[str], kept_apart: bool) -> tuple[str, ...]:
        return tuple(counts)

    def length(self, names: list[str]) -> int:
        """A dict's scalars are repeated for each row."""
        if not isinstance(self.frame, Mapping):
            return len(self.frame)
        lengths = {name: len(self.open(name)) for name in names or list(self.keys)[:1]}
        are_scalar = {
            name: size == 1 and not np.ndim(self.frame[self.keys[name]])
            for name, size in lengths.items()
        }
        sizes = {size: name for name, size in lengths.items() if not are_scalar[name]}
        if len(sizes) > 1:
            raise ValueError(
                "the columns differ in length: "
                + ", ".join(f"{n!r} has {s:,}" for s, n in sizes.items())
            )
        count = next(iter(sizes), 1)
        for name in filter(are_scalar.__getitem__, lengths):
            self.opened[name] = np.broadcast_to(self.opened[name], count)
        return count

    def batch(self, columns: list[Column]) -> Batch:
        count = self.length([column.name for column in columns])
        batch, absent = Batch({}, {}, count, f"{LABEL}, row {{}}".format), {}
        for name, kind, _ in columns:
            if kind == CATEGORY:
                labels = batch.labels[name,] = labels_of(self.open(name), self.backend)
                if labels.codes.min(initial=0) < 0:
                    absent[name] = labels.codes < 0
                continue
            values = batch.numbers[name] = _as_numbers(self._numeric(name, kind))
            with np.errstate(over="ignore", invalid="ignore"):
                if values.dtype.kind != "f" or np.isfinite(values.sum()):
                    continue
            if (infinite := np.isinf(values)).any():
                raise batch.refusal(int(infinite.argmax()), f"column {name!r} is infinite")
            absent[name] = np.isnan(values)
        return batch.without(absent)

    def _numeric(self, name: str, kind: str) -> Any:
        column, found = self.open(name), self.kind(name)
        if kind == DATE and found == CATEGORY and isinstance(column, np.ndarray):
            return column.astype("datetime64[us]")  # ISO text, as in a dict of scalars
        is_empty = found == NUMBER and kind == DATE and np.isnan(_as_numbers(column)).all()
        if (
            found not in ((DATE,) if kind == DATE else (NUMBER, FLAG))
            and len(column)
            and not is_empty
        ):
            raise ValueError(f"column {name!r} holds {column.dtype}, not {kind}s")
        return column if len(column) else np.empty(0)

    def batches(self, columns: list[Column]) -> Parts:
        return Held(self.batch(columns))

    def notes(self) -> list[str]:
        return []

    def conventions(self) -> dict[str, Any]:
        return {}


def _partition_batch(columns: list[Column], backend: Backend, partition: Any) -> Batch:
    return Frame(partition, backend).batch(columns)


class DistributedFrame(Frame):
    """Its kinds are those of a frame with no rows, where objects count as text."""

    def __init__(
        self, frame: Any, blank: Any, backend: Backend, on_read: Callable[[int], None]
    ) -> None:
        super().__init__(blank, backend)
        self.distributed, self.on_read = frame, on_read

    def levels(self, name: str, counts: Counter[str], kept_apart: bool) -> tuple[str, ...]:
        dtype = self.frame[self.keys[name]].dtype
        declared = list(map(level_text, getattr(dtype, "categories", ())))
        return tuple(
            filter(counts.__contains__, declared) if counts.keys() <= set(declared) else counts
        )

    def batches(self, columns: list[Column]) -> Parts:
        for column in columns:
            self.open(column.name)
        keys = list(dict.fromkeys(self.keys[column.name] for column in columns))
        partitions = partitions_of(self.distributed[keys], self.on_read)
        return partitions.map(partial(_partition_batch, columns, self.backend))
