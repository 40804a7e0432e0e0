"""What a model asks of its data."""

from collections import Counter
from typing import Any, Protocol

from fastreg._backends.protocol import Backend
from fastreg._design.columns import Column
from fastreg._inputs.parts import Parts


class Data(Protocol):
    backend: Backend
    is_literal: bool  # Values are taken as they are, with no spellings to allow for.

    def usable_names(self) -> list[str]:
        """Those that a formula's '.' can stand for."""

    def has(self, name: str) -> bool: ...

    def name_of(self, key: str | int) -> str:
        """For a name as the caller spelled it, or a position in a file."""

    def has_missing_words(self) -> bool:
        """Whether some text such as NA, which could be a level, was taken for a missing value."""

    def column(self, name: str, use: str) -> Column:
        """Its own name, and its kind for one of a formula's uses. It has no levels yet."""

    def levels(self, name: str, counts: Counter[str], kept_apart: bool) -> tuple[str, ...]:
        """In their order, from the spellings that the rows have, which come sorted."""

    def batches(self, columns: list[Column]) -> Parts:
        """Of the complete rows."""

    def notes(self) -> list[str]:
        """Of all that was assumed or skipped so far."""

    def conventions(self) -> dict[str, Any]:
        """How the data were spelled, for a model to remember."""
