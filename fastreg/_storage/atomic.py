"""Writing a file whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]
_MAX_LINKS = 40


def _descriptor_named(path: PathLike) -> int | None:
    """Return the descriptor that a path such as /dev/stdout names. Its file is the shell's."""
    link = Path(path).absolute()
    for _ in range(_MAX_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if named := re.fullmatch(rf"/(?:dev|proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)", str(link)):
            return int(named[1])
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


@contextmanager
def _sending(descriptor: int) -> Iterator[Path]:
    with open(descriptor, "wb", closefd=False) as stream, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("rb") as file:
            shutil.copyfileobj(file, stream)


def replacing(path: PathLike) -> AbstractContextManager[Path]:
    """Yield a new file to write.

    Only if the block succeeds does it take the place of `path`, or go to the open stream that
    `path` names.
    """
    descriptor = _descriptor_named(path)
    return _renaming(path) if descriptor is None else _sending(descriptor)


@contextmanager
def _renaming(path: PathLike) -> Iterator[Path]:
    final = Path(os.path.realpath(path))
    if not final.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    if final.exists() and not final.is_file():
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
    if final.exists() and not (final.stat().st_mode & 0o222 and os.access(final, os.W_OK)):
        raise PermissionError(f"cannot write {os.fspath(path)}: it is read-only")
    draft = final.with_name(f".fastreg-{os.urandom(8).hex()}{final.suffix}")
    # The old file may be private, so its successor is too until it takes on the old mode.
    draft.touch(0o600 if final.exists() else 0o666, exist_ok=False)
    try:
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, draft)
        os.replace(draft, final)
    finally:
        draft.unlink(missing_ok=True)
