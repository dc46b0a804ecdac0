"""Stable decisions, against a search of each box through `predict` alone."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from lambdafair import _core
from lambdafair.exceptions import OneDecisionWarning
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")


def make_random_problem(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, n_rows)
    y = oracles.make_random_target(rng, X, int(rng.integers(2, 5)))
    return rng, X, y, lf.Similarity(scales=scales, weights=weights)


def collect_numbers(key, value):
    """Every number stored under this key, anywhere in a JSON value."""
    if isinstance(value, dict):
        found = [value[key]] if key in value else []
        return found + collect_numbers(key, list(value.values()))
    return [x for item in value for x in collect_numbers(key, item)] if type(value) is list else []


def list_breakpoints(model, keys):
    stored = json.loads(model._fitted.model.to_json())["predictor"]
    breakpoints = [x for key in keys for x in collect_numbers(key, stored)]
    return np.unique([*breakpoints, *itertools.chain(*collect_numbers("knots", stored))])


def search_stability(model, X, radius, cuts, cutoff=None):
    """Stability on the grid of each box's ends and the thresholds between them."""
    scales, grids = model.similarity_.scales, []
    for row in X[list(scales)].to_numpy():
        ends = [(x - radius * s, x + radius * s) for x, s in zip(row, scales.values(), strict=True)]
        axes = [[low, *cuts[(low < cuts) & (cuts < high)], high] for low, high in ends]
        grids.append(np.array(list(itertools.product(*axes))))
    owner = np.repeat(np.arange(len(X)), [len(grid) for grid in grids])
    inputs = X.iloc[owner].assign(**dict(zip(scales, np.vstack(grids).T, strict=True)))
    decide = (lambda rows: model.predict_proba(rows)[:, 1] >= cutoff) if cutoff else model.predict
    flips = decide(inputs) != decide(X)[owner]
    return np.bincount(owner, flips) == 0


def test_stability_hard_tree_matches_oracle():
    responses = []
    for seed in range(40):
        rng, X, y, similarity = make_random_problem(seed)
        split = rng.choice(["subsets", "multiway"])
        growth = {"max_depth": 5, "min_samples_leaf": 3, "categorical_split": split}
        model = lf.FairTreeClassifier(rng.choice([0, 0.9]), similarity=similarity, **growth)
        radius, rows = rng.choice([0, 0.025, 0.1, 0.25]), X.iloc[:60]
        found = lf.stability(model.fit(X, y), rows, radius)
        np.testing.assert_array_equal(
            found, search_stability(model, rows, radius, list_breakpoints(model, ["at"]))
        )
        np.testing.assert_array_equal(found, lf.stability(model, rows, radius, undecided=True))
        responses.extend(found)
    assert 0.2 < np.mean(responses) < 0.9


@pytest.mark.parametrize(
    "model",
    [lf.CertifiedTreeClassifier(max_leaf_nodes=16), lf.CertifiedForestClassifier(8)],
    ids=["tree", "forest"],
)
def test_stability_certified_model_matches_oracle(model):
    responses = []
    for seed in range(30):
        rng, X, y, similarity = make_random_problem(seed)
        model.set_params(similarity=similarity, min_samples_leaf=3).fit(X, y)
        radius, rows = rng.choice([0, 0.05, 0.15, 0.3]), X.iloc[:30]
        proven, possible = (lf.stability(model, rows, radius, undecided=u) for u in (False, True))
        # Between ramp endpoints the margins are linear in each column, so the grid is exhaustive.
        truth = search_stability(model, rows, radius, list_breakpoints(model, ["from", "to"]))
        assert (proven <= truth).all()
        assert (truth <= possible).all()
        responses.extend(zip(proven, possible, strict=True))
    proven, possible = np.mean(responses, axis=0)
    assert 0.3 < proven <= possible < min(0.9, proven + 0.01)


