"""Predictions into Parquet, and fits of stored arrays. As a script, it prints a job's memory."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import fastreg
import memory


def write_predictions(model: str, path: str, out: str) -> str:
    from fastreg.cli import main

    assert main(["predict", model, path, "--keep", "id", "-o", out]) == 0
    return out


def opened(path: str) -> Any:
    if Path(path).suffix == ".h5":
        import h5py

        return h5py.File(path)
    import zarr

    return zarr.open_group(path, mode="r")


def fit_stored(path: str) -> np.ndarray:
    arrays = opened(path)
    return fastreg.fit(arrays["X"], arrays["y"]).coef_


if __name__ == "__main__":
    job = write_predictions if sys.argv[1].endswith(".json") else fit_stored
    print(memory.private_peak(lambda: job(*sys.argv[1:])))
