import _thread
import json
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import lambdafair as lf
from lambdafair import _core
from lambdafair._utils.execution import create_job
from lambdafair.exceptions import (
    OneDecisionWarning,
    PRuleNotMetWarning,
    UnknownGroupWarning,
    UnseenLabelWarning,
)

ignore_fairness_warnings = pytest.mark.filterwarnings(
    "ignore::lambdafair.exceptions.FairnessWarning"
)
SMALL = {"hidden_layer_sizes": (8,), "adversary_layer_sizes": (8,), "learning_rate": 0.01}


def make_dataset(n_rows, seed=0):
    """One predictive feature that is a proxy of the group, and one that is independent of it."""
    rng = np.random.default_rng(seed)
    region = rng.integers(0, 3, n_rows)
    X = pd.DataFrame(
        {
            "proxy": rng.normal(size=n_rows) + region - 1,
            "merit": rng.normal(size=n_rows),
            "incomplete": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "job": rng.choice(["Clerk", "Smith", "Cook"], n_rows),
            "region": np.array(["Ashen", "Birch", "Cedar"])[region],
            "sex": rng.choice(["Female", "Male"], n_rows),
        }
    )
    signal = X.proxy + 2 * X.merit + (X.job == "Cook") + rng.normal(size=n_rows) / 2
    return X, np.where(signal > 1, "yes", "no")


def make_small_model(**params):
    defaults = {"min_p_rule": None, "protected": ["region", "sex"], "n_rounds": 3, **SMALL}
    return lf.AdversarialClassifier(**defaults | params)


def compute_p_rule(model, X, column, label="yes"):
    return lf.metrics.p_rule(model.predict(X), sensitive_features=X[column], pos_label=label)


def to_saved_dict(model):
    return json.loads(model._fitted.model.to_json())


@pytest.fixture(scope="module")
def model():
    return lf.AdversarialClassifier(protected=["region", "sex"], pos_label="yes").fit(
        *make_dataset(4000)
    )


class SyntheticGroupsClassifier(lf.AdversarialClassifier):
    """Assigns groups by row parity, for checks whose data has no usable protected column."""

    def fit(self, X, y, sample_weight=None):
        def encode_by_row_parity(model, prepared, target):
            n_rows = len(target.codes)
            if n_rows < 2:
                raise ValueError("1 sample cannot make two groups")
            return [((np.arange(n_rows) % 2).astype(np.int32), 2, 1.0)]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "lambdafair._estimators.adversarial.validation.encode_protected_attributes",
                encode_by_row_parity,
            )
            return super().fit(X, y, sample_weight)

    def _set_fitted_state(self, prepared, target, predictor, **metadata):
        metadata["history"] = [row[:2] for row in metadata["history"]]
        super()._set_fitted_state(prepared, target, predictor, **metadata | {"unknown": []})


# The first column of these checks' data cannot be protected: it has over 50 distinct values, is
# the only column, or is determined by another.
CHECKS_WITHOUT_GROUPS = {
    "check_classifiers_train",
    "check_dtype_object",
    "check_fit2d_1feature",
    "check_fit_check_is_fitted",
    "check_fit_idempotent",
    "check_n_features_in",
    "check_sample_weight_equivalence_on_dense_data",
}


@ignore_fairness_warnings
@parametrize_with_checks(
    [lf.AdversarialClassifier(protected=0, n_rounds=10, **SMALL)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall in other batches"
    },
)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ in CHECKS_WITHOUT_GROUPS:
        estimator = SyntheticGroupsClassifier(n_rounds=10, **SMALL)
    check(estimator)


