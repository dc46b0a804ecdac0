import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

import lambdafair as lf
from lambdafair.exceptions import OneDecisionWarning

LOANS = lf.datasets.make_loans(3000)
X, Y = LOANS.X[["income", "credit_score", "debt_ratio", "sex", "ethnicity"]], np.asarray(LOANS.y)
X_TRAIN, Y_TRAIN, X_TEST, Y_TEST = X[:1500], Y[:1500], X[1500:], Y[1500:]
TEST = X_TEST, Y_TEST
POINTS = X["credit_score"].fillna(600).to_numpy() + np.linspace(0, 0.5, len(X))
SETTINGS = {"protected": ["sex", "ethnicity"], "selection_rate": 0.7, "pos_label": 1}
SCORECARD = lf.CertifiedScorecardClassifier(**SETTINGS)

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.PRuleNotMetWarning")


def run_tradeoff(model=SCORECARD, **arguments):
    return lf.tradeoff(model, X_TRAIN, Y_TRAIN, **{"strictness": 1, "test": TEST} | arguments)


def compute_p_rule(is_selected, groups):
    rates = pd.Series(is_selected).groupby(np.asarray(groups)).mean()
    return rates.min() / rates.max()


@pytest.fixture(scope="module")
def result():
    return run_tradeoff(strictness=[20, 1, 5], min_p_rule=[0.9, None, 0.6], incumbent=POINTS[1500:])


def test_tradeoff_metrics_equal_independent_computation(result):
    assert list(result.models) == [(k, p) for k in (1, 5, 20) for p in (None, 0.6, 0.9)]
    assert not hasattr(SCORECARD, "classes_")
    rows = result.table.to_dict("records")[:-1]
    for row, ((strictness, rule), model) in zip(rows, result.models.items(), strict=True):
        assert (model.similarity_.strictness, model.min_p_rule) == (strictness, rule)
        scores, decisions = model.predict_proba(X_TEST)[:, 1], model.predict(X_TEST)
        expected = {
            "strictness": strictness,
            "auc": roc_auc_score(Y_TEST, scores),
            "log_loss": log_loss(Y_TEST, scores),
            "accuracy": accuracy_score(Y_TEST, decisions),
            "selection_rate": decisions.mean(),
        }
        for name in result.protected:
            expected[f"p_rule[{name}]"] = p_rule = compute_p_rule(decisions, X_TEST[name])
            assert row[f"p_rule_low[{name}]"] < p_rule < row[f"p_rule_high[{name}]"]
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_tradeoff_point_does_not_depend_on_the_grid(result):
    expected = run_tradeoff(strictness=5, min_p_rule=0.9).models[5, 0.9]
    np.testing.assert_array_equal(result.models[5, 0.9].predict_proba(X), expected.predict_proba(X))


def test_tradeoff_pareto_front_equals_brute_force(result):
    points = [
        (r["auc"], np.nan_to_num(r["strictness"]), min(r["p_rule[sex]"], r["p_rule[ethnicity]"]))
        for r in result.table.to_dict("records")
    ]
    expected = [not any(q != p and min(np.subtract(q, p)) >= 0 for q in points) for p in points]
    assert result.table["pareto"].tolist() == expected
    assert set(expected) == {False, True}


def test_tradeoff_rule_status_follows_test_rows():
    model = clone(SCORECARD).set_params(protected="sex")
    X_train = X_TRAIN.drop(columns="ethnicity")
    biased = X_TEST.assign(sex=np.where(POINTS[1500:] > np.median(POINTS), "male", "female"))
    one_group = X_TEST.assign(sex=X_TEST["sex"].iloc[0])
    for X_test, expected in [
        (X_TEST, "met"),
        (biased, "not met"),
        (one_group, "inconclusive"),
        (X_TEST[:30], "inconclusive"),
    ]:
        test = X_test, Y_TEST[: len(X_test)]
        result = lf.tradeoff(model, X_train, Y_TRAIN, min_p_rule=0.7, test=test)
        assert result.table["p_rule_status"].item() == expected
        assert f"rule {expected}" in repr(result)


