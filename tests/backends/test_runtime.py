"""Loading the kernels, and living beside threads, forks and signals."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends.kernels.baseline import runnable_isas
from fastreg._backends.selection import select_backend
from fastreg._backends.threads import thread_count
from fastreg._base.machine import cgroup_cores
from samples import problem, run_python

pytestmark = pytest.mark.unsanitized

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_the_widest_isa_is_the_default(monkeypatch):
    monkeypatch.delenv("FASTREG_ISA", raising=False)
    shown = run_python("import fastreg; print(*fastreg.info().values())").split()
    assert shown[:3] == [fastreg.__version__, "native", runnable_isas()[-1]]


def test_an_isa_can_be_forced(native):
    """The label comes from the compiler's own macros, in the module that does the work."""
    isa, kernels = os.environ["FASTREG_ISA"], select_backend()._kernels
    assert fastreg.info()["isa"] == kernels.ISA == isa
    assert kernels.__name__.endswith(isa)


def test_an_unknown_isa_is_refused(monkeypatch):
    monkeypatch.setenv("FASTREG_ISA", "sse9")
    with pytest.raises(AssertionError, match="FASTREG_ISA is 'sse9', but this CPU runs baseline"):
        run_python("import fastreg; fastreg.info()")


def test_numpy_takes_over_with_one_warning():
    assert "ok" in run_python("""
        import sys, warnings, pytest
        sys.modules["fastreg._backends.kernels.baseline"] = None
        import fastreg
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for method in ("normal", "gd"):
                assert fastreg.fit([1, 2], [3, 5], method=method).theta_ == pytest.approx([1, 2])
        assert len(caught) == 1 and "kernels.baseline" in str(caught[0].message)
        assert fastreg.info()["backend"] == "numpy"
        with pytest.raises(ImportError, match="cannot load"):
            fastreg.fit([1, 2], [3, 5], backend="native")
        print("ok")
    """)


def test_fitting_arrays_loads_numpy_alone():
    assert not run_python("""
        import sys, numpy as np, fastreg
        X = np.random.default_rng(0).normal(size=(50, 2))
        for name in ("LinearRegression", "GradientDescent", "Ridge", "RidgeCV", "Lasso"):
            getattr(fastreg, name)().fit(X, X[:, 0] + X[::-1, 1]).predict(X)
        print(*{"scipy", "sklearn", "narwhals", "pandas", "dask", "duckdb"} & set(sys.modules))
    """)


def test_thread_counts(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 3)] == [1, 1, 1, 3]


def test_the_tightest_cpu_quota_counts(tmp_path):
    (tmp_path / "pod/app").mkdir(parents=True)
    (tmp_path / "pod/cpu.max").write_text("250000 100000\n")
    (tmp_path / "pod/app/cpu.max").write_text("max 100000\n")
    (tmp_path / "membership").write_text("0::/pod/app\n")
    assert cgroup_cores(str(tmp_path), str(tmp_path / "membership")) == 3


def test_several_python_threads_at_once():
    X, y = problem(100_000, 12)

    def fit(task):
        options = {"method": "gd", "precompute": False} if task % 2 else {}
        return fastreg.fit(X, y, n_jobs=3, **options).theta_

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(8))), [fit(0), fit(1)] * 4)


@posix
def test_a_forked_child_can_fit():
    exit_status = run_python("""
        import os, signal, numpy as np, fastreg
        X = np.random.default_rng(0).normal(size=(200_000, 10))
        fit = lambda: fastreg.fit(X[:, 1:], X[:, 0], n_jobs=2).theta_.tolist()
        first = fit()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(fit() != first)
        print(os.waitpid(child, 0)[1])
    """)
    assert exit_status == "0"


@posix
@pytest.mark.parametrize(
    "endless",
    [
        "fastreg.LinearRegression().fit(tall, tall[:, 0])",
        "fastreg.fit_rolling(tall[:10**5].repeat(5, 1), tall[:10**5, 0], 5000)",
        "fastreg.cost(tall, tall[:, 0], np.ones(41))",
        "model.set_params(precompute=False).fit(X[:, 1:], X[:, 0])",
        "model.set_params(precompute=True).fit(X[:, 1:], X[:, 0])",
    ],
)
def test_ctrl_c_stops_a_loop_that_would_run_for_days(endless):
    outcome = run_python(f"""
        import signal, numpy as np, fastreg
        X = np.random.default_rng(0).normal(size=(20_000, 100))
        tall = np.broadcast_to(np.arange(40.0), (10**13, 40))
        model = fastreg.GradientDescent(learning_rate=1e-12, max_iter=10**14, tol=None)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            {endless}
        except KeyboardInterrupt:
            print("stopped" * (not hasattr(model, "coef_")))
    """)
    assert outcome == "stopped"


def test_threads_on_one_model_lose_no_rows():
    (X, y), model = problem(100_000, 4), fastreg.LinearRegression()

    def add(k):
        model.partial_fit(X[k::200], y[k::200])
        return pickle.loads(pickle.dumps(model)).predict(X[:1]) - model.predict(X[:1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert abs(np.array(list(pool.map(add, range(200))))).max() < 1
    finally:
        sys.setswitchinterval(interval)
    assert model.summary().n_obs == len(y)
    assert_allclose(model.theta_, fastreg.fit(X, y).theta_, rtol=1e-12)


def test_a_missing_build_gives_way_to_the_next_widest(monkeypatch):
    monkeypatch.delenv("FASTREG_ISA", raising=False)
    shown = run_python("""
        import sys, fastreg
        from fastreg._backends.kernels import baseline
        runnable = baseline.runnable_isas()
        baseline.runnable_isas = lambda: [*runnable, "absent"]
        print(fastreg.info()["isa"])
    """)
    assert shown == runnable_isas()[-1]


def test_only_the_cpu_controllers_path_counts(tmp_path):
    for group, quota in [("ours", 400_000), ("other", 100_000)]:
        (tmp_path / "cpu" / group).mkdir(parents=True)
        (tmp_path / "cpu" / group / "cpu.cfs_quota_us").write_text(f"{quota}\n")
        (tmp_path / "cpu" / group / "cpu.cfs_period_us").write_text("100000\n")
    (tmp_path / "membership").write_text("5:memory:/other\n4:cpuset:/other\n3:cpu,cpuacct:/ours\n")
    assert cgroup_cores(str(tmp_path), str(tmp_path / "membership")) == 4
