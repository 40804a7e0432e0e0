"""Opening saved models. Only the classes that are listed here are ever built."""

import os
from typing import Any, get_args

from fastreg._estimators.elastic_cv import ElasticNetCV, LassoCV
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.penalised import ElasticNet, Lasso, Ridge
from fastreg._estimators.ridge_cv import RidgeCV
from fastreg._groups.fits import Fits
from fastreg._models.formula_fits import FormulaFits
from fastreg._models.table_model import TableModel
from fastreg._storage.json_files import read_state
from fastreg._storage.state import current, restore

Saved = (
    LinearRegression
    | GradientDescent
    | Ridge
    | RidgeCV
    | Lasso
    | ElasticNet
    | LassoCV
    | ElasticNetCV
    | Fits
    | FormulaFits
    | TableModel
)


def _class_of(kind: Any) -> type[Any]:
    for cls in get_args(Saved):
        if cls.__name__ == kind:
            return cls
    raise ValueError(f"it holds a {kind!r}, which this fastreg does not know")


def load(path: str | os.PathLike[str]) -> Saved:
    """Open a model that `save` wrote, with this release or any earlier one.

    The file is data alone, and loading runs no code from it. A damaged one gives a ValueError.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator, TableModel or Fits
        What was saved.

    Examples
    --------
    >>> fastreg.fit([0, 1], [1, 3]).save("model.json")
    >>> fastreg.load("model.json").theta_.tolist()
    [1.0, 2.0]
    """
    try:
        state = current(read_state(path))
        return restore(state, _class_of(state["kind"]))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: it is damaged ({error!r})") from None
