"""What each column of a table means to the model."""

from difflib import get_close_matches
from typing import Any, NamedTuple

from fastreg._inputs.schema import list_names

NUMBER = "number"
FLAG = "flag"
DATE = "date"
CATEGORY = "category"


class Column(NamedTuple):
    name: str
    kind: str = NUMBER
    levels: tuple[str, ...] = ()  # the baseline first


def no_such_column(source: str, name: Any, names: list[str]) -> ValueError:
    folded = {each.casefold(): each for each in names}
    near = get_close_matches(str(name).casefold()[:100], folded, 1)
    hint = f"did you mean {folded[near[0]]!r}? Its" if near else "its"
    return ValueError(f"{source} has no column {name!r}; {hint} columns are {list_names(names)}")


def column_state(column: Column) -> dict[str, Any]:
    return {"name": column.name, "kind": column.kind, "levels": column.levels}


def restore_column(state: dict[str, Any]) -> Column:
    column = Column(str(state["name"]), state["kind"], tuple(map(str, state["levels"])))
    if column.kind not in (NUMBER, FLAG, DATE, CATEGORY):
        raise ValueError(f"its column {column.name!r} is of an unknown kind")
    return column
