"""What the hardware allows: one read of the data, and its peak rate of multiply-adds."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from workloads import THREADS


@cache
def _library() -> ctypes.CDLL:
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if compiler is None:
        raise ModuleNotFoundError("the limits need a C++ compiler")
    held_back = ["-mno-avx512f"] * (os.environ.get("FASTREG_ISA") == "avx2")
    flags = ["-O3", "-march=native", *held_back, "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".cpp"), f"{folder}/limits.so"
        subprocess.run(
            [compiler, *flags, "-std=c++17", "-pthread", source, "-o", built], check=True
        )
        library = ctypes.CDLL(built)
    library.read_once.argtypes = [ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_int] * 3]
    library.multiply_add.argtypes = [ctypes.c_int64, ctypes.c_int, ctypes.c_double]
    library.read_once.restype = library.multiply_add.restype = ctypes.c_double
    return library


def one_read(*arrays: np.ndarray) -> list[Callable[[], float]]:
    """Ways to sum contiguous float64 arrays."""
    read = _library().read_once

    def total(streams: int, ahead: int) -> float:
        return sum(read(a.ctypes.data, a.size, THREADS, streams, ahead) for a in arrays)

    return [partial(total, streams, ahead) for streams in (1, 4, 8) for ahead in (0, 128)]


def multiply_adds(rows: int, features: int) -> Callable[[], float]:
    """As many as the cross-products of [1 X y] need."""
    count = rows * (features + 1) * (features + 2) // 2
    return partial(_library().multiply_add, count, THREADS, 0.5)


def of_products(entrant: str, X: np.ndarray) -> Callable[[], object]:
    """The cross-products alone: at the peak rate, or by BLAS."""
    return multiply_adds(*X.shape) if entrant.startswith("limit") else lambda: X.T @ X
