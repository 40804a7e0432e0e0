"""From a pandas frame to clustered standard errors."""

import shutil
import subprocess
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg

import fastreg
from workers import NAMES, panel
from workloads import THREADS

ROWS = 1_000_000
THREE = "| worker + firm + year"
WORK = {
    "one effect": ("simple", "| worker"),
    "three effects, simple": ("simple", THREE),
    "three effects, ring": ("ring", THREE),
    "three effects, low mobility": ("low mobility", THREE),
    "a category of 100 levels": ("simple", "+ C(kind)"),
}
# A peer that takes longer is stopped, and this counts as its time.
PATIENCE = 60
# Peers stop their iterations sooner than fastreg does, and count degrees of freedom differently.
TOLERANCE = 1e-6


def formula_of(ending):
    return f"y ~ {' + '.join(NAMES)} {ending}"


@lru_cache(maxsize=1)
def slopes(design, ending, rows):
    """By SciPy, with the dummies written out: each slope solves Σ x̃(y − Xβ) = 0."""
    frame = panel(design, rows)
    names = ["kind"] if "kind" in ending else ending[1:].replace("+", " ").split()
    first, *others = (
        sparse.csr_array((np.ones(rows), frame[n], np.arange(rows + 1))) for n in names
    )
    counts = first.sum(axis=0)[:, None]

    def demeaned(values):
        return values - first @ (first.T @ values / counts)

    within = demeaned(frame[NAMES].to_numpy())
    if others:
        D = sparse.hstack(others).tocsr()
        shared = first.T @ D
        matrix = (D.T @ D - shared.T @ shared.multiply(1 / counts)).tocsr()
        scaling = sparse.diags_array(1 / D.sum(axis=0).clip(1))
        effects = [
            cg(matrix, right, rtol=1e-11, M=scaling, maxiter=10**5)[0] for right in (D.T @ within).T
        ]
        within -= demeaned(D @ np.transpose(effects))
    return np.linalg.solve(within.T @ frame[NAMES].to_numpy(), within.T @ frame.y.to_numpy())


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

    lsmr = [partial(fit, demeaner=pyfixest.LsmrDemeaner())] * (ending == THREE)
    return lsmr if is_hard else [fit, *lsmr]  # Its default does not converge on the hard designs.


def by_fixest(frame, ending, folder):
    """Its seconds, and its answer if it came to one."""
    for name, column in frame.items():
        column.to_numpy(float).tofile(folder / name)
    line = [
        "Rscript",
        Path(__file__).with_name("fixest.R"),
        folder,
        formula_of(ending),
        "worker",
        str(THREADS),
    ]
    try:
        done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return PATIENCE, None
    if "no package called" in done.stderr:
        pytest.skip("R has no fixest")
    seconds, *values = map(float, done.stdout.split())
    return seconds, np.reshape(values, (2, -1))


def record_errors(benchmark, theirs, frame, ending):
    """How far a peer's standard errors are from fastreg's, which the tests hold to the textbook."""
    benchmark.extra_info["errors_differ"] = float(abs(theirs / ours(frame, ending)[1] - 1).max())


@pytest.mark.parametrize("entrant", ["fastreg", "fixest", "pyfixest"])
@pytest.mark.parametrize("work", WORK)
def test_panel(race, benchmark, tmp_path, work, entrant):
    design, ending = WORK[work]
    frame, expected = panel(design, ROWS), slopes(design, ending, ROWS)
    if entrant == "fixest":
        if not shutil.which("Rscript") or "kind" in ending:
            pytest.skip("it needs Rscript, and races only with effects")
        seconds, answer = by_fixest(frame, ending, tmp_path)
        benchmark.group = work
        benchmark.extra_info.update(entrant=entrant, seconds=seconds, stopped=answer is None)
        benchmark.pedantic(lambda: None)
        if answer is not None:
            error = float(abs(answer[0] - expected).max() / abs(expected).max())
            benchmark.extra_info.update(error=error, right=error <= TOLERANCE)
    elif entrant == "pyfixest":
        prepare = partial(pyfixest_ways, frame, ending, design != "simple")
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
