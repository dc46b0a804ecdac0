"""The certified forest on tables with hundreds of features."""

import numpy as np
from sklearn.metrics import roc_auc_score

import lambdafair as lf


def compute_test_aucs(X, y):
    """The hold-out AUC of the scorecard and of the forest, fitted on the first 2,000 rows."""
    models = [lf.CertifiedScorecardClassifier(), lf.CertifiedForestClassifier(random_state=0)]
    scores = [model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1] for model in models]
    return [roc_auc_score(y[2000:], score) for score in scores]


def test_forest_wide_additive_table_matches_scorecard():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 500))
    signal = X @ rng.normal(size=500) / np.sqrt(500) + np.sin(2 * X[:, 0])
    scorecard_auc, forest_auc = compute_test_aucs(X, signal > rng.normal(size=5000) / 2)
    assert forest_auc > scorecard_auc - 0.01


def test_forest_wide_table_with_interaction_beats_scorecard():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 150))
    signal = X[:, 0] + X[:, 1] + 2 * X[:, 0] * X[:, 1]
    scorecard_auc, forest_auc = compute_test_aucs(X, signal > rng.normal(size=5000))
    assert forest_auc > scorecard_auc + 0.03
