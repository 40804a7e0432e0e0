"""X, y and sample_weight together: shapes, lengths and indexes."""

from typing import Any

import numpy as np

from fastreg._base.types import Floats
from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_array, with_nans_for_masks
from fastreg._inputs.rows import NO_LABELS, Labels, Rows

_ARRAY_LIKE = (np.ndarray, list, tuple, range, int, float, np.generic)


def is_dask(value: Any) -> bool:
    return hasattr(type(unwrapped(value)), "__dask_graph__")


def _is_xarray(value: Any) -> bool:
    return type(value).__module__.startswith("xarray.")


def unwrapped(value: Any) -> Any:
    """Return the array that an xarray holds, which may be Dask's; or else the value itself."""
    if _is_xarray(value) and not hasattr(type(value), "data"):
        raise TypeError(f"an xarray {type(value).__name__} is no array; pick one of its variables")
    return value.data if _is_xarray(value) else value


def coordinate_of(value: Any, axis: int = 0) -> Any:
    """Return the pandas index that an xarray has along an axis, or None."""
    if not (_is_xarray(value) and axis < value.ndim):
        return None
    return getattr(value, "indexes", {}).get(value.dims[axis])


def check_coordinates(*values: Any) -> None:
    indexes = [index for index in map(coordinate_of, values) if index is not None]
    if not all(are_equal(indexes[0], index) for index in indexes):
        raise ValueError("the coordinates of the xarrays differ, so their rows may not match")


def _from_xarray(name: str, value: Any) -> Argument:
    argument = to_argument(name, unwrapped(value))
    columns = coordinate_of(value, 1)
    has_names = columns is not None and columns.inferred_type == "string" and columns.is_unique
    labels = tuple(columns) if has_names else None
    return argument._replace(labels=labels, pandas_index=coordinate_of(value))


def require_on_one_machine(function: str, X: Any) -> None:
    if is_dask(X):
        raise TypeError(f"{function} needs the rows in memory; call compute() on them")


def as_droppable(missing: Any, *values: Any) -> list[Any]:
    """Return some arrays, in which what is masked is missing if such rows are to be dropped."""
    drops = isinstance(missing, str) and missing == "drop"
    return [with_nans_for_masks(each) if drops else each for each in values]


def to_argument(name: str, value: Any) -> Argument:
    if not isinstance(value, _ARRAY_LIKE):
        if _is_xarray(value):
            return _from_xarray(name, value)
        if value is None:
            raise ValueError(f"this requires {name} to be passed, but the target {name} is None")
        if is_dask(value):
            raise TypeError(
                f"{name} is a Dask collection, but this needs it in memory; call compute()"
            )
        if hasattr(type(value), "nnz"):
            from fastreg._inputs.sparse_matrix import from_sparse

            return from_sparse(name, value)
        from fastreg._inputs.frames import from_frame
        from fastreg._inputs.tensors import from_tensor, is_tensor

        if is_tensor(value):
            return from_tensor(name, value)
        if argument := from_frame(name, value):
            return argument
    return from_array(name, value)


def to_features(X: Any, *, allow_empty: bool = False) -> Argument:
    """Return X as an argument. A 1-D X, or a scalar, is one feature."""
    if X is None:
        raise ValueError("X is None, but an array or a data frame is required")
    features = to_argument("X", X)
    count = features.parts[0].shape[0]
    if not count and not allow_empty:
        raise ValueError("X has no rows: 0 sample(s) while a minimum of 1 is required")
    return features


def to_rows(
    X: Any, y: Any, sample_weight: Any, *, labels: Labels = NO_LABELS, allow_empty: bool = False
) -> Rows:
    features = to_features(X, allow_empty=allow_empty)
    count = features.parts[0].shape[0]
    targets = to_argument("y", y)
    weights = None
    if count and not targets.epsilon:
        raise ValueError("y has no columns")
    if sample_weight is not None:
        weights = to_weights(sample_weight, count)
    rows = Rows(features, targets, weights, labels=labels)
    check_alignment(rows)
    return rows


def to_weights(sample_weight: Any, count: int) -> Argument:
    weights = to_argument("sample_weight", sample_weight)
    if len(weights.epsilon) != 1:
        raise ValueError(f"sample_weight must be 1-D, but it has {len(weights.epsilon)} columns")
    if weights.ndim == 0:
        return weights._replace(parts=[np.broadcast_to(weights.parts[0][0:1], (count, 1))])
    return weights


def are_equal(index: Any, other: Any) -> bool:
    """Compare two indexes by their values, where pandas may also compare their dtypes."""
    return index.equals(other) or index.astype(object).equals(other.astype(object))


def check_alignment(rows: Rows) -> None:
    indexed = None
    for argument in rows.arguments:
        if (length := argument.parts[0].shape[0]) != rows.count:
            raise ValueError(
                f"inconsistent numbers of samples: X has {rows.count} rows, "
                f"but {argument.name} has {length}"
            )
        if argument.pandas_index is not None:
            indexed = indexed or argument
            if not are_equal(indexed.pandas_index, argument.pandas_index):
                raise ValueError(
                    f"the indexes of {indexed.name} and {argument.name} differ, so their rows may "
                    "not match; align them, or call .to_numpy() to pair them by position"
                )


def to_theta(name: str, theta: Any, features: int, fit_intercept: bool) -> Floats:
    """Return a float64 row for each target, with θ₀ in front even if it is not fitted."""
    rows = Rows(to_argument(name, theta))
    size = features + fit_intercept
    values = np.vstack([np.empty((0, rows.features)), *(block for _, block in rows.matrices())])
    if values.shape == (size, 1):
        values = values.T
    if values.shape[1] != size or not values.size or (rows.X.ndim < 2 and len(values) > 1):
        length = values.shape[1] if rows.features > 1 else len(values)
        layout = "an intercept and a slope" if fit_intercept else "a slope"
        raise ValueError(
            f"{name} has {length} values, but needs {size}: {layout} for each of the "
            f"{features} features of X"
        )
    if not np.isfinite(values).all():
        rows.refuse_bad_values()
    full = np.zeros((len(values), features + 1))
    full[:, features + 1 - size :] = values
    return full


def check_index(name: str, index: Any, rows: Rows) -> None:
    """Refuse labels whose pandas index differs from that of the rows that they are given beside."""
    if index is None:
        return
    for argument in rows.arguments:
        if argument.pandas_index is not None and not are_equal(argument.pandas_index, index):
            raise ValueError(
                f"the indexes of {argument.name} and {name} differ, so their rows may not match; "
                "align them, or call .to_numpy() to pair them by position"
            )
