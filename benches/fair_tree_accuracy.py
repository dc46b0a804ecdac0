"""The λ-fair tree's out-of-sample cost of fairness: means of five 80/20 splits."""

import warnings

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import print_row, print_table
from tables import encode_categories

SPLITS = range(5)
GRID = {"max_depth": [3, 4, 6, 8, 10, 12], "min_samples_leaf": [5, 20, 50, 100]}
# The Brier score of the NumPy prototype that came before this package, on splits of its own.
PROTOTYPE = {
    ("compas", 5): {0: 0.2089, 0.9: 0.2176, 0.99: 0.2256},
    ("adult", 9): {0: 0.0966, 0.9: 0.0994, 0.99: 0.1077},
}


def load_dataset(name):
    data = getattr(lf.datasets, f"load_{name}")()
    return data.X.drop(columns=list(data.protected)), data.y


def split_dataset(seed, *arrays):
    return train_test_split(*arrays, test_size=0.2, random_state=seed, stratify=arrays[-1])


def compare_default_auc(name):
    X, y = load_dataset(name)
    aucs = []
    for seed in SPLITS:
        train, test, coded, coded_test, y_train, y_test = split_dataset(
            seed, X, encode_categories(X), y
        )
        cart = GridSearchCV(DecisionTreeClassifier(random_state=0), GRID, scoring="roc_auc", cv=3)
        peer = cart.fit(coded, y_train).predict_proba(coded_test)
        actual = lf.FairTreeClassifier(0).fit(train, y_train).predict_proba(test)
        aucs.append([roc_auc_score(y_test, scores[:, 1]) for scores in (actual, peer)])
    actual, peer = np.mean(aucs, axis=0)
    print_row(name, f"{actual:.4f}", f"{peer:.4f}", "yes" if actual >= peer - 0.005 else "no")


def find_shrinkage_factor(min_fairness, X, scores, similarity):
    """The largest factor on the deviations from the mean score that satisfies λ."""
    low, high = 0.0, 1.0
    for _ in range(12):
        factor = (low + high) / 2
        shrunk = scores.mean() + factor * (scores - scores.mean())
        fair = lf.audit(X, shrunk, similarity=similarity).fairness >= min_fairness
        low, high = (factor, high) if fair else (low, factor)
    return low


def measure_fairness_cost(name, depth, min_fairness):
    X, y = load_dataset(name)
    settings = {"similarity": lf.Similarity("range"), "max_depth": depth, "min_samples_leaf": 40}
    metrics = []
    for seed in SPLITS:
        train, test, y_train, y_test = split_dataset(seed, X, y)
        model = lf.FairTreeClassifier(min_fairness, **settings).fit(train, y_train)
        unconstrained = lf.FairTreeClassifier(0, **settings).fit(train, y_train)
        train_scores, test_scores = (
            unconstrained.predict_proba(rows)[:, 1] for rows in (train, test)
        )
        factor = (
            find_shrinkage_factor(min_fairness, train, train_scores, model.similarity_)
            if min_fairness
            else 1
        )
        shrunk = train_scores.mean() + factor * (test_scores - train_scores.mean())
        briers = [brier_score_loss(y_test, s) for s in (model.predict_proba(test)[:, 1], shrunk)]
        metrics.append([model.score(test, y_test), lf.audit(test, model).fairness, *briers])
    prototype = PROTOTYPE[name, depth][min_fairness]
    print_row(name, min_fairness, *(f"{f:.4f}" for f in np.mean(metrics, axis=0)), prototype)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.exceptions.UnseenLabelWarning)
    print_table(["data", "λ", "accuracy", "fairness", "Brier", "shrinking's", "prototype's"])
    for (name, depth), by_fairness in PROTOTYPE.items():
        for min_fairness in by_fairness:
            measure_fairness_cost(name, depth, min_fairness)
    print_table(["data", "AUC with defaults", "scikit-learn, tuned", "within 0.005"])
    for name in ["german", "compas", "crime", "adult"]:
        compare_default_auc(name)
