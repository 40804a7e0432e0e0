"""What this process may use of the machine, within any limits on its container."""

import math
import os
from functools import cache

_ROOT = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"
# Where the system does not say how much memory there is.
ASSUMED_MEMORY = 8 << 30


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def _cgroup_folders(controller: str, membership: str) -> set[str]:
    """Return the folders of this process's control group and its parents."""
    folders = {""}
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 1 has a line for each controller, and version 2 one line that names none.
        steps = path.split("/") if {"", controller} & set(controllers.split(",")) else []
        folders.update("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    return folders


@cache
def cgroup_cores(root: str = _ROOT, membership: str = _MEMBERSHIP) -> float:
    """Return the tightest quota of cores."""
    cores = math.inf
    for folder in _cgroup_folders("cpu", membership):
        version_1 = f"{root}/cpu{folder}/cpu.cfs"
        quota = _read(f"{root}{folder}/cpu.max").split() or [
            _read(f"{version_1}_quota_us").strip(),
            _read(f"{version_1}_period_us"),
        ]
        if quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


@cache
def cgroup_memory(root: str = _ROOT, membership: str = _MEMBERSHIP) -> float:
    """Return the tightest limit on memory, in bytes."""
    texts = [
        _read(path).strip()
        for folder in _cgroup_folders("memory", membership)
        for path in (f"{root}{folder}/memory.max", f"{root}/memory{folder}/memory.limit_in_bytes")
    ]
    return min((int(text) for text in texts if text.isdigit()), default=math.inf)


def memory_limit() -> int:
    """Return the least of the machine's memory, the container's, and the process's own limit."""
    if os.name != "posix":
        return ASSUMED_MEMORY
    import resource

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own, _ = resource.getrlimit(resource.RLIMIT_DATA)
    return int(min(physical, cgroup_memory(), own if own > 0 else physical))
