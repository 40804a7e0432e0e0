"""An Arrow stream, taken literally as a frame is. It is run once, and spooled to be read again."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from fastreg._formula.variables import Variable
from fastreg._inputs.arrow_columns import orders_in
from fastreg._inputs.batch import Batch, complete_rows, joined_batches
from fastreg._inputs.columns import CATEGORY, Column, ColumnRequest, as_levels
from fastreg._inputs.decoding import decode
from fastreg._inputs.source import Held, Source, Streamed
from fastreg._io.data import ONE_READ, Access
from fastreg._io.frame_data import FrameData, as_numbers
from fastreg._io.read_options import ReadOptions
from fastreg._io.scratch import Scratch
from fastreg._io.spool import Spool, in_parts
from fastreg._io.streams import ArrowStream
from fastreg._levels.levels import Levels
from fastreg._progress import counting_bar


class StreamData(FrameData):
    """Its columns' kinds are those of a table with no rows."""

    is_streamed = True

    def __init__(self, stream: ArrowStream, scratch: Scratch, reading: ReadOptions) -> None:
        super().__init__(stream.schema.empty_table(), reading.kernels())
        self.stream = stream
        self.scratch = scratch
        self.progress = reading.progress
        self.orders = orders_in(stream.schema)
        self.kept: list[tuple[str, bool]] = []  # The uses of the columns in the copy.
        self.copy: Spool | list[list[Any]] = []

    def _decode(self, name: str, is_category: bool, cells: Any) -> Column:
        return decode(cells, ColumnRequest(name, self.backend, is_category), self.orders.get(name))

    def _levels(self, name: str, cells: Any) -> Levels:
        return as_levels(self._decode(name, True, cells), self.backend)

    def _batches_of(self, variables: list[Variable], parts: Iterable[list[Any]]) -> Iterator[Batch]:
        start = 0
        with counting_bar(self.progress, None, "reading", " rows") as on_rows:
            for part in parts:
                columns: list[tuple[str, Column]] = []
                for (name, kind, _), cells in zip(variables, part, strict=True):
                    if kind == CATEGORY:
                        columns.append((name, self._levels(name, cells)))
                    else:
                        columns.append(
                            (name, as_numbers(self._decode(name, False, cells), name, kind))
                        )
                count = len(part[0])
                place = partial(_place, self.stream.label, start)
                yield complete_rows(columns, count, place, self.backend)
                start += count
                on_rows(count)

    def _run(self, variables: list[Variable], is_repeated: bool) -> Iterator[list[Any]] | None:
        """Run the stream. Return its parts if they need no copy, and otherwise make one."""
        self.batch(variables)  # It raises if a column is absent, or of the wrong kind.
        names = [variable.name for variable in variables]
        spool = Spool(self.scratch, self.stream.label, self.backend)
        parts = in_parts(self.stream.columns(names), spool.least_rows)
        begun = list(islice(parts, 2))
        self.kept = [variable.use for variable in variables]
        if len(begun) < 2:
            self.copy = begun
            return None
        parts = chain((begun.pop(0) for _ in range(2)), parts)
        if not is_repeated:
            return parts
        levels = [k for k, variable in enumerate(variables) if variable.kind == CATEGORY]
        spool.fill(parts, {k: partial(self._levels, names[k]) for k in levels})
        self.copy = spool
        return None

    def keep(self, variables: list[Variable]) -> None:
        if not self.kept:
            self._run(list({variable.use: variable for variable in variables}.values()), True)

    def _copied_batches(self, variables: list[Variable]) -> Iterator[Batch]:
        places = [self.kept.index(variable.use) for variable in variables]
        if isinstance(self.copy, Spool):
            return self._batches_of(variables, self.copy.columns(places))
        return self._batches_of(variables, ([part[k] for k in places] for part in self.copy))

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        blank = self.batch(variables)
        if not variables:  # A model with no features still needs a column, to count the rows by.
            count = sum(len(cells) for (cells,) in self.stream.columns(self.usable_names()[:1]))
            return Held(blank._replace(n_read=count))
        if not self.kept and (parts := self._run(variables, access.is_repeated)):
            only_read = [self._batches_of(variables, parts)]
            return Streamed(only_read.pop)
        if isinstance(self.copy, Spool):
            return Streamed(partial(self._copied_batches, variables))
        return Held(joined_batches([*self._copied_batches(variables)] or [blank], self.backend))


def _place(label: str, start: int, row: int) -> str:
    return f"{label}, row {start + row}"
