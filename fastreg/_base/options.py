"""Checks on options, each of which returns the value as a plain Python one."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastreg._base.types import Floats


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return min(int(value), 2**62)


def number(name: str, value: Any, *, most: float = math.inf, strict: bool = False) -> float:
    """Return a finite number from 0 to `most`. If `strict`, neither end is allowed."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not (math.isfinite(result) and (0 < result < most if strict else 0 <= result <= most)):
        least = "above 0" if strict else "at least 0"
        bound = f"below {most:g}" if strict else f"at most {most:g}"
        limit = "finite" if most == math.inf else bound
        raise ValueError(f"{name} must be {least} and {limit}, not {value}")
    return result


def numbers(name: str, values: Any, *, most: float = math.inf) -> Floats:
    """Return one number, or a list of them."""
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} must be a number or a non-empty list of numbers")
    if isinstance(values, np.ndarray):
        values = np.atleast_1d(values)
    each = values if np.ndim(values) else [values]
    return np.array([number(name, value, most=most) for value in each])