@pytest.mark.parametrize("model", [lf.CertifiedTreeClassifier(), lf.CertifiedForestClassifier(30)])
def test_stability_adult_leaves_few_rows_undecided(adult, model):
    model.set_params(protected=adult.protected).fit(adult.X, adult.y)
    proven, possible = (lf.stability(model, adult.X[:3000], undecided=u) for u in (False, True))
    assert (possible & ~proven).mean() < 0.05 < 0.7 < proven.mean() < 0.99


def test_stability_box_is_closed_and_keeps_missing_values():
    X, similarity = pd.DataFrame({"x": [0.0, 20.0]}), lf.Similarity(scales={"x": 4})
    model = lf.FairTreeClassifier(0, similarity=similarity).fit(X, ["no", "yes"])
    assert "x <= 10" in model.rules()
    rows = pd.DataFrame({"x": [8, 8.01, 10, 12, 12.01, np.nan]})
    assert lf.stability(model, rows, 0.5).tolist() == [True, False, False, False, True, True]
    assert lf.stability(model, rows, 1e308).tolist() == [False] * 5 + [True]


def test_stability_perturbed_number_is_never_missing():
    X = pd.DataFrame({"x": [1.0, 2.0, np.nan, np.nan]})
    model = lf.FairTreeClassifier(0, similarity=lf.Similarity(scales={"x": 4})).fit(X, [0, 0, 1, 1])
    assert lf.stability(model, X, 1e308).all()


def test_stability_without_protected_columns_uses_model_scales():
    data = lf.datasets.make_loans(2000, random_state=0)
    model = lf.FairTreeClassifier(0, protected=data.protected).fit(data.X, data.y)
    found = lf.stability(model, data.X)
    few = data.X.iloc[:40, ::-1].drop(columns=list(data.protected))
    np.testing.assert_array_equal(lf.stability(pickle.loads(pickle.dumps(model)), few), found[:40])
    assert 0 < found[:40].mean() < 1


def test_stability_invalid_argument_raises_with_name():
    X, y = [[0.5], [1.5]], [0, 1]
    with pytest.raises(TypeError, match="cannot verify this LogisticRegression"):
        lf.stability(LogisticRegression().fit(X, y), X)
    with pytest.raises(ValueError, match="radius must be a number of at least 0"):
        lf.stability(lf.FairTreeClassifier(0).fit(X, y), X, -1)
    for name in ["stability_radius", "stability_weight"]:
        with pytest.raises(ValueError, match=f"{name} must be a number"):
            lf.FairTreeClassifier(**{name: np.nan}).fit(X, y)


@pytest.mark.parametrize("seed", range(15))
def test_stable_growth_meets_min_fairness(seed):
    rng, X, y, similarity = make_random_problem(seed)
    constraint, weight = rng.choice([0.9, 0.99, 1]), rng.choice([0.05, 0.3])
    model = lf.FairTreeClassifier(constraint, similarity=similarity, stability_weight=weight).fit(
        X, y
    )
    distance = oracles.compute_pairwise_distances(X, similarity.scales, similarity.weights)
    similar, violations = oracles.count_pairs(distance, model.predict_proba(X))
    assert constraint <= 1 - violations / similar == model.fairness_
    before = pd.crosstab(model.apply(X), y, normalize="index").to_numpy()
    np.testing.assert_allclose(model.leaf_table().filter(like="before_"), before)


def list_pruned_models(model, X, y, weights):
    """For each branch, the model with that branch's leaves given their pooled probabilities."""
    nodes, leaves = model._hard_tree.tree.preorder, model.apply(X)
    stored = json.loads(model._fitted.model.to_json())["predictor"]["tree"]
    cut = lf.FairTreeClassifier()
    prepared = cut._validate_fit_data(_core.Job(1, None), X, y, model.similarity)
    for position, node in enumerate(nodes):
        below = itertools.takewhile(
            lambda other, top=node: other.depth > top.depth, nodes[position + 1 :]
        )
        if node.leaf_index is None:
            under = [other.leaf_index for other in below if other.leaf_index is not None]
            inside, probabilities = np.isin(leaves, under), model._hard_tree.probabilities.copy()
            probabilities[under] = np.bincount(y[inside], weights[inside], len(model.classes_))
            pooled = (probabilities / probabilities.sum(axis=1, keepdims=True)).ravel().tolist()
            tree = {"tree": {**stored, "probabilities": pooled}}
            cut._set_fitted_state(*prepared, _core.Predictor.from_json(json.dumps(tree)))
            yield cut


