"""The hold-out accuracy of the certified models under strict policies, beside LightGBM.

Means of three stratified 70/30 splits, with defaults and without the protected columns. Reads
lending_club.csv (R's modeldata package) and boston_hmda.csv (R's AER) from LAMBDAFAIR_DATA.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

import lambdafair as lf
from harness import print_row, print_table

type Table = tuple[pd.DataFrame, np.ndarray]

KINDS = {
    "tree": lf.CertifiedTreeClassifier,
    "scorecard": lf.CertifiedScorecardClassifier,
    "forest": lf.CertifiedForestClassifier,
}
LIGHTGBM = LGBMClassifier(verbose=-1)
# The directions that a lender or an employer would expect.
MONOTONIC_CST = {
    "Adult": {"education_num": 1, "capital_gain": 1, "hours_per_week": 1},
    "Lending Club": {"annual_inc": -1, "int_rate": 1, "delinq_2yrs": 1, "inq_last_6mths": 1},
}


def load_tables() -> Iterator[tuple[str, Table]]:
    adult, compas = lf.datasets.load_adult(), lf.datasets.load_compas()
    X, y = adult.X.drop(columns=list(adult.protected)), pd.factorize(adult.y, sort=True)[0]
    yield "Adult", (X, y)
    is_kept = (y == 0) | (y.cumsum() <= (y == 0).sum() // 19)
    yield "Adult, 5% positive", (X[is_kept], y[is_kept])
    yield "COMPAS", (compas.X.drop(columns=list(compas.protected)), np.asarray(compas.y))
    for name, file, target, positive, dropped in [
        ("Lending Club", "lending_club.csv", "Class", "bad", "sub_grade"),
        ("Boston HMDA", "boston_hmda.csv", "deny", "yes", "afam"),
    ]:
        data = pd.read_csv(Path(os.environ.get("LAMBDAFAIR_DATA", "."), file))
        yield name, (data.drop(columns=[target, dropped]), (data[target] == positive).to_numpy())


def evaluate(estimator: Any, table: Table, test_size: float = 0.3) -> str:
    """The mean AUC and log loss."""
    X, y = table
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    results = []
    for seed in range(3):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=test_size, stratify=y, random_state=seed
        )
        scores = clone(estimator).fit(X_train, y_train).predict_proba(X_test)[:, 1]
        results.append([roc_auc_score(y_test, scores), log_loss(y_test, scores)])
    return " / ".join(f"{mean:.4f}".lstrip("0") for mean in np.mean(results, axis=0))


def evaluate_kinds(table: Table, test_size: float = 0.3, **params: Any) -> list[str]:
    return [evaluate(kind(**params), table, test_size) for kind in KINDS.values()]


def main() -> None:
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    tables = dict(load_tables())
    for output in ("probability", "log_odds"):
        print_table([f"output: {output}", "LightGBM", "strictness", *KINDS])
        for name, table in tables.items():
            labels = [name, evaluate(LIGHTGBM, table)]
            for strictness in (1, 5, 20):
                similarity = lf.Similarity(strictness=strictness, output=output)
                print_row(*labels, strictness, *evaluate_kinds(table, similarity=similarity))
                labels = ["", ""]

    print_table(['scale="range", 80/20', *KINDS])
    for name in ("Adult", "COMPAS"):
        print_row(name, *evaluate_kinds(tables[name], 0.2, similarity=lf.Similarity("range")))

    print_table(["monotone", "LightGBM", *KINDS])
    for name, signs in MONOTONIC_CST.items():
        constraints = [signs.get(column, 0) for column in tables[name][0]]
        peer = evaluate(clone(LIGHTGBM).set_params(monotone_constraints=constraints), tables[name])
        print_row(name, peer, *evaluate_kinds(tables[name], monotonic_cst=signs))


if __name__ == "__main__":
    main()
