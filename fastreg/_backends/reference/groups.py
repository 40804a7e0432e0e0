"""Many fits, each summed from its own rows, and all solved together in double-double."""

from collections.abc import Iterable

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import (
    GroupOptions,
    GroupResults,
    Windows,
)
from fastreg._backends.projections import Basis, Projections
from fastreg._backends.reference.group_solver import solve_each
from fastreg._backends.reference.products import inner, read
from fastreg._backends.reference.projecting import project_columns
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


@np.errstate(all="ignore")
def _sum_fits(
    block: Block,
    fits: Iterable[tuple[int, Array, Array]],
    options: GroupOptions,
    out: GroupResults,
    sums_out: Floats,
) -> bool:
    """Sum each fit's rows. Each fit is its place, its rows and the factors of their weights."""
    values, w = read(block, slice(None))
    if block.weighted:
        w = np.where(block.arrays[-1][:, -1].astype(float) < 0, np.inf, w)
    z = Twofold.of(np.ones((len(w), values.hi.shape[1] + 1)))
    z[:, 1:] = Twofold(values.parts * options.scales[:-1])
    w = w * options.scales[-1]
    cells = np.column_stack([values.hi, w])
    is_usable = np.isfinite(cells).all(axis=1) & (w > 0)
    for place, rows, factors in fits:
        rows, factors = rows[is_usable[rows]], factors[is_usable[rows]]
        out.n_obs[place] = len(rows)
        if len(rows):
            shift = z[rows[-1]] * (float(options.fit_intercept) * (np.arange(z.hi.shape[1]) > 0))
            shifted = (z[rows] - shift).T
            sums_out[:, place, 0] = shift.parts
            sums_out[:, place, 1:] = inner(shifted * (w[rows] * factors), shifted).parts
    return bool(np.isinf(cells).any() or (np.isnan(cells).any() and not options.drop_missing))


class ReferenceGroups:
    def fit_groups(
        self,
        block: Block,
        codes: Array | None,
        starts: Array | None,
        options: GroupOptions,
        out: GroupResults,
        sums_out: Floats | None = None,
    ) -> bool:
        k = block.features + 2
        size = len(out.n_obs)
        sums = np.zeros((2, size, k + 1, k)) if sums_out is None else sums_out
        order = np.arange(block.n_rows)
        if codes is not None:
            order, starts = self.order_by_code(codes, size, None)
        assert starts is not None
        members = np.split(order, starts[:-1])[1:]
        fits = ((group, rows, np.ones(len(rows))) for group, rows in enumerate(members))
        has_bad_value = _sum_fits(block, fits, options, out, sums)
        if sums_out is None:
            self.solve_groups(sums, options, out)
        return has_bad_value

    def fit_windows(
        self, block: Block, windows: Windows, options: GroupOptions, out: GroupResults
    ) -> bool:
        k = block.features + 2
        ends = np.arange(block.n_rows)
        order = ends if windows.order is None else windows.order
        lows = (ends + 1 - windows.longest).clip(0) if windows.lows is None else windows.lows
        clock = ends if windows.clock is None else windows.clock.view(np.uint64)
        fits = (
            (
                order[i],
                order[low : i + 1],
                0.5 ** ((clock[i] - clock[low : i + 1]) / windows.halflife),
            )
            for i, low in enumerate(lows)
        )
        sums = np.zeros((2, block.n_rows, k + 1, k))
        has_bad_value = _sum_fits(block, fits, options, out, sums)
        self.solve_groups(sums, options, out)
        return has_bad_value

    @np.errstate(all="ignore")
    def group_variances(
        self, block: Block, starts: Array, lags: Array, factors: Floats, maps: Floats
    ) -> tuple[Floats, Floats]:
        values, w = read(block, slice(None))
        variances = np.empty(maps.shape[:2])
        leverages = np.empty(len(maps))
        for group, own in enumerate(factors):
            rows = slice(starts[group], starts[group + 1])
            z = np.insert((values[rows] - own[-2, 1:]).hi, 0, 1, axis=1)
            white = z @ own[:-2].T
            leverages[group] = (w[rows] * (white[:, :-1] ** 2 @ own[-1, :-1])).max(initial=0)
            scores = (w[rows] * white[:, -1])[:, None] * (white[:, :-1] @ maps[group])
            variances[group] = (scores**2).sum(axis=0)
            for lag in range(1, min(lags[group] + 1, len(scores))):
                products = (scores[lag:] * scores[:-lag]).sum(axis=0)
                variances[group] += 2 * (1 - lag / (lags[group] + 1)) * products
        return variances, leverages

    def project_columns(self, columns: Array, basis: Basis) -> Projections:
        return project_columns(columns, basis)

    @np.errstate(all="ignore")
    def piecewise(self, x: Floats, pieces: Floats) -> Floats:
        values = x - x
        for low, high, origin, *coefficients in pieces:
            is_inside = (low <= x) & (x < high)
            values[is_inside] = np.polyval(coefficients, x[is_inside] - origin)
        return values

    def solve_groups(self, sums: Floats, options: GroupOptions, out: GroupResults) -> None:
        solve_each(sums, options, out)

    def group_integers(self, keys: Array) -> tuple[Array, Array | None, Array | None]:
        distinct, codes = np.unique(keys, return_inverse=True)
        return distinct, codes.astype(np.int32), None

    def code_text(self, column: object, count: int) -> tuple[Array, Array] | None:
        return None

    def expand_runs(self, starts: Array) -> Array:
        return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))

    def count_codes(self, codes: Array, size: int) -> Array:
        return np.bincount(codes + 1, minlength=size + 1)[1:]

    def mark_missing(self, block: Block, is_missing: Array) -> Array:
        values = np.hstack([np.asarray(array, np.float64) for array in block.arrays])
        is_missing |= np.isnan(values).any(axis=1)
        return np.column_stack([np.isnan(values).sum(axis=0), np.isinf(values).sum(axis=0)])

    def unmasked_rows(self, mask: Array) -> Array:
        return np.flatnonzero(~mask)

    def recode(self, codes: Array, table: Array) -> Array:
        return np.append(table, -1).astype(np.int32)[codes]

    def order_by_code(self, codes: Array, size: int, within: Array | None) -> tuple[Array, Array]:
        within = np.arange(len(codes)) if within is None else within
        order = within[np.argsort(codes[within], kind="stable")]
        return order, np.searchsorted(codes[order], np.arange(size + 1))

    def sort_codes(self, codes: Array, size: int, others: list[Array]) -> tuple[list[Array], Array]:
        order, starts = self.order_by_code(codes, size, None)
        return [own[order] for own in others], starts

    def combine_codes(self, parts: list[Array], spans: list[range]) -> Array:
        digits = [part - span.start for part, span in zip(parts, spans, strict=True)]
        return np.asarray(np.ravel_multi_index(digits, list(map(len, spans))), np.int32)

    def window_lows(self, starts: Array, times: Array | None, width: int) -> Array:
        places = (np.arange(starts[-1]) if times is None else times).astype(object)
        runs = zip(starts.tolist(), np.split(places, starts[1:-1]), strict=False)
        return np.concatenate(
            [start + np.searchsorted(run, run - width, "right") for start, run in runs]
        )
