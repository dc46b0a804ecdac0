"""`repair`, against brute force and a convex solver."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import lambdafair as lf
from lambdafair.exceptions import FewSimilarPairsWarning
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")


def make_random_case(seed, max_rows, n_classes=None):
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, rng.integers(30, max_rows))
    scores = rng.dirichlet(np.full(n_classes or rng.integers(2, 5), 0.5), len(X))
    similarity = lf.Similarity(scales=scales, weights=weights)
    return X, scores, similarity, oracles.compute_pairwise_distances(X, scales, weights)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_repair_full_fairness_matches_convex_solver(seed, n_classes):
    X, scores, similarity, distance = make_random_case(seed, 70, n_classes)
    delta = [0, 0.05][seed % 2]
    repaired = lf.repair(X, scores, similarity=similarity, delta=delta)
    assert oracles.count_pairs(distance, repaired, delta)[1] == 0
    best = oracles.solve_nearest_fair_scores(scores, np.ones(len(X)), distance + delta)
    np.testing.assert_allclose(repaired, best, atol=1e-4)
    if delta == 0:
        assert not oracles.compute_score_distances(repaired)[distance == 0].any()


@pytest.mark.parametrize("seed", range(40))
def test_repair_any_min_fairness_changes_less_than_shrinkage(seed):
    X, scores, similarity, distance = make_random_case(seed, 200)
    scores = scores[:, 0] if seed % 3 == 0 else scores
    min_fairness, delta = [0.5, 0.8, 0.95, 0.999, 1][seed % 5], [0, 0, 0.01, 0.1][seed % 4]
    repaired = lf.repair(X, scores, (), similarity, min_fairness, delta)
    similar, violations = oracles.count_pairs(distance, repaired, delta)
    assert 1 - violations / similar >= min_fairness
    assert repaired.shape == scores.shape
    assert 0 <= repaired.min() <= repaired.max() <= 1
    shrunk = oracles.shrink_to_mean(min_fairness, distance, scores, delta)
    assert np.square(repaired - scores).sum() <= np.square(shrunk - scores).sum()


def test_repair_millions_of_pairs_does_not_overcorrect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(30_000, 2)))
    scores = (0.5 + rng.normal(size=len(X)) / 8).clip(0, 1)
    similarity = lf.Similarity(scales=dict.fromkeys(X, 0.1))
    repaired = lf.repair(X, scores, similarity=similarity, min_fairness=0.99)
    result = lf.audit(X, repaired, similarity=similarity)
    assert result.n_similar_pairs > 2**22
    assert 0.99 <= result.fairness < 0.991
    shrunk = 0.5 + (scores - 0.5) * (1 - np.std(repaired - scores) / np.std(scores))
    assert lf.audit(X, shrunk, similarity=similarity).fairness < 0.99


@pytest.mark.parametrize("min_fairness", [0.5, 0.9])
def test_repair_identical_rows_keep_some_score_differences(min_fairness):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"job": rng.choice(["cook", "clerk"], 1500)})
    scores = rng.beta(2, 2, len(X))
    repaired = lf.repair(X, scores, min_fairness=min_fairness)
    distance = (X.job.to_numpy(object)[:, None] != X.job.to_numpy(object)).astype(float)
    similar, violations = oracles.count_pairs(distance, repaired)
    assert 1 - violations / similar >= min_fairness
    assert np.std(repaired - scores) < 0.95 * np.std(scores)
    assert np.array_equal(lf.repair(X, repaired, min_fairness=min_fairness), repaired)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_repair_float32_scores_leaves_no_violations(n_classes):
    X, scores, similarity, distance = make_random_case(1, 200, n_classes)
    repaired = lf.repair(X, scores.astype("f4"), similarity=similarity)
    assert oracles.count_pairs(distance, repaired)[1] == 0


def test_repair_fair_scores_are_unchanged():
    X, scores, similarity, _ = make_random_case(2, 200)
    repaired = lf.repair(X, scores, similarity=similarity)
    assert np.array_equal(lf.repair(X, repaired, similarity=similarity), repaired)
    assert np.array_equal(lf.repair(X, scores, similarity=similarity, min_fairness=0), scores)


@pytest.mark.parametrize("min_fairness", [0.98, 1])
def test_repair_any_thread_count_gives_same_scores(min_fairness):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    model = KNeighborsClassifier().fit(X, X.a + rng.normal(size=1500) > 0)
    one, three = (lf.repair(X, model, min_fairness=min_fairness, n_jobs=n) for n in (1, 3))
    assert np.array_equal(one, three)
    assert not np.array_equal(one, model.predict_proba(X))


def test_repair_no_similar_pairs_warns():
    with pytest.warns(FewSimilarPairsWarning, match="no two people"):
        lf.repair([[0.0], [9.0]], [0.9, 0.2])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("min_fairness", [0.9, 0.99, 0.9999])
def test_repair_sampled_violations_meets_min_fairness(min_fairness, n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(700, 2)).round(2), columns=["a", "b"])
    scores, scales = rng.dirichlet(np.ones(n_classes), len(X)), dict.fromkeys(X, 2.0)
    distance = oracles.compute_pairwise_distances(X, scales, {})
    assert oracles.count_pairs(distance, scores)[1] > 2**16
    params = {"similarity": lf.Similarity(scales=scales), "min_fairness": min_fairness}
    repaired = lf.repair(X, scores, n_jobs=1, **params)
    similar, violations = oracles.count_pairs(distance, repaired)
    assert 1 - violations / similar >= min_fairness
    assert np.array_equal(lf.repair(X, scores, n_jobs=3, **params), repaired)
    shrunk = oracles.shrink_to_mean(min_fairness, distance, scores, 0)
    # Where shrinkage itself is best, its factor is found to 12 bits.
    assert np.square(repaired - scores).sum() <= np.square(shrunk - scores).sum() * (1 + 2**-10)
