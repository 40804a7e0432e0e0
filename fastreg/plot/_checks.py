"""What a picture asks of its model and rows."""

from typing import Any

from fastreg._estimators.base import Estimator
from fastreg._inputs.checks import to_rows
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema


def checked_rows(model: Any, X: Any, y: Any, sample_weight: Any = None) -> tuple[Rows, Schema]:
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be a fitted fastreg estimator, not a {type(model).__name__}")
    rows = to_rows(X, y, sample_weight)
    schema = model._fitted().schema.joined(Schema.of(rows), type(model).__name__)
    if schema.targets != 1:
        raise ValueError(f"a picture shows one target, but y has {schema.targets}")
    return rows, schema


def require_one_feature(schema: Schema) -> None:
    if schema.features != 1:
        raise ValueError(
            f"this picture is for one feature, but X has {schema.features}; try plot.residuals"
        )
