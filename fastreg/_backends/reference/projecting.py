"""Many columns fitted on one basis, one column at a time."""

import numpy as np

from fastreg._backends.projections import FULL_GAP, NO_SCORES, Basis, Facts, Projections
from fastreg._base.types import Array


@np.errstate(all="ignore")
def project_columns(columns: Array, basis: Basis) -> Projections:
    k = basis.q.shape[1]
    found = Projections.blank(columns.shape[1], k)
    clusters = np.arange(len(basis.rows))
    if basis.is_last is not None:
        clusters = np.cumsum(basis.is_last) - basis.is_last
    for j, column in enumerate(columns.T):
        values = column[basis.rows].astype(np.float64)
        is_present = ~np.isnan(values)
        values = values[is_present]
        shift = values[0] if basis.has_constant and len(values) else 0.0
        c = basis.roots[is_present] * (values - shift)
        q = basis.q[is_present]
        constant = basis.constant[is_present]
        is_singular = np.linalg.eigvalsh(q.T @ q)[0] <= 1e-8
        inverse = np.full((k, k), np.inf) if is_singular else np.linalg.inv(q.T @ q)
        white = inverse @ (q.T @ c)
        residuals = c - q @ white
        leverage = ((q @ inverse) * q).sum(axis=1)
        found.theta[j] = basis.to_theta @ white
        found.variances[0, j] = (basis.to_theta @ inverse @ basis.to_theta.T).diagonal()
        labels, codes = np.unique(clusters[is_present], return_inverse=True)
        if basis.power != NO_SCORES:
            scores = residuals / np.where(1 - leverage > FULL_GAP, 1 - leverage, np.inf) ** (
                basis.power / 2
            )
            totals = np.zeros((len(labels), k))
            np.add.at(totals, codes, scores[:, None] * q)
            found.variances[1, j] = ((totals @ inverse @ basis.to_theta.T) ** 2).sum(axis=0)
        is_scored_with_gaps = basis.power > 0 and not is_present.all()
        facts = Facts(
            shift=shift,  # type: ignore[arg-type]
            squares=c @ c,
            rss=residuals @ residuals,
            count=is_present.sum(),
            inflation=np.trace(inverse) - (k - 1),
            clusters=np.array(len(labels), float),
            leverage=np.array(leverage.max(initial=0) if is_scored_with_gaps else 0.0),
            constant=constant @ c,
            constant_squares=constant @ constant,
        )
        found.facts[j] = np.array(facts)
    return found
