"""A text file as blocks of UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator

from fastreg._tables.archives import open_bytes, reporting_damage
from fastreg._tables.files import File
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.text.dialect import MAX_ROW_BYTES, Dialect

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")


def _unpacked(file: File, size: int) -> Iterator[bytes]:
    with open_bytes(file) as stream, reporting_damage(file.label):
        while block := stream.read(size):
            yield block


def _as_utf8(blocks: Iterable[bytes], label: str, reading: ReadOptions) -> Iterator[bytes]:
    """Yield UTF-8, in which a separator of several bytes has become one that Arrow takes."""
    encoding = reading.encoding or "utf-8"
    separator = reading.separator or ","
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.replace(separator, Dialect(separator, "").delimiter).encode()
    except UnicodeError:
        raise ValueError(f"{label} is not {encoding}; give its --encoding") from None


def too_long(label: str) -> ValueError:
    return ValueError(f"{label}: a row is over {MAX_ROW_BYTES >> 20} MiB long, which is the limit")


def text_blocks(file: File, reading: ReadOptions, size: int) -> Iterator[bytes]:
    """Yield the text without any BOM or skipped lines. The last block ends in a line end."""

    def ended() -> Iterator[bytes]:
        blocks = _unpacked(file, size)
        last = None
        if reading.encoding or not (reading.separator or "").isascii():
            blocks = _as_utf8(blocks, file.label, reading)
        for block in blocks:
            yield (last := block.removeprefix(codecs.BOM_UTF8) if last is None else block)
        if last and not last.endswith(b"\n"):
            yield b"\n"

    return after_lines(ended(), reading.skip or 0, file.label)


def after_lines(blocks: Iterator[bytes], count: int, label: str) -> Iterator[bytes]:
    if not count:
        yield from blocks
        return
    text = b""
    for block in blocks:
        text = text + block
        at = 0
        # A carriage return at the very end may be half of a line end.
        while (
            count
            and (line := _LINE.match(text, at))
            and text[line.end() - 1 : line.end() + 1] != b"\r"
        ):
            at = line.end()
            count = count - 1
        if len(text := text[at:]) > MAX_ROW_BYTES:
            raise too_long(label)
        if not count:
            yield text
            break
    yield from blocks
