"""Independent calls that release the GIL, such as NumPy's, on a backend's count of threads."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from fastreg._base import thresholds

T = TypeVar("T")


def side_by_side(calls: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Return each call's result, or raise the first failure. The calling thread does its share."""
    if min(threads, len(calls)) < 2:
        return [call() for call in calls]
    from threading import Thread

    results: list[Any] = [None] * len(calls)
    failures: dict[int, BaseException] = {}
    waiting = deque(range(len(calls)))

    def work() -> None:
        with suppress(IndexError):
            while not failures:
                k = waiting.popleft()
                try:
                    results[k] = calls[k]()
                except BaseException as failure:
                    failures[k] = failure

    helpers = [
        Thread(target=copy_context().run, args=(work,), daemon=True)
        for _ in range(min(threads, len(calls)) - 1)
    ]
    for helper in helpers:
        helper.start()
    work()
    # After Ctrl-C a helper finishes its call by itself.
    if all(isinstance(failure, Exception) for failure in failures.values()):
        for helper in helpers:
            helper.join()
    if failures:
        raise failures[min(failures)]
    return results


def in_slices(call: Callable[[slice], T], count: int, threads: int) -> list[T]:
    """Make a call for each slice of so many rows. The slices do not depend on the threads."""
    starts = range(0, count, thresholds.SLICE_ROWS)
    return side_by_side(
        [partial(call, slice(k, k + thresholds.SLICE_ROWS)) for k in starts], threads
    )
