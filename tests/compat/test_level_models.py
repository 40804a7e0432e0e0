"""Each release's models for every type of level still predict, and keep their names."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from level_models import CALLS, SOURCES, names_of
from level_types import TYPES, as_source, table_of

pytestmark = pytest.mark.unsanitized

RECORDS = {
    version: list(
        map(
            json.loads,
            (Path(__file__).parent / f"saved/v{version}/levels.jsonl").read_text().splitlines(),
        )
    )
    for version in (1, 2)
}
# Release 2 gave these wrongly. It merged times that are nanoseconds apart, and it sorted a Parquet
# file's durations by their text, so that the baseline was not that of the frame.
CORRECTED = [
    ["nanoseconds", "frame", "term"],
    ["nanoseconds", "frame", "effect"],
    ["duration", "parquet", "term"],
]


def records_of(version, kind):
    return [record for record in RECORDS[version] if record["case"][0] == kind]


def loaded(record, folder):
    (folder / "model.json").write_text(json.dumps(record["model"]))
    return fastreg.load(folder / "model.json")


@pytest.mark.parametrize("version", RECORDS)
@pytest.mark.parametrize("kind", TYPES)
def test_a_stored_model_predicts_as_it_did(tmp_path, version, kind):
    sources = {source: as_source(table_of(TYPES[kind]), source, tmp_path) for source in SOURCES}
    assert records_of(version, kind)
    for record in records_of(version, kind):
        model = loaded(record, tmp_path)
        model.save(tmp_path / "again.json")
        for each in (model, fastreg.load(tmp_path / "again.json")):
            assert_allclose(
                each.predict(sources[record["case"][1]]),
                record["predictions"],
                atol=1e-8,
                err_msg=str(record["case"]),
            )
        assert model.summary().names == record["names"][: len(model.summary().names)]


@pytest.mark.parametrize("kind", TYPES)
def test_a_new_fit_has_the_names_of_the_last_release(tmp_path, kind):
    sources = {source: as_source(table_of(TYPES[kind]), source, tmp_path) for source in SOURCES}
    for record in records_of(2, kind):
        _, source, call = record["case"]
        if (kind, source) == ("duration", "csv") and pd.__version__ < "3":
            continue  # It writes other text.
        if record["case"] not in CORRECTED:
            model = CALLS[call](sources[source])
            assert names_of(model) == record["names"], record["case"]
            assert_allclose(model.predict(sources[source]), record["predictions"], atol=1e-8)
