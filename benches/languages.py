"""The certified forest and scorecard, scored from every language and beside the fastest peers.

One thread. --peers skips the cross-language table, which needs cargo, cc and a JDK in JAVA_HOME.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification

import lambdafair as lf
from harness import compare_timings, format_duration, print_header, print_table, time_interleaved
from onnx_peers import create_session, export_lightgbm
from scoring import ROOT, encode, time_batch, time_lambdafair, time_single_rows

# lleaves, which compiles LightGBM, does not run on Python 3.14.
LLEAVES_SPEED_UP = 6
SINGLE_ROW_COUNT = 1000
LANGUAGE_ROW_COUNT = 10_000

type Timings = dict[tuple[str, str], tuple[float | None, float]]


def fit_models(X: pd.DataFrame, y: Any) -> dict[str, Any]:
    return {
        "forest": lf.CertifiedForestClassifier(n_jobs=1).fit(X, y),
        "scorecard": lf.CertifiedScorecardClassifier(n_jobs=1).fit(X, y),
    }


def compare_peers(table_name: str, X: pd.DataFrame, y: Any) -> None:
    categorical = list(X.select_dtypes("category"))
    models = fit_models(X, y)
    # CatBoost takes no missing category.
    filled = X.astype(dict.fromkeys(categorical, object)).fillna(dict.fromkeys(categorical, "?"))
    filled = filled.astype(dict.fromkeys(categorical, "category"))
    catboost = CatBoostClassifier(300, verbose=0, allow_writing_files=False, one_hot_max_size=255)
    catboost.fit(filled, y, cat_features=categorical)
    lightgbm = LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
    # EBM's scoring time does not depend on how long it was trained.
    ebm = ExplainableBoostingClassifier(interactions=0, outer_bags=1, max_rounds=5, n_jobs=1)
    forest_time, scorecard_time, catboost_time, lightgbm_time, ebm_time = time_interleaved(
        *(partial(model.predict_proba, X) for model in models.values()),
        partial(catboost.predict_proba, filled, thread_count=1),
        partial(lightgbm.predict_proba, X),
        partial(ebm.fit(X, y).predict_proba, X),
        budget=5,
    )
    compiled = {f"LightGBM / {LLEAVES_SPEED_UP}": lightgbm_time / LLEAVES_SPEED_UP}
    compare_timings(f"forest, {table_name}", forest_time, {"CatBoost": catboost_time} | compiled, 2)
    compare_timings(f"scorecard, {table_name}", scorecard_time, {"EBM": ebm_time}, 2)

    encoded = encode(X)
    session = create_session(export_lightgbm(lightgbm.fit(encoded, y).booster_))
    peer_time = time_single_rows(
        lambda row: session.run(["probabilities"], {"X": row}),
        list(encoded[:SINGLE_ROW_COUNT, None]),
    )
    rows = X[:SINGLE_ROW_COUNT].to_dict("records")
    elapsed = time_single_rows(models["forest"].predict_proba_one, rows)
    compare_timings(f"forest, one row of {table_name}", elapsed, {"ONNX LightGBM": peer_time}, 2)


def build_examples(directory: Path) -> dict[str, list[Any]]:
    """Per language, the command that runs its example."""
    subprocess.run(
        ["cargo", "build", "-q", "--release", "-p", "lambdafair-capi"], cwd=ROOT, check=True
    )
    libraries = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release")
    command = ["cc", "-O2", "-I", ROOT / "rust/capi/include", ROOT / "examples/c/score.c"]
    command += [libraries / "liblambdafair.a", "-lm", "-lpthread", "-ldl"]
    subprocess.run([*command, "-o", directory / "score"], check=True)
    jdk = Path(os.environ["JAVA_HOME"], "bin")
    sources = (ROOT / "examples/java").glob("*.java")
    subprocess.run([jdk / "javac", "-d", directory, *sources], check=True)
    options = ["--enable-native-access=ALL-UNNAMED", f"-Djava.library.path={libraries}"]
    return {"C": [directory / "score"], "Java": [jdk / "java", *options, "-cp", directory, "Score"]}


def time_examples(kinds: list[str], X: pd.DataFrame, directory: Path) -> Timings:
    X.to_csv(directory / "rows.tsv", sep="\t", index=False)
    timings: Timings = {}
    for language, command in build_examples(directory).items():
        for kind in kinds:
            arguments = [directory / f"{kind}.json", directory / "rows.tsv", "--time"]
            lines = subprocess.check_output([*command, *arguments], text=True).splitlines()
            times = {job: float(nanoseconds) / 1e9 for job, nanoseconds in map(str.split, lines)}
            for form in ("named", "encoded"):
                timings[kind, f"{language}, {form}"] = times[f"{form}_row"], times[f"{form}_batch"]
    return timings


def time_duckdb(model: Any, X: pd.DataFrame) -> tuple[None, float]:
    connection = duckdb.connect(config={"threads": 1})
    texts = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
    connection.from_df(texts).create("applicants")
    query = model.to_sql("applicants", dialect="duckdb")

    def run_query(text: str) -> Any:
        return connection.execute(text).df().filter(like="probability_").to_numpy()

    assert np.abs(run_query(query) - model.predict_proba(X)).max() <= 1e-9
    return None, time_batch(run_query, query, len(X))


def print_language_table(models: dict[str, Any], X: pd.DataFrame) -> None:
    with tempfile.TemporaryDirectory() as directory:
        timings = time_lambdafair(models, X, Path(directory))
        timings |= time_examples(list(models), X, Path(directory))
    timings |= {(kind, "DuckDB"): time_duckdb(model, X) for kind, model in models.items()}
    rows = [
        [route, *(format_duration(t) if t else "" for kind in models for t in timings[kind, route])]
        for route in dict.fromkeys(route for _, route in timings)
    ]
    jobs = [f"{kind}: {job}" for kind in models for job in ("one row", "per row of a batch")]
    print_table(["scored from", *jobs], rows)


def main() -> None:
    warnings.simplefilter("ignore")
    adult = lf.datasets.load_adult()
    X = adult.X.drop(columns=list(adult.protected))
    print_header()
    compare_peers("Adult", X, adult.y)
    wide, y = make_classification(30_000, 100, n_informative=20, flip_y=0.05, random_state=0)
    compare_peers("100 numeric columns", pd.DataFrame(wide).add_prefix("c"), y)
    if "--peers" not in sys.argv:
        print_language_table(fit_models(X, adult.y), X[:LANGUAGE_ROW_COUNT])


if __name__ == "__main__":
    main()
