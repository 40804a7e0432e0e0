import os
import time
import timeit

import numpy as np
import pytest

import memory
from workloads import QUICK

# Thread pools spin for up to 0.2 s after their work, which would slow whoever comes next.
REST = 0.25
BUDGET = 0.3 if QUICK else 1.0  # seconds of timed rounds for each entrant
# Short calls are timed in runs of at least this long.
ROUND = 0.002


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

    def run(contest, entrant, prepare, expected=None, tolerance=1e-7, rounds=3, read=np.asarray):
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
        if taken > BUDGET and not entrant.startswith("fastreg"):  # Another run would add minutes.
            benchmark.extra_info.update(seconds=taken, extra_mb=float("nan"))
            benchmark.pedantic(lambda: None)
            return answer
        del answer
        iterations, resident = int(ROUND / taken) + 1, memory.reset_peak()
        rounds = max(int(BUDGET / taken / iterations), 1 if QUICK else rounds)
        result = benchmark.pedantic(call, rounds=rounds, iterations=iterations)
        benchmark.extra_info["extra_mb"] = memory.peak() - resident
        return result

    return run
