"""What each column of a table means to a model."""

from difflib import get_close_matches
from typing import Any, NamedTuple

from fastreg._base.text import list_names
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._levels.lookalikes import EXACT
from fastreg._levels.saved_values import array_state, restore_array, restore_match
from fastreg._levels.values import Declared, Values, objects
from fastreg._storage.codec import MAPPING, NAMES, TEXT
from fastreg._storage.state import State

# What a column must be read as, if a formula or an option settles that.
AS_NUMBER = "number"
AS_CATEGORY = "category"  # as C() asks, so that no levels merge
AS_KEY = "key"  # of an effect, a cluster, a unit or a group
AS_TIME = "time"
AS_IT_IS = "as it is"


class Variable(NamedTuple):
    name: str
    kind: str = NUMBER
    levels: Values | None = None  # Those of a category, once they are known. The baseline is first.

    @property
    def use(self) -> tuple[str, bool]:
        """The name, and whether it is read as levels. A column may be read in both ways."""
        return self.name, self.kind == CATEGORY


def named(values: Values) -> Values:
    """Return the values with their names settled, so that no choice among them can change one."""
    return Values(
        values.array, objects(values.names()), declared=values.declared, match=values.match
    )


def no_such_column(source: str, name: Any, names: list[str]) -> ValueError:
    folded = {each.casefold(): each for each in names}
    near = get_close_matches(str(name).casefold()[:100], folded, 1)
    hint = f"did you mean {folded[near[0]]!r}? Its" if near else "its"
    return ValueError(f"{source} has no column {name!r}; {hint} columns are {list_names(names)}")


def _variable_state(variable: Variable) -> State:
    state: State = {"name": variable.name, "kind": variable.kind, "levels": []}
    if variable.levels is not None:
        state["levels"] = variable.levels.spelled()
        if not (variable.levels.is_text and variable.levels.array.tolist() == state["levels"]):
            state["values"] = array_state(variable.levels.array)
        if variable.levels.declared and variable.levels.declared.is_ordered:
            state["ordered"] = True
        if variable.levels.match not in (None, EXACT):
            state["match"] = variable.levels.match
    return state


def _restore_variable(state: State) -> Variable:
    """Return a stored variable.

    Levels that were stored by their names alone are text, which matches what it spells.
    """
    name = TEXT.read(state["name"], "column's name")
    if state["kind"] not in (NUMBER, FLAG, DATE, CATEGORY):
        raise ValueError(f"its column {name!r} is of an unknown kind")
    names = objects(list(NAMES.read(state["levels"], "list of levels")))
    array = restore_array(state["values"]) if "values" in state else names
    if len(array) != len(names) or len(set(names)) < len(names):
        raise ValueError(f"the levels of its column {name!r} are damaged")
    if len(names) and state["kind"] != CATEGORY:
        raise ValueError(f"its column {name!r} is damaged: it has levels, but is no category")
    levels = Values(
        array,
        names,
        declared=Declared(array, True) if state.get("ordered") else None,
        match=restore_match(state),
    )
    return Variable(name, state["kind"], levels if len(names) else None)


VARIABLE = MAPPING.via(_variable_state, _restore_variable)
