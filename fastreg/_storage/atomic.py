"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A new file to write, which takes the place of `path` only if the block succeeds."""
    final = Path(os.path.realpath(path))
    if not final.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    if final.exists() and not final.is_file():
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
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