@pytest.mark.parametrize(
    ("model", "min_p_rule", "cross_validate"),
    [
        (lf.CertifiedTreeClassifier(max_leaf_nodes=4, **SETTINGS), None, False),
        (lf.CertifiedForestClassifier(5, **SETTINGS), None, False),
        (lf.CertifiedForestClassifier(5, **SETTINGS), 0.9, True),
    ],
)
@pytest.mark.filterwarnings("ignore:selection_rate is", "ignore:Debiasing removed")
@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.PRuleNotMetWarning")
def test_tradeoff_model_equals_plain_fit(model, min_p_rule, cross_validate):
    weights = np.arange(1500) % 3
    result = run_tradeoff(
        model,
        strictness=5,
        min_p_rule=min_p_rule,
        cross_validate=cross_validate,
        sample_weight=weights,
    )
    expected = clone(model).set_params(similarity=lf.Similarity(strictness=5))
    if min_p_rule:
        expected.set_params(min_p_rule=min_p_rule)
    expected.fit(X_TRAIN, Y_TRAIN, weights)
    actual = result.models[5, min_p_rule]
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_tradeoff_without_test_holds_out_a_quarter(convert):
    training, test = map(
        np.sort, train_test_split(np.arange(3000), test_size=0.25, stratify=Y, random_state=0)
    )
    expected = lf.tradeoff(
        SCORECARD,
        X.iloc[training],
        Y[training],
        strictness=1,
        test=(X.iloc[test], Y[test]),
        incumbent=POINTS[test],
    )
    actual = lf.tradeoff(SCORECARD, convert(X), Y.tolist(), strictness=1, incumbent=POINTS)
    pd.testing.assert_frame_equal(actual.table, expected.table)
    assert "held out at random" in repr(actual)


@pytest.mark.parametrize("pos_label", [0, 1])
def test_tradeoff_incumbent_points_are_cut_at_the_selection_rate(pos_label):
    points = POINTS[1500:]
    table = run_tradeoff(clone(SCORECARD).set_params(pos_label=pos_label), incumbent=points).table
    favourability = points if pos_label else -points
    is_selected = favourability > np.quantile(favourability, 0.3)
    row = table.iloc[-1]
    assert (row["model"], row["selection_rate"]) == ("incumbent", 0.7)
    assert row["auc"] == pytest.approx(roc_auc_score(Y_TEST, points))
    assert row["p_rule[sex]"] == pytest.approx(compute_p_rule(is_selected, X_TEST["sex"]))
    assert np.isnan(row["log_loss"])


def test_tradeoff_incumbent_model_equals_its_scores_at_the_first_models_rate():
    features = X[["debt_ratio"]].fillna(0.3)
    incumbent = LogisticRegression().fit(features[:1500], Y_TRAIN)
    scores = incumbent.predict_proba(features[1500:])[:, 1]
    model = clone(SCORECARD).set_params(selection_rate=None, cutoff=0.7)
    test = X_TEST.assign(debt_ratio=features["debt_ratio"]), Y_TEST
    table = run_tradeoff(model, incumbent=incumbent, test=test).table
    pd.testing.assert_frame_equal(table, run_tradeoff(model, incumbent=scores, test=test).table)
    assert table["log_loss"][1] == pytest.approx(log_loss(Y_TEST, scores))
    assert table["selection_rate"][1] == pytest.approx(table["selection_rate"][0], abs=0.01)


def test_tradeoff_incumbent_with_ties_notes_the_different_rate():
    result = run_tradeoff(incumbent=POINTS[1500:] > np.median(POINTS))
    assert "equal scores" in " ".join(result.notes)


def test_tradeoff_one_decision_has_no_p_rule_and_is_not_on_the_front():
    model = lf.CertifiedScorecardClassifier(["sex", "ethnicity"], pos_label=1)
    with pytest.warns(OneDecisionWarning, match="1 of 2 models"):
        result = run_tradeoff(model, strictness=[1, 1000], min_p_rule=0.5)
    row = result.table.iloc[1]
    assert (row["one_decision"], row["pareto"], row["p_rule_status"]) == (True, False, "not met")
    assert np.isnan(row["p_rule[sex]"])
    assert "one decision" in repr(result)
    result.plot(ax=Figure().subplots())


