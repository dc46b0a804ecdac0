"""`repair` beside a general convex solver, on LightGBM's scores for Adult."""

from functools import partial

import cvxpy as cp
import lightgbm
import numpy as np
from scipy.spatial import cKDTree

import lambdafair as lf
from harness import (
    compare_timings,
    format_duration,
    print_header,
    print_row,
    print_table,
    time_call,
)
from tables import make_gaussian_scores

RANGE_SIMILARITY = lf.Similarity(scale="range")


def build_constraints(X):
    """The similar pairs and their distances."""
    numeric = X.select_dtypes("number")
    points = (numeric / (numeric.max() - numeric.min())).to_numpy()
    groups = X.groupby(list(X.columns.difference(numeric.columns)), dropna=False, observed=True)
    cells = groups.ngroup().to_numpy()
    tree = cKDTree(np.column_stack([points, 2 * cells]))
    a, b = tree.query_pairs(1 - 1e-9, p=1, output_type="ndarray").T
    return a, b, np.abs(points[a] - points[b]).sum(axis=1)


def solve(scores, a, b, distances):
    q = cp.Variable(len(scores))
    fair = [q[a] - q[b] <= distances, q[b] - q[a] <= distances]
    cp.Problem(cp.Minimize(cp.sum_squares(q - scores)), fair).solve(solver=cp.CLARABEL)
    return q.value


def print_min_fairness_rows(table, X, scores, similarity):
    times = {}
    for min_fairness in [1, 0.99, 0.9]:
        repair = partial(lf.repair, X, scores, similarity=similarity, min_fairness=min_fairness)
        elapsed = times[min_fairness] = time_call(repair)
        change = np.sqrt(np.mean((repair() - scores) ** 2))
        ratio, target = f"{elapsed / times[1]:.1f}x", "3x" if min_fairness == 0.99 else ""
        print_row(table, min_fairness, format_duration(elapsed), ratio, target, f"{change:.4f}")


if __name__ == "__main__":
    adult = lf.datasets.load_adult()
    X = adult.X.drop(columns=list(adult.protected))
    scores = lightgbm.LGBMClassifier(verbose=-1).fit(X, adult.y).predict_proba(X)[:, 1]

    subset, subset_scores = X[:10_000], scores[:10_000]
    pairs = build_constraints(subset)
    print_header()
    compare_timings(
        f"repair 10,000 rows ({len(pairs[0]):,} pairs)",
        time_call(lambda: lf.repair(subset, subset_scores, similarity=RANGE_SIMILARITY)),
        {"CVXPY with Clarabel, given the pairs": time_call(lambda: solve(subset_scores, *pairs))},
        20,
    )
    actual, expected = (
        lf.repair(subset, subset_scores, similarity=RANGE_SIMILARITY),
        solve(subset_scores, *pairs),
    )
    print(f"\nLargest difference between the two: {np.abs(actual - expected).max():.1e}")

    print_table(["table", "λ", "time", "over λ = 1", "target", "root mean squared change"])
    print_min_fairness_rows("Adult, 48,842 rows", X, scores, RANGE_SIMILARITY)
    print_min_fairness_rows("100,000 Gaussian rows", *make_gaussian_scores(100_000, 4), None)
