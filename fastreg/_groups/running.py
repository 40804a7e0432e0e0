"""Rows made ready for the kernels of many fits, and their results in the caller's units."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import INACCURATE, GroupOptions, GroupResults
from fastreg._base import options as check
from fastreg._base.types import Floats
from fastreg._base.units import exponent_of
from fastreg._inputs.conversion import as_floats, fits_float64
from fastreg._inputs.rows import Rows

# Values beyond 2 to this power, or its inverse, are scaled so that their products stay in range.
SAFE_EXPONENT = 100
# A feature this large costs a prediction digits, so each fit keeps a point to start from.
FAR_FEATURE = 1e6
SAMPLED_ROWS = 64
# A fit's cost grows as the cube of its features, and a window's memory as their square.
MAX_GROUP_FEATURES = 500


def one_block(rows: Rows) -> Block:
    """Return the rows as one block, copying only what must be joined or converted."""
    if rows.targets != 1:
        raise ValueError(f"many fits take one target, but y has {rows.targets} columns")
    if rows.sparse:
        raise TypeError("X is sparse, but many fits need dense data; try X.toarray()")
    if block := rows.whole():
        return block
    blocks = [block for _, block in rows.blocks()]
    arrays = zip(*(block.arrays for block in blocks), strict=True)
    return blocks[0]._replace(arrays=[np.concatenate(pieces) for pieces in arrays])


def group_options(
    block: Block, fit_intercept: bool, drop_missing: bool, min_rows: int
) -> GroupOptions:
    precise = not all(map(fits_float64, block.arrays))
    return GroupOptions(
        fit_intercept,
        drop_missing,
        min_rows,
        precise,
        np.ones(block.features + 2),
        np.array(block.epsilon),
    )


def _largest(block: Block, step: int) -> Floats:
    """Return each column's greatest size, the weights' too, in every `step`-th row."""
    sizes = [np.fmax.reduce(abs(as_floats(a[::step])), axis=0, initial=0) for a in block.arrays]
    return np.concatenate(sizes if block.weighted else [*sizes, [1.0]])


def has_far_features(block: Block) -> bool:
    return bool(
        _largest(block, block.n_rows // SAMPLED_ROWS + 1)[: block.features].max(initial=0)
        > FAR_FEATURE
    )


def scales_for(block: Block, step: int = 1) -> Floats:
    exponents = exponent_of(_largest(block, step)).clip(-1000, 1000)
    exponents[-1] += exponents[-1] % 2
    return np.ldexp(1.0, np.where(abs(exponents) > SAFE_EXPONENT, -exponents, 0))


def unscale(results: GroupResults, scales: Floats) -> None:
    to_caller = np.r_[1, scales[:-2]] / scales[-2]
    results.theta[:] *= to_caller
    if results.errors is not None:
        results.errors[:] *= np.r_[to_caller, 1, to_caller[0] / np.sqrt(scales[-1]), 1]
    if results.factors is not None:
        columns = np.r_[1, scales[:-1]]
        results.factors[:, :-2] *= columns
        results.factors[:, -3] /= scales[-2]
        results.factors[:, -2] /= columns
        results.factors[:, -1] *= scales[-1]
    if results.centres is not None:
        results.centres[:] /= np.r_[scales[-2], scales[:-2]]


def with_penalty(options: GroupOptions, alpha: float) -> GroupOptions:
    """Return options for a ridge, whose penalty outweighs the rounding of the stored values."""
    if not alpha:
        return options
    features = len(options.epsilon) - 1
    return options._replace(ridge=np.full(features, alpha), epsilon=0 * options.epsilon)


def checked_alpha(alpha: Any, statistics: bool) -> float:
    alpha = check.number("alpha", alpha)
    if alpha and statistics:
        raise ValueError("a ridge has no statistics; give alpha=0 or statistics=False")
    return alpha


@np.errstate(over="ignore")
def _at_scales(options: GroupOptions, scales: Floats) -> GroupOptions:
    if options.ridge is None:
        return options._replace(scales=scales)
    ridge = options.ridge * scales[-1] * scales[:-2] * scales[:-2]
    return options._replace(scales=scales, ridge=ridge.clip(max=1e290))


def _flag_underflow(results: GroupResults) -> None:
    """Flag fits whose target is so small that its squares were lost."""
    if results.errors is not None:
        tiny = np.flatnonzero(results.statistics.residual_sd < 2.0 ** (-4 * SAFE_EXPONENT))
        sizes = abs(results.theta[tiny]).max(axis=1)
        results.status[tiny[(sizes > 0) & (sizes < 2.0 ** (-3 * SAFE_EXPONENT))]] |= INACCURATE


def run_in_range(
    rows: Rows,
    block: Block,
    options: GroupOptions,
    results: GroupResults,
    run: Callable[[GroupOptions], bool],
) -> bool:
    """Run the fits at scales from a sample of the rows, and from all if some fit goes wrong.

    Return whether the values are so extreme that some fit may need a scale of its own.
    """
    scales = scales_for(block, block.n_rows // SAMPLED_ROWS + 1)
    has_bad_value = run(_at_scales(options, scales))
    if has_bad_value:
        rows.refuse_bad_values(options.drop_missing)
    if has_bad_value or results.status.max(initial=0) >= INACCURATE:
        better = scales_for(block)
        if (better != scales).any():
            scales = better
            run(_at_scales(options, scales))
    _flag_underflow(results)
    if (scales != 1).any():
        unscale(results, scales)
    return bool((scales != 1).any() or results.status.max(initial=0) >= INACCURATE)


def require_few_features(features: int) -> None:
    if features > MAX_GROUP_FEATURES:
        raise ValueError(
            f"X has {features:,} features, and the limit for many fits is {MAX_GROUP_FEATURES}"
        )


def checked_settings(
    fit_intercept: Any, missing: Any, statistics: Any, features: int
) -> tuple[bool, bool, bool]:
    require_few_features(features)
    drops = check.choice("missing", missing, ("raise", "drop")) == "drop"
    return (
        check.flag("fit_intercept", fit_intercept),
        drops,
        check.flag("statistics", statistics),
    )
