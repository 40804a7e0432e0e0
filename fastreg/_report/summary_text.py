"""The words and figures of a printed summary."""

from typing import Any

from fastreg._report.rendering import TitledTable

# With fewer clusters than this, the summary points to safer tests.
FEW_CLUSTERS = 30


def _instrument_lines(summary: Any) -> list[str]:
    # The endogenous terms come first, after any intercept.
    names = summary.names[summary.names[0] == "intercept" :]
    pairs = zip(names, summary.first_stage_f, strict=False)
    lines = ["First-stage F: " + ", ".join(f"{name} {f:.6g}" for name, f in pairs)]
    if summary.cragg_donald is not None:
        lines[0] += f"; Cragg-Donald {summary.cragg_donald:.6g}"
    tests = {"Overidentification": summary.overidentification, "Endogeneity": summary.endogeneity}
    for purpose, test in tests.items():
        if test:
            lines.append(f"{purpose}: {test}")
    return lines


def _few_clusters_line(summary: Any) -> str:
    if summary._covariance.startswith(("CR2", "CR3")):
        return f"With only {min(summary.n_clusters)} clusters, wild_test is a further check."
    line = f"With only {min(summary.n_clusters)} clusters, clustered p values may be too small"
    if summary.first_stage_f is not None:
        return f"{line}; CR2, CR3 and wild_test are not offered with instruments."
    return f"{line}; cov='CR2' or 'CR3', and wild_test, are safer."


def _footer(summary: Any) -> list[str]:
    lines = [f"{name}: {summary[name]}" for name, _, _ in summary._averages]
    if summary._effects:
        effects = ", ".join(f"{name} ({levels:,} levels)" for name, levels in summary._effects)
        lines.append(f"Absorbed effects: {effects}")
    if summary.first_stage_f is not None:
        lines += _instrument_lines(summary)
    rows = "weighted rows" if summary._is_weighted else "rows"
    lines.append(
        f"{summary.n_obs:,} {rows}, {summary.df_residual:,} residual degrees of freedom, "
        f"residual sd {summary.residual_sd:.6g}"
    )
    if summary._n_dropped:
        lines.append(f"{summary._n_dropped:,} more rows were dropped")
    if summary._step:
        lines.append(f"One step in time is {summary._step}")
    if not summary._freedom and summary.df_test != summary.df_residual:
        lines.append(f"The tests and intervals use {summary.df_test:,} degrees of freedom")
    r2 = "R²" if summary._centred else "Uncentred R² (no intercept)"
    within = "" if summary.within_r2 is None else f", within {summary.within_r2:.6g}"
    lines.append(
        f"{r2} {summary.r2:.6g}, adjusted {summary.adj_r2:.6g}{within}; "
        f"F {summary.f:.6g}, p {summary.f_p:.3g}"
    )
    lines.append(f"Condition number {summary.condition_number:.3g}")
    if summary.aic is not None:
        lines[-1] += f"; AIC {summary.aic:.1f}, BIC {summary.bic:.1f}"
    if (
        summary.n_clusters is not None
        and min(summary.n_clusters, default=FEW_CLUSTERS) < FEW_CLUSTERS
    ):
        lines.append(_few_clusters_line(summary))
    return lines + summary._notes


def summary_table(summary: Any) -> TitledTable:
    tail = 50 * (1 - summary._level)
    rows = [["", "coef", "std error", "t", "p", f"{tail:g}%", f"{100 - tail:g}%"]]
    columns = summary.coef, summary.std_error, summary.t, summary.p, summary.ci_low, summary.ci_high
    for name, *values in zip(summary.names, *columns, strict=True):
        rows.append([name, *map(format, values, (".6g", ".4g", ".4g", ".3g", ".6g", ".6g"))])
    if summary._freedom:
        for row, df in zip(rows, ["df", *map("{:.1f}".format, summary.df_test)], strict=True):
            row.append(df)
    return TitledTable(summary._title, rows, _footer(summary))
