"""The compiled modules that a native backend calls, and the views of rows that they take."""

from importlib import import_module
from typing import Any

from fastreg._backends.blocks import BFLOAT16, READABLE, Block
from fastreg._backends.lazy_columns import LazyColumn, Part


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
        return import_module("fastreg._backends.kernels.common")

    def _for_width(self, width: int) -> Any:
        """Return the module for tables of so many columns. Two fill the baseline's lanes."""
        return import_module("fastreg._backends.kernels.baseline") if width <= 2 else self._kernels

    def _view(self, block: Block) -> Any:
        return view_of(self._kernels, block)
