"""Several models' summaries, and which of their columns are the same term."""

from collections.abc import Mapping
from typing import Any

from fastreg._report.summary import Summary


def summary_of(model: Any) -> Summary:
    if isinstance(model, Summary):
        return model
    if not (
        callable(getattr(model, "summary", None))
        and isinstance(summary := model.summary(), Summary)
    ):
        raise TypeError(f"this needs a fitted model or its summary, not a {type(model).__name__}")
    return summary


def by_heading(models: Any) -> Mapping[Any, Any]:
    """Return models by heading, from one, a list, or a dict whose keys are the headings."""
    if not isinstance(models, Mapping):
        listed = [models] if hasattr(models, "summary") or isinstance(models, Summary) else models
        models = {f"({k})": model for k, model in enumerate(listed, 1)}
    if not models:
        raise ValueError("there are no models to show")
    return models


def rows_of(summaries: list[Summary]) -> tuple[list[str], list[list[int]]]:
    """Return a name for each distinct column, and which of those each model's columns are."""
    names: list[str] = []
    by_name: dict[str, int] = {}
    by_key: dict[str, int] = {}
    places = []
    for summary in summaries:
        own: dict[int, None] = {}
        for name, key in zip(summary.names, summary._keys or summary.names, strict=True):
            row = by_name.get(name, by_key.get(key))
            if row is None or row in own:
                row = len(names)
                names.append(name)
            by_name.setdefault(name, row)
            by_key.setdefault(key, row)
            own[row] = None
        places.append(list(own))
    return names, places
