"""Rows that can be read again. Whatever is written on these streams and distributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend

if TYPE_CHECKING:
    from fastreg._inputs.rows import Rows

T = TypeVar("T")


class Source:
    def backend(self, name: str, n_jobs: int | None) -> Backend:
        """The one to use on each part."""
        return select_backend(name, n_jobs)

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """One read. Parts may be empty, and results are merged in the order of their rows.

        Both functions may run on other machines, so they must pickle and have no side effects.
        """
        raise NotImplementedError


class NumberedSource(Source):
    """One whose rows can be counted and given results: arrays, frames and Dask collections."""

    is_flat: bool  # X is 1-D or a scalar, and so is one feature
    is_featureless = False  # X has rows, but no columns

    def require_matrix(self) -> None:
        """As scikit-learn's estimators do."""
        if self.is_flat:
            raise ValueError(
                "X must be 2-D, but it is 1-D or a scalar. Reshape your data with "
                "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
            )
        if self.is_featureless:
            raise ValueError(
                f"X has 0 feature(s) (shape={self.columns().count, 0}) while a minimum of 1 is "
                "required. fastreg.fit takes that, and gives the mean"
            )

    def columns(self) -> Rows:
        """Rows, perhaps none, that show X's columns without anything being computed."""
        raise NotImplementedError

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        """`reduce`, for each of the ranges that `cut` makes from the count of rows."""
        raise NotImplementedError

    def map(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        """An array of the shape (rows, *trailing), which is lazy if the source is."""
        raise NotImplementedError
