"""What a backend does. The native kernels and the NumPy reference each do all of it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from fastreg._backends.blocks import Block, Blocks, SparseBlock
from fastreg._backends.groupings import (
    Elimination,
    GroupOptions,
    GroupResults,
    SlopedCells,
    SortedCells,
    Windows,
)
from fastreg._backends.problems import (
    Cholesky,
    ElasticPath,
    ElasticProblem,
    NormalSolution,
    Outcome,
    Plan,
    Position,
    ScoreModel,
    ScoreSums,
)
from fastreg._backends.projections import Basis, Projections
from fastreg._backends.sums import PROMISE, SmallFit, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


class Backend(Protocol):
    """Input is already checked, except that NaN, infinity and negative weights give NaN sums.

    Each row of a `theta` is a level and then slopes, for one target.
    """

    name: str
    isa: str | None
    threads: int

    def sums(
        self,
        block: Block,
        crossed: int,
        shift: Floats | None,
        precise: bool,
        lower: Floats | None = None,
    ) -> tuple[Sums, Floats]:
        """Sum about `shift`, or one chosen from the data, with cross-products for the first
        `crossed` columns. The squares about the shift come too.

        With a unit triangle `lower`, the features are shift + L⁻¹(x − shift), in float64.
        """

    def single_sums(self, block: Block, n_rows: int, weight: float) -> tuple[Sums, Floats]:
        """Sum likewise, with products in float32. The count and weight of the rows are known."""

    def merge(self, first: Sums, second: Sums) -> Sums: ...

    def residual_sums(
        self, block: Block | SparseBlock, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        """Return Σw, and each target's Σwr², Σwr and Σwr(x − c); r = level + β(x − c) − (y − c)."""

    def predict(
        self,
        block: Block | SparseBlock,
        centre: Floats | None,
        theta: Floats,
        predictions_out: Floats,
    ) -> bool:
        """Write level + β(x − c), and return True if every value was certainly finite."""

    def descend(
        self,
        source: Block | SparseBlock | Blocks | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        """Take up to len(costs_out) − 1 steps, and return how many."""

    def centre(self, block: Block, mean: Floats, centred_out: Floats) -> None:
        """Write the features less a double-double mean, rounded once."""

    def factor(self, sums: Sums, ridge: Floats | None, least: float) -> Cholesky | None:
        """Factor the sums with `ridge` on their diagonal, without the columns that would bring an
        eigenvalue below `least`. Return None if no such columns are found."""

    def substitute(self, factor: Cholesky, right: Floats) -> Floats:
        """Return each row times the inverse of the strong columns' matrix, in float64."""

    def solve(
        self,
        sums: Sums,
        ridge: Floats | None,
        max_rank: int,
        tolerance: float = PROMISE,
        given: Cholesky | None = None,
    ) -> NormalSolution | None:
        """Solve the normal equation, with a factor that is given or whose sums are good to
        `tolerance`. Return None if that leaves too many weak columns, or a relation in doubt."""

    def fit_small(self, block: Block) -> SmallFit | None:
        """Return precise sums and their solution, with an intercept; or None, to leave it to the
        general path."""

    def combination_sums(
        self, blocks: Iterable[Block], shift: Floats, factors: Floats, norms: Floats, exact: int
    ) -> Twofold:
        """Return Σ w E z for each row of `factors`, where z = [columns − shift, 1] and E =
        factors·z. `norms` are √Σwz², and each shift must subtract exactly. After the first
        `exact` rows, float64 will do."""

    def inner(self, a: Twofold, b: Twofold) -> Twofold:
        """Return A Bᵀ."""

    def score_sums(self, block: Block, model: ScoreModel, full_out: Array | None) -> ScoreSums:
        """Sum the scores' outer products.

        `full_out` has a byte for each row, to mark those that are full.
        """

    def score_rows(
        self, block: Block, model: ScoreModel, white_out: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return each row's leverage and score. `white_out` is (2, k, rows), for Tz."""

    def elastic_path(
        self, problem: ElasticProblem, strengths: Floats, start: Floats
    ) -> ElasticPath:
        """Return the minimum at each strength, to the precision of the matrix."""

    def has_repeats(self, block: SparseBlock) -> bool:
        """Return whether some line has an index twice, which every other method rules out."""

    def stored_sums(self, block: SparseBlock, shift: Floats | None) -> Floats:
        """Return each column's Σw, Σwz and Σwz² over its stored entries, with z = x − shift."""

    def sparse_products(
        self, bands: Iterable[SparseBlock], shift: Floats, targets: Sums
    ) -> tuple[Twofold, Twofold]:
        """Return the centred cross-products of bands of CSR rows, and Σw(x − shift), in
        double-double.

        Only full columns may have a shift. `targets` are the sums of the bands' dense parts."""

    # Many small fits. The fitting methods return whether they met a value that must be refused.
    # A group's sums are (2, 1 + k, k) for z = [1, x, y]: a shift, and then the lower triangle of
    # Σw(z − shift)(z − shift)ᵀ.

    def fit_groups(
        self,
        block: Block,
        codes: Array | None,
        starts: Array | None,
        options: GroupOptions,
        out: GroupResults,
        sums_out: Floats | None = None,
    ) -> bool:
        """Fit each group, whose rows are given by their `codes` or by the `starts` of their runs.

        With `sums_out` it fills only that and the counts.
        """

    def solve_groups(self, sums: Floats, options: GroupOptions, out: GroupResults) -> None:
        """Solve each group's sums. `out` already has the counts."""

    def fit_windows(
        self, block: Block, windows: Windows, options: GroupOptions, out: GroupResults
    ) -> bool: ...

    def group_variances(
        self, block: Block, starts: Array, lags: Array, factors: Floats, maps: Floats
    ) -> tuple[Floats, Floats]:
        """Return each run's Newey-West sums of squares of the scores w e Σⱼ (vⱼ·z) mapsⱼ, and its
        largest leverage.
        """

    def project_columns(self, columns: Array, basis: Basis) -> Projections:
        """Fit each column on the basis, over the rows in which it is not NaN."""

    def piecewise(self, x: Floats, pieces: Floats) -> Floats:
        """Return a polynomial in pieces, each a row [low, high, origin, *coefficients].

        The highest power comes first, and the result is zero outside every piece.
        """

    def group_integers(self, keys: Array) -> tuple[Array, Array | None, Array | None]:
        """Return the sorted distinct values of some int64 keys, and which rows have each.

        The rows are given either by their codes or, if they are sorted, by the starts of the runs.
        Both may be None if the values are consecutive.
        """

    def code_text(self, column: Any, count: int) -> tuple[Array, Array] | None:
        """Code an Arrow stream of text. Return codes by first appearance, with −1 for a null,
        and each one's first row. None leaves it to the caller, which matches Python strings."""

    def expand_runs(self, starts: Array) -> Array:
        """Return the int32 code of each row, from the runs' starts and the last one's end."""

    def count_codes(self, codes: Array, size: int) -> Array:
        """Return the count of each level's rows. A code of −1 is in none."""

    def mark_missing(self, block: Block, is_missing: Array) -> Array:
        """Set a mask where a row has a NaN.

        Return each column's count of those, and of infinities.
        """

    def unmasked_rows(self, mask: Array) -> Array:
        """Return the rows at which a mask is False."""

    def recode(self, codes: Array, table: Array) -> Array:
        """Return table[codes], perhaps in place, with −1 kept."""

    def order_by_code(self, codes: Array, size: int, within: Array | None) -> tuple[Array, Array]:
        """Return the rows, or the ordering `within`, sorted stably by group; and each group's
        start.
        """

    def sort_codes(self, codes: Array, size: int, others: list[Array]) -> tuple[list[Array], Array]:
        """Return other codes of the same rows, sorted stably by group; and each group's start."""

    def combine_codes(self, parts: list[Array], spans: list[range]) -> Array:
        """Return the int32 number whose digits are the places of a row's values in these ranges.

        Each part is contiguous, in int32 or int64.
        """

    def window_lows(self, starts: Array, times: Array | None, width: int) -> Array:
        """Return, for each row, the first of its run that is under `width` before it."""

    # Levels and effects. Codes are contiguous int32 within range. A table has a row for each level.

    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        """Return Σ f·[1, row − shift] for each level, where f is `factors`, or else the weight."""

    def level_scores(
        self,
        block: Block,
        codes: Array,
        size: int,
        shift: Floats,
        combination: Floats,
        scores_out: Floats | None = None,
    ) -> tuple[Floats, float]:
        """Return Σwez by level, and Σwe², with z = [1, row − shift] and e = combination·z."""

    def sums_with_levels(
        self, block: Block, codes: list[Array], sizes: list[int]
    ) -> tuple[Sums, Floats, Floats, list[Floats]]:
        """Return what `sums` does, a shift from the data, and each `level_sums` about that."""

    def combine_tables(
        self,
        first: Floats,
        first_factors: Floats,
        second: Floats,
        second_factors: Floats,
        out: Floats,
    ) -> None:
        """Write first × first_factors + second × second_factors, with a factor for each column."""

    def divide_rows(self, table: Floats, divisors: Floats, out: Floats) -> None:
        """Write table / divisors, where those are one column."""

    def column_dots(self, first: Floats, second: Floats) -> Floats:
        """Return the dot product of each column with the same column of the other table."""

    def subtract_levels_precisely(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Array
    ) -> None:
        """Write the rows less their level's row of each table in turn, with the dtype SPLIT."""

    def precise_level_sums(self, block: Block, codes: Array, sums_out: Floats) -> None:
        """Add Σ w·[1, row] for each level to `sums_out`, which is (2, levels, 1 + columns)."""

    def group_effects(self, cells: SortedCells, values: Floats, means: Floats) -> Floats:
        """Return a = means − each group's mean of Dv, for the other effects' dummies D and values
        v.
        """

    def sweep_cells(self, cells: SortedCells, values: Floats) -> Floats:
        """Return DᵀW(Dv + a), with means of zero."""

    def sweep_means(self, cells: SortedCells, means: Floats) -> Floats:
        """Return DᵀW times the means of each cell's group."""

    def border_columns(self, cells: SortedCells, first: int, usual: int) -> tuple[Floats, bool]:
        """Return the columns of `sweep_cells`' matrix for the effects from `first` on.

        Whether their levels have the same shares of every group comes too. It is quickest if most
        groups are like the `usual` one.
        """

    def sweep_slopes(
        self, cells: SlopedCells, values: Floats, own: Floats | None, by_group: bool
    ) -> Floats:
        """Return a = own − QᵀWDv if `by_group`, or else DᵀW(Dv + Qa).

        Q holds the largest effect's bases, and `own` has a row for each basis of each group.
        """

    def eliminate(self, cells: SortedCells, effect: int, is_exact: bool) -> Elimination:
        """Factor `sweep_cells`' matrix for one effect.

        An exact factor takes only levels of few neighbours. Another takes all, and is only near.
        """

    def peel_singletons(
        self, codes: list[Array], sizes: list[int], counts: Floats | None
    ) -> list[Array]:
        """Return the rows that each level keeps once no level has just one.

        `counts` are the cells'.
        """

    def components(self, codes: list[Array], sizes: list[int]) -> tuple[int, Array]:
        """Return the count of two effects' components, and the least level joined to each level."""
