"""Temporary files that last as long as one call."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO


class Scratch:
    """The folder is made only if a file with a name is needed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup

    @cached_property
    def _folder(self) -> str:
        return self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fastreg-"))

    def new_path(self, suffix: str = "") -> Path:
        return Path(self._folder, os.urandom(8).hex() + suffix)

    def unnamed_file(self) -> IO[bytes]:
        """Return a private file, which the system removes however the process ends."""
        return self.cleanup.enter_context(tempfile.TemporaryFile(prefix="fastreg-"))


@contextmanager
def scratch_space() -> Iterator[Scratch]:
    with ExitStack() as cleanup:
        yield Scratch(cleanup)
