"""Results as CSV, in which no text can become a spreadsheet's formula."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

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
    if pa.types.is_nested(kind):
        cells = pa.array(
            [None if value is None else str(value) for value in cells.to_pylist()], pa.string()
        )
    text = cells.cast(pa.large_string()).fill_null("")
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


def write_rows(columns: list[Any], file: IO[bytes]) -> None:
    """Write NumPy or Arrow columns. A NaN is an empty cell."""
    lines = pc.binary_join_element_wise(*map(_spelled, columns), _text(","))
    # Readers skip a blank line, which would shift the rows below it.
    lines = pc.if_else(pc.equal(lines, _text("")), _text('""'), lines)
    if len(lines):
        file.write("\n".join([*lines.to_pylist(), ""]).encode())


def write_header(names: list[str], file: IO[bytes]) -> None:
    write_rows([[name] for name in names], file)
