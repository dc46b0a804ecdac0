"""`min_p_rule` on the certified forest and scorecard, judged on large hold-out tables."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli.entry_point import main
from lambdafair.exceptions import PRuleNotMetWarning, UnknownGroupWarning

ESTIMATORS = [lf.CertifiedScorecardClassifier, lf.CertifiedForestClassifier]


def make_table(row_count, seed=0, fractions=(0.6, 0.4), noise_count=0):
    """`proxy` reveals the group and predicts the outcome; `merit` only predicts the outcome."""
    rng = np.random.default_rng(seed)
    group = rng.choice(len(fractions), row_count, p=fractions)
    merit, proxy = rng.normal(size=(2, row_count))
    proxy -= 1.5 * group / (len(fractions) - 1)
    X = pd.DataFrame(rng.normal(size=(row_count, noise_count))).add_prefix("noise")
    X = X.assign(merit=merit, proxy=proxy, group=np.array([*"abcde"])[group])
    return X, (1.5 * merit + proxy + rng.logistic(size=row_count) > 0).astype(int)


def compute_p_rule(is_selected, groups):
    rates = pd.Series(is_selected).groupby(np.asarray(groups)).mean()
    return rates.min() / rates.max()


def build_model(estimator=lf.CertifiedScorecardClassifier, **parameters):
    return estimator(**{"protected": "group", "min_p_rule": 0.8, "pos_label": 1} | parameters)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "decision",
    [{}, {"cutoff": 0.3}, {"selection_rate": 0.6}, {"pos_label": 0, "selection_rate": 0.4}],
)
def test_min_p_rule_at_own_cutoff_holds_on_new_rows(estimator, decision):
    (X, y), (X_new, y_new) = make_table(6000), make_table(40_000, seed=1)
    model = build_model(estimator, **decision).fit(X, y)
    plain = build_model(estimator, min_p_rule=None, **decision).fit(X, y)
    actual, before = (
        compute_p_rule(m.predict(X_new) == m.pos_label, X_new["group"]) for m in (model, plain)
    )
    assert (model.p_rule_met_, plain.p_rule_met_, plain.p_rule_) == (True, None, {})
    assert before < 0.7 < 0.8 <= actual
    assert model.p_rule_["group"] == pytest.approx(actual, abs=0.07)
    assert model.score(X_new, y_new) > plain.score(X_new, y_new) - 0.07


def test_min_p_rule_two_features_without_pos_label_holds_for_both_classes():
    def add_feature(X, seed):
        noise = np.random.default_rng(seed).normal(size=len(X))
        return X.assign(older=X["merit"] + 8 * noise > 0)

    (X, y), (X_new, _) = (make_table(n, n, (0.4, 0.3, 0.3)) for n in (10_000, 40_000))
    X, X_new = add_feature(X, 1), add_feature(X_new, 2)
    model = build_model(protected=["group", "older"], pos_label=None, min_p_rule=0.7).fit(X, y)
    assert model.p_rule_met_
    for name in ("group", "older"):
        for label in (0, 1):
            assert compute_p_rule(model.predict(X_new) == label, X_new[name]) >= 0.7


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_min_p_rule_keeps_lipschitz_bound_and_monotonicity(estimator):
    X, y = make_table(3000)
    similarity = lf.Similarity(strictness=5)
    model = build_model(estimator, similarity=similarity, monotonic_cst={"proxy": 1}).fit(X, y)
    scores, rng = model.predict_proba(X)[:, 1], np.random.default_rng(0)
    for name in ("merit", "proxy"):
        steps = rng.exponential(0.3, len(X))
        changes = model.predict_proba(X.assign(**{name: X[name] + steps}))[:, 1] - scores
        assert (abs(changes) <= steps / model.similarity_.scales[name] + 1e-12).all()
    assert changes.min() >= -1e-12


@pytest.mark.parametrize("strictness", [20, 60])
def test_min_p_rule_all_slopes_at_bounds_is_met(strictness):
    (X, y), (X_new, _) = make_table(6000), make_table(40_000, seed=1)
    similarity = lf.Similarity(strictness=strictness, output="log_odds")
    model = build_model(similarity=similarity, selection_rate=0.7).fit(X, y)
    assert model.p_rule_met_
    assert compute_p_rule(model.predict(X_new), X_new["group"]) >= 0.8


def test_min_p_rule_strict_monotonic_scorecard_is_met():
    """Dual ascent with a constant gain cycles on this table."""
    data = lf.datasets.make_mortgages()
    signs = {"income": -1, "credit_score": -1, "loan_to_value": 1, "debt_to_income": 1}
    model = build_model(
        protected=data.protected,
        similarity=lf.Similarity(output="log_odds", strictness=20, weights={"branch": 0}),
        monotonic_cst=signs,
        selection_rate=0.85,
        pos_label=0,
    )
    assert model.fit(data.X, data.y).p_rule_met_


def test_p_rule_low_wide_small_tables_covers_true_p_rule():
    """Here the training p%-rule is far too optimistic."""
    X_new, _ = make_table(20_000, 99, (0.8, 0.2), noise_count=20)
    is_minority, rows = (X_new["group"] == "b").to_numpy(), []
    for seed in range(300):
        with warnings.catch_warnings(action="ignore", category=PRuleNotMetWarning):
            model = build_model(n_jobs=1).fit(*make_table(1200, seed, (0.8, 0.2), noise_count=20))
        actual = compute_p_rule(model.predict(X_new) == 1, is_minority)
        rows.append(model.p_rule_table_.assign(actual=actual))
    results = pd.concat(rows)
    # The 99th percentile of 300 draws at 5%.
    assert (results["p_rule_low"] > results["actual"]).sum() <= 24
    assert results["p_rule"].mean() < results["actual"].mean() + 0.03
    assert results["p_rule"].mean() < results["training_p_rule"].mean()


@pytest.mark.filterwarnings("ignore:Debiasing removed")
def test_min_p_rule_unattainable_is_not_met():
    X, y = make_table(3000)
    model = build_model(monotonic_cst={"proxy": 1}, selection_rate=0.3, min_p_rule=0.99)
    with pytest.warns(PRuleNotMetWarning, match="not met"):
        model.fit(X, y)
    assert model.p_rule_met_ is False


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")
@pytest.mark.parametrize("cutoff", [1e-5, 1 - 1e-5])
def test_min_p_rule_one_decision_is_not_met(cutoff):
    with pytest.warns(PRuleNotMetWarning, match="one decision for everybody"):
        assert build_model(cutoff=cutoff).fit(*make_table(1000)).p_rule_met_ is False


def test_min_p_rule_tiny_group_counts_in_bound_and_unknown_rows_do_not():
    X, y = make_table(4000)
    X.loc[:99, "group"] = "Unknown"
    with pytest.warns(UnknownGroupWarning, match="100 in 'group'"):
        model = build_model().fit(X, y)
    assert model.p_rule_met_
    assert model.n_unknown_ == {"group": 100}
    X.loc[:99, "group"] = ["tiny"] * 4 + ["a"] * 96
    with pytest.warns(PRuleNotMetWarning, match="too small"):
        model.fit(X, y)
    assert compute_p_rule(model.predict(X)[4:], X["group"][4:]) > 0.8
    assert list(model.group_calibration_.loc["group"].index) == ["a", "b"]


def test_parity_tables_match_direct_computation():
    X, y = make_table(4000)
    model = build_model(selection_rate=0.5).fit(X, y)
    scores, row = model.predict_proba(X)[:, 1], model.p_rule_table_.loc["group"]
    rates = {"p_rule_at_lower_rate": 0.45, "training_p_rule": 0.5, "p_rule_at_higher_rate": 0.55}
    for column, rate in rates.items():
        is_selected = scores > np.quantile(scores, 1 - rate)
        assert row[column] == pytest.approx(compute_p_rule(is_selected, X["group"]))
    calibration, errors = model.group_calibration_.loc["group"], pd.Series(scores - y)
    sums = errors.groupby([X["group"], pd.qcut(scores, 10, labels=False)]).sum()
    expected = sums.abs().groupby(level=0).sum() / X["group"].value_counts()
    np.testing.assert_allclose(calibration["calibration_error"], expected.sort_index())
    np.testing.assert_allclose(calibration["bias"], errors.groupby(X["group"]).mean())
    assert (calibration["baseline_bias"].abs() < calibration["bias"].abs()).all()


def test_group_calibration_with_class_weight_compares_with_observed_rates():
    X, y = make_table(4000)
    model = build_model(class_weight={0: 1, 1: 4}).fit(X, y)
    expected = pd.Series(model.predict_proba(X)[:, 1] - y).groupby(X["group"]).mean()
    np.testing.assert_allclose(model.group_calibration_["bias"], expected)


def test_min_p_rule_thread_count_does_not_change_model():
    X, y = make_table(3000)
    one, two = (build_model(lf.CertifiedForestClassifier, n_jobs=n).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_min_p_rule_small_optimism_equals_unverified_fit():
    """Two additive terms cannot overfit this many rows."""
    X, y = make_table(20_000)
    unverified = build_model()._fit_ensemble(X, y, None, None, verifies_p_rule=False)
    expected = build_model().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(unverified.predict_proba(X), expected)


def make_probability_table(row_count, seed):
    """The features depend on the group, and not otherwise on its probability."""
    X, y = make_table(row_count, seed, (0.5, 0.5))
    is_b = (X["group"] == "b").to_numpy()
    signal = np.random.default_rng(seed + 1).normal(np.where(is_b, 1, -1))
    probability = 1 / (1 + np.exp(-2 * signal))
    return X, y, pd.DataFrame({"a": 1 - probability, "b": probability})


def test_min_p_rule_group_probabilities_holds_for_true_groups():
    X, y, probabilities = make_probability_table(10_000, 0)
    X_new, _ = make_table(40_000, 5, (0.5, 0.5))
    model = build_model(protected=())
    model.fit(X.drop(columns="group"), y, group_probabilities=probabilities)
    actual = compute_p_rule(model.predict(X_new.drop(columns="group")), X_new["group"])
    assert model.p_rule_met_
    assert actual >= 0.8
    assert "assume" in model.p_rule_summary()


def test_min_p_rule_one_hot_probabilities_equal_known_groups():
    X, y = make_table(3000)
    weights = np.arange(len(X)) % 5 > 0
    known = build_model().fit(X, y, weights)
    partial = X.assign(group=X["group"].where(X.index % 2 == 0))
    probabilities = {"group": pd.get_dummies(X["group"])}
    mixed = build_model().fit(partial, y, weights, group_probabilities=probabilities)
    pd.testing.assert_frame_equal(mixed.p_rule_table_, known.p_rule_table_)


@pytest.mark.parametrize(
    ("parameters", "probabilities", "message"),
    [
        ({"protected": ()}, None, "needs a column of groups"),
        ({"min_p_rule": 80}, None, "min_p_rule"),
        ({"min_p_rule": None}, np.eye(2)[[0, 1] * 50], "used only by min_p_rule"),
        ({"protected": ()}, np.eye(2), "has 2"),
        ({"protected": ()}, np.full((100, 2), 0.5), "do not distinguish"),
        ({"protected": ()}, np.full((100, 2), 0.7), "sum to 1"),
        ({}, {"group": np.eye(2)[[0, 1] * 50]}, "a column for each of the groups"),
    ],
)
def test_min_p_rule_invalid_input_raises(parameters, probabilities, message):
    with pytest.raises(ValueError, match=message):
        build_model(**parameters).fit(*make_table(100), group_probabilities=probabilities)


def test_min_p_rule_three_classes_raises():
    with pytest.raises(ValueError, match="min_p_rule needs two classes"):
        build_model(lf.CertifiedForestClassifier).fit(make_table(90)[0], np.arange(90) % 3)


@pytest.mark.parametrize("kind", ["certified-forest", "certified-scorecard"])
def test_fit_command_min_p_rule_saves_parity(kind, tmp_path, capsys):
    X, y = make_table(4000)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    path = tmp_path / "model.json"
    options = f"--kind {kind} --columns merit,proxy --protected group --target y --favourable 1"
    arguments = ["fit", str(tmp_path / "rows.csv"), *options.split(), "--min-p-rule", "0.8"]
    assert main([*arguments, "--output", str(path)]) == 0
    model = lf.load(path)
    assert model.p_rule_met_
    assert model.p_rule_summary() in capsys.readouterr().out
    assert len(json.dumps(model._fitted.estimator_record["summaries"]["parity"])) < 1500
