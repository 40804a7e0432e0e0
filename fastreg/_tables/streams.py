"""Queries, lazy frames, datasets and cursors, as a schema and one run of Arrow batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, starmap
from typing import Any

from fastreg._base import thresholds
from fastreg._inputs.decoding import library_of


class ArrowStream:
    """`run` takes the names of the columns that are wanted, and may yield others too."""

    def __init__(
        self,
        label: str,
        schema: Any,
        run: Callable[[list[str]], Iterable[Any]],
        has_fixed_order: bool = True,
        may_be_spent: bool = False,
    ) -> None:
        self.has_fixed_order = has_fixed_order
        self.may_be_spent = may_be_spent
        self.label = label
        self.schema = schema
        self._run = run
        self._has_run = False

    def columns(self, names: list[str]) -> Iterator[list[Any]]:
        """Run the source, and yield these columns of each batch."""
        assert not self._has_run, "a second run might give other rows"
        self._has_run = True
        has_batches = False
        for batch in self._run(list(dict.fromkeys(names))):
            has_batches |= batch.num_rows > 0
            if absent := set(names) - set(batch.schema.names):
                raise ValueError(f"a later part of {self.label} has no column {min(absent)!r}")
            yield [batch.column(name) for name in names]
        if self.may_be_spent and not has_batches:
            raise ValueError(f"{self.label} has no rows left; it can be read once, so run it again")


def _package_of(source: Any) -> str:
    return type(source).__module__.partition(".")[0].lstrip("_")


def is_stream(source: Any) -> bool:
    """Return whether a source yields Arrow batches, and is not a frame in memory."""
    if library_of(source) == "narwhals":
        return is_stream(source.to_native())
    kind = type(source)
    if isinstance(source, Iterator):
        return True
    if library_of(source):
        if hasattr(kind, "__len__"):  # An Arrow table can make a reader too.
            return False
        return any(
            hasattr(kind, name) for name in ("collect", "scanner", "to_reader", "read_next_batch")
        )
    methods = "__arrow_c_stream__", "to_arrow_reader", "fetch_record_batch"
    return any(hasattr(kind, name) for name in methods)


def _of_lazy_frame(frame: Any) -> ArrowStream:
    import polars as pl
    import pyarrow as pa

    if not hasattr(frame, "collect_batches"):
        raise ValueError("a lazy frame needs polars 1.34 or later; upgrade it, or collect() first")

    def as_arrow_takes_it(j: int) -> Any:
        column = pl.nth(j)  # By position, since polars takes some names for patterns.
        return column.cast(pl.Decimal(38, 0)) if "Int128" in str(dtypes[j]) else column

    def arrow_field(j: int, name: str) -> Any:
        if dtypes[j].is_object() or (dtypes[j].is_nested() and "Int128" in str(dtypes[j])):
            return pa.field(name, pa.list_(pa.null()))
        return blank.select(as_arrow_takes_it(j)).to_arrow().schema[0]

    def run(names: list[str]) -> Iterator[Any]:
        chosen = frame.select([as_arrow_takes_it(schema.names().index(name)) for name in names])
        for batch in chosen.collect_batches(chunk_size=thresholds.BATCH_ROWS):
            yield from batch.to_arrow().to_batches()

    schema = frame.collect_schema()
    dtypes = schema.dtypes()
    blank = pl.DataFrame(schema=schema)
    return ArrowStream(
        "the lazy frame",
        pa.schema(starmap(arrow_field, enumerate(schema))),
        run,
        has_fixed_order=False,
    )


def _of_relation(relation: Any) -> ArrowStream:
    import pyarrow as pa

    if not hasattr(type(relation), "to_arrow_reader"):
        raise ValueError("a query needs DuckDB 1.5 or later; upgrade it, or fit its .arrow()")

    def run(names: list[str]) -> Any:
        quoted = ('"' + name.replace('"', '""') + '"' for name in names)
        return relation.project(", ".join(quoted)).to_arrow_reader(thresholds.BATCH_ROWS)

    return ArrowStream("the query", pa.table(relation.limit(0)).schema, run, has_fixed_order=False)


def _of_frames(frames: Iterator[Any]) -> ArrowStream:
    """The columns' kinds are those of the first frame."""
    import pyarrow as pa

    def as_table(frame: Any) -> Any:
        if not (library_of(frame) or isinstance(frame, dict)):
            raise TypeError(
                f"the stream must yield frames or batches, not a {type(frame).__name__}"
            )
        return pa.table(frame)

    tables = map(as_table, frames)
    if (first := next(tables, None)) is None:
        raise ValueError("the stream has no rows left; it can be read once, so run it again")
    return ArrowStream("the stream", first.schema, lambda _: chain([first], tables))


def open_stream(source: Any) -> ArrowStream:
    import pyarrow as pa

    if library_of(source) == "narwhals":
        return open_stream(source.to_native())
    if library_of(source) == "polars":
        return _of_lazy_frame(source)
    if _package_of(source) == "duckdb" and hasattr(source, "project"):
        return _of_relation(source)
    if hasattr(type(source), "scanner"):
        scan = partial(
            source.to_batches,
            batch_size=thresholds.BATCH_ROWS,
            batch_readahead=2,
            fragment_readahead=1,
        )
        return ArrowStream("the dataset", source.schema, lambda names: scan(columns=names))
    for method in ("to_reader", "to_arrow_reader", "fetch_record_batch"):
        if hasattr(type(source), method):
            source = getattr(source, method)()
            break
    if not hasattr(source, "__arrow_c_stream__"):
        return _of_frames(source)
    reader = source if library_of(source) == "pyarrow" else pa.RecordBatchReader.from_stream(source)
    return ArrowStream("the stream", reader.schema, lambda _: reader, may_be_spent=True)
