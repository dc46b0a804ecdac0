"""The λ-fair tree's speed, beside the fastest peers, from the user's DataFrame."""

import lightgbm
import numpy as np
import xgboost
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import compare_timings, print_header, time_call
from onnx_peers import create_session, export_sklearn_tree
from tables import encode_categories, make_gaussian_table

DEPTH, LEAF = 8, 20


def make_unconstrained_tree():
    return lf.FairTreeClassifier(0, max_depth=DEPTH, min_samples_leaf=LEAF)


def time_boosters(X, y):
    """One tree from each library, of the same depth, through its leanest interface."""
    lgb = {"objective": "binary", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "verbose": -1}
    xgb = {"objective": "binary:logistic", "max_depth": DEPTH, "tree_method": "hist"}
    return {
        "LightGBM": time_call(lambda: lightgbm.train(lgb, lightgbm.Dataset(X, y), 1)),
        "XGBoost": time_call(
            lambda: xgboost.train(xgb, xgboost.QuantileDMatrix(X, y, enable_categorical=True), 1)
        ),
    }


def benchmark_adult():
    adult = lf.datasets.load_adult()
    X, y = adult.X.drop(columns=list(adult.protected)), adult.y
    codes = encode_categories(X)
    cart = DecisionTreeClassifier(max_depth=DEPTH, min_samples_leaf=LEAF)
    scikit = {"scikit-learn": time_call(lambda: cart.fit(codes, y))}
    elapsed = time_call(lambda: make_unconstrained_tree().fit(X, y))
    compare_timings("plain tree, Adult", elapsed, time_boosters(X, y) | scikit, 2)
    fair = make_unconstrained_tree().set_params(
        min_fairness=0.99, similarity=lf.Similarity(scale="range")
    )
    compare_timings(
        'fair fit, Adult, λ = 0.99, scale="range"', time_call(lambda: fair.fit(X, y)), scikit, 1 / 3
    )


def benchmark_million_rows():
    X, y = make_gaussian_table(1_000_000, 20)
    model = make_unconstrained_tree()
    compare_timings(
        "plain tree, 1M x 20", time_call(lambda: model.fit(X, y), 3), time_boosters(X, y), 2
    )

    # The peer gets what suits it best, untimed: a float32 array, row by row.
    rows = np.ascontiguousarray(X, dtype=np.float32)
    cart = DecisionTreeClassifier(max_depth=DEPTH).fit(rows[:100_000], y[:100_000])
    session = create_session(export_sklearn_tree(cart), thread_count=0)
    peer = {"ONNX Runtime": time_call(lambda: session.run(["probabilities"], {"X": rows}))}
    for name, table in [("DataFrame", X), ("float32 array", rows)]:
        compare_timings(
            f"predict 1M x 20, {name}", time_call(lambda t=table: model.predict_proba(t)), peer, 2
        )


if __name__ == "__main__":
    print_header()
    benchmark_adult()
    benchmark_million_rows()
