"""Input validation and output of `audit`."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import lambdafair as lf
from lambdafair.exceptions import FewSimilarPairsWarning


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.normal(50_000, 10_000, 500),
            "debt": rng.normal(size=500),
            "job": rng.choice(["cook", "pilot"], 500),
            "sex": rng.choice(["woman", "man"], 500),
        }
    )


@pytest.fixture
def scores(X):
    return 1 / (1 + np.exp(6 * X.debt - (X.income - 50_000) / 3000)).to_numpy()


def test_audit_any_table_and_score_type_gives_same_result(X, scores):
    expected = lf.audit(X, scores, "sex").to_dict(details=True, rows=True)
    assert expected["n_violations"] > 0
    for table, given in [
        (pl.from_pandas(X), pl.Series(scores)),
        (pa.table(X), scores.tolist()),
        (X.to_dict("list"), scores[:, None]),
        (X.astype({"job": "category", "debt": "Float64"}), pd.Series(scores, dtype="Float64")),
        (X, np.asfortranarray(np.column_stack([1 - scores, scores]))),
    ]:
        assert lf.audit(table, given, "sex").to_dict(details=True, rows=True) == expected
    by_name = lf.audit(X.assign(score=scores), "score", "sex")
    assert by_name.to_dict() == lf.audit(X, scores, "sex").to_dict()
    assert lf.audit(X.to_numpy(), scores, -1).n_violations == expected["n_violations"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda s: s[1:], r"shape \(500,\)"),
        (lambda s: s * 100, "Divide percentages"),
        (lambda s: np.where(np.arange(500) == 7, np.nan, s), "missing in 1 rows, from position 7"),
        (lambda s: np.ma.masked_greater(s, 0.5), "missing in"),
        (lambda s: np.column_stack([s, s]), "add up to 1"),
        (lambda s: np.where(s > 0.5, "yes", "no"), "must be probabilities"),
        (lambda s: pd.Series(s).sort_values(), "different orders"),
        (lambda s: "incom", "nearest name is 'income'"),
    ],
)
def test_audit_invalid_scores_raises(X, scores, corrupt, message):
    with pytest.raises(ValueError, match=message):
        lf.audit(X, corrupt(scores))


@pytest.mark.parametrize(
    "copy",
    [
        lambda s: s,
        lambda s: (1 - s).round(2),
        lambda s: (s * 100).astype(np.float32),
        lambda s: (600 + 30 * np.log(s / (1 - s))).round(),
        lambda s: np.where(np.arange(500) % 9, s, np.nan),
        lambda s: pd.qcut(s, 10, labels=False),
        lambda s: s > 0.5,
        lambda s: pd.cut(s, 3, labels=["low", "medium", "high"]),
    ],
)
def test_audit_score_copy_raises_with_remedies(X, scores, copy):
    with_copy = X.assign(extra=copy(scores))
    with pytest.raises(ValueError, match="'extra' looks like a copy of the score"):
        lf.audit(with_copy, scores, "sex")
    without = lf.audit(with_copy, scores, "sex", lf.Similarity(weights={"extra": 0}))
    assert without.fairness == lf.audit(X, scores, "sex").fairness


def test_audit_score_copy_with_rounding_or_categories_raises(X, scores):
    for extra, given in [
        (scores, scores.round(2)),
        (np.where(scores > 0.5, "y", "n"), scores > 0.5),
    ]:
        with pytest.raises(ValueError, match="copy of the score"):
            lf.audit(X.assign(extra=extra), given)


def test_audit_predictive_features_are_accepted(X, scores):
    by_debt = 1 / (1 + np.exp(X.debt))
    for table, given, similarity in [
        (X, 0.1 + 0.3 * scores + 0.5 * (X.job == "pilot"), None),
        (X, X.debt > 0, None),
        (X, np.full(500, 0.5), None),
        (X[["debt"]], by_debt, None),
        (X, by_debt, lf.Similarity(scales={"debt": 1})),
        (X, LogisticRegression().fit(X[["debt"]], X.debt > 0), None),
    ]:
        assert "debt" in lf.audit(table, given, similarity=similarity).similarity.columns


def test_audit_lambdafair_model_supplies_policy(X, scores):
    model = lf.FairTreeClassifier(min_fairness=0, protected="sex").fit(X, scores > 0.5)
    batch = X[X.debt.abs() < 0.7].assign(stray=lambda table: np.arange(len(table))).iloc[:, ::-1]
    given = model.predict_proba(batch)
    expected = lf.audit(batch, given, "sex", model.similarity_)
    assert expected.fairness < lf.audit(batch.drop(columns="stray"), given, "sex").fairness
    for wrapped in [model, FrozenEstimator(model), make_pipeline(model)]:
        found = lf.audit(batch, wrapped)
        assert found.fairness == expected.fairness
        assert found.similarity.scales == model.similarity_.scales
        assert (found.distance_from, found.protected) == ("model", ("sex",))
    assert lf.audit(batch.drop(columns="sex"), model).fairness == expected.fairness
    assert lf.audit(X.to_numpy(), model).to_dict() == lf.audit(X, model).to_dict()


def test_scorer_cross_validation_returns_held_out_fairness(X, scores):
    y, folds = scores > 0.5, KFold(2)
    scoring = pickle.loads(pickle.dumps(lf.FairnessScorer()))
    tree = lf.FairTreeClassifier(protected="sex")
    search = GridSearchCV(tree, {"min_fairness": [0, 1]}, scoring=scoring, cv=folds).fit(X, y)
    plain = tree.set_params(min_fairness=0).fit(X[250:], y[250:])
    assert search.cv_results_["split0_test_score"][0] == lf.audit(X[:250], plain).fairness
    assert search.best_params_ == {"min_fairness": 1}
    assert lf.audit(X, search).distance_from == "model"


def test_audit_output_by_default_omits_row_values(X, scores):
    found = lf.audit(X, scores, "sex")
    shown = repr(found) + found._repr_html_() + json.dumps(found.to_dict(), allow_nan=False)
    first = X.iloc[found.worst_pairs["row_a"][0]]
    for value in [str(int(first.income)), "cook", "pilot", "woman"]:
        assert value not in shown
    assert found.to_dict(rows=True)["worst_rows"][0][0] == pytest.approx(first.to_dict())


def test_audit_html_escapes_column_names(X, scores):
    found = lf.audit(X.rename(columns={"debt": "<b>\x1b[2J"}), scores, "sex")
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in repr(found)


def test_audit_lazy_metrics_after_mutation_or_pickling_are_unchanged(X, scores):
    table = np.column_stack([X.income, X.debt, X.sex == "man"])
    expected = lf.audit(table, scores, 2).to_dict(details=True, rows=True)
    found = lf.audit(table, scores, 2)
    table[:], scores[:] = 0, 0
    assert pickle.loads(pickle.dumps(found)).to_dict(details=True, rows=True) == expected


def test_audit_no_similar_pairs_lists_separating_columns(X, scores):
    similarity = lf.Similarity(scales={"income": 1e-6, "debt": 100})
    with pytest.warns(FewSimilarPairsWarning, match="probe"):
        found = lf.audit(X, scores, "sex", similarity)
    assert found.separating_columns.to_dict() == pytest.approx(
        {"income": 1, "debt": 0, "job": 0}, abs=0.01
    )
    assert all(
        expected_text in str(found) for expected_text in ["undefined", "'income' (1.00)", "probe"]
    )
    assert found.to_dict(details=True)["fairness"] is None


@pytest.mark.parametrize(("n_rows", "expected_text"), [(1, "undefined"), (5, "too thin")])
def test_audit_tiny_table_returns_result(n_rows, expected_text):
    with pytest.warns(FewSimilarPairsWarning):
        found = lf.audit(np.ones((n_rows, 2)), np.ones(n_rows))
    assert expected_text in str(found)
    assert found.to_dict(details=True, rows=True)["per_group"] == []


def test_audit_repr_one_violation_rounds_down():
    found = lf.audit([[0]] * 1000 + [[9]] * 2, [0] * 1001 + [1])
    assert str(found).splitlines()[1].startswith("Fairness 0.9999 ")
