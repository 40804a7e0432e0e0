"""Choosing a backend, and the widest native build that the CPU runs."""

import copyreg
import os
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from fastreg._backends.native import Native
from fastreg._backends.protocol import Backend
from fastreg._backends.threads import thread_count
from fastreg._exceptions import warn

# The twin of INTERFACE_VERSION in src/runtime/imports.pxi.
INTERFACE_VERSION = 5


def _import_kernels(isa: str) -> ModuleType:
    kernels = import_module(f"fastreg._backends.kernels.{isa}")
    if kernels.INTERFACE_VERSION != INTERFACE_VERSION:
        raise ImportError(f"{kernels.__file__} is from another version of fastreg; reinstall it")
    return kernels


@cache
def load_kernels() -> ModuleType | str:
    """Return the module, or the reason why there is none."""
    try:
        runnable = _import_kernels("baseline").runnable_isas()
        if forced := os.environ.get("FASTREG_ISA", "").strip().lower():
            if forced not in runnable:
                raise ValueError(
                    f"FASTREG_ISA is {forced!r}, but this CPU runs {', '.join(runnable)}"
                )
            return _import_kernels(forced)
        for isa in reversed(runnable[1:]):
            with suppress(ImportError):  # A narrower build is still far quicker than NumPy.
                return _import_kernels(isa)
        return _import_kernels("baseline")
    except ImportError as error:
        return str(error)


@cache
def _warn_of_fallback(reason: str) -> None:
    warn(f"fastreg is using its slow NumPy backend, because: {reason}", RuntimeWarning)


def select_backend(name: str = "auto", n_jobs: int | None = None) -> Backend:
    threads = thread_count(n_jobs)
    if name not in ("auto", "native", "numpy"):
        raise ValueError(f"backend must be 'auto', 'native' or 'numpy', not {name!r}")
    if name != "numpy":
        loaded = load_kernels()
        if not isinstance(loaded, str):
            return Native(loaded, threads)
        if name == "native":
            raise ImportError(f"fastreg's native kernels cannot load: {loaded}")
        _warn_of_fallback(loaded)
    from fastreg._backends.reference.backend import Reference

    return Reference()


def _travelling(native: Native) -> Any:
    """Pickle a backend so that it becomes the one that suits the CPU where it arrives."""
    return select_backend, ("auto", native.threads)


copyreg.pickle(Native, _travelling)
