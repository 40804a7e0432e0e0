"""One frame in each of the places where a table may lie."""

import pyarrow as pa
import pyarrow.parquet as pq

KINDS = ["frame", "csv", "parquet", "stream", "dask"]


def in_small_parts(monkeypatch):
    """Make even a small table stream in several parts."""
    monkeypatch.setattr("fastreg._base.thresholds.PART_VALUES", 500)
    monkeypatch.setattr("fastreg._base.thresholds.STORE_BYTES", 2000)
    monkeypatch.setattr("fastreg._base.thresholds.CODED_ROWS", 50)
    monkeypatch.setattr("fastreg._base.thresholds.WHOLE_SHARE", 0)
    monkeypatch.setattr("fastreg._base.thresholds.HELD_VALUES", 100)
    monkeypatch.setattr("fastreg._base.thresholds.JOINED_VALUES", 100)


def source_of(kind, frame, folder):
    """A stream can be read only once, so each use needs a new call."""
    half = len(frame) // 2
    if kind == "csv":
        frame[:half].to_csv(folder / "a.csv", index=False)
        frame[half:].to_csv(folder / "b.csv", index=False)
        return [folder / "a.csv", folder / "b.csv"]
    if kind == "dask":
        import dask.dataframe as dd

        return dd.from_pandas(frame.reset_index(drop=True), npartitions=3)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if kind == "parquet":
        pq.write_table(table, folder / "table.parquet", row_group_size=half // 2 + 1)
        return folder / "table.parquet"
    return table.to_reader(37) if kind == "stream" else frame
