"""Temporary files that last as long as one call."""

import os
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO


class Scratch(ExitStack):
    """The folder is made only if a file with a name is needed."""

    @cached_property
    def _folder(self) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(prefix="fastreg-"))

    def new_path(self, suffix: str = "") -> Path:
        return Path(self._folder, os.urandom(8).hex() + suffix)

    def unnamed_file(self) -> IO[bytes]:
        """Return a private file, which the system removes however the process ends."""
        return self.enter_context(tempfile.TemporaryFile(prefix="fastreg-", buffering=0))
