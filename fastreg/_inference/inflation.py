"""Variance inflation factors, from the sums alone."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastreg._base.types import Floats
from fastreg._inference.bread import Bread
from fastreg._moments.algebra import of_features


def _log_determinant(root: Floats) -> float:
    """Return that of rootᵀ·root."""
    return float(2 * np.log(abs(np.diagonal(np.linalg.qr(root, "r")))).sum())


def inflation_factors(bread: Bread, terms: Mapping[str, Sequence[int]]) -> dict[str, float]:
    """Return det(S_TT)·det((S⁻¹)_TT) for each term's features T: Fox and Monette's GVIF."""
    place_of = {feature: k for k, feature in enumerate(bread.basis.tolist())}
    dependent = set(bread.solution.non_unique)
    factors = {}
    for name, features in terms.items():
        if dependent.intersection(features):
            factors[name] = math.inf
            continue
        root = bread.whitener[:, [place_of[j] for j in features]]
        if len(features) == 1:
            factors[name] = float((root**2).sum() * bread.sums.squares[0, features[0]])
        else:
            own = of_features(bread.centred_sums, list(features))
            alone = Bread(own, bread.fit_intercept, bread.backend).whitener
            factors[name] = math.exp(_log_determinant(root) - _log_determinant(alone))
    return factors
