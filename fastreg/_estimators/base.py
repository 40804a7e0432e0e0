"""What every fitted linear model can do: predict, score and be stored."""

from __future__ import annotations

import os
from _thread import allocate_lock
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._backends.sums import Sums
from fastreg._backends.threads import thread_count
from fastreg._base import options
from fastreg._base.types import Array, Floats
from fastreg._estimators.conventions import SklearnConventions
from fastreg._estimators.moments import read_moments, unpack
from fastreg._estimators.saved_sums import (
    SCHEMA,
    check_attributes,
    restore_coefficients,
    restore_sums,
    sums_state,
)
from fastreg._estimators.solution import Attributes, Solution, theta_of
from fastreg._exceptions import NotFittedError, sklearn_class
from fastreg._inputs.opening import to_feature_source, to_source
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.predictions import NO_WEIGHT, Predictor, predictions
from fastreg._solvers.r_squared import r2_from_rows, r2_from_sums
from fastreg._storage.codec import MAPPING, array
from fastreg._storage.state import State, Stored, current, stamped

# Held only while an estimator's state is swapped, so one serves them all and none is pickled.
_swapping = allocate_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_swapping.acquire,
        after_in_parent=_swapping.release,
        after_in_child=_swapping.release,
    )


def require_weight(sums: Sums) -> Sums:
    if not sums.n_rows:
        raise ValueError(NO_WEIGHT)
    return sums


def _predict_part(predictor: Predictor, schema: Schema, backend: Backend, rows: Rows) -> Any:
    return shaped_like_y(predictions(rows, predictor, backend), schema, rows)


def shaped_like_y(values: Floats, schema: Schema, rows: Rows) -> Any:
    values = values[:, 0] if schema.flat_target else values
    return values if rows.X.ndim else values[0]


class Owner(NamedTuple):
    """The table's model that an estimator is a view of."""

    summary: Callable[..., Any]
    has_effects: bool
    has_own_errors: bool


