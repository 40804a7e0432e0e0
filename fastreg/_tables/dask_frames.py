"""A Dask frame, whose partitions are decoded where they lie. Only results travel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastreg._formula.variables import Variable
from fastreg._inputs.batch import Batch
from fastreg._inputs.opening import partitions_of
from fastreg._inputs.source import Source
from fastreg._tables.data import ONE_READ, Access, Data
from fastreg._tables.frame_table import FrameTable
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.scratch import Scratch


def _partition_batch(variables: list[Variable], reading: ReadOptions, partition: Any) -> Batch:
    table = FrameTable(reading, partition)
    table.label = "a partition"  # Its rows count from its own start.
    data = Data([table], reading, Scratch())
    return data.batches(variables).only_part


def _partition_series(
    variables: list[Variable], reading: ReadOptions, per_batch: Any, name: str, partition: Any
) -> Any:
    import pandas as pd

    return pd.Series(
        per_batch(_partition_batch(variables, reading, partition)), partition.index, name=name
    )


class DistributedData(Data):
    """Its kinds are those of a frame with no rows, where objects count as text."""

    def __init__(
        self, frame: Any, blank: Any, reading: ReadOptions, on_read: Callable[[int], None]
    ) -> None:
        self.blank = FrameTable(reading, blank.reset_index(drop=True))
        super().__init__([self.blank], reading, Scratch())
        self.is_frame = False
        self.frame = frame
        self.on_read = on_read
        self.persisted: Source | None = None

    def _columns(self, variables: list[Variable]) -> Any:
        keys = [self.blank.keys[self.blank.find(variable.name)] for variable in variables]
        return self.frame[list(dict.fromkeys(keys))]

    def _partitions(self, variables: list[Variable], persists: bool) -> Source:
        return partitions_of(self._columns(variables), persists, self.on_read)

    def lazy_series(
        self, variables: list[Variable], per_batch: Callable[[Batch], Any], name: str
    ) -> Any:
        """Return a number for each row, with the frame's own index."""
        function = partial(_partition_series, variables, self.reading, per_batch, name)
        return self._columns(variables).map_partitions(function, meta=(name, "float64"))

    def keep(self, variables: list[Variable]) -> None:
        """Run the graph once, since a second run might give other rows."""
        if not (self.persisted and self._are_kept(variables)):
            self.persisted = self._partitions(variables, True)
            self.kept = {variable.use for variable in variables}

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        if access.is_repeated:
            self.keep(variables)
        if self.persisted and self._are_kept(variables):
            partitions = self.persisted
        else:
            partitions = self._partitions(variables, False)
        return partitions.map(partial(_partition_batch, variables, self.reading))
