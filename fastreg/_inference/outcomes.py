"""What the tests of a model's instruments found."""

from typing import NamedTuple

from fastreg._base.types import Floats


class InstrumentTest(NamedTuple):
    """A test of the instruments, in a `Summary`.

    Attributes
    ----------
    name : str
        Which test it is, such as "Sargan".
    statistic : float
        Chi-squared for overidentification, and F for endogeneity.
    p : float
        Its p value.
    df : int
        The count of restrictions.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "z": [1, 2, 3, 4, 5, 6]}
    >>> fastreg.ols("y ~ 1 | x ~ z", data).summary().endogeneity.df
    1
    """

    name: str
    statistic: float
    p: float
    df: int

    def __repr__(self) -> str:
        return f"{self.name} {self.statistic:.4g}, p {self.p:.3g}"


class InstrumentChecks(NamedTuple):
    first_stage_f: Floats
    cragg_donald: float
    overidentification: InstrumentTest | None
    endogeneity: InstrumentTest | None
    notes: list[str]  # They say why a test could not be made.
