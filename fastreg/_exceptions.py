"""What fastreg raises and warns of, beyond the built-in errors."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fastreg._base.types import Floats

_MUTED: ContextVar[type[Warning] | None] = ContextVar("muted", default=None)


class RankWarning(UserWarning):
    """The rows do not determine something, such as the slopes of dependent columns.

    Its message names the columns, fits or rows.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = fastreg.fit([[1, 2], [2, 4], [3, 6]], [1, 2, 4])
    >>> caught[0].category.__name__
    'RankWarning'
    """


class AccuracyWarning(UserWarning):
    """The data are too ill conditioned for the promised nine digits.

    Its message gives the digits to expect.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=fastreg.AccuracyWarning):
    ...     model = fastreg.fit([0, 1, 2], [1, 3, 4])  # It would raise if digits were lost.
    """


class ConvergenceWarning(UserWarning):
    """An iterative solver ran out of steps, or stopped short of the minimum.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = fastreg.fit([0, 1], [1, 3], method="gd", learning_rate=0.1, max_iter=2)
    >>> caught[0].category.__name__
    'ConvergenceWarning'
    """


class DivergenceError(ArithmeticError):
    """The cost rose during descent. The message gives the largest stable learning rate.

    Parameters
    ----------
    message : str
        What happened.
    cost_history : ndarray
        The costs up to that point. It is also an attribute.

    Examples
    --------
    >>> try:
    ...     fastreg.fit([0, 1, 2], [1, 3, 4], method="gd", learning_rate=5)
    ... except fastreg.DivergenceError as error:
    ...     print(error.cost_history[-1] > error.cost_history[0])
    True
    """

    def __init__(self, message: str, cost_history: Floats) -> None:
        super().__init__(message)
        self.cost_history = cost_history

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.cost_history)


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before it was fitted.

    If scikit-learn is loaded, its class of this name is raised instead. Both are ValueErrors.

    Examples
    --------
    >>> try:
    ...     fastreg.Ridge().predict([[1]])
    ... except ValueError as error:
    ...     print(type(error).__name__)
    NotFittedError
    """


def sklearn_class(name: str, otherwise: type[Any]) -> type[Any]:
    """Return scikit-learn's exception of that name if it is loaded, for its callers to catch."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


@contextmanager
def muting(category: type[Warning]) -> Iterator[None]:
    """Give no such warnings from this thread, and leave Python's own filters alone."""
    token = _MUTED.set(category)
    try:
        yield
    finally:
        _MUTED.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's line, however deep in fastreg the cause was found."""
    if (muted := _MUTED.get()) and issubclass(category, muted):
        return
    package = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)


def missing_extra(extra: str, purpose: str) -> ImportError:
    return ImportError(
        f"{purpose} needs fastreg's '{extra}' extra: pip install 'fastreg-linear[{extra}]'"
    )
