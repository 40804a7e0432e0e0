"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastreg._exceptions import missing_extra


def _bar(total: int | None, name: str, unit: str) -> Any:
    try:
        from tqdm import tqdm
    except ImportError as error:
        raise missing_extra("progress", "progress=True") from error
    return tqdm(total=total, desc=name, unit=unit, leave=total is not None)


@contextmanager
def counting_bar(
    shown: bool, total: int | None, name: str, unit: str
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each count of things done."""
    if not shown:
        yield lambda _: None
        return
    with _bar(total, name, unit) as bar:
        yield bar.update


@contextmanager
def descent_bar(max_steps: int) -> Iterator[Callable[[int, float], None]]:
    with _bar(max_steps, "descent", "step") as bar:

        def report(steps: int, cost: float) -> None:
            bar.set_postfix(cost=f"{cost:.6g}", refresh=False)
            bar.update(steps - bar.n)

        yield report
