"""Inference that holds with few clusters: CR2, the jackknife, and the wild bootstrap."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np

from fastreg._backends.sums import FAST_ERROR
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._inference.bread import Bread
from fastreg._inference.cluster_sums import NO_INFORMATION, ClusterSums
from fastreg._inference.sandwich import Errors, errors_of, overall_f
from fastreg._inference.satterthwaite import Satterthwaite
from fastreg._inference.unreplicated import NO_BEARING, owners_of

# With its Gram matrix's trace under this, leaving a cluster out is a well-conditioned solve.
SAFE_LEVERAGE = 0.5
# Bootstrap statistics that agree to this share are ties.
TIE = 1e-9
MAX_DRAWS = 10**8
BLOCK_SIGNS = 1 << 16
_SIGNS: Array = 1.0 - 2 * np.unpackbits(
    np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"
)


def _deletions(grams: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return how far leaving out each cluster moves the fit, and the directions that some lose."""
    identity = np.eye(scores.shape[1])
    moves = np.empty_like(scores)
    is_safe = np.trace(grams, axis1=1, axis2=2) < SAFE_LEVERAGE
    moves[is_safe] = np.linalg.solve(identity - grams[is_safe], scores[is_safe, :, None])[..., 0]
    # The traces add up to the count of columns, so few clusters are left.
    values, vectors = np.linalg.eigh(identity - grams[~is_safe])
    is_lost = values < NO_INFORMATION
    along = np.einsum("gij,gi->gj", vectors, scores[~is_safe]) / np.where(is_lost, np.inf, values)
    moves[~is_safe] = np.einsum("gij,gj->gi", vectors, along)
    return moves, vectors.swapaxes(1, 2)[is_lost]


@np.errstate(divide="ignore", invalid="ignore")
def _errors_of_moves(
    bread: Bread, target: int, moves: Floats, is_known: Array, name: str, names: Sequence[str]
) -> Errors:
    """Return the errors for the sum of the outer products of each cluster's white move."""
    count = len(moves)
    to_theta = bread.to_theta(False).hi
    white = moves.T @ moves
    in_theta = moves @ to_theta.T
    f = np.nan
    if is_known[1:].all() and len(bread.basis) < count:
        slopes = bread.white_slopes(target, False)
        f = overall_f(bread, slopes, Twofold.of(white), FAST_ERROR**0.5)
    is_known = is_known & (bread.df_residual > 0)
    errors = errors_of(
        bread, target, to_theta, white, in_theta.T @ in_theta, is_known, f, count - 1
    )
    detail = f"{count:,} clusters of {names[0]}" if names else f"{count:,} clusters"
    return errors._replace(name=name, detail=detail, n_clusters=[count])


def jackknife_errors(bread: Bread, target: int, sums: ClusterSums, names: Sequence[str]) -> Errors:
    """Return CR3: (G − 1)/G · Σ (b₍g₎ − b)(b₍g₎ − b)ᵀ."""
    count = sums.n_clusters
    to_white = sums.to_white.T * np.sqrt((count - 1) / count)
    found = [(moves @ to_white, lost) for moves, lost in starmap(_deletions, sums.chunks())]
    moves, lost = map(np.vstack, zip(*found, strict=True))
    to_theta = bread.to_theta(False).hi
    bearing = abs(to_theta @ sums.to_white @ lost.T).max(axis=1, initial=0)
    is_known = bearing <= NO_BEARING * np.linalg.norm(to_theta, axis=1)
    return _errors_of_moves(bread, target, moves, is_known, "CR3", names)


def bias_reduced_errors(
    bread: Bread, target: int, sums: ClusterSums, names: Sequence[str]
) -> Errors:
    """Return CR2. With a cluster's Gram matrix G, its move is (I − G)^(−½) times its score."""
    to_theta = bread.to_theta(False).hi
    in_callers_units = bread.sums.units.like_theta_out(to_theta.T, target).T
    moves = []
    lost = []
    freedom = None
    for grams, scores in sums.chunks():
        shares, vectors = np.linalg.eigh(grams)
        is_lost = 1 - shares < NO_INFORMATION
        roots = 1 / np.sqrt(np.where(is_lost, np.inf, 1 - shares))
        along = vectors.swapaxes(1, 2) @ sums.to_white.T
        moves.append(((scores[:, None] @ vectors) * roots[:, None] @ along)[:, 0])
        lost += [along[g, is_lost[g]] for g in np.flatnonzero(is_lost.any(axis=1))]
        own = along.swapaxes(1, 2) @ (np.where(is_lost, 0, shares)[:, :, None] * along)
        pulls = vectors @ ((shares * roots)[:, :, None] * along)
        found = Satterthwaite.of_clusters(in_callers_units, own, pulls)
        freedom = freedom.plus(found) if freedom else found
    is_known = np.ones(len(to_theta), bool)
    errors = _errors_of_moves(bread, target, np.vstack(moves), is_known, "CR2", names)
    return errors._replace(satterthwaite=freedom, owners=owners_of(to_theta, lost))


def _signs(clusters: int, draws: int, seed: int | None) -> Iterator[Floats]:
    """Yield blocks of draws of ±1. With no seed they are all that there are, in order."""
    generator = np.random.default_rng(seed)
    size = -(-clusters // 8)
    step = max(BLOCK_SIGNS // clusters, 64)
    for start in range(0, draws, step):
        count = min(step, draws - start)
        if seed is None:
            bits = np.arange(start, start + count, dtype="<u8")[:, None].view(np.uint8)[:, :size]
        else:
            bits = np.frombuffer(generator.bytes(count * size), np.uint8).reshape(count, size)
        yield _SIGNS.take(bits, axis=0).reshape(count, -1)[:, :clusters]


def wild_p_value(
    sums: ClusterSums, direction: Floats, gap: float, draws: int, seed: int
) -> tuple[float, float, int]:
    """Test that direction·γ, for white coefficients γ, is `gap` less than its estimate.

    Return t with no factor for small samples, p, and the count of draws.
    """
    a = direction @ sums.to_white
    found = [(grams @ a, scores) for grams, scores in sums.chunks()]
    pulls, scores = map(np.vstack, zip(*found, strict=True))
    spread = float(np.linalg.norm(scores @ a))
    if not spread > NO_INFORMATION * np.linalg.norm(a) * np.linalg.norm(scores):
        raise ValueError("this combination has no clustered error: no cluster's score bears on it")
    scores = scores + pulls * gap / (a @ a)  # They are those of the fit that obeys the null.
    own = scores @ a
    clusters = len(own)
    # With signs v the estimate moves by v·own, and each cluster's score for it is row g of
    # (diag(own) − pulls·scoresᵀ) v.
    square = np.diag(own) - scores @ pulls.T if clusters <= 4 * len(a) else None
    is_whole = clusters < 64 and 2**clusters <= draws
    draws = 2**clusters if is_whole else draws
    least = (gap / spread) ** 2 * (1 - TIE)
    beyond = 0
    for signs in _signs(clusters, draws, None if is_whole else seed):
        totals = signs * own - (signs @ scores) @ pulls.T if square is None else signs @ square
        is_beyond = (signs @ own) ** 2 >= least * np.einsum("ij,ij->i", totals, totals)
        beyond += int(np.count_nonzero(is_beyond))
    return gap / spread, beyond / draws, draws
