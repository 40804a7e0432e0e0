"""Columns and sums as saved state. The keys are written out, so that no renaming can move them."""

import numpy as np

from fastreg._backends.sums import Anchor, Sums
from fastreg._base.types import Array
from fastreg._base.units import Units
from fastreg._inputs.schema import Schema
from fastreg._storage.state import State, listed, shaped, typed

MAX_EXPONENT = 1100


def schema_state(schema: Schema) -> State:
    return {
        "features": schema.features,
        "targets": schema.targets,
        "labels": schema.labels,
        "target_labels": schema.target_labels,
        "flat_features": schema.flat_features,
        "flat_target": schema.flat_target,
        "weighted": schema.is_weighted,
        "log_weights": np.array([schema.log_weights]),
    }


def restore_schema(state: State) -> Schema:
    counts = state["features"], state["targets"]
    labels = [
        None if names is None else tuple(listed("columns", names, str, int))
        for names in (state["labels"], state["target_labels"])
    ]
    is_flat = [typed("columns", state[key], bool) for key in ("flat_features", "flat_target")]
    for least, count, names in zip((0, 1), counts, labels, strict=True):
        if typed("columns", count, int) < least or (names is not None and len(names) != count):
            raise ValueError("its list of columns is damaged")
    if any(flat and count != 1 for flat, count in zip(is_flat, counts, strict=True)):
        raise ValueError("its list of columns is damaged")
    is_weighted = typed("columns", state["weighted"], bool)
    logs = shaped("weights", state["log_weights"], (1,), finite=False).item()
    return Schema(*counts, labels[0], labels[1], is_flat[0], is_flat[1], is_weighted, logs)


def _lower(p: int, n: int) -> Array:
    return np.tri(p, n, dtype=bool)


def _restore_cross(stored: Array, p: int, n: int) -> Array:
    """Return the products, of which one triangle was stored."""
    values = shaped("cross", stored, (2, n * (n + 1) // 2 + (p - n) * n))
    cross = np.zeros((2, p, n))
    cross[:, _lower(p, n)] = values
    cross[:, :n] += np.tril(cross[:, :n], -1).transpose(0, 2, 1)
    return cross


def sums_state(sums: Sums) -> State:
    return {
        "n_rows": sums.n_rows,
        "weight": [float(part) for part in sums.weight],
        "mean": sums.mean,
        "squares": sums.squares,
        "cross": sums.cross[:, _lower(*sums.cross.shape[1:])],
        "noise": sums.error,
        "epsilon": sums.epsilon,
        "exponents": None if sums.units.are_plain else np.r_[sums.units.columns, sums.units.weight],
        "anchor": sums.anchor and sums.anchor._asdict(),
    }


def _restore_anchor(state: State, schema: Schema) -> Anchor:
    n = schema.features
    gain, share, alpha = (
        float(shaped("anchor", state[key], ())) for key in ("gain", "share", "alpha")
    )
    return Anchor(
        shaped("anchor", state["theta"], (schema.targets, n + 1)),
        shaped("anchor", state["sizes"], (n,)),
        gain,
        share,
        alpha,
        typed("anchor", state["fit_intercept"], bool),
    )


def restore_sums(state: State, schema: Schema) -> Sums:
    n = schema.features
    p = schema.features + schema.targets
    weight = tuple(shaped("weight", state["weight"], (2,)).tolist())
    if not (typed("count of rows", state["n_rows"], int) > 0 and weight[0] > 0):
        raise ValueError("its moments are damaged: they have no rows")
    units = Units.plain(n, schema.targets)
    if state["exponents"] is not None:
        exponents = shaped("exponents", state["exponents"], (p + 1,), np.int64)
        if abs(exponents).max() > MAX_EXPONENT:
            raise ValueError("its exponents are damaged")
        units = Units(exponents[:n], exponents[n:p], int(exponents[p]))
    sums = Sums(
        n_rows=int(state["n_rows"]),
        weight=weight,
        mean=shaped("mean", state["mean"], (2, p)),
        squares=shaped("squares", state["squares"], (2, p)),
        cross=_restore_cross(state["cross"], p, n),
        error=shaped("noise", state["noise"], (p,)),
        epsilon=shaped("epsilon", state["epsilon"], (p,)),
        units=units,
        anchor=_restore_anchor(anchor, schema) if (anchor := state["anchor"]) else None,
    )

    if min(sums.error.min(), sums.epsilon.min()) < 0 or not _are_consistent(sums):
        raise ValueError("its moments are damaged: no rows could have given them")
    return sums


@np.errstate(over="ignore", invalid="ignore")
def _are_consistent(sums: Sums) -> bool:
    """Return whether the products match the squares, and are no larger."""
    n = sums.features
    cross = sums.cross[0]
    roots = np.sqrt(abs(sums.squares[0]) + sums.error)
    slack = 1e-6 * roots + 4 * np.sqrt(sums.error)
    if (abs(cross.diagonal() - sums.squares[0, :n]) > (slack * (roots + slack))[:n]).any():
        return False
    largest = np.outer(roots + slack, (roots + slack)[:n])
    return not (abs(cross) > largest).any()


def restore_coefficients(attributes: State, schema: Schema) -> State:
    if schema.flat_target:
        coef = shaped("coef_", attributes["coef_"], (schema.features,))
        return {
            "coef_": coef,
            "intercept_": float(shaped("intercept_", attributes["intercept_"], ())),
        }
    return {
        "coef_": shaped("coef_", attributes["coef_"], (schema.targets, schema.features)),
        "intercept_": shaped("intercept_", attributes["intercept_"], (schema.targets,)),
    }


def check_attributes(names: tuple[str, ...], stored: State) -> None:
    """Refuse fitted attributes that are absent, or that are not numbers."""
    for name in names:
        if name == "theta_history_" and name not in stored:
            continue
        if name == "rank_":
            typed(name, stored[name], int, None)
            continue
        values = np.asarray(stored[name])
        if values.dtype.kind not in "biuf" or not (values.size or name == "coef_"):
            raise ValueError(f"its {name} is damaged")
