"""How the summary of a table's model is stored."""

from typing import Any

import numpy as np

from fastreg._inference.outcomes import InstrumentTest
from fastreg._report.summarising import tests_of
from fastreg._report.summary import Summary
from fastreg._storage.codec import (
    ANY_NUMBER,
    FLAG,
    INTEGER,
    TEXT,
    array,
    as_tuple,
    many,
    maybe,
    plain,
    record,
    row,
)
from fastreg._storage.state import State

DEFAULT_LEVEL = 0.95
# They are kept in this order in one array, since JSON has no NaN.
_STATISTICS = "r2", "adj_r2", "f", "f_p", "residual_sd", "condition_number"


def _test_fields(test: InstrumentTest) -> State:
    return {"name": test.name, "figures": np.array([test.statistic, test.p]), "df": test.df}


def _test_from(fields: State) -> InstrumentTest:
    statistic, p = fields["figures"].tolist()
    return InstrumentTest(fields["name"], statistic, p, fields["df"])


_TEST = record(dict, name=TEXT, figures=array(2, finite=False), df=INTEGER).via(
    _test_fields, _test_from
)
_UNDERLYING = row(
    as_tuple,
    array("terms"),
    array("terms", finite=False),
    array("relations", "terms", finite=False),
    many(many(INTEGER, into=tuple), into=tuple),
).where(lambda own: len(own[3]) in (0, len(own[0])))
_FREEDOM = row(
    as_tuple,
    array("terms", "white"),
    array("white", "white"),
    array("own matrices", "white", "white"),
    array("pulls", "coordinates", "white"),
    array("squared pulls", "white", "white"),
)
_FIELDS = record(
    dict,
    coef=array("terms", finite=False),
    std_error=array("terms", finite=False),
    _correlation=array("terms", "terms", finite=False).at("correlation"),
    _factored=maybe(row(as_tuple, array("terms", "rank"), array("rank", "rank"))).at("factored"),
    _df=plain(int, np.ndarray).at("df"),
    statistics=array(len(_STATISTICS), finite=False),
    within_r2=maybe(ANY_NUMBER),
    n_clusters=maybe(array("ways", dtype=np.int64)),
    first_stage_f=maybe(array("endogenous terms", finite=False)),
    n_obs=INTEGER.where(lambda count: count > 0),
    df_residual=INTEGER,
    _title=TEXT.at("title"),
    _covariance=TEXT.at("covariance"),
    _centred=FLAG.at("centred"),
    _notes=many(TEXT).at("notes"),
    cragg_donald=maybe(ANY_NUMBER),
    overidentification=maybe(_TEST),
    endogeneity=maybe(_TEST),
    _response=array("figures of the response", finite=False)
    .where(lambda own: len(own) in (0, 3))
    .via(np.array, lambda own: tuple(own.tolist()))
    .at("response"),
    _underlying=maybe(_UNDERLYING).at("underlying"),
    _step=TEXT.at("step"),
    _freedom=_FREEDOM.at("satterthwaite").unless(None),
)


def summary_state(summary: Summary) -> State:
    statistics = np.array([getattr(summary, name) for name in _STATISTICS])
    return _FIELDS.write(vars(summary) | {"statistics": statistics})


def restore_summary(state: Any, names: list[str]) -> Summary:
    fields = _FIELDS.read(state, "summary", terms=len(names))
    fields |= zip(_STATISTICS, fields.pop("statistics").tolist(), strict=True)
    if isinstance(fields["_df"], np.ndarray) or fields["_freedom"]:
        fields["_df"] = array(len(names)).read(fields["_df"], "df")
    own = fields["coef"], fields["std_error"], fields["_correlation"], fields["_df"]
    return Summary(**fields | tests_of(names, *own, DEFAULT_LEVEL))
