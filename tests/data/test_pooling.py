"""A model names no rare category, and none of a feature that it does not read."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import lambdafair as lf
from lambdafair.exceptions import UnseenLabelWarning
from support.golden import KINDS, get_fitted_model, score_with_onnx, to_records

pytestmark = [
    pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning"),
    pytest.mark.filterwarnings("error::lambdafair.exceptions.UnseenLabelWarning"),
]


def make_table():
    rng = np.random.default_rng(0)
    jobs = [f"secret{index % 40}" for index in range(200)] + ["clerk", "cook", "(rare)"] * 200
    X = pd.DataFrame({"job": jobs, "age": rng.integers(20, 60, 800)})
    X = X.assign(town=rng.choice(["north", "south"], 800), sex=rng.choice(["f", "m"], 800))
    risk = 2 * X.job.str.startswith("secret") + (X.town == "north") + X.age / 40
    return X, (risk + rng.normal(0, 0.4, 800) > 2).astype(int)


@pytest.mark.parametrize("kind", KINDS)
def test_pooling_rare_categories_absent_from_every_output(kind, tmp_path):
    X, y = make_table()
    model = clone(get_fitted_model(kind)).set_params(protected="sex")
    if kind == "fcart":
        model.set_params(min_fairness=0)
    if kind != "adversarial":
        model.set_params(similarity=lf.Similarity(weights={"job": 0.4}))
    scores = model.fit(X, y).predict_proba(X)
    assert [list(model.predict_proba_one(row).values()) for row in to_records(X)] == scores.tolist()
    unlisted = X.replace({"job": {"secret.*": "new"}}, regex=True)
    with pytest.warns(UnseenLabelWarning, match="'job' in 200 of the rows"):
        assert np.array_equal(model.predict_proba(unlisted), scores)
    rare, common = (
        model.predict_proba(X[::100].assign(job=job))[:, 1] for job in ("new", "(rare)")
    )
    assert rare.mean() > common.mean()
    np.testing.assert_allclose(score_with_onnx(model, X, tmp_path), scores, atol=1e-12)
    assert b"secret" not in pickle.dumps(model) + (tmp_path / "model.onnx").read_bytes()
    assert "secret" not in getattr(model, "rules", str)()
    with pytest.warns(UnseenLabelWarning, match="training: 'town' in 800 of the rows\\."):
        model.predict(X.assign(town="east"))
    if kind == "fair_tree":
        result = lf.audit(X, model)
        assert (result.fairness, result.n_similar_pairs) == (
            model.fairness_,
            model.n_similar_pairs_,
        )
    if kind.startswith("certified"):
        assert lf.audit(X, model).fairness == 1


@pytest.mark.parametrize(
    ("count", "row_count", "is_listed"),
    [(9, 901, False), (9, 900, True), (10, 5000, True), (1, 100, True), (1, 101, False)],
)
def test_pooling_small_count_and_fraction_omits_category(count, row_count, is_listed):
    X = pd.DataFrame({"job": ["pilot"] * count + (["clerk", "cook"] * row_count)[count:row_count]})
    model = lf.FairTreeClassifier(0).fit(X, X.job == "cook")
    assert (b"pilot" in pickle.dumps(model)) == is_listed


def test_unread_feature_stores_no_categories():
    X, _ = make_table()
    model = lf.FairTreeClassifier(protected="sex").fit(X, X.age > 40)
    assert not any(word in pickle.dumps(model) for word in (b"north", b"clerk"))
    assert model.predict(X.assign(town="east")).tolist() == (X.age > 40).tolist()
    assert lf.audit(X, model).n_similar_pairs == model.n_similar_pairs_
