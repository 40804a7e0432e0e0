"""Run the benchmarks, print their tables and draw the chart. Other arguments go to pytest."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
QUICK_TESTS = "test_fit[ or test_small_fit or test_predict[ or test_gradient"
OWN_TESTS = "test_fit[ or test_fit_in_float32 or test_predict["
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
THREAD_VARIABLES += ["NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"]
HELD_TO_AVX2 = {
    "FASTREG_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def shape(text: str) -> tuple[int, int]:
    rows, features = (int(float(part)) for part in re.split("[x×,]", text.lower()))
    if not rows > features > 0:
        raise argparse.ArgumentTypeError("there must be more rows than features")
    return rows, features


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pack_data(path: Path, target: str, archive: Path) -> tuple[int, int]:
    """Keep a table's complete rows of numbers, so that no entrant is timed on reading them."""
    import numpy as np
    import pandas as pd

    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    table = pd.read_parquet(path) if is_parquet else pd.read_csv(path, sep=None, engine="python")
    numbers = table.select_dtypes(["number", "bool"]).astype(float).dropna()
    if target not in numbers or min(numbers.shape) < 2:
        sys.exit(f"--target must be one of several columns of numbers: {', '.join(numbers)}")
    print(f"{len(numbers):,} of {len(table):,} rows are complete. Left out, as not numbers:")
    print(", ".join(table.columns.difference(numbers.columns)) or "nothing")
    X = np.ascontiguousarray(numbers.drop(columns=target))
    np.savez(archive, X=X, y=numbers[target])
    return X.shape


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--quick", action="store_true", help="fit, predict and gradient at one shape"
    )
    own = parser.add_mutually_exclusive_group()
    own.add_argument(
        "--shape", type=shape, action="append", help="fit and predict on made-up ROWSxFEATURES"
    )
    own.add_argument("--data", type=Path, help="fit and predict on a CSV or Parquet file")
    parser.add_argument("--target", help="the column of --data to fit on its other numbers")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument(
        "--passes", type=int, default=1, help="repeat it all, and keep each entrant's best"
    )
    parser.add_argument("--avx2", action="store_true", help="hold all who allow it to AVX2")
    parser.add_argument("--chart", type=Path, default=Path(".benchmarks/fit.png"))
    flags, for_pytest = parser.parse_known_args()
    # Libraries read these as they load, so nothing is imported until they are set.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(flags.threads)))
    os.environ.update(HELD_TO_AVX2 if flags.avx2 else {}, FASTREG_BENCH_QUICK="1" * flags.quick)
    if bool(flags.data) != bool(flags.target):
        parser.error("--data and --target go together")
    with tempfile.TemporaryDirectory() as folder:
        if flags.data:
            archive = os.environ["FASTREG_BENCH_DATA"] = os.path.join(folder, "data.npz")
            flags.shape = [pack_data(flags.data, flags.target, Path(archive))]
        if flags.shape:
            os.environ["FASTREG_BENCH_SHAPES"] = json.dumps(flags.shape)
        if flags.shape or flags.quick:
            for_pytest = ["-k", OWN_TESTS if flags.shape else QUICK_TESTS, *for_pytest]
        return run(flags, for_pytest)


def run(flags: argparse.Namespace, for_pytest: list[str]) -> int:
    import report

    saved = Path(".benchmarks/last.json")
    saved.parent.mkdir(exist_ok=True)
    line = [sys.executable, "-m", "pytest", "-q", "-rfE", "-W", "ignore", HERE, *for_pytest]
    status, passes = 0, []
    for _ in range(flags.passes):
        saved.write_text("")
        status = (
            subprocess.call([*line, "--benchmark-quiet", f"--benchmark-json={saved}"]) or status
        )
        if text := saved.read_text():
            passes.append(json.loads(text))
    if passes:
        results = report.best_of(passes)
        saved.write_text(json.dumps(results))
        print(f"\n{report.setting(results)}\n\n{report.tables(results)}")
        print(f"\n## Against the fastest peer\n\n{report.against_the_fastest(results)}")
        if report.draw_chart(results, flags.chart):
            print(f"\nThe chart is in {flags.chart}")
    return status


if __name__ == "__main__":
    sys.exit(main())
