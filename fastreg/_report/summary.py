"""The regression table, for a terminal, a notebook or JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping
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
from fastreg._inference.satterthwaite import Satterthwaite
from fastreg._inference.wald import Correlation, correlation_of, wald_test
from fastreg._report.determined import Underlying
from fastreg._report.records import Contrast, WaldTest
from fastreg._report.summary_text import summary_table
from fastreg._report.term_columns import TermColumns, find_term
from fastreg._report.vocabulary import Vocabulary
from fastreg._storage.migrate import covariance_in
from fastreg._storage.state import Stored


def json_ready(value: Any) -> Any:
    if isinstance(value, InstrumentTest | Contrast):
        return {name: json_ready(item) for name, item in value._asdict().items()}
    if isinstance(value, np.ndarray | list):
        return [json_ready(item) for item in value]
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _restrictions(R: Any, q: Any, vocabulary: Vocabulary) -> tuple[Floats, Floats]:
    names = vocabulary.names
    if isinstance(R, str):
        if q is not None:
            raise TypeError("q goes with a matrix R; an equation has its own right side")
        R, q = vocabulary.restrictions(R)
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

    It comes from a model's `summary`, and prints as a table. ``summary["price"]`` is that term's
    `Contrast`, and with `sunab` so is ``summary["ATT"]``.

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
    _df: int | Array | None = None  # of the tests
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
    _freedom: tuple[Floats, ...] | None = None  # a Satterthwaite, as a plain tuple
    # Each has a name, the factor of each coefficient, and whether it rests on one cluster.
    _averages: tuple[tuple[str, Floats, bool], ...] = ()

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

    @property
    def _satterthwaite(self) -> Satterthwaite | None:
        return None if self._freedom is None else Satterthwaite(*self._freedom)

    @property
    def _vocabulary(self) -> Vocabulary:
        """The levels that have no column are among its names, and are zero."""
        baselines = [
            term.name_at(level)
            for term in self._whole_terms()
            for level, column in term.levels
            if column is None
        ]
        zeros = dict.fromkeys(baselines, np.zeros(len(self.names)))
        return Vocabulary(self.names, zeros | {name: row for name, row, _ in self._averages})

    def _rests_on_one(self, R: Floats) -> Array:
        found = self._behind.rests_on_one(R)
        for _, row, is_lone in self._averages:
            found[((R != 0) == (row != 0)).all(axis=1)] = is_lone
        return found

    def _freedom_of(self, R: Floats) -> Any:
        """Return the least freedom that any of these combinations has."""
        return float(own.of(R).min()) if (own := self._satterthwaite) else self.df_test

    def _require_errors(self, R: Floats) -> None:
        behind = self._behind
        for row in R[~behind.determines(R) | self._rests_on_one(R)]:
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
    def df_test(self) -> Any:
        """The degrees of freedom of the t tests. With CR2 it is an array, with each term's own."""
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
        R, q = _restrictions(R, q, self._vocabulary)
        self._require_errors(R)
        coef, spread, _, _ = self._behind
        used = np.flatnonzero(R.any(axis=0))
        correlation = self._correlation_of(used)
        f, count, error = wald_test(
            R[:, used], q, coef[used], spread[used], correlation, select_backend()
        )
        df = self._freedom_of(R)
        if math.isnan(f):
            cause = "some combination of them has no variance"
            if not self._freedom and count > df:
                cause = f"the clusters or periods can test at most {df:,}"
            warn(f"these {count:,} restrictions have no joint test: {cause}", RankWarning)
        if error > STATISTICS_PROMISE:
            warn(
                f"this test's F may have only {correct_digits(error)} correct digits, "
                "since its terms nearly cancel; fit a model in which the combination is a term",
                AccuracyWarning,
            )
        return WaldTest(f, float(special.fdtrc(count, df, f)), count, df)

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self._vocabulary.combinations

    def __getitem__(self, name: str) -> Contrast:
        if not isinstance(name, str):
            raise TypeError(f"a summary takes a term's name, not {name!r:.60}; see to_frame")
        row = self._vocabulary.row_of(name)
        if not row.any():
            return Contrast(0.0, 0.0, math.nan, math.nan, 0.0, 0.0)
        if np.count_nonzero(row) == 1:
            columns = self.coef, self.std_error, self.t, self.p, self.ci_low, self.ci_high
            return Contrast(*(float(each[row.argmax()]) for each in columns))
        is_determined = self._behind.determines(row[None])[0]
        if not is_determined or np.isnan(self._behind.spread[row != 0]).any():
            coef = row[row != 0] @ self.coef[row != 0]
            return Contrast(float(coef), *[math.nan] * 5)
        return self._contrast(row, 0)

    def estimate(self, combination: str | Mapping[str, float]) -> Contrast:
        """Estimate a function of the coefficients. Unless it is linear, that is the delta method.

        Parameters
        ----------
        combination : str or dict
            Such as "(a + b)/2 - c", "treat / intercept" or "exp(b) - 1", with the terms' names as
            they are printed; or the weight of each of some terms.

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
        vocabulary = self._vocabulary
        if isinstance(combination, Mapping):
            return self._contrast(vocabulary.weighted(combination), 0)
        if not isinstance(combination, str):
            raise TypeError(
                f"combination must be text, such as 'a - b', or a dict, not {combination!r:.60}"
            )
        coef = self._behind.coef
        value, row, is_linear = vocabulary.tangent(combination, coef)
        assert row is not None
        if not np.isfinite(np.append(row, value)).all():
            raise ValueError(f"{combination!r} has no finite value and slope at the coefficients")
        if is_linear:
            return self._contrast(row, vocabulary.tangent(combination, 0 * coef).value)
        return self._contrast(row, 0, value)

    def _contrast(self, row: Floats, constant: float, value: float | None = None) -> Contrast:
        """Return that of row·θ + constant, or of a function with this value and that gradient."""
        from scipy import special

        behind = self._behind
        if not row.any():
            raise ValueError("this depends on no coefficient; a reference level is zero")
        if not behind.determines(row[None])[0]:
            self._require_errors(row[None])
        used = np.flatnonzero(row)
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
        linear = (Twofold.of(behind.coef[used]) * row[used]).sum().hi + constant
        coef = linear if value is None else value
        std_error = size * np.sqrt(np.maximum(variance, 0))
        if self._rests_on_one(row[None])[0]:
            std_error = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            t = coef / std_error
        df = self._freedom_of(row[None])
        margin = critical_t(df, self._level) * std_error
        p = 2 * special.stdtr(df, -abs(t))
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
        values |= {name: self[name] for name, _, _ in self._averages}
        return {name: json_ready(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        return summary_table(self).text()

    def _repr_html_(self) -> str:
        return summary_table(self).html()
