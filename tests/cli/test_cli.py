import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg.cli import main
from samples import houses, run_python, write

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line beside houses.csv, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    houses().to_csv("houses.csv", index=False)

    def run(line):
        return main(line.split() if isinstance(line, str) else line), *capfd.readouterr()

    return run


def test_info_through_the_module():
    line = [sys.executable, "-m", "fastreg", "info"]
    assert "backend: native" in subprocess.check_output(line, text=True)


def test_fit_prints_the_summary_and_notes_apart(command):
    houses().to_csv("indexed.csv")
    expected = fastreg.fit_table("houses.csv", "price").summary()
    assert command("fit houses.csv --target price") == (0, f"{expected}\n", "")
    status, output, messages = command("fit indexed.csv --target price --json")
    assert (status, json.loads(output)) == (0, expected.to_dict())
    assert messages.startswith("fastreg: note: skipped column 'column1'")


def test_flags_reach_the_fit(command):
    houses().rename(columns={"area": "m, sq"}).assign(w=range(60)).to_csv("w.csv", index=False)
    line = "fit w.csv --target 4 --categorical rooms --weights w --method gd --json --features"
    options = {"features": "m, sq", "categorical": "rooms", "weights": "w", "method": "gd"}
    expected = fastreg.fit_table("w.csv", "price", **options).summary().to_dict()
    assert json.loads(command([*line.split(), '"m, sq"'])[1]) == expected


def test_a_warning_is_one_line(command):
    houses().assign(twin=houses().area).to_csv("twins.csv", index=False)
    status, _, messages = command("fit twins.csv --target price")
    assert (status, messages.count("\n")) == (0, 1)
    assert messages.startswith("fastreg: warning: X has rank 4")


def test_predict_writes_a_row_for_each_row(command, tmp_path):
    command("fit houses.csv --target price --save m.json")
    new = write(
        tmp_path, "area,rooms,town\n,1,Bree\n70,2,Bree\n70,,Cair\n,,\n?,2,Cair\n80,3,Anor\n"
    )
    model = fastreg.load("m.json")
    status, output, messages = command(f"predict m.json {new.name}")
    assert (status, output.splitlines()[:2]) == (0, ["prediction", '""'])
    assert "4 of 6 rows" in messages
    assert_allclose(pd.read_csv(io.StringIO(output)).prediction, model.predict(new), rtol=1e-15)
    assert command(f"predict m.json {new.name} -o out.csv --interval 0.9")[:2] == (0, "")
    written = pd.read_csv("out.csv")
    assert_allclose([written.low, written.high], model.predict_interval(new, level=0.9))


@pytest.mark.parametrize("features", ["area", "area,town", "town"])
def test_plot(command, features):
    houses().rename(columns={"price": "$_$^"}).to_csv("odd.csv", index=False)
    assert command(f"fit odd.csv --target $_$^ --features {features} --plot fit.png")[0] == 0
    with open("fit.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit houses.csv --target cost --save old.txt --plot new.png", "no column 'cost'"),
        ("fit absent.csv --target price", "no file matches absent.csv"),
        (
            "fit houses.csv --target price --save new.json --plot none/a.png",
            "folder does not exist",
        ),
        ("fit houses.csv --target price --plot a.docx", "suffix .png"),
        ("fit houses.csv --target price --save houses.csv", "is an input"),
        ("predict houses.csv houses.csv", "not a fastreg model"),
        ("predict arrays.json houses.csv", "does not know how to read tables"),
        ("predict m.json houses.csv --interval 95", "--interval"),
        ("predict m.json houses.csv unseen.csv", "'Dale', which the fit never saw"),
        ("predict m.json houses.csv unseen.csv -o old.txt", "'Dale', which the fit never saw"),
        ("predict m.json houses.csv -o houses.csv", "is an input"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(command, tmp_path, line, cause):
    command("fit houses.csv --target price --save m.json")
    fastreg.fit([1, 2], [1, 2]).save("arrays.json")
    write(tmp_path, "area,rooms,town\n70,2,Dale\n", "unseen.csv")
    write(tmp_path, "old", "old.txt")
    before = {name: (tmp_path / name).read_bytes() for name in os.listdir()}
    status, output, messages = command(line)
    assert (status, output, messages.count("\n")) == (1, "", 1)
    assert cause in messages
    assert {name: (tmp_path / name).read_bytes() for name in os.listdir()} == before


def test_a_missing_extra_is_named():
    script = """
        import sys
        sys.modules["duckdb"], sys.stderr = None, sys.stdout
        from fastreg.cli import main
        assert main(["fit", "houses.csv", "--target", "price"]) == 1
    """
    assert "fastreg-linear[tables]" in run_python(script)
