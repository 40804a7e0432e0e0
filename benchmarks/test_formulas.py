"""From a pandas frame to clustered standard errors."""

from functools import lru_cache, partial

import numpy as np
import pytest

import fastreg
from answers import slopes_within
from workers import NAMES, fereg_ways, panel

ROWS = 1_000_000
THREE = "| worker + firm + year"
WORK = {
    "one effect": ("simple", "| worker"),
    "three effects, simple": ("simple", THREE),
    "three effects, ring": ("ring", THREE),
    "three effects, low mobility": ("low mobility", THREE),
    "a category of 100 levels": ("simple", "+ C(kind)"),
}
# Peers stop their iterations sooner than fastreg does, and count degrees of freedom differently.
TOLERANCE = 1e-6


def formula_of(ending):
    return f"y ~ {' + '.join(NAMES)} {ending}"


@lru_cache(maxsize=1)
def slopes(design, ending, rows):
    effects = ["kind"] if "kind" in ending else ending[1:].replace("+", " ").split()
    return slopes_within(panel(design, rows), NAMES, *effects)


def ours(frame, ending):
    summary = fastreg.ols(formula_of(ending), frame, cluster="worker").summary()
    chosen = list(map(summary.names.index, NAMES))
    return summary.coef[chosen], summary.std_error[chosen]


def pyfixest_ways(frame, ending, is_hard):
    import pyfixest

    def fit(**options):
        model = pyfixest.feols(
            formula_of(ending),
            frame,
            vcov={"CRV1": "worker"},
            lean=True,
            copy_data=False,
            store_data=False,
            **options,
        )
        return model.coef()[NAMES].to_numpy(), model.se()[NAMES].to_numpy()

    if ending != THREE:
        return fit
    lsmr = partial(fit, demeaner=pyfixest.LsmrDemeaner())
    return lsmr if is_hard else [fit, lsmr]  # Its default does not converge on the hard designs.


def record_errors(benchmark, theirs, frame, ending):
    """How far a peer's standard errors are from fastreg's, which the tests hold to the textbook."""
    benchmark.extra_info["errors_differ"] = float(abs(theirs / ours(frame, ending)[1] - 1).max())


@pytest.mark.parametrize("entrant", ["fastreg", "fereg", "fixest", "pyfixest"])
@pytest.mark.parametrize("work", WORK)
def test_panel(race, race_fixest, benchmark, work, entrant):
    design, ending = WORK[work]
    frame, expected = panel(design, ROWS), slopes(design, ending, ROWS)
    if entrant == "fixest":
        if "kind" in ending:
            pytest.skip("it races only with effects")
        errors = race_fixest(work, frame, formula_of(ending), expected)
        answer = None if errors is None else (None, errors)
    elif entrant != "fastreg":
        prepare = partial(pyfixest_ways, frame, ending, design != "simple")
        if entrant == "fereg":
            prepare = partial(fereg_ways, formula_of(ending), frame, NAMES)
        answer = race(work, entrant, prepare, expected, TOLERANCE, read=lambda found: found[0])
    else:
        race(
            work,
            entrant,
            lambda: partial(ours, frame, ending),
            expected,
            1e-9,
            read=lambda found: found[0],
        )
    if entrant != "fastreg" and answer is not None:
        record_errors(benchmark, answer[1], frame, ending)


@pytest.mark.parametrize("rows", [ROWS, 10 * ROWS])
def test_growth(race, rows):
    frame, entrant = panel("simple", rows), "fastreg" if rows == ROWS else "fastreg, 10M rows"
    truth = np.arange(1, 11) / 10  # The noise leaves the estimates within 0.005 of it.
    race("three effects, 1M rows", entrant, lambda: lambda: ours(frame, THREE)[0], truth, 5e-3)


@pytest.mark.parametrize("entrant", ["fastreg", "statsmodels"])
def test_small_formula(race, entrant):
    from statsmodels.formula.api import ols

    frame, formula = panel("simple", 1000)[:100], "y ~ x0 + x1 + x2"
    X = np.c_[np.ones(100), frame[NAMES[:3]]]

    def theirs():
        fit = ols(formula, frame).fit()
        return fit.params, fit.bse, fit.pvalues, fit.conf_int(), fit.rsquared, fit.f_pvalue

    call = (
        theirs if entrant == "statsmodels" else lambda: [fastreg.ols(formula, frame).summary().coef]
    )
    race(
        "100 rows, 3 terms, with a summary",
        entrant,
        lambda: call,
        np.linalg.lstsq(X, frame.y)[0],
        read=lambda found: found[0],
    )
