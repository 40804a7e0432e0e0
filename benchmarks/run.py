"""Run the benchmarks, print their tables and draw the chart. Other arguments go to pytest."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
QUICK_TESTS = "test_fit[ or test_small_fit or test_predict[ or test_gradient"
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
THREAD_VARIABLES += ["NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"]
HELD_TO_AVX2 = {
    "FASTREG_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--quick", action="store_true", help="fit, predict and gradient at one shape"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--passes", type=int, default=1, help="repeat it all, and keep each entrant's best"
    )
    parser.add_argument("--avx2", action="store_true", help="hold all who allow it to AVX2")
    parser.add_argument("--chart", type=Path, default=Path(".benchmarks/fit.png"))
    flags, for_pytest = parser.parse_known_args()
    # Libraries read these as they load, so nothing is imported until they are set.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(flags.threads)))
    os.environ.update(HELD_TO_AVX2 if flags.avx2 else {}, FASTREG_BENCH_QUICK="1" * flags.quick)
    import report

    saved = Path(".benchmarks/last.json")
    saved.parent.mkdir(exist_ok=True)
    line = [sys.executable, "-m", "pytest", "-q", "-rfE", "-W", "ignore", HERE]
    line += ["-k", QUICK_TESTS, *for_pytest] if flags.quick else for_pytest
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
        if report.draw_chart(results, flags.chart):
            print(f"\nThe chart is in {flags.chart}")
    return status


if __name__ == "__main__":
    sys.exit(main())
