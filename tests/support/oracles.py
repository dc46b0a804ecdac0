"""Brute-force reference implementations, written without any of the package's code."""

import numpy as np
import pandas as pd

TOLERANCE = 1e-9


def make_random_table(rng, n_rows):
    """Mixed columns with missing values, ties and duplicate rows, and a distance for them."""
    columns, scales, weights = {}, {}, {}
    for name in ["a", "b", "c"][: rng.integers(1, 4)]:
        values = rng.normal(size=n_rows).round(rng.choice([0, 1, 6]))
        values[rng.random(n_rows) < rng.choice([0, 0, 0.15])] = np.nan
        columns[name], scales[name] = values, float(rng.choice([0.5, 1, 2, 5, 20]))
    for name in ["p", "q"][: rng.integers(0, 3)]:
        categories = [None, "red", "green", "blue", "teal", "pink"][: rng.integers(3, 7)]
        columns[name] = rng.choice(np.array(categories, dtype=object), n_rows)
        weights[name] = float(rng.choice([1, 1, 0.5, 0.1]))
    X = pd.DataFrame(columns).iloc[rng.integers(n_rows, size=n_rows)].reset_index(drop=True)
    return X, scales, weights


def make_random_target(rng, X, n_classes):
    """Classes that depend on every column, with noise."""
    signal = rng.normal(size=len(X))
    for name in X:
        ranks = pd.factorize(X[name], sort=True)[0]
        signal += 1.5 * np.sin(4 * ranks / max(ranks.max(), 1))
    return signal.argsort().argsort() * n_classes // len(X)


def compute_pairwise_distances(X, scales, weights):
    """The distance between every two rows."""
    total = np.zeros((len(X), len(X)))
    for name, scale in scales.items():
        x = X[name].to_numpy(dtype=float)
        is_missing = np.isnan(x)
        either, both = is_missing[:, None] | is_missing, is_missing[:, None] & is_missing
        total += np.where(either, ~both, np.minimum(1, np.abs(x[:, None] - x) / scale))
    for name, weight in weights.items():
        codes = pd.factorize(X[name])[0]
        total += weight * (codes[:, None] != codes)
    return total


def compute_score_distances(scores, output="probability"):
    """The distance between every two rows of scores."""
    scores = np.asarray(scores, dtype=float)
    if output == "log_odds":
        by_class = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        clipped = by_class.clip(1e-6, 1 - 1e-6)
        return np.minimum(1, np.ptp(np.log(clipped[:, None] / clipped), axis=2) / 4)
    if scores.ndim == 1:
        return np.abs(scores[:, None] - scores)
    return np.abs(scores[:, None] - scores).sum(axis=2) / 2


def count_pairs(distance, scores, delta=0.0, output="probability"):
    """The similar pairs, and the violations."""
    similar = np.triu(distance < 1 - TOLERANCE, 1)
    return int(similar.sum()), int(
        (similar & (compute_score_distances(scores, output) > distance + delta + TOLERANCE)).sum()
    )


def solve_nearest_fair_scores(scores, weights, limits):
    """The least weighted squared change with TV(a, b) <= limits[a, b], by a convex solver."""
    import cvxpy as cp

    a, b = np.nonzero(np.triu(limits < 1, 1))
    q = cp.Variable(scores.shape, nonneg=True)
    cost = cp.sum(cp.multiply((weights / weights.mean())[:, None], cp.square(q - scores)))
    fair = [cp.sum(cp.abs(q[a] - q[b]), axis=1) / 2 <= limits[a, b]] if len(a) else []
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(q, axis=1) == 1, *fair])
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return q.value


def shrink_to_mean(min_fairness, distance, scores, delta=0.0, output="probability"):
    """Shrink the scores toward their mean by the least amount that meets `min_fairness`."""
    mean, low, high = scores.mean(axis=0), 0.0, 1.0
    for _ in range(20):
        factor = (low + high) / 2
        similar, violations = count_pairs(distance, mean + factor * (scores - mean), delta, output)
        low, high = (factor, high) if 1 - violations / similar >= min_fairness else (low, factor)
    return mean + low * (scores - mean)
