"""A frame or a dict of columns, taken literally. A column that is not used is never touched."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column, no_such_column
from fastreg._design.formula import AS_CATEGORY, AS_NUMBER
from fastreg._inputs.checks import are_equal
from fastreg._inputs.frames import as_narwhals
from fastreg._inputs.labels import labels_of, level_text
from fastreg._inputs.opening import partitions_of
from fastreg._inputs.parts import Held, Parts
from fastreg.tables._data.frame_columns import as_numbers, kind_of, unwrapped

LABEL = "the data"


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        or type(data).__module__.startswith("pandas")
        or isinstance(as_narwhals("data", data), nw.DataFrame)
    )


class Frame:
    is_literal = True

    def __init__(self, frame: Any, backend: Backend) -> None:
        if type(frame).__name__ == "Series" and hasattr(frame, "iloc"):  # one row of a frame
            frame = frame.to_dict()
        is_native = isinstance(frame, Mapping) or type(frame).__module__.startswith("pandas")
        self.frame = frame if is_native else as_narwhals("data", frame)
        self.backend = backend
        if not isinstance(frame, Mapping) and not hasattr(self.frame, "columns"):
            raise TypeError(
                f"data must be a frame, a dict of columns or files, not a {type(frame).__name__}"
            )
        keys = frame if isinstance(frame, Mapping) else self.frame.columns
        keys = keys.tolist() if hasattr(keys, "tolist") else list(keys)
        self.keys = {str(key): key for key in keys}
        self.uses = Counter(map(str, keys))
        self.opened: dict[str, Any] = {}
        self.index: tuple[str, Any] | None = None

    def usable_names(self) -> list[str]:
        return list(self.keys)

    def has(self, name: str) -> bool:
        return name in self.keys or name in self._index_names()

    def _index_names(self) -> list[str]:
        """A pandas panel often keeps its unit and time there."""
        return list(self.frame.index.names) if hasattr(self.frame, "iloc") else []

    def name_of(self, key: str | int) -> str:
        return str(key)

    def has_missing_words(self) -> bool:
        return False

    def stored(self, name: str) -> Any:
        if name not in self.keys and name in self._index_names():
            return self.frame.index.get_level_values(name)
        if name not in self.keys:
            raise no_such_column(LABEL, name, list(self.keys))
        if self.uses[name] > 1:
            raise ValueError(f"{LABEL} has {self.uses[name]} columns named {name!r}; rename one")
        return self.frame[self.keys[name]]

    def open(self, name: str) -> Any:
        if name not in self.opened:
            column = self.stored(name)
            if isinstance(self.frame, Mapping) and hasattr(column, "iloc"):
                self.index = self.index or (name, column.index)
                if not are_equal(self.index[1], column.index):
                    raise ValueError(
                        f"the indexes of {self.index[0]!r} and {name!r} differ; align them"
                    )
            self.opened[name] = unwrapped(name, column)
        return self.opened[name]

    def kind(self, name: str) -> str | None:
        return kind_of(self.open(name))

    def column(self, name: str, use: str) -> Column:
        if (kind := self.kind(name)) is None:
            raise ValueError(
                f"column {name!r} holds {self.open(name).dtype}, which is neither real numbers, "
                "dates nor text"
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
        batch = Batch({}, {}, count, f"{LABEL}, row {{}}".format)
        absent = {}
        for name, kind, _ in columns:
            if kind == CATEGORY:
                labels = batch.labels[name,] = labels_of(self.open(name), self.backend)
                if labels.codes.min(initial=0) < 0:
                    absent[name] = labels.codes < 0
                continue
            values = batch.numbers[name] = as_numbers(self._numeric(name, kind))
            with np.errstate(over="ignore", invalid="ignore"):
                if values.dtype.kind != "f" or np.isfinite(values.sum()):
                    continue
            if (infinite := np.isinf(values)).any():
                raise batch.refusal(int(infinite.argmax()), f"column {name!r} is infinite")
            absent[name] = np.isnan(values)
        return batch.without(absent)

    def _numeric(self, name: str, kind: str) -> Any:
        column = self.open(name)
        found = self.kind(name)
        if kind == DATE and found == CATEGORY and isinstance(column, np.ndarray):
            return column.astype("datetime64[us]")  # ISO text, as in a dict of scalars
        is_empty = found == NUMBER and kind == DATE and np.isnan(as_numbers(column)).all()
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
        self.distributed = frame
        self.on_read = on_read

    def levels(self, name: str, counts: Counter[str], kept_apart: bool) -> tuple[str, ...]:
        dtype = self.frame[self.keys[name]].dtype
        declared = list(map(level_text, getattr(dtype, "categories", ())))
        return tuple(
            filter(counts.__contains__, declared) if counts.keys() <= set(declared) else counts
        )

    def _index_names(self) -> list[str]:
        return []

    def batches(self, columns: list[Column]) -> Parts:
        for column in columns:
            self.open(column.name)
        keys = list(dict.fromkeys(self.keys[column.name] for column in columns))
        partitions = partitions_of(self.distributed[keys], self.on_read)
        return partitions.map(partial(_partition_batch, columns, self.backend))
