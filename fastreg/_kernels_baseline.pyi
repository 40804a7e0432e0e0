# The interface of src/kernels.pyx, which is the same for every ISA.
from collections.abc import Callable

from fastreg._backends.protocol import Plan, Position, Sums
from fastreg._types import Array, Floats

INTERFACE_VERSION: int

class Table:
    def __init__(
        self, arrays: list[Array], kinds: list[int], features: int, weighted: bool
    ) -> None: ...

def runnable_isas() -> list[str]: ...
def inner(a: Floats, b: Floats, product_out: Floats) -> None: ...
def moments(
    table: Table,
    shift: Floats | None,
    precise: bool,
    threads: int,
    sums_out: Sums,
    raw_squares_out: Floats,
) -> tuple[int, tuple[float, float]]: ...
def merge(first: Sums, second: Sums, sums_out: Sums) -> tuple[float, float]: ...
def residual_sums(
    table: Table, centre: Floats | None, theta: Floats, threads: int, sums_out: Floats
) -> float: ...
def predict(table: Table, theta: Floats, threads: int, predictions_out: Floats) -> bool: ...
def descend(
    source: Table | Sums,
    plan: Plan,
    state: Position,
    threads: int,
    costs_out: Floats,
    path_out: Floats | None,
    on_poll: Callable[[], None] | None,
) -> tuple[int, int]: ...
def quick_solve(sums_in: Sums, theta_out: Floats, rss_out: Floats) -> float: ...
def coordinate_descent(
    matrix: Floats,
    right: Floats,
    l1: Floats,
    l2: Floats,
    max_sweeps: int,
    threshold: float,
    slopes: Floats,
) -> tuple[int, bool]: ...
