"""The scorecard's points, against its probabilities and a manual reading of its table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import lambdafair as lf


@pytest.fixture(scope="module")
def loans():
    return lf.datasets.make_loans(4000)


@pytest.fixture(scope="module")
def model(loans):
    return lf.CertifiedScorecardClassifier(loans.protected, link="logistic").fit(loans.X, loans.y)


def look_up_points(table, X):
    points = {"(base)": np.full(len(X), table.points[0])}
    for name, entries in table[1:].groupby("feature", sort=False):
        knots, categories = entries.dropna(subset="knot"), entries.set_index("category").points
        if len(knots):
            present = np.interp(X[name].astype(float), knots.knot, knots.points)
        else:
            present = [categories.get(str(value), categories["(other)"]) for value in X[name]]
        points[name] = np.where(X[name].isna(), categories["(missing)"], present)
    return pd.DataFrame(points, X.index)


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.UnseenLabelWarning")
def test_points_table_reproduces_contributions(model, loans):
    X = loans.X[:300].astype({"purpose": object})
    X.loc[::7, "purpose"], X.loc[::11, "income"], X.loc[::13, "debt_ratio"] = "boat", np.nan, 9
    pd.testing.assert_frame_equal(
        model.predict_contributions(X), look_up_points(model.points_table(), X), atol=1e-9
    )


@pytest.mark.parametrize("pos_label", [0, 1])
def test_predict_points_doubles_odds_every_pdo(loans, pos_label):
    model = lf.CertifiedScorecardClassifier(loans.protected, link="logistic", pos_label=pos_label)
    log_odds = logit(model.fit(loans.X, loans.y).predict_proba(loans.X)[:, pos_label])
    expected = 500 + 40 * (log_odds - np.log(10)) / np.log(2)
    points = model.predict_points(loans.X, pdo=40, base_points=500, base_odds=10)
    np.testing.assert_allclose(points, expected, atol=1e-8)


def test_predict_points_capped_link_gives_base_points_at_base_odds(loans):
    model = lf.CertifiedScorecardClassifier(loans.protected, lf.Similarity(strictness=20))
    probabilities = model.fit(loans.X, loans.y).predict_proba(loans.X[:50])[:, 1]
    assert set(model.points_table().link) != {"logistic"}
    points = model.predict_points(loans.X[:50], base_odds=probabilities[0] / (1 - probabilities[0]))
    assert points[0] == pytest.approx(600)
    assert np.array_equal(points.argsort(), probabilities.argsort())


def test_predict_contributions_have_training_mean_near_zero(model, loans):
    assert model.predict_contributions(loans.X).mean()[1:].abs().max() < 0.1


def test_points_table_of_linear_effect_is_short():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=5000)})
    model = lf.CertifiedScorecardClassifier().fit(X, X.x + rng.logistic(size=5000) > 0)
    assert model.points_table().knot.count() <= 12


def test_explain_capped_link_contributions_add_up(loans):
    model = lf.CertifiedScorecardClassifier(loans.protected, lf.Similarity(strictness=20))
    X = loans.X[:200]
    explanation = model.fit(loans.X, loans.y).explain(X)
    total = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total, model.predict_proba(X)[:, 1], atol=1e-12)
    points = model.predict_contributions(X).drop(columns="(base)")
    assert (explanation.contributions[points.columns] * points >= 0).all(axis=None)


def test_plot_features_draws_the_points_table(model):
    (axes,) = model.plot_features("income").axes
    knots = model.points_table().query("feature == 'income'").dropna(subset="knot")
    assert any(np.array_equal(line.get_xydata(), knots[["knot", "points"]]) for line in axes.lines)
    with pytest.raises(ValueError, match="'incme', which the model does not read"):
        model.plot_features("incme")


def test_save_and_load_keep_points_and_certificate(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert type(loaded) is lf.CertifiedScorecardClassifier
    pd.testing.assert_frame_equal(loaded.points_table(), model.points_table())
    pd.testing.assert_frame_equal(loaded.certificate_, model.certificate_)


def test_fit_three_classes_names_the_forest():
    with pytest.raises(ValueError, match="CertifiedForestClassifier takes any number"):
        lf.CertifiedScorecardClassifier().fit([[0.5], [2.0], [2.2]], [0, 1, 2])
