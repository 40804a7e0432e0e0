"""The answer does not depend on where the data lie, and what is ambiguous is refused."""

import csv
import json
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import fit_table, ols
from fastreg._base import machine
from level_types import ARROW_VERSION
from sources import in_small_parts

pytestmark = pytest.mark.unsanitized
ROWS = 120
K = np.arange(ROWS)


def table(levels, seed=0):
    rng = np.random.default_rng(seed)
    place = K % len(levels)
    x, noise = rng.normal(size=(2, ROWS))
    return pd.DataFrame({"g": np.array(levels, object)[place], "x": x, "y": 2 * x + place + noise})


def saved(frame, path, **options):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False, **options)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path)
    return path


def written(path, *lines):
    path.write_text("\n".join([*lines, ""]))
    return path


def assert_same(found, expected):
    assert found.summary().names == expected.summary().names
    assert found.summary().n_obs == expected.summary().n_obs
    assert_allclose(found.coef_, expected.coef_, atol=1e-10)
    assert_allclose(found.summary().std_error, expected.summary().std_error)
    for name, values in expected.effects().items():
        assert list(found.effects()[name]) == list(values)
        assert_allclose(list(found.effects()[name].values()), list(values.values()), atol=1e-9)


@pytest.mark.parametrize(
    "levels", [["EU", "AS", "NA"], ["AA", "Aa", "aa"], ["02134", "60601"], ["", "a", " a", "null"]]
)
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x | g"])
def test_typed_text_is_never_respelled(tmp_path, levels, formula):
    frame = table(levels)
    expected = ols(formula, frame)
    assert expected.summary().n_obs == ROWS
    for name in ("t.parquet", "t.feather"):
        path = saved(frame, tmp_path / name)
        assert_same(ols(formula, path), expected)
        assert_allclose(expected.predict(path), expected.predict(frame))
    assert_same(ols(formula, ds.dataset(tmp_path / "t.parquet")), expected)
    for source in (frame, tmp_path / "t.parquet", pl.from_pandas(frame).lazy()):
        assert_same(fit_table(source, "y"), ols("y ~ g + x", frame))


