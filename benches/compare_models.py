"""Accuracy and fairness of every kind of model, as means over five 80/20 splits.

All models use their defaults, except that CART is tuned by cross-validation on the training rows.
Fairness is measured on the test rows, under the distance of the training rows.

With --synthetic, it measures generated tables instead of the four data sets.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import print_row, print_table
from lambdafair.exceptions import FairnessWarning
from lambdafair.published import FCARTClassifier, UnreachableFairnessError
from tables import make_gaussian_table

GRID = {"max_depth": [4, 6, 8, 12], "min_samples_leaf": [5, 20, 50]}
PROBED_ROWS = 100
# Capital gain has real discontinuities, which no Lipschitz model can fit.
AUC_TOLERANCE = {"adult": 0.015}


def add_ordinal_encoder(model: Any) -> Any:
    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
    )
    categorical = make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer((encoder, categorical), remainder="passthrough"), model
    )


MODELS: dict[str, Callable[[], Any]] = {
    "CART, tuned": lambda: add_ordinal_encoder(
        GridSearchCV(DecisionTreeClassifier(random_state=0), GRID, scoring="roc_auc", cv=3)
    ),
    "FCART, as published": FCARTClassifier,
    "λ-fair tree": lf.FairTreeClassifier,
    "certified tree": lf.CertifiedTreeClassifier,
    "certified forest": lf.CertifiedForestClassifier,
    "random forest": lambda: add_ordinal_encoder(RandomForestClassifier(random_state=0, n_jobs=-1)),
    "LightGBM": lambda: LGBMClassifier(verbose=-1, random_state=0),
}


def fit(name: str, X: Any, y: Any) -> Any:
    try:
        return MODELS[name]().fit(X, y)
    except UnreachableFairnessError as error:
        return FCARTClassifier(delta=error.delta).fit(X, y)


def evaluate_models(X: pd.DataFrame, y: Any) -> pd.DataFrame:
    rows = []
    for seed in range(5):
        train, test, y_train, y_test = train_test_split(
            X, y, test_size=0.2, random_state=seed, stratify=y
        )
        models = {name: fit(name, train, y_train) for name in MODELS}
        similarity = models["certified tree"].similarity_
        for name, model in models.items():
            scores = model.predict_proba(test)[:, 1]
            # Probing is slow on wide tables, and one split finds the discontinuities.
            probed = (
                lf.probe(model, test, (), similarity, max_rows=PROBED_ROWS) if not seed else None
            )
            audit = lf.audit(test, scores, similarity=similarity)
            rows.append(
                {
                    "model": name,
                    "accuracy": np.mean((scores > 0.5) == y_test),
                    "AUC": roc_auc_score(y_test, scores),
                    "Brier": brier_score_loss(y_test, scores),
                    "pairs": audit.n_similar_pairs,
                    "violations": audit.n_violations,
                    "steepest": probed.max_ratio if probed else np.nan,
                }
            )
    return pd.DataFrame(rows).groupby("model", sort=False).mean()


def load_datasets() -> dict[str, tuple[pd.DataFrame, Any]]:
    names = ["german", "compas", "crime", "adult"]
    loaded = {name: getattr(lf.datasets, f"load_{name}")() for name in names}
    return {name: (d.X.drop(columns=list(d.protected)), d.y) for name, d in loaded.items()}


def make_synthetic_tables() -> dict[str, tuple[pd.DataFrame, Any]]:
    loans = lf.datasets.make_loans(5000)
    tables = {"loans": (loans.X.drop(columns=list(loans.protected)), loans.y)}
    tables["smooth"] = make_gaussian_table(5000, 20)
    for name, n_informative in [("clusters in 8 columns", 8), ("clusters in 3 columns", 3)]:
        X, y = make_classification(5000, 20, n_informative=n_informative, random_state=100)
        tables[name] = pd.DataFrame(X).add_prefix("c"), y
    return tables


def main() -> None:
    warnings.simplefilter("ignore", FairnessWarning)
    results = {}
    print_table(["data", "model", "accuracy", "AUC", "Brier", "fairness", "steepest D/d found"])
    for data, table in (
        make_synthetic_tables() if "--synthetic" in sys.argv else load_datasets()
    ).items():
        results[data] = evaluate_models(*table)
        for name, row in results[data].iterrows():
            fairness = (
                "too few pairs" if row.pairs < 100 else f"{1 - row.violations / row.pairs:.4f}"
            )
            metrics = (f"{metric:.3f}" for metric in row[["accuracy", "AUC", "Brier"]])
            print_row(data, name, *metrics, fairness, f"{row.steepest:,.2f}")

    print_table(["data", "metric", "lambdafair less peer", "target", "met"])
    for data, result in results.items():
        tree = result.loc["certified tree"] - result.loc["CART, tuned"]
        forest = result.AUC["certified forest"] - result.AUC[["random forest", "LightGBM"]].max()
        for metric, difference, min_difference in [
            ("tree's AUC, against CART", tree.AUC, 0),
            ("tree's accuracy, against CART", tree.accuracy, -0.005),
            ("forest's AUC, against the better peer", forest, -AUC_TOLERANCE.get(data, 0.01)),
        ]:
            print_row(
                data,
                metric,
                f"{difference:+.4f}",
                f"≥ {min_difference}",
                "yes" if difference >= min_difference else "no",
            )


if __name__ == "__main__":
    main()
