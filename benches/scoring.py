"""One model file scored from Python, Rust and ONNX Runtime, beside other libraries' trees.

All on Adult, on one thread. The peers' trees have the same depth, and get rows that are already
encoded as numbers; lambdafair and its ONNX export get raw values. The Rust timings come from the
model crate's criterion benchmark, which the first run has to compile.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import shap
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import compare_timings, format_duration, print_header, print_table, time_call
from onnx_peers import build_feed, create_session, export_sklearn_tree

ROOT = Path(__file__).resolve().parents[1]
DEPTH = 8
# In Python, a timing of one row runs through this many different ones.
N_SINGLE_ROWS = 1000
N_EXPLAINED_ROWS = 10_000
BUDGET = 0.4
TITLES = {"hard": f"λ-fair tree, depth {DEPTH}", "certified": "certified tree"}
RUST_TARGETS = {"hard": 50e-9, "certified": 1e-6}


def time_single_rows(call, rows):
    def run():
        for row in rows:
            call(row)

    return time_call(run, BUDGET) / len(rows)


def time_batch(call, batch, n_rows):
    return time_call(lambda: call(batch), BUDGET) / n_rows


def encode(X):
    """The cheapest way to hand the table to a peer: category codes, with no lookup by value."""
    codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
    return np.ascontiguousarray(X.assign(**codes), dtype=np.float32)


def time_rust(directory):
    """Criterion's median for each (model, job)."""
    command = ["cargo", "bench", "-q", "-p", "lambdafair-model", "--bench", "scoring", "--"]
    options = ["--warm-up-time", "0.2", "--measurement-time", "0.6", "--nresamples", "2000"]
    options += ["--sample-size", "10", "--quiet", "/(encoded|named)_"]
    variables = {"LAMBDAFAIR_BENCH_MODELS": str(directory), "CRITERION_HOME": str(directory)}
    env = os.environ | variables
    subprocess.run([*command, *options], cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True)
    return {
        path.parts[-4:-2]: json.loads(path.read_bytes())["median"]["point_estimate"] / 1e9
        for path in directory.glob("*/*/new/estimates.json")
    }


def time_export(model, path, X):
    model.to_onnx(path)
    runtime = create_session(path)
    feed = build_feed(runtime, X)

    def score(feed):
        return runtime.run(["probabilities"], feed)[0]

    assert np.abs(score(feed) - model.predict_proba(X)).max() <= 1e-9
    singles = [{name: v[row : row + 1] for name, v in feed.items()} for row in range(N_SINGLE_ROWS)]
    return time_single_rows(score, singles), time_batch(score, feed, len(X))


def time_lambdafair(models, X, directory):
    """By (model, route), the time of a row alone and of a row in a batch."""
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    scores = {kind: model.predict_proba(X).tolist() for kind, model in models.items()}
    (directory / "expected.json").write_text(json.dumps({"rows": rows, "scores": scores}))
    for kind, model in models.items():
        model.save(directory / f"{kind}.json")
    rust, times = time_rust(directory), {}
    for kind in models:
        model = lf.load(directory / f"{kind}.json").set_params(n_jobs=1)
        assert [list(model.predict_proba_one(row).values()) for row in rows] == scores[kind]
        single_row = time_single_rows(model.predict_proba_one, rows[:N_SINGLE_ROWS])
        times[kind, "Python"] = single_row, time_batch(model.predict_proba, X, len(X))
        for form in ["named", "encoded"]:
            batch = rust[kind, f"{form}_batch"] / len(X)
            times[kind, f"Rust, {form}"] = rust[kind, f"{form}_row"], batch
        times[kind, "ONNX Runtime"] = time_export(model, directory / f"{kind}.onnx", X)
    return times


def time_peers(cart, booster, encoded):
    runtime = create_session(export_sklearn_tree(cart))
    calls = {
        "ONNX Runtime, scikit-learn's tree": lambda x: runtime.run(["probabilities"], {"X": x}),
        "scikit-learn": cart.predict_proba,
        "LightGBM, one tree": lambda x: booster.predict(x, num_threads=1),
    }
    singles = list(encoded[:N_SINGLE_ROWS, None])
    return {
        name: (time_single_rows(call, singles), time_batch(call, encoded, len(encoded)))
        for name, call in calls.items()
    }


def main():
    adult = lf.datasets.load_adult()
    X, y = adult.X.drop(columns=list(adult.protected)), adult.y
    models = {
        "hard": lf.FairTreeClassifier(max_depth=DEPTH, min_samples_leaf=20, n_jobs=1).fit(X, y),
        "certified": lf.CertifiedTreeClassifier(n_jobs=1).fit(X, y),
    }
    encoded = encode(X)
    cart = DecisionTreeClassifier(max_depth=DEPTH, min_samples_leaf=20, random_state=0)
    cart.fit(encoded, y)
    shape = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "objective": "binary", "verbose": -1}
    booster = lightgbm.train(shape, lightgbm.Dataset(encoded, y), num_boost_round=1)
    leaves = {kind: model.get_n_leaves() for kind, model in models.items()}
    print(f"Leaves: {leaves}; scikit-learn's tree has {cart.get_n_leaves()}.")

    with tempfile.TemporaryDirectory() as directory:
        timings = time_lambdafair(models, X, Path(directory))
    peers = time_peers(cart, booster, encoded)
    print_table(
        ["model", "scored from", "one row", f"per row of {len(X):,}"],
        [(TITLES[kind], route, *map(format_duration, t)) for (kind, route), t in timings.items()]
        + [(f"CART, depth {DEPTH}", name, *map(format_duration, t)) for name, t in peers.items()],
    )

    print_header()
    single_row = {name: t[0] for name, t in peers.items()}
    for kind, title in TITLES.items():
        exported = {"ONNX Runtime, the export": timings[kind, "ONNX Runtime"][0]}
        compare_timings(
            f"one row from Python, {title}", timings[kind, "Python"][0], single_row | exported, 2
        )
    encoding = time_call(lambda: encode(X), BUDGET)
    batch_timings = {
        f"{name}, with encoding": encoding + t[1] * len(X) for name, t in peers.items()
    }
    job = f"a DataFrame of {len(X):,} rows, {TITLES['hard']}"
    compare_timings(job, timings["hard", "Python"][1] * len(X), batch_timings, 2)
    X, encoded = X[:N_EXPLAINED_ROWS], encoded[:N_EXPLAINED_ROWS]
    explainer = shap.TreeExplainer(cart)
    explaining = {
        "shap": time_call(lambda: explainer.shap_values(encoded, check_additivity=False)),
        "LightGBM": time_call(lambda: booster.predict(encoded, pred_contrib=True, num_threads=1)),
    }
    job = f"explain {len(X):,} rows, {TITLES['hard']}"
    compare_timings(job, time_call(lambda: models["hard"].explain(X)), explaining, 2)

    print_table(
        ["one encoded row in Rust", "lambdafair", "target", "met"],
        [
            (
                TITLES[kind],
                format_duration(elapsed),
                format_duration(target),
                "yes" if elapsed < target else "no",
            )
            for kind, target in RUST_TARGETS.items()
            for elapsed in [timings[kind, "Rust, encoded"][0]]
        ],
    )


if __name__ == "__main__":
    main()
