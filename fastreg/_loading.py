"""Opening saved models."""

import os
from typing import Any

from fastreg._estimators.restoring import restore
from fastreg._storage.json_files import read_state
from fastreg._storage.state import check_stamp


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. The file is data alone: loading runs no code from it."""
    try:
        state = read_state(path)
        check_stamp(state)
        if state["kind"] == "TableModel":
            from fastreg.tables import TableModel

            return restore(state, (TableModel,))
        return restore(state)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: it is damaged ({error!r})") from None
