"""How columns, sums and coefficients are stored."""

from typing import Any

import numpy as np

from fastreg._backends.sums import Anchor, Sums
from fastreg._base.types import Array
from fastreg._base.units import Units
from fastreg._inputs.schema import Schema
from fastreg._storage.codec import (
    ANY_NUMBER,
    FLAG,
    INTEGER,
    NUMBER,
    array,
    count,
    damaged,
    many,
    maybe,
    plain,
    record,
)
from fastreg._storage.state import State

MAX_EXPONENT = 1100
_COLUMNS = "features + targets"


def _has_one_if_flat(schema: Schema) -> bool:
    pairs = (schema.flat_features, schema.features), (schema.flat_target, schema.targets)
    return all(size == 1 for is_flat, size in pairs if is_flat)


SCHEMA = record(
    Schema,
    features=count("features"),
    targets=count("targets", 1),
    labels=maybe(many(plain(str, int), "features", tuple)),
    target_labels=maybe(many(plain(str, int), "targets", tuple)),
    flat_features=FLAG,
    flat_target=FLAG,
    is_weighted=FLAG.at("weighted"),
    log_weights=ANY_NUMBER,
    repeats=INTEGER.where(lambda repeats: repeats > 0).unless(0),
).where(_has_one_if_flat)

_ANCHOR = record(
    Anchor,
    theta=array("targets", "features + 1"),
    sizes=array("features"),
    gain=NUMBER,
    share=NUMBER,
    alpha=NUMBER,
    fit_intercept=FLAG,
)


def _packed(sums: Sums) -> State:
    """Return the fields, with one triangle of the products."""
    units = sums.units
    return sums._asdict() | {
        "weight": [float(part) for part in sums.weight],
        "cross": sums.cross[:, np.tri(*sums.cross.shape[1:], dtype=np.bool_)],
        "units": None if units.are_plain else np.r_[units.columns, units.weight],
    }


def _unpacked(n: int, weight: Array, cross: Array, units: Array | None, **fields: Any) -> Sums:
    p = len(fields["error"])
    lower = np.tri(p, n, dtype=bool)
    if cross.shape[1] != np.count_nonzero(lower):
        raise damaged("cross", "it does not match the columns")
    whole = np.zeros((2, p, n))
    whole[:, lower] = cross
    whole[:, :n] += np.tril(whole[:, :n], -1).transpose(0, 2, 1)
    own = Units.plain(n, p - n) if units is None else Units(units[:n], units[n:p], int(units[p]))
    return Sums(weight=(weight[0].item(), weight[1].item()), cross=whole, units=own, **fields)


_SUMS = record(
    dict,
    n_rows=INTEGER,
    weight=array(2),
    mean=array(2, _COLUMNS),
    squares=array(2, _COLUMNS),
    cross=array(2, "triangle"),
    error=array(_COLUMNS).at("noise"),
    epsilon=array(_COLUMNS),
    units=maybe(
        array(f"{_COLUMNS} + 1", dtype=np.int64).where(lambda own: abs(own).max() <= MAX_EXPONENT)
    ).at("exponents"),
    anchor=maybe(_ANCHOR),
)


@np.errstate(over="ignore", invalid="ignore")
def _are_possible(sums: Sums) -> bool:
    """Return whether there are rows, and the products match the squares and are no larger."""
    if min(sums.n_rows, sums.weight[0]) <= 0 or min(sums.error.min(), sums.epsilon.min()) < 0:
        return False
    n = sums.features
    cross = sums.cross[0]
    roots = np.sqrt(abs(sums.squares[0]) + sums.error)
    slack = 1e-6 * roots + 4 * np.sqrt(sums.error)
    if (abs(cross.diagonal() - sums.squares[0, :n]) > (slack * (roots + slack))[:n]).any():
        return False
    largest = np.outer(roots + slack, (roots + slack)[:n])
    return not (abs(cross) > largest).any()


def sums_state(sums: Sums | None) -> State | None:
    return sums and _SUMS.write(_packed(sums))


def restore_sums(state: State | None, schema: Schema) -> Sums | None:
    if state is None:
        return None
    fields = _SUMS.read(state, "moments", features=schema.features, targets=schema.targets)
    if not _are_possible(sums := _unpacked(schema.features, **fields)):
        raise ValueError("its moments are damaged: no rows could have given them")
    return sums


_ONE_TARGET = record(dict, coef_=array("features"), intercept_=NUMBER)
_TARGETS = record(dict, coef_=array("targets", "features"), intercept_=array("targets"))


def restore_coefficients(attributes: State, schema: Schema) -> State:
    kind = _ONE_TARGET if schema.flat_target else _TARGETS
    return kind.read(attributes, "fit", features=schema.features, targets=schema.targets)


def check_attributes(names: tuple[str, ...], stored: State) -> None:
    """Refuse fitted attributes that are absent, or that are not numbers."""
    for name in names:
        if name == "theta_history_" and name not in stored:
            continue
        if name == "rank_":
            maybe(INTEGER).read(stored[name], name)
            continue
        values = np.asarray(stored[name])
        if values.dtype.kind not in "biuf" or not (values.size or name == "coef_"):
            raise damaged(name)
