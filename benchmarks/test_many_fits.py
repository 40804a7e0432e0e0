"""Many targets, candidates, groups and formulas, beside NumPy written for each job."""

import shutil
import subprocess
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastreg
from answers import slopes_within
from peers import with_ones
from workers import NAMES, panel
from workloads import problem

BLOCK = 250  # NumPy takes this many columns at a time, which keeps them in the cache.


def by_blocks(function, columns, step=BLOCK):
    return np.vstack([function(columns[:, k : k + step]) for k in range(0, columns.shape[1], step)])


def numpy_targets(X, Y):
    Q, R = np.linalg.qr(with_ones(X))
    inverse = np.linalg.inv(R)
    white = Q.T @ Y
    variance = (np.einsum("ij,ij->j", Y, Y) - (white**2).sum(axis=0)) / np.subtract(*Q.shape)
    return (inverse @ white).T / np.sqrt(np.outer(variance, (inverse**2).sum(axis=1)))


def numpy_targets_with_gaps(X, Y):
    Z = with_ones(X)
    k = Z.shape[1]
    products = (Z[:, :, None] * Z[:, None]).reshape(len(Z), -1)

    def of_block(block):
        is_present = ~np.isnan(block)
        filled = np.where(is_present, block, 0)
        inverses = np.linalg.inv((is_present.T @ products).reshape(-1, k, k))
        right = filled.T @ Z
        theta = np.einsum("tij,tj->ti", inverses, right)
        rss = np.einsum("ij,ij->j", filled, filled) - (theta * right).sum(axis=1)
        variance = rss / (is_present.sum(axis=0) - k)
        return theta / np.sqrt(variance[:, None] * inverses.diagonal(0, 1, 2))

    return by_blocks(of_block, Y)


@lru_cache(maxsize=1)
def targets(rows, count, share_missing=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 9))
    Y = rng.normal(size=(rows, count)) + X[:, :1]
    if share_missing:
        Y[rng.random(Y.shape) < share_missing] = np.nan
    return X, Y


@pytest.mark.parametrize("entrant", ["fastreg", "NumPy", "fastreg, ten times the targets"])
@pytest.mark.parametrize("share", [0, 0.05])
def test_targets(race, share, entrant):
    X, Y = targets(520, 240_000 if "ten" in entrant else 24_000, share)
    theirs = partial(numpy_targets_with_gaps if share else numpy_targets, X, Y)
    call = theirs if entrant == "NumPy" else lambda: fastreg.fit_targets(X, Y, missing="drop").t
    contest = "24,000 targets on 520 × 9" + (", 5% missing" if share else "")
    race(contest, entrant, lambda: call, theirs())


def numpy_clustered(X, Y, cluster):
    from scipy import sparse

    Z = with_ones(X)
    count, k = Z.shape
    bread = np.linalg.inv(Z.T @ Z)
    theta = bread @ (Z.T @ Y)
    groups = cluster.max() + 1
    places = (cluster[:, None] * k + np.arange(k)).ravel()
    by_cluster = sparse.csc_array(((Z @ bread).ravel(), places, np.arange(count + 1) * k))
    totals = (by_cluster @ Y).reshape(groups, k, -1) - (by_cluster @ Z).reshape(
        groups, k, k
    ) @ theta
    factor = groups / (groups - 1) * (count - 1) / (count - k)
    return (theta / np.sqrt(factor * (totals**2).sum(axis=0))).T


@pytest.mark.parametrize("entrant", ["fastreg", "NumPy and SciPy", "a loop of statsmodels"])
def test_clustered_targets(race, entrant):
    from statsmodels.api import OLS

    X, Y = targets(100_000, 200)
    cluster = np.random.default_rng(1).integers(0, 1000, len(X))
    Z = with_ones(X)
    calls = {
        "fastreg": lambda: fastreg.fit_targets(X, Y, cluster=cluster).t,
        "NumPy and SciPy": partial(numpy_clustered, X, Y, cluster),
        "a loop of statsmodels": lambda: [
            OLS(y, Z).fit(cov_type="cluster", cov_kwds={"groups": cluster}).tvalues for y in Y.T
        ],
    }
    race(
        "200 targets on 100k × 9, clustered",
        entrant,
        lambda: calls[entrant],
        numpy_clustered(X, Y, cluster),
    )


def numpy_candidates(G, y, covariates):
    Q = np.linalg.qr(with_ones(covariates)).Q
    residual = y - Q @ (Q.T @ y)
    basis = np.c_[Q, residual / np.linalg.norm(residual)]

    def of_block(block):
        block = block.astype(float)
        white = basis.T @ block
        left = np.einsum("ij,ij->j", block, block) - (white**2).sum(axis=0)
        return (white[-1] * np.sqrt(np.subtract(*basis.shape) / left))[:, None]

    return by_blocks(of_block, G)


