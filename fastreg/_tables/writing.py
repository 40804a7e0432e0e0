"""Results as Parquet, as Feather, or as CSV in which no text can become a spreadsheet's formula."""

import os
from contextlib import closing
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.overlap import overlapped
from fastreg._tables.archives import ARROW, WORKBOOKS
from fastreg._tables.files import PARQUET

SYNCED_BATCHES = 16
_NOT_WRITTEN = (".tsv", ".json", ".jsonl", ".dta", ".orc", ".gz", ".bz2", ".xz", ".zst", ".zip")
_FORMULA = r"^[\s\x{feff}]*[-=+@＝＋－＠]|^[\t\r]"
_NUMBER = r"^\s*[-+][$€£¥]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?%?\s*$"


def _text(value: str | None) -> Any:
    return pa.scalar(value, pa.large_string())


def _spelled(column: Any) -> Any:
    cells = (
        pa.array(column, from_pandas=True)
        if not isinstance(column, pa.Array | pa.ChunkedArray)
        else column
    )
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_nested(kind) or kind == pa.uuid():
        cells = pa.array(
            [None if value is None else str(value) for value in cells.to_pylist()], pa.string()
        )
    try:
        text = cells.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise ValueError(f"CSV cannot hold a column of {kind}; write Parquet or Feather") from None
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return text
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise(_text("'"), text, _text("")), text)
    # Some spreadsheets split at semicolons and tabs too.
    quoted = pc.binary_join_element_wise(
        _text('"'), pc.replace_substring(text, '"', '""'), _text('"'), _text("")
    )
    return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), quoted, text)


def _write_rows(columns: list[Any], file: IO[bytes]) -> None:
    """Write NumPy or Arrow columns. A NaN is an empty cell."""
    lines = pc.binary_join_element_wise(*map(_spelled, columns), _text(","))
    # Readers skip a blank line, which would shift the rows below it.
    lines = pc.if_else(pc.equal(lines, _text("")), _text('""'), lines)
    if len(lines):
        file.write("\n".join([*lines.to_pylist(), ""]).encode())


def format_of(path: str | None) -> str:
    """Return the format that an output's suffix asks for. Any that is not known means CSV."""
    suffix = os.path.splitext(path or "")[1].lower()
    if suffix in PARQUET or suffix in ARROW:
        return "parquet" if suffix in PARQUET else "feather"
    if suffix in (*WORKBOOKS, *_NOT_WRITTEN):
        raise ValueError(f"cannot write {path}: give it the suffix .csv, .parquet or .feather")
    return "csv"


def write_batches(reader: Any, kind: str, file: IO[bytes]) -> None:
    if kind == "csv":
        _write_rows([[name] for name in reader.schema.names], file)
        for batch in reader:
            _write_rows(batch.columns, file)
        return
    if kind == "parquet":
        import pyarrow.parquet as pq

        # A dictionary of predictions or of ids would only be built to be thrown away.
        keys = [field.name for field in reader.schema if not pa.types.is_primitive(field.type)]
        writer = pq.ParquetWriter(file, reader.schema, use_dictionary=keys)
    else:
        # This format allows a column one dictionary, and each batch may have its own.
        fields = [
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in reader.schema
        ]
        reader = reader.cast(pa.schema(fields))
        writer = pa.ipc.new_file(file, reader.schema)
    with writer:
        written = overlapped(writer.write_batch, reader)
        # The disk works meanwhile, and not all at the end.
        every_few = islice(written, SYNCED_BATCHES, None, SYNCED_BATCHES)
        with closing(written):
            for _ in overlapped(lambda _: os.fsync(file.fileno()), every_few):
                pass
