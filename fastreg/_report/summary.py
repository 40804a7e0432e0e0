"""The regression table, for a terminal, a notebook or JSON."""

from __future__ import annotations

import html
import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base.text import correct_digits, printable
from fastreg._base.types import Array, Floats
from fastreg._exceptions import AccuracyWarning, warn
from fastreg._inference.restrictions import parse_restrictions
from fastreg._inference.wald import WALD_PROMISE, Correlation, correlation_of, wald_test


def json_ready(value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return [json_ready(item) for item in value]
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


class WaldTest(NamedTuple):
    f: float
    p: float
    df_num: int
    df_den: int


def _restrictions(R: Any, q: Any, names: list[str]) -> tuple[Floats, Floats]:
    if isinstance(R, str):
        if q is not None:
            raise TypeError("q goes with a matrix R; an equation has its own right side")
        R, q = parse_restrictions(R, names)
    R = np.atleast_2d(np.asarray(R, float))
    q = np.asarray(0 if q is None else q, float).ravel()
    if R.ndim > 2 or R.shape[1] != len(names) or len(q) not in (1, len(R)):
        raise ValueError(
            f"R must have a column for each of the {len(names)} terms, and q a value for each row"
        )
    if not (np.isfinite(R).all() and np.isfinite(q).all()):
        raise ValueError("R and q must be finite")
    return R, np.broadcast_to(q, len(R))


def covariance_in(title: str) -> str:
    """Return the kind of standard errors, which format versions 1 and 2 kept only in the title."""
    return title.rpartition(", with ")[2].replace(" standard errors", "")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary:
    """Coefficients with their errors, and the statistics of the fit. See `summary()`."""

    __module__ = "fastreg"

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
    # Each is None unless the model has effects, clusters or instruments.
    within_r2: float | None = None
    n_clusters: Array | None = None
    first_stage_f: Floats | None = None
    _effects: tuple[tuple[str, int], ...] = ()  # each one's name, and its count of levels
    _covariance: str = ""  # the kind of standard errors, in a few words
    _factored: tuple[Floats, Floats] | None = None  # a Correlation, as json_ready arrays

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_covariance": covariance_in(state["_title"]), **state})

    def _required_correlation(self) -> Floats:
        if self._correlation is None:
            raise ValueError("this summary was stored without its covariance; call summary() again")
        return self._correlation

    @property
    def vcov(self) -> Floats:
        """The covariance of the coefficients, in the order of `names`."""
        return self._required_correlation() * self.std_error * self.std_error[:, None]

    def to_frame(self) -> Any:
        """Return a pandas frame, indexed by term."""
        import pandas as pd

        names = "coef", "std_error", "t", "p", "ci_low", "ci_high"
        index = pd.Index(self.names, name="term")
        return pd.DataFrame({name: getattr(self, name) for name in names}, index)

    def test(self, R: Any, q: Any = None) -> WaldTest:
        """Test restrictions such as "a = 0, b = 2*c", or Rθ = q, where q is zero by default."""
        from scipy import special

        R, q = _restrictions(R, q, self.names)
        used = np.flatnonzero(R.any(axis=0))
        if not len(used):
            raise ValueError("a restriction names no term")
        if len(unknown := used[np.isnan(self.std_error[used])]):
            raise ValueError(f"{self.names[unknown[0]]!r} has no standard error, so it has no test")
        factored = None if self._factored is None else Correlation(*self._factored)
        correlation = correlation_of(self._required_correlation(), factored, used)
        f, count, error = wald_test(
            R[:, used], q, self.coef[used], self.std_error[used], correlation, select_backend()
        )
        if error > WALD_PROMISE:
            warn(
                f"this test's F may have only {correct_digits(error)} correct digits, "
                "since its terms nearly cancel; fit a model in which the combination is a term",
                AccuracyWarning,
            )
        df = self.df_residual if self._df is None else self._df
        return WaldTest(f, float(special.fdtrc(count, df, f)), count, df)

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists and numbers, ready for JSON: NaN and infinity become None."""
        public = [field.name for field in fields(self) if not field.name.startswith("_")]
        values = {name: getattr(self, name) for name in public}
        return {name: json_ready(value) for name, value in values.items() if value is not None}

    def _table(self) -> list[list[str]]:
        tail = 50 * (1 - self._level)
        table = [["", "coef", "std error", "t", "p", f"{tail:g}%", f"{100 - tail:g}%"]]
        columns = (self.coef, self.std_error, self.t, self.p, self.ci_low, self.ci_high)
        for name, *values in zip(self.names, *columns, strict=True):
            table.append([name, *map(format, values, (".6g", ".4g", ".4g", ".3g", ".6g", ".6g"))])
        return table

    def _footer(self) -> list[str]:
        lines = []
        if self._effects:
            effects = ", ".join(f"{name} ({levels:,} levels)" for name, levels in self._effects)
            lines.append(f"Absorbed effects: {effects}")
        if self.first_stage_f is not None:
            lines.append("First-stage F " + ", ".join(f"{f:.6g}" for f in self.first_stage_f))
        r2 = "R²" if self._centred else "Uncentred R² (no intercept)"
        within = "" if self.within_r2 is None else f", within {self.within_r2:.6g}"
        return [
            *lines,
            f"{self.n_obs:,} rows, {self.df_residual:,} residual degrees of freedom, "
            f"residual sd {self.residual_sd:.6g}",
            f"{r2} {self.r2:.6g}, adjusted {self.adj_r2:.6g}{within}; "
            f"F {self.f:.6g}, p {self.f_p:.3g}",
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
