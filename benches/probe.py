"""The exact probe and the stability of a 100-tree LightGBM model, each beside its peers.

Times are processor seconds on one thread.
"""

import os
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd

import lambdafair as lf
from harness import (
    compare_timings,
    format_duration,
    print_header,
    print_row,
    print_table,
    run_in_subprocess,
)

RADIUS = 0.3
PEER_ROWS = 200


def measure(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def make_table(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_columns, n_rows)).T
    margin = X[:, :20] @ np.linspace(1, 0.1, 20) + X[:, 0] * X[:, 1]
    y = rng.logistic(size=n_rows) < margin
    return pd.DataFrame(X, copy=False).add_prefix("f"), y


def fit_model(X, y):
    return lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[:20_000], y[:20_000])


def search_exhaustively(model, X, scales):
    """Each row's largest excess, from scoring both sides of every threshold within one scale."""
    nodes, table = model.booster_.trees_to_dataframe(), X.to_numpy(float)
    predict = lambda rows: model.booster_.predict(rows, num_threads=1)  # noqa: E731
    scores, worst = predict(table), np.zeros(len(table))
    for name, splits in nodes.groupby("split_feature"):
        index, thresholds = X.columns.get_loc(name), splits["threshold"].unique().astype(float)
        values = np.append(thresholds, np.nextafter(thresholds, np.inf))
        distances = np.abs(table[:, [index]] - values) / scales[name]
        rows, positions = np.nonzero(distances < 1)
        neighbors = table[rows]
        neighbors[:, index] = values[positions]
        excess = np.abs(predict(neighbors) - scores[rows]) - distances[rows, positions]
        np.maximum.at(worst, rows, excess)
    return worst


def verify_with_veritas(trees, X, radii):
    """Per row, 1 if stable, 0 if not and NaN on a timeout. Each search stops once that is known."""
    import veritas

    is_stable, negated = [], trees.negate_leaf_values()
    for row, margin in zip(X, trees.eval(X)[:, 0], strict=True):
        config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
        config.ignore_state_when_worse_than = config.stop_when_atleast_bound_better_than = 0.0
        config.stop_when_num_solutions_exceeds = 1
        box = [veritas.Interval(*ends) for ends in zip(row - radii, row + radii, strict=True)]
        search = config.get_search(negated if margin > 0 else trees, box)
        is_timeout = search.step_for(0.1, 10) == veritas.StopReason.OUT_OF_TIME
        is_stable.append(0 if search.num_solutions() else np.nan if is_timeout else 1)
    return np.array(is_stable)


def compare_probes(model, X, similarity):
    seconds, result = measure(lambda: lf.probe(model, X, (), similarity))
    sample = X[:PEER_ROWS]
    exhaustive, worst = measure(lambda: search_exhaustively(model, sample, similarity.scales))
    np.testing.assert_allclose(result.per_person["excess"][:PEER_ROWS], worst, atol=1e-9)
    sampled, _ = measure(lambda: lf.probe(model.predict_proba, X, (), similarity, max_rows=1000))
    for peer in ({"exhaustive search": exhaustive / PEER_ROWS}, {"sampled probe": sampled / 1000}):
        compare_timings("probe, per row", seconds / len(X), peer, 30)


def compare_stability(job, model, X):
    import veritas

    similarity = lf.probe(model, X, max_rows=1).similarity
    seconds, proven = measure(lambda: lf.stability(model, X, RADIUS, similarity=similarity))
    possible = lf.stability(model, X, RADIUS, similarity=similarity, undecided=True)
    radii = RADIUS * np.array([similarity.scales[name] for name in X])
    trees, sample = veritas.get_addtree(model, silent=True), X[:PEER_ROWS].to_numpy(float)
    peer, is_stable = measure(lambda: verify_with_veritas(trees, sample, radii))
    peers = {"Veritas": peer / PEER_ROWS}
    compare_timings(f"stability, {job}, per row", seconds / len(X), peers, 5)
    is_decided = (proven == possible)[:PEER_ROWS] & ~np.isnan(is_stable)
    return (
        f"{job}: {proven.mean():.1%} proven stable, {(possible & ~proven).mean():.2%} undecided; "
        f"of {PEER_ROWS} rows Veritas leaves {np.isnan(is_stable).sum()} undecided after 0.1 s, "
        f"and differs on {(is_stable != proven[:PEER_ROWS])[is_decided].sum()}."
    )


def print_scaling():
    print_table(["rows", "columns", "probe", "memory"])
    for n_rows, n_columns in [(5000, 20), (5000, 100), (5000, 1000), (1_000_000, 20)]:

        def prepare(shape=(n_rows, n_columns)):
            X, y = make_table(*shape)
            model = fit_model(X, y)
            return lambda: measure(lambda: lf.probe(model, X))[0]

        _, megabytes, seconds = run_in_subprocess(prepare)
        print_row(f"{n_rows:,}", f"{n_columns:,}", format_duration(seconds), f"{megabytes:.0f} MB")


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    X, y = make_table(20_000, 20)
    model = fit_model(X, y)
    similarity = lf.probe(model, X, max_rows=1).similarity
    print_header()
    compare_probes(model, X, similarity)
    adult = lf.datasets.load_adult()
    numbers = adult.X.select_dtypes("number")
    notes = [
        compare_stability("20 features", model, X[:5000]),
        compare_stability("Adult's numeric features", fit_model(numbers, adult.y), numbers),
    ]
    print("", *notes, sep="\n")
    print_scaling()


if __name__ == "__main__":
    main()
