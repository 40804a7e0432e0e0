"""Running a command. Results go to standard output, and all else to standard error."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fastreg._base.text import printable
from fastreg._formula.tokens import FormulaError
from fastreg._functions import info
from fastreg.cli._arguments import make_parser

_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as a shell reports those signals


def _say(kind: str, message: object) -> None:
    print(f"fastreg: {kind}: {printable(str(message))}", file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("note", record.getMessage())


@contextmanager
def _one_line_messages() -> Iterator[None]:
    logger = logging.getLogger("fastreg")
    handler = _Notes()
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            yield
    finally:
        logger.removeHandler(handler)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parsed = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _one_line_messages():
            if parsed.command == "info":
                print("\n".join(f"{name}: {value}" for name, value in info().items()))
            else:
                from fastreg.cli import _commands

                getattr(_commands, parsed.command)(parsed)
            sys.stdout.flush()
    except (KeyboardInterrupt, InterruptedError):
        _say("error", "interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except FormulaError as error:
        _say("error", str(error).partition("\n")[0])
        return 1
    except (ValueError, TypeError, OSError, ImportError, ArithmeticError, MemoryError) as error:
        _say("error", str(error) or type(error).__name__)
        return 1
    return 0
