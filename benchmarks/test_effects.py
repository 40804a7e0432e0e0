"""Absorbed effects with few regressors, beside the fastest peer and beside a plain fit."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest

import fastreg
from answers import slopes_within
from workers import NAMES, fereg_ways, panel

ROWS = 2_000_000
THREE = "worker + firm + year"
# The design, the count of regressors, and the effects.
PANELS = {
    "one regressor, worker + year": ("simple", 1, "worker + year"),
    "one regressor, three effects": ("simple", 1, THREE),
    "ten regressors, three effects": ("simple", 10, THREE),
    "two regressors, three effects, shuffled rows": ("shuffled", 2, THREE),
    "one regressor, three effects, unbalanced": ("unbalanced", 1, THREE),
    "one regressor, low mobility": ("low mobility", 1, THREE),
}
# The count of regressors, the effects, and the cluster.
SCATTERED = {
    "nine regressors, one scattered effect": (9, "shop", None),
    "the same, clustered": (9, "shop", "shop"),
    "two regressors, three effects of under ten levels": (2, "a + b + c", None),
}


@lru_cache(maxsize=1)
def frame_of(design):
    if design == "scattered":
        rng = np.random.default_rng(0)
        rows = 3_000_000
        keys = {
            name: rng.integers(0, size, rows)
            for name, size in zip(["shop", *"abc"], [3000, 4, 7, 9], strict=True)
        }
        numbers = {name: rng.normal(size=rows) + np.sin(keys["shop"]) for name in NAMES[:9]}
        return pd.DataFrame(keys | numbers | {"y": sum(numbers.values()) + rng.normal(size=rows)})
    if design == "shuffled":
        return panel("simple", ROWS).sample(frac=1, random_state=0, ignore_index=True)
    if design == "unbalanced":
        return panel("simple", ROWS).sample(frac=0.8, random_state=0).sort_index(ignore_index=True)
    return panel(design, ROWS)


@lru_cache(maxsize=1)
def slopes(design, count, effects):
    return slopes_within(frame_of(design), NAMES[:count], *effects.split(" + "))


def ours(formula, frame, cluster):
    summary = fastreg.ols(formula, frame, cluster=cluster).summary()
    return summary.coef, summary.std_error


@pytest.mark.filterwarnings("ignore:.*singleton fixed effect")
@pytest.mark.parametrize("entrant", ["fastreg", "fereg"])
@pytest.mark.parametrize("work", PANELS)
def test_panel(race, benchmark, work, entrant):
    design, count, effects = PANELS[work]
    frame = frame_of(design)
    formula = f"y ~ {' + '.join(NAMES[:count])} | {effects}"
    own = partial(ours, formula, frame, "worker")
    prepare = (
        partial(fereg_ways, formula, frame, NAMES[:count]) if entrant == "fereg" else lambda: own
    )
    tolerance = 1e-6 if entrant == "fereg" else 1e-9
    answer = race(work, entrant, prepare, slopes(*PANELS[work]), tolerance, lambda found: found[0])
    if entrant == "fereg" and answer is not None:
        benchmark.extra_info["errors_differ"] = float(abs(answer[1] / own()[1] - 1).max())


@pytest.mark.parametrize("entrant", ["fastreg", "a plain fit"])
@pytest.mark.parametrize("work", SCATTERED)
def test_scattered(race, work, entrant):
    count, effects, cluster = SCATTERED[work]
    frame, names = frame_of("scattered"), NAMES[:count]
    if entrant == "fastreg":
        call = partial(ours, f"y ~ {' + '.join(names)} | {effects}", frame, cluster)
        race(
            work,
            entrant,
            lambda: call,
            slopes("scattered", count, effects),
            1e-9,
            lambda found: found[0],
        )
    else:
        X = frame[names]
        race(
            work,
            entrant,
            lambda: lambda: fastreg.fit(X, frame.y).coef_,
            slopes_within(frame, names),
        )
