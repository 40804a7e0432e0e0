"""Files and Dask frames give what a frame in memory gives, in a fixed few reads."""

import _thread
import pickle
import signal
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from fastreg import ols
from fastreg._effects import absorbing, within
from fastreg._tables.text import text_file
from panels import assert_same_model, panel, ring
from samples import python_peak

pytestmark = pytest.mark.unsanitized

FRAME = panel(150, 8, 40, moves=0.3).sample(frac=0.8, random_state=0).reset_index(drop=True)
FRAME["name"] = np.where(FRAME.worker == 7, "w7", FRAME.worker.astype(str))
FRAME["kind"] = np.array(["b", "a", "c"])[FRAME.index % 3]
FRAME.loc[100:220, "x"], FRAME.loc[5, ["name", "kind"]] = np.nan, ["alone", "rare"]
FRAME["order"] = FRAME.index
MODELS = [
    ("y ~ x + log(w)", {"cov": "HAC", "time": "order", "lags": 90}),
    ("y ~ x + z:C(year) + kind + C(firm)", {"cluster": ["worker", "year"], "weights": "w"}),
    ("y ~ x + kind:z | name + firm + year", {"cluster": "name"}),
    (
        "y ~ x | kind^year + name | d ~ u + v",
        {"cov": "HAC", "unit": "name", "time": "year", "weights": "w"},
    ),
]


def assert_same(source, formula, options):
    found, expected = ols(formula, source, **options), ols(formula, FRAME, **options)
    assert (found.summary().names, found.notes) == (expected.summary().names, expected.notes)
    for name in ("coef", "std_error", "p", "r2", "df_residual"):
        assert_allclose(
            getattr(found.summary(), name), getattr(expected.summary(), name), 1e-7, 1e-12
        )
    for data in (source, FRAME):
        assert_allclose(found.residuals(data), expected.residuals(FRAME), atol=1e-7)
    assert_allclose(found.score(source), expected.score(FRAME))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text_file, "HEAD_BYTES", 5000)
    monkeypatch.setattr("fastreg._base.thresholds.TEXT_CHUNK_BYTES", 9000)
    monkeypatch.setattr("fastreg._base.thresholds.JOINED_VALUES", 1)
    monkeypatch.setattr("fastreg._base.thresholds.HELD_VALUES", 1)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_files(tmp_path, small_batches, formula, options):
    FRAME[:600].to_csv(tmp_path / "a.csv", index=False)
    FRAME[600:].to_parquet(tmp_path / "b.parquet")
    assert_same(tmp_path / "*", formula, options)


def test_many_precise_rows_are_written_out_in_slices(monkeypatch):
    expected = ols(MODELS[3][0], FRAME, **MODELS[3][1]).summary()
    monkeypatch.setattr(within, "_has_extreme_weights", lambda _: True)
    monkeypatch.setattr("fastreg._base.thresholds.WITHIN_SLICE_VALUES", 99)
    assert_allclose(ols(MODELS[3][0], FRAME, **MODELS[3][1]).summary().t, expected.t, 1e-8)


def test_a_real_cluster():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        frame = dd.from_pandas(FRAME.assign(unused=1j), npartitions=10)
        for formula, options in MODELS:
            assert_same(frame, formula, options)
        ordered = frame.astype({"kind": pd.CategoricalDtype(["rare", "c", "none", "b", "a"])})
        assert ols("y ~ kind", ordered).summary().names[1:] == ["kind=c", "kind=b", "kind=a"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x", {}), ("y ~ x", {"cluster": "firm"}), ("y ~ x | worker + firm", {"cluster": "firm"})],
)
def test_a_file_is_parsed_once(tmp_path, small_batches, monkeypatch, formula, options):
    ring(3000, 401).to_csv(tmp_path / "t.csv", index=False)
    calls, chunks = [], text_file.TextFile.chunks
    monkeypatch.setattr(
        text_file.TextFile, "chunks", lambda *given: calls.append(1) or chunks(*given)
    )
    ols(formula, tmp_path / "t.csv", **options)
    assert len(calls) == 1


def test_memory_follows_the_levels_and_not_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.HELD_VALUES", 1)
    monkeypatch.setattr("fastreg._base.thresholds.PART_VALUES", 200_000)
    monkeypatch.setattr("fastreg._base.thresholds.STORE_BYTES", 200_000)
    monkeypatch.setattr("fastreg._base.thresholds.WHOLE_SHARE", 0)
    frame, peaks = panel(10_000, 4, 30).assign(worker=lambda f: f.worker % 50), []
    for k in range(24):
        frame.to_parquet(tmp_path / f"{k}.parquet")
    for count in (4, 24):
        paths = sorted(tmp_path.iterdir())[:count]
        peaks.append(
            python_peak(lambda paths=paths: ols("y ~ x + z | worker + firm", paths, cluster="firm"))
        )
    assert peaks[1] < 1.3 * peaks[0]


def test_progress_and_ctrl_c(monkeypatch, capsys, request):
    # A job that is started in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    frame = ring(200_000, 9001)
    ols("y ~ x | worker + firm", frame, progress=True)
    assert "absorbing" in capsys.readouterr().err
    monkeypatch.setattr(absorbing.Absorber, "_escalate", lambda self: None)
    monkeypatch.setattr(
        absorbing.Absorber,
        "_precondition",
        lambda self, residual, _, out: time.sleep(0.05) or np.copyto(out, residual),
    )
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ols("y ~ x | worker + firm", frame)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "errors",
    [
        {},
        {"cov": "HC1"},
        {"cov": "HC2"},
        {"cluster": "firm"},
        {"cluster": ["firm", "year"]},
        {"cluster": "firm", "cov": "CR2"},
    ],
    ids=str,
)
def test_no_rows_reach_a_dask_client(errors):
    import dask.dataframe as dd
    from dask.callbacks import Callback

    frame = panel(30_000, 10, 20)
    sizes = []

    def measure(key, result, *_):
        if str(key).startswith("_merge_all"):
            sizes.append(len(pickle.dumps(result)))

    with Callback(posttask=measure):
        model = ols("y ~ x | firm + year", dd.from_pandas(frame, npartitions=3), **errors)
    assert_same_model(model, ols("y ~ x | firm + year", frame, **errors))
    assert 0 < max(sizes) < len(frame)
