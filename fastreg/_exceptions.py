"""What fastreg raises and warns of, beyond the built-in errors."""

import os
import sys
import warnings
from typing import Any

from fastreg._base.types import Floats


class RankWarning(UserWarning):
    """Some columns are linearly dependent, so their slopes are not unique."""


class AccuracyWarning(UserWarning):
    """The data are too ill conditioned for the promised nine digits."""


class ConvergenceWarning(UserWarning):
    """An iterative solver ran out of steps."""


class DivergenceError(ArithmeticError):
    """The cost rose during descent. `cost_history` holds the costs up to that point."""

    def __init__(self, message: str, cost_history: Floats) -> None:
        super().__init__(message)
        self.cost_history = cost_history

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.cost_history)


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before it was fitted."""


def sklearn_class(name: str, otherwise: type[Any]) -> type[Any]:
    """Return scikit-learn's exception of that name if it is loaded, for its callers to catch."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's line, however deep in fastreg the cause was found."""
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
