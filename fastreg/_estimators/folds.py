"""What the cross-validating estimators share: from `cv` to the rows or the sums of each split."""

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._base.types import Array
from fastreg._estimators.base import Estimator, require_weight
from fastreg._estimators.moments import Moments, join, read_part, unpack
from fastreg._estimators.solving import Problem, open_problem
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.algebra import merge_all
from fastreg._moments.summing import Need, is_summed_precisely, sum_rows
from fastreg._solvers.penalised.cross_validation import (
    contiguous_folds,
    leave_each_out,
    weighted_splits,
)
from fastreg._storage.codec import plain
from fastreg._storage.state import State

# A splitter is code, and a list of splits is as long as X, so a saved file has this in their place.
UNSAVED = "not saved"

RowSplit = tuple[Array, Array]


class Folded(NamedTuple):
    schema: Schema
    whole: Sums
    splits: Iterable[tuple[Sums, Sums]]  # to train on, and to test on
    n_splits: int


def _row_numbers(indexes: Any, count: int) -> Array:
    indexes = np.asarray(indexes)
    if indexes.ndim != 1 or not indexes.size or indexes.dtype.kind not in "iub":
        raise ValueError("each side of a split in cv must be a non-empty list of row numbers")
    if indexes.dtype == bool and len(indexes) == count:
        return _row_numbers(np.flatnonzero(indexes), count)
    if indexes.dtype == bool or indexes.min() < -count or indexes.max() >= count:
        raise ValueError(f"a split in cv does not fit X's {count} rows")
    return indexes.astype(np.int64) % count


def _is_partition(parts: Iterable[Array], count: int) -> bool:
    return bool((np.bincount(np.concatenate(list(parts)), minlength=count) == 1).all())


def _from_folds(schema: Schema, folds: list[Sums], backend: Backend) -> Folded:
    folds = [fold for fold in folds if fold.n_rows] or folds
    splits = leave_each_out(folds, backend) if len(folds) > 1 else ()
    whole = require_weight(merge_all(folds, backend))
    return Folded(schema, whole, weighted_splits(splits), len(folds))


