"""Least squares in exact rational arithmetic. It shares no code with fastreg."""

import math
from fractions import Fraction
from itertools import chain, product

import numpy as np


def _exact(value):
    return Fraction(*value.as_integer_ratio()) if hasattr(value, "is_integer") else Fraction(value)


def exact(values):
    return np.frompyfunc(_exact, 1, 1)(np.asarray(values).astype(object))


def _eliminate(matrix, right):
    """A solution of a consistent system, with zeros for the free unknowns."""
    rows, pivots = np.column_stack([matrix, right]), []
    for column in range(matrix.shape[1]):
        top = len(pivots)
        found = [i for i in range(top, len(rows)) if rows[i, column]]
        if found:
            rows[[top, found[0]]] = rows[[found[0], top]]
            rows[top] /= rows[top, column]
            for i in range(len(rows)):
                if i != top:
                    rows[i] -= rows[i, column] * rows[top]
            pivots.append(column)
    solution = np.full(matrix.shape[1], Fraction(0))
    solution[pivots] = rows[: len(pivots), -1]
    return solution, len(pivots)


def _root(value):
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return Fraction(math.sqrt(value / Fraction(4) ** half)) * Fraction(2) ** half


class Exact:
    """The least-norm solution for the stored values."""

    def __init__(self, X, y, weights=None, *, fit_intercept=True, alpha=0):
        X, y = exact(X), exact(y)
        w = exact(np.ones(len(y)) if weights is None else weights)
        self.x_mean, self.y_mean = (w @ v / w.sum() * fit_intercept for v in (X, y))
        X, y = X - self.x_mean, y - self.y_mean
        gram, right = (X.T * w) @ X + exact(alpha * np.eye(X.shape[1])), (X.T * w) @ y
        self.gram, self.right, self.weight = gram, right, w.sum()
        self.slopes, self.rank = _eliminate(gram, right)
        if self.rank < X.shape[1]:  # The shortest solution lies in the range of the matrix.
            self.slopes = gram @ _eliminate(gram @ gram, right)[0]
        self.intercept = self.y_mean - self.x_mean @ self.slopes
        self.rss = w @ (X @ self.slopes - y) ** 2
        self.x_sd = np.array([_root(v) for v in w @ X**2 / w.sum()])
        self.y_sd = _root(w @ y**2 / w.sum())

    @property
    def theta(self):
        return np.array([self.intercept, *self.slopes], float)

    def error(self, model):
        """On the scale of the accuracy promise, which allows 1e-9."""
        slopes, intercept = exact(model.coef_), Fraction(model.intercept_)
        scale = max(self.y_sd, *abs(self.slopes * self.x_sd))
        rounding = (abs(intercept) + abs(self.x_mean) @ abs(slopes)) / 2**52
        level = abs(intercept + self.x_mean @ slopes - self.y_mean) - rounding
        worst = max(level, *abs((slopes - self.slopes) * self.x_sd))
        return float(worst / scale if scale else worst)


class ExactElastic(Exact):
    """The minimum of Σwr²/2Σw + l1·‖β‖₁ + l2·‖β‖²/2, proved by its optimality conditions.

    The signs of `guess` are only tried first.
    """

    def __init__(self, X, y, weights=None, *, l1, l2=0, guess, positive=False, **options):
        super().__init__(X, y, weights, **options)
        n, l1 = len(guess), Fraction(l1) * self.weight
        gram = self.gram + np.eye(n, dtype=int) * (Fraction(l2) * self.weight)
        for signs in chain([np.sign(guess)], product((0, 1, -1)[: 3 - positive], repeat=min(n, 6))):
            signs = np.array(signs, int)
            on, slopes = np.flatnonzero(signs), np.full(n, Fraction(0))
            wanted = self.right[on] - l1 * signs[on].astype(object)
            slopes[on] = _eliminate(gram[np.ix_(on, on)], wanted)[0]
            downhill = self.right - gram @ slopes
            is_level = all(downhill[on] == l1 * signs[on].astype(object)) and all(
                slopes * signs >= 0
            )
            if is_level and all((downhill if positive else abs(downhill)) <= l1):
                self.slopes = slopes
                return
        raise AssertionError("no signs are optimal")


