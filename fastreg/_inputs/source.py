"""Rows that can be read again. Whatever is written on these streams and distributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, TypeVar

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend

T = TypeVar("T")
# Makes one part, or several, from another. Like all that `reduce` is given, it must pickle.
Stage = Callable[[Any], Iterable[Any]]


class Source:
    """Its parts are `Rows`, or whatever those are to be made from."""

    @property
    def only_part(self) -> Any:
        """The only part if it is in memory, and otherwise None."""
        return None

    def backend(self, name: str, n_jobs: int | None) -> Backend:
        """Return the backend to use on each part."""
        return select_backend(name, n_jobs)

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """Read every part once. A part may be empty, and results are merged in the rows' order.

        Both functions may run on other machines, so they must pickle and have no side effects.
        """
        raise NotImplementedError

    def map(self, change: Callable[[Any], Any]) -> Source:
        """Return the changed parts, which are made now if in memory, and else on each read."""
        if self.only_part is not None:
            return Held(change(self.only_part))
        return self.map_on_read(change)

    def map_on_read(self, change: Callable[[Any], Any]) -> Source:
        """Return the changed parts, which are made on each read."""
        return _Staged(self, partial(_once, change))

    def split(self, stage: Stage) -> Source:
        """Return several parts for each of these, which are made on each read."""
        return _Staged(self, stage)


class Held(Source):
    """One part, in memory."""

    def __init__(self, part: Any) -> None:
        self.part = part

    @property
    def only_part(self) -> Any:
        return self.part

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return per_part(self.part)


class Streamed(Source):
    """The parts that `read` yields, each time that it is called."""

    def __init__(self, read: Callable[[], Iterator[Any]]) -> None:
        self.read = read

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, map(per_part, self.read()))


def _once(change: Callable[[Any], Any], part: Any) -> Iterator[Any]:
    yield change(part)


def _through(
    stage: Stage, per_part: Callable[[Any], T], merge: Callable[[T, T], T], part: Any
) -> T:
    return reduce(merge, map(per_part, stage(part)))


class _Staged(Source):
    def __init__(self, base: Source, stage: Stage) -> None:
        self.base = base
        self.stage = stage

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return self.base.reduce(partial(_through, self.stage, per_part, merge), merge)
