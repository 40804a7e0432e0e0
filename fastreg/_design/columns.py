"""What each column of a table means to the model."""

from typing import Any, NamedTuple

NUMBER, FLAG, DATE, CATEGORY = "number", "flag", "date", "category"


class Column(NamedTuple):
    name: str
    kind: str = NUMBER
    levels: tuple[str, ...] = ()  # the baseline first

    def terms(self) -> list[str]:
        if self.kind == CATEGORY:
            return [f"{self.name}={level}" for level in self.levels[1:]]
        return [self.name]


def terms_of(columns: list[Column]) -> list[str]:
    return [term for column in columns for term in column.terms()]


def column_state(column: Column) -> dict[str, Any]:
    return {"name": column.name, "kind": column.kind, "levels": column.levels}


def restore_column(state: dict[str, Any]) -> Column:
    column = Column(str(state["name"]), state["kind"], tuple(map(str, state["levels"])))
    if column.kind not in (NUMBER, FLAG, DATE, CATEGORY):
        raise ValueError(f"its column {column.name!r} is of an unknown kind")
    return column
