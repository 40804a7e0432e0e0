"""A model for every type of level, from every source. Run it under a release to record them."""

import json
import logging
import sys
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd

import fastreg
from level_types import TYPES, as_source, table_of

SOURCES = ["frame", "parquet", "csv", "stream"]
# Text that some releases respelled as they read it.
RESPELLED = {
    "cases": pd.Series(["Anor", "Bree", "BREE", "bree."], dtype=object),
    "genotypes": pd.Series(["AA", "Aa", "aa", "BB"], dtype=object),
    "missing words": pd.Series(["AS", "EU", "NA", ""], dtype=object),
    "padded": pd.Series([" a", "b ", "c", "2.0"], dtype=object),
    "versions": pd.Series(["1.1", "1.10", "1.2", "2"], dtype=object),
    "codes": pd.Series(["02134", "10001", "60601", "00501"], dtype=object),
}
COLUMNS = TYPES | RESPELLED
CALLS = {
    "fit_table": lambda data: fastreg.fit_table(data, "y", features="x", categorical=["g"]),
    "term": lambda data: fastreg.ols("y ~ x + C(g)", data),
    "effect": lambda data: fastreg.ols("y ~ x | g", data),
}
# These are recorded for the respelled text alone.
BARE_CALLS = {
    "features": lambda data: fastreg.fit_table(data, "y", features=["x", "g"]),
    "bare": lambda data: fastreg.ols("y ~ x + g", data),
}


def names_of(model):
    """Return the names of the terms, and then the keys of the effects."""
    effects = model.effects() if hasattr(model, "effects") else {}
    return [*model.summary().names, *(repr(key) for keys in effects.values() for key in keys)]


def records(folder):
    cases = [*product(COLUMNS, SOURCES, CALLS), *product(RESPELLED, SOURCES, BARE_CALLS)]
    for kind, source, call in cases:
        try:
            table = table_of(COLUMNS[kind])
            model = (CALLS | BARE_CALLS)[call](as_source(table, source, folder))
            model.save(folder / "model.json")
            predictions = model.predict(as_source(table, source, folder))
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
