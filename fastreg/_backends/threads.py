"""How many threads a call may use."""

import math
import os
from functools import cache
from numbers import Integral

from fastreg._base.machine import cgroup_cores


@cache
def _limit(omp_num_threads: str) -> float:
    asked = omp_num_threads.partition(",")[0].strip()
    return min(int(asked) if asked.isdecimal() and int(asked) else math.inf, cgroup_cores())


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, _limit(os.environ.get("OMP_NUM_THREADS", ""))))


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        return usable_cores()
    if type(n_jobs) is int and n_jobs == 1:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    # As in scikit-learn, −2 leaves one core free.
    return min(int(n_jobs), 1024) if n_jobs > 0 else max(usable_cores() + 1 + int(n_jobs), 1)
