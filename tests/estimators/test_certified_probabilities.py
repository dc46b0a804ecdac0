"""No certified probability claims certainty."""

import numpy as np
import pytest

import lambdafair as lf


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", [lf.CertifiedTreeClassifier, lf.CertifiedForestClassifier])
def test_predict_proba_separable_classes_stays_inside_unit_interval(estimator, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=3000)
    X = 10 * y[:, None] + rng.normal(size=(3000, 6))
    model = estimator(similarity=lf.Similarity(scales=dict.fromkeys(range(6), 0.01))).fit(X, y)
    scores = model.predict_proba(np.vstack([X, rng.uniform(-100, 100, (3000, 6))]))
    assert scores.min() > 0
    assert scores.max() < 1
    assert model.score(X, y) > 0.99
