"""A TableModel's parts, and their saved state.

The keys are written out, so no renaming moves them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats
from fastreg._effects.effect_values import Effects
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.saved_sums import restore_sums, sums_state
from fastreg._inference.estimable import Relation, relation_of
from fastreg._inference.outcomes import InstrumentTest
from fastreg._models.saved_tables import restore_table, table_state
from fastreg._models.table_design import TableDesign
from fastreg._report.summarising import summarise, tests_of
from fastreg._report.summary import Summary
from fastreg._storage.state import State, current, listed, restore, shaped, stamped, typed

DEFAULT_LEVEL = 0.95
# They are kept in this order in one array, since JSON has no NaN.
_STATISTICS = "r2", "adj_r2", "f", "f_p", "residual_sd", "condition_number"


class ModelParts(NamedTuple):
    exact: LinearRegression
    descent: GradientDescent | None
    table: TableDesign
    formula: str | None
    n_dropped: int
    notes: list[str]
    summary: Summary | None  # It is None if `exact` can give it.
    absorbed: list[int]  # The places of the terms that the effects absorb.
    relation: Relation | None  # It is None if there is none, or if `exact` can give it.
    sums: Sums | None = None  # Those of the last stage, if `exact` has none.
    log_weights: float = 0.0


def _test_state(test: InstrumentTest | None) -> State | None:
    if test is None:
        return None
    return {"name": test.name, "figures": np.array([test.statistic, test.p]), "df": test.df}


def _restore_test(state: State | None) -> InstrumentTest | None:
    if state is None:
        return None
    statistic, p = shaped("test", state["figures"], (2,), finite=False).tolist()
    return InstrumentTest(
        typed("test", state["name"], str), statistic, p, typed("test", state["df"], int)
    )


def _summary_state(summary: Summary) -> State:
    return {
        "coef": summary.coef,
        "std_error": summary.std_error,
        "correlation": summary._correlation,
        "factored": summary._factored,
        "df": summary._df,
        "statistics": np.array([getattr(summary, name) for name in _STATISTICS]),
        "within_r2": None if summary.within_r2 is None else np.array([summary.within_r2]),
        "n_clusters": summary.n_clusters,
        "first_stage_f": summary.first_stage_f,
        "n_obs": summary.n_obs,
        "df_residual": summary.df_residual,
        "title": summary._title,
        "covariance": summary._covariance,
        "centred": summary._centred,
        "notes": summary._notes,
        "cragg_donald": None if summary.cragg_donald is None else np.array([summary.cragg_donald]),
        "overidentification": _test_state(summary.overidentification),
        "endogeneity": _test_state(summary.endogeneity),
        "response": np.array(summary._response),
        "underlying": summary._underlying,
        "step": summary._step,
    }


def _restore_factored(state: Any, size: int) -> tuple[Floats, Floats] | None:
    if state is None:
        return None
    transform, middle = state
    rank = len(middle)
    return shaped("covariance", transform, (size, rank)), shaped("covariance", middle, (rank, rank))


def _restore_underlying(state: Any, size: int) -> tuple[Any, ...] | None:
    if state is None:
        return None
    coef, spread, null, owners = state
    owners = tuple(
        tuple(listed("clusters", own, int)) for own in listed("terms", owners, list, tuple)
    )
    if len(owners) not in (0, size):
        raise ValueError("its summary is damaged")
    return (
        shaped("coef", coef, (size,)),
        shaped("std_error", spread, (size,), finite=False),
        shaped("relations", null, (len(null), size), finite=False),
        owners,
    )


def _restore_summary(state: State, names: list[str], effects: Effects | None) -> Summary:
    size = len(names)

    def numbers(key: str, *shape: int) -> Floats:
        return shaped(key, state[key], shape, finite=False)

    def optional(key: str, dtype: Any) -> Array | None:
        return (
            None
            if state[key] is None
            else shaped(key, state[key], (len(state[key]),), dtype, finite=False)
        )

    title = typed("title", state["title"], str)
    df = typed("df", state["df"], int)
    if typed("n_obs", state["n_obs"], int) < 1:
        raise ValueError("its count of rows is damaged")
    return Summary(
        **tests_of(
            names,
            numbers("coef", size),
            numbers("std_error", size),
            numbers("correlation", size, size),
            df,
            DEFAULT_LEVEL,
        ),
        **dict(zip(_STATISTICS, numbers("statistics", len(_STATISTICS)).tolist(), strict=True)),
        within_r2=None if state["within_r2"] is None else numbers("within_r2", 1).item(),
        n_clusters=optional("n_clusters", np.int64),
        first_stage_f=optional("first_stage_f", np.float64),
        n_obs=state["n_obs"],
        df_residual=typed("df_residual", state["df_residual"], int),
        _title=title,
        _underlying=_restore_underlying(state["underlying"], size),
        _step=typed("step", state["step"], str),
        _centred=typed("centred", state["centred"], bool),
        _notes=listed("notes", state["notes"], str),
        _effects=effects.listed() if effects else (),
        _covariance=typed("covariance", state["covariance"], str),
        _factored=_restore_factored(state["factored"], size),
        cragg_donald=None if state["cragg_donald"] is None else numbers("cragg_donald", 1).item(),
        overidentification=_restore_test(state["overidentification"]),
        endogeneity=_restore_test(state["endogeneity"]),
        _response=tuple(numbers("response", 3 if len(state["response"]) else 0).tolist()),
    )


def model_state(parts: ModelParts) -> State:
    if parts.exact._fitted().reveals_rows:
        bread = parts.exact._bread()
        summary = parts.summary or summarise(parts.exact._system(), DEFAULT_LEVEL)
        parts = parts._replace(summary=summary, relation=relation_of(bread, bread.centred_sums))
    if parts.sums and parts.sums.n_rows <= parts.sums.features:
        parts = parts._replace(sums=None)
    return stamped(
        "TableModel",
        exact=parts.exact._portable_state(),
        descent=None if parts.descent is None else parts.descent._portable_state(),
        **table_state(parts.table),
        formula=parts.formula,
        absorbed=parts.absorbed,
        relation=None if parts.relation is None else parts.relation.state(),
        summary=None if parts.summary is None else _summary_state(parts.summary),
        sums=parts.sums and sums_state(parts.sums),
        n_dropped=parts.n_dropped,
        log_weights=np.array([parts.log_weights]),
        notes=parts.notes,
    )


def restore_parts(state: State) -> ModelParts:
    state = current(state)
    exact = restore(state["exact"], LinearRegression)
    descent = None if state["descent"] is None else restore(state["descent"], GradientDescent)
    table = restore_table(state)
    names = list(table.design.names)
    absorbed = listed("absorbed terms", state["absorbed"], int)
    for model in filter(None, (exact, descent)):
        schema = model._fitted().schema
        if (
            schema.names() != names
            or not schema.flat_target
            or not set(absorbed) <= set(range(len(names)))
        ):
            raise ValueError("its columns are damaged: they do not match its coefficients")
    fit = exact._fitted()
    summary = None
    if state["summary"] is not None:
        terms = ["intercept", *names] if fit.options["fit_intercept"] else names
        summary = _restore_summary(state["summary"], terms, table.effects)
    if fit.options["positive"] or (summary is None and fit.sums is None):
        raise ValueError("it is damaged: it has neither a summary nor the moments for one")
    if (table.effects is None) != (summary is None or summary.within_r2 is None):
        raise ValueError("its effects are damaged: they do not match its summary")
    relation = None
    if state["relation"] is not None:
        effects = table.effects
        sizes = (
            [len(effects.each[part.effect].values) for part in effects.parts()] if effects else []
        )
        relation = Relation.restored(state["relation"], len(names), sizes)
    sums = None
    if state["sums"] is not None:
        sums = restore_sums(state["sums"], fit.schema)
    formula = typed("formula", state["formula"], str, None)
    n_dropped = typed("n_dropped", state["n_dropped"], int)
    return ModelParts(
        exact,
        descent,
        table,
        formula,
        n_dropped,
        listed("notes", state["notes"], str),
        summary,
        absorbed,
        relation,
        sums,
        shaped("weights", state["log_weights"], (1,), finite=False).item(),
    )
