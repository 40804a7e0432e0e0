"""Correct digits on NIST's regression sets: python benchmarks/digits.py FOLDER

The folder holds NAME.csv for each set, with y first, and certified.json.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression
from statsmodels.api import OLS

import fastreg


def fit_all(X: np.ndarray, y: np.ndarray, intercept: bool) -> dict[str, np.ndarray]:
    design = np.c_[np.ones(len(y)), X] if intercept else X

    def theirs(**options: float) -> np.ndarray:
        model = LinearRegression(fit_intercept=intercept, **options).fit(X, y)
        return np.r_[model.intercept_, model.coef_][1 - intercept :]

    return {
        "fastreg": fastreg.fit(X, y, fit_intercept=intercept).theta_,
        "scikit-learn": theirs(),
        "scikit-learn, tol=1e-16": theirs(tol=1e-16),
        "NumPy lstsq": np.linalg.lstsq(design, y)[0],
        "statsmodels": OLS(y, design).fit().params,
        "statsmodels, QR": OLS(y, design).fit("qr").params,
    }


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    sets = json.loads((folder / "certified.json").read_text())
    for index, name in enumerate(name for name in sets if (folder / f"{name}.csv").exists()):
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        model, X = sets[name]["model"], table[:, 1:]
        if model["kind"] == "polynomial":
            X = np.column_stack([X[:, 0] ** k for k in range(1, model["degree"] + 1)])
        fits = fit_all(X, table[:, 0], model["intercept"])
        if not index:
            print(f"| set | {' | '.join(fits)} |\n|---|{'--:|' * len(fits)}")
        certified = np.array(sets[name]["coefficients"], float)
        errors = [abs(theta / certified - 1).max().clip(1e-15, 1) for theta in fits.values()]
        print(f"| {name} | {' | '.join(f'{abs(np.log10(error)):.1f}' for error in errors)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
