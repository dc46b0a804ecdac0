import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score, brier_score_loss

import lambdafair as lf
from lambdafair import _core

LOANS = lf.datasets.make_loans(1200)
X = LOANS.X[["income", "credit_score", "housing", "sex"]]
TREE = lf.FairTreeClassifier(protected="sex", similarity=lf.Similarity("range"), max_depth=4)

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")


@pytest.mark.parametrize("weights", [None, np.arange(800) % 3])
def test_tradeoff_each_row_matches_separate_fit(weights):
    X_train, y_train, X_test, y_test = X[:800], LOANS.y[:800], X[800:], LOANS.y[800:]
    goals = {"min_fairness": [1, 0, 0.97], "delta": [0, 0.05]}
    result = lf.tradeoff(
        TREE, X_train, y_train, **goals, test=(X_test, y_test), sample_weight=weights
    )
    assert len(result.table) == 6
    assert not hasattr(TREE, "classes_")
    kept = slice(None) if weights is None else weights > 0
    unbalanced = result.models[0, 0].predict_proba(X_train[kept])[:, 1]
    for row in result.table.itertuples():
        alone = clone(TREE).set_params(min_fairness=row.min_fairness, delta=row.delta)
        alone.fit(X_train, y_train, weights)
        model = result.models[row.min_fairness, row.delta]
        np.testing.assert_array_equal(model.predict_proba(X), alone.predict_proba(X))
        assert row.fairness >= row.min_fairness
        moves = np.abs(alone.predict_proba(X_train[kept])[:, 1] - unbalanced)
        assert row.mean_change == pytest.approx(moves.mean())
        for prefix, rows, y in [("", X_train[kept], y_train[kept]), ("test_", X_test, y_test)]:
            expected = {
                "fairness": lf.audit(rows, alone, delta=row.delta).fairness,
                "accuracy": accuracy_score(y, alone.predict(rows)),
                "brier": brier_score_loss(y, alone.predict_proba(rows)[:, 1]),
            }
            assert {name: getattr(row, prefix + name) for name in expected} == pytest.approx(
                expected
            )


def test_tradeoff_many_constraints_grows_tree_once(monkeypatch):
    calls, grow = [], _core.grow_tree
    monkeypatch.setattr(_core, "grow_tree", lambda *given: calls.append(1) or grow(*given))
    assert len(lf.tradeoff(TREE, X, LOANS.y).table) == 6
    assert calls == [1]


def test_tradeoff_test_set_without_a_class_is_accepted():
    y = LOANS.X["purpose"]
    cars = y == "car"
    result = lf.tradeoff(TREE, X, y, min_fairness=1, test=(X[cars], y[cars]))
    probabilities = result.models[1, 0].predict_proba(X[cars])
    errors = probabilities - (result.models[1, 0].classes_ == "car")
    assert result.table["test_brier"].item() == pytest.approx((errors**2).sum(axis=1).mean() / 2)


def test_tradeoff_invalid_argument_raises_with_name():
    with pytest.raises(TypeError, match="needs a FairTreeClassifier"):
        lf.tradeoff(lf.AdversarialClassifier(), X, LOANS.y)
    with pytest.raises(ValueError, match="min_fairness must be a number from 0 to 1"):
        lf.tradeoff(TREE, X, LOANS.y, min_fairness=[99])
    with pytest.raises(ValueError, match="test outcomes hold 2"):
        lf.tradeoff(TREE, X, LOANS.y, test=(X, LOANS.y + 1))