@pytest.mark.parametrize(
    "entrant", ["fastreg", "NumPy", "MatrixEQTL", "fastreg, ten times the candidates"]
)
def test_candidates(race, benchmark, tmp_path, entrant):
    rng = np.random.default_rng(0)
    G = rng.integers(0, 3, (800_000 if "ten" in entrant else 80_000, 2100), np.int8).T
    covariates = rng.normal(size=(2100, 9))
    y = G[:, 0] + rng.normal(size=2100)
    theirs = partial(numpy_candidates, G, y, covariates)
    contest = "80,000 int8 candidates on 2,100 × 9"
    if entrant != "MatrixEQTL":
        call = (
            theirs
            if entrant == "NumPy"
            else lambda: fastreg.fit_candidates(G, y, covariates=covariates).t
        )
        race(contest, entrant, lambda: call, theirs())
        return
    if not shutil.which("Rscript"):
        pytest.skip("it needs Rscript")
    for name, values in {"candidates": G, "y": y, "covariates": covariates}.items():
        values.T.tofile(tmp_path / name)
    line = ["Rscript", Path(__file__).with_name("matrixeqtl.R"), tmp_path, "2100"]
    done = subprocess.run(line, capture_output=True, text=True)
    if "no package called" in done.stderr:
        pytest.skip("R has no MatrixEQTL")
    seconds, *t = map(float, done.stdout.splitlines()[-1].split())
    error = float(abs(t - theirs()[:, 0]).max() / max(t))
    benchmark.group = contest
    benchmark.extra_info.update(entrant=entrant, seconds=seconds, error=error, right=error < 1e-7)
    benchmark.pedantic(lambda: None)


@lru_cache(maxsize=1)
def grouped():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.normal(size=2_000_000) for name in [*NAMES[:5], "y"]})
    group, time = np.divmod(np.arange(len(frame)), 1000)
    return frame.assign(g=group, time=time, kind=rng.integers(0, 30, len(frame)))


@pytest.mark.parametrize("entrant", ["fastreg", "fit_groups with statistics"])
@pytest.mark.parametrize("work", ["plain", "an effect of 30 levels", "HAC"])
def test_formula_by_group(race, work, entrant):
    frame = grouped()
    names = NAMES[:5]
    effects = ["kind"] if "effect" in work and entrant == "fastreg" else []
    formula = f"y ~ {' + '.join(names)} | {''.join(effects) or 0}"
    options = {"cov": "HAC", "time": "time"} if work == "HAC" else {}
    X = frame[names]
    call = partial(fastreg.fit_groups, X, frame.y, frame.g, statistics=True)
    if entrant == "fastreg":
        call = partial(fastreg.ols_groups, formula, frame, "g", **options)
    expected = [slopes_within(frame[k * 1000 :][:1000], names, *effects) for k in range(20)]
    race(
        f"ols_groups, 2,000 groups, 2M × 5, {work}",
        entrant,
        lambda: call,
        expected,
        read=lambda fits: fits.coef_[:20],
    )


@pytest.mark.parametrize("entrant", ["fastreg", "the largest single model", "fixest"])
def test_many_formulas(race, race_fixest, entrant):
    frame = panel("simple", 1_000_000)
    frame = frame.assign(**{f"y{k}": frame.y + np.sin(k * frame.x0) for k in range(1, 5)})
    steps = f"c(y1, y2, y3, y4, y) ~ {' + '.join(NAMES[:6])} + csw(x6, x7, x8, x9) | worker + firm"
    expected = slopes_within(frame, NAMES, "worker", "firm")
    contest = "ols_many, five responses × four steps, 1M rows"
    if entrant == "fixest":
        race_fixest(contest, frame, steps, expected)
        return

    def fit():
        if entrant == "fastreg":
            models = fastreg.ols_many(steps, frame, cluster="worker").values()
        else:
            models = [
                fastreg.ols(f"y ~ {' + '.join(NAMES)} | worker + firm", frame, cluster="worker")
            ]
        return [model.summary().coef for model in models][-1]

    race(contest, entrant, lambda: fit, expected)


@pytest.mark.parametrize("alpha", [2.0, 0.0])
def test_ridge_in_windows(race, alpha):
    data = problem(2_000_000, 5)
    Z = data.X[-250:] - data.X[-250:].mean(axis=0)
    expected = np.linalg.solve(Z.T @ Z + alpha * np.eye(5), Z.T @ data.y[-250:])
    call = partial(fastreg.fit_rolling, data.X, data.y, 250, alpha=alpha)
    entrant = "fastreg" if alpha else "fastreg, with no penalty"
    race(
        "ridge in windows of 250, 2M × 5",
        entrant,
        lambda: call,
        expected,
        read=lambda fits: fits.coef_[-1],
    )
