"""Axes, labels and clouds of points, for fastreg.plot."""

from typing import Any

import numpy as np

from fastreg._base.types import Floats
from fastreg._exceptions import missing_extra

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.figure import Figure
except ImportError as error:
    raise missing_extra("plot", "Plotting") from error

__all__ = ["ACCENT", "Axes", "Figure", "axes", "cloud", "label", "legend"]

ACCENT = "#d6551f"
# Beyond this, points hide one another and are slow to draw, so they are counted in cells.
MAX_POINTS = 5000
CELLS = 160
GRID = 201  # points along a curve
BLOCK_POINTS = 1 << 16
LEGEND_CHARACTERS = 72  # in a row


def axes(ax: Axes | None, projection: str | None = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(layout="constrained").add_subplot(projection=projection)
    if projection and ax.name != projection:
        raise ValueError(f"ax must be made with projection={projection!r}")
    return ax


def label(ax: Axes, x: str, y: str) -> None:
    """Label the axes. A name such as 'cost in $ or US$' is not mathematics."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)


def legend(ax: Axes, handles: list[Any], names: list[str]) -> None:
    """Draw the legend above the axes, where it covers no data."""
    columns = max(LEGEND_CHARACTERS // (max(map(len, names), default=0) + 6), 1)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    for text in ax.legend(handles, names, ncols=columns, frameon=False, **place).get_texts():
        text.set(parse_math=False, usetex=False)


def _edges(values: Floats) -> Floats:
    low = values.min()
    high = values.max()
    margin = max(abs(low) * 1e-9, abs(high) * 1e-9, 1e-300)
    if low == high:
        margin = abs(low) / 20 or 1
    return np.linspace(low - margin, high + margin, CELLS + 1)


def _cells(values: Floats, edges: Floats) -> Any:
    return ((values - edges[0]) / (edges[-1] - edges[0]) * CELLS).astype(np.intp).clip(0, CELLS - 1)


def cloud(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw the points so that every one shows: the palest cell is one row."""
    if len(x) <= MAX_POINTS:
        size = np.clip(3000 / len(x), 4, 30)
        ax.scatter(x, y, size, alpha=0.8 if len(x) < 500 else 0.4, linewidths=0, zorder=1.5)
        return
    across = _edges(x)
    up = _edges(y)
    counts = np.zeros(CELLS * CELLS, np.int64)
    for start in range(0, len(x), BLOCK_POINTS):
        block = slice(start, start + BLOCK_POINTS)
        cells = _cells(y[block], up) * CELLS + _cells(x[block], across)
        counts += np.bincount(cells, minlength=len(counts))
    mesh = ax.pcolormesh(
        across,
        up,
        np.ma.masked_equal(counts.reshape(CELLS, CELLS), 0),
        cmap=ListedColormap(colormaps["Blues"](np.linspace(0.3, 1, 128))),
        norm=LogNorm(1, max(counts.max(), 10)),
        rasterized=True,
        zorder=0.5,
    )
    ax.use_sticky_edges = False
    ax.figure.colorbar(mesh, ax=ax, label="rows")