def test_p_rule_estimate_holds_out_of_sample(model):
    X, y = make_dataset(100_000, seed=1)
    baseline = make_small_model(adversary_weights=0).fit(*make_dataset(4000))
    assert compute_p_rule(baseline, X, "region") < 0.5
    assert model.p_rule_met_
    for column, estimate in model.p_rule_.items():
        assert compute_p_rule(model, X, column) >= 0.8
        assert estimate == pytest.approx(compute_p_rule(model, X, column), abs=0.1)
    best = model.history_.loc[model.best_round_]
    assert best["accuracy"] == pytest.approx(model.score(X, y), abs=0.02)
    assert best["accuracy"] > 0.8
    assert best["adversary_auc[region]"] < model.history_.loc[0, "adversary_auc[region]"] - 0.03
    assert "meets min_p_rule=0.8" in model.summary()


def test_best_round_is_most_accurate_feasible_round(model):
    history = model.history_
    meeting = history[(history.filter(like="p_rule_low") >= 0.8).all(axis=1)]
    assert 0 < len(meeting) < len(history) == 61
    assert history.loc[model.best_round_, "accuracy"] == meeting["accuracy"].max()
    stopped = clone(model).set_params(n_rounds=model.best_round_).fit(*make_dataset(4000))
    assert to_saved_dict(stopped)["predictor"] == to_saved_dict(model)["predictor"]


@ignore_fairness_warnings
def test_defaults_on_adult_meet_accuracy_and_p_rule(adult):
    X, y = adult.X[:32_561], adult.y[:32_561]
    X, y = (part[X["race"].isin(["White", "Black"])] for part in (X, y))
    model = lf.AdversarialClassifier(protected=["race", "sex"]).fit(X[::2], y[::2])
    assert model.p_rule_met_
    assert min(compute_p_rule(model, X[1::2], column, 1) for column in model.protected_) >= 0.75
    assert model.score(X[1::2], y[1::2]) >= 0.82
    assert roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1]) >= 0.84


@ignore_fairness_warnings
def test_history_overfitted_network_estimates_test_accuracy():
    def make_noisy_dataset(n_rows, seed):
        X, y = make_dataset(n_rows, seed)
        noise = np.random.default_rng(seed + 9).normal(size=(n_rows, 60))
        return X[["proxy", "region"]].join(pd.DataFrame(noise).add_prefix("noise")), y

    (X, y), (new, new_y) = make_noisy_dataset(400, 0), make_noisy_dataset(20_000, 1)
    model = make_small_model(protected="region", hidden_layer_sizes=64, n_rounds=30, dropout=0).fit(
        X, y
    )
    assert model.score(X, y) > model.score(new, new_y) + 0.2
    assert model.history_["accuracy"].iloc[-1] == pytest.approx(model.score(new, new_y), abs=0.07)


@ignore_fairness_warnings
@pytest.mark.parametrize("pos_label", ["yes", " NO", None])
@pytest.mark.parametrize("schedule", ["joint", "alternating"])
def test_history_without_cv_equals_training_metrics(pos_label, schedule):
    X, y = make_dataset(1500)
    X.loc[::7, "region"] = None
    model = make_small_model(cv=None, pos_label=pos_label, schedule=schedule).fit(X, y)
    last = model.history_.iloc[-1]
    assert (model.best_round_, model.p_rule_met_) == (3, None)
    assert last["accuracy"] == pytest.approx(model.score(X, y))
    assert last["auc"] == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]), abs=1e-5)
    labels = ["yes", "no"] if pos_label is None else [pos_label]
    for column, estimate in model.p_rule_.items():
        assert estimate == pytest.approx(
            min(compute_p_rule(model, X, column, label) for label in labels)
        )
    assert "for the training rows" in model.summary()


def test_adversary_auc_matches_score_leakage():
    X, y = make_dataset(3000)
    X = X[X.region != "Birch"]
    model = make_small_model(protected="region", n_rounds=0, cv=None).fit(X, y[X.index])
    expected_auc = roc_auc_score(X.region == "Cedar", model.predict_proba(X)[:, 1])
    assert model.history_.loc[0, "adversary_auc[region]"] == pytest.approx(expected_auc, abs=0.005)


