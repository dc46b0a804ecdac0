"""Tables 4 and 5 and the λ-by-δ curves of Silva's 2022 dissertation, redone.

Five 80/20 splits. Accuracy is on the held-out fifth, and fairness on the training rows.
"""

import warnings
from statistics import fmean

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split

import lambdafair as lf
from harness import print_row, print_table
from lambdafair.published import FCARTClassifier, UnreachableFairnessError

DEPTHS = [3, 6, 8, 10, 12]
LAMBDAS = [0.7, 0.8, 0.9]
DELTAS = [0, 0.015, 0.05, 0.1, 0.15]
# Depth, then accuracy and fairness of CART and of λ = 0.8.
PUBLISHED = {
    "German": (3, (0.722, 0.58), (0.672, 0.8835)),
    "COMPAS": (3, (0.9883, 0.5), (0.8269, 0.8667)),
    "Adult": (3, (0.8459, 0.8269), (0.8459, 0.8269)),
    "Crime": (8, (0.8531, 0.9357), (0.8531, 0.9357)),
}
# The closest to the dissertation's distance that `FairTreeClassifier` has.
RANGE = lf.Similarity(scale="range")


def load_tables():
    """The tables as near as the text allows to those of the dissertation's Table 3."""
    german, crime = lf.datasets.load_german(), lf.datasets.load_crime()
    adult = lf.datasets.load_adult(raw=True)
    compas = lf.datasets.load_compas(violent=True, raw=True)
    # 21% positives identify the label as is_recid. Incomplete columns, names and dates are dropped.
    inputs = compas.X.dropna(axis="columns").assign(two_year_recid=compas.y)
    personal = inputs.filter(regex="^(id|name|first|last|dob)$|date$")
    inputs = inputs.drop(columns=[*personal, "is_recid"])
    return {
        "German": (german.X, german.y),
        "COMPAS": (inputs, compas.X["is_recid"]),
        "Adult": (adult.X, adult.y),
        "Crime": (crime.X, crime.y),
    }


def make_equivalent_tree(min_fairness, depth, delta=0.0):
    """`FairTreeClassifier`, set to grow the very tree that `FCARTClassifier` grows."""
    growth = {"min_samples_leaf": 1, "max_bins": None, "categorical_split": "multiway"}
    return lf.FairTreeClassifier(min_fairness, delta, similarity=RANGE, max_depth=depth, **growth)


def select_depth(split):
    X, _, y, _ = split
    search = GridSearchCV(make_equivalent_tree(0, 3), {"max_depth": DEPTHS}, cv=3, refit=False)
    return search.fit(X, y).best_params_["max_depth"]


def evaluate_splits(model, splits, metrics):
    """The mean accuracy and `metrics(model, X)` as a cell, with the count of infeasible runs."""
    results = []
    for X, X_test, y, y_test in splits:
        try:
            results.append([model.fit(X, y).score(X_test, y_test), *metrics(model, X)])
        except UnreachableFairnessError:
            continue
    infeasible = f" ({len(splits) - len(results)} infeasible)" if len(results) < len(splits) else ""
    return format_cell(map(fmean, zip(*results, strict=True))) + infeasible


def format_cell(metrics):
    return " / ".join("none" if np.isnan(metric) else f"{metric:.4f}" for metric in metrics)


def compute_leaf_fairness(model, _):
    return [model.strict_fairness_]


def compute_row_fairness(model, X):
    return [lf.audit(X, model.predict_proba(X), similarity=RANGE).fairness]


def main():
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    splits = {
        name: [train_test_split(X, y, test_size=0.2, random_state=seed) for seed in range(5)]
        for name, (X, y) in load_tables().items()
    }
    print("Table 4: the depth with the best 3-fold accuracy on each run's training rows")
    print_table(["data", "published", "here"])
    for name, (depth, _, _) in PUBLISHED.items():
        print_row(name, depth, ", ".join(str(select_depth(split)) for split in splits[name]))

    print("\nTable 5, at the published depths: accuracy / fraction of fair pairs of leaves")
    print_table(["data", "CART, published", "CART, here", "λ = 0.8, published", "λ = 0.8, here"])
    for name, (depth, *published) in PUBLISHED.items():
        reproduced = [
            evaluate_splits(FCARTClassifier(f, 0, depth), splits[name], compute_leaf_fairness)
            for f in (0, 0.8)
        ]
        print_row(
            name, format_cell(published[0]), reproduced[0], format_cell(published[1]), reproduced[1]
        )

    print("\nThe same trees: accuracy / fraction of similar pairs of people treated alike")
    fair_tree_columns = [f"FairTreeClassifier, λ = {f}" for f in (0.8, 0.99)]
    print_table(["data", "CART", "FCART, λ = 0.8", *fair_tree_columns])
    for name, (depth, _, _) in PUBLISHED.items():
        models = [FCARTClassifier(f, 0, depth) for f in (0, 0.8)]
        models += [make_equivalent_tree(f, depth) for f in (0.8, 0.99)]
        print_row(
            name, *(evaluate_splits(model, splits[name], compute_row_fairness) for model in models)
        )

    print(
        "\nFigures 19 to 26: accuracy / fraction of pairs of leaves that are fair without the slack"
    )
    print_table(["data", "λ", *(f"δ = {delta}" for delta in DELTAS)])
    for name, (depth, _, _) in PUBLISHED.items():
        for f in LAMBDAS:
            models = [FCARTClassifier(f, delta, depth) for delta in DELTAS]
            print_row(
                name,
                f,
                *(evaluate_splits(model, splits[name], compute_leaf_fairness) for model in models),
            )


if __name__ == "__main__":
    main()
