# The interface of src/kernels.pyx, which is the same for every ISA.
from collections.abc import Callable

from fastreg._backends.problems import Cholesky, ElasticProblem, Plan, Position, ScoreModel
from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats

INTERFACE_VERSION: int
ISA: str

class BlockView:
    def __init__(
        self, arrays: list[Array], kind_of: Callable[[Array], int], features: int, weighted: bool
    ) -> None: ...

def runnable_isas() -> list[str]: ...
def inner(a: Floats, b: Floats, threads: int, product_out: Floats) -> None: ...
def sum_block(
    view: BlockView,
    shift: Floats | None,
    precise: bool,
    lower: Floats | None,
    threads: int,
    mean_out: Floats,
    squares_out: Floats,
    cross_out: Floats,
    about_shift_out: Floats,
) -> tuple[int, tuple[float, float]]: ...
def sum_singles(
    view: BlockView,
    threads: int,
    mean_out: Floats,
    squares_out: Floats,
    cross_out: Floats,
    about_shift_out: Floats,
) -> None: ...
def merge(
    first: Sums, second: Sums, mean_out: Floats, squares_out: Floats, cross_out: Floats
) -> tuple[float, float]: ...
def residual_sums(
    view: BlockView, centre: Floats | None, theta: Floats, threads: int, sums_out: Floats
) -> float: ...
def predict(
    view: BlockView, centre: Floats | None, theta: Floats, threads: int, predictions_out: Floats
) -> bool: ...
def descend(
    source: BlockView | Sums,
    plan: Plan,
    state: Position,
    threads: int,
    costs_out: Floats,
    path_out: Floats | None,
    on_poll: Callable[[], None] | None,
) -> tuple[int, int]: ...
def centre_block(view: BlockView, mean: Floats, threads: int, centred_out: Floats) -> None: ...
def factor_shape(size: int) -> tuple[int, int]: ...
def factor_sums(
    sums: Sums, ridge: Floats | None, least: float, threads: int, factor_out: Cholesky
) -> float | None: ...
def substitute_rows(given: Cholesky, right: Floats, threads: int, solved_out: Floats) -> None: ...
def solve(
    sums: Sums,
    ridge: Floats | None,
    max_rank: int,
    tolerance: float,
    given: Cholesky | None,
    threads: int,
    theta_out: Floats,
    rss_out: Floats,
    non_unique_out: Array,
) -> tuple[int, float, float, float] | None: ...
def fit_small(
    view: BlockView, epsilons: list[float], out: Floats
) -> tuple[int, float, list[int]] | None: ...
def combination_sums(
    view: BlockView,
    shift: Floats,
    factors: Floats,
    norms: Floats,
    exact: int,
    threads: int,
    sums_out: Floats,
) -> None: ...
def sum_scores(
    view: BlockView, model: ScoreModel, threads: int, meat_out: Floats, full_out: Array | None
) -> list[float]: ...
def score_rows(
    view: BlockView,
    model: ScoreModel,
    threads: int,
    leverage_out: Floats,
    scores_out: Floats,
    white_out: Floats | None,
) -> None: ...
def elastic_path(
    problem: ElasticProblem,
    strengths: Floats,
    start: Floats,
    slopes_out: Floats,
    least_out: Floats,
    steps_out: Array,
) -> None: ...
