"""The table of ratios and the chart, from pytest-benchmark's JSON."""

from importlib import metadata
from pathlib import Path
from typing import Any

Entry = dict[str, Any]
PACKAGES = "numpy scikit-learn scikit-learn-intelex polars-ds glum statsmodels numba pandas dask-ml"


def best_of(passes: list[dict[str, Any]]) -> dict[str, Any]:
    """A shared machine has slow spells that outlast one entrant's turn."""
    timings: dict[str, list[Entry]] = {}
    for results in passes:
        for result in results["benchmarks"]:
            timings.setdefault(result["fullname"], []).append(result)
    best = [min(results, key=lambda result: result["stats"]["min"]) for results in timings.values()]
    return {**passes[0], "benchmarks": best}


def contests(results: dict[str, Any]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for result in results["benchmarks"]:
        entry = result["extra_info"]
        entry["ms"] = 1000 * result["stats"]["min"] / entry.get("per", 1)
        grouped.setdefault(result["group"], []).append(entry)
    return grouped


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} absent"


def setting(results: dict[str, Any]) -> str:
    from threadpoolctl import threadpool_info

    import fastreg

    machine = results["machine_info"]
    ours = "fastreg {version}: {backend}, {isa}, {threads} threads".format(**fastreg.info())
    blas = [f"{p['internal_api']} on {p.get('architecture')} kernels" for p in threadpool_info()]
    system = f"{machine['cpu'].get('brand_raw')}; Python {machine['python_version']}"
    return "\n".join([system, "; ".join([ours, *blas]), ", ".join(map(_version, PACKAGES.split()))])


def _row(entry: Entry, first: Entry) -> str:
    if "absent" in entry:
        return f"  {entry['entrant']:32} absent"
    error = f"{entry['error']:8.0e}{'' if entry['right'] else ' WRONG'}" if "error" in entry else ""
    if "peak_mb" in entry:
        error += "  process peak {peak_mb:.0f} MB; {tenth_peak_mb:.0f} at a tenth".format(**entry)
    milliseconds = f"{entry['ms']:,.{3 if entry['ms'] < 1 else 1}f}"
    ratio = entry["ms"] / first["ms"]
    return f"  {entry['entrant']:32}{milliseconds:>10}{ratio:9.2f}{entry['extra_mb']:10.1f} {error}"


def table(results: dict[str, Any]) -> str:
    lines = [f"{'best time':>38} in ms   × first  extra MB    error"]
    for contest, entries in contests(results).items():
        lines += [contest, *(_row(entry, entries[0]) for entry in entries)]
    return "\n".join(lines)


def draw_chart(results: dict[str, Any], path: Path) -> bool:
    """Returns whether there were fits to draw."""
    from matplotlib.figure import Figure

    from peers import FITS

    fits = {
        contest: [e for e in entries if e["entrant"] in ("fastreg", *FITS) and "absent" not in e]
        for contest, entries in contests(results).items()
        if contest.startswith("fit,") and any(e["entrant"] == "limit: one read" for e in entries)
    }
    if not fits:
        return False
    figure = Figure(figsize=(2.4 + 1.9 * len(fits), 3.1), layout="constrained")
    panels = figure.subplots(1, len(fits), sharey=True, squeeze=False)[0]
    for ax, (contest, entries) in zip(panels, fits.items(), strict=True):
        times = [entry["ms"] for entry in entries]
        colours = ["#d6551f"] + ["#9db2c6"] * (len(times) - 1)
        bars = ax.barh([entry["entrant"] for entry in entries], times, color=colours)
        labels = [f"{times[0]:.0f} ms", *(f"{ms / times[0]:.1f}×" for ms in times[1:])]
        ax.bar_label(bars, labels, padding=3, fontsize=9)
        ax.set(title=contest.removeprefix("fit, "), xlim=(0, 1.45 * max(times)), xticks=[])
        ax.spines[["top", "right", "bottom"]].set_visible(False)
        ax.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.suptitle("Time to fit rows × features, as a multiple of fastreg's")
    figure.savefig(path, dpi=110)
    return True
