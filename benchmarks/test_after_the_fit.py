"""Influence, CR3 and the wild cluster bootstrap."""

from functools import lru_cache, partial

import numpy as np
import pytest
from scipy import special

import fastreg
from answers import dummies
from peers import with_ones
from workers import NAMES, panel
from workloads import problem

FORMULA = f"y ~ {' + '.join(NAMES)} | state + year"
DRAWS = 99_999


@pytest.mark.parametrize("entrant", ["fastreg", "the fit"])
def test_influence(race, entrant):
    data = problem(1_000_000, 20)
    model = fastreg.fit(data.X, data.y)
    if entrant == "fastreg":
        leverage = (np.linalg.qr(with_ones(data.X)).Q ** 2).sum(axis=1)
        race(
            "influence, 1M × 20",
            entrant,
            lambda: lambda: model.influence(data.X, data.y).leverage,
            leverage,
        )
    else:
        race(
            "influence, 1M × 20",
            entrant,
            lambda: lambda: fastreg.fit(data.X, data.y).theta_,
            data.theta,
        )


@lru_cache(maxsize=1)
def states(count):
    """The frame, and the errors from the fits without each state."""
    frame = panel("simple", 1_000_000)
    frame = frame.assign(state=frame.worker // (100_000 // count))
    Z = np.c_[frame[NAMES], dummies(frame.year).toarray()[:, 1:], frame.y].reshape(count, -1, 20)
    Z = Z - Z.mean(axis=1, keepdims=True)
    grams = Z.swapaxes(1, 2) @ Z
    systems = grams.sum(axis=0) - np.r_[0 * grams[:1], grams]
    whole, *without = np.linalg.solve(systems[:, :-1, :-1], systems[:, :-1, -1:])[:, :10, 0]
    return frame, np.sqrt((count - 1) / count * ((without - whole) ** 2).sum(axis=0))


def clustered_fit(race, contest, frame):
    race(
        contest,
        "the clustered fit",
        lambda: lambda: fastreg.ols(FORMULA, frame, cluster="state").summary(),
    )


@pytest.mark.parametrize(
    "entrant", ["fastreg", "the clustered fit", "pyfixest", "fastreg, 500 clusters"]
)
def test_cr3(race, entrant):
    frame, expected = states(500 if "500" in entrant else 50)
    contest = "CR3, 1M × 10, 50 clusters, two effects"

    def theirs():
        import pyfixest

        # Its factor for small samples is left out, and the jackknife's is put in.
        plain = pyfixest.ssc(k_adj=False, G_adj=False)
        return lambda: (
            pyfixest.feols(FORMULA, frame, vcov={"CRV3": "state"}, ssc=plain).se() * 0.98**0.5
        )

    def ours():
        return fastreg.ols(FORMULA, frame, cov="CR3", cluster="state").summary().std_error

    if entrant == "the clustered fit":
        clustered_fit(race, contest, frame)
    else:
        race(contest, entrant, theirs if entrant == "pyfixest" else lambda: ours, expected, 1e-6)


@pytest.mark.parametrize(
    "entrant", ["fastreg", "the clustered fit", "wildboottest", "fastreg, 500 clusters"]
)
def test_wild(race, entrant):
    frame, _ = states(500 if "500" in entrant else 50)
    model = fastreg.ols(FORMULA, frame, cluster="state")
    contest = "a wild test of that, 99,999 draws"
    null = float(model.coef_[0] - model.summary().std_error[0])

    def theirs():
        from wildboottest.wildboottest import WildboottestCL

        X = np.c_[
            frame[NAMES], dummies(frame.year).toarray()[:, 1:], dummies(frame.state).toarray()
        ]
        y = (frame.y - null * frame.x0).to_numpy()

        def run():
            test = WildboottestCL(
                X, y, frame.state.to_numpy(), np.eye(X.shape[1])[0], DRAWS, seed=1
            )
            test.get_scores("11", True)
            test.get_weights("rademacher")
            for step in ("numer", "denom", "tboot", "vcov", "tstat", "pvalue"):
                getattr(test, f"get_{step}")()
            return test.pvalue

        return run

    if entrant == "the clustered fit":
        clustered_fit(race, contest, frame)
        return
    ours = partial(model.wild_test, f"x0 = {null!r}", frame, draws=DRAWS)
    prepare = theirs if entrant == "wildboottest" else lambda: lambda: ours().p
    # The errors are independent and the clusters alike, so the bootstrap must agree with t.
    race(contest, entrant, prepare, 2 * special.stdtr(frame.state.max(), -1), 0.03)
