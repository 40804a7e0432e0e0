"""X as what multiplies vectors, dense or sparse, with its centring implied. No matrix is formed."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import Rows
from fastreg._moments.passes import sweep


class Operator:
    """With Z the rows less their means, or as they are if not `centred`. `sums` need no cross."""

    def __init__(self, rows: Rows, sums: Sums, centred: bool, backend: Backend) -> None:
        self.rows = rows
        self.sums = sums
        self.centred = centred
        self.backend = backend
        self.features = rows.features
        self.weight = sums.weight[0]
        self.mean = sums.mean if centred else np.zeros_like(sums.mean)
        self.squares = abs(sums.squares[0])
        if not centred:
            self.squares += self.weight * sums.mean[0] ** 2
        zeros = Argument("y", [np.broadcast_to(0.0, (rows.X.parts[0].shape[0], 1))], [0.0], 1)
        units = rows.units.of_target(0)
        self._untargeted = Rows(rows.X, zeros, rows.weights, selection=rows.selection, units=units)

    def _sweep(self, rows: Rows, mean: Floats, slopes: Floats) -> Floats:
        n = self.features
        theta = np.column_stack([mean[1, n:] - slopes @ mean[1, :n], slopes])
        return sweep(rows, mean[0] if self.centred else None, theta, self.backend)[1][:, 2:]

    def gram_times(self, slopes: Floats) -> Floats:
        """Return ZᵀWZ β."""
        mean = np.column_stack([self.mean[:, : self.features], [0, 0]])
        return self._sweep(self._untargeted, mean, slopes[None])[0]

    def negative_gradient(self, slopes: Floats, target: int) -> Floats:
        """Return ZᵀW (y − Zβ)."""
        n = self.features
        rows = self.rows
        if rows.targets > 1:
            assert rows.y is not None
            y = rows.y.column(target)
            rows = Rows(
                rows.X,
                y,
                rows.weights,
                selection=rows.selection,
                units=rows.units.of_target(target),
            )
        mean = np.column_stack([self.mean[:, :n], self.mean[:, n + target]])
        return -self._sweep(rows, mean, slopes[None])[0]

    def transposed_times(self, values: Floats) -> Floats:
        """Return Zᵀu, without weights, for each row u of `values`."""
        rows = self.rows
        n = self.features
        products = []
        centre = np.r_[self.mean[0, :n], 0] if self.centred else None
        for u in values:
            column = np.zeros((rows.X.parts[0].shape[0], 1))
            column[rows.selection, 0] = -u
            targeted = Rows(rows.X, Argument("y", [column], [0.0], 1), selection=rows.selection)
            products.append(sweep(targeted, centre, np.zeros((1, n + 1)), self.backend)[1][0, 2:])
        return np.array(products) - np.outer(values.sum(axis=1), self.mean[1, :n])

    def theta(self, slopes: Floats, targets: int | slice) -> Floats:
        """Return rows of slopes, each with its intercept in front."""
        mean = Twofold(self.mean)
        n = self.features
        used = np.flatnonzero(slopes.any(axis=0))
        fitted = self.backend.inner(Twofold.of(slopes[:, used]), mean[used][None])[:, 0]
        return np.column_stack([(mean[n:][targets] - fitted).hi, slopes])
