"""The versioned state that saved files and pickles share. docs/storage.md describes it."""

from typing import Any

import numpy as np

from fastreg._backends.protocol import Sums
from fastreg._inputs.schema import Schema
from fastreg._solvers.measured import Measured
from fastreg._types import Array

FORMAT, VERSION = "fastreg", 1

State = dict[str, Any]


def stamped(kind: str, **contents: Any) -> State:
    return {"format": FORMAT, "version": VERSION, "kind": kind, **contents}


def check_stamp(state: Any) -> None:
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise ValueError("it is not a fastreg model")
    if state["version"] > VERSION:
        raise ValueError(
            f"it has format version {state['version']}, from a newer fastreg; this one reads "
            f"up to version {VERSION}, so upgrade fastreg-linear"
        )


def shaped(name: str, value: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """A fresh array. The kernels trust shapes, so nothing stored reaches them unchecked."""
    array = np.array(value, dtype, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"its {name} is damaged: expected finite values of shape {shape}")
    return array


def schema_state(schema: Schema) -> State:
    return schema._asdict()


def restore_schema(state: State) -> Schema:
    schema = Schema(**state)
    labels = [None if names is None else tuple(names) for names in schema[2:4]]
    for count, names in zip(schema[:2], labels, strict=True):
        if not isinstance(count, int) or count < 1 or (names and len(names) != count):
            raise ValueError("its list of columns is damaged")
    return schema._replace(labels=labels[0], target_labels=labels[1])


def moments_state(measured: Measured) -> State:
    state = measured.sums._asdict() | {"epsilon": measured.epsilon, "exponents": measured.exponents}
    return state | {"weight": [float(part) for part in measured.sums.weight]}


def restore_moments(state: State, schema: Schema) -> Measured:
    p = schema.features + schema.targets
    shapes = {"mean": (2, p), "squares": (2, p), "cross": (2, p, schema.features), "noise": (p,)}
    arrays = {name: shaped(name, state[name], shape) for name, shape in shapes.items()}
    weight = tuple(shaped("weight", state["weight"], (2,)).tolist())
    if not (state["n_rows"] > 0 and weight[0] > 0):
        raise ValueError("its moments are damaged: they have no rows")
    exponents = state["exponents"]
    return Measured(
        Sums(int(state["n_rows"]), weight, **arrays),
        shaped("epsilon", state["epsilon"], (p,)),
        None if exponents is None else shaped("exponents", exponents, (p + 1,), np.int64),
    )
