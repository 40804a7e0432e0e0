"""Peak resident memory, which counts native allocations too. It needs Linux with glibc."""

import ctypes
import gc
import re
from pathlib import Path

STATUS = Path("/proc/self/status")


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", STATUS.read_text())[0]) * 1024 / 1e6


def peak() -> float:
    return _megabytes("VmHWM") if STATUS.exists() else float("nan")


def reset_peak() -> float:
    """Hand freed memory back, so that reusing it shows, and return what is still resident."""
    if STATUS.exists():
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return peak()
