"""`audit` beside SciPy's k-d tree, from a DataFrame to the counts and the worst pairs."""

import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

import lambdafair as lf
from harness import compare_timings, format_duration, print_header, print_table, time_call
from tables import make_gaussian_scores

TOLERANCE = 1e-9


def audit_with_kd_trees(X: pd.DataFrame, scores: np.ndarray) -> tuple[int, int, np.ndarray]:
    """A tree for each combination of categories. Its worst pairs may repeat a row."""
    numeric = X.select_dtypes("number")
    values = numeric.to_numpy(dtype=float)
    scales = values.clip(*np.percentile(values, [1, 99], axis=0)).std(axis=0)
    points = values / scales
    categorical = X.columns.difference(numeric.columns).tolist()
    cell = (
        X.groupby(categorical, observed=True, dropna=False).ngroup()
        if categorical
        else np.zeros(len(X))
    )
    order = np.argsort(np.asarray(cell), kind="stable")
    cells = np.split(order, np.flatnonzero(np.diff(np.asarray(cell)[order])) + 1)
    pairs = np.concatenate(
        [
            rows[cKDTree(points[rows]).query_pairs(1 - TOLERANCE, p=1, output_type="ndarray")]
            for rows in cells
            if len(rows) > 1
        ]
    )
    first, second = pairs.T.copy()
    excess = np.abs(scores[first] - scores[second])
    for column in points.T.copy():
        excess -= np.abs(column[first] - column[second])
    return len(pairs), int((excess > TOLERANCE).sum()), pairs[np.argpartition(excess, -10)[-10:]]


def audit_with_lambdafair(X: pd.DataFrame, scores: np.ndarray) -> tuple[int, int, pd.DataFrame]:
    result = lf.audit(X, scores, verbose=False)
    return result.n_similar_pairs, result.n_violations, result.worst_pairs


def compare(job: str, X: pd.DataFrame, scores: np.ndarray, target: float) -> None:
    counts = set()
    elapsed = time_call(lambda: counts.add(audit_with_lambdafair(X, scores)[:2]))
    peer = time_call(lambda: counts.add(audit_with_kd_trees(X, scores)[:2]))
    assert len(counts) == 1, f"the counts differ: {counts}"
    compare_timings(job, elapsed, {"cKDTree": peer}, target)


def benchmark_million_rows() -> None:
    X, scores = make_gaussian_scores(1_000_000, 4)
    start = time.perf_counter()
    n_similar, _, _ = audit_with_lambdafair(X, scores)
    elapsed = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    met = "yes" if n_similar > 1e9 and elapsed < 60 and peak < 1e9 else "no"
    cells = [f"{n_similar:,}", format_duration(elapsed), f"{peak / 1e6:.0f} MB", "60 s, 1 GB", met]
    header = ["job", "similar pairs", "lambdafair", "the process's peak memory", "target", "met"]
    print_table(header, [["audit 1M x 4 Gaussian", *cells]])


if __name__ == "__main__":
    # First, so that the peak is not the peer's.
    benchmark_million_rows()
    print_header()
    adult = lf.datasets.load_adult()
    compare("audit Adult", adult.X.drop(columns=list(adult.protected)), adult.y.to_numpy(float), 3)
    compare("audit 200k x 6 Gaussian", *make_gaussian_scores(200_000, 6), 15)
