"""The fit time and memory of the certified models beside the fastest peers, on one thread.

--full adds a million rows, which takes about two minutes.
"""

import sys
import warnings
from functools import partial
from typing import Any

import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import lambdafair as lf
from harness import (
    compare_timings,
    print_header,
    print_row,
    print_table,
    run_in_subprocess,
    time_interleaved,
)
from tables import encode_categories, make_gaussian_table

FOREST = lf.CertifiedForestClassifier(n_jobs=1)
SCORECARD = lf.CertifiedScorecardClassifier(n_jobs=1)
LIGHTGBM = LGBMClassifier(n_jobs=1, verbose=-1)
EBM = ExplainableBoostingClassifier(interactions=0, outer_bags=1, n_jobs=1)
SPLINES = make_pipeline(
    make_column_transformer(
        (SplineTransformer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(),
    ),
    LogisticRegression(max_iter=1000),
)


def compare_fits(table_name: str, X: pd.DataFrame, y: Any, *, has_ebm: bool = False) -> None:
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    tree, cart = lf.CertifiedTreeClassifier(n_jobs=1), DecisionTreeClassifier(max_depth=10)
    jobs = [
        ("forest", FOREST, "LightGBM", LIGHTGBM, X, 2),
        ("scorecard", SCORECARD, "logistic regression on splines", SPLINES, X, 1),
        ("tree", tree, "scikit-learn's CART", cart, encode_categories(X), 0.5),
    ]
    if has_ebm:
        jobs.insert(1, ("scorecard", SCORECARD, "EBM", EBM, X, 50))
    for job, estimator, peer_name, peer, peer_X, target in jobs:
        times = time_interleaved(partial(estimator.fit, X, y), partial(peer.fit, peer_X, y))
        compare_timings(f"{job}, {table_name}", times[0], {peer_name: times[1]}, target)


def print_memory(X: pd.DataFrame, y: Any) -> None:
    print_table(["fit", "rise in peak memory, in tables", "target"])
    for name, estimator in [("forest", FOREST), ("scorecard", SCORECARD)]:
        _, megabytes, _ = run_in_subprocess(lambda e=estimator: lambda: e.fit(X, y).classes_)
        print_row(name, f"{megabytes * 2**20 / X.memory_usage().sum():.2f}", 2)


def main() -> None:
    warnings.simplefilter("ignore")
    large = make_gaussian_table(1_000_000, 20) if "--full" in sys.argv else None
    if large:
        print_memory(*large)
    adult = lf.datasets.load_adult()
    print_header()
    with threadpool_limits(1):
        compare_fits("Adult", adult.X.drop(columns=list(adult.protected)), adult.y, has_ebm=True)
        if large:
            compare_fits("1M x 20", *large)


if __name__ == "__main__":
    main()
