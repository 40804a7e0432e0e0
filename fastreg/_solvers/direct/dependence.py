"""Which columns depend on which, and the slopes of least norm when some do."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Array, Floats
from fastreg._solvers.direct.pivoted import PivotedFactor, factorise, solve_definite

# Relations with coefficients above 2^this, in the caller's units, make the least-norm system
# ill conditioned, and are turned round.
MAX_RELATION_BITS = 12


class Analysis(NamedTuple):
    """In units where column j is divided by 2^scale[j], which brings its squares near 1."""

    scale: Array
    error: Floats
    factor: PivotedFactor
    basis: Array
    dependent: Array
    relations: Twofold  # each dependent column in terms of the basis
    slack: Floats  # how nearly each relation has to hold
    fits: Twofold  # each target in terms of the basis

    def non_unique(self) -> Array:
        """Return the features whose slopes are not unique."""
        return np.sort(np.r_[self.dependent, self.basis[self.relations.hi.any(axis=0)]])


def analyse(sums: Sums, max_rank: int, backend: Backend) -> Analysis:
    n = sums.features
    scale = np.frexp(np.maximum(sums.squares[0], sums.error))[1] // 2
    cross = Twofold(sums.cross)
    # The factorisation adds rounding of its own, like a random walk over the columns.
    error = np.ldexp(sums.error, -2 * scale) + 2 * ROUNDOFF**2 * np.sqrt(min(n, max_rank))
    tolerance = (np.ldexp(sums.resolution(), -scale) + np.sqrt(error))[:n]
    factor = factorise(
        lambda j: cross[:, j].scaled(-scale - scale[j]),
        Twofold(sums.squares).scaled(-2 * scale),
        tolerance,
        max_rank,
        backend,
    )
    basis = factor.order[: factor.rank]
    dependent = factor.order[factor.rank : n]
    regressions = factor.regressions(backend)
    relations = regressions[: len(dependent)]
    fits = regressions[len(dependent) :]
    slack = np.sqrt(tolerance[dependent] ** 2 + relations.hi**2 @ tolerance[basis] ** 2)
    analysis = Analysis(scale, error, factor, basis, dependent, relations, slack, fits)
    if relations.hi.size:
        _drop_rounding_terms(analysis, cross, backend)
    return analysis


def _drop_rounding_terms(analysis: Analysis, cross: Twofold, backend: Backend) -> None:
    """Zero the terms that a relation holds without. Left in, they tie in unrelated columns."""
    factor = analysis.factor
    relations = analysis.relations
    slack = analysis.slack
    # Dropping a term and refitting the others adds (term / its standard error)² to the squares.
    needless = abs(relations.hi) <= slack[:, None] * np.linalg.norm(factor.whitener(), axis=0)
    root = factor.lower.hi[: factor.rank] * np.sqrt(factor.remainder[: factor.rank])
    harmless = np.linalg.norm((relations.hi * needless) @ root, axis=1) <= slack
    relations[needless & harmless[:, None]] = 0.0
    for i in np.flatnonzero(~harmless):
        # The terms cancel against others, which must be fitted again without them.
        kept = np.flatnonzero(~needless[i])
        columns = np.r_[analysis.basis[kept], analysis.dependent[i]]
        scale = analysis.scale[columns]
        matrix = cross[np.ix_(columns, columns)].scaled(-scale - scale[:, None])
        refitted = solve_definite(matrix[:-1, :-1], matrix[-1:, :-1], backend)[0]
        if (matrix[-1, -1] - (refitted * matrix[-1, :-1]).sum()).hi <= (2 * slack[i]) ** 2:
            relations[i] = 0.0
            relations[i, kept] = refitted


def least_norm_slopes(analysis: Analysis, sizes: Array, backend: Backend) -> Twofold:
    """Return slopes in the analysis's units. A feature's values are 2^sizes times those."""
    slopes = Twofold.zeros(len(analysis.fits.hi), len(sizes))
    slopes[:, analysis.basis] = analysis.fits
    tied = analysis.relations.hi.any(axis=0)
    tying = analysis.relations.hi.any(axis=1)
    if not tied.any():
        return slopes
    basis = analysis.basis[tied]
    dependent = analysis.dependent[tying]
    relations = analysis.relations[np.ix_(tying, tied)]
    fits = analysis.fits[:, tied]
    _turn_steep_relations(basis, dependent, relations, fits, analysis.slack[tying], sizes)

    # With dependent = A·basis, any β with β_basis + Aᵀβ_dependent = fits is a solution, and the
    # shortest has β_basis = (I + AᵀA)⁻¹ fits and β_dependent = A β_basis.
    sizes = sizes - (sizes[basis].max() + sizes[basis].min()) // 2
    A = relations.scaled(sizes[dependent, None] - sizes[basis])
    system = backend.inner(A.T, A.T) + np.eye(len(basis))
    shortest = solve_definite(system, fits.scaled(-sizes[basis]), backend)
    slopes[:, dependent] = backend.inner(shortest, A).scaled(sizes[dependent])
    slopes[:, basis] = fits - backend.inner(slopes[:, dependent], relations.T)
    return slopes


def _turn_steep_relations(
    basis: Array, dependent: Array, relations: Twofold, fits: Twofold, slack: Floats, sizes: Array
) -> None:
    """Swap columns into the basis, in place, until none is a huge multiple of one in it."""
    while True:
        with np.errstate(divide="ignore"):
            bits = np.log2(abs(relations.hi)) + sizes[dependent, None] - sizes[basis]
        p, q = np.unravel_index(bits.argmax(), bits.shape)
        if bits[p, q] <= MAX_RELATION_BITS:
            return
        turned = -relations[p] / relations[p, q]
        turned[q] = Twofold.of(1.0) / relations[p, q]
        turned_slack = slack[p] * abs(turned.hi[q])
        slack += abs(relations.hi[:, q]) * turned_slack
        for table in (relations, fits):
            share = table[:, q : q + 1].copy()
            table[:, q] = 0.0
            table[:] = table + share * turned
        relations[abs(relations.hi) <= slack[:, None]] = 0.0
        relations[p] = turned
        slack[p] = turned_slack
        basis[q], dependent[p] = dependent[p], basis[q]
