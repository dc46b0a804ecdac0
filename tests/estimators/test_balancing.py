"""The λ promise, against brute force."""

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")


def random_fit(seed, n_classes=None, weighted=False, **params):
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, rng.integers(30, 500))
    y = oracles.make_random_target(rng, X, n_classes or rng.integers(2, 5))
    defaults = {
        "min_fairness": rng.choice([0.5, 0.8, 0.95, 0.99, 0.999, 1]),
        "delta": rng.choice([0, 0, 0.01, 0.2]),
        "max_depth": rng.integers(2, 8),
        "min_samples_leaf": rng.integers(1, 10),
    }
    similarity = lf.Similarity(scales=scales, weights=weights)
    model = lf.FairTreeClassifier(similarity=similarity, **defaults | params)
    model.fit(X, y, sample_weight=rng.uniform(0.2, 5, len(y)) if weighted else None)
    return model, X, oracles.compute_pairwise_distances(X, scales, weights)


def get_leaf_probabilities(model, when):
    return model.leaf_table().filter(regex=f"^{when}_").to_numpy()


@pytest.mark.parametrize("seed", range(150))
def test_fairness_matches_brute_force_and_meets_lambda(seed):
    model, X, distance = random_fit(seed, weighted=seed % 3 == 0)
    similar, violations = oracles.count_pairs(distance, model.predict_proba(X), model.delta)
    assert (model.n_similar_pairs_, model.n_violations_) == (similar, violations)
    assert model.fairness_ == 1 - violations / similar >= model.min_fairness

    before = get_leaf_probabilities(model, "before")[model.apply(X)]
    assert (
        model.fairness_before_
        == 1 - oracles.count_pairs(distance, before, model.delta)[1] / similar
    )
    assert model.balanced_ == (model.fairness_before_ < model.min_fairness)
    assert model.balanced_ != np.array_equal(before, model.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(12))
def test_full_fairness_matches_a_convex_solver(seed, n_classes):
    model, X, distance = random_fit(seed, n_classes, weighted=seed % 2, min_fairness=1)
    leaves = model.apply(X)
    nearest = pd.DataFrame(distance).groupby(leaves).min().T.groupby(leaves).min().to_numpy()
    weights = model.leaf_table()["weight"].to_numpy()
    best = oracles.solve_nearest_fair_scores(
        get_leaf_probabilities(model, "before"), weights, nearest + model.delta
    )
    np.testing.assert_allclose(get_leaf_probabilities(model, "after"), best, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_balancing_changes_less_than_shrinking(seed):
    model, X, distance = random_fit(seed)
    before = get_leaf_probabilities(model, "before")[model.apply(X)]
    shrunk = oracles.shrink_to_mean(model.min_fairness, distance, before, model.delta)
    assert np.square(model.predict_proba(X) - before).sum() <= np.square(shrunk - before).sum()


@pytest.mark.parametrize("seed", range(10))
def test_unfair_leaf_pairs_are_those_of_brute_force(seed):
    model, X, distance = random_fit(seed, min_fairness=0.7, delta=0.01)
    leaves, gap = model.apply(X), oracles.compute_score_distances(model.predict_proba(X))
    i, j = np.nonzero((gap > distance + 0.01 + 1e-9) & (leaves[:, None] < leaves))
    pairs = pd.DataFrame({"a": leaves[i], "b": leaves[j], "d": distance[i, j], "gap": gap[i, j]})
    expected = pairs.groupby(["a", "b"]).agg(d=("d", "min"), g=("gap", "max"), n=("d", "size"))
    found = model.unfair_leaf_pairs().sort_values(["leaf_a", "leaf_b"])
    np.testing.assert_allclose(found.to_numpy(), expected.reset_index().to_numpy(), atol=1e-12)


@pytest.mark.parametrize("min_fairness", [0.9, 0.999, 0.9999999])
def test_balancing_sampled_histogram_meets_lambda(min_fairness):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((3500, 2)), columns=["a", "b"])
    y, scales = rng.random(3500) < (X.a > 0.5) * 0.7 + X.b * 0.3, {"a": 3, "b": 3}
    model = lf.FairTreeClassifier(min_fairness, similarity=lf.Similarity(scales=scales)).fit(X, y)
    counts = oracles.count_pairs(
        oracles.compute_pairwise_distances(X, scales, {}), model.predict_proba(X)[:, 1]
    )
    assert counts == (model.n_similar_pairs_, model.n_violations_)
    assert counts[0] > 2**22
    assert model.fairness_before_ < min_fairness <= model.fairness_
    assert model.fairness_ <= min_fairness + max(0.2 * (1 - min_fairness), 1e-7)


def test_wide_tables_are_counted_exactly():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 90))).add_prefix("c")
    X = X.mask((rng.random(X.shape) < 0.001) | (X.index.to_numpy()[:, None] == 0))
    scales = dict.fromkeys(X, 100.0)
    model = lf.FairTreeClassifier(
        0.999, similarity=lf.Similarity(scales=scales), min_samples_leaf=1
    )
    scores = model.fit(X, rng.integers(2, size=400)).predict_proba(X)
    counts = oracles.count_pairs(oracles.compute_pairwise_distances(X, scales, {}), scores)
    assert counts == (model.n_similar_pairs_, model.n_violations_)
    assert counts[0] > 1000


@pytest.mark.parametrize("min_fairness", [0.97, 1])
def test_fit_any_thread_count_is_bit_identical(min_fairness):
    loans = lf.datasets.make_loans(20_000)
    strict = lf.Similarity(scale="range")
    fit = lf.FairTreeClassifier(min_fairness, protected=loans.protected, similarity=strict)
    scores = [
        fit.set_params(n_jobs=n).fit(loans.X, loans.y).predict_proba(loans.X) for n in (1, 2, 5)
    ]
    assert fit.balanced_
    assert all(np.array_equal(scores[0], other) for other in scores[1:])
