"""The regression table, for a terminal, a notebook or JSON."""

from __future__ import annotations

import html
import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastreg._base.types import Floats


def printable(text: str) -> str:
    """Control characters would break a table, or command the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary:
    """Coefficients with their errors, and the statistics of the fit. See `summary()`."""

    names: list[str]
    coef: Floats
    std_error: Floats
    t: Floats
    p: Floats
    ci_low: Floats
    ci_high: Floats
    r2: float
    adj_r2: float
    f: float
    f_p: float
    residual_sd: float
    n_obs: int
    df_residual: int
    condition_number: float
    _title: str
    _level: float
    _centred: bool
    _notes: list[str]
    # A summary from format version 1 has only the fields above.
    _correlation: Floats | None = None
    _df: int | None = None  # of the tests

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, ready for JSON: NaN and infinity become None."""
        public = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: _plain(getattr(self, name)) for name in public}

    def _table(self) -> list[list[str]]:
        tail = 50 * (1 - self._level)
        table = [["", "coef", "std error", "t", "p", f"{tail:g}%", f"{100 - tail:g}%"]]
        columns = (self.coef, self.std_error, self.t, self.p, self.ci_low, self.ci_high)
        for name, *values in zip(self.names, *columns, strict=True):
            table.append([name, *map(format, values, (".6g", ".4g", ".4g", ".3g", ".6g", ".6g"))])
        return table

    def _footer(self) -> list[str]:
        r2 = "R²" if self._centred else "Uncentred R² (no intercept)"
        return [
            f"{self.n_obs:,} rows, {self.df_residual:,} residual degrees of freedom, "
            f"residual sd {self.residual_sd:.6g}",
            f"{r2} {self.r2:.6g}, adjusted {self.adj_r2:.6g}; F {self.f:.6g}, p {self.f_p:.3g}",
            f"Condition number {self.condition_number:.3g}",
            *self._notes,
        ]

    def __repr__(self) -> str:
        table = [list(map(printable, row)) for row in self._table()]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table
        ]
        rule = "-" * len(lines[0])
        footer = map(printable, self._footer())
        return "\n".join([printable(self._title), lines[0], rule, *lines[1:], rule, *footer])

    def _repr_html_(self) -> str:
        def tagged(tag: str, *texts: str) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        head, *rows = self._table()
        body = "".join(f"<tr>{tagged('th', row[0])}{tagged('td', *row[1:])}</tr>" for row in rows)
        # The classes stop notebooks from reading a pair of $ in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{tagged("caption", self._title)}'
            f"<thead><tr>{tagged('th', *head)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tagged('p', *self._footer())}</div>"
        )
