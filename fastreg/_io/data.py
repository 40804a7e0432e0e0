"""What a model asks of its data, wherever they lie."""

from typing import Any, NamedTuple, Protocol

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._formula.variables import Variable
from fastreg._inputs.source import Source
from fastreg._levels.values import Values


class Access(NamedTuple):
    """How the rows will be used."""

    is_repeated: bool = False  # They will be read more than once.
    # A missing value in one of these columns would show in the sums, so it need not be sought.
    unchecked: frozenset[str] = frozenset()


ONE_READ = Access()


class Data(Protocol):
    backend: Backend
    is_streamed: bool  # The rows are not in memory.
    is_literal: bool  # Values are taken as they are, with no spellings to allow for.

    def usable_names(self) -> list[str]:
        """Return the names that a formula's '.' can stand for."""

    def has(self, name: str) -> bool:
        """Return whether there is such a column."""

    def name_of(self, key: str | int) -> str:
        """Return a column's own name, from the caller's spelling or its position in a file."""

    def has_missing_words(self) -> bool:
        """Return whether some text such as NA, which could be a level, was taken for missing."""

    def variable(self, name: str, use: str) -> Variable:
        """Return a column's own name, and its kind for one of a formula's uses."""

    def term_levels(self, name: str, values: Values, counts: Array, kept_apart: bool) -> Values:
        """Return a term's levels, the baseline first, from those that the rows have."""

    def keep(self, variables: list[Variable]) -> None:
        """Prepare for several calls of `batches`, each for some of these variables."""

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        """Return the complete rows, as batches."""

    def notes(self) -> list[str]:
        """Return a note of all that was assumed or skipped so far."""

    def conventions(self) -> dict[str, Any]:
        """Return how the data were spelled, for a model to remember."""
