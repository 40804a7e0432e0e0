"""From names, globs and pipes to files that can be read more than once."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

STANDARD_INPUT = "-"
# A pipe has no name to say what it holds.
_SUFFIXES = {
    b"\x1f\x8b": ".gz",
    b"(\xb5/\xfd": ".zst",
    b"\xfd7zXZ": ".xz",
    b"PAR1": ".parquet",
    b"PK\x03\x04": ".zip",
    b"\xd0\xcf\x11\xe0": ".xls",
    **{b"BZh%d1AY" % level: ".bz2" for level in range(1, 10)},
}


class File(NamedTuple):
    path: Path
    label: str
    suffix: str
    member: str | None = None  # of a zip archive


class Scratch:
    """A temporary folder, which is made only if it is needed."""

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="fastreg-")

    def new_path(self, suffix: str = "") -> Path:
        return Path(self._folder.name, os.urandom(8).hex() + suffix)


@contextmanager
def scratch_space() -> Iterator[Scratch]:
    scratch = Scratch()
    try:
        yield scratch
    finally:
        if "_folder" in vars(scratch):
            scratch._folder.cleanup()


def _spooled(stream: Any, label: str, suffix: str, scratch: Scratch) -> File:
    with (path := scratch.new_path()).open("w+b") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
        copy.seek(0)
        start = copy.read(8)
    return File(
        path,
        label,
        suffix or next((s for mark, s in _SUFFIXES.items() if start.startswith(mark)), ""),
    )


def _file(name: str, scratch: Scratch) -> File:
    suffix = os.path.splitext(name)[1].lower()
    if os.path.isfile(name) and not name.startswith(("/dev/stdin", "/dev/fd/")):
        return File(Path(name), name, suffix)
    if os.path.isdir(name):
        raise ValueError(f"{name} is a folder; name its files, or give a pattern like *.csv")
    if Path(name).is_block_device() or (Path(name).is_char_device() and name != "/dev/stdin"):
        raise ValueError(f"{name} is a device, which may never end; save the table first")
    with open(name, "rb") as stream:
        return _spooled(stream, name, suffix, scratch)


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
    names = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if not names:
        hint = "; only local files are read" if "://" in name else ""
        raise FileNotFoundError(f"no file matches {name}{hint}")
    return [_file(name, scratch) for name in names]


def without_repeats(sources: list[Any], notes: list[str]) -> list[Any]:
    """Return each file once, by whatever paths or links it is named."""
    distinct: dict[Any, Any] = {}
    for place, source in enumerate(sources):
        status = source.path.stat() if isinstance(source, File) else None
        key = (status.st_dev, status.st_ino or os.path.realpath(source.path)) if status else place
        if key in distinct:
            notes.append(f"{source.label} is named twice, and is read once")
        distinct.setdefault(key, source)
    return list(distinct.values())
