"""A hard tree's scoring of a DataFrame, beside peers with their encoding, on one thread."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import compare_timings, print_header, time_interleaved
from tables import make_gaussian_table

DEPTH = 8


def encode(X, dtypes):
    """The cheapest float32 matrix of X; `dtypes` holds the training categories of each column."""
    codes = {
        name: X[name].cat.codes
        if X[name].dtype == dtype
        else pd.Categorical(X[name], dtype=dtype).codes
        for name, dtype in dtypes.items()
    }
    return (X.assign(**codes) if codes else X).to_numpy(np.float32)


def compare_tables(X, y, variants):
    dtypes = X.select_dtypes("category").dtypes.to_dict()
    encoded, shape = encode(X, dtypes), {"max_depth": DEPTH, "min_samples_leaf": 20}
    model = lf.FairTreeClassifier(0, n_jobs=1, **shape).fit(X, y)
    cart = DecisionTreeClassifier(random_state=0, **shape).fit(encoded, y)
    params = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "objective": "binary", "verbose": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(encoded, y), num_boost_round=1)
    peers = {
        "scikit-learn": cart.predict_proba,
        "LightGBM, one tree": lambda rows: booster.predict(rows, num_threads=1),
    }
    for job, table in variants.items():
        calls = [lambda f=f, table=table: f(encode(table, dtypes)) for f in peers.values()]
        elapsed, *times = time_interleaved(
            lambda table=table: model.predict_proba(table), *calls, max_repeats=3
        )
        compare_timings(job, elapsed, dict(zip(peers, times, strict=True)), 2)


if __name__ == "__main__":
    print_header()
    adult = lf.datasets.load_adult()
    X = adult.X.drop(columns=list(adult.protected))
    text_columns = X.select_dtypes("category").columns
    variants = {
        f"Adult, {dtype} columns": X.astype(dict.fromkeys(text_columns, dtype))
        for dtype in ["category", "str", "object"]
    }
    compare_tables(X, adult.y, variants)
    X, y = make_gaussian_table(50_000, 50)
    compare_tables(X, y, {"50,000 rows of 50 numbers": X})
