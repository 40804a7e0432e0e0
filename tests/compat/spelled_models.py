"""Models of numbers and times that were spelled. Run it under a release to record them."""

import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg
from level_types import as_source


def table():
    k = np.arange(30)
    months = pd.date_range("2010-01-01", periods=36, freq="MS")
    months = months[np.arange(36) % 6 != 5]
    return pd.DataFrame(
        {
            "y": k * k % 13 + k / 4,
            "x": k * 7 % 11,
            "share": [f"{value}%" for value in k * 5 % 17],
            "price": [f"${1000 + 250 * value:,.2f}" for value in k % 7],
            "numerals": [str(value / 4) for value in k * 3 % 10],
            "flag": k % 3 == 0,
            "words": np.where(k % 3 == 0, "true", "false"),
            "month": months,
            "day": months.strftime("%d/%m/%Y").str.replace("01/", "13/", n=1),
            "yyyymm": months.year * 100 + months.month,
            "period": months.strftime("%Y-%m"),
        }
    )


CALLS = {
    "units": lambda data: fastreg.fit_table(data, "y", features=["share", "price", "numerals"]),
    "date": lambda data: fastreg.fit_table(data, "y", features=["day"]),
    "flags": lambda data: fastreg.ols("y ~ flag:x + x:words", data),
    "dates apart": lambda data: fastreg.ols("y ~ l(x)", data, time="month"),
    "integers apart": lambda data: fastreg.ols("y ~ l(x)", data, time="yyyymm"),
    "periods apart": lambda data: fastreg.ols("y ~ l(x)", data, time="period"),
}

if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        for source in ("frame", "parquet", "csv"):
            for call, fit in CALLS.items():
                data = as_source(table(), source, Path(scratch))
                model = fit(data)
                model.save(Path(scratch, "model.json"))
                record = {
                    "case": [source, call],
                    "predictions": model.predict(data).round(9).tolist(),
                    "model": json.loads(Path(scratch, "model.json").read_text(encoding="utf-8")),
                }
                print(json.dumps(record, separators=(",", ":")))
