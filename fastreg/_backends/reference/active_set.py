"""The elastic net by an active set: one slope enters at a time, and all is double-double."""

import numpy as np

from fastreg._backends.problems import ElasticPath, ElasticProblem
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


def _solve(matrix: Twofold, right: Twofold) -> tuple[Twofold, Floats]:
    """Solve by Gauss-Jordan elimination, and return the pivots too."""
    table = Twofold(np.concatenate([matrix.parts, right.parts[:, :, None]], axis=2))
    pivots = np.zeros(len(right.hi))
    for i in range(len(pivots)):
        pivots[i] = table.hi[i, i]
        row = table[i] / table[i, i]
        table = table - table[:, i : i + 1] * row
        table[i] = row
    return table[:, -1], pivots


def _step(slopes: Twofold, signs: Floats, direction: Twofold, longest: float) -> bool:
    """Step as far as the signs allow, and return whether a slope reached zero."""
    shrinking = np.flatnonzero(direction.hi * signs < 0)
    lengths = abs(slopes.hi[shrinking] / direction.hi[shrinking])
    slopes[:] = slopes + direction * np.float64(lengths.min(initial=longest))
    if lengths.min(initial=np.inf) > longest:
        return False
    gone = shrinking[lengths.argmin()]
    slopes[gone] = 0.0
    signs[gone] = 0
    return True


def _minimise(problem: ElasticProblem, strength: float, slopes: Twofold) -> tuple[float, int]:
    matrix = Twofold((problem.matrix, problem.matrix_low)) + np.diag(strength * problem.l2)
    l1 = strength * problem.l1
    roots = np.sqrt(matrix.hi.diagonal().clip(0))
    signs = np.sign(slopes.hi)
    barred = roots == 0
    resolution = 1e-27 if problem.precise else 1e-14

    def on_active(right: Twofold) -> Twofold:
        active = np.flatnonzero(signs)
        solved = Twofold.zeros(len(signs))
        solved[active] = _solve(matrix[np.ix_(active, active)], right[active])[0]
        return solved

    def negative_gradient() -> Twofold:
        return Twofold(problem.right) - (matrix * slopes).sum()

    for steps in range(1, problem.max_steps + 1):
        if _step(slopes, signs, on_active(negative_gradient() - signs * l1), 1):
            continue
        gradient = negative_gradient()
        wanted = np.ones_like(signs) if problem.positive else np.sign(gradient.hi)
        excess = np.where(barred | (signs != 0), 0, (gradient * wanted - l1).hi / roots)
        j = int(excess.argmax())
        if not excess[j] > resolution * (problem.right_size + abs(slopes.hi) @ roots):
            return _least_eigenvalue(matrix, roots, np.flatnonzero(signs)), steps
        # Raise slope j, with the others keeping their own gradients at zero.
        direction = -on_active(matrix[j]) * wanted[j]
        direction[j] = wanted[j]
        curvature = (matrix[j] * direction).sum().hi * wanted[j]
        rounding_bound = max(resolution * roots[j] ** 2, direction.hi**2 @ problem.rounding**2)
        if curvature <= rounding_bound and not (l1[j] and (direction.hi * signs < 0).any()):
            barred[j] = True
            continue
        signs[j] = wanted[j]
        _step(slopes, signs, direction, excess[j] * roots[j] / max(curvature, 1e-300))
    return np.nan, problem.max_steps


def _least_eigenvalue(matrix: Twofold, roots: Floats, active: Array) -> float:
    block = matrix[np.ix_(active, active)]
    size = roots[active]
    if (least := np.linalg.eigvalsh(block.hi / np.outer(size, size)).min(initial=1)) > 1e-12:
        return float(least)
    return float((_solve(block, Twofold.of(size))[1] / size**2).min())


@np.errstate(all="ignore")
def elastic_path(problem: ElasticProblem, strengths: Floats, start: Floats) -> ElasticPath:
    slopes = Twofold.of(start).copy()
    found = []
    rows = []
    for strength in strengths:
        found.append(_minimise(problem, strength, slopes))
        rows.append(slopes.hi.copy())
    smallest, steps = zip(*found, strict=True)
    return ElasticPath(np.array(rows), np.array(smallest), np.array(steps))
