"""Peak resident memory, which counts native allocations too. It needs Linux with glibc."""

import ctypes
import gc
import re
import threading
from collections.abc import Callable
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


def private_peak(call: Callable[[], object]) -> float:
    """Return the most anonymous memory seen during a call. Pages of a mapped file do not count."""
    seen = [0.0]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            seen.append(_megabytes("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    call()
    done.set()
    return max(seen)
