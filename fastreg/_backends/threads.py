"""How many threads a call may use."""

import math
import os
from functools import cache
from numbers import Integral


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


@cache
def cgroup_cores(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> float:
    """The tightest CPU quota on this process's control group and its parents."""
    folders = {""}
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 1 has a line for each controller, and version 2 one line that names none.
        steps = path.split("/") if {"", "cpu"} & set(controllers.split(",")) else []
        folders.update("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    cores = math.inf
    for folder in folders:
        version_1 = f"{root}/cpu{folder}/cpu.cfs"
        quota = _read(f"{root}{folder}/cpu.max").split() or [
            _read(f"{version_1}_quota_us").strip(),
            _read(f"{version_1}_period_us"),
        ]
        if quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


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
