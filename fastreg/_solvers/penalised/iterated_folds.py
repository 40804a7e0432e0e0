"""Scoring ridge penalties where neither the columns' nor the rows' products fit in memory."""

import numpy as np

from fastreg._backends.sums import PROMISE
from fastreg._base.types import Array, Floats
from fastreg._moments.summing import sum_columns
from fastreg._solvers.iterative.conjugate import solve_iteratively
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.predictor import Predictor, far_mean
from fastreg._solvers.scores import r2_from_rows

# Scores only choose among alphas, so they need half the digits of a fit.
TOLERANCE = PROMISE**0.5


def iterated_scores(whole: Operator, splits: list[tuple[Array, Array]], alphas: Floats) -> Floats:
    """Mean R² for each alpha and target. Each solve starts from that of the next larger alpha.

    Once one does not converge, it and the smaller ones score −∞.
    """
    scores = np.full((len(splits), len(alphas), whole.rows.targets), -np.inf)
    backend = whole.backend
    for fold, (train, test) in enumerate(splits):
        rows = whole.rows.select(train)
        held_out = whole.rows.select(test)
        start = None
        operator = Operator(rows, sum_columns(rows, backend), whole.centred, backend)
        for k in np.argsort(-alphas):
            found = solve_iteratively(operator, np.full(rows.targets, alphas[k]), TOLERANCE, start)
            if found.error > TOLERANCE:
                break
            predictor = Predictor.through(far_mean(operator.sums), found.theta)
            start = found.theta[:, 1:]
            scores[fold, k] = r2_from_rows(held_out, predictor, backend)
    return scores.mean(axis=0)
