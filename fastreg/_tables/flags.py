"""Messages name options as the command's flags. A caller in Python is given the keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

IS_COMMAND = ContextVar("is_command", default=False)
_NAMES = (
    "na not-na sep quote decimal thousands date-format encoding skip rows sheet features "
    "categorical weights unseen match step keep"
)
_FLAG = re.compile(
    rf"(?<![\w'-])--({'|'.join(_NAMES.split())})(?![\w-])(?: (''|[01]\b|exact|loose))?"
)


def _as_keyword(found: re.Match[str]) -> str:
    value = found[2] or ""
    return f"{found[1].replace('-', '_')}={repr(value) if value.isalpha() else value}"


def worded(message: str) -> str:
    if IS_COMMAND.get():
        return message
    return _FLAG.sub(_as_keyword, message)


@contextmanager
def in_callers_terms() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) is ValueError and len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (worded(error.args[0]),)
        raise
