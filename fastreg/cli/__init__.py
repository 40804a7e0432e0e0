"""The `fastreg` command."""

from fastreg.cli._main import main

__all__ = ["main"]
