"""Every way to compute a coefficient or a standard error, and how to send small data along it.

docs/accuracy.md lists the same routes.
"""

import warnings
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

import fastreg


class Route(NamedTuple):
    witness: str  # A function that only this route calls, by where it is looked up.
    thresholds: dict = {}  # noqa: RUF012


NOT_SMALL = {"_base.thresholds.FREE_PRECISION": 0, "_base.thresholds.QUICK_PRECISION": 0}
SINGLE = NOT_SMALL | {
    "_base.thresholds.SINGLE_FEATURES": 0,
    "_base.thresholds.SINGLE_FEATURES_PER_TARGET": 0,
}
WIDE = {"_estimators.solving.MAX_FEATURES": 0}
NO_MATRIX = {**WIDE, "_base.thresholds.MAX_SPARSE_DUAL": 0}

ROUTES = {
    "small": Route("_estimators.linear.PackedSolution"),
    "float64 sums": Route("_moments.refining.has_rough_residuals", NOT_SMALL),
    "refined": Route("_moments.refining.restored", NOT_SMALL),
    "whitened": Route(
        "_moments.refining.whitened", {**NOT_SMALL, "_base.thresholds.FEW_SWEPT_COLUMNS": 0}
    ),
    "float32 sums": Route("_moments.summing.read_singles", SINGLE),
    "precise sums": Route("_moments.summing.read_sums", {"_base.thresholds.FREE_PRECISION": 0}),
    "pivoted": Route(
        "_solvers.direct.normal._solve_carefully",
        {
            f"_backends.native.Native.{name}": lambda *_, **__: None
            for name in ("solve", "fit_small")
        },
    ),
    "sparse sums": Route("_moments.passes.sum_sparse"),
    "sums by level": Route("_models.plain.sum_coded", {"_base.thresholds.MAX_WRITTEN_OUT": 0}),
    "wide": Route("_solvers.direct.wide.solve_wide", {"_base.thresholds.CHEAP_FEATURES": 0}),
    "precise wide": Route(
        "_solvers.direct.wide_precise.solve_wide_precisely",
        {"_base.thresholds.CHEAP_FEATURES": 0},
    ),
    "conjugate gradients": Route("_solvers.iterative.conjugate.conjugate_gradients", NO_MATRIX),
    "active set": Route("_estimators.solving.solve_elastic"),
    "working set": Route("_solvers.penalised.working_set.solve_elastic", WIDE),
    "proximal steps": Route(
        "_solvers.penalised.working_set.solve_proximally",
        {**WIDE, "_base.thresholds.MAX_ACTIVE": -1},
    ),
    "descent": Route("_estimators.gradient_descent.Descent"),
    "groups": Route("_groups.by_group.fit_each_group"),
    "streamed groups": Route("_groups.by_group.merge_groups"),
    "windows": Route("_groups.rolling.run_in_range"),
    "projections": Route("_groups.targets.project"),
    "shared sums": Route("_models.sharing._own_sums", NOT_SMALL),
    "effects with slopes": Route("_models.estimate.sloped_effects"),
    "jackknife": Route("_inference.system.jackknife_errors"),
    "effects": Route("_effects.within.read_totals"),
    "effects by difference": Route("_effects.difference.if_precise_enough", NOT_SMALL),
    "small effects": Route("_effects.border.Border"),
    "effects on a core": Route(
        "_effects.absorbing.core_of",
        {"_base.thresholds.BORDER_LEVELS": 0, "_base.thresholds.PAIRS_PER_LEVEL": 1000},
    ),
    "effects with a factor": Route(
        "_effects.iteration._is_slow",
        {
            "_base.thresholds.FEW_LEVELS": 0,
            "_base.thresholds.BORDER_LEVELS": 0,
            "_base.thresholds.PAIRS_PER_LEVEL": 0,
            "_effects.iteration._is_slow": lambda *_: True,
        },
    ),
    "precise effects": Route("_effects.within.read_precise_totals"),
    "two stages": Route("_models.estimate.two_stage"),
    "classical errors": Route("_inference.system.errors_of"),
    "float64 sandwich": Route("_inference.sandwich._in_float64"),
    "precise sandwich": Route(
        "_inference.sandwich._precisely", {"_inference.sandwich.MAX_FLOAT_INFLATION": 0}
    ),
    "Wald test": Route("_report.summary.wald_test"),
}


def _place(name):
    module, _, attribute = name.rpartition(".")
    return resolve_name(f"fastreg.{module}"), attribute


@contextmanager
def taking(name):
    """Lower a route's thresholds, and require that something in the block takes it."""
    witness, thresholds = ROUTES[name]
    with ExitStack() as stack:
        for threshold, value in thresholds.items():
            stack.enter_context(mock.patch.object(*_place(threshold), value))
        spy = mock.Mock(wraps=getattr(*_place(witness)))
        stack.enter_context(mock.patch.object(*_place(witness), spy))
        yield
    assert spy.called, f"no example took the route {name!r}"


def unless_flagged(call):
    """Return the result of a call, or None if it warns that it is not sure."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    kinds = {each.category for each in caught}
    assert kinds <= {fastreg.AccuracyWarning, fastreg.ConvergenceWarning, fastreg.RankWarning}
    return None if kinds else result
