"""Least squares in exact rational arithmetic. It shares no code with fastreg."""

import math
from fractions import Fraction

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


def digits(values, truth):
    """The fewest correct digits among the values; absolute where the truth is zero."""
    values, truth = np.atleast_1d(values), np.atleast_1d(np.asarray(truth, float))
    errors = abs(values - truth) / np.where(truth == 0, 1, abs(truth))
    return -math.log10(max(errors.max(), 1e-16)) if np.isfinite(errors).all() else 0.0
