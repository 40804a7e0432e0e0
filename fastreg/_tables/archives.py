"""Compressed files and zip archives. The libraries that unpack them verify them."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from fastreg._base.text import list_names
from fastreg._tables.files import PARQUET, File
from fastreg._tables.scratch import Scratch

TEXT = (".csv", ".tsv", ".tab", ".psv", ".dat", ".data", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW = (".arrow", ".arrows", ".feather", ".ipc")
BINARY = (*PARQUET, *WORKBOOKS, *ARROW, ".dta")
# Entries that mark an archive with no name of its own as a workbook.
_WORKBOOK_ENTRIES = {"xl/workbook.xml": ".xlsx", "content.xml": ".ods"}


class _EveryStream:
    """Unpacks streams that follow one another. Python's own readers stop quietly at a bad one."""

    def __init__(self, make: Callable[[], Any], file: IO[bytes]) -> None:
        self.make = make
        self.file = file
        self.stream = make()
        self.waiting = b""

    def read(self, size: int) -> bytes:
        while True:
            if self.stream.eof:
                self.waiting = self.stream.unused_data.lstrip(b"\0")
                while not self.waiting and (block := self.file.read(size)):
                    self.waiting = block.lstrip(b"\0")  # xz allows padding between streams.
                if not self.waiting:
                    return b""
                self.stream = self.make()
            elif self.stream.needs_input:
                self.waiting = self.file.read(size)
                if not self.waiting:
                    raise EOFError("it ends inside a stream")
            unpacked = self.stream.decompress(self.waiting, size)
            self.waiting = b""
            if unpacked:
                return unpacked


_UNPACKERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": lambda file: nullcontext(_EveryStream(bz2.BZ2Decompressor, file)),
    ".xz": lambda file: nullcontext(_EveryStream(lzma.LZMADecompressor, file)),
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
# RuntimeError is how zipfile reports a password, or a method that it lacks.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


@contextmanager
def reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except (PermissionError, InterruptedError):
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"{label}: it cannot be read, and may be damaged or cut short: {error}"
        ) from None


@contextmanager
def open_bytes(file: File) -> Iterator[Any]:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(file.path.open("rb"))
        with reporting_damage(file.label):
            if file.member:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(file.member))
            elif file.suffix in _UNPACKERS:
                stream = stack.enter_context(_UNPACKERS[file.suffix](stream))
        yield stream


def entries_of(file: File) -> list[zipfile.ZipInfo]:
    with reporting_damage(file.label), zipfile.ZipFile(file.path) as archive:
        return [entry for entry in archive.infolist() if not entry.is_dir()]


def refuse_size(label: str, size: float, limit: float, resource: str) -> None:
    if size > limit:
        raise ValueError(
            f"{label} would unpack to {size / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f} "
            f"GB: {resource}"
        )


def _rank(name: str) -> int:
    """Rank an entry: tables first, then what may be a table or notes, and then the rest."""
    path = PurePosixPath(name.lower())
    if path.name.startswith((".", "readme", "license", "licence")) or "__macosx" in path.parts:
        return 3
    if path.suffix == ".txt":
        return 1
    if path.suffix in TEXT + BINARY:
        return 0
    return 3 if path.suffix else 2


def table_in_zip(file: File, scratch: Scratch) -> File:
    entries = {entry.filename: entry for entry in entries_of(file)}
    if suffix := next((s for name, s in _WORKBOOK_ENTRIES.items() if name in entries), None):
        return file._replace(suffix=suffix)
    best = min(map(_rank, entries), default=3)
    tables = [name for name in entries if _rank(name) == best < 3]
    if len(tables) != 1:
        held = f"{len(tables)} tables" if tables else "no table"
        raise ValueError(
            f"{file.label} holds {held}, among {list_names(tables or list(entries))}; unpack "
            "the one to read"
        )
    name = tables[0]
    free = shutil.disk_usage(tempfile.gettempdir()).free
    refuse_size(file.label, entries[name].file_size, free / 2, "half of the free temporary disk")
    inner = File(file.path, f"{name} in {file.label}", PurePosixPath(name.lower()).suffix, name)
    if inner.suffix not in BINARY:
        return inner
    with (
        open_bytes(inner) as stream,
        reporting_damage(inner.label),
        (path := scratch.new_path()).open("wb") as copy,
    ):
        shutil.copyfileobj(stream, copy, 1 << 20)
    return File(path, inner.label, inner.suffix)
