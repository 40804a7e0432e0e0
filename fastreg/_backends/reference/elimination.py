"""A Cholesky factor of a graph, one level at a time, as in src/effects/elimination.pxi."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from functools import partial
from itertools import accumulate, combinations, pairwise
from random import Random

import numpy as np

from fastreg._backends.groupings import Elimination, SortedCells
from fastreg._base.types import Floats

EXACT_DEGREE = 3

Star = dict[int, float]  # the weight of the edge to each neighbour


def _pairs(star: Star, is_exact: bool, random: Random) -> list[tuple[int, int, float]]:
    """Return the edges that replace a star: all its pairs, or a tree that is like them."""
    total = sum(star.values())
    if is_exact or len(star) <= EXACT_DEGREE:
        return [(a, b, star[a] * (star[b] / total)) for a, b in combinations(star, 2)]
    ends = sorted(star, key=star.__getitem__, reverse=True)
    above = list(accumulate(star[end] for end in ends))
    return [
        (end, ends[bisect_left(above, heavier * random.random())], star[end] * (heavier / total))
        for end, heavier in zip(ends[1:], above, strict=False)
    ]


def _substitutions(order: list[int], shares: list[Star], size: int) -> list[partial[None]]:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    levels = np.append(order, np.setdiff1d(np.arange(size), order)).astype(int)
    places = np.argsort(levels)
    lower = sparse.eye_array(size, format="lil")
    for step, star in enumerate(shares):
        for end, share in star.items():
            lower[places[end], step] = -share
    factor = splu(lower.tocsc(), "NATURAL", diag_pivot_thresh=0)

    def substitute(transposition: str, values: Floats) -> None:
        values[levels] = factor.solve(values[levels], transposition)

    return [partial(substitute, "N"), partial(substitute, "T")]


def eliminate(cells: SortedCells, effect: int, is_exact: bool) -> Elimination:
    size = cells.bounds[effect + 1] - cells.bounds[effect]
    stars: list[Star] = [defaultdict(float) for _ in range(size)]
    random = Random(0)

    def join(star: Star) -> None:
        for a, b, weight in _pairs(star, is_exact, random):
            if weight > 0:
                stars[a][b] += weight
                stars[b][a] += weight

    codes = cells.codes[effect].tolist()
    weights = [1.0] * len(codes) if cells.weights is None else cells.weights.tolist()
    for start, stop in pairwise(cells.starts.tolist()):
        group: Star = defaultdict(float)
        for cell in range(start, stop):
            group[codes[cell]] += weights[cell]
        join(group)

    inverse_pivots = np.zeros((size, 1))
    order = []
    shares = []
    waiting = sorted((len(star), level) for level, star in enumerate(stars))
    while waiting and not (is_exact and waiting[0][0] > EXACT_DEGREE):
        degree, level = heapq.heappop(waiting)
        star = stars[level]
        if not star or degree != len(star):
            continue
        stars[level] = {}
        pivot = sum(star.values())
        inverse_pivots[level] = 1 / pivot
        order.append(level)
        shares.append({end: weight / pivot for end, weight in star.items()})
        join(star)
        for end in star:
            del stars[end][level]
            heapq.heappush(waiting, (len(stars[end]), end))
    left = [(a, b, weight) for a, star in enumerate(stars) for b, weight in star.items() if a < b]
    edges = np.reshape(left, (-1, 3))
    forward, backward = _substitutions(order, shares, size)
    return Elimination(
        forward, backward, inverse_pivots, edges[:, :2].astype(np.int32), edges[:, 2]
    )
