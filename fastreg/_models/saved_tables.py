"""The saved state of a TableDesign."""

from itertools import chain
from typing import Any

from fastreg._effects.effect_values import Effects
from fastreg._formula.design import Design
from fastreg._formula.formula import Slopes
from fastreg._formula.terms import VALUES, factor_state, restore_factor, uses_in
from fastreg._formula.variables import restore_variable, variable_state
from fastreg._levels.lookalikes import LOOSE, USUAL
from fastreg._levels.saved_values import restore_values, values_state
from fastreg._models.panel import Panel
from fastreg._models.specification import Subset
from fastreg._models.table_design import TableDesign
from fastreg._storage.state import State, listed, typed
from fastreg._tables.read_options import ReadOptions


def table_state(table: TableDesign) -> State:
    return {
        **table.design.state(),
        "target": table.response.label,
        "response": factor_state(table.response),
        "read": [variable_state(variable._replace(levels=None)) for variable in table.read],
        "weights": table.weights,
        "effects": table.effects and table.effects.state(),
        "offset": table.offset and factor_state(table.offset),
        "slopes": [list(map(factor_state, each.factors)) for each in table.slopes],
        "panel": table.panel and table.panel.state(),
        "clusters": [list(names) for names in table.clusters],
        "split": table.split
        and [table.split.column, values_state(table.split.level), table.split.n_rows],
        "loose_names": table.loose_names,
        "conventions": table.conventions,
    }


def _check_spelling(spelled: State) -> None:
    units, orders = (typed(key, spelled[key], dict) for key in ("units", "date_orders"))
    listed("units", list(units.values()), str)
    listed("columns", spelled["keeping_na"], str)
    if not set(orders.values()) <= {"day first", "month first"}:
        raise ValueError("its order of dates is damaged")
    if spelled["decimal"] not in (".", ",", None) or spelled["thousands"] not in (".", ",", ""):
        raise ValueError("its decimal mark is damaged")
    ReadOptions(date_format=typed("date format", spelled["date_format"], str))  # It checks that.


def _restore_conventions(state: State) -> dict[str, Any]:
    listed("words for missing", state["na"], str, int, float)
    listed("words for levels", state["not_na"], str)
    typed("percentages", state["whole_percent"], bool)
    if not set(typed("merged columns", state["merged"], dict).values()) <= {USUAL, LOOSE}:
        raise ValueError("the matching of its levels is damaged")
    if state["layout"] is not None:
        listed("columns", state["layout"], str)
    if state["spelled"] is not None:
        _check_spelling(state["spelled"])
    return dict(state)


def _restore_split(column: str, level: State, n_rows: int) -> Subset:
    return Subset(typed("split", column, str), restore_values(level), typed("split", n_rows, int))


def _check_table(table: TableDesign) -> None:
    own = [table.response, *filter(None, [table.offset])]
    own += chain(*(each.factors for each in table.slopes))
    needed = uses_in([tuple(own)])
    needed |= {(name, True) for names in table.clusters for name in names}
    if table.split is not None:
        needed.add((table.split.column, True))
    if table.weights is not None:
        needed.add((table.weights, False))
    known = {variable.use for variable in [*table.read, *table.design.variables]}
    if any(factor.coding != VALUES for factor in own) or not known >= needed:
        raise ValueError("its columns are damaged: they lack its response or its weights")
    if table.effects:
        counts = [len(each.slopes.names) if each.slopes else 0 for each in table.effects.each]
        if [len(each.factors) for each in table.slopes] != (counts if any(counts) else []):
            raise ValueError("the slopes of its effects are damaged")


def restore_table(state: State) -> TableDesign:
    design = Design.restored(state)
    effects = None
    if state["effects"] is not None:
        effects = Effects.restored(state["effects"], len(design.names))
    table = TableDesign(
        design,
        restore_factor(state["response"]),
        list(map(restore_variable, listed("columns", state["read"], dict))),
        typed("weights", state["weights"], str, None),
        effects,
        _restore_conventions(state["conventions"]),
        typed("flag", state["loose_names"], bool),
        None if state["offset"] is None else restore_factor(state["offset"]),
        tuple(
            Slopes(tuple(map(restore_factor, own)))
            for own in listed("slopes", state["slopes"], list)
        ),
        None if state["panel"] is None else Panel.restored(state["panel"]),
        tuple(
            tuple(listed("clusters", own, str))
            for own in listed("clusters", state["clusters"], list)
        ),
        None if state["split"] is None else _restore_split(*state["split"]),
    )
    _check_table(table)
    return table