ROLES = {
    "term": lambda data, **more: ols("y ~ x + g", data, **more),
    "effect": lambda data, **more: ols("y ~ x | g", data, **more),
    "cluster": lambda data, **more: ols("y ~ x", data, cluster="g", **more),
    "unit": lambda data, **more: ols("y ~ l(x)", data, unit="g", time="t", **more),
}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("in_parts", [False, True])
def test_letter_case_in_a_text_file(tmp_path, monkeypatch, role, in_parts):
    if in_parts:
        in_small_parts(monkeypatch)
    fit = ROLES[role]

    def both(levels):
        frame = table(levels).assign(t=K // len(levels))
        return frame, saved(frame, tmp_path / "t.csv")

    clean, path = both(["Acme", "Bree", "No"])
    untidy = clean.copy()
    untidy.loc[K % 7 == 0, "g"] = clean.g.replace({"Acme": "ACME", "Bree": "bree", "No": "no"})
    model = fit(saved(untidy, path))
    assert_same(model, fit(clean))
    assert "as one" in model.notes[0]
    model.save(tmp_path / "model.json")
    for each in (model, fastreg.load(tmp_path / "model.json")):
        assert_allclose(each.predict(path), fit(clean).predict(clean))
    assert_same(fit(path, match="exact"), fit(untidy))
    for levels in (["aB3x", "Ab3x", "Bree", "BREE"], ["AaBb", "AABB", "aabb"]):
        frame, path = both(levels)
        assert_same(fit(path), fit(frame))
    for levels in (["AA", "Aa", "aa"], ["CO", "Co", "Ni"]):
        frame, path = both(levels)
        with pytest.raises(ValueError, match=r"one level or several.*match='exact'"):
            fit(path)
        assert_same(fit(path, match="exact"), fit(frame))


def test_a_category_never_merges_by_case(tmp_path):
    frame = table(["AA", "Aa", "BB", "Bree", "BREE"])
    path = saved(frame, tmp_path / "t.csv")
    for model in (ols("y ~ C(g) + x", path), fit_table(path, "y", categorical="g")):
        assert_same(model, ols("y ~ g + x", frame))
        with pytest.raises(ValueError, match="'bb', which the fit never saw"):
            model.predict(written(tmp_path / "new.csv", "g,x", "bb,1"))
    assert len(ols("y ~ x | g", path, match="loose").effects()["g"]) == 3


def test_versions_codes_and_namibia(tmp_path):
    frame = table(["1.1", "1.10", "1.2"])
    path = saved(frame, tmp_path / "t.csv")
    with pytest.raises(ValueError, match=r"'1.1' and '1.10'.*match="):
        ols("y ~ x | g", path)
    exact = ols("y ~ x | g", path, match="exact")
    assert_same(exact, ols("y ~ x | g", frame))
    assert_allclose(exact.predict(path), exact.predict(frame))
    assert_allclose(exact.predict(saved(frame[1::3], path)), exact.predict(frame[1::3]))

    frame = table(["02134", "60601", "10001"])
    for fit in (lambda: ols("y ~ g", saved(frame, path)), lambda: fit_table(path, "y")):
        with pytest.raises(ValueError, match="a code or a number"):
            fit()
    assert len(ols("y ~ C(g)", path).coef_) == 2
    assert len(ols("y ~ I(g)", path).coef_) == 1

    frame = table(["EU", "AS", "NA"])
    for role in ("term", "effect", "cluster"):
        with pytest.raises(ValueError, match="NA among codes"):
            ROLES[role](saved(frame, path))
        assert_same(ROLES[role](path, not_na="NA"), ROLES[role](frame))
        assert ROLES[role](path, na="NA").summary().n_obs == 80
        quoted = ROLES[role](saved(frame, path, quoting=csv.QUOTE_NONNUMERIC))
        assert_same(quoted, ROLES[role](frame))
        assert_allclose(quoted.predict(path), quoted.predict(frame))
    parts = [saved(own, tmp_path / f"{name}.csv") for name, own in frame.groupby("g")]
    with pytest.raises(ValueError, match="NA among codes"):
        ols("y ~ x | g", parts)
    assert ols("y ~ x | g", saved(table(["Asia", "EU", "NA"]), path)).summary().n_obs == 80


@pytest.mark.parametrize("levels", [["-1.5", "0.25", "3"], ["$1,750", "$900"], ["7", "8", ""]])
def test_numbers_as_typed_text_are_refused(tmp_path, levels):
    frame = table(levels)
    for source in (frame, saved(frame, tmp_path / "t.parquet")):
        with pytest.raises(ValueError, match="looks like numbers"):
            ols("y ~ g", source)
        with pytest.raises(ValueError, match="looks like numbers"):
            fit_table(source, "y")
        assert len(ols("y ~ C(g)", source).coef_) == len(levels) - 1


def test_amounts_are_neither_levels_nor_skipped(tmp_path):
    frame = table([f"{60 + k / 7:.2f}K" for k in K])
    for fit in (lambda data: ols("y ~ g", data), lambda data: fit_table(data, "y")):
        with pytest.raises(ValueError, match="looks like numbers"):
            fit(saved(frame, tmp_path / "t.csv"))
        with pytest.raises(ValueError, match="mixes text"):
            fit(table([1.5, 2.5, "n.a."]))


def test_percentages_and_long_integers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for k in range(1, 9):
        book.active.append([k * 11 / 1000, 2.2 * k + k % 2])
        book.active.cell(k + 1, 1).number_format = "0.0%"
    book.save(tmp_path / "t.xlsx")
    lines = (f"{k * 11 / 10}%,{2.2 * k + k % 2}" for k in range(1, 9))
    path = written(tmp_path / "t.csv", "x,y", *lines)
    models = [ols("y ~ x", each) for each in (path, tmp_path / "t.xlsx")]
    assert_allclose(models[0].coef_, models[1].coef_, 1e-13)
    assert_allclose(models[0].predict(tmp_path / "t.xlsx"), models[1].predict(path), 1e-13)
    lines = [f"{17 * 10**17 + 3 * k},{6 * k}" for k in range(50)]
    assert_allclose(ols("y ~ t", written(path, "t,y", *lines, ",5")).coef_, [2])


def test_decimals_are_the_nearest_floats(tmp_path):
    prices = [Decimal(int(k)) / 100 for k in K]
    narrow = [pa.decimal32(5, 2)] * (ARROW_VERSION >= 22)  # Earlier ones cannot write it.
    for kind in (pa.decimal128(10, 2), pa.decimal128(38, 20), *narrow):
        arrow = pa.table({"p": pa.array(prices, kind), "y": 1.0 * (K > 35), "x": np.sin(K)})
        pq.write_table(arrow, tmp_path / "t.parquet")
        for source in (arrow, tmp_path / "t.parquet", pl.read_parquet(tmp_path / "t.parquet")):
            assert_allclose(ols("y ~ I(p > 0.35)", source).coef_, [1])
        twice = pa.concat_tables([arrow, arrow])
        for source in (twice, twice.to_reader(7)):
            assert ols("y ~ 1 | p", source).summary().n_obs == 2 * ROWS


def test_a_stored_index_is_no_term(tmp_path):
    frame = table(["a", "b"]).query("x > -1")
    path = saved(frame, tmp_path / "t.parquet")
    for source in (path, pq.read_table(path), ds.dataset(path)):
        assert_same(ols("y ~ .", source), ols("y ~ .", frame))


def test_a_number_is_a_label_or_a_position_and_never_either(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)))
    assert fit_table(frame, 2).target == "2"
    path = saved(frame.rename(columns=str), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="a name or a position"):
        fit_table(path, 2)
    assert fit_table(path, "2").target == "2"
    assert fit_table(saved(table(["a", "b"]), path), 3).target == "y"


