"""The compiled modules that a native backend calls, and the views of rows that they take."""

from importlib import import_module
from typing import Any

from fastreg._backends.blocks import READABLE, Block


def view_of(kernels: Any, block: Block) -> Any:
    """Return a view of the block for one module, each of which has a class of its own."""
    kinds = [READABLE[array.dtype] for array in block.arrays]
    return kernels.BlockView(block.arrays, kinds, block.features, block.weighted)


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

    def _view(self, block: Block) -> Any:
        return view_of(self._kernels, block)
