"""Fields in, plain state out, and back again with the checks that the kernels rely on.

A record is declared once, as the kind of each of its fields. Sizes have names, such as "features".
The first field that has a size settles it, and those that follow must agree.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array

Size = int | str  # A name, or a sum such as "features + 1".
_REQUIRED = object()


def damaged(name: str, detail: str = "") -> ValueError:
    return ValueError(f"its {name} is damaged" + (f": {detail}" if detail else ""))


class Place(NamedTuple):
    """Where a stored value is: its key, and the sizes that are settled so far."""

    name: str
    sizes: dict[str, int]

    def require(self, size: Size, length: int) -> None:
        parts = str(size).split(" + ")
        if len(parts) == 1 and isinstance(size, str):
            self.sizes.setdefault(size, length)
        wanted = sum(int(part) if part.isdigit() else self.sizes[part] for part in parts)
        if length != wanted:
            raise damaged(self.name, f"it has a length of {length:,} where {wanted:,} should be")


class Kind(NamedTuple):
    """How a value is stored."""

    write: Callable[[Any], Any]
    parse: Callable[[Any, Place], Any]
    key: str | None = None
    default: Any = _REQUIRED

    def read(self, stored: Any, name: str = "state", **sizes: int) -> Any:
        return self.parse(stored, Place(name, sizes))

    def at(self, key: str) -> Kind:
        """Store a field under another key than its name."""
        return self._replace(key=key)

    def unless(self, default: Any) -> Kind:
        """Leave a field out if it has this value."""
        return self._replace(default=default)

    def via(self, to_stored: Callable[[Any], Any], from_stored: Callable[[Any], Any]) -> Kind:
        return Kind(
            lambda value: self.write(to_stored(value)),
            lambda stored, place: from_stored(self.parse(stored, place)),
        )

    def where(self, holds: Callable[[Any], Any]) -> Kind:
        """Refuse a stored value of which something does not hold."""

        def parse(stored: Any, place: Place) -> Any:
            if not holds(value := self.parse(stored, place)):
                raise damaged(place.name)
            return value

        return self._replace(parse=parse)


def same(value: Any) -> Any:
    return value


def plain(*types: type[Any]) -> Kind:
    def parse(stored: Any, place: Place) -> Any:
        if type(stored) not in types and not (str in types and isinstance(stored, str)):
            raise damaged(place.name, f"it cannot be {stored!r:.40}")
        return stored

    return Kind(same, parse)


TEXT = plain(str)
FLAG = plain(bool)
INTEGER = plain(int)
MAPPING = plain(dict)


def one_of(*choices: Any) -> Kind:
    return plain(*map(type, choices)).where(choices.__contains__)


def count(size: str, least: int = 0) -> Kind:
    """Return the kind of an integer that is one of the sizes."""

    def parse(stored: Any, place: Place) -> int:
        place.require(size, INTEGER.where(least.__le__).parse(stored, place))
        return int(stored)

    return Kind(same, parse)


def array(*shape: Size, dtype: Any = np.float64, finite: bool = True) -> Kind:
    def parse(stored: Any, place: Place) -> Array:
        given = np.asarray(stored)
        kinds = "iu" if np.dtype(dtype).kind == "i" else "iuf"
        if given.ndim != len(shape) or (given.size and given.dtype.kind not in kinds):
            raise damaged(place.name, f"expected numbers, in {len(shape)} dimensions")
        if finite and not np.isfinite(given).all():
            raise damaged(place.name, "expected finite values")
        for size, length in zip(shape, given.shape, strict=True):
            place.require(size, length)
        return np.array(given, dtype, order="C")

    return Kind(same, parse)


NUMBER = array().via(same, float)
# JSON has no NaN but in an array.
ANY_NUMBER = array(1, finite=False).via(lambda value: np.array([value]), np.ndarray.item)


def maybe(kind: Kind) -> Kind:
    return Kind(
        lambda value: None if value is None else kind.write(value),
        lambda stored, place: None if stored is None else kind.parse(stored, place),
    )


def many(kind: Kind, size: Size | None = None, into: type[Any] = list) -> Kind:
    """Return the kind of a sequence. Each item has sizes of its own."""

    def parse(stored: Any, place: Place) -> Any:
        plain(list, tuple).parse(stored, place)
        if size is not None:
            place.require(size, len(stored))
        return into(kind.parse(each, Place(place.name, place.sizes.copy())) for each in stored)

    return Kind(lambda values: list(map(kind.write, values)), parse)


NAMES = many(TEXT, into=tuple)


def row(make: Callable[..., Any], *kinds: Kind) -> Kind:
    """Return the kind of a tuple, which is stored as a list."""

    def parse(stored: Any, place: Place) -> Any:
        place.require(len(kinds), len(plain(list, tuple).parse(stored, place)))
        return make(*(kind.parse(each, place) for kind, each in zip(kinds, stored, strict=True)))

    return Kind(lambda values: [k.write(v) for k, v in zip(kinds, values, strict=True)], parse)


def as_tuple(*values: Any) -> tuple[Any, ...]:
    return values


def record(make: Callable[..., Any], /, **kinds: Kind) -> Kind:
    """Return the kind of an object with these attributes, or of a dict with these keys."""

    def write(value: Any) -> dict[str, Any]:
        state = {}
        for name, kind in kinds.items():
            own = value[name] if isinstance(value, dict) else getattr(value, name)
            if not (type(own) is type(kind.default) and own == kind.default):
                state[kind.key or name] = kind.write(own)
        return state

    def parse(stored: Any, place: Place) -> Any:
        MAPPING.parse(stored, place)
        fields = {}
        for name, kind in kinds.items():
            key = kind.key or name
            if key in stored:
                fields[name] = kind.parse(stored[key], Place(key, place.sizes))
            elif kind.default is _REQUIRED:
                raise damaged(place.name, f"it has no {key!r}")
            else:
                fields[name] = kind.default
        return make(**fields)

    return Kind(write, parse)
