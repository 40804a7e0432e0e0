"""Tests of each term of one model, or of nested models in turn."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from fastreg._backends.sums import PROMISE
from fastreg._base.types import Array, Floats
from fastreg._report.model_lists import rows_of, summary_of
from fastreg._report.records import WaldTest
from fastreg._report.rendering import TitledTable
from fastreg._report.spans import offsets_are_equal, spans_offsets, spans_terms
from fastreg._report.summary import Summary

# Fits of the same rows agree on the response's mean and spread to this share of the spread.
SAME_RESPONSE = 1e-9
# As a share of its terms: what is left of a weight that should cancel.
CANCELLED = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class Anova:
    """What `anova` returns. It prints as a table.

    Attributes
    ----------
    names : list of str
        The terms, or the models.
    df : ndarray
        The count of restrictions in each test.
    f, p : ndarray
        Each F and its p value. A note says why any is NaN, other than the first model's.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "g": list("aabbcc")}
    >>> table = fastreg.anova(fastreg.ols("y ~ x + g", data))
    >>> table.names, table.df.tolist()
    (['x', 'g'], [1, 2])
    """

    names: list[str]
    df: Array
    f: Floats
    p: Floats
    _title: str
    _notes: list[str]

    def _table(self) -> TitledTable:
        rows = [["", "df", "F", "p"]]
        for name, df, f, p in zip(self.names, self.df, self.f, self.p, strict=True):
            cells = ["", ""] if math.isnan(f) else [f"{f:.6g}", f"{p:.3g}"]
            rows.append([name, f"{df:,}" if df else "", *cells])
        return TitledTable(self._title, rows, self._notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _anova_of(names: list[str], tests: list[WaldTest], title: str, notes: list[str]) -> Anova:
    f, p, df, _ = np.array(tests, float).T
    return Anova(names, df.astype(np.int64), f, p, title, notes)


def _freedom_below(summary: Summary) -> str:
    if summary._freedom:
        return "the least freedom of their own restrictions below"
    return f"{summary.df_test:,} degrees of freedom below"


def _type_two_test(summary: Summary, own: list[int], relatives: list[int]) -> WaldTest:
    """Test a term as if the terms that contain it were left out."""
    behind = summary._behind
    R = behind.estimable(own + relatives)
    others = behind.estimable(relatives) if relatives else R[:0]
    if len(R) == len(others):
        raise ValueError("the other terms determine it")
    if len(others):
        used = np.array(own + relatives)
        # Those that add to the relatives' own, less their regression on those.
        left, _, _ = np.linalg.svd(R[:, own] / abs(R[:, own]).max(axis=0).clip(1e-300))
        R = left[:, : len(R) - len(others)].T @ R
        transform, middle = summary._correlation_of(used)
        values, vectors = np.linalg.eigh(middle)
        root = behind.spread[used, None] * transform @ (vectors * np.sqrt(values.clip(0)))
        sizes = np.linalg.norm(others[:, used] @ root, axis=1, keepdims=True).clip(1e-300)
        slopes = np.linalg.lstsq((others[:, used] @ root / sizes).T, (R[:, used] @ root).T)[0].T
        terms = abs(R) + abs(slopes) @ abs(others / sizes)
        R = R - slopes @ (others / sizes)
        R[abs(R) < CANCELLED * terms] = 0
    return summary.test(R)


def _by_term(summary: Summary) -> Anova:
    terms = summary._whole_terms()
    if not terms:
        raise ValueError("this model has no terms to test")
    tests = []
    notes = [f"The F tests have {_freedom_below(summary)}."]
    for term in terms:
        wider = [each for each in terms if set(term.factors) < set(each.factors)]
        relatives = [j for each in wider for j in each.columns]
        test = WaldTest(np.nan, np.nan, len(term.columns), 0)
        try:
            test = _type_two_test(summary, list(term.columns), relatives)
        except ValueError as error:
            notes.append(f"{term.name} is not tested: {error}.")
        else:
            if math.isnan(test.f):
                notes.append(f"{term.name} is not tested: its columns' covariance is singular.")
        tests.append(test)
    title = f"Type II tests, with {summary._covariance or 'classical'} errors"
    return _anova_of([term.name for term in terms], tests, title, notes)


def _require_same_rows(small: Summary, large: Summary) -> None:
    if small.n_obs != large.n_obs:
        raise ValueError(
            f"the models were fitted on different rows, {small.n_obs:,} and {large.n_obs:,}; drop "
            "the rows that either lacks, and fit both again"
        )
    if small._response and large._response:
        weight, mean, spread = small._response
        allowed = SAME_RESPONSE * np.array([weight, spread + 1e-6 * abs(mean), spread])
        if (abs(np.subtract(small._response, large._response)) > allowed).any():
            raise ValueError("the models were fitted on different rows, weights or responses")
    if small.df_residual <= large.df_residual:
        raise ValueError("each model must have more coefficients than the one before it")


def _extra_columns(small: Summary, large: Summary) -> list[int] | None:
    """Return the columns that the large model adds, or None if it lacks some of the small one's."""
    extra = [j for j, row in enumerate(rows_of([small, large])[1][1]) if row >= len(small.names)]
    return extra if len(large.names) - len(extra) == len(small.names) else None