def test_stable_growth_further_pruning_does_not_lower_cost():
    n_cuts = 0
    for seed in range(15):
        rng, X, y, similarity = make_random_problem(seed)
        weights, radius, price = rng.uniform(0.5, 2, len(X)), 0.1, rng.choice([0.1, 0.5])
        settings = {"stability_radius": radius, "stability_weight": price, "min_samples_leaf": 5}
        model = lf.FairTreeClassifier(0, similarity=similarity, **settings).fit(X, y, weights)
        own, *others = (
            weights @ ((tree.predict(X) != y) + price * ~lf.stability(tree, X, radius))
            for tree in itertools.chain([model], list_pruned_models(model, X, y, weights))
        )
        assert all(own <= other + 1e-9 for other in others)
        n_cuts += len(others)
    assert n_cuts > 100


def test_stable_growth_moves_threshold_to_sparse_region():
    x = np.concatenate([np.linspace(0, 1, 200), np.linspace(3, 4, 200)])
    X, similarity = pd.DataFrame({"x": x}), lf.Similarity(scales={"x": 1})
    plain, stable_model = (
        lf.FairTreeClassifier(0, similarity=similarity, stability_weight=weight).fit(X, x > 0.95)
        for weight in (0, 0.5)
    )
    assert lf.stability(plain, X).mean() < 0.85
    assert lf.stability(stable_model, X).all()
    assert stable_model.rules().startswith("x <= 2 ")
    assert stable_model.feature_importances_.tolist() == [1]


def test_stable_growth_either_parameter_enables_it_for_any_thread_count():
    data = lf.datasets.make_loans(6000, random_state=0)

    def rules(**settings):
        return lf.FairTreeClassifier(0, **settings).fit(data.X, data.y).rules()

    both = rules(stability_radius=0.3, stability_weight=0.25, n_jobs=1)
    assert both == rules(stability_radius=0.3, n_jobs=3) == rules(stability_weight=0.25)
    assert both != rules() == rules(stability_radius=0) == rules(stability_weight=0)


@pytest.mark.parametrize(
    "model",
    [
        lf.FairTreeClassifier(0.9, max_depth=5),
        lf.CertifiedTreeClassifier(max_leaf_nodes=16),
        lf.CertifiedForestClassifier(8),
    ],
    ids=["hard", "tree", "forest"],
)
def test_stability_with_cutoff_matches_oracle(model):
    responses = []
    for seed in range(20):
        rng, X, y, similarity = make_random_problem(seed)
        model.set_params(similarity=similarity, min_samples_leaf=3).fit(X, y == y[0])
        rows, radius = X.iloc[:30], rng.choice([0.05, 0.15, 0.3])
        # One row's own score, so that ties are tried too.
        cutoff = float(np.clip(rng.choice(model.predict_proba(rows)[:, 1]), 0.01, 0.99))
        truth = search_stability(
            model, rows, radius, list_breakpoints(model, ["at", "from", "to"]), cutoff
        )
        proven, possible = (
            lf.stability(model, rows, radius, cutoff=cutoff, undecided=u) for u in (False, True)
        )
        assert (proven <= truth).all()
        assert (truth <= possible).all()
        responses.extend(zip(proven, possible, strict=True))
    proven, possible = np.mean(responses, axis=0)
    assert 0.3 < proven <= possible < min(0.95, proven + 0.05)


