"""The options that say how files are spelled."""

import codecs
import inspect
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from difflib import get_close_matches
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._base import options
from fastreg._tables.flags import in_callers_terms

MISSING = ("", "na", "n/a", "nan", "null", "?", "#n/a", "<na>")
# Exporters that pad their cells leave the quotes inside the padding.
PADDING = ' \t\u00a0\ufeff"'
_SPELLINGS = "sep quote decimal thousands date_format encoding skip sheet"
_SHORTHANDS = {"T": "%H:%M:%S", "F": "%Y-%m-%d", "g": "%f", "n": "%f", "h": "%b"}


# What other libraries call some options.
_OTHER_NAMES = {
    "vcov": "cov= or cluster",
    "cov_type": "cov",
    "groups": "cluster",
    "delimiter": "sep",
}
_OTHER_NAMES |= {
    "sample_weight": "weights",
    "skiprows": "skip",
    "na_values": "na",
    "maxlags": "lags",
}


class Reading(TypedDict, total=False):
    """The keywords of a fit that say how its table is read."""

    na: Any
    not_na: Any
    sep: str | None
    quote: str | None
    decimal: str | None
    thousands: str | None
    date_format: str | None
    encoding: str | None
    skip: int | None
    rows: int | None
    sheet: str | int | None
    match: str | None
    progress: bool


class Rereading(Reading, total=False):
    """The same, for a model's methods."""

    n_jobs: int | None
    backend: str


def tidy(text: str | None) -> str:
    text = (text or "").strip().strip(" \t\u00a0\ufeff\0")
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float) else list(value)


def _words(words: Any) -> set[str]:
    return {tidy(str(word)).lower() for word in as_list(words)}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    na: Any = None
    not_na: Any = None
    sep: str | None = None
    quote: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip: int | None = None
    rows: int | None = None
    sheet: str | int | None = None
    match: str | None = None
    progress: bool = False
    n_jobs: int | None = None
    backend: str = "auto"
    # What a model remembers of how its own data were spelled.
    fitted: dict[str, Any] = field(default_factory=dict)
    # Whether a file that is named twice is read twice, as it is for predictions.
    repeats: bool = False

    @in_callers_terms()
    def __post_init__(self) -> None:
        if self.rows is not None:
            options.integer("rows", self.rows, 1)
        options.choice("decimal", self.decimal, (".", ",", None))
        options.choice("thousands", self.thousands, (",", ".", " ", "'", None))
        options.choice("quote", self.quote, ('"', "'", "", None))
        options.choice("match", self.match, ("exact", "loose", None))
        options.integer("skip", self.skip or 0, 0)
        options.flag("progress", self.progress)
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("--decimal and --thousands must differ")
        if self.sep is not None and (len(self.separator or "") != 1 or self.sep in '"\r\n'):
            raise ValueError(f"--sep must be one character, or 'tab', not {self.sep!r}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not a known encoding") from None
        if self.date_format:
            self._check_date_format()

    def _check_date_format(self) -> None:
        try:
            datetime.strptime("", self.strptime_format)
        except (ValueError, re.error) as error:
            if "does not match" not in str(error):
                raise ValueError(
                    f"--date-format {self.date_format!r} is no strptime format, like %d/%m/%Y"
                ) from None

    @staticmethod
    def of(keywords: Mapping[str, Any], **others: Any) -> "ReadOptions":
        allowed = [each.name for each in fields(ReadOptions)[:-2]]
        if unknown := [name for name in keywords if name not in allowed]:
            if unknown[0] == "cluster":
                raise TypeError("cluster is not offered here; ols and ols_many(split=) take it")
            known = [*allowed, "weights", "cov", "cluster", "lags", "time", "unit", "step"]
            near = [name for name in get_close_matches(unknown[0], known) if name != unknown[0]]
            if meant := _OTHER_NAMES.get(unknown[0]) or next(iter(near), None):
                raise TypeError(f"{unknown[0]!r} is not an option; did you mean {meant}=?")
            raise TypeError(
                f"{unknown[0]!r} is not an option; those for reading are {', '.join(allowed)}"
            )
        return ReadOptions(**keywords, **others)

    def refuse_spellings(self) -> None:
        for name in _SPELLINGS.split():
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is for files; a frame's values are taken as they are")
        if self.match == "loose":
            raise ValueError("match is for files; a frame's values are taken as they are")

    @property
    def is_new(self) -> bool:
        """Whether these are new rows for a fitted model."""
        return bool(self.fitted)

    def kernels(self) -> Backend:
        return select_backend(self.backend, self.n_jobs)

    @property
    def separator(self) -> str | None:
        return "\t" if self.sep in ("tab", "\\t") else self.sep

    @cached_property
    def strptime_format(self) -> str:
        """Python reads numbers with or without their padding, and has no shorthands."""
        return re.sub(
            r"%-?(.)",
            lambda found: _SHORTHANDS.get(found[1], "%" + found[1]),
            self.date_format or "",
        )

    def listed(self, name: str) -> list[str]:
        """Return the words of `na` or `not_na`, with those that the fit was given."""
        return [*self.fitted.get(name, ()), *map(str, as_list(getattr(self, name)))]

    @cached_property
    def missing(self) -> frozenset[str]:
        return frozenset(_words([*MISSING, *self.listed("na")]))

    @cached_property
    def listed_missing(self) -> frozenset[str]:
        """The words that the caller or the fit gave for missing, which hold for typed text too."""
        return frozenset(_words(self.listed("na")) - _words(self.listed("not_na")))

    @cached_property
    def missing_numbers(self) -> list[float]:
        """Such as --na -999, which also means -999.0."""
        values = []
        for word in self.listed("na"):
            with suppress(ValueError):
                values.append(float(word))
        return [value for value in values if value == value]

    @cached_property
    def missing_levels(self) -> frozenset[str]:
        return self.missing - _words(self.listed("not_na"))


Function = TypeVar("Function", bound=Callable[..., Any])


def reads_tables(function: Function) -> Function:
    """Make a function's signature list each option of `Rereading`, as `help` then does."""
    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    for name, annotation in Rereading.__annotations__.items():
        if name not in signature.parameters:
            default = getattr(ReadOptions, name)
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
