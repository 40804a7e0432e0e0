"""States of earlier format versions, rewritten as the present one. Nothing else knows a version.

Each step takes a state from one version to the next, and leaves its argument as it was.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]

# Text that versions 1 to 3 took for missing in typed files too.
_MISSING_WORDS = ["", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"]
_OPTIONS_OF_VERSION_2 = {
    "LinearRegression": ["positive"],
    "Ridge": ["positive"],
    "Lasso": ["positive"],
    "ElasticNet": ["positive"],
    "RidgeCV": ["alpha_per_target"],
}


def _is_estimator(state: State) -> bool:
    return "options" in state


def _factor(name: str, coding: str = "values") -> State:
    return {"label": name, "steps": [["column", name]], "coding": coding}


def _estimator_to_2(state: State) -> State:
    # A pickle of a subclass has its own kind, and gets its defaults as it is restored.
    added = dict.fromkeys(_OPTIONS_OF_VERSION_2.get(state["kind"], ()), False)
    options = added | state["options"]
    if (fit := state["fit"]) is not None:
        fit = fit | {"options": added | fit["options"], "mean": None}
        if fit["options"].get("cv", 0) is None:  # It stood for a splitter.
            fit["options"]["cv"] = "not saved"
            options["cv"] = "not saved" if options["cv"] is None else options["cv"]
    return state | {"options": options, "fit": fit}


def _to_2(state: State) -> State:
    if _is_estimator(state):
        return _estimator_to_2(state)
    if state["kind"] != "TableModel":
        return state
    terms = [
        [_factor(each["name"], "contrasts" if each["kind"] == "category" else "values")]
        for each in state["columns"]
    ]
    return state | {
        "terms": terms,
        "literal": False,
        "response": _factor(state["target"]),
        "read": [{"name": state["target"], "kind": "number", "levels": []}],
        "absorbed": [],
        "spelling": {},
        **dict.fromkeys(["formula", "weights", "effects", "summary"]),
    }


def covariance_in(title: str) -> str:
    """Return the kind of standard errors, which versions 1 and 2 kept only in the title."""
    return title.rpartition(", with ")[2].replace(" standard errors", "")


def _fits_to_3(state: State) -> State:
    # Only a fit of full rank shows its freedom.
    unknowns = state["columns"]["features"] + state["fit_intercept"]
    is_whole = np.isfinite(state["theta"]).all(axis=1)
    return state | {
        "key_details": [{} for _ in state["keys"] or ()],
        "of": "windows" if state["keys"] is None else "groups",
        "df": np.where(is_whole, state["n_obs"] - unknowns, np.nan),
        "order": None,
        "starts": None,
    }


def _to_3(state: State) -> State:
    if state["kind"] == "Fits":
        return _fits_to_3(state)
    if state["kind"] != "TableModel":
        return state
    if summary := state["summary"]:
        absent = dict.fromkeys(["factored", "cragg_donald", "overidentification", "endogeneity"])
        summary = summary | absent | {"covariance": covariance_in(summary["title"]), "response": []}
    if effects := state["effects"]:
        each = [own | {"slopes": None, "intercepts": True} for own in effects["each"]]
        if not state["literal"]:  # The levels of files were stored by their names.
            for own in each:
                own["levels"] = [column | {"match": "storage"} for column in own["levels"]]
        effects = effects | {"each": each, "centre": None}
    return state | {
        "summary": summary,
        "effects": effects,
        "literal_frames": state["formula"] is not None,
        "slopes": [],
        "clusters": [],
        **dict.fromkeys(["offset", "panel", "relation", "sums"]),
    }


def _columns_to_4(columns: State | None) -> State | None:
    if columns is None:
        return None
    is_weighted = columns.get("weighted", False)
    return columns | {"weighted": is_weighted, "log_weights": [np.nan if is_weighted else 0.0]}


def _sums_to_4(sums: State | None) -> State | None:
    if sums is None:
        return None
    cross = np.asarray(sums["cross"])
    return sums | {"anchor": None, "cross": cross[:, np.tri(*cross.shape[1:], dtype=np.bool_)]}


def _table_to_4(table: State) -> State:
    """Files of every format had spellings, so their words for missing and their lookalikes stay."""
    was_spelled = not table["literal"]
    match = "loose" if was_spelled else None
    spelling = table["spelling"]
    defaults: State = {"decimal": None, "thousands": "", "date_format": ""}
    defaults |= {"units": {}, "date_orders": {}}
    if panel := table["panel"]:
        panel = panel | {"calendar": {"unit": "number", "step": panel["step"]}}
        if panel["periods"] is not None:
            panel["calendar"] = {"unit": "distinct", "step": 1, "periods": panel["periods"]}
    return table | {
        "columns": [each | {"match": match} for each in table["columns"]],
        "loose_names": not table["literal_frames"],
        "panel": panel,
        "split": None,
        "conventions": {
            "na": [*table["na"], *(_MISSING_WORDS if was_spelled else ())],
            "not_na": spelling.get("not_na", []),
            "merged": {},
            "layout": table["layout"],
            "spelled": defaults | spelling | {"keeping_na": []} if was_spelled else None,
            "whole_percent": True,
        },
    }


def _to_4(state: State) -> State:
    if _is_estimator(state):
        if (fit := state["fit"]) is not None:
            columns = _columns_to_4(fit["columns"])
            fit = {"mean": None} | fit | {"columns": columns, "moments": _sums_to_4(fit["moments"])}
        return state | {"fit": fit}
    if state["kind"] == "TableModel":
        return _table_to_4(state) | {
            "sums": _sums_to_4(state["sums"]),
            "summary": state["summary"] and state["summary"] | {"underlying": None, "step": ""},
            "log_weights": [0.0 if state["weights"] is None else np.nan],
        }
    state = state | {"columns": _columns_to_4(state["columns"])}
    if state["kind"] == "Moments":
        return state | {"moments": _sums_to_4(state["moments"])}
    state = state | {"ties": None}
    if state["kind"] == "FormulaFits":
        table = _table_to_4(state["table"])
        if cells := table["cells"]:
            table["cells"] = cells | {"low_means": np.zeros_like(cells["means"])}
        return state | {"table": table}
    return state


_STEPS: dict[int, Callable[[State], State]] = {1: _to_2, 2: _to_3, 3: _to_4}


def migrated(state: State) -> State:
    while step := _STEPS.get(state["version"]):
        state = step(state) | {"version": state["version"] + 1}
    return state
