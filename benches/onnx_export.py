"""The forest's and the scorecard's ONNX exports, beside LightGBM's, on one thread.

The exports read raw columns in double precision; LightGBM's 100 trees get one encoded float32
matrix. To compare the forest with another version's, pass a directory that holds that version's
exports of its default forest, as adult.onnx and wide.onnx.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

import lambdafair as lf
from harness import compare_timings, print_header, time_interleaved
from onnx_peers import build_feed, create_session, export_lightgbm
from tables import encode_categories, make_gaussian_table

# A timing of one row runs through this many different ones.
N_SINGLE_ROWS = 200


def run_feeds(session, feeds):
    return [session.run(["probabilities"], feed)[0] for feed in feeds]


def split_rows(feed):
    return [{name: v[row : row + 1] for name, v in feed.items()} for row in range(N_SINGLE_ROWS)]


def benchmark_table(table_name, X, y, directory, baseline_directory):
    routes = {}
    for name, estimator in [
        ("forest", lf.CertifiedForestClassifier()),
        ("scorecard", lf.CertifiedScorecardClassifier()),
    ]:
        estimator.fit(X, y).to_onnx(directory / f"{name}.onnx")
        session = create_session(directory / f"{name}.onnx")
        routes[name] = session, build_feed(session, X)
        assert (
            np.abs(session.run(None, routes[name][1])[1] - estimator.predict_proba(X)).max() < 1e-9
        )

    encoded = np.ascontiguousarray(encode_categories(X), dtype=np.float32)
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(encoded, y))
    session = create_session(export_lightgbm(booster))
    routes["LightGBM's export"] = session, {"X": encoded}
    scores = session.run(None, {"X": encoded[:1000]})[1][:, 1]
    assert np.abs(scores - booster.predict(encoded[:1000])).mean() < 1e-4
    comparisons = [("scorecard", "LightGBM's export", 1)]
    if baseline_directory:
        session = create_session(baseline_directory / f"{table_name}.onnx")
        routes["the baseline's export"] = session, build_feed(session, X)
        comparisons.append(("forest", "the baseline's export", 4))
    comparisons.append(("forest", "LightGBM's export", 1))

    for job, make_feeds in [("one row", split_rows), (f"{len(X):,} rows", lambda feed: [feed])]:
        calls = [partial(run_feeds, session, make_feeds(feed)) for session, feed in routes.values()]
        call_count = N_SINGLE_ROWS if make_feeds is split_rows else 1
        times = dict(
            zip(routes, np.array(time_interleaved(*calls, budget=5)) / call_count, strict=True)
        )
        for name, peer, target in comparisons:
            compare_timings(
                f"{name}, {table_name}, {job}", times[name], {peer: times[peer]}, target
            )


def main():
    baseline_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    adult = lf.datasets.load_adult()
    tables = {
        "adult": (adult.X.drop(columns=list(adult.protected)), adult.y),
        "wide": make_gaussian_table(20_000, 50),
    }
    print_header()
    with tempfile.TemporaryDirectory() as directory:
        for name, (X, y) in tables.items():
            benchmark_table(name, X, y, Path(directory), baseline_directory)


if __name__ == "__main__":
    main()
