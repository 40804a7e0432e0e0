"""A progress bar for descent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fastreg._exceptions import missing_extra


@contextmanager
def descent_bar(max_steps: int) -> Iterator[Callable[[int, float], None]]:
    try:
        from tqdm import tqdm
    except ImportError as error:
        raise missing_extra("progress", "progress=True") from error
    with tqdm(total=max_steps, desc="descent", unit="step") as bar:

        def report(steps: int, cost: float) -> None:
            bar.set_postfix(cost=f"{cost:.6g}", refresh=False)
            bar.update(steps - bar.n)

        yield report