class CrossValidated(Estimator):
    cv: Any
    _least_test_rows = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and fit all the rows with it.

        On tall data, folds that partition the rows take one read in all.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,) or (rows, targets)
            The target.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which may be zero but not negative.
        groups : array of shape (rows,), optional
            Each row's label, for a splitter in `cv`.

        Returns
        -------
        self
            The estimator. A call that fails leaves it as it was.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(200, 3))
        >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
        >>> fastreg.LassoCV(alphas=[1, 0.001]).fit(X, y).alpha_
        0.001
        """
        source = to_source(X, y, sample_weight)
        source.require_matrix()
        if isinstance(self.cv, str) and self.cv == UNSAVED:
            raise ValueError("this model's splitter was not saved with it; set cv to fit it again")
        if groups is not None and not hasattr(self.cv, "split"):
            raise ValueError("groups needs a splitter in cv, such as scikit-learn's GroupKFold")
        self._fit_splits(source, self._given_splits(source, X, y, groups))
        return self

    def _fit_splits(self, source: NumberedSource, splits: list[RowSplit] | None) -> None:
        raise NotImplementedError

    def fit_moments(self, moments: Moments) -> NoReturn:
        """Refuse, since folds need the rows.

        Parameters
        ----------
        moments : Moments
            The sums of some rows.

        Examples
        --------
        >>> try:
        ...     fastreg.LassoCV().fit_moments(fastreg.Moments())
        ... except (TypeError, ValueError):
        ...     print("refused")
        refused
        """
        name = type(self).__name__
        raise ValueError(f"{name} needs the rows, to make folds; {name[:-2]} can fit moments")

    def _given_splits(
        self, source: NumberedSource, X: Any, y: Any, groups: Any
    ) -> list[RowSplit] | None:
        """Return the splits' rows, or None if `cv` is a count or is None."""
        cv = self.cv
        if cv is None or isinstance(cv, Integral):
            return None
        if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
            raise TypeError(
                f"cv must be a count of folds, a splitter or a list of splits, not {cv!r}"
            )
        if not isinstance(source, Rows):
            raise TypeError("cv must be a count of folds, unless the rows are in memory")
        pairs = cv
        if hasattr(cv, "split"):
            pairs = cv.split(X, y) if groups is None else cv.split(X, y, groups)
        splits = [
            (_row_numbers(train, source.count), _row_numbers(test, source.count))
            for train, test in pairs
        ]
        if min((len(test) for _, test in splits), default=0) < self._least_test_rows:
            raise ValueError(
                f"cv needs at least one split, with {self._least_test_rows} test row(s) in each"
            )
        return splits

    def _cut(self, count: int) -> list[range]:
        folds = options.integer("cv", 5 if self.cv is None else self.cv, 2)
        return contiguous_folds(count, folds, self._least_test_rows)

    def _row_splits(self, rows: Rows, splits: list[RowSplit] | None) -> list[RowSplit]:
        if splits is not None:
            return splits
        return [(np.r_[: t.start, t.stop : rows.count], np.array(t)) for t in self._cut(rows.count)]

    def _fold(self, source: NumberedSource, splits: list[RowSplit] | None) -> Folded:
        """Return each split's sums. Folds that partition the rows take one read in all."""
        backend = self._backend()
        reader = source.backend(self.backend, self.n_jobs)
        # The last fit is refined against rows in memory, and is made from these sums otherwise.
        need = Need.SCORING if isinstance(source, Rows) else Need.MERGING
        if splits is None:
            read = partial(read_part, backend=reader, need=need)
            merge = partial(join, backend=reader)
            folds = source.reduce_ranges(read, merge, self._cut)
            folds = [fold for fold in folds if fold._sums] or folds
            return _from_folds(unpack(folds[0])[0], [unpack(fold)[1] for fold in folds], backend)
        assert isinstance(source, Rows)
        schema = Schema.of(source)
        tests = [test for _, test in splits]

        def sums_of(chosen: Array) -> Sums:
            return sum_rows(source.select(chosen), backend, need)

        if all(_is_partition(parts, source.count) for parts in (tests, *splits)):
            return _from_folds(schema, list(map(sums_of, tests)), backend)
        pairs = ((sums_of(train), sums_of(test)) for train, test in splits)
        whole = require_weight(sum_rows(source, backend, Need.REFINING))
        return Folded(schema, whole, weighted_splits(pairs), len(splits))

    def _open_with_folds(
        self, source: NumberedSource, splits: list[RowSplit] | None
    ) -> tuple[Problem, Folded | None]:
        """Return the problem of all the rows and, unless they are wide, the sums of the folds."""
        folded = []

        def read_sums() -> tuple[Schema, Sums]:
            folded.append(self._fold(source, splits))
            whole = folded[0].whole
            if isinstance(source, Rows) and not is_summed_precisely(source):
                # Whatever was restored in the folds was good enough only to score them.
                whole = whole.as_rough()
            return folded[0].schema, whole

        problem = open_problem(source, self._options(), read_sums)
        return problem, folded[0] if folded else None

    def get_metadata_routing(self) -> Any:
        """Return the request for scikit-learn's metadata routing, with any splitter's groups.

        Returns
        -------
        MetadataRequest
            It needs scikit-learn.

        Examples
        --------
        >>> fastreg.LassoCV().get_metadata_routing().fit.requests
        {'sample_weight': True}
        """
        request = super().get_metadata_routing()
        routing = getattr(self.cv, "get_metadata_routing", None)
        if routing and routing().consumes("split", ["groups"]):
            request.fit.add_request(param="groups", alias=True)
        return request

    def _portable_state(self) -> State:
        state = super()._portable_state()
        for saved in (state["options"], state["fit"]["options"]):
            if not isinstance(saved["cv"], Integral | None):
                saved["cv"] = UNSAVED
        return state

    def _check_loaded(self) -> None:
        super()._check_loaded()
        for cv in (self.cv, self._fitted().options["cv"]):
            if not (isinstance(cv, str) and cv == UNSAVED):
                plain(int, type(None)).read(cv, "cv")
