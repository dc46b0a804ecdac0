"""The certified tree, forest and scorecard as estimators."""

import pickle
import re
import threading
from _thread import interrupt_main

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import lambdafair as lf
from lambdafair.exceptions import ConstantModelWarning

KINDS = [lf.CertifiedTreeClassifier, lf.CertifiedForestClassifier, lf.CertifiedScorecardClassifier]
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "scales count people, so repeating a row changes the ramps and weighting it does not"
    ),
}


@pytest.fixture(scope="module")
def loans():
    return lf.datasets.make_loans(9000)


@pytest.fixture(scope="module", params=KINDS)
def model(request, loans):
    return request.param(protected=loans.protected).fit(loans.X, loans.y)


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")
@parametrize_with_checks(
    [KINDS[0](), KINDS[1](20), KINDS[2]()], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_fit_any_thread_count_is_bit_identical(model, loans, n_jobs):
    again = clone(model).set_params(n_jobs=n_jobs).fit(loans.X, loans.y)
    assert np.array_equal(again.predict_proba(loans.X), model.predict_proba(loans.X))


@pytest.mark.parametrize("size", [1, 3, 5, 33, 70])
def test_predict_small_batch_is_bit_identical(model, loans, size):
    batch = model.predict_proba(loans.X)
    for start in range(0, 1000, 101):
        rows = slice(start, start + size)
        assert np.array_equal(model.predict_proba(loans.X[rows]), batch[rows])


def test_pickle_preserves_scores_and_distance(model, loans):
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict_proba(loans.X), model.predict_proba(loans.X))
    assert copy.similarity_ == model.similarity_


@pytest.mark.parametrize("kind", KINDS)
def test_importances_identify_informative_feature(kind):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=list("abcd"))
    importances = kind(protected="a").fit(X, X.a + X.c > 0).feature_importances_
    assert importances[0] == 0
    assert importances[2] > 0.8
    assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [([1.5], [7], [1]), ([1.5, 0.2, 9], [7, 7, 7], [1]), ([2.0] * 4, [0, 1, 1, 1], [0.25, 0.75])],
)
def test_fit_constant_model_warns(kind, x, y, expected):
    with pytest.warns(ConstantModelWarning):
        model = kind().fit(pd.DataFrame({"x": x}), y)
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"x": [0.0]})), [expected], 1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_fit_learns_from_missingness(kind):
    X = pd.DataFrame({"x": [3.0, np.nan] * 100})
    assert kind().fit(X, X.x.isna().to_numpy()).score(X, X.x.isna()) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")
def test_fit_is_invariant_to_weight_scale(kind, loans):
    X, y = loans.X[:1000], loans.y[:1000]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    small, large = (kind().fit(X, y, weights * 2.0**power) for power in (-30, 30))
    np.testing.assert_allclose(small.predict_proba(X), large.predict_proba(X), atol=1e-9)
    heavy = kind(class_weight={small.classes_[1]: 9}).fit(X, y, weights)
    assert heavy.predict_proba(X)[:, 1].mean() > small.predict_proba(X)[:, 1].mean() + 0.1


@pytest.mark.parametrize(
    "bad",
    [{"n_estimators": 0}, {"max_leaf_nodes": 1}, {"max_leaf_nodes": 5000}, {"learning_rate": 2}],
)
def test_fit_invalid_parameter_error_names_it(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        lf.CertifiedForestClassifier(**bad).fit([[0.5], [2.0]], [0, 1])


@pytest.mark.parametrize(
    ("monotonic_cst", "message"),
    [
        ({"incme": 1}, "income"),
        ({"income": 2}, "column 'income' must be 1, -1 or 0"),
        ({"income": "up"}, "column 'income' must be 1, -1 or 0"),
        ({"housing": 1}, "'housing', which is categorical"),
        ({"income": 1, 0: -1}, "two different signs"),
        ([1, 0], "for each of the 11 columns"),
    ],
)
def test_fit_invalid_monotonic_cst_names_the_cause(loans, monotonic_cst, message):
    with pytest.raises(ValueError, match=message):
        lf.CertifiedForestClassifier(monotonic_cst=monotonic_cst).fit(loans.X[:300], loans.y[:300])


def test_fit_monotonic_cst_with_three_classes_raises():
    with pytest.raises(ValueError, match="monotonic_cst needs two classes, not 3"):
        lf.CertifiedForestClassifier(monotonic_cst=[1]).fit([[0.5], [2.0], [2.2]], [0, 1, 2])


def test_fit_monotonic_cst_array_counts_protected_columns(loans):
    X = loans.X[["sex", "debt_ratio", "income"]]
    model = lf.CertifiedScorecardClassifier("sex", monotonic_cst=[0, -1, 1]).fit(X, loans.y)
    assert model.certificate_.monotonic_cst.to_dict() == {"debt_ratio": -1, "income": 1}


def test_forest_learns_interaction_that_scorecard_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    y = 2 * X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=len(X)) > 0
    forest, scorecard = (
        roc_auc_score(y[4000:], kind().fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1])
        for kind in KINDS[1:]
    )
    assert forest > scorecard + 0.1


def test_fit_keyboard_interrupt_stops(loans):
    # At this size an uninterrupted fit takes minutes.
    model = lf.CertifiedForestClassifier(10_000, max_leaf_nodes=4096, min_samples_leaf=1)
    model.set_params(learning_rate=0.001)
    X = np.random.default_rng(0).normal(size=(50_000, 20))
    threading.Timer(0.3, interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0] * X[:, 1] + X[:, 2] > 0)
    assert not model.__sklearn_is_fitted__()