def test_text_is_skipped_only_if_it_names_rows():
    rng = np.random.default_rng(0)
    for rows, is_used in [(40, True), (10, True), (9, False)]:
        state = np.repeat([f"state {k}" for k in range(51)], rows)
        frame = pd.DataFrame({"g": state, "x": rng.normal(size=len(state))}).eval("y = x * x")
        assert ("g" in fit_table(frame, "y").features) == is_used


@pytest.mark.parametrize("mark", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/a"])
def test_a_table_with_a_log_is_refused(tmp_path, mark):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    (tmp_path / "data").mkdir()
    path = saved(table(["a"]), tmp_path / "data/t.parquet")
    for source in (tmp_path, tmp_path / "data", tmp_path / "**/*.parquet"):
        with pytest.raises(ValueError, match=r"(Delta|Iceberg|Hudi) table.*read it with"):
            ols("y ~ x", source)
    assert ols("y ~ x", path).summary().n_obs == ROWS


def test_a_writers_leavings_are_left_out_and_parts_are_in_order(tmp_path):
    frame = table(["a"])
    for k in range(12):
        saved(frame[10 * k : 10 * k + 10], tmp_path / f"part.{k}.parquet")
    (tmp_path / "_temporary/0").mkdir(parents=True)
    saved(frame, tmp_path / "_temporary/0/part.0.parquet")
    frame.to_parquet(tmp_path / "part.12.parquet._COPYING_")
    (tmp_path / "_SUCCESS").touch()
    expected = ols("y ~ x", frame)
    for source in (tmp_path, tmp_path / "*", tmp_path / "**/*.parquet"):
        assert_allclose(expected.predict(source), expected.predict(frame))


def test_a_dask_graph_runs_once():
    frame = table(list("abcdef")).assign(h=K % 7)
    runs = []

    def sampled(part):
        runs.append(part.sample(frac=0.8, random_state=len(runs)))
        return runs[-1]

    lazy = dd.from_pandas(frame, 1).map_partitions(sampled, meta=frame[:0])
    model = ols("y ~ x | g + h", lazy)
    assert len(runs) == 1
    assert_same(model, ols("y ~ x | g + h", runs[0]))


def test_totals_are_left_out_or_refused(tmp_path):
    frame = table([f"firm {k}" for k in K]).eval("x = x + 5\ny = y + 20").round(3)
    frame["d"] = 1 * (K == 7)
    header, *rows = frame.to_csv(index=False).splitlines()
    expected = ols("y ~ x", frame)

    def row(label, x, y, d=1):
        return f"{label},{x:.3f},{y:.3f},{d}"

    def fit(*lines):
        return ols("y ~ x", written(tmp_path / "t.csv", header, *lines))

    total = row("Total", frame.x.sum(), frame.y.sum())
    average = row("Average", frame.x.mean(), frame.y.mean(), 0.008)
    for below in ([total], [total, average], [average, total], [average]):
        assert_same(fit(*rows, *below), expected)
        assert len(expected.predict(tmp_path / "t.csv")) == ROWS + len(below)
    with pytest.raises(ValueError, match="data row 1 is labelled as a total"):
        fit(total, *rows)
    with pytest.raises(ValueError, match="data row 121 is labelled as a total"):
        fit(*rows, row("Total", 1.02 * frame.x.sum(), 1.02 * frame.y.sum()))
    for lines in ([*rows, row("Total", 5.5, 80.25)], [row("Total", 5.5, 80.25), *rows]):
        assert fit(*lines).summary().n_obs == ROWS + 1


def test_rows_are_neither_swallowed_nor_invented(tmp_path):
    path = tmp_path / "t.csv"
    for form in ("{name},{k},{y}", "{k},{name},{y}", "{k},{y},{name}"):
        rows = [form.format(name='"' if k in (30, 170) else "a", k=k, y=k % 7) for k in range(200)]
        written(path, form.format(name="name", k="x", y="y"), *rows)
        with pytest.raises(ValueError, match="would swallow the rows"):
            ols("y ~ x", path)
        assert ols("y ~ x", path, quote="").summary().n_obs == 200
    written(path, "2019,2020,2021", *(f"{k},{k * k % 5},{k % 3}" for k in range(9)))
    with pytest.raises(ValueError, match="may be a header"):
        fit_table(path, 3)


def test_units_and_a_preamble(tmp_path):
    rows = [f"{1980 + k},{7 - k / 10 + k % 2}" for k in range(20)]
    path = tmp_path / "t.csv"
    expected = ols("Extent ~ Year", written(path, "Year,Extent", *rows))
    model = ols("Extent ~ Year", written(path, "Year,Extent", "YYYY,10^6 sq km", *rows))
    assert_same(model, expected)
    assert "units" in model.notes[0]
    settings = ["Channel,Gain,Offset", *(f"Setting {k},{k}" for k in range(11))]
    written(path, *settings, "Time,A,B", *(f"{k},{k * k},{k % 3}" for k in range(20)))
    with pytest.raises(ValueError, match=r"line 2;.*'Channel', 'Gain'.*skip="):
        fit_table(path, 2)


def test_a_lag_does_not_change_the_reading(tmp_path):
    rows = (f'{k},{k * k % 11},"{2500 + 7.5 * k:,.1f}"' for k in range(30))
    path = written(tmp_path / "t.csv", "t,x,y", *rows)
    frame = pd.read_csv(path, thousands=",")
    assert_same(ols("y ~ l(x)", path, time="t"), ols("y ~ l(x)", frame, time="t"))


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
def test_odd_columns():
    frame = table(["a", "b"])
    expected = ols("y ~ x", frame)
    lazy = pl.from_pandas(frame).lazy().with_columns(big=pl.lit(1, pl.Int128))
    assert_same(ols("y ~ x", lazy), expected)
    database = duckdb.connect()
    database.register("t", frame)
    query = "SELECT *, union_value(a := 1) AS u, 'infinity'::DATE AS day FROM t"
    assert_same(ols("y ~ x", database.sql(query)), expected)
    assert_same(ols("y ~ x", database.execute(query)), expected)
    with pytest.raises(ValueError, match="'day' has a date of infinity"):
        ols("y ~ day", database.sql(query))
    with pytest.raises(ValueError, match="'u' holds"):
        ols("y ~ u", database.sql(query))
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array(K % 2, pa.int8()))
    runs = pa.compute.run_end_encode(pa.array(sorted(frame.g)))
    arrow = pa.table({"y": frame.y, "b": flags, "g": runs})
    plain = {"y": frame.y, "b": K % 2 > 0, "g": sorted(frame.g)}
    for source in (arrow, arrow.to_reader(50)):
        assert_same(ols("y ~ b | g", source), ols("y ~ b | g", plain))
    reader = pa.Table.from_pandas(frame).to_reader()
    model = ols("y ~ x", reader)
    with pytest.raises(ValueError, match="no rows left"):
        model.predict(reader)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_numbers_that_do_not_fit_the_disk_are_read_again(tmp_path, monkeypatch, suffix):
    frame = table(list("abcdef")).assign(h=K % 7)
    frame.loc[5, "x"] = np.nan
    expected = ols("y ~ x | g + h", frame, cluster="h")
    path = saved(frame, tmp_path / f"t{suffix}")
    in_small_parts(monkeypatch)
    monkeypatch.setattr("fastreg._base.thresholds.STORE_BYTES", 0)
    monkeypatch.setattr("fastreg._tables.store.disk_budget", lambda: 10 * ROWS)
    assert_same(ols("y ~ x | g + h", path, cluster="h"), expected)