def test_fit_infeasible_min_p_rule_warns():
    with pytest.warns(PRuleNotMetWarning, match="No round met min_p_rule=0.99.*region 0"):
        model = make_small_model(min_p_rule=0.99).fit(*make_dataset(500))
    assert model.p_rule_met_ is False
    assert model.best_round_ == model.history_.filter(like="p_rule_low").min(axis=1).idxmax()


def test_fit_tiny_groups_preserves_auc(compas):
    model = lf.AdversarialClassifier(protected=compas.protected, pos_label=compas.favourable)
    with pytest.warns(PRuleNotMetWarning, match="a group is too small"):
        model.fit(compas.X, compas.y)
    assert model.history_.loc[model.best_round_, "auc"] > 0.62


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.PRuleNotMetWarning")
def test_fit_large_auc_loss_warns():
    X, _ = make_dataset(2000)
    X["proxy"] += 4 * (X.sex == "Male")
    with pytest.warns(lf.exceptions.FairnessWarning, match="AUC fell|same decision"):
        model = make_small_model(protected="sex", adversary_weights=20, n_rounds=30).fit(
            X, X.sex == "Male"
        )
    assert "AUC fell from 0.9" in model.summary()


def test_p_rule_none_selected_is_nan():
    X, _ = make_dataset(500)
    with pytest.warns(OneDecisionWarning), pytest.warns(PRuleNotMetWarning, match="undefined"):
        model = make_small_model(min_p_rule=0.8, pos_label=True).fit(X, np.arange(500) == 0)
    assert np.isnan(model.p_rule_["sex"])


def test_fit_unknown_groups_are_counted_and_train_classifier():
    X, y = make_dataset(2000)
    X.loc[X.job == "Cook", "region"] = None
    X.loc[:9, "sex"] = " "
    n_cooks = (X.job == "Cook").sum()
    with pytest.warns(UnknownGroupWarning, match=f"{n_cooks} in 'region', 10 in 'sex'"):
        model = make_small_model().fit(X, y)
    assert model.n_unknown_ == {"region": n_cooks, "sex": 10}
    cooks, clerks = (model.predict_proba(X.assign(job=job))[:, 1] for job in ("Cook", "Clerk"))
    assert cooks.mean() > clerks.mean() + 0.05


def test_fit_zero_weight_equals_dropping_rows():
    X, y = make_dataset(600)
    used = (X.region != "Birch").to_numpy()
    weighted, fewer = (
        make_small_model().fit(X, y, sample_weight=used),
        make_small_model().fit(X[used], y[used]),
    )
    assert np.array_equal(weighted.predict_proba(X), fewer.predict_proba(X))


def test_fit_depends_on_seed_not_n_jobs():
    X, y = make_dataset(600)
    one, two, other = (
        make_small_model(n_jobs=n_jobs, random_state=seed).fit(X, y).predict_proba(X)
        for n_jobs, seed in [(1, 3), (3, 3), (1, 4)]
    )
    assert np.array_equal(one, two)
    assert not np.array_equal(one, other)


def test_predict_proba_single_row_equals_batch_bitwise(model):
    X, _ = make_dataset(5000, seed=2)
    scores, features = model.predict_proba(X), X.drop(columns=["region", "sex"])
    for row in range(0, 5000, 249):
        assert np.array_equal(model.predict_proba(features[row : row + 1])[0], scores[row])


def test_predict_proba_unseen_category_is_between_known_ones(model):
    X = make_dataset(200)[0].assign(proxy=0, merit=0.3)
    with pytest.warns(UnseenLabelWarning):
        clerk, pilot, cook = (
            model.predict_proba(X.assign(job=job))[:, 1].mean()
            for job in ("Clerk", "Pilot", "Cook")
        )
    assert clerk < pilot < cook


def test_extreme_outlier_preserves_accuracy_and_finite_scores():
    X, y = make_dataset(1500)
    clean = make_small_model().fit(X, y).score(X, y)
    with_outlier = X.copy()
    with_outlier.loc[0, "merit"] = 1e300
    model = make_small_model().fit(with_outlier, y)
    assert model.score(X, y) > clean - 0.02
    assert np.isfinite(model.predict_proba(X.assign(merit=-1.7e308, proxy=1.7e308))).all()