class Estimator(SklearnConventions, Stored):
    # The fitted attributes that a solve gives.
    _solved: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")
    _fit: Solution | None = None
    _owner: Owner | None = None

    fit_intercept: bool
    n_jobs: int | None
    backend: str
    coef_: Floats
    intercept_: Any
    n_features_in_: int
    feature_names_in_: Array

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. X must be 2-D, and may also be a Dask collection.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,) or (rows, targets)
            The target.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which may be zero but not negative.

        Returns
        -------
        self
            The estimator. A call that fails leaves it as it was.

        Examples
        --------
        >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
        >>> fastreg.LinearRegression().fit(X, y).theta_.round(6).tolist()
        [1.0, 2.0, 1.0]
        """
        source = to_source(X, y, sample_weight)
        source.require_matrix()
        self._fit_source(source)
        return self

    def _fit_source(self, source: NumberedSource) -> None:
        raise NotImplementedError

    def _backend(self) -> Backend:
        return select_backend(self.backend, self.n_jobs)

    def _refuse_if_owned(self) -> None:
        if self._owner:
            raise ValueError(
                "this estimator is a view of a TableModel, so it cannot take more rows; fit the "
                "model again, or fit a new estimator"
            )

    def _refuse_without_effects(self) -> None:
        if self._owner and self._owner.has_effects:
            raise ValueError(
                "this estimator is a view of a TableModel with effects or cohorts, which it would "
                "leave out; use the model's own methods"
            )

    def _commit(self, fit: Solution) -> None:
        self._refuse_if_owned()
        with _swapping:
            self._swap(fit)

    def _commit_unless_changed(self, old: Solution | None, new: Solution) -> bool:
        """Returns False if another thread has replaced `old` in the meantime."""
        with _swapping:
            if unchanged := self._fit is old:
                self._swap(new)
        return unchanged

    def _swap(self, fit: Solution) -> None:
        """Replace the whole fit in one step, so that no interruption can leave half of it."""
        state = self.__dict__.copy()
        if self._fit is not None:
            for name in (*self._solved, "feature_names_in_"):
                state.pop(name, None)
        state.update(fit.attributes)
        state["_fit"] = fit
        state["n_features_in_"] = fit.schema.features
        labels = fit.schema.labels
        if labels and all(isinstance(label, str) for label in labels):
            state["feature_names_in_"] = np.array(labels, object)
        self.__dict__ = state

    def _fitted(self) -> Solution:
        if self._fit is None:
            raise sklearn_class("NotFittedError", NotFittedError)(
                f"This {type(self).__name__} instance is not fitted yet; call 'fit' first"
            )
        return self._fit

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _solved_state(self) -> Attributes:
        """Return a fit and its attributes that belong together, whatever other threads do."""
        self._fitted()
        return vars(self)

    def _solution(self) -> Solution:
        """Return the record, with the attributes as they now are. A caller may have set them."""
        state = self._solved_state()
        own = {name: state[name] for name in self._solved if name in state}
        return state["_fit"].replaced(attributes=own)

    @classmethod
    def _holding(cls, solution: Solution) -> Self:
        model = cls(**solution.options)
        model._commit(solution.without_sums() if solution.is_transformed else solution)
        return model

    def _full_theta(self) -> Floats:
        state = self._solved_state()
        return theta_of(state, state["_fit"].schema)

    def _predictor(self) -> Predictor:
        self._refuse_without_effects()
        state = self._solved_state()
        return Predictor.through(state["_fit"].far_mean, theta_of(state, state["_fit"].schema))

    @property
    def theta_(self) -> Floats:
        """θ₀, if it is fitted, and then the slopes."""
        fit = self._fitted()
        theta = self._full_theta()[:, 1 - fit.fit_intercept :]
        return theta[0] if fit.schema.flat_target else theta

    def _like_the_fit(self, source: NumberedSource) -> None:
        """Refuse a 1-D X, or one with no columns, unless the model was fitted to one."""
        fit = self._fit
        if not (fit and (fit.schema.flat_features or not fit.schema.features)):
            source.require_matrix()

    def predict(self, X: Any) -> Any:
        """Predict the target.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.

        Returns
        -------
        ndarray
            It is in float64, and shaped as y was. For a Dask collection it is a lazy Dask
            array.

        Examples
        --------
        >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
        >>> fastreg.LinearRegression().fit(X, y).predict([[10, 0]]).round(6).tolist()
        [21.0]
        """
        self._fitted()
        source = to_feature_source(X)
        self._like_the_fit(source)
        return self._predict(source, source.backend(self.backend, self.n_jobs))

    def _predict(self, source: NumberedSource, backend: Backend) -> Any:
        schema = self._fitted().schema
        schema.check_features(source.columns().X, type(self).__name__)
        per_part = partial(_predict_part, self._predictor(), schema, backend)
        return source.each_row(per_part, () if schema.flat_target else (schema.targets,))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² about the mean of y, as scikit-learn does.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,) or (rows, targets)
            The target.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which may be zero but not negative.

        Returns
        -------
        float
            With several targets it is their mean.

        Examples
        --------
        >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
        >>> round(fastreg.LinearRegression().fit(X, y).score(X, y), 6)
        1.0
        """
        schema = self._fitted().schema
        predictor = self._predictor()
        owner = type(self).__name__
        source = to_source(X, y, sample_weight)
        self._like_the_fit(source)
        if isinstance(source, Rows):
            schema.joined(Schema.of(source), owner)
            return float(r2_from_rows(source, predictor, self._backend()).mean())
        given, sums = unpack(read_moments(source, source.backend(self.backend, self.n_jobs)))
        schema.joined(given, owner)
        return float(r2_from_sums(sums, predictor, self._backend()).mean())

    def save(self, path: str | os.PathLike[str], *, sums: bool = True) -> None:
        """Write the model as JSON, which `load` opens.

        Parameters
        ----------
        path : str or path
            The file. It is replaced whole, or not at all.
        sums : bool, default True
            Without them the file is small, and the model only predicts and scores.

        Examples
        --------
        >>> fastreg.fit([0, 1], [1, 3]).save("model.json")
        """
        from fastreg._storage.json_files import write_state

        state = (
            self._portable_state() if options.flag("sums", sums) else self._bare()._portable_state()
        )
        write_state(state, path)

    def _bare(self) -> Self:
        """Return a copy that holds no sums."""
        bare = object.__new__(type(self))
        vars(bare).update(self._solved_state())
        bare._fit = bare._fitted().without_sums()
        return bare

    def to_sklearn(self) -> Any:
        """Return scikit-learn's fitted estimator of this kind, with the coefficients alone.

        Returns
        -------
        sklearn.linear_model estimator
            It has the options that mean the same there. Descent gives a ``LinearRegression``.

        Examples
        --------
        >>> fastreg.Ridge(2.0).fit([[0], [1], [2]], [1, 3, 5]).to_sklearn()
        Ridge(alpha=2.0)
        """
        from sklearn import linear_model

        self._refuse_without_effects()
        state = self._solved_state()
        kinds = (getattr(linear_model, cls.__name__, None) for cls in type(self).__mro__)
        model = (next(filter(None, kinds), linear_model.LinearRegression))()
        own = state["_fit"].options
        shared = (
            own.keys()
            & model.get_params().keys()
            & {"alpha", "l1_ratio", "fit_intercept", "positive"}
        )
        model.set_params(**{name: own[name] for name in shared})
        names = "coef_", "intercept_", "alpha_", "l1_ratio_", "n_features_in_", "feature_names_in_"
        vars(model).update({name: copy(state[name]) for name in names if name in state})
        return model

    def _portable_state(self) -> State:
        self._fitted()
        if not self._is_own_class():
            raise TypeError(f"load could not rebuild the subclass {type(self).__name__}; pickle it")
        state = self.__getstate__()
        del state["python_attributes"]
        for stored in (state["options"], state["fit"]["options"]):
            for name in self._ignored:  # It may be an object, such as a random generator.
                if not isinstance(stored.get(name), str | int | float):
                    stored.pop(name, None)
        return state

    def __getstate__(self) -> State:
        self._refuse_without_effects()
        state = vars(self).copy()
        state.pop("_owner", None)
        own = self._options()
        rest = {name: value for name, value in state.items() if name not in own}
        fit_state = None
        if fit := state.get("_fit"):
            for derived in ("_fit", "n_features_in_", "feature_names_in_"):
                rest.pop(derived, None)
            fit_state = {
                "options": dict(fit.options),
                "columns": SCHEMA.write(fit.schema),
                "moments": None if fit.reveals_rows else sums_state(fit.sums),
                "mean": fit.far_mean,
                "attributes": {name: rest.pop(name) for name in self._solved if name in rest},
            }
        return stamped(type(self).__name__, options=own, fit=fit_state, python_attributes=rest)

    def _with_defaults(self, stored: State) -> Attributes:
        """Return stored options, with the defaults of any that need not be stored."""
        stored = MAPPING.read(stored, "options")
        own = {name: stored[name] for name in self._parameters() if name in stored}
        defaults = type(self)(**own)._options()
        if unknown := stored.keys() - defaults.keys():
            raise ValueError(f"its options are damaged: {min(unknown)!r} is not one")
        if self._is_own_class() and defaults.keys() - stored.keys() - set(self._ignored):
            raise ValueError("its options are damaged: some are absent")
        return defaults | stored

    def __setstate__(self, state: State) -> None:
        state = current(state)
        vars(self).update(self._with_defaults(state["options"]))
        if (fit := state["fit"]) is not None:
            schema = SCHEMA.read(fit["columns"], "list of columns")
            sums = restore_sums(fit["moments"], schema)
            stored = MAPPING.read(fit["attributes"], "attributes")
            attributes = {name: value for name, value in stored.items() if name in self._solved}
            if attributes or not (sums and hasattr(self, "partial_fit")):
                attributes |= restore_coefficients(attributes, schema)
            restored = Solution(self._with_defaults(fit["options"]), schema, sums)
            restored = restored.replaced(attributes=attributes, is_chunked=sums is not None)
            if fit["mean"] is not None:
                mean = array(2, schema.features + schema.targets).read(fit["mean"], "mean")
                restored = restored.replaced(far_mean=mean)
            self._commit(restored)
        vars(self).update(state.get("python_attributes", {}))

    def _check_options(self) -> None:
        """Refuse any option that is wrong whatever the data."""
        options.flag("fit_intercept", self.fit_intercept)

    def _check_loaded(self) -> None:
        """Refuse a file that holds no fit, or whose options or attributes are damaged."""
        if self._fit is None:
            raise ValueError("it is damaged: it holds no fit")
        for model in (self, type(self)(**self._fit.options)):
            model._check_options()
            options.choice("backend", model.backend, ("auto", "native", "numpy"))
            thread_count(model.n_jobs)
        if "coef_" in vars(self):
            check_attributes(self._solved, vars(self))