def test_the_store_gives_the_frames_very_bits(tmp_path, monkeypatch):
    frame = table(list("abcdef")).assign(h=K % 7)
    frame.loc[5, "x"] = np.nan
    expected = ols("y ~ x | g + h", frame, cluster="h").summary()
    monkeypatch.setattr("fastreg._base.thresholds.BATCH_ROWS", 7)
    monkeypatch.setattr("fastreg._base.thresholds.CODED_ROWS", 20)
    for budget in (0, 1000, 10**6):
        monkeypatch.setattr("fastreg._base.thresholds.STORE_BYTES", budget)
        for source in (saved(frame, tmp_path / "t.parquet"), pl.from_pandas(frame).lazy()):
            found = ols("y ~ x | g + h", source, cluster="h").summary()
            assert_array_equal(found.std_error, expected.std_error)


def test_the_limit_on_memory_is_the_containers(tmp_path):
    (tmp_path / "membership").write_text("0::/pod/job\n")
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/memory.max").write_text("5000\n")
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    assert machine.cgroup_memory(str(tmp_path), str(tmp_path / "membership")) == 5000


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on a file's size")
def test_a_full_disk_gives_a_clear_error():
    code = """
import resource, numpy as np, pyarrow as pa, fastreg, fastreg._tables.store
fastreg._base.thresholds.STORE_BYTES = 0
resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
fastreg.ols("y ~ 1 | g", pa.table({"y": np.arange(9e3), "g": np.arange(9000) % 7}).to_reader())
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "temporary disk has no room" in ended.stderr.splitlines()[-1]


def test_a_stored_model_has_no_path_and_no_cell_but_its_levels(tmp_path):
    rows = [f"{k},{k * k % 7},{k} secret" for k in range(60)]
    path = written(tmp_path / "t.csv", "A secret title", "", "x,y,z", *rows, "Source: a secret")
    model = fit_table([path, path], "y")
    assert len(model.notes) == 4
    model.save(tmp_path / "model.json")
    text = json.dumps(json.loads((tmp_path / "model.json").read_text()))
    for stored in (text.encode(), pickle.dumps(model)):
        assert b"secret" not in stored
        assert tmp_path.name.encode() not in stored


def regions():
    x, z, y = np.random.default_rng(0).integers(10, 99, (3, 36))
    return pd.DataFrame({"g": np.repeat(["East", "North", "South"], 12), "x": x, "z": z, "y": y})


def labelled(label, values):
    return pd.DataFrame([{"g": label, **values}])


@pytest.mark.parametrize("labels", [("Total", "Count"), ("Total", "Max"), ("Mean", "SD")])
def test_statistics_below_a_total_are_left_out_with_it(tmp_path, labels):
    frame = regions()
    ways = {"Total": "sum", "Count": "count", "Max": "max", "Mean": "mean", "SD": "std"}
    below = [labelled(label, frame[["x", "z", "y"]].agg(ways[label])) for label in labels]
    pd.concat([frame, *below]).to_csv(tmp_path / "t.csv", index=False)
    assert_allclose(ols("y ~ x + z", tmp_path / "t.csv").coef_, ols("y ~ x + z", frame).coef_)


def test_a_state_is_no_statistic(tmp_path):
    frame = regions().replace("South", "SD")
    total = labelled("Total", frame[["x", "z", "y"]].sum())
    for parts in ([frame], [frame, total]):
        pd.concat(parts).to_csv(tmp_path / "t.csv", index=False)
        assert ols("y ~ x + z", tmp_path / "t.csv").summary().n_obs == len(frame)


def test_subtotals_and_a_first_row_of_sums_are_refused(tmp_path):
    frame = regions()
    runs = [
        part
        for name, rows in frame.groupby("g")
        for part in (rows, labelled(f"{name} Total", rows[["x", "z", "y"]].sum()))
    ]
    world = labelled("World", frame[["x", "z", "y"]].sum())
    for parts, cause in [(runs, "is a subtotal"), ([world, frame], "holds the sums")]:
        pd.concat(parts).to_csv(tmp_path / "t.csv", index=False)
        with pytest.raises(ValueError, match=cause):
            ols("y ~ x + z", tmp_path / "t.csv")


def test_a_partition_of_flags_is_a_flag(tmp_path):
    frame = regions().assign(g=lambda d: d.x % 2 == 0)
    frame.to_parquet(tmp_path / "hive", partition_cols=["g"])
    from_folder, from_frame = (ols("y ~ x + g", each) for each in (tmp_path / "hive", frame))
    assert from_folder.summary().names == from_frame.summary().names
    assert_allclose(from_folder.predict(frame), from_frame.predict(frame))
