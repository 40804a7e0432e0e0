import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg.cli import main
from panels import panel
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


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        ("area", {"area", "$_$^", "fit", "95% prediction interval"}),
        ("area,town", {"fitted $_$^", "residual"}),
        ("town", {"fitted $_$^", "residual"}),
    ],
)
def test_plot(command, features, labels):
    houses().rename(columns={"price": "$_$^"}).to_csv("odd.csv", index=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert command(f"fit odd.csv --target $_$^ --features {features} --plot fit.svg")[0] == 0
    picture = ElementTree.parse("fit.svg")
    assert {text.text for text in picture.iterfind(".//{*}text")} >= labels
    points = picture.find(".//{*}g[@id='PathCollection_1']")
    assert len(points.findall(".//{*}use")) == len(houses())
    assert command(f"fit odd.csv --target $_$^ --features {features} --plot fit.png")[0] == 0
    assert matplotlib.image.imread("fit.png").std() > 0.01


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
        (
            "fit houses.csv --formula price~are",
            "at character 7: houses.csv has no column 'are'; did",
        ),
        ("fit houses.csv --formula price~area --features rooms", "--features does not go with"),
        ("fit houses.csv --target price --by town --save new.json", "--save does not go with"),
        ("fit houses.csv --formula price~1|area~rooms --by town -o old.txt", "no instruments"),
        ("predict m.json houses.csv --keep id", "no column 'id'"),
        ("show houses.csv", "not a fastreg model"),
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
        sys.modules["pyarrow"], sys.stderr = None, sys.stdout
        from fastreg.cli import main
        assert main(["fit", "houses.csv", "--target", "price"]) == 1
    """
    assert "fastreg-linear[tables]" in run_python(script)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--cluster worker,firm --weights w", {"cluster": ["worker", "firm"], "weights": "w"}),
        (
            "--cov hac --lags 2 --time year --unit worker",
            {"cov": "HAC", "lags": 2, "time": "year", "unit": "worker"},
        ),
    ],
)
def test_a_formula_and_its_errors_are_fitted_saved_and_shown(command, flags, options):
    panel().to_csv("panel.csv", index=False)
    expected = fastreg.ols("y ~ x | year", "panel.csv", **options).summary()
    assert command(f"fit panel.csv --formula y~x|year {flags} --save m.json --plot m.png")[:2] == (
        0,
        f"{expected}\n",
    )
    assert command("show m.json")[1] == f"{expected}\nFormula: y~x|year\n"
    assert json.loads(command("show m.json --json")[1]) == expected.to_dict()
    plain = json.loads(command(f"fit panel.csv --target y --features x {flags} --json")[1])
    assert_allclose(
        plain["std_error"], fastreg.ols("y ~ x", panel(), **options).summary().std_error
    )


def test_show_gives_the_coefficients_of_models_without_their_sums(command, tmp_path):
    path = str(tmp_path / "m.json")
    data = {"x": [0, 1, 2], "y": [1, 3, 5]}
    for model in (fastreg.fit(data["x"], data["y"]), fastreg.ols("y ~ x", data)):
        model.save(path, sums=False)
        assert_allclose(json.loads(command(["show", path, "--json"])[1])["theta"], [1, 2])


def test_show_takes_every_saved_kind(command):
    for path in (Path(__file__).parents[1] / "compat/saved").glob("v*/*.json"):
        if path.stem in ("interface", "expected"):
            continue
        model = fastreg.load(path)
        status, text, _ = command(["show", str(path)])
        shown = json.loads(command(["show", str(path), "--json"])[1])
        assert status == 0
        if "coef" in shown:
            assert shown == model.summary().to_dict()
            assert text.startswith(str(model.summary()))
        elif "names" in shown:
            assert (shown["names"], shown["theta"]) == (["a", "b"], model.coef_.tolist())
            assert f"a: {model.coef_[0]:.6g}\n" in text and "without its sums" in text
        else:
            assert shown["kind"] == type(model).__name__
            assert_allclose(np.array(shown["theta"], float), model.theta_, 0)
            assert text == f"{model!r}\ntheta: {model.theta_}\n"


@pytest.mark.parametrize("model", ["--target price", "--formula price~area+rooms"])
def test_a_fit_for_each_group(command, model):
    frame = houses().replace({"Anor": "=1+1"})
    frame.to_csv("t.csv", index=False)
    status, output, _ = command(f"fit t.csv {model} --by town")
    found = pd.read_csv(io.StringIO(output), index_col="town")
    expected = fastreg.fit_groups(
        frame[["area", "rooms"]], frame.price, frame.town, statistics=True
    ).to_frame()
    assert (status, list(found.index), list(found)) == (
        0,
        ["'=1+1", "Bree", "Cair"],
        list(expected),
    )
    assert_allclose(found, expected, 1e-9)


def test_kept_columns_are_as_they_were_written_and_never_formulas(command, tmp_path):
    command("fit houses.csv --target price --features area --save m.json")
    cells = ["007", "1.50", "NA", "", "-5", 'a,"b"', "=SUM(A1)", "+x", "@y", "-2+3", " =1", "\tz"]
    pd.DataFrame({"=id": cells, "area": ["70.0", "?"] * 6}).to_csv("new.csv", index=False)
    rows = list(csv.reader(io.StringIO(command("predict m.json new.csv --keep =id,AREA")[1])))
    assert rows[0] == ["'=id", "area", "prediction"]
    assert [row[0] for row in rows[1:]] == cells[:6] + [f"'{cell}" for cell in cells[6:]]
    assert [(row[1], bool(row[2])) for row in rows[1:]] == [("70.0", True), ("?", False)] * 6


def shell(line):
    """In the current folder, with this checkout's package."""
    script = f'fastreg() {{ "{sys.executable}" -m fastreg "$@"; }}; {line}'
    environment = os.environ | {"PYTHONPATH": str(Path(fastreg.__file__).parents[1])}
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environment)


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
def test_pipes_and_streams(command, tmp_path):
    houses(50_000).to_csv("long.csv", index=False)
    done = shell("cat houses.csv | fastreg fit - --target price --cov HC1 --save m.json")
    assert done.stdout == command("fit houses.csv --target price --cov HC1")[1]
    done = shell("fastreg predict m.json <(cat long.csv) | head -1")
    assert (done.stdout, done.stderr) == ("prediction\n", "")
    write(tmp_path, "earlier\n", "all.csv")
    shell("fastreg predict m.json /dev/stdin -o /dev/stdout < houses.csv >> all.csv")
    assert (tmp_path / "all.csv").read_text() == "earlier\n" + command("predict m.json houses.csv")[
        1
    ]


@pytest.mark.unsanitized
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_the_command_quietly(command, unbuffered):
    houses(50_000).to_csv("long.csv", index=False)
    command("fit houses.csv --target price --save m.json")
    line = [sys.executable, "-m", "fastreg", "predict", "m.json", "long.csv"]
    environment = os.environ | {"PYTHONPATH": str(Path(fastreg.__file__).parents[1])}
    environment["PYTHONUNBUFFERED"] = unbuffered
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    ) as run:
        assert run.stdout.readline().strip() == b"prediction"
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)
