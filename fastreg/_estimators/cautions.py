"""The warnings that several estimators give."""

import math

from fastreg._backends.sums import PROMISE, Sums
from fastreg._estimators.base import Fit
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._inputs.schema import list_names


def warn_of_dependence(rank: int, non_unique: list[int], fit: Fit) -> None:
    assert fit.sums is not None
    names, squares, mean = fit.schema.names(), fit.sums.squares[0], fit.sums.mean[0]
    remedy = "drop the redundant columns to avoid this"
    if fit.options["fit_intercept"] and any(mean[j] and not squares[j] for j in non_unique):
        remedy += ", or use fit_intercept=False if a constant column is meant as the intercept"
    warn(
        f"X has rank {rank} but {len(names)} columns. These are constant or linearly "
        f"dependent: {list_names([names[j] for j in non_unique])}. Their slopes are "
        f"not unique, and are the ones of least norm; {remedy}",
        RankWarning,
    )


def warn_of_inaccuracy(error: float) -> None:
    if error > PROMISE:
        warn(
            "the columns of X are so nearly dependent that the slopes may have only "
            f"{math.floor(-math.log10(min(error, 1)))} correct digits; drop or combine the columns "
            "that are alike",
            AccuracyWarning,
        )


def warn_of_lost_spread(names: list[str], sums: Sums, outcome: str) -> None:
    """For columns that are not constant, but whose dtype is too coarse to show how they vary."""
    lost = (sums.differs() & ~sums.varies())[: len(names)].nonzero()[0]
    if len(lost):
        warn(
            f"{list_names([names[j] for j in lost])} vary no more than the rounding of their "
            f"dtype, so they count as constant and {outcome}; subtract their offset before they "
            "are rounded, or store them in a wider dtype",
            RankWarning,
        )