def _require_nesting(small: Summary, large: Summary) -> None:
    if small._spans and large._spans:
        is_nested = spans_terms(small._spans, large._spans, large._centred)
    else:
        own = {name for name, _ in small._effects} <= {name for name, _ in large._effects}
        is_nested = own and _extra_columns(small, large) is not None
    is_nested = is_nested and spans_offsets(small._spans, large._spans, large._centred)
    if not is_nested or (small._centred and not large._centred):
        raise ValueError(
            "the models are not nested: each must have every term, effect and offset of the one "
            "before it, or a basis or the levels of the same column"
        )


def _by_squares(small: Summary, large: Summary, last: Summary) -> WaldTest:
    before, after = (
        each.df_residual * (each.residual_sd / last.residual_sd) ** 2 for each in (small, large)
    )
    if before < after * (1 - PROMISE):
        raise ValueError("the models are not nested: the larger one fits worse")
    count = small.df_residual - large.df_residual
    f = max(before - after, 0) / count
    return WaldTest(f, float(special.fdtrc(count, last.df_residual, f)), count, last.df_residual)


def _nested(models: tuple[Any, ...]) -> Anova:
    summaries = list(map(summary_of, models))
    last = summaries[-1]
    tests = [WaldTest(np.nan, np.nan, 0, 0)]
    notes = [f"Each model is tested against the one above it, with {_freedom_below(last)}."]
    is_classical = all(
        each._covariance == "classical" and each.first_stage_f is None for each in summaries
    )
    for small, large in pairwise(summaries):
        _require_same_rows(small, large)
        if not last.residual_sd > 0:
            raise ValueError("the largest model leaves no residuals, so there is no test")
        if small._covariance != large._covariance:
            raise ValueError(
                f"the models have different errors, {small._covariance} and {large._covariance}; "
                "fit them with the same cov"
            )
        extra = _extra_columns(small, large)
        if is_classical:
            _require_nesting(small, large)
            tests.append(_by_squares(small, large, last))
        elif extra is None or small._effects != large._effects:
            raise ValueError(
                "with robust errors or instruments, each model must have the effects and every "
                "term of the one before it"
            )
        elif not offsets_are_equal(small._spans, large._spans):
            raise ValueError("with robust errors or instruments, the models need the same offset")
        else:
            tests.append(large.test(large._behind.estimable(extra)))
    names = [getattr(model, "formula", None) or f"({k})" for k, model in enumerate(models, 1)]
    title = (
        "Nested F tests" if is_classical else f"Nested Wald tests, with {last._covariance} errors"
    )
    return _anova_of(names, tests, title, notes)


def anova(*models: Any) -> Anova:
    """Test each term of one model, or each of several nested models against the one before it.

    One model gets type II tests: each term is tested beside every term that does not contain it.
    Under robust errors or with instruments, the tests are Wald's with the model's own covariance.

    Parameters
    ----------
    *models : fitted models or their summaries
        Several must have the same rows, and go from the smallest to the largest.

    Returns
    -------
    Anova
        It has a row for each term, or for each model.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "g": list("aabbcc")}
    >>> small, large = fastreg.ols("y ~ x", data), fastreg.ols("y ~ x + g", data)
    >>> fastreg.anova(small, large).df.tolist()
    [0, 2]
    """
    if not models:
        raise TypeError("anova needs a fitted model, or several")
    return _by_term(summary_of(models[0])) if len(models) == 1 else _nested(models)
