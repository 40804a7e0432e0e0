"""The regression table, for a terminal, a notebook or JSON."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._backends.sums import STATISTICS_PROMISE
from fastreg._base.text import correct_digits, list_names, matching
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._inference.intervals import critical_t
from fastreg._inference.outcomes import InstrumentTest
from fastreg._inference.restrictions import parse_combination, parse_restrictions
from fastreg._inference.wald import Correlation, correlation_of, wald_test
from fastreg._report.determined import Underlying
from fastreg._report.records import Contrast, WaldTest
from fastreg._report.summary_text import summary_table
from fastreg._report.term_columns import TermColumns, find_term
from fastreg._storage.migrate import covariance_in
from fastreg._storage.state import Stored


def json_ready(value: Any) -> Any:
    if isinstance(value, InstrumentTest):
        return {name: json_ready(item) for name, item in value._asdict().items()}
    if isinstance(value, np.ndarray | list):
        return [json_ready(item) for item in value]
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _restrictions(R: Any, q: Any, names: list[str], baselines: list[str]) -> tuple[Floats, Floats]:
    if isinstance(R, str):
        if q is not None:
            raise TypeError("q goes with a matrix R; an equation has its own right side")
        R, q = parse_restrictions(R, names, baselines)
    R = np.atleast_2d(np.asarray(R, float))
    q = np.asarray(0 if q is None else q, float).ravel()
    if R.ndim > 2 or R.shape[1] != len(names) or len(q) not in (1, len(R)):
        raise ValueError(
            f"R must have a column for each of the {len(names)} terms, and q a value for each row"
        )
    if not (np.isfinite(R).all() and np.isfinite(q).all()):
        raise ValueError("R and q must be finite")
    return R, np.broadcast_to(q, len(R))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary(Stored):
    """Coefficients with their errors, and the statistics of the fit.

    It comes from a model's `summary`, and prints as a table.

    Attributes
    ----------
    names : list of str
        The terms, in the order of the arrays.
    coef, std_error, t, p, ci_low, ci_high : ndarray
        Each coefficient, with its error, test and interval.
    r2, adj_r2 : float
        R², plain and adjusted. They are about zero if the model has no constant.
    within_r2 : float or None
        R² of what the effects leave.
    f, f_p : float
        The test that every slope is zero.
    residual_sd : float
        The residuals' standard deviation, for a weight of 1.
    n_obs, df_residual : int
        The fitted rows, and those less the count of coefficients.
    condition_number : float
        That of the design, as it was given.
    n_clusters : ndarray or None
        The count of clusters in each way.
    first_stage_f : ndarray or None
        For each endogenous term, the F of the excluded instruments.
    cragg_donald : float or None
        The joint test of weak instruments. Under 10 they are weak.
    overidentification, endogeneity : InstrumentTest or None
        Sargan's test or Hansen's, and the test that instruments were needed.

    Examples
    --------
    >>> summary = fastreg.fit([0, 1, 2, 3], [1, 2, 2, 4]).summary()
    >>> summary.names, summary.coef.round(2).tolist()
    (['intercept', 'x0'], [0.9, 0.9])
    """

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
    _factored: tuple[Floats, Floats] | None = None  # a Correlation, as plain arrays
    cragg_donald: float | None = None
    overidentification: InstrumentTest | None = None
    endogeneity: InstrumentTest | None = None
    _is_weighted: bool = False
    _cluster_names: tuple[str, ...] = ()
    # The rows' weight, and the response's mean and spread. They tell other rows apart.
    _response: tuple[float, ...] = ()
    # These come from a formula. The terms are plain tuples, so that no pickle names their class.
    _terms: tuple[tuple[Any, ...], ...] = ()
    _keys: tuple[str, ...] = ()
    _spans: tuple[Any, ...] = ()  # Those of the terms, and then of the effects.
    _underlying: tuple[Any, ...] | None = None  # an Underlying, as a plain tuple
    _step: str = ""  # in time
    _n_dropped: int = 0
    _log_weights: float = 0.0  # Σ log w, or NaN if that was not stored

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_covariance": covariance_in(state["_title"]), **state})

    def _required_correlation(self) -> Floats:
        if self._correlation is None:
            raise ValueError("this summary was stored without its covariance; call summary() again")
        return self._correlation

    @property
    def vcov(self) -> Floats:
        """The covariance of the coefficients, in the order of `names`."""
        behind = self._behind
        spread = np.where(behind.null.any(axis=0), np.nan, behind.spread)
        return self._required_correlation() * spread * spread[:, None]

    @property
    def _behind(self) -> Underlying:
        if self._underlying is not None:
            return Underlying(*self._underlying)
        return Underlying(self.coef, self.std_error, np.zeros((0, len(self.coef))), ())

    def _baselines(self) -> list[str]:
        """Return the names of the levels that have no column, whose coefficients are zero."""
        return [
            ":".join(f"{name}={level}" if name == term.category else name for name in term.factors)
            for term in self._whole_terms()
            for level, column in term.levels
            if column is None
        ]

    def _require_errors(self, R: Floats) -> None:
        behind = self._behind
        for row in R[~behind.determines(R) | behind.rests_on_one(R)]:
            name = self.names[np.flatnonzero((row != 0) & np.isnan(self.std_error))[0]]
            cause = (
                "rests on one cluster or row"
                if behind.determines(row[None])
                else "is not determined"
            )
            raise ValueError(
                f"{name!r} has no standard error, so it has no test, and this combination {cause}"
            )

    @property
    def df_test(self) -> int:
        """The degrees of freedom of the t tests, which clusters and periods make fewer."""
        return self.df_residual if self._df is None else self._df

    @property
    def log_likelihood(self) -> float | None:
        """As in R's lm, with ½Σ log w for the weights. It is None with instruments."""
        if self.first_stage_f is not None or math.isnan(self.residual_sd + self._log_weights):
            return None
        if not self.residual_sd:
            return math.inf
        log_variance = 2 * math.log(self.residual_sd) + math.log(self.df_residual / self.n_obs)
        return (self._log_weights - self.n_obs * (math.log(2 * math.pi) + 1 + log_variance)) / 2

    def _criterion(self, penalty: float) -> float | None:
        if (log_likelihood := self.log_likelihood) is None:
            return None
        return penalty * (self.n_obs - self.df_residual + 1) - 2 * log_likelihood

    @property
    def aic(self) -> float | None:
        """Akaike's criterion, which counts the variance as a parameter."""
        return self._criterion(2)

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion, which counts the variance as a parameter."""
        return self._criterion(math.log(self.n_obs))

    def _whole_terms(self) -> list[TermColumns]:
        """Return a formula's terms, or else a term for each column but the intercept."""
        if self._terms:
            return [TermColumns(*each) for each in self._terms]
        columns = [(j, name) for j, name in enumerate(self.names) if j or name != "intercept"]
        return [TermColumns((name,), (j,)) for j, name in columns]

    def _correlation_of(self, used: Array) -> Correlation:
        if not len(used):
            raise ValueError("a restriction names no term")
        if len(unknown := used[np.isnan(self._behind.spread[used])]):
            raise ValueError(f"{self.names[unknown[0]]!r} has no standard error, so it has no test")
        factored = None if self._factored is None else Correlation(*self._factored)
        return correlation_of(self._required_correlation(), factored, used)

    def _tested_columns(self, R: Any, like: str | None) -> list[int] | None:
        """Return the columns that a pattern or a term's name stands for."""
        if (R is None) == (like is None):
            raise TypeError("test takes either restrictions or like=")
        if like is not None:
            if not (columns := matching(self.names, [like], "like")):
                raise ValueError(f"no name has {like!r} in it; there are {list_names(self.names)}")
            return columns
        if (
            isinstance(R, str)
            and R not in self.names
            and (term := find_term(self._whole_terms(), R))
        ):
            return list(term.columns)
        return None

    def to_frame(self) -> Any:
        """Return the coefficients and their tests as a table.

        Returns
        -------
        pandas.DataFrame
            It is indexed by term.

        Examples
        --------
        >>> summary = fastreg.fit([0, 1, 2, 3], [1, 3, 4, 8]).summary()
        >>> summary.to_frame().index.tolist()
        ['intercept', 'x0']
        """
        import pandas as pd

        names = "coef", "std_error", "t", "p", "ci_low", "ci_high"
        index = pd.Index(self.names, name="term")
        return pd.DataFrame({name: getattr(self, name) for name in names}, index)

    def test(self, R: Any = None, q: Any = None, *, like: str | None = None) -> WaldTest:
        """Test linear restrictions, under the summary's own covariance.

        Parameters
        ----------
        R : str or array of shape (restrictions, terms), optional
            Equations such as "a = 0, b = 2*c"; the name of a term, to test all of its columns; or
            the matrix of Rθ = q.
        q : array, optional
            The right side for a matrix, which is zero by default.
        like : str, optional
            A regular expression. The names in which it is found are tested to be zero.

        Returns
        -------
        WaldTest
            If the restrictions' covariance is singular, F is NaN and a `RankWarning` says so.

        Examples
        --------
        >>> summary = fastreg.fit([0, 1, 2, 3], [1, 2, 2, 4]).summary()
        >>> round(summary.test("x0 = 1").p, 3)
        0.742
        """
        from scipy import special

        if isinstance(R, list | tuple) and R and all(isinstance(each, str) for each in R):
            R = ", ".join(R)
        if (columns := self._tested_columns(R, like)) is not None:
            if q is not None:
                raise TypeError("q goes with a matrix R")
            R = np.zeros((len(columns), len(self.names)))
            R[range(len(columns)), columns] = 1
        R, q = _restrictions(R, q, self.names, self._baselines())
        self._require_errors(R)
        coef, spread, _, _ = self._behind
        used = np.flatnonzero(R.any(axis=0))
        correlation = self._correlation_of(used)
        f, count, error = wald_test(
            R[:, used], q, coef[used], spread[used], correlation, select_backend()
        )
        if math.isnan(f):
            cause = "some combination of them has no variance"
            if count > self.df_test:
                cause = f"the clusters or periods can test at most {self.df_test:,}"
            warn(f"these {count:,} restrictions have no joint test: {cause}", RankWarning)
        if error > STATISTICS_PROMISE:
            warn(
                f"this test's F may have only {correct_digits(error)} correct digits, "
                "since its terms nearly cancel; fit a model in which the combination is a term",
                AccuracyWarning,
            )
        return WaldTest(f, float(special.fdtrc(count, self.df_test, f)), count, self.df_test)

    def estimate(self, combination: str) -> Contrast:
        """Estimate a linear combination of the coefficients.

        Parameters
        ----------
        combination : str
            Such as "(a + b)/2 - c", with the terms' names as they are printed.

        Returns
        -------
        Contrast
            Its value, error, test and interval.

        Examples
        --------
        >>> summary = fastreg.fit([0, 1, 2, 3], [1, 2, 2, 4]).summary()
        >>> round(summary.estimate("intercept + 10*x0").coef, 6)
        9.9
        """
        from scipy import special

        if not isinstance(combination, str):
            raise TypeError(f"combination must be text, such as 'a - b', not {combination!r:.60}")
        row = parse_combination(combination, self.names, self._baselines())
        behind = self._behind
        if not behind.determines(row[None, :-1])[0]:
            self._require_errors(row[None, :-1])
        used = np.flatnonzero(row[:-1])
        transform, middle = self._correlation_of(used)
        scaled = row[used] * behind.spread[used]
        size = abs(scaled).max() or 1.0
        own = scaled / size @ transform
        variance = own @ middle @ own
        rounding = EPSILON * (abs(own).sum() * (abs(scaled / size) @ abs(transform)).sum())
        if rounding > STATISTICS_PROMISE * variance:
            warn(
                "this standard error has few correct digits, since its terms nearly cancel; fit a "
                "model in which the combination is a term",
                AccuracyWarning,
            )
        coef = (Twofold.of(behind.coef[used]) * row[used]).sum().hi + row[-1]
        std_error = size * np.sqrt(np.maximum(variance, 0))
        if behind.rests_on_one(row[None, :-1])[0]:
            std_error = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            t = coef / std_error
        margin = critical_t(self.df_test, self._level) * std_error
        p = 2 * special.stdtr(self.df_test, -abs(t))
        return Contrast(*map(float, (coef, std_error, t, p, coef - margin, coef + margin)))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are not None, ready for JSON.

        Returns
        -------
        dict
            It has plain lists and numbers, with None for NaN and infinity.

        Examples
        --------
        >>> summary = fastreg.fit([0, 1, 2, 3], [1, 3, 4, 8]).summary()
        >>> summary.to_dict()["n_obs"]
        4
        """
        public = [field.name for field in fields(self) if not field.name.startswith("_")]
        public += ["df_test", "log_likelihood", "aic", "bic"]
        values = {name: getattr(self, name) for name in public}
        return {name: json_ready(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        return summary_table(self).text()

    def _repr_html_(self) -> str:
        return summary_table(self).html()
