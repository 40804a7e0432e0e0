"""Sources that are made from other sources, a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

from fastreg._inputs.source import Source, T

# Makes one part, or several, from another. Like all that `reduce` is given, it must pickle.
Stage = Callable[[Any], Iterable[Any]]


class Parts(Source):
    """They are `Rows`, or whatever those are to be made from."""

    whole: Any = None  # the only part, if it is in memory

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        raise NotImplementedError

    def map(self, change: Callable[[Any], Any]) -> Parts:
        """Made once if the parts are in memory, and otherwise on each read."""
        return _Staged(self, partial(_once, change))

    def split(self, stage: Stage) -> Parts:
        """Made on each read."""
        return _Staged(self, stage)


class Held(Parts):
    def __init__(self, whole: Any) -> None:
        self.whole = whole

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return per_part(self.whole)

    def map(self, change: Callable[[Any], Any]) -> Parts:
        return Held(change(self.whole))


class Streamed(Parts):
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


class _Staged(Parts):
    def __init__(self, base: Parts, stage: Stage) -> None:
        self.base = base
        self.stage = stage

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return self.base.reduce(partial(_through, self.stage, per_part, merge), merge)
