"""AdversarialClassifier on Adult: the defaults over five seeds, and Griffioen's schedule.

`--full` also times that schedule in PyTorch, under the interpreter in TORCH_PYTHON or this one.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import lambdafair as lf
from harness import compare_timings, format_duration, print_header, print_row, print_table

PROTECTED = ["race", "sex"]
ROWS_OF_ADULT_DATA = 32_561
PUBLISHED_PARAMS = {
    "min_p_rule": None,
    "adversary_weights": {"race": 200, "sex": 30},
    "schedule": "alternating",
    "pretrain_epochs": (2, 5),
    "n_rounds": 164,
    "batch_size": 32,
    "adversary_learning_rate": 1e-3,
    "momentum": 0.9,
    "weight_decay": 0,
    "balance_groups": False,
    "cv": None,
}
METRICS = ["accuracy", "AUC", "p%-rule, race", "p%-rule, sex"]


def compute_metrics(scores: np.ndarray, X: pd.DataFrame, y: pd.Series) -> list[float]:
    decisions = (scores > 0.5).astype(int)
    p_rules = [
        lf.metrics.p_rule(decisions, sensitive_features=X[c], pos_label=1) for c in PROTECTED
    ]
    return [np.mean(decisions == y), roc_auc_score(y, scores), *p_rules]


def format_cells(values: list[float]) -> list[str]:
    return [f"{value:.3f}" for value in values]


def split_in_half(X: pd.DataFrame, y: pd.Series, seed: int) -> list:
    return train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)


def benchmark_defaults(X: pd.DataFrame, y: pd.Series, test_file: tuple) -> None:
    print_table(["defaults", *METRICS, "its own estimates", "met", "fit"])
    held_out, test_file_metrics = [], []
    for seed in range(5):
        X_train, X_test, y_train, y_test = split_in_half(X, y, seed)
        start = time.perf_counter()
        model = lf.AdversarialClassifier(protected=PROTECTED, random_state=seed)
        model.fit(X_train, y_train)
        elapsed = format_duration(time.perf_counter() - start)
        held_out.append(compute_metrics(model.predict_proba(X_test)[:, 1], X_test, y_test))
        test_file_metrics.append(
            compute_metrics(model.predict_proba(test_file[0])[:, 1], *test_file)
        )
        estimates = ", ".join(format_cells(list(model.p_rule_.values())))
        print_row(
            f"seed {seed}", *format_cells(held_out[-1]), estimates, model.p_rule_met_, elapsed
        )
    print_row("mean", *format_cells(np.mean(held_out, axis=0)), "", "", "")
    print_row("target", "≥ 0.82", "≥ 0.84", *["≥ 0.80, each ≥ 0.75"] * 2, "", "", "")
    print_row("mean on adult.test", *format_cells(np.mean(test_file_metrics, axis=0)), "", "", "")


def train_with_pytorch(
    train: pd.DataFrame, y: pd.Series, test: pd.DataFrame
) -> tuple[float, np.ndarray]:
    x, x_test = (table.drop(columns=PROTECTED).to_numpy(np.float32) for table in (train, test))
    z = np.column_stack([train["race"] == "White", train["sex"] == "Male"])
    script = Path(__file__).with_name("_adversarial_torch.py")
    with tempfile.TemporaryDirectory() as directory:
        np.savez(Path(directory, "data.npz"), x=x, y=y.to_numpy()[:, None], z=z, x_test=x_test)
        subprocess.run(
            [os.environ.get("TORCH_PYTHON", sys.executable), script, directory], check=True
        )
        with np.load(Path(directory, "result.npz")) as result:
            return float(result["seconds"]), result["scores"]


def benchmark_published_params(X: pd.DataFrame, y: pd.Series) -> None:
    inputs = pd.get_dummies(X.drop(columns=PROTECTED), dtype=float)
    inputs = inputs.loc[:, inputs.std() > 0]
    # One category of each column is redundant, unless the column has missing values.
    complete = [c for c in X.select_dtypes("category") if c not in PROTECTED and X[c].notna().all()]
    inputs = inputs.drop(columns=[f"{c}_{X[c].cat.categories[0]}" for c in complete])
    table = ((inputs - inputs.mean()) / inputs.std()).join(X[PROTECTED])
    X_train, X_test, y_train, y_test = split_in_half(table, y, 0)

    start = time.perf_counter()
    model = lf.AdversarialClassifier(protected=PROTECTED, pos_label=1, n_jobs=1, **PUBLISHED_PARAMS)
    model.fit(X_train, y_train)
    results = {"lambdafair": (time.perf_counter() - start, model.predict_proba(X_test)[:, 1])}
    if "--full" in sys.argv:
        results["PyTorch"] = train_with_pytorch(X_train, y_train, X_test)

    print_table([f"the schedule, {inputs.shape[1]} inputs, one thread", *METRICS, "fit"])
    for name, (elapsed, scores) in results.items():
        print_row(
            name, *format_cells(compute_metrics(scores, X_test, y_test)), format_duration(elapsed)
        )
    if "PyTorch" in results:
        print_header()
        compare_timings(
            "the schedule", results["lambdafair"][0], {"PyTorch": results["PyTorch"][0]}, 10
        )


def main() -> None:
    warnings.simplefilter("ignore", lf.exceptions.UnseenLabelWarning)
    adult = lf.datasets.load_adult()
    included = adult.X["race"].isin(["White", "Black"])
    in_first_file = np.arange(len(adult.X)) < ROWS_OF_ADULT_DATA
    first, second = (
        (adult.X[included & rows], adult.y[included & rows])
        for rows in (in_first_file, ~in_first_file)
    )
    benchmark_defaults(*first, second)
    benchmark_published_params(*first)


if __name__ == "__main__":
    main()
