"""A TableModel as saved state. The keys are written out, so that no renaming can move them."""

from typing import Any

import numpy as np

from fastreg._design.columns import Column, column_state, restore_column
from fastreg._design.design import Design
from fastreg._design.terms import Factor, factor_state, restore_factor
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.restoring import restore
from fastreg._inference.statistics import tests_of
from fastreg._storage.state import State, check_stamp, stamped
from fastreg._summary import Summary
from fastreg.tables._effects import Effects
from fastreg.tables._predicting import Line

# In this order in one array, since JSON has no NaN.
_STATISTICS = "r2", "adj_r2", "f", "f_p", "residual_sd", "condition_number"


def _summary_state(summary: Summary) -> State:
    return {
        "coef": summary.coef,
        "std_error": summary.std_error,
        "correlation": summary._correlation,
        "df": summary._df,
        "statistics": np.array([getattr(summary, name) for name in _STATISTICS]),
        "within_r2": None if summary.within_r2 is None else np.array([summary.within_r2]),
        "n_clusters": summary.n_clusters,
        "first_stage_f": summary.first_stage_f,
        "n_obs": summary.n_obs,
        "df_residual": summary.df_residual,
        "title": summary._title,
        "centred": summary._centred,
        "notes": summary._notes,
    }


def _restore_summary(state: State, names: list[str], effects: Effects | None) -> Summary:
    coef, std_error, correlation = (
        np.array(state[key], float) for key in ("coef", "std_error", "correlation")
    )
    if (coef.shape, std_error.shape, correlation.shape) != (
        (len(names),),
        (len(names),),
        (len(names),) * 2,
    ):
        raise ValueError("its standard errors are damaged: they do not match its terms")
    return Summary(
        **tests_of(names, coef, std_error, correlation, int(state["df"]), 0.95),
        **dict(zip(_STATISTICS, state["statistics"].tolist(), strict=True)),
        within_r2=None if state["within_r2"] is None else state["within_r2"].item(),
        n_clusters=state["n_clusters"],
        first_stage_f=state["first_stage_f"],
        n_obs=int(state["n_obs"]),
        df_residual=int(state["df_residual"]),
        _title=str(state["title"]),
        _centred=bool(state["centred"]),
        _notes=list(map(str, state["notes"])),
        _effects=effects.listed() if effects else (),
    )


def model_state(model: dict[str, Any]) -> State:
    line = model["_line"]
    exact = model["_exact"]
    estimator = model["estimator"]
    conventions = dict(line.conventions)
    return stamped(
        "TableModel",
        exact=exact._portable_state(),
        descent=None if estimator is exact else estimator._portable_state(),
        **line.design.state(),
        target=line.response.label,
        response=factor_state(line.response),
        formula=model["formula"],
        read=[column_state(column._replace(levels=())) for column in line.read],
        weights=line.weights,
        effects=line.effects and line.effects.state(),
        absorbed=model["_absorbed"],
        summary=model["_summary"] and _summary_state(model["_summary"]),
        layout=conventions.pop("layout", None),
        na=conventions.pop("na", []),
        spelling=conventions,
        n_dropped=model["n_dropped"],
        notes=model["notes"],
    )


def model_attributes(state: State) -> dict[str, Any]:
    """Format version 1 has only the keys that are indexed here."""
    check_stamp(state)
    exact = restore(state["exact"], (LinearRegression,))
    estimator = restore(state["descent"], (GradientDescent,)) if state["descent"] else exact
    design = Design.restored(state)
    absorbed = list(map(int, state.get("absorbed", ())))
    for model in (exact, estimator):
        if list(design.names) != model._fitted().schema.names() or not set(absorbed) <= set(
            range(len(design.names))
        ):
            raise ValueError("its columns are damaged: they do not match its coefficients")
    effects = Effects.restored(state["effects"]) if state.get("effects") else None
    line = Line(
        design,
        restore_factor(state["response"]) if "response" in state else Factor.of(state["target"]),
        list(map(restore_column, state["read"])) if "read" in state else [Column(state["target"])],
        state.get("weights"),
        effects,
        {"layout": state["layout"], "na": state["na"], **state.get("spelling", {})},
        state.get("formula") is not None,
    )
    names = ["intercept"] * exact.fit_intercept + list(design.names)
    return {
        "estimator": estimator,
        "formula": state.get("formula"),
        "n_dropped": state["n_dropped"],
        "notes": state["notes"],
        "_exact": exact,
        "_line": line,
        "_summary": _restore_summary(state["summary"], names, effects)
        if state.get("summary")
        else None,
        "_absorbed": absorbed,
    }
