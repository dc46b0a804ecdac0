"""Statistics derived from the per-row counts and the features."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lambdafair._data.feature_arrays import compute_distance_terms
from lambdafair._data.groups import Groups, bin_numeric_groups, read_group_column
from lambdafair._data.label_lookup import MISSING
from lambdafair._evaluation.audit.backend import AuditBackend, Scores
from lambdafair._stats.decisions import to_score_matrix
from lambdafair._stats.intervals import compute_wilson_interval
from lambdafair._stats.output_metric import LOG_ODDS_SCALE, OutputMetric, compute_clipped_logs
from lambdafair._stats.pair_fairness import compute_fairness
from lambdafair._utils.execution import create_job

_SAMPLED_ROWS = 2000
_QUERY_ROWS = 100
# Scores that differ by less are one constant, up to rounding.
_MIN_SPREAD = 1e-6


def compute_per_group(per_row: pd.DataFrame, protected: Mapping[str, Groups]) -> pd.DataFrame:
    counts = {"n_people": 1, "n_affected": per_row["n_violations"] > 0, **per_row}
    row_counts = pd.DataFrame(counts).astype(np.int64)
    sums, index = [row_counts.iloc[:0]], []
    for name, groups in protected.items():
        codes, labels = groups.codes, groups.labels
        sums.append(row_counts.groupby(np.where(codes < 0, len(labels), codes)).sum())
        names = [*labels, MISSING]
        index += [(name, names[code]) for code in sums[-1].index]
    table = pd.concat(sums).set_axis(pd.MultiIndex.from_tuples(index, names=["column", "group"]))
    return table.assign(
        fairness=list(map(compute_fairness, table["n_violations"], table["n_similar"], strict=True))
    )


def read_protected_groups(backend: AuditBackend, name: str) -> Groups:
    values = backend.get_protected_column(name)
    groups = read_group_column(name, values)
    return groups if isinstance(values.dtype, pd.CategoricalDtype) else bin_numeric_groups(groups)


def compute_jackknife_interval(per_row: pd.DataFrame, level: float) -> tuple[float, float]:
    """Return Wilson's interval at the effective sample size of the jackknife variance.

    Pairs that have a row in common are correlated, so that size is far below the pair count.
    """
    similar, violations = (per_row[name].to_numpy() for name in ("n_similar", "n_violations"))
    n_similar, n_violations = int(similar.sum()) // 2, int(violations.sum()) // 2
    if n_similar == 0:
        return math.nan, math.nan
    fairness = compute_fairness(n_violations, n_similar)
    # Disjoint pairs are independent, so their count is the fallback effective size.
    effective_size = n_similar / int(similar.max())
    if 0 < fairness < 1 and similar.max() < n_similar:
        jackknife_rates = (n_violations - violations) / (n_similar - similar)
        if (variance := (len(jackknife_rates) - 1) * float(jackknife_rates.var())) > 0:
            effective_size = min(fairness * (1 - fairness) / variance, n_similar)
    low, high = compute_wilson_interval(np.array(fairness), np.array(effective_size), level)
    return float(low), float(high)


def stretch_scores(scores: Scores, output: OutputMetric) -> tuple[Scores, float]:
    """Return the scores with every distance divided by their spread, and that spread."""
    if output == "probability":
        spread = float(np.ptp(scores, axis=0).max())
    else:
        logs = compute_clipped_logs(scores)
        ranges = (np.ptp(logs - column[:, None], axis=0).max() for column in logs.T)
        spread = float(max(ranges)) / LOG_ODDS_SCALE
    if spread <= _MIN_SPREAD:
        return np.zeros_like(scores), 1.0
    if output == "probability":
        return (scores - scores.min(axis=0)) / spread, spread
    if spread >= 1:
        return scores, 1.0
    # Centring each class changes no distance, and keeps the result clear of the clipping.
    logs -= logs.mean(axis=1, keepdims=True)
    odds = np.exp((logs - logs.mean(axis=0)) / spread)
    return to_score_matrix(odds / odds.sum(axis=1, keepdims=True)), spread


def find_separating_columns(backend: AuditBackend) -> pd.Series:
    n_rows = min(backend.n_rows, _SAMPLED_ROWS)
    sample = np.random.default_rng(0).choice(backend.n_rows, n_rows, replace=False)
    nearest = []
    with create_job(1, False) as job:
        table = backend.take_features(sample).table(job)
        for row in range(min(n_rows, _QUERY_ROWS) if n_rows > 1 else 0):
            others = np.delete(np.arange(n_rows), row)
            terms = compute_distance_terms(job, table, np.full_like(others, row), others)
            nearest.append(terms[terms.sum(axis=1).argmin()].copy())
    means = pd.DataFrame(nearest, columns=backend.similarity.columns, dtype=float).mean()
    return means.sort_values(ascending=False, kind="stable").rename("adds")
