"""`Similarity.strictness` and `Similarity.output` are validated, applied once and saved."""

import pickle

import pytest
from sklearn.model_selection import GridSearchCV

import lambdafair as lf

LOANS = lf.datasets.make_loans(400)


def fit_tree(similarity):
    model = lf.FairTreeClassifier(0, protected=LOANS.protected, similarity=similarity)
    return model.fit(LOANS.X, LOANS.y)


@pytest.mark.parametrize(("strictness", "default_weight"), [(0.5, 1), (4, 0.25)])
@pytest.mark.parametrize("scale", ["std", "range"])
def test_strictness_given_values_are_unchanged(scale, strictness, default_weight):
    given = {"income": 9000}, {"purpose": 0.7}
    base = fit_tree(lf.Similarity(scale, *given)).similarity_
    strict = fit_tree(lf.Similarity(scale, *given, (), strictness)).similarity_
    assert strict.scales == {name: strictness * s for name, s in base.scales.items()} | given[0]
    assert strict.weights == dict.fromkeys(base.weights, default_weight) | given[1]
    assert f"strictness {strictness}" in strict.describe()["credit_score"]
    assert "strictness" not in strict.describe()["income"]


def test_similarity_after_save_pickle_and_refit_is_equal(tmp_path):
    model = fit_tree(lf.Similarity(strictness=5, output="log_odds"))
    frozen = model.similarity_
    assert (frozen.strictness, frozen.output) == (5, "log_odds")
    model.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert loaded.similarity == model.similarity
    for other in (loaded, pickle.loads(pickle.dumps(model)), fit_tree(frozen)):
        assert other.similarity_ == frozen
    assert lf.audit(LOANS.X, model).similarity == frozen


@pytest.mark.parametrize(
    ("name", "value"),
    [*(("strictness", k) for k in (0, -1, float("nan"), True, "5")), ("output", "logit")],
)
def test_similarity_invalid_parameter_raises(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        lf.Similarity(**{name: value})


def test_grid_search_over_nested_strictness_equals_search_over_similarities():
    loans = lf.datasets.make_loans(400)
    model = lf.CertifiedScorecardClassifier(loans.protected, lf.Similarity(output="log_odds"))
    similarities = [lf.Similarity(strictness=k, output="log_odds") for k in (1, 20)]
    scores, expected = (
        GridSearchCV(model, grid, cv=2, scoring="neg_log_loss")
        .fit(loans.X, loans.y)
        .cv_results_["mean_test_score"]
        .tolist()
        for grid in ({"similarity__strictness": [1, 20]}, {"similarity": similarities})
    )
    assert scores == expected
    assert scores[0] != scores[1]


def test_set_params_with_unknown_or_frozen_similarity_field_raises():
    loans = lf.datasets.make_loans(400)
    model = lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y)
    with pytest.raises(ValueError, match="no field 'strict'"):
        model.set_params(similarity__strict=5)
    with pytest.raises(ValueError, match="FrozenSimilarity"):
        model.set_params(similarity=model.similarity_, similarity__strictness=5)
