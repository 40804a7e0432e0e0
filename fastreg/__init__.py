"""Fast linear regression on large data, that is never silently wrong."""

from importlib import import_module
from sys import modules as _modules
from typing import TYPE_CHECKING, Any

from fastreg._base.version import __version__
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.moments import Moments
from fastreg._estimators.penalised import ElasticNet, Lasso, Ridge
from fastreg._estimators.ridge_cv import RidgeCV
from fastreg._exceptions import AccuracyWarning, ConvergenceWarning, DivergenceError, RankWarning
from fastreg._functions import cost, cost_and_gradient, fit, gradient, info, predict, standardize

__all__ = [
    "AccuracyWarning",
    "Anova",
    "Comparison",
    "Contrast",
    "ConvergenceWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "Fits",
    "FormulaError",
    "FormulaFits",
    "GradientDescent",
    "Influence",
    "InstrumentTest",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Moments",
    "NotFittedError",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "Summary",
    "TableModel",
    "WaldTest",
    "WildTest",
    "__version__",
    "anova",
    "compare",
    "cost",
    "cost_and_gradient",
    "fit",
    "fit_candidates",
    "fit_groups",
    "fit_rolling",
    "fit_table",
    "fit_targets",
    "gradient",
    "info",
    "lasso_path",
    "load",
    "ols",
    "ols_groups",
    "ols_many",
    "predict",
    "standardize",
]

# Imported on first use, which keeps `import fastreg` quick.
_HOMES = {
    "ElasticNetCV": "_estimators.elastic_cv",
    "LassoCV": "_estimators.elastic_cv",
    "lasso_path": "_estimators.paths",
    "Fits": "_groups.fits",
    "fit_groups": "_groups.by_group",
    "fit_rolling": "_groups.rolling",
    "Summary": "_report.summary",
    "load": "_loading",
    "TableModel": "_models.table_model",
    "Comparison": "_report.paper_table",
    "compare": "_report.comparison",
    "fit_table": "_models.fitting",
    "ols": "_models.fitting",
    "NotFittedError": "_exceptions",
    "FormulaError": "_formula.tokens",
    "Influence": "_inference.influence",
    "InstrumentTest": "_inference.outcomes",
    "WildTest": "_report.records",
    "Contrast": "_report.records",
    "WaldTest": "_report.records",
    "Anova": "_report.variance_analysis",
    "anova": "_report.variance_analysis",
    "ols_many": "_models.many",
    "ols_groups": "_models.grouped_formula",
    "fit_candidates": "_groups.candidates",
    "fit_targets": "_groups.targets",
    "FormulaFits": "_models.formula_fits",
}

if TYPE_CHECKING:
    from fastreg import plot as plot
    from fastreg._estimators.elastic_cv import ElasticNetCV, LassoCV
    from fastreg._estimators.paths import lasso_path
    from fastreg._exceptions import NotFittedError
    from fastreg._formula.tokens import FormulaError
    from fastreg._groups.by_group import fit_groups
    from fastreg._groups.candidates import fit_candidates
    from fastreg._groups.fits import Fits
    from fastreg._groups.rolling import fit_rolling
    from fastreg._groups.targets import fit_targets
    from fastreg._inference.influence import Influence
    from fastreg._inference.outcomes import InstrumentTest
    from fastreg._loading import load
    from fastreg._models.fitting import fit_table, ols
    from fastreg._models.formula_fits import FormulaFits
    from fastreg._models.grouped_formula import ols_groups
    from fastreg._models.many import ols_many
    from fastreg._models.table_model import TableModel
    from fastreg._report.comparison import compare
    from fastreg._report.paper_table import Comparison
    from fastreg._report.records import Contrast, WaldTest, WildTest
    from fastreg._report.summary import Summary
    from fastreg._report.variance_analysis import Anova, anova
else:

    def __getattr__(name: str) -> Any:
        if name == "plot":
            return import_module("fastreg.plot")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
        return getattr(import_module(f"fastreg.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


# Stored pickles name fit_table by this path.
_modules["fastreg.tables"] = _modules["fastreg.tables._fitting"] = _modules[__name__]