def test_saved_model_contains_no_protected_value(model, tmp_path):
    model.save(tmp_path / "model.json")
    for content in [(tmp_path / "model.json").read_bytes(), pickle.dumps(model)]:
        assert b"Smith" in content
        assert not any(group in content for group in (b"Ashen", b"Birch", b"Cedar", b"Female"))
    loaded = lf.load(tmp_path / "model.json")
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(loaded.history_, model.history_)


CORRUPTIONS = [
    lambda net: net["inputs"].pop(),
    lambda net: net["inputs"].reverse(),
    lambda net: net["biases"].clear(),
    lambda net: net["layers"].pop(),
    lambda net: net["layers"][0]["weights"].pop(),
    lambda net: net["layers"][1].update(weights=[], biases=[]),
    lambda net: net["layers"][1].update(weights=[1e300] * 1024),
    lambda net: net["inputs"][0]["number"].update(scale=0),
    lambda net: net["inputs"][0]["number"]["missing"].pop(),
    lambda net: net["inputs"][3]["labels"]["vector_of_code"].pop(),
    lambda net: net["inputs"][3]["labels"].update(vector_of_code=[4] * 5),
]


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_corrupt_network_raises_value_error(model, corrupt):
    X, y = make_dataset(100)
    with create_job(1, False) as job:
        table = model._validate_fit_data(job, X, y, None)[0].table
    predictor = to_saved_dict(model)["predictor"]

    def build_model():
        header = json.dumps(to_saved_dict(model)["header"])
        return _core.Model(header, table, _core.Predictor.from_json(json.dumps(predictor)))

    build_model()
    corrupt(predictor["network"])
    with pytest.raises(ValueError, match="not a valid lambdafair model"):
        build_model()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"protected": ()}, "name it in `protected`"),
        ({"protected": "merit"}, "'merit' has 200 distinct values"),
        ({"pos_label": "maybe"}, "pos_label is 'maybe'"),
        ({"adversary_weights": {"job": 2}}, "'job', which is not protected"),
        ({"adversary_weights": {"regions": 2}}, "nearest name is 'region'"),
        ({"adversary_weights": -1}, "adversary_weights must be"),
        ({"min_p_rule": 80}, "min_p_rule must be"),
        ({"min_p_rule": 0.8, "cv": None}, "cv must not be None"),
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes"),
        ({"pretrain_epochs": 3}, "must be a pair"),
        ({"schedule": "both"}, "schedule must be one of"),
        ({"dropout": 1}, "dropout must be"),
    ],
)
def test_fit_invalid_parameter_raises_value_error(params, message):
    with pytest.raises(ValueError, match=message):
        make_small_model(**params).fit(*make_dataset(200))


@pytest.mark.parametrize("group", ["Male", None])
def test_fit_single_group_raises_value_error(group):
    X, y = make_dataset(200)
    with pytest.raises(ValueError, match="'sex' has fewer than two known groups"):
        make_small_model().fit(X.assign(sex=group), y)


def test_fit_sigint_raises_keyboard_interrupt():
    model, data = make_small_model(n_rounds=100_000), make_dataset(20_000)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data)
    assert not hasattr(model, "classes_")


def test_plots_draw_history_and_group_scores(model):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, _ = make_dataset(300)
    X["sex"] = np.resize(np.array([r"$\oops$", "_hidden", None], dtype=object), 300)
    history, scores = model.plot_history(), model.plot_scores(X)
    np.testing.assert_array_equal(history.axes[0].lines[0].get_ydata(), model.history_["accuracy"])
    assert len(scores.axes[1].get_legend().get_texts()) == 3
    for estimate in (history, scores):
        estimate.canvas.draw()
        pyplot.close(estimate)
    with pytest.raises(ValueError, match="X lacks 'sex'"):
        model.plot_scores(X.drop(columns="sex"))
