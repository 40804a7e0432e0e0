"""A TableModel's parts, and how they are stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.saved_sums import restore_sums, sums_state
from fastreg._estimators.solution import Solution
from fastreg._inference.estimable import RELATION
from fastreg._models.saved_tables import restore_table, table_state
from fastreg._models.table_design import TableDesign
from fastreg._report.saved_summaries import DEFAULT_LEVEL, restore_summary, summary_state
from fastreg._storage.codec import (
    ANY_NUMBER,
    INTEGER,
    MAPPING,
    TEXT,
    as_tuple,
    many,
    maybe,
    record,
    row,
)
from fastreg._storage.state import State, current, restore, stamped


class ModelParts(NamedTuple):
    solution: Solution
    table: TableDesign
    formula: str | None
    n_dropped: int
    notes: list[str]
    descent: Solution | None = None  # It has the coefficients, if they were found by descent.

    def for_predicting(self) -> "ModelParts":
        descent = self.descent and self.descent.without_sums()
        return self._replace(solution=self.solution.for_predicting(), descent=descent)


_OF_THE_MODEL = record(dict, formula=maybe(TEXT), n_dropped=INTEGER, notes=many(TEXT))
_NAMED_SUMMARY = MAPPING.via(
    lambda summary: summary_state(summary) | {"names": summary.names},
    lambda state: restore_summary(state, many(TEXT).read(state["names"], "list of names")),
)
_OF_THE_SOLUTION = record(
    dict,
    absorbed=many(INTEGER),
    relation=maybe(RELATION),
    undetermined=maybe(many(INTEGER)).unless(None),
    first_stages=many(row(as_tuple, TEXT, _NAMED_SUMMARY)).via(dict.items, dict).unless({}),
)


def model_state(parts: ModelParts) -> State:
    solution = parts.solution
    if solution.reveals_rows:
        summary = solution.summarised(DEFAULT_LEVEL)
        solution = solution.replaced(summary=summary, relation=solution.required_relation())
    keeps_sums = solution.is_transformed and not solution.reveals_rows
    return stamped(
        "TableModel",
        exact=LinearRegression._holding(solution)._portable_state(),
        descent=parts.descent and GradientDescent._holding(parts.descent)._portable_state(),
        summary=solution.summary and summary_state(solution.summary),
        sums=sums_state(solution.sums) if keeps_sums else None,
        log_weights=ANY_NUMBER.write(solution.schema.log_weights),
        **table_state(parts.table),
        **_OF_THE_MODEL.write(parts),
        **_OF_THE_SOLUTION.write(solution.replaced(first_stages=dict(solution.first_stages))),
    )


def _restore_solution(state: Any, kind: type[Any], table: TableDesign) -> Solution:
    solution = restore(state, kind)._solution()
    if solution.schema.names() != list(table.design.names) or not solution.schema.flat_target:
        raise ValueError("its columns are damaged: they do not match its coefficients")
    return solution


def _check(solution: Solution, table: TableDesign) -> None:
    summary = solution.summary
    if not solution.only_predicts:
        if solution.options["positive"] or (summary is None and solution.is_transformed):
            raise ValueError("it is damaged: it has neither a summary nor the moments for one")
        if (table.effects is None) != (summary is None or summary.within_r2 is None):
            raise ValueError("its effects are damaged: they do not match its summary")
    places = [*(j + 1 for j in solution.absorbed), *(solution.undetermined or ())]
    if not set(places) <= set(range(solution.schema.features + 1)) or -1 in solution.absorbed:
        raise ValueError("its list of absorbed or undetermined terms is damaged")
    effects = table.effects
    sizes = [len(effects.each[part.effect].values) for part in effects.parts()] if effects else []
    if solution.relation and list(map(np.size, solution.relation.tables)) != sizes:
        raise ValueError("its relation is damaged: it does not match its effects")


def restore_parts(state: State) -> ModelParts:
    state = current(state)
    table = restore_table(state)
    solution = _restore_solution(state["exact"], LinearRegression, table)
    schema = solution.schema._replace(log_weights=ANY_NUMBER.read(state["log_weights"], "weights"))
    fields = _OF_THE_SOLUTION.read(state, features=schema.features)
    if solution.sums is None and fields["undetermined"] is None:
        sums = restore_sums(state["sums"], schema)
        fields |= {"sums": sums, "far_mean": solution.far_mean, "is_transformed": True}
    if state["summary"] is not None:
        names = ["intercept", *table.design.names][1 - solution.fit_intercept :]
        effects = table.effects.listed() if table.effects else ()
        fields["summary"] = replace(restore_summary(state["summary"], names), _effects=effects)
    solution = solution.replaced(schema=schema, **fields)
    _check(solution, table)
    descent = None
    if state["descent"] is not None:
        descent = _restore_solution(state["descent"], GradientDescent, table)
    return ModelParts(solution, table, descent=descent, **_OF_THE_MODEL.read(state))
