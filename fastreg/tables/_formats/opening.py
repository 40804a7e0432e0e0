"""From what the user passed to tables: paths, globs, Parquet files and data frames."""

import glob
import os
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
import pyarrow.parquet as pq

from fastreg.tables._formats.text_file import TextFile
from fastreg.tables._names import Wanted
from fastreg.tables._reading import Engine, tidy
from fastreg.tables._table import Table, unreadable

PARQUET = (".parquet", ".parq", ".pq")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".feather")


def list_sources(source: Any) -> list[Any]:
    """Each file as a Path, and each frame as it is."""
    if isinstance(source, list | tuple):
        if not source:
            raise ValueError("the list of sources is empty")
        return [found for item in source for found in list_sources(item)]
    if not isinstance(source, str | os.PathLike):
        return [source]
    name = os.path.expanduser(source)
    # A name such as g[1].csv means that very file, if there is one.
    names = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if not names:
        hint = "; only local files are read" * ("://" in name)
        raise FileNotFoundError(f"no file matches {name}{hint}")
    for name in names:
        if os.path.isdir(name):
            raise ValueError(f"{name} is a folder; name its files, or give a pattern like *.csv")
        if not os.path.isfile(name):
            raise ValueError(f"{name} is a pipe or a device, which cannot be read twice; save it")
    return [Path(name) for name in names]


def open_table(engine: Engine, source: Any, wanted: Wanted) -> Table:
    if not isinstance(source, Path):
        return _open_frame(engine, source)
    if source.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"{source} is not CSV, TSV or Parquet; save it as one of those")
    if source.suffix.lower() in PARQUET:
        return _open_parquet(engine, source)
    return TextFile(engine, source, wanted)


def _typed_table(engine: Engine, label: str, schema: Any, relation: str) -> Table:
    table = Table(engine, label, [tidy(name) for name in schema.names], schema.types)
    table.scan = f"{relation} AS source({', '.join(f'c{j}' for j in range(len(schema)))})"
    return table


def _open_parquet(engine: Engine, path: Path) -> Table:
    try:
        with path.open("rb") as file:
            schema = pq.read_schema(file)
    except pa.ArrowException as error:
        raise unreadable(str(path), error) from None
    table = _typed_table(
        engine, str(path), schema, "read_parquet($path, hive_partitioning = false)"
    )
    table.variables["path"] = glob.escape(str(path.absolute()))
    return table


def _open_frame(engine: Engine, source: Any) -> Table:
    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"source must be a path, a list of paths or a data frame, not a {type(source).__name__}"
        )
    columns = []
    for column in frame.iter_columns():
        try:
            columns.append(column.to_arrow())
        except pa.ArrowException as error:
            raise ValueError(f"the frame's column {column.name!r} is mixed: {error}") from None
    # DuckDB has no half-precision type.
    columns = [c.cast("float32") if pa.types.is_float16(c.type) else c for c in columns]
    arrow = pa.table(columns, [f"c{j}" for j in range(len(columns))])
    schema = pa.schema(zip(map(str, frame.columns), arrow.schema.types, strict=True))
    table = _typed_table(engine, "the frame", schema, "frame")
    table.variables["frame"] = arrow
    return table
