"""The columns that a fit saw, which later input must match."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.side_by_side import in_slices
from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import Rows

ColumnNames = tuple[str | int, ...]


def _labels(argument: Argument) -> ColumnNames | None:
    if argument.labels is None:
        return None
    return tuple(label if type(label) is int else str(label) for label in argument.labels)


def _check_labels(name: str, seen: ColumnNames | None, given: ColumnNames | None) -> None:
    if seen is None or given is None or seen == given:
        return
    seen_set = set(seen)
    given_set = set(given)
    new = [label for label in given if label not in seen_set]
    absent = [label for label in seen if label not in given_set]
    causes = []
    if new:
        causes.append(f"new: {list_names(new)}")
    if absent:
        causes.append(f"missing: {list_names(absent)}")
    cause = "; ".join(causes) or f"the order was {list_names(seen)}, and is {list_names(given)}"
    raise ValueError(f"the columns of {name} differ from those that were fitted ({cause})")


@np.errstate(all="ignore")
def sum_of_logs(weights: Array, threads: int) -> float:
    """Return Σ log w over the weights that are not zero. Products spare most of the logarithms."""

    def of_slice(rows: slice) -> float:
        own = np.asarray(weights[rows], np.float64)
        whole = len(own) - len(own) % 16
        products = np.append(own[:whole].reshape(16, -1).prod(axis=0), own[whole:])
        if not (products.min(initial=1) > 1e-200 and products.max(initial=1) < 1e200):
            products = own[own > 0]
        return float(np.log(products).sum())

    return sum(in_slices(of_slice, len(weights), threads))


class Schema(NamedTuple):
    features: int
    targets: int
    labels: ColumnNames | None
    target_labels: ColumnNames | None
    flat_features: bool  # X was 1-D
    flat_target: bool  # y was 1-D
    is_weighted: bool = False
    log_weights: float = 0.0  # Σ log w, which a likelihood needs
    repeats: int = 0  # What the rows' counts add to their number.

    @staticmethod
    def of(rows: Rows) -> Schema:
        X = rows.X
        y = rows.y or rows.X
        is_weighted = rows.weights is not None
        return Schema(
            rows.features, rows.targets, _labels(X), _labels(y), X.ndim < 2, y.ndim < 2, is_weighted
        )

    def names(self) -> list[str]:
        if self.labels and any(isinstance(label, str) for label in self.labels):
            return list(map(str, self.labels))
        return [f"x{label}" for label in self.labels or range(self.features)]

    def name(self, j: int) -> str:
        label = self.labels[j] if self.labels else j
        is_named = self.labels and any(isinstance(each, str) for each in self.labels)
        return str(label) if is_named else f"x{label}"

    def _check_width(self, features: int, owner: str) -> None:
        if features != self.features:
            raise ValueError(
                f"X has {features} features, but {owner} is expecting {self.features} features "
                "as input"
            )

    def check_features(self, X: Argument, owner: str) -> None:
        if X.ndim == 2:
            _check_labels("X", self.labels, _labels(X))
        self._check_width(len(X.epsilon), owner)

    def joined(self, other: Schema, owner: str) -> Schema:
        """Return the schema of both sets of rows. It raises if their columns differ."""
        _check_labels("X", self.labels, other.labels)
        self._check_width(other.features, owner)
        if other.targets != self.targets:
            raise ValueError(f"y has {other.targets} columns, but {owner} had {self.targets}")
        if self.targets > 1:
            _check_labels("y", self.target_labels, other.target_labels)
        return self._replace(
            labels=self.labels or other.labels,
            target_labels=self.target_labels or other.target_labels,
            is_weighted=self.is_weighted or other.is_weighted,
            log_weights=self.log_weights + other.log_weights,
            repeats=self.repeats + other.repeats,
        )
