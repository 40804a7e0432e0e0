"""Which combinations of the coefficients the rows determine, and which have an error."""

from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats
from fastreg._inference.unreplicated import Owners

# As a share of the terms that cancel in it: a smaller move along a null direction is rounding.
NO_MOVE = 1e-7


class Underlying(NamedTuple):
    """What stands behind a summary in which some coefficients or errors are NaN."""

    coef: Floats  # One of the equally good fits.
    spread: Floats  # The roots of its variances.
    null: Floats  # Each row is a change of the coefficients that changes no fitted value.
    owners: Owners

    def determines(self, R: Floats) -> Array:
        """Return whether each combination is the same for all the equally good fits."""
        is_still = abs(R @ self.null.T) <= NO_MOVE * (abs(R) @ abs(self.null.T))
        return np.asarray(is_still.all(axis=1))

    def rests_on_one(self, R: Floats) -> Array:
        """Return whether all the unreplicated terms in each combination need one same cluster."""
        found = np.zeros(len(R), bool)
        for k, row in enumerate(R if self.owners else ()):
            needs = [set(self.owners[j]) for j in np.flatnonzero(row) if self.owners[j]]
            found[k] = bool(needs and set.intersection(*needs))
        return found

    def estimable(self, columns: list[int]) -> Floats:
        """Return a basis of the combinations of these columns that are determined."""
        null = self.null[:, columns]
        sizes = abs(null).max(axis=0, initial=0)
        sizes[sizes == 0] = 1
        null = null / sizes
        null /= abs(null).max(axis=1, keepdims=True, initial=1e-300)
        _, values, directions = np.linalg.svd(null)
        own = directions[np.count_nonzero(values > NO_MOVE) :]
        basis = np.zeros((len(own), len(self.coef)))
        basis[:, columns] = np.where(abs(own) > 1e-12, own, 0) / sizes
        return basis
