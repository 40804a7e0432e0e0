"""Messages name options as the command's flags. A caller in Python is given the keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

IS_COMMAND = ContextVar("is_command", default=False)
_NAMES = (
    "na not-na sep quote decimal thousands date-format encoding skip rows sheet features "
    "categorical weights unseen"
)
_FLAG = re.compile(rf"(?<![\w'-])--({'|'.join(_NAMES.split())})(?![\w-])(?: (''|[01]\b))?")


def worded(message: str) -> str:
    if IS_COMMAND.get():
        return message
    return _FLAG.sub(lambda found: f"{found[1].replace('-', '_')}={found[2] or ''}", message)


@contextmanager
def in_callers_terms() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) is ValueError and len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (worded(error.args[0]),)
        raise
