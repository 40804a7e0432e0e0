"""Each release's models for every type of level still predict, and keep their names."""

import json
from itertools import product
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import fastreg
import spelled_models
from level_models import COLUMNS
from level_types import TYPES, as_source, require_arrow_for, table_of

pytestmark = pytest.mark.unsanitized

RECORDS = {
    version: list(
        map(
            json.loads,
            (Path(__file__).parent / f"saved/v{version}/levels.jsonl").read_text().splitlines(),
        )
    )
    for version in (1, 2, 3)
}


def records_of(version, kind):
    return [record for record in RECORDS[version] if record["case"][0] == kind]


def loaded(record, folder):
    (folder / "model.json").write_text(json.dumps(record["model"]))
    return fastreg.load(folder / "model.json")


@pytest.mark.parametrize(("version", "kind"), [*product((1, 2), TYPES), *product((3,), COLUMNS)])
def test_a_stored_model_predicts_as_it_did(tmp_path, version, kind):
    require_arrow_for(kind)
    table = table_of(COLUMNS[kind])
    assert records_of(version, kind)
    for record in records_of(version, kind):
        model = loaded(record, tmp_path)
        model.save(tmp_path / "again.json")
        for each in (model, fastreg.load(tmp_path / "again.json")):
            assert_allclose(
                each.predict(as_source(table, record["case"][1], tmp_path)),
                record["predictions"],
                atol=1e-8,
                err_msg=str(record["case"]),
            )
        assert model.summary().names == record["names"][: len(model.summary().names)]


def test_a_stored_model_keeps_its_units_and_its_steps_in_time(tmp_path):
    lines = (Path(__file__).parent / "saved/v3/spelled.jsonl").read_text().splitlines()
    assert len(lines) == 3 * len(spelled_models.CALLS)
    for record in map(json.loads, lines):
        data = as_source(spelled_models.table(), record["case"][0], tmp_path)
        model = loaded(record, tmp_path)
        model.save(tmp_path / "again.json")
        for each in (model, fastreg.load(tmp_path / "again.json")):
            found = each.predict(data)
            assert_allclose(found, record["predictions"], atol=1e-8, err_msg=str(record["case"]))
