"""The warnings that several estimators give."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.text import MAX_LISTED, correct_digits, list_names
from fastreg._estimators.solution import Solution
from fastreg._exceptions import AccuracyWarning, ConvergenceWarning, RankWarning, warn
from fastreg._inputs.schema import Schema
from fastreg._solvers.penalised.elastic import Penalty

# For a formula that is being fitted: some features, and a better remedy if they prove dependent.
_REMEDY: ContextVar[tuple[Collection[int], str] | None] = ContextVar("remedy", default=None)


@contextmanager
def advising(features: Collection[int], remedy: str) -> Iterator[None]:
    token = _REMEDY.set((features, remedy))
    try:
        yield
    finally:
        _REMEDY.reset(token)


def warn_of_dependence(rank: int, non_unique: list[int], fit: Solution, sums: Sums) -> None:
    """Warn of dependent columns.

    A rank of −1 comes from the iterative solver, which cannot tell it.
    """
    n = fit.schema.features
    squares = sums.squares[0]
    mean = sums.mean[0]
    shown = [fit.schema.name(j) for j in non_unique[:MAX_LISTED]]
    remedy = "drop the redundant columns to avoid this"
    if fit.fit_intercept and mean[non_unique][squares[non_unique] == 0].any():
        remedy += ", or use fit_intercept=False if a constant column is meant as the intercept"
    advised, advice = _REMEDY.get() or ((), "")
    if any(j in advised for j in non_unique):
        remedy = advice
    if _REMEDY.get():
        choice = "NaN"
    elif fit.options.get("positive"):
        choice = "one choice of many"
    elif rank < 0:
        choice = "the ones of least norm in standardized units"
    else:
        choice = "the ones of least norm"
    warn(
        f"X has rank {rank if rank >= 0 else f'below {n}'} but {n} columns. These are constant or "
        f"linearly dependent: {list_names(shown, len(non_unique))}. Their slopes are not unique, "
        f"and are {choice}; {remedy}",
        RankWarning,
    )


def warn_of_shortfall(error: float, penalty: Penalty) -> None:
    """Warn if the elastic net fell short. Its error is NaN if it ran out of steps."""
    if math.isnan(error):
        warn(
            f"the solver did not reach the minimum in {penalty.max_steps:,} sweeps; raise max_iter",
            ConvergenceWarning,
        )
    warn_of_inaccuracy(error)


def warn_of_inaccuracy(error: float, rows_came_later: bool = False) -> None:
    if error > PROMISE:
        remedy = "drop or combine the columns that are alike"
        if rows_came_later:
            remedy = "give every chunk to partial_fit, the first one too, or fit them all at once"
        warn(
            "the columns of X are so nearly dependent that the slopes may have only "
            f"{correct_digits(error)} correct digits; {remedy}",
            AccuracyWarning,
        )


def warn_of_lost_spread(schema: Schema, sums: Sums, outcome: str) -> None:
    """Warn of columns that vary, but whose dtype is too coarse to show how."""
    lost = (sums.differs() & ~sums.varies())[: schema.features].nonzero()[0]
    if len(lost):
        names = list_names([schema.name(j) for j in lost[:MAX_LISTED].tolist()], len(lost))
        warn(
            f"{names} vary no more than the rounding of their "
            f"dtype, so they count as constant and {outcome}; subtract their offset before they "
            "are rounded, or store them in a wider dtype",
            RankWarning,
        )
