"""Counts, staggered roll-outs and errors for few clusters, each beside its nearest plain fit."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest

import fastreg
from answers import slopes_within
from workers import NAMES, panel

ROWS = 1_000_000
TWO = ["worker", "year"]
CLUSTERED = {"cluster": "state"}
# The count of regressors, the effects, the options, and those of the fit that it stands beside.
PAIRS = {
    "counts": (10, [], {"counts": "n"}, {"weights": "n"}),
    "counts, HC1": (10, [], {"counts": "n", "cov": "HC1"}, {"weights": "n", "cov": "HC1"}),
    "counts, two effects, clustered": (
        10,
        TWO,
        {"counts": "n", **CLUSTERED},
        {"weights": "n", **CLUSTERED},
    ),
    "CR2, 50 clusters, two effects": (
        10,
        TWO,
        {"cov": "CR2", **CLUSTERED},
        {"cov": "CR3", **CLUSTERED},
    ),
    "HC2, 100,000 workers and ten years": (10, TWO, {"cov": "HC2"}, {"cov": "HC1"}),
    "the same, one regressor": (1, TWO, {"cov": "HC2"}, {"cov": "HC1"}),
}
STAGGERED = "sunab, 20 periods and 8 cohorts"
SUNAB = "y ~ sunab(cohort, year) | worker + year"


@lru_cache(maxsize=1)
def workers():
    frame = panel("simple", ROWS)
    return frame.assign(state=frame.worker % 50, n=np.random.default_rng(0).integers(1, 9, ROWS))


def coefficients(formula, frame, **options):
    return fastreg.ols(formula, frame, **options).summary().coef


@pytest.mark.parametrize("is_beside", [False, True])
@pytest.mark.parametrize("work", PAIRS)
def test_beside_a_plainer_fit(race, work, is_beside):
    count, effects, *both = PAIRS[work]
    options, frame = both[is_beside], workers()
    formula = " | ".join(" + ".join(each) for each in (NAMES[:count], effects) if each)
    rows = frame.loc[frame.index.repeat(frame.n)] if "counts" in work else frame
    expected = slopes_within(rows, NAMES[:count], *effects)
    entrant = (
        f"with {'weights' if 'counts' in work else options['cov']}" if is_beside else "fastreg"
    )
    call = partial(coefficients, f"y ~ {formula}", frame, **options)
    race(work, entrant, lambda: call, expected, 1e-9, lambda found: found[-count:])


@lru_cache(maxsize=1)
def roll_out():
    """Return a balanced panel, and its averages of differences in differences of means."""
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(ROWS), 20)
    starts = np.r_[4:20:2, 10_000]
    own = rng.choice(starts, ROWS // 20)
    y = rng.normal(size=ROWS) + np.sin(worker) + 0.1 * (year - own[worker] + 1).clip(0)
    means = {start: y.reshape(-1, 20)[own == start].mean(axis=0) for start in starts}
    cells = []
    for start in starts[:-1]:
        gaps = means[start] - means[10_000]
        size = (own == start).sum()
        cells += [(t - start, size * (gaps[t] - gaps[start - 1]), size) for t in range(20)]
    totals = pd.DataFrame(cells).groupby(0).sum().drop(-1)
    frame = pd.DataFrame({"y": y, "worker": worker, "year": year, "cohort": own[worker]})
    return frame, (totals[1] / totals[2]).to_numpy()


def test_sunab(race):
    frame, expected = roll_out()
    race(
        STAGGERED,
        "fastreg",
        lambda: partial(coefficients, SUNAB, frame, cluster="worker"),
        expected,
    )


def test_sunab_in_fixest(race_fixest):
    frame, expected = roll_out()
    race_fixest(STAGGERED, frame, SUNAB, expected, "^year")
