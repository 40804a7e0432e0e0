"""Panels of workers and firms, from well connected to barely so."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from workloads import THREADS

YEARS, REGRESSORS = 10, 10
NAMES = [f"x{j}" for j in range(REGRESSORS)]


def _firms(design: str, rows: int, rng: np.random.Generator) -> np.ndarray:
    workers = rows // YEARS
    if design != "low mobility":
        return (np.arange(rows) if design == "ring" else rng.integers(0, rows, rows)) % (
            workers // 23
        )
    firms = rng.integers(0, workers // 2, (workers, YEARS))
    for year in range(1, YEARS):
        firms[:, year] = np.where(rng.random(workers) < 0.05, firms[:, year], firms[:, year - 1])
    return firms.ravel()


@lru_cache(maxsize=1)
def panel(design: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    (worker, year), firm = np.divmod(np.arange(rows), YEARS), _firms(design, rows, rng)
    frame = {"worker": worker, "firm": firm, "year": year, "kind": rng.integers(0, 100, rows)}
    effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in (worker, firm, year))
    y = effects + rng.normal(size=rows)
    for j, name in enumerate(NAMES):
        frame[name] = rng.normal(size=rows) + effects * rng.uniform(-0.5, 0.5)
        y += frame[name] * (j + 1) / REGRESSORS
    return pd.DataFrame(frame | {"y": y})


def fereg_ways(formula: str, frame: pd.DataFrame, names: list[str]) -> list[Callable[[], Any]]:
    import fereg

    def fit(**options: Any) -> tuple[np.ndarray, np.ndarray]:
        model = fereg.feols(formula, frame, vcov={"CRV1": "worker"}, nthreads=THREADS, **options)
        return model.coef()[names].to_numpy(), model.se()[names].to_numpy()

    return [fit, partial(fit, lean=True)]
