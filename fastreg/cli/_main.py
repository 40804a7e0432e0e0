"""Running a command. Results go to standard output, and all else to standard error."""

import errno
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from fastreg._base.text import printable
from fastreg._formula.tokens import FormulaError
from fastreg._functions import info
from fastreg._tables.flags import IS_COMMAND
from fastreg.cli._arguments import make_parser

# As a shell reports those signals.
_INTERRUPTED = 130
_CLOSED_PIPE = 141


def _unwind(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Name options by their flags, and remove temporary files when told to stop."""
    with ExitStack() as undo:
        undo.callback(IS_COMMAND.reset, IS_COMMAND.set(True))
        for name in ("SIGTERM", "SIGHUP"):
            with suppress(AttributeError, ValueError):  # There is none, or this is another thread.
                if signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:
                    undo.callback(signal.signal, number, signal.signal(number, _unwind))
        yield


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


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls it an invalid argument, as it does a bad file name."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parsed = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _as_a_command(), _one_line_messages():
            if parsed.command == "info":
                print("\n".join(f"{name}: {value}" for name, value in info().items()))
            else:
                from fastreg.cli import _commands

                getattr(_commands, parsed.command)(parsed)
            sys.stdout.flush()
    except (KeyboardInterrupt, InterruptedError):
        _say("error", "interrupted")
        return _INTERRUPTED
    except FormulaError as error:
        _say("error", str(error).partition("\n")[0])
        return 1
    except (ValueError, TypeError, OSError, ImportError, ArithmeticError, MemoryError) as error:
        if _is_closed_pipe(error):
            # Or Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _CLOSED_PIPE
        _say("error", str(error) or type(error).__name__)
        return 1
    return 0