def make_imbalanced_data(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, (X.a + 0.6 * X.b + rng.logistic(size=n_rows) > 4.4).to_numpy()


def test_stability_constant_decision_warns():
    X, y = make_imbalanced_data(5000, 0)
    with pytest.warns(OneDecisionWarning, match="stability_cutoff"):
        tree = lf.FairTreeClassifier(0, stability_radius=0.3).fit(X, y)
    with pytest.warns(OneDecisionWarning, match="decision is False for 5,000 of 5,000 rows"):
        assert lf.stability(tree, X).all()
    with pytest.warns(OneDecisionWarning, match="says little$"):
        lf.stability(tree, X, cutoff=0.9)
    # Nothing is gained by giving up the scores.
    assert tree.rules() == lf.FairTreeClassifier(0).fit(X, y).rules()


def test_stable_growth_with_cutoff_lowers_held_out_cost():
    new, truth = make_imbalanced_data(20_000, 99)

    def cost(tree):
        wrong = (tree.predict_proba(new)[:, 1] >= 0.05) != truth
        unstable = ~lf.stability(tree, new, cutoff=0.05)
        return np.average(wrong + 0.25 * unstable, weights=np.where(truth, 0.95, 0.05))

    tables = [make_imbalanced_data(20_000, seed) for seed in range(8)]
    plain, stable_model = (
        np.mean([cost(lf.FairTreeClassifier(0, stability_cutoff=c).fit(*t)) for t in tables])
        for c in (None, 0.05)
    )
    assert stable_model < plain - 0.005


def test_stable_growth_with_cutoff_keeps_class_frequencies():
    (X, y), (new, truth) = make_imbalanced_data(20_000, 0), make_imbalanced_data(20_000, 1)
    stable_model = lf.FairTreeClassifier(0, stability_cutoff=0.05).fit(X, y)
    refused = stable_model.predict_proba(new)[:, 1] >= 0.05
    assert refused[truth].mean() > 3 * refused[~truth].mean() > 0.03
    probabilities = pd.Series(y).groupby(stable_model.apply(X)).transform("mean")
    np.testing.assert_allclose(stable_model.predict_proba(X)[:, 1], probabilities)


def test_stability_invalid_or_multiclass_cutoff_raises():
    X, y = [[0.5], [1.5], [2.5]], [0, 1, 2]
    with pytest.raises(ValueError, match="two classes, but there are 3"):
        lf.stability(lf.FairTreeClassifier(0).fit(X, y), X, cutoff=0.2)
    with pytest.raises(ValueError, match="two classes, but there are 3"):
        lf.FairTreeClassifier(0, stability_cutoff=0.2).fit(X, y)
    with pytest.raises(ValueError, match="stability_cutoff must be a number from"):
        lf.FairTreeClassifier(0, stability_cutoff=1).fit(X, y)


def test_stable_growth_high_cardinality_noise_is_not_split():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=5000), "branch": rng.integers(200, size=5000)})
    X, y = X.astype({"branch": "category"}), X.x + rng.logistic(size=5000) > 1
    assert lf.FairTreeClassifier(0, stability_radius=0.3).fit(X, y).feature_importances_[1] < 0.1


@pytest.mark.parametrize("wrapper_name", ["search", "threshold"])
def test_stability_of_wrapped_certified_model_follows_outer_predict(wrapper_name):
    X = pd.DataFrame({"income": np.linspace(0, 10, 300)})
    y = X["income"] + np.random.default_rng(0).logistic(size=300) > 5
    model = lf.CertifiedScorecardClassifier(monotonic_cst={"income": 1}, cutoff=0.2).fit(X, y)
    wrapper = {
        "search": GridSearchCV(model, {"link": ["logistic"]}, cv=2),
        "threshold": FixedThresholdClassifier(FrozenEstimator(model), threshold=0.7),
    }[wrapper_name].fit(X, y)
    offset = 0.3 * model.similarity_.scales["income"]
    expected = wrapper.predict(X - offset) == wrapper.predict(X + offset)
    assert not expected.all()
    np.testing.assert_array_equal(lf.stability(wrapper, X, 0.3), expected)
    with pytest.raises(TypeError, match="calibrated"):
        lf.stability(CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y), X)


def test_stability_of_imported_tree_with_one_class_warns():
    X = np.random.default_rng(0).normal(size=(200, 1))
    with pytest.warns(OneDecisionWarning, match="the decision is 'good'"):
        assert lf.stability(DecisionTreeClassifier().fit(X, ["good"] * 200), X).all()
