"""The published methods in benches/baselines agree with their definitions."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benches")
    from baselines import glif, ifair, igd, measures, pfr
    from curves import compute_margin


def make_features(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.normal(size=(row_count, 3)), rng.integers(2, size=row_count)])


def fit_biased_classifier():
    features = make_features(2000)
    noise = np.random.default_rng(1).logistic(size=2000)
    return LogisticRegression().fit(features, 2 * features[:, 0] + 2 * features[:, -1] > 2 + noise)


@pytest.mark.parametrize("fairness_weight", [0, 0.1, 10])
def test_ifair_loss_and_gradient_match_definition(fairness_weight):
    features = make_features(15)
    parameters = np.random.default_rng(1).uniform(0.1, 1, 16)
    distances = ifair.compute_distances(features[:, :-1])

    def compute_expected_loss(parameters):
        weights, prototypes = parameters[:4], parameters[4:].reshape(3, 4)
        points = softmax(-cdist(features, prototypes, "sqeuclidean", w=weights), 1) @ prototypes
        before, after = (
            np.sqrt(cdist(rows, rows, "sqeuclidean") + ifair.SMOOTHING)
            for rows in (features[:, :-1], points)
        )
        return np.linalg.norm(features - points) + fairness_weight * np.linalg.norm(before - after)

    loss, gradient = ifair.compute_loss(parameters, features, distances, fairness_weight)
    assert loss == pytest.approx(compute_expected_loss(parameters))
    assert gradient == pytest.approx(approx_fprime(parameters, compute_expected_loss), abs=1e-4)


def test_ifair_fit_preserves_distances_and_ignores_protected_feature():
    features = make_features(80).astype(np.float32)
    transform = ifair.fit_ifair(features, 10, 1, max_iterations=60)
    points, flipped = transform(features), features.copy()
    flipped[:, -1] = 1 - flipped[:, -1]
    expected = cdist(features[:, :-1], features[:, :-1])
    assert np.abs(cdist(points, points) - expected).mean() < 0.1 * expected.mean()
    assert np.linalg.norm(transform(flipped) - points, axis=1).mean() < 0.1


@pytest.mark.parametrize("gamma", [0, 0.5, 1])
def test_pfr_eigenvectors_diagonalize_pairwise_loss_in_ascending_order(gamma):
    features = make_features(60)
    is_privileged = features[:, -1] == 1
    deciles = pfr.assign_deciles(features[:, 0], is_privileged)
    ranks = cdist(features[:, :-1], features[:, :-1]).argsort(axis=1).argsort(axis=1)
    eigenvectors = pfr.fit_pfr(features, deciles, gamma)
    points, loss = features @ eigenvectors, np.zeros((4, 4))
    for i, j in np.ndindex(60, 60):
        is_neighbour = min(ranks[i, j], ranks[j, i]) <= 10
        is_linked = deciles[i] == deciles[j] and is_privileged[i] != is_privileged[j]
        difference = points[i] - points[j]
        loss += ((1 - gamma) * is_neighbour + gamma * is_linked) * np.outer(difference, difference)
    assert loss == pytest.approx(np.diag(np.sort(np.diag(loss))), abs=1e-8)
    assert eigenvectors.T @ eigenvectors == pytest.approx(np.eye(4))


def test_assign_deciles_shifted_group_ranks_within_group():
    deciles = pfr.assign_deciles(np.arange(30), np.arange(30) >= 20)
    assert deciles.tolist() == [*np.arange(20) // 2, *range(10)]


def test_glif_with_duplicate_rows_matches_dense_solution():
    features = np.tile(make_features(20), (2, 1))
    logits = np.random.default_rng(1).normal(size=40)
    distances = cdist(features, features) / 1.5
    weights = np.exp(-(distances**2)) * (distances < 1)
    expected = np.linalg.solve(np.eye(40) + 2 * (np.diag(weights.sum(axis=1)) - weights), logits)
    actual = glif.smooth_logits(logits, glif.build_similarity_graph(features, 1.5), 2)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("privileged_rate", "expected"), [(0.25, []), (0.5, [2]), (0.75, [1, 2]), (1, [0, 1, 2, 3])]
)
def test_igd_flags_most_biased_rows_until_p_rule_is_met(privileged_rate, expected):
    scores, privileged_scores = np.array([[0.1, 0.4, 0.3, 0.8], [0.2, 0.6, 0.7, 0.85]])
    flags = igd.flag_biased_rows(scores, privileged_scores, privileged_rate, 0.8)
    assert np.flatnonzero(flags).tolist() == expected


def test_igd_on_new_rows_reaches_p_rule_and_keeps_privileged_scores():
    classifier, features = fit_biased_classifier(), make_features(4000, seed=2)
    is_privileged = features[:, -1] == 1
    before = classifier.predict_proba(features)[:, 1]
    fit_detector = DecisionTreeClassifier(random_state=0).fit
    after = igd.fit_igd(classifier, fit_detector, make_features(4000, seed=3), 0.8)(features)
    assert measures.compute_p_rule(before > 0.5, is_privileged) < 0.5
    assert measures.compute_p_rule(after > 0.5, is_privileged) == pytest.approx(0.8, abs=0.1)
    assert after[is_privileged] == pytest.approx(before[is_privileged])


def test_decile_consistency_matches_mean_over_graph_edges():
    features = make_features(200)
    decisions, is_privileged = features[:, 0] > features[:, 1], features[:, -1] == 1
    deciles = pfr.assign_deciles(features[:, 0], is_privileged)
    first, second = pfr.build_fairness_graph(deciles, is_privileged).nonzero()
    actual = measures.compute_decile_consistency(decisions, deciles, is_privileged)
    assert actual == pytest.approx((decisions[first] == decisions[second]).mean())


def test_measures_small_table_match_worked_values():
    decisions, labels, is_privileged = np.array(
        [[1, 1, 1, 0, 1, 0], [1, 1, 0, 1, 1, 0], [1, 1, 1, 0, 0, 0]], bool
    )
    assert measures.compute_ynn(decisions, np.array([[1], [0], [3], [5], [3], [3]])) == 4 / 6
    assert measures.compute_p_rule(decisions, is_privileged) == pytest.approx(1 / 3)
    assert measures.compute_rate_gap(decisions, labels, is_privileged) == pytest.approx(0.625**0.5)


@pytest.mark.parametrize(("fairness", "expected"), [(0.1, -0.2), (0.6, 0.05), (1, np.nan)])
def test_compute_margin_interpolates_and_never_extrapolates(fairness, expected):
    curve = np.array([[0.9, 0.7], [0.5, 0.9], [0.4, 0.6]])
    assert compute_margin(curve, (fairness, 0.8)) == pytest.approx(expected, nan_ok=True)
