"""A model for every type of level, from every source. Run it under a release to record them."""

import json
import logging
import sys
import tempfile
from itertools import product
from pathlib import Path

import fastreg
from level_types import TYPES, as_source, table_of

SOURCES = ["frame", "parquet", "csv"]
CALLS = {
    "fit_table": lambda data: fastreg.fit_table(data, "y", features="x", categorical=["g"]),
    "term": lambda data: fastreg.ols("y ~ x + C(g)", data),
    "effect": lambda data: fastreg.ols("y ~ x | g", data),
}


def names_of(model):
    """Return the names of the terms, and then the keys of the effects."""
    effects = model.effects() if hasattr(model, "effects") else {}
    return [*model.summary().names, *(repr(key) for keys in effects.values() for key in keys)]


def records(folder):
    for kind, source, call in product(TYPES, SOURCES, CALLS):
        try:
            data = as_source(table_of(TYPES[kind]), source, folder)
            model = CALLS[call](data)
            model.save(folder / "model.json")
            predictions = model.predict(data)
        except Exception as error:
            print(f"no model for {kind}, {source}, {call}: {error!r:.150}", file=sys.stderr)
            continue
        yield {
            "case": [kind, source, call],
            "names": names_of(model),
            "predictions": predictions.round(9).tolist(),
            "model": json.loads((folder / "model.json").read_text(encoding="utf-8")),
        }


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        for record in records(Path(scratch)):
            print(json.dumps(record, separators=(",", ":")))
