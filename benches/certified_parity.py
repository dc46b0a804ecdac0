"""Accuracy, hold-out p%-rules and speed of `min_p_rule`, beside fairlearn on LightGBM.

Adult's White and Black rows, ten 80/20 splits, one thread. Boston HMDA (R's AER) is read from
boston_hmda.csv in LAMBDAFAIR_DATA.
"""

import os
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import lambdafair as lf
from harness import compare_timings, print_header, print_row, print_table

SPLIT_COUNT = 10
MIN_P_RULE = 0.8
WIDE_CAPITAL = lf.Similarity(scales={"capital_gain": 10, "capital_loss": 10})


def load_adult() -> tuple[pd.DataFrame, np.ndarray]:
    adult = lf.datasets.load_adult()
    rows = adult.X["race"].isin(["White", "Black"]).to_numpy()
    X, y = adult.X[rows], np.asarray(adult.y == np.unique(adult.y)[1])[rows].astype(int)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), y


def time_fit(model, *args, **kwargs) -> float:
    start = time.process_time()
    model.fit(*args, **kwargs)
    return time.process_time() - start


def run_splits(name: str, model, X: pd.DataFrame, y: np.ndarray) -> float:
    """Print one row; return the median time of a fit."""
    metrics, p_rules, is_met, times = [], [], [], []
    for seed in range(SPLIT_COUNT):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        times.append(time_fit(model, X_train, y_train))
        decisions, scores = model.predict(X_test), model.predict_proba(X_test)[:, 1]
        metrics.append([np.mean(decisions == y_test), roc_auc_score(y_test, scores)])
        p_rules.append(
            [
                lf.metrics.p_rule(decisions, sensitive_features=X_test[column], pos_label=1)
                for column in model.protected_
            ]
        )
        is_met.append(model.p_rule_met_)
    print_row(
        name,
        ", ".join(model.protected_),
        *(f"{value:.4f}" for value in np.mean(metrics, axis=0)),
        ", ".join(f"{value:.3f}" for value in np.mean(p_rules, axis=0)),
        ", ".join(map(str, (np.array(p_rules) >= MIN_P_RULE).sum(axis=0))),
        sum(is_met),
    )
    return statistics.median(times)


def time_fairlearn(X: pd.DataFrame, y: np.ndarray, protected: list[str]) -> float:
    X_train, _, y_train, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    constraint = DemographicParity(ratio_bound=0.9 if len(protected) == 1 else 0.97)
    peer = ExponentiatedGradient(LGBMClassifier(n_jobs=1, verbose=-1), constraint)
    groups = X_train[protected].astype(str)
    return time_fit(peer, X_train.drop(columns=protected), y_train, sensitive_features=groups)


def main() -> None:
    warnings.simplefilter("ignore", lf.exceptions.PRuleNotMetWarning)
    X, y = load_adult()
    print_table(["table", "protected", "accuracy", "AUC", "p%-rule", "splits at 0.8", "met"])
    times = {}
    for name, similarity in [("Adult", None), ("Adult, capital scales 10", WIDE_CAPITAL)]:
        for protected in (["sex"], ["race", "sex"]):
            model = lf.CertifiedForestClassifier(
                protected=protected,
                similarity=similarity,
                min_p_rule=MIN_P_RULE,
                pos_label=1,
                n_jobs=1,
            )
            times.setdefault(tuple(protected), run_splits(name, model, X, y))

    hmda = pd.read_csv(Path(os.environ.get("LAMBDAFAIR_DATA", "."), "boston_hmda.csv"))
    model = lf.CertifiedForestClassifier(
        protected="afam", min_p_rule=MIN_P_RULE, pos_label=1, selection_rate=0.88, n_jobs=1
    )
    is_approved = (hmda["deny"] == "no").to_numpy().astype(int)
    run_splits("Boston HMDA, 88% approved", model, hmda.drop(columns="deny"), is_approved)

    print_header()
    for protected, elapsed in times.items():
        peers = {"fairlearn on LightGBM": time_fairlearn(X, y, list(protected))}
        compare_timings(f"min_p_rule for {' and '.join(protected)}", elapsed, peers, 5)


if __name__ == "__main__":
    main()