def test_tradeoff_without_pos_label_gives_the_lower_p_rule():
    result = run_tradeoff(lf.CertifiedScorecardClassifier(["sex", "ethnicity"]))
    decisions = result.models[1, None].predict(X_TEST)
    expected = min(compute_p_rule(decisions == label, X_TEST["ethnicity"]) for label in (0, 1))
    assert result.table["p_rule[ethnicity]"].item() == pytest.approx(expected)


def test_tradeoff_one_hot_group_probabilities_equal_known_groups():
    model, table = clone(SCORECARD).set_params(protected="sex"), X.drop(columns="ethnicity")
    expected = lf.tradeoff(model, table, Y, min_p_rule=[None, 0.9]).table
    actual = lf.tradeoff(
        model.set_params(protected=()),
        table.drop(columns="sex"),
        Y,
        min_p_rule=[None, 0.9],
        group_probabilities={"sex": pd.get_dummies(X["sex"], dtype=float)},
    ).table
    np.testing.assert_allclose(actual["p_rule[sex]"], expected["p_rule[sex]"], atol=0.01)


def test_tradeoff_three_classes_without_protected_features_plots_strictness():
    features = np.random.default_rng(0).normal(size=(600, 2))
    y = np.digitize(features.sum(axis=1), [-0.6, 0.6])
    result = lf.tradeoff(
        lf.CertifiedForestClassifier(5), features, y, strictness=[1, 5], test=(features, y)
    )
    expected = roc_auc_score(y, result.models[5, None].predict_proba(features), multi_class="ovr")
    assert result.table["auc"][1] == pytest.approx(expected)
    assert "p%-rule" not in repr(result)
    assert result.plot("log_loss", Figure().subplots()).get_xlabel() == "strictness"


def test_plot_tradeoff_fills_the_pareto_front(result):
    ax = result.plot(ax=Figure().subplots())
    points = [line for line in ax.lines if line.get_marker() != "None"]
    is_filled = [not isinstance(c := line.get_mfc(), str) or c != "white" for line in points]
    assert is_filled == result.table["pareto"].tolist()
    assert [line.get_ydata()[0] for line in points] == result.table["auc"].tolist()


def test_tradeoff_result_serializes(result):
    rows = json.loads(json.dumps(result.to_dict(), allow_nan=False))["table"]
    assert (rows[0]["min_p_rule"], rows[-1]["model"]) == (None, "incumbent")
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strictness": []}, "strictness needs at least one value"),
        ({"strictness": [0]}, "strictness must be a number"),
        ({"min_p_rule": [80]}, "min_p_rule must be a number from 0 to 1"),
        ({"min_fairness": 1}, "min_fairness does not apply"),
        ({"model": lf.FairTreeClassifier()}, "strictness does not apply"),
        ({"model": lf.CertifiedTreeClassifier(), "min_p_rule": 0.8}, "forest or scorecard"),
        ({"test": 25}, "test must be a number"),
        ({"test": (X_TEST,)}, r"test must be \(X_test, y_test\)"),
        ({"test": (X_TEST, Y_TEST * 0)}, "AUC is undefined"),
        ({"test": (X_TEST.drop(columns="sex"), Y_TEST)}, "lacks 'sex'"),
        ({"incumbent": POINTS}, "incumbent has 3,000"),
        ({"incumbent": -POINTS[1500:]}, "must rise with the probability of class 1"),
        ({"incumbent": np.full(1500, np.nan)}, "missing in 1,500 test rows"),
    ],
)
def test_tradeoff_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_tradeoff(**arguments)


def test_tradeoff_strictness_without_effect_raises(result):
    frozen = result.models[1, None].similarity_
    for similarity in [frozen, lf.Similarity(scales=frozen.scales)]:
        with pytest.raises(ValueError, match="strictness c"):
            run_tradeoff(clone(SCORECARD).set_params(similarity=similarity), strictness=[1, 5])