def test_leaf_table_reproduces_scores():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(5e4, 1e4, 900), "age": rng.integers(18, 70, 900)})
    model = lf.CertifiedTreeClassifier().fit(X, X.income + 500 * X.age > 7e4)
    table, total = model.leaf_table(), 0
    for constraints, probability in zip(table.constraints, table.probability_True, strict=True):
        assert constraints.split(" and ")[-1] in model.rules()
        mass = 1
        for name, *ends, side in re.findall(r"(\w+): from (\S+) to (\S+), (\w+) side", constraints):
            share = np.interp(X[name], [float(end.replace(",", "")) for end in ends], [0, 1])
            mass *= share if side == "high" else 1 - share
        total += mass * probability
    np.testing.assert_allclose(total, model.predict_proba(X)[:, 1], atol=1e-12)
    assert table["size"].sum() == len(X)
    assert len(table) == model.get_n_leaves() == model.rules().count("->")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rules_show_mean_score_per_leaf(n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=999)})
    y = pd.qcut(X.x + rng.normal(size=999) / 2, n_classes, labels=False)
    model = lf.CertifiedTreeClassifier(max_leaf_nodes=5).fit(X, y)
    table, scores = model.leaf_table(), model.predict_proba(X.sort_values("x"))
    for leaf, people in enumerate(np.split(scores, table["size"].cumsum()[:-1])):
        np.testing.assert_allclose(table.filter(like="mean_score").loc[leaf], people.mean(axis=0))
        assert f"= {people[:, -1].mean():.3f}  (leaf {leaf}," in model.rules()


@pytest.mark.parametrize("n_leaves", [2, 3, 7, 16, 41])
@pytest.mark.parametrize("seed", range(3))
def test_max_leaf_nodes_matches_sklearn_best_first(seed, n_leaves):
    # Without noise, no split is refused for lack of evidence.
    X = np.random.default_rng(seed).integers(0, 100, size=(20_000, 3)).astype(float)
    y = X @ [3, 2, 1] > 280
    limits = {"max_leaf_nodes": n_leaves, "max_depth": 20, "min_samples_leaf": 20}
    # Under these scales the certificate does not bind, so no decision list is tried.
    similarity = lf.Similarity(scales=dict.fromkeys(range(3), 0.1))
    model = lf.CertifiedTreeClassifier(similarity=similarity, **limits).fit(X, y)
    sizes = model.leaf_table()["size"]
    cart = DecisionTreeClassifier(random_state=0, **limits).fit(X, y).tree_
    assert sorted(sizes) == sorted(cart.n_node_samples[cart.children_left < 0])


def test_rules_show_categories_gates_and_missing_values():
    X = pd.DataFrame({"job": ["cook", "pilot"] * 200, "debt": [1.0, 1.0, 5.0, np.nan] * 100})
    tree, cooks = lf.CertifiedTreeClassifier(max_depth=1), (X.job == "cook").to_numpy()
    assert tree.fit(X, cooks).rules().startswith("job is cook  ->")
    assert "debt: from 1 to 5, high side or missing" in tree.fit(X, X.debt != 1).rules()
    tree.set_params(similarity=lf.Similarity(weights={"job": 0.2})).fit(X, cooks)
    weights = re.match(r"job is cook \(share (0.\d+); others (0.\d+)\)", tree.rules()).groups()
    step = float(weights[0]) - float(weights[1])
    assert 0.19 < step * np.ptp(tree.leaf_table().probability_True) <= 0.201


def test_many_classes_are_learned():
    X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    cart = DecisionTreeClassifier(random_state=0).fit(X, y).score(X_new, y_new)
    assert lf.CertifiedTreeClassifier().fit(X, y).score(X_new, y_new) > cart - 0.005
    assert lf.CertifiedForestClassifier().fit(X, y).score(X_new, y_new) > 0.95


@pytest.mark.parametrize(
    ("kind", "least"), [(KINDS[0], 0.905), (KINDS[1], 0.915), (KINDS[2], 0.91)]
)
def test_adult_is_ranked_well(kind, least, adult):
    X, X_new, y, y_new = train_test_split(adult.X, adult.y, test_size=0.2, random_state=0)
    scores = kind(protected=adult.protected).fit(X, y).predict_proba(X_new)
    assert roc_auc_score(y_new, scores[:, 1]) > least


def test_fit_small_leaves_preserve_large_leaf_scores():
    # Thin clusters make for many splits on one column, whose slopes add up.
    X, y = make_classification(20_000, 12, n_informative=3, random_state=4)
    scores = lf.CertifiedTreeClassifier().fit(X[:14_000], y[:14_000]).predict_proba(X[14_000:])
    assert np.mean(scores.argmax(axis=1) == y[14_000:]) > 0.96
    assert np.mean((scores[:, 1] - y[14_000:]) ** 2) < 0.07


def test_fit_noise_features_give_small_tree():
    rng = np.random.default_rng(0)
    tree = lf.CertifiedTreeClassifier().fit(rng.normal(size=(5000, 30)), rng.random(5000) < 0.3)
    assert tree.get_n_leaves() < 50


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")
def test_fit_rare_class_ignores_high_cardinality_noise(kind, class_weight):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=30_000), "branch": rng.integers(200, size=30_000)})
    X, y = X.astype({"branch": "category"}), X.x + rng.logistic(size=30_000) > 4.3
    model = kind(class_weight=class_weight).fit(X[:10_000], y[:10_000])
    scores, rest = model.predict_proba(X[10_000:])[:, 1], y[10_000:]
    assert roc_auc_score(rest, scores) > roc_auc_score(rest, X.x[10_000:]) - 0.02
