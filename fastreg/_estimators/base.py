"""What every fitted linear model can do: predict, score and be stored."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fastreg import _state
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._estimators.conventions import Conventions
from fastreg._exceptions import NotFittedError, sklearn_class
from fastreg._inputs.checks import is_dask, to_features, to_rows
from fastreg._inputs.schema import Schema
from fastreg._moments import Chunk, Moments, read_any
from fastreg._solvers.measured import Measured
from fastreg._solvers.residuals import NO_WEIGHT, predictions
from fastreg._solvers.rows import Rows
from fastreg._solvers.scores import score_moments, score_rows
from fastreg._types import Array, Floats

if TYPE_CHECKING:
    from fastreg._solvers.inference import Inference

Attributes = dict[str, Any]


class Fit:
    """What a fit leaves besides its public attributes. `options` are those it was made with."""

    def __init__(self, options: dict[str, Any], schema: Schema, measured: Measured | None) -> None:
        self.options, self.schema, self.measured = options, schema, measured
        self.inference: Inference | None = None


def coefficients(theta: Floats, schema: Schema) -> Attributes:
    if schema.flat_target:
        return {"coef_": theta[0, 1:], "intercept_": float(theta[0, 0])}
    return {"coef_": theta[:, 1:], "intercept_": theta[:, 0]}


def require_rows(chunk: Chunk) -> tuple[Schema, Measured]:
    if chunk is None:
        raise ValueError("there are no rows to fit, or their sample_weight is zero throughout")
    return chunk


def require_weight(measured: Measured) -> Measured:
    if not measured.sums.n_rows:
        raise ValueError(NO_WEIGHT)
    return measured


def chunk_of(moments: Moments) -> tuple[Schema, Measured]:
    if not isinstance(moments, Moments):
        raise TypeError(f"moments must be a fastreg.Moments, not a {type(moments).__name__}")
    return require_rows(moments._chunk)


class Estimator(Conventions):
    # The fitted attributes that a solve gives.
    _solved: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")
    _fit: Fit | None = None

    fit_intercept: bool
    n_jobs: int | None
    backend: str
    coef_: Floats
    intercept_: Any
    n_features_in_: int
    feature_names_in_: Array

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. X is a 2-D array, a data frame or a Dask collection; it is not copied."""
        self._fit_rows(X, y, sample_weight, allow_flat=False)
        return self

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any, allow_flat: bool) -> None:
        raise NotImplementedError

    def _backend(self) -> Backend:
        return select_backend(self.backend, self.n_jobs)

    def _commit(self, fit: Fit, attributes: Attributes) -> None:
        """Replace the whole fit in one step, so that no interruption can leave half of it."""
        state = vars(self).copy()
        if self._fit is not None:
            for name in (*self._solved, "feature_names_in_"):
                state.pop(name, None)
        state.update(attributes, _fit=fit, n_features_in_=fit.schema.features)
        labels = fit.schema.labels
        if labels and all(isinstance(label, str) for label in labels):
            state["feature_names_in_"] = np.array(labels, object)
        self.__dict__ = state

    def _fitted(self) -> Fit:
        if self._fit is None:
            raise sklearn_class("NotFittedError", NotFittedError)(
                f"This {type(self).__name__} instance is not fitted yet; call 'fit' first"
            )
        return self._fit

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _full_theta(self) -> Floats:
        schema = self._fitted().schema
        theta = np.empty((schema.targets, schema.features + 1))
        theta[:, 0], theta[:, 1:] = self.intercept_, self.coef_
        return theta

    @property
    def theta_(self) -> Floats:
        """θ₀, if it is fitted, and then the slopes."""
        fit = self._fitted()
        theta = self._full_theta()[:, 1 - bool(fit.options["fit_intercept"]) :]
        return theta[0] if fit.schema.flat_target else theta

    def _feature_rows(self, X: Any, allow_flat: bool = False, allow_empty: bool = False) -> Rows:
        schema = self._fitted().schema
        allow_flat |= schema.flat_features
        features = to_features(X, allow_flat=allow_flat, allow_empty=allow_empty)
        schema.check_features(features, type(self).__name__)
        return Rows(features)

    def _shaped(self, values: Floats, rows: Rows) -> Any:
        values = values[:, 0] if self._fitted().schema.flat_target else values
        return values if rows.X.ndim else values[0]

    def predict(self, X: Any) -> Any:
        """Predictions in float64. For a Dask collection they are a lazy Dask array."""
        return self._predict(X, self.backend, self.n_jobs, allow_flat=False)

    def _predict(self, X: Any, backend: str, n_jobs: int | None, allow_flat: bool) -> Any:
        theta = self._full_theta()
        if is_dask(X):
            return self._predict_lazily(X, backend, n_jobs)
        rows = self._feature_rows(X, allow_flat)
        return self._shaped(predictions(rows, theta, select_backend(backend, n_jobs)), rows)

    def _predict_lazily(self, X: Any, backend: str, n_jobs: int | None) -> Any:
        from fastreg._inputs.distributed import blank_block, map_rows

        fit = self._fitted()
        self._feature_rows(blank_block(X), allow_empty=True)
        # A copy without the moments, which a later fit cannot change.
        frozen = type(self)(**fit.options).set_params(
            backend=backend, n_jobs=1 if n_jobs in (None, -1) else n_jobs
        )
        solved = coefficients(self._full_theta(), fit.schema)
        frozen._commit(Fit(fit.options, fit.schema, None), solved)
        return map_rows(frozen.predict, X, () if fit.schema.flat_target else (fit.schema.targets,))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² about the mean of y, averaged over the targets, as in scikit-learn."""
        schema, theta, owner = self._fitted().schema, self._full_theta(), type(self).__name__
        if is_dask(X):
            given, measured = require_rows(
                read_any(X, y, sample_weight, self.backend, self.n_jobs, schema.flat_features)
            )
            schema.joined(given, owner)
            return score_moments(measured, theta, self._backend())
        rows = to_rows(X, y, sample_weight, allow_flat=schema.flat_features)
        schema.joined(Schema.of(rows), owner)
        return score_rows(rows, theta, self._backend())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `fastreg.load` opens it."""
        from fastreg._files import write_state

        write_state(self._portable_state(), path)

    def _portable_state(self) -> _state.State:
        self._fitted()
        if type(self).__module__ != "fastreg":
            raise TypeError(f"load could not rebuild the subclass {type(self).__name__}; pickle it")
        state = self.__getstate__()
        del state["python_attributes"]
        return state

    def __getstate__(self) -> _state.State:
        fit, options = self._fit, self.get_params()
        rest = {name: value for name, value in vars(self).items() if name not in options}
        attributes = {name: rest.pop(name) for name in self._solved if fit and name in rest}
        for derived in ("_fit", "n_features_in_", "feature_names_in_") if fit else ():
            rest.pop(derived, None)
        fit_state = fit and {
            "options": dict(fit.options),
            "columns": _state.schema_state(fit.schema),
            "moments": fit.measured and _state.moments_state(fit.measured),
            "attributes": attributes,
        }
        kind = type(self).__name__
        return _state.stamped(kind, options=options, fit=fit_state, python_attributes=rest)

    def __setstate__(self, state: _state.State) -> None:
        _state.check_stamp(state)
        vars(self).update(type(self)(**state["options"]).get_params())
        if fit := state["fit"]:
            schema = _state.restore_schema(fit["columns"])
            measured = fit["moments"] and _state.restore_moments(fit["moments"], schema)
            attributes = {k: v for k, v in fit["attributes"].items() if k in self._solved}
            if attributes or not measured:
                lead = () if schema.flat_target else (schema.targets,)
                _state.shaped("coef_", attributes["coef_"], (*lead, schema.features))
                _state.shaped("intercept_", attributes["intercept_"], lead)
            options = type(self)(**fit["options"]).get_params()
            self._commit(Fit(options, schema, measured), attributes)
        vars(self).update(state.get("python_attributes", {}))
