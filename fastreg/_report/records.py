"""The results of single tests."""

from typing import NamedTuple

from fastreg._report.rendering import record_html


class WaldTest(NamedTuple):
    """What `Summary.test` returns.

    Attributes
    ----------
    f, p : float
        The F statistic, and its p value.
    df_num : int
        The count of independent restrictions.
    df_den : int or float
        The freedom of the summary's tests. With CR2 it is the least of the restrictions' own.

    Examples
    --------
    >>> fastreg.fit([0, 1, 2, 3], [1, 2, 2, 4]).summary().test("x0 = 1").df_den
    2
    """

    f: float
    p: float
    df_num: int
    df_den: float

    def __repr__(self) -> str:
        return f"F({self.df_num:,}, {round(self.df_den, 1):,}) = {self.f:.6g}, p {self.p:.3g}"

    def _repr_html_(self) -> str:
        return record_html("Wald test", self)


class Contrast(NamedTuple):
    """What `Summary.estimate` and ``summary["name"]`` return.

    Attributes
    ----------
    coef, std_error : float
        The combination's value, and its standard error.
    t, p : float
        The test that it is zero.
    ci_low, ci_high : float
        Its interval, at the summary's level.

    Examples
    --------
    >>> round(fastreg.fit([0, 1, 2, 3], [1, 2, 2, 4]).summary().estimate("10*x0").coef, 6)
    9.0
    """

    coef: float
    std_error: float
    t: float
    p: float
    ci_low: float
    ci_high: float

    def __repr__(self) -> str:
        return (
            f"{self.coef:.6g}, with a standard error of {self.std_error:.4g}; t {self.t:.4g}, "
            f"p {self.p:.3g}; from {self.ci_low:.6g} to {self.ci_high:.6g}"
        )

    def _repr_html_(self) -> str:
        return record_html("Linear combination", self)


class WildTest(NamedTuple):
    """What `TableModel.wild_test` returns.

    Attributes
    ----------
    t : float
        The statistic, with the errors of ``cov="cluster"``.
    p : float
        The share of the draws whose statistic is at least as large.
    draws : int
        The count of draws that were made.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "g": list("aabbcc")}
    >>> fastreg.ols("y ~ x", data, cluster="g").wild_test("x = 0", data).draws
    8
    """

    t: float
    p: float
    draws: int

    def __repr__(self) -> str:
        p = f"{self.p:.3g}" if self.p else f"under {1 / self.draws:.2g}"
        return f"t {self.t:.4g}, p {p}, from {self.draws:,} draws"

    def _repr_html_(self) -> str:
        return record_html("Wild cluster bootstrap", self)
