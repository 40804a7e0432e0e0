"""Least squares on a design with no effects or instruments."""

from functools import partial

from fastreg._backends.protocol import Backend
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.moments import Moments, join, moments_of, read_moments, read_part, unpack
from fastreg._estimators.solution import Solution
from fastreg._inputs.coded_matrix import coded_part
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._moments.coded_sums import sum_coded
from fastreg._moments.summing import Need, if_precise_enough


def read_quickly(backend: Backend, rows: Rows) -> Moments:
    """Return a part's moments. Those of codes are in float64, and have yet to be checked."""
    if (part := coded_part(rows)) and (sums := sum_coded(rows, part, backend)):
        return moments_of(Schema.of(rows), sums, backend)
    return read_part(rows, backend)


def fit_plainly(
    model: LinearRegression, rows: Source, is_coded: bool, moments: Moments | None, backend: Backend
) -> Solution:
    """Fit as this estimator does. `moments` are any that `read_quickly` has already given."""
    if moments is None and rows.only_part is not None and not coded_part(rows.only_part):
        model._fit_source(rows.only_part)
        return model._fitted()
    moments = moments or rows.reduce(partial(read_quickly, backend), partial(join, backend=backend))
    if is_coded:
        schema, quick = unpack(moments)
        sums = if_precise_enough(quick, model.fit_intercept, backend)
        moments = (
            moments_of(schema, sums, backend) if sums else read_moments(rows, backend, Need.PRECISE)
        )
    return model.fit_moments(moments)._fitted().replaced(is_chunked=False)
