"""The compiled modules that a native backend calls, and the views of rows that they take."""

from functools import cache
from importlib import import_module
from typing import Any

from fastreg._backends.blocks import BFLOAT16, READABLE, Block
from fastreg._backends.lazy_columns import LazyColumn, Part

# Rows of these widths take less room in vectors of four than in those of eight.
FULLER_IN_AVX2 = (3, 4, 9, 10, 11, 12)


@cache
def _module(name: str) -> Any:
    return import_module(f"fastreg._backends.kernels.{name}")


def _kind_of(part: Part) -> int:
    return part.kind if isinstance(part, LazyColumn) else READABLE.get(part.dtype, BFLOAT16)


def view_of(kernels: Any, block: Block) -> Any:
    """Return a view of the block for one module, each of which has a class of its own."""
    return kernels.BlockView(block.arrays, _kind_of, block.features, block.weighted)


class KernelModules:
    """The module for one ISA, the module that all share, and how many threads they may use."""

    def __init__(self, kernels: Any, threads: int) -> None:
        self._kernels = kernels
        self.threads = threads
        self.isa: str | None = kernels.ISA

    @property
    def _common(self) -> Any:
        # It is loaded on first use, which a dense fit never makes.
        return _module("common")

    def _for_width(self, width: int) -> Any:
        """Return the module for tables of so many columns. Empty lanes would waste the cache."""
        if width <= 2:
            return _module("baseline")
        if self.isa == "avx512" and width in FULLER_IN_AVX2:
            return _module("avx2")
        return self._kernels

    def _view(self, block: Block) -> Any:
        return view_of(self._kernels, block)