def determined(X, fit_intercept=True):
    """Whether the rows fix each coefficient: if so, leaving its column out lowers the rank."""
    X = exact(np.c_[np.ones(len(X)), X] if fit_intercept else X)
    ranks = [
        _eliminate(A.T @ A, A[0] * 0)[1]
        for A in [X, *(np.delete(X, j, 1) for j in range(X.shape[1]))]
    ]
    return np.array(ranks[1:]) < ranks[0]


def inverse(matrix):
    return np.column_stack([_eliminate(matrix, column)[0] for column in exact(np.eye(len(matrix)))])


def exact_errors(X, y, weights=None, cov="classical", fit_intercept=True):
    """The standard errors of θ, for independent columns."""
    X, y, w = exact(X), exact(y), exact(np.ones(len(y)) if weights is None else weights)
    X, y, w = (np.c_[exact(np.ones(len(y))), X] if fit_intercept else X)[w > 0], y[w > 0], w[w > 0]
    bread, (m, k) = inverse((X.T * w) @ X), X.shape
    e = y - X @ (bread @ ((X.T * w) @ y))
    if cov == "classical":
        variances = bread.diagonal() * (w @ e**2) / (m - k)
    else:
        gaps = 1 - w * ((X @ bread) * X).sum(axis=1)
        squares = (w * e) ** 2 / gaps ** max(int(cov[2]) - 1, 0)
        variances = squares @ (X @ bread) ** 2 * (Fraction(m, m - k) if cov == "HC1" else 1)
    return np.array([_root(v) for v in variances], float)


def digits(values, truth):
    """The fewest correct digits among the values; absolute where the truth is zero."""
    values, truth = np.atleast_1d(values), np.atleast_1d(np.asarray(truth, float))
    errors = abs(values - truth) / np.where(truth == 0, 1, abs(truth))
    return -math.log10(max(errors.max(), 1e-16)) if np.isfinite(errors).all() else 0.0


def _left_by(A, B, w):
    """What is left of each column of B after its weighted fit on those of A."""
    gram = (A.T * w) @ A
    return B - A @ np.column_stack([_eliminate(gram, (A.T * w) @ b)[0] for b in B.T])


class ExactPanel:
    """The fit of y on X beside the dummies D, by two stages if there are instruments Z."""

    def __init__(self, X, y, D, weights=None, Z=None):
        w = exact(np.ones(len(y)) if weights is None else weights)
        X, y, D = exact(X), exact(y), exact(D)
        n = X.shape[1]
        columns = [X, y[:, None]] if Z is None else [X, y[:, None], exact(Z)]
        within = _left_by(D, np.hstack(columns), w)
        X, y = within[:, :n], within[:, n]
        self.x_sd = np.array([_root(v) for v in w @ X**2 / w.sum()])
        self.y_sd = _root(w @ y**2 / w.sum())
        used = X if Z is None else X - _left_by(within[:, n + 1 :], X, w)
        gram = (used.T * w) @ used
        self.slopes, self.rank = _eliminate(gram, (used.T * w) @ y)
        self.df = len(y) - self.rank - _eliminate(D.T @ D, D[0] * 0)[1]
        if self.rank == n:
            e = y - X @ self.slopes
            bread = inverse(gram)
            classical = bread.diagonal() * (w @ e**2) / self.df
            robust = (w * e) ** 2 @ (used @ bread) ** 2 * Fraction(len(y), self.df)
            self.errors = {
                cov: np.array([_root(v) for v in variances], float)
                for cov, variances in (("classical", classical), ("HC1", robust))
            }

    def error(self, slopes):
        """On the scale of the promise for effects, which allows 1e-8."""
        scale = max(self.y_sd, *abs(self.slopes * self.x_sd))
        return float(max(abs((exact(slopes) - self.slopes) * self.x_sd)) / scale)
