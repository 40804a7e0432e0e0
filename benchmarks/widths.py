"""Time over the limit at every width, to show cliffs: python benchmarks/widths.py [WIDTH...]"""

import sys
import timeit
from collections.abc import Callable

import numpy as np

import fastreg
import limits

VALUES = 30_000_000  # in each table: several times any cache
WIDTHS = [*range(1, 71), 95, 96, 97, 127, 128, 129, 255, 256, 257, 333, 512]


def best_times(calls: list[Callable[[], object]]) -> np.ndarray:
    """In turns, so that a slow spell of the machine falls on all alike."""
    return np.min([[timeit.timeit(call, number=1) for call in calls] for _ in range(6)], axis=0)


def main(widths: list[int]) -> None:
    values = np.random.default_rng(0).random(VALUES)
    print("features   fit, C  Fortran   gradient, C  Fortran")
    for n in widths:
        rows, theta = VALUES // (n + 1), np.ones(n + 1)
        y, layouts = values[-rows:], [values[: rows * n].reshape(rows, n, order=o) for o in "CF"]
        calls = [lambda X=X, y=y: fastreg.fit(X, y) for X in layouts]
        calls += [lambda X=X, y=y, t=theta: fastreg.cost_and_gradient(X, y, t) for X in layouts]
        times = best_times([*calls, limits.multiply_adds(rows, n), *limits.one_read(values)[2::2]])
        read = times[5:].min()
        ratios = [*times[:2] / max(read, times[4]), *times[2:4] / read]
        print("{:8}{:9.2f}{:9.2f}{:14.2f}{:9.2f}".format(n, *ratios), flush=True)


if __name__ == "__main__":
    main([int(width) for width in sys.argv[1:]] or WIDTHS)
