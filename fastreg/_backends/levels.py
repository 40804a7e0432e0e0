"""What a backend does with the levels of categories, effects and clusters."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fastreg._backends.protocol import Block
from fastreg._base.types import Array, Floats


class Cells(NamedTuple):
    """Combinations of the effects' levels, sorted by the largest effect. Its levels are groups."""

    starts: Array  # int64: of each group's cells, and the end of the last
    codes: list[Array]  # int32, for each other effect; their levels are numbered in one sequence
    bounds: list[int]  # where each other effect's levels begin, and where the last end
    weights: Floats | None  # None if each is 1


class LevelBackend(Protocol):
    """Codes are contiguous int32, and all within range. A table has a row for each level."""

    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        """Σ f·[1, row − shift] for each level, where f is `factors`, or else the weight."""

    def subtract_levels(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Floats
    ) -> None:
        """The rows, less their level's row of each table in turn."""

    def group_effects(self, cells: Cells, values: Floats, means: Floats) -> Floats:
        """a = means − each group's mean of Dv, for the other effects' dummies D and values v."""

    def sweep_cells(self, cells: Cells, values: Floats, means: Floats | None) -> Floats:
        """DᵀW(Dv + a), with `means` of zero if there are none."""

    def graph_solver(self, cells: Cells, effect: int) -> Callable[[Floats], None]:
        """Nearly inverts `sweep_cells` for one effect's levels, in place."""

    def peel_singletons(
        self, codes: list[Array], sizes: list[int], counts: Floats | None
    ) -> list[Array]:
        """The rows that each level keeps once no level has just one. `counts` are the cells'."""

    def components(self, codes: list[Array], sizes: list[int]) -> tuple[int, Array]:
        """Of two effects: their count, and the least level that each level is connected to."""
