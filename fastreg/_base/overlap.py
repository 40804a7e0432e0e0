"""Reading or writing on a second thread, while the caller works on the neighbouring part."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def overlapped(
    work: Callable[[T], U], items: Iterable[T], overlaps: bool = True
) -> Generator[U, None, None]:
    """Do as `map` does, working while the next item is made and the last result is used."""
    if not overlaps:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        running = None
        for item in items:
            done: list[U] = [running.result()] if running else []
            running = thread.submit(work, item)
            yield from done
        if running:
            yield running.result()
