import os
import shutil
import subprocess
import time
import timeit
from pathlib import Path

import numpy as np
import pytest

import memory
from workloads import QUICK, THREADS

# Thread pools spin for up to 0.2 s after their work, which would slow whoever comes next.
REST = 0.25
BUDGET = 0.3 if QUICK else 1.0  # seconds of timed rounds for each entrant
# Short calls are timed in runs of at least this long.
ROUND = 0.002
# Every entrant gets a warm-up and so many timed rounds, unless one run takes over so many seconds.
LEAST_ROUNDS = 3
LONGEST = 30


def _seconds(call):
    return timeit.timeit(call, number=1)


@pytest.fixture(autouse=True)
def every_core():
    """adelie binds this thread to one core, and all who came after it would inherit that."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    yield
    if cores:
        os.sched_setaffinity(0, cores)


@pytest.fixture
def race(benchmark):
    """Times one entrant in a contest, whose first entrant is the one that the rest are set against.

    `prepare` returns a call, or several ways of which the quickest counts. Its answer, once
    `read`, may be off by `tolerance` times the largest expected value. fastreg fails otherwise;
    a peer is marked.
    """

    def run(contest, entrant, prepare, expected=None, tolerance=1e-7, read=np.asarray):
        benchmark.group, benchmark.extra_info["entrant"] = contest, entrant
        try:
            ways = prepare()
        except ModuleNotFoundError as error:
            benchmark.extra_info["absent"] = str(error)
            return benchmark.pedantic(lambda: None)
        ways = ways if isinstance(ways, list) else [ways]
        time.sleep(REST)
        trials = []
        for way in ways:
            start = time.perf_counter()
            answer, taken = way(), time.perf_counter() - start
            trials.append((taken if taken > BUDGET else min(taken, _seconds(way)), answer, way))
        taken, answer, call = min(trials, key=lambda trial: trial[0])
        if expected is not None:
            error = abs(np.subtract(read(answer), expected)).max() / np.abs(expected).max()
            assert error <= tolerance or not entrant.startswith("fastreg")
            benchmark.extra_info.update(error=float(error), right=bool(error <= tolerance))
        del trials
        if taken > LONGEST:
            benchmark.extra_info.update(seconds=taken, extra_mb=float("nan"))
            benchmark.pedantic(lambda: None)
            return answer
        del answer
        iterations = int(ROUND / taken) + 1
        rounds = max(int(BUDGET / taken / iterations), LEAST_ROUNDS)
        resident = memory.reset_peak()
        own, every = time.thread_time(), time.process_time()
        result = benchmark.pedantic(call, rounds=rounds, iterations=iterations)
        own, every = time.thread_time() - own, time.process_time() - every
        benchmark.extra_info["extra_mb"] = memory.peak() - resident
        if THREADS == 2:  # The calling thread works alone for what it has beyond the other's time.
            benchmark.extra_info["serial"] = max(2 * own - every, 0) / every
        return result

    return run


@pytest.fixture
def race_fixest(benchmark, tmp_path):
    """Times R's fixest on a frame. The slopes that it gives are those whose names match `terms`."""

    def run(contest, frame, formula, expected, terms="^x", patience=150):
        if not shutil.which("Rscript"):
            pytest.skip("it needs Rscript")
        for name, column in frame.items():
            column.to_numpy(float).tofile(tmp_path / name)
        script = Path(__file__).with_name("fixest.R")
        line = ["Rscript", script, tmp_path, formula, terms, str(THREADS)]
        benchmark.group = contest
        benchmark.extra_info.update(entrant="fixest", seconds=patience, stopped=True)
        benchmark.pedantic(lambda: None)
        try:
            done = subprocess.run(line, capture_output=True, text=True, timeout=patience)
        except subprocess.TimeoutExpired:
            return None
        if "no package called" in done.stderr:
            pytest.skip("R has no fixest")
        assert not done.returncode, done.stderr
        seconds, *values = map(float, done.stdout.split())
        slopes, errors = np.reshape(values, (2, -1))
        error = float(abs(slopes - expected).max() / abs(expected).max())
        benchmark.extra_info.update(
            seconds=seconds, stopped=False, error=error, right=error <= 1e-6
        )
        return errors

    return run
