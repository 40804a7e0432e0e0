"""From stored state back to an estimator. Only the classes listed here are ever built."""

from typing import Any

from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.elastic_cv import ElasticNetCV, LassoCV
from fastreg._estimators.fits import Fits
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.penalised import ElasticNet, Lasso, Ridge
from fastreg._estimators.ridge_cv import RidgeCV
from fastreg._storage.state import State, check_stamp

KINDS = (
    LinearRegression,
    GradientDescent,
    Ridge,
    RidgeCV,
    Lasso,
    ElasticNet,
    LassoCV,
    ElasticNetCV,
    Fits,
)


def restore(state: State, classes: tuple[type[Any], ...] = KINDS) -> Any:
    check_stamp(state)
    for cls in classes:
        if cls.__name__ == state["kind"]:
            model = object.__new__(cls)
            model.__setstate__(state | {"python_attributes": {}})
            return model
    raise ValueError(f"it holds a {state['kind']!r}, which this fastreg does not know")
