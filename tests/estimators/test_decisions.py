"""`cutoff`, `selection_rate` and `pos_label`, against comparisons that are written out here."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import lambdafair as lf
from lambdafair import _core
from lambdafair._cli import main
from lambdafair._estimators.decision_settings import DecisionSettings
from lambdafair.exceptions import FairnessWarning, OneDecisionWarning

LOANS = lf.datasets.make_loans(1000)
X, Y = LOANS.X, LOANS.y
ESTIMATORS = [
    lf.FairTreeClassifier(0, protected=LOANS.protected, min_samples_leaf=5),
    lf.CertifiedTreeClassifier(protected=LOANS.protected, max_leaf_nodes=8),
    lf.CertifiedForestClassifier(3, protected=LOANS.protected),
    lf.CertifiedScorecardClassifier(LOANS.protected),
    lf.AdversarialClassifier(None, protected="sex", cv=None, n_rounds=1),
]
# Three leaves, in which P("good") is exactly 0.1, 0.5 and 0.9.
STEPS = pd.DataFrame({"x": np.repeat([0, 1, 2], 100), "group": ["a", "b"] * 150})
STEP_LABELS = np.concatenate([np.repeat(["good", "bad"], [n, 100 - n]) for n in (10, 50, 90)])


def fit_steps(**parameters):
    model = lf.FairTreeClassifier(0, protected="group", min_samples_leaf=1, **parameters)
    return model.fit(STEPS, STEP_LABELS)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_cutoff_on_each_estimator_decides_and_is_saved(estimator, tmp_path):
    model = clone(estimator).set_params(cutoff=0.8, pos_label=0).fit(X, Y)
    expected = (model.predict_proba(X)[:, 1] >= 0.8).astype(int)
    assert 0 < expected.mean() < (model.predict_proba(X)[:, 1] > 0.5).mean()
    model.set_params(cutoff=0.3, pos_label=1).save(tmp_path / "model.json")
    for copy in (model, lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.cutoff_, copy._fitted.pos_label) == (0.8, 0)
        np.testing.assert_array_equal(copy.predict(X), expected)
        assert [copy.predict_one(row) for row in X[:50].to_dict("records")] == [*expected[:50]]
        assert copy.score(X, Y) == np.mean(expected == Y)


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("estimator", ESTIMATORS[1:], ids=lambda model: type(model).__name__)
def test_selection_rate_on_each_estimator_is_reached(estimator, pos_label):
    model = clone(estimator).set_params(selection_rate=0.4, pos_label=pos_label).fit(X, Y)
    assert np.mean(model.predict(X) == pos_label) == pytest.approx(0.4, abs=0.01)


def test_selection_rate_counts_sample_weight_but_not_class_weight():
    weights = np.where(Y == 0, 3, np.arange(len(Y)) % 2)
    model = clone(ESTIMATORS[3]).set_params(selection_rate=0.4, pos_label=1, class_weight={1: 5})
    decisions = model.fit(X, Y, weights).predict(X)
    assert np.average(decisions, weights=weights) == pytest.approx(0.4, abs=0.002)


@pytest.mark.parametrize("seed", range(40))
def test_resolve_cutoff_with_ties_and_weights_gives_nearest_rate(seed):
    rng = np.random.default_rng(seed)
    scores, weights, rate = rng.integers(0, 6, 30) / 5, rng.random(30), rng.random()
    favourable = seed % 2

    def compute_error(cutoff):
        return abs(np.average((scores >= cutoff) == favourable, weights=weights) - rate)

    index, cutoff = _core.resolve_cutoff(DecisionSettings(favourable, None, rate, weights), scores)
    assert index == 1
    assert compute_error(cutoff) == min(map(compute_error, np.unique(scores)[1:]))


def test_selection_rate_inside_tied_scores_warns_with_reached_rate():
    with pytest.warns(FairnessWarning, match="nearest possible rate is 0.667") as caught:
        model = fit_steps(selection_rate=0.6, pos_label="good")
    assert caught[0].filename == __file__
    assert model.cutoff_ == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("cutoff", "expected"),
    [
        (None, ["bad", "bad", "good"]),
        (0.5, ["bad", "good", "good"]),
        (0.9, ["bad", "bad", "good"]),
        ({"bad": 0.5}, ["bad", "bad", "good"]),
        ({"bad": 0.9}, ["bad", "good", "good"]),
    ],
)
def test_cutoff_equal_to_probability_decides_its_class(cutoff, expected):
    model = fit_steps(cutoff=cutoff)
    assert model.cutoff_ == cutoff
    assert model.predict(STEPS[::100]).tolist() == expected
    report = lf.report(STEPS, fit_steps(), pos_label="good", cutoff=cutoff)
    assert report.groups["group"].loc["a", "selection_rate"] == expected.count("good") / 3


def test_cutoff_attribute_with_first_class_favourable_names_its_class():
    model = fit_steps(selection_rate=1 / 3, pos_label="bad")
    assert model.cutoff_ == {"good": pytest.approx(0.3)}
    copy = fit_steps(cutoff=model.cutoff_, pos_label="bad")
    np.testing.assert_array_equal(copy.predict(STEPS), model.predict(STEPS))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cutoff": 0.2, "pos_label": "bad"}, "probability of 'bad' or of 'good'"),
        ({"cutoff": 0.2, "selection_rate": 0.5}, "not both"),
        ({"cutoff": {"poor": 0.2}}, "names 'poor'"),
        ({"cutoff": {"bad": 0.2, "good": 0.8}}, "one class"),
        ({"cutoff": 0}, "cutoff must be a number"),
        ({"cutoff": np.nan}, "cutoff must be a number"),
        ({"selection_rate": 85, "pos_label": "good"}, "selection_rate must be a number"),
        ({"selection_rate": 0.5}, "needs pos_label"),
        ({"selection_rate": 0.5, "pos_label": "good", "stability_radius": 1}, "stability_cutoff"),
        ({"pos_label": "poor"}, "pos_label is 'poor'"),
    ],
)
def test_fit_with_invalid_decision_parameters_raises(parameters, message):
    with pytest.raises(ValueError, match=message):
        fit_steps(**parameters)


@pytest.mark.parametrize("name", ["cutoff", "selection_rate"])
def test_fit_with_three_classes_and_cutoff_raises(name):
    with pytest.raises(ValueError, match=f"{name} needs two classes"):
        lf.FairTreeClassifier(0, pos_label=1, **{name: 0.3}).fit(X, np.arange(len(X)) % 3)


def test_fit_with_cutoff_outside_scores_warns_of_one_decision():
    with pytest.warns(OneDecisionWarning, match="'bad'. The cutoff, 0.95, is outside"):
        fit_steps(cutoff=0.95)


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"cutoff": {"class": 2, "probability": 0.5}}, "class is not 0 or 1"),
        ({"cutoff": {"class": 1, "probability": 1.5}}, "probability is outside"),
        ({"cutoff": {"class": 1}}, "probability"),
        ({"cutof": None}, "unknown field"),
        ({"favourable": 2}, "favourable is not"),
    ],
)
def test_load_with_invalid_decision_raises(decision, message, tmp_path):
    content = json.loads(fit_steps()._fitted.model.to_json())
    del content["checksum"]
    content["header"]["decision"] = decision
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        lf.load(tmp_path / "model.json")


def test_report_and_audit_without_cutoff_use_that_of_model():
    default = 1 - Y
    model = clone(ESTIMATORS[3]).set_params(cutoff=0.1, pos_label=0).fit(X, default)
    is_approved = pd.Series(model.predict_proba(X)[:, 1] < 0.1)
    plain = clone(ESTIMATORS[3]).fit(X, default)
    for report in (lf.report(X, model), lf.report(X, plain, pos_label=0, cutoff=0.1)):
        rates = report.groups["sex"]["selection_rate"].to_dict()
        assert rates == pytest.approx(is_approved.groupby(X["sex"]).mean().to_dict())
        assert "1 where its probability is 0.1 or more, and otherwise 0" in report.html
    for scores in (model, make_pipeline(model)):
        result = lf.audit(X, scores)
        assert result.same_decision() == result.same_decision(0.1) != result.same_decision(0.5)


def test_report_with_pos_label_of_model_and_no_groups_has_no_tables():
    report = lf.report(STEPS[["x"]], fit_steps(cutoff=0.3, pos_label="good"))
    assert report.groups == {}
    assert "good where its probability is 0.3 or more" in report.html


def test_fit_command_with_cutoff_saves_it_for_audit(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    STEPS.assign(y=STEP_LABELS).to_csv("steps.csv", index=False)
    fit = "fit steps.csv --target y --columns x --protected group --min-fairness 0 -o model.json"
    assert main(f"{fit} --favourable bad --cutoff 0.3".split()) == 2
    assert "--cutoff bad=0.3 or --cutoff good=0.3" in capfd.readouterr().err
    for option in ("--cutoff bad=0.7", "--selection-rate 0.667"):
        assert main(f"{fit} --favourable good {option}".split()) == 0
        assert "where its probability is" in capfd.readouterr().out
        assert main(["audit", "steps.csv", "--model", "model.json", "--json"]) == 0
        groups = json.loads(capfd.readouterr().out)["groups"]["group"]
        assert groups[0]["selection_rate"] == pytest.approx(2 / 3)


def make_applicants(n_rows, seed):
    """About 15% default, so that nearly all are approved at 0.5. Income is a proxy of the group."""
    rng = np.random.default_rng(seed)
    group = rng.random(n_rows) < 0.4
    income, debt = rng.normal(size=n_rows) - 1.2 * group, rng.normal(size=n_rows)
    default = rng.random(n_rows) < 1 / (1 + np.exp(2.7 + income - debt))
    return pd.DataFrame({"income": income, "debt": debt, "group": group}), default.astype(int)


@pytest.mark.parametrize("parameters", [{"cutoff": 0.15}, {"selection_rate": 0.7}], ids=str)
def test_adversarial_at_own_cutoff_meets_p_rule_on_new_rows(parameters):
    model = lf.AdversarialClassifier(protected="group", pos_label=0, n_rounds=25, **parameters)
    model.fit(*make_applicants(4000, 0))
    new, _ = make_applicants(50_000, 1)
    rates = pd.Series(model.predict(new) == 0).groupby(new["group"]).mean()
    assert model.p_rule_met_
    assert rates.min() / rates.max() >= 0.8
    assert rates.min() / rates.max() == pytest.approx(model.p_rule_["group"], abs=0.04)
    assert 0.5 < rates.mean() < 0.8
