"""From names, globs and pipes to files that can be read more than once."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

from fastreg._tables.scratch import Scratch

STANDARD_INPUT = "-"
PARQUET = (".parquet", ".parq", ".pq")
# A pipe has no name to say what it holds, and a file's name may mislead.
_SUFFIXES = {
    b"ARROW1\0\0": ".arrow",
    b"\xff\xff\xff\xff": ".arrow",
    b"FEA1": ".feather1",
    b"<stata_dta>": ".dta",
    b"SQLite format 3\0": ".sqlite",
    b"\x1f\x8b": ".gz",
    b"(\xb5/\xfd": ".zst",
    b"\xfd7zXZ": ".xz",
    b"PAR1": ".parquet",
    b"PK\x03\x04": ".zip",
    b"\xd0\xcf\x11\xe0": ".xls",
    **{b"BZh%d1AY" % level: ".bz2" for level in range(1, 10)},
}
_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_.*)|.*\.(_COPYING_|crc)$")
_TABLE_FORMATS = {
    "_delta_log": ("a Delta", "polars.scan_delta or deltalake"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg or pyiceberg"),
    ".hoodie": ("a Hudi", "hudi"),
}


class File(NamedTuple):
    path: Path
    label: str
    suffix: str
    member: str | None = None  # of a zip archive
    partitions: tuple[tuple[str, str], ...] = ()  # The names and values in its folders' names.


def suffix_by_content(path: Path) -> str:
    """Return the usual suffix of the format whose mark a file starts with, or nothing."""
    with path.open("rb") as file:
        start = file.read(16)
    return next((suffix for mark, suffix in _SUFFIXES.items() if start.startswith(mark)), "")


def _spooled(stream: Any, label: str, suffix: str, scratch: Scratch) -> File:
    with (path := scratch.new_path()).open("wb") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return File(path, label, suffix or suffix_by_content(path))


def _file(name: str, scratch: Scratch) -> File:
    suffix = os.path.splitext(name)[1].lower()
    if os.path.isfile(name) and not name.startswith(("/dev/stdin", "/dev/fd/")):
        return File(Path(name), name, suffix)
    if Path(name).is_block_device() or (Path(name).is_char_device() and name != "/dev/stdin"):
        raise ValueError(f"{name} is a device, which may never end; save the table first")
    with open(name, "rb") as stream:
        return _spooled(stream, name, suffix, scratch)


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Return the names so that part.2 comes before part.10."""

    def key(name: str) -> list[Any]:
        pieces: list[Any] = re.split(r"([0-9]+)", name)
        pieces[1::2] = map(int, pieces[1::2])
        return pieces

    return sorted(sorted(names), key=key)


def _is_left_by_a_writer(name: str, root: str, pattern: str) -> bool:
    """Return whether a file is a marker or a draft, which the pattern did not ask for outright."""
    *folders, last = Path(os.path.relpath(name, root or ".")).parts
    asked = [part for part in Path(pattern).parts if part.startswith(("_", "."))]
    hidden = [part for part in folders if part.startswith(("_", ".")) and "=" not in part]
    if _MARKER.fullmatch(last) or (last.startswith(("_", ".")) and _is_parquet(name)):
        hidden.append(last)
    if os.path.isdir(name) and last.startswith(("_", ".")) and "=" not in last:
        hidden.append(last)
    return any(not any(fnmatch(part, own) for own in asked) for part in hidden)


def _refuse_table_formats(names: list[str]) -> None:
    """Refuse a table whose log says which of its files are still alive."""
    folders = {folder for name in names for folder in Path(name).absolute().parents}
    for folder in sorted(folders):
        for mark, (kind, reader) in _TABLE_FORMATS.items():
            if next(folder.glob(mark), None):
                raise ValueError(
                    f"{folder} is {kind} table, whose folder may hold files that are no longer "
                    f"part of it; read it with {reader}, and fit that"
                )


def _parquet_in(folder: str) -> list[File]:
    """Return every Parquet file below a folder, but for the hidden ones that writers leave."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith((".", "_"))]
        shown = [name for name in names if not (name.startswith((".", "_")) or _MARKER.match(name))]
        found += [os.path.join(parent, name) for name in shown]
    found = _in_natural_order(filter(_is_parquet, found))
    files = [File(Path(name), name, ".parquet") for name in found]
    if not files:
        raise ValueError(
            f"{folder} is a folder with no Parquet; name its files, or give a pattern like *.csv"
        )
    return files


def _fail(error: OSError) -> NoReturn:
    raise error


def _is_parquet(name: str) -> bool:
    """Hive writes files with no suffix."""
    return name.lower().endswith(PARQUET) or (
        os.path.isfile(name) and suffix_by_content(Path(name)) == ".parquet"
    )


def _with_partitions(file: File, root: str) -> File:
    if file.suffix not in PARQUET or file.label == root:
        return file
    folders = Path(os.path.relpath(file.label, root or ".")).parts[:-1]
    pairs = (folder.partition("=") for folder in folders)
    return file._replace(
        partitions=tuple(
            (unquote(name), unquote(value)) for name, mark, value in pairs if name and mark
        )
    )


def list_sources(source: Any, scratch: Scratch) -> list[Any]:
    """Return each file as a File, and each frame as it is. A pipe is copied, once."""
    if isinstance(source, File):
        return [source]
    if isinstance(source, list | tuple):
        if not source:
            raise ValueError("the list of sources is empty")
        if sum(isinstance(item, str) and item == STANDARD_INPUT for item in source) > 1:
            raise ValueError("standard input can be named only once")
        return [found for item in source for found in list_sources(item, scratch)]
    if not isinstance(source, str | os.PathLike):
        return [source]
    if source == STANDARD_INPUT and not os.path.isfile(source):
        return [_spooled(sys.stdin.buffer, "standard input", "", scratch)]
    name = os.path.expanduser(source)
    # A name such as g[1].csv means that very file, if there is one.
    # Partitions are the folders below what was named outright.
    root = name
    names = [name]
    if not os.path.exists(name):
        root = os.path.dirname(re.split(r"[*?[]", name)[0])
        matches = _in_natural_order(glob.glob(name, recursive=True))
        names = [found for found in matches if not _is_left_by_a_writer(found, root, name)]
    if not names:
        hint = "; only local files are read" if "://" in name else ""
        raise FileNotFoundError(f"no file matches {name}{hint}")
    files = []
    for found in names:
        files += _parquet_in(found) if os.path.isdir(found) else [_file(found, scratch)]
    if not os.path.isfile(name):
        _refuse_table_formats([file.label for file in files if file.suffix in PARQUET])
    return [_with_partitions(file, root) for file in files]


def without_repeats(sources: list[Any], notes: list[str]) -> list[Any]:
    """Return each file once, by whatever paths or links it is named."""
    distinct: dict[Any, Any] = {}
    for place, source in enumerate(sources):
        status = source.path.stat() if isinstance(source, File) else None
        key = (status.st_dev, status.st_ino or os.path.realpath(source.path)) if status else place
        if key in distinct:
            notes.append(f"{os.path.basename(source.label)} is named twice, and is read once")
        distinct.setdefault(key, source)
    return list(distinct.values())
