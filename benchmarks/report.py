"""The tables of ratios and the chart, from pytest-benchmark's JSON."""

from importlib import metadata
from pathlib import Path
from typing import Any

from workloads import SHAPES, shape_name

Entry = dict[str, Any]
LARGE_JOB_MS = 5
NOT_PEERS = ("fastreg", "limit", "OpenBLAS")
PACKAGES = "numpy scikit-learn scikit-learn-intelex polars-ds glum statsmodels numba pandas"
PACKAGES += " dask-ml polars polars-ols duckdb scipy adelie pyfixest wildboottest pyarrow"
PACKAGES += " himalaya"


def _seconds(result: Entry) -> float:
    return result["extra_info"].get("seconds", result["stats"]["min"])


def best_of(passes: list[dict[str, Any]]) -> dict[str, Any]:
    """A shared machine has slow spells that outlast one entrant's turn."""
    timings: dict[str, list[Entry]] = {}
    for results in passes:
        for result in results["benchmarks"]:
            timings.setdefault(result["fullname"], []).append(result)
    best = [min(results, key=_seconds) for results in timings.values()]
    return {**passes[0], "benchmarks": best}


def contests(results: dict[str, Any]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for result in results["benchmarks"]:
        entry = result["extra_info"]
        entry["ms"] = 1000 * _seconds(result) / entry.get("per", 1)
        entry["file"] = Path(result["fullname"].partition("::")[0]).stem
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


def _time(ms: float) -> str:
    value, unit = (1000 * ms, "µs") if ms < 1 else (ms, "ms") if ms < 1000 else (ms / 1000, "s")
    return f"{value:.{1 if value < 20 else 0}f} {unit}"


def _ratio(entry: Entry, first: Entry) -> str:
    if "absent" in entry:
        return "absent"
    ratio = entry["ms"] / first["ms"]
    over = "over " if entry.get("stopped") else ""
    return f"{over}{ratio:.{2 if ratio < 2 else 1 if ratio < 20 else 0}f}×"


def _remark(entry: Entry) -> str:
    if entry.get("right") is False:
        return f"off by {entry['error']:.0e}"
    if entry.get("errors_differ", 0) > 1e-6:
        return f"errors {entry['errors_differ']:.0e} apart"
    if "remark" in entry:
        return entry["remark"]
    if entry.get("shows_memory"):
        return f"{entry['peak_mb']:.0f} MB"
    return ""


def _markdown(head: list[str], rows: list[list[str]], align: str) -> str:
    lines = [head, [{"l": "---", "r": "--:"}[side] for side in align], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _by_shape(work: str, columns: dict[str, list[Entry]]) -> str:
    """One piece of work, with a column for each shape."""
    cells: dict[str, dict[str, str]] = {}
    for shape, (first, *others) in columns.items():
        cells.setdefault(f"**{first['entrant']}**", {})[shape] = _time(first["ms"])
        for entry in others:
            cells.setdefault(entry["entrant"], {})[shape] = (
                f"{_ratio(entry, first)} {_remark(entry)}".strip()
            )
        cells.setdefault("fastreg's memory", {})[shape] = f"{first['extra_mb']:.0f} MB"
        for name, cell in zip(("serial", "16 cores"), _serial(first), strict=True):
            cells.setdefault(name, {})[shape] = cell
    rows = [[name, *(row.get(shape, "") for shape in columns)] for name, row in cells.items()]
    return _markdown([work, *columns], rows, "l" + "r" * len(columns))


def _serial(entry: Entry) -> list[str]:
    """The share of the time on one thread, and the gain that Amdahl's law then allows."""
    if entry["ms"] < LARGE_JOB_MS or "serial" not in entry or "per" in entry:
        return ["", ""]
    share = entry["serial"]
    return [f"{100 * share:.0f}%", f"{1 / (share + (1 - share) / 16):.0f}×"]


def _by_work(grouped: dict[str, list[Entry]]) -> str:
    """A row for each entrant that the first is set against."""
    rows = []
    for contest, (first, *others) in grouped.items():
        work = contest + first["entrant"].removeprefix("fastreg")
        megabytes = first["peak_mb"] if "peak_mb" in first else first["extra_mb"]
        own = [work, _time(first["ms"]), f"{megabytes:.0f} MB"]
        own += _serial(first)
        for entry in others:
            rows.append([*own, entry["entrant"], _ratio(entry, first), _remark(entry)])
            own = [""] * len(own)
        if not others:
            rows.append([*own, "", "", ""])
    head = ["work", "fastreg", "memory", "serial", "16 cores", "beside", "takes", "remark"]
    return _markdown(head, rows, "lrrrrlrl")


def tables(results: dict[str, Any]) -> str:
    """Markdown, with a section for each file of benchmarks."""
    shapes, parts = set(map(shape_name, SHAPES)), []
    files: dict[str, dict[str, list[Entry]]] = {}
    for contest, entries in contests(results).items():
        files.setdefault(entries[0]["file"], {})[contest] = entries
    for file, grouped in files.items():
        parts.append(f"## {file}")
        for work in ("fit", "fit in float32", "predict", "cost and gradient"):
            names = [name for name in grouped if name.removeprefix(f"{work}, ") in shapes]
            if names:
                columns = {name.removeprefix(f"{work}, "): grouped.pop(name) for name in names}
                parts.append(_by_shape(work, columns))
        if grouped:
            parts.append(_by_work(grouped))
    return "\n\n".join(parts)


def against_the_fastest(results: dict[str, Any]) -> str:
    """A row for each job, as docs/performance.md has it."""
    rows = []
    for contest, (first, *others) in contests(results).items():
        peers = [
            entry
            for entry in others
            if "absent" not in entry and not entry["entrant"].startswith(NOT_PEERS)
        ]
        if peers:
            best = min(peers, key=lambda entry: entry["ms"])
            rows.append(
                [contest, _time(first["ms"]), best["entrant"], _ratio(best, first), _remark(best)]
            )
    return _markdown(["work", "fastreg", "beside", "takes", "remark"], rows, "lrlrl")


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
