"""Accuracy and stable fraction on the splits of FATT (Ranzato, Urban and Zanella, CIKM 2021).

Reads fatt/ in the directory LAMBDAFAIR_DATA. Prints the curve over `stability_weight` and draws
docs/images/fatt.png. At each weight, cross-validation on the training rows chooses the other
settings.
"""

import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, KFold

import lambdafair as lf
from curves import compute_margin, draw_curve, format_margin, save_figure
from harness import format_duration, print_table, time_call


class Fatt(NamedTuple):
    accuracy: float
    stable: float
    fit_seconds: float


# The published metrics; on German's 200 test rows, the mean of that run and two other seeds.
FATT = {
    "German": Fatt((0.72 + 2 * 0.695) / 3, (0.995 + 2 * 0.96) / 3, 0.02),
    "COMPAS": Fatt(0.6411, 0.8598, 5),
    "Adult": Fatt(0.8084, 0.9521, 10),
    "Crime": Fatt(0.7945, 0.7519, 5),
}
STABILITY_WEIGHTS = [0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1]
GRID = {
    "max_depth": [3, 6],
    "min_samples_leaf": [10, 40, 100],
    "categorical_split": ["subsets", "multiway"],
}


def read_split(path, protocol):
    X = pd.read_csv(path, dtype=dict.fromkeys(protocol["categorical_columns"], "category"))
    return X, X.pop(protocol["label"])


def make_tree(protocol):
    # The files are standardised already; an estimated scale would shrink the box.
    similarity = lf.Similarity(scales=dict.fromkeys(protocol["noise_columns"], 1))
    return lf.FairTreeClassifier(
        protected=protocol["free_columns"],
        similarity=similarity,
        stability_radius=protocol["epsilon"],
    )


def compute_metrics(model, X, y):
    stable = lf.stability(model, X, model.stability_radius)
    return {"accuracy": model.score(X, y), "stable": stable.mean()}


def search_params(tree, X, y):
    """The tree with the highest cross-validated accuracy + `stability_weight` × stable fraction."""

    def select_best(results):
        stable = results["mean_test_stable"]
        return (results["mean_test_accuracy"] + tree.stability_weight * stable).argmax()

    folds = list(KFold(n_splits=5, shuffle=True, random_state=0).split(X))
    # One fold of a large table holds more rows than all five of a small one.
    folds = folds[: 1 if len(X) > 20_000 else None]
    has_categorical = len(X.select_dtypes("category").columns) > len(tree.protected)
    grid = GRID if has_categorical else {**GRID, "categorical_split": ["subsets"]}
    search = GridSearchCV(
        tree, grid, scoring=compute_metrics, refit=select_best, cv=folds, error_score="raise"
    )
    return search.fit(X, y).best_estimator_


def measure_curve(name, protocol, train, test):
    """Print and return the test rows' (stable fraction, accuracy) at each weight."""
    points, rows = [], []
    for weight in STABILITY_WEIGHTS:
        model = search_params(make_tree(protocol).set_params(stability_weight=weight), *train)
        metrics = compute_metrics(model, *test)
        points.append((metrics["stable"], metrics["accuracy"]))
        elapsed = format_duration(time_call(partial(model.fit, *train), 0.05))
        positive = f"{model.predict(test[0]).mean():.0%}"
        rows.append([weight, format_pair(metrics.values()), positive, elapsed])
    print_table([f"{name}, weight", "accuracy / stable", "test rows decided 1", "fit"], rows)
    return np.array(points)


def format_pair(values):
    return "{:.4f} / {:.4f}".format(*values)


def main():
    directory = Path(os.environ.get("LAMBDAFAIR_DATA", ".")) / "fatt"
    if not directory.is_dir():
        sys.exit(f"FATT's splits are not in {directory}; see docs/stability.md")
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    protocols, summary = json.loads((directory / "protocol.json").read_text()), []
    figure = Figure((13, 3.2), layout="constrained")
    for ax, (name, fatt) in zip(figure.subplots(1, len(FATT)), FATT.items(), strict=True):
        protocol = protocols[name.lower()]
        train, test = (
            read_split(directory / f"{name.lower()}_{part}.csv", protocol)
            for part in ["train", "test"]
        )
        curve, point = measure_curve(name, protocol, train, test), (fatt.stable, fatt.accuracy)
        draw_curve(ax, curve, "λ-fair tree")
        ax.plot(*point, "X", color="C1", label="FATT")
        ax.set(title=name, xlabel="stable fraction", ylabel="accuracy")
        ax.legend(fontsize="small")
        margin = format_margin(compute_margin(curve, point))
        summary.append([name, format_pair(fatt), margin, format_duration(fatt.fit_seconds)])
    print_table(["data", "FATT", "our margin in points of accuracy", "FATT's fit"], summary)
    save_figure(figure, "fatt.png")


if __name__ == "__main__":
    main()
