"""Columns and sums as saved state. The keys are written out, so that no renaming can move them."""

import numpy as np

from fastreg._backends.sums import Sums
from fastreg._base.units import Units
from fastreg._inputs.schema import Schema
from fastreg._storage.state import State, shaped


def schema_state(schema: Schema) -> State:
    return {
        "features": schema.features,
        "targets": schema.targets,
        "labels": schema.labels,
        "target_labels": schema.target_labels,
        "flat_features": schema.flat_features,
        "flat_target": schema.flat_target,
    }


def restore_schema(state: State) -> Schema:
    counts = state["features"], state["targets"]
    labels = [None if n is None else tuple(n) for n in (state["labels"], state["target_labels"])]
    for least, count, names in zip((0, 1), counts, labels, strict=True):
        if not isinstance(count, int) or count < least or (names and len(names) != count):
            raise ValueError("its list of columns is damaged")
    return Schema(*counts, labels[0], labels[1], state["flat_features"], state["flat_target"])


def sums_state(sums: Sums) -> State:
    return {
        "n_rows": sums.n_rows,
        "weight": [float(part) for part in sums.weight],
        "mean": sums.mean,
        "squares": sums.squares,
        "cross": sums.cross,
        "noise": sums.error,
        "epsilon": sums.epsilon,
        "exponents": None if sums.units.are_plain else np.r_[sums.units.columns, sums.units.weight],
    }


def restore_sums(state: State, schema: Schema) -> Sums:
    n = schema.features
    p = schema.features + schema.targets
    weight = tuple(shaped("weight", state["weight"], (2,)).tolist())
    if not (state["n_rows"] > 0 and weight[0] > 0):
        raise ValueError("its moments are damaged: they have no rows")
    units = Units.plain(n, schema.targets)
    if state["exponents"] is not None:
        exponents = shaped("exponents", state["exponents"], (p + 1,), np.int64)
        units = Units(exponents[:n], exponents[n:p], int(exponents[p]))
    return Sums(
        n_rows=int(state["n_rows"]),
        weight=weight,
        mean=shaped("mean", state["mean"], (2, p)),
        squares=shaped("squares", state["squares"], (2, p)),
        cross=shaped("cross", state["cross"], (2, p, n)),
        error=shaped("noise", state["noise"], (p,)),
        epsilon=shaped("epsilon", state["epsilon"], (p,)),
        units=units,
    )
