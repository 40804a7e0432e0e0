"""Whether rows that are read again are those that were fitted."""

import numpy as np

from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._inference.bread import Bread
from fastreg._moments.algebra import in_units
from fastreg._moments.refining import LOST_RESIDUALS
from fastreg._solvers.direct.normal import term_squares

# Rows count as the fitted ones if their sums agree to this share.
AGREEMENT = 1e-7


def require_same_rows(are_same: object) -> None:
    if not are_same:
        raise ValueError("these are not the rows that the model was fitted on")


def residual_slack(bread: Bread, target: int, agreement: float = AGREEMENT) -> float:
    """Return how far the same rows' residual squares may be from the fit's."""
    terms = term_squares(bread.sums, bread.solution)[target]
    return float(agreement * bread.rss[target] + LOST_RESIDUALS * terms)


def are_alike(sums: Sums, fitted: Sums) -> bool:
    sums = in_units(sums, fitted.units)
    size = np.sqrt(abs(fitted.squares[0]))
    moved = (Twofold(sums.mean) - Twofold(fitted.mean)).hi * fitted.weight[0] ** 0.5
    allowed = AGREEMENT * np.outer(size, size)
    return bool(
        sums.n_rows == fitted.n_rows
        and np.all(abs(moved) <= AGREEMENT * size + fitted.rounding())
        and np.all(abs(sums.squares[0] - fitted.squares[0]) <= allowed.diagonal())
        and np.all(abs(sums.cross[0] - fitted.cross[0]) <= allowed[:, : sums.features])
    )
