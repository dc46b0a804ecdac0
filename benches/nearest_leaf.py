"""Each leaf's smallest distance to a row in another leaf, on Adult at depth 8.

The peer needs most of a minute for all leaves, so it runs only with --full.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

import lambdafair as lf
from harness import compare_timings, format_duration, print_header, print_table, time_call
from lambdafair.published import FCARTClassifier

JOB = "each leaf's smallest distance to another leaf, Adult, depth 8"


def compute_peer_distances(X, leaves):
    """One-hot categories scaled by 0.5, so that a mismatch adds 1 to the L1 distance."""
    numeric, categorical = X.select_dtypes("number"), X.select_dtypes("category")
    parts = [numeric / numeric.abs().max(), pd.get_dummies(categorical, dummy_na=True) / 2]
    points = np.hstack(parts)
    points = np.ascontiguousarray(points[:, points.any(axis=0)])
    nearest = [
        pairwise_distances_argmin_min(points[inside], points[~inside], metric="manhattan")[1].min()
        for inside in (leaves == leaf for leaf in np.unique(leaves))
    ]
    return np.array(nearest) / max(nearest)


def main():
    adult = lf.datasets.load_adult()
    # A binary tree, like the peer's own. The whole fit is timed, preprocessing included.
    model = FCARTClassifier(0, max_depth=8, categorical_split="subsets")
    elapsed = time_call(lambda: model.fit(adult.X, adult.y))
    if "--full" not in sys.argv:
        print_table(
            ["job", "lambdafair", "peer"], [[JOB, format_duration(elapsed), "run with --full"]]
        )
        return
    leaves, results = model.apply(adult.X), []
    peer_elapsed = time_call(lambda: results.append(compute_peer_distances(adult.X, leaves)))
    np.testing.assert_allclose(model.leaf_distances_, results[0], rtol=1e-9)
    print_header()
    compare_timings(
        JOB, elapsed, {"scikit-learn's pairwise_distances_argmin_min": peer_elapsed}, 200
    )


if __name__ == "__main__":
    main()
