"""The native backend's many fits and keys."""

from typing import Any

import numpy as np

from fastreg._backends.blocks import READABLE, Block
from fastreg._backends.groupings import GroupOptions, GroupResults, Windows
from fastreg._backends.kernel_modules import KernelModules
from fastreg._backends.projections import Basis, Projections
from fastreg._base.types import Array, Floats

# As in src/groups/keys.pxi.
KEY_TASK = 1 << 16
# Few keys have mostly all come within so many rows.
FIRST_KEYS = 4096


class NativeGroups(KernelModules):
    def fit_groups(
        self,
        block: Block,
        codes: Array | None,
        starts: Array | None,
        options: GroupOptions,
        out: GroupResults,
        sums_out: Floats | None = None,
    ) -> bool:
        request = self._kernels.ManyRequest(self._view(block), options, out)
        return self._kernels.fit_groups(
            request, codes, starts, len(out.n_obs), self.threads, sums_out
        )

    def solve_groups(self, sums: Floats, options: GroupOptions, out: GroupResults) -> None:
        self._kernels.solve_groups(self._kernels.ManyRequest(None, options, out), sums)

    def fit_windows(
        self, block: Block, windows: Windows, options: GroupOptions, out: GroupResults
    ) -> bool:
        request = self._kernels.ManyRequest(self._view(block), options, out)
        return self._kernels.fit_windows(
            request,
            windows.order,
            windows.lows,
            windows.longest,
            windows.halflife,
            windows.clock,
            self.threads,
        )

    def group_variances(
        self, block: Block, starts: Array, lags: Array, factors: Floats, maps: Floats
    ) -> tuple[Floats, Floats]:
        variances = np.empty(maps.shape[:2])
        leverages = np.zeros(len(maps))
        self._kernels.group_variances(
            self._view(block), starts, lags, factors, maps, self.threads, variances, leverages
        )
        return variances, leverages

    def project_columns(self, columns: Array, basis: Basis) -> Projections:
        found = Projections.blank(columns.shape[1], basis.q.shape[1])
        kind = READABLE[columns.dtype]
        self._kernels.project_columns(
            columns.ctypes.data, kind, *columns.strides, basis, self.threads, *found
        )
        return found

    def piecewise(self, x: Floats, pieces: Floats) -> Floats:
        values = np.empty(len(x))
        self._kernels.piecewise(np.ascontiguousarray(x), pieces, values)
        return values

    def group_integers(self, keys: Array) -> tuple[Array, Array | None, Array | None]:
        common = self._common
        count = len(keys)
        extents = np.empty((-(-count // KEY_TASK), 4), np.int64)
        common.key_extents(keys, self.threads, extents)
        if not extents[:, 3].any():
            offsets = np.cumsum(np.r_[1, extents[:, 2]])
            starts = np.empty(offsets[-1] + 1, np.int64)
            starts[0] = 0
            starts[-1] = count
            distinct = np.empty(offsets[-1], np.int64)
            distinct[0] = keys[0]
            common.run_starts(keys, offsets[:-1], self.threads, starts, distinct)
            return distinct, None, starts
        least = int(extents[:, 0].min())
        span = int(extents[:, 1].max()) - least + 1
        if span < FIRST_KEYS and np.bincount(keys[:FIRST_KEYS] - least, minlength=span).all():
            return least + np.arange(span), None, None
        codes = np.empty(count, np.int32)
        if span <= min(count + KEY_TASK, 2**31 - 1):
            seen = np.zeros(span, np.int32)
            common.offset_keys(keys, least, self.threads, seen, codes)
            distinct = np.flatnonzero(seen) + least
            table = np.cumsum(seen, dtype=np.int32) - 1
            if len(distinct) == span:
                return distinct, codes, None
        elif span <= 64 * count:  # A bit for each takes no more room than the keys do.
            distinct = np.empty(count, np.int64)
            found = common.rank_keys(keys, least, span, self.threads, codes, distinct)
            return distinct[:found].copy(), codes, None
        else:
            firsts = np.empty(count, np.int64)
            distinct = keys[firsts[: common.hash_keys(keys, codes, firsts)]]
            order = np.argsort(distinct)
            table = np.empty(len(distinct), np.int32)
            distinct = distinct[order]
            table[order] = np.arange(len(order))
        return distinct, self.recode(codes, table), None

    def code_text(self, column: Any, count: int) -> tuple[Array, Array] | None:
        codes = np.empty(count, np.int32)
        firsts = np.empty(count, np.int64)
        distinct = self._common.hash_text(column.__arrow_c_stream__(), self.threads, codes, firsts)
        return None if distinct is None else (codes, firsts[:distinct])

    def expand_runs(self, starts: Array) -> Array:
        codes = np.empty(starts[-1], np.int32)
        self._common.expand_runs(starts, self.threads, codes)
        return codes

    def count_codes(self, codes: Array, size: int) -> Array:
        counts = np.zeros(size, np.int64)
        if len(codes):
            self._common.count_codes(codes, self.threads, counts)
        return counts

    def mark_missing(self, block: Block, is_missing: Array) -> Array:
        counts = np.zeros((block.features, 2), np.int64)
        self._kernels.mark_missing(
            self._view(block), self.threads, is_missing.view(np.uint8), counts
        )
        return counts

    def unmasked_rows(self, mask: Array) -> Array:
        if not 0 < len(mask) < 2**31:
            return np.flatnonzero(~mask)
        rows = np.empty(len(mask), np.int32)
        return rows[: self._common.unmasked_rows(mask.view(np.uint8), self.threads, rows)]

    def recode(self, codes: Array, table: Array) -> Array:
        self._common.recode(codes, table.astype(np.int32, copy=False), self.threads)
        return codes

    def order_by_code(self, codes: Array, size: int, within: Array | None) -> tuple[Array, Array]:
        order = np.empty(len(codes), np.int64)
        starts = np.empty(size + 1, np.int64)
        self._common.sort_by_code(codes, within, [], self.threads, starts, order, [])
        return order, starts

    def sort_codes(self, codes: Array, size: int, others: list[Array]) -> tuple[list[Array], Array]:
        starts = np.empty(size + 1, np.int64)
        in_order = list(map(np.empty_like, others))
        self._common.sort_by_code(codes, None, others, self.threads, starts, None, in_order)
        return in_order, starts

    def combine_codes(self, parts: list[Array], spans: list[range]) -> Array:
        combined = np.empty(len(parts[0]), np.int32)
        self._common.combine_codes(parts, spans, self.threads, combined)
        return combined

    def window_lows(self, starts: Array, times: Array | None, width: int) -> Array:
        lows = np.empty(starts[-1], np.int64)
        self._common.window_lows(starts, times, width, lows)
        return lows
