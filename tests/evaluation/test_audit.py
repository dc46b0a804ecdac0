"""Every metric of an audit against brute force."""

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")


def make_random_case(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([2, 17, 150, 700]))
    X, scales, weights = oracles.make_random_table(rng, n_rows)
    smooth = 0.5 + 0.4 * np.sin(3 * X["a"].fillna(0).to_numpy())
    scores = [
        rng.random(n_rows),
        rng.integers(2, size=n_rows),
        smooth,
        (smooth > 0.5) * 0.9,
        rng.dirichlet(np.full(3, 0.3), n_rows),
        np.eye(4)[(4 * smooth).astype(int)],
    ][seed % 6]
    similarity = lf.Similarity(scales=scales, weights=weights)
    return X, scores, similarity, float(rng.choice([0, 0, 0.1]))


def compute_expected(X, scores, similarity, delta):
    distance = oracles.compute_pairwise_distances(X, similarity.scales, similarity.weights)
    similar = (distance < 1 - oracles.TOLERANCE) & ~np.eye(len(X), dtype=bool)
    score_distance = oracles.compute_score_distances(scores)
    return (
        distance,
        score_distance,
        similar,
        similar & (score_distance > distance + delta + oracles.TOLERANCE),
    )


@pytest.mark.parametrize("seed", range(60))
def test_audit_any_row_order_and_thread_count_matches_oracle(seed):
    X, scores, similarity, delta = case = make_random_case(seed)
    _, _, similar, violating = compute_expected(*case)
    for n_jobs in [1, 3]:
        order = np.random.default_rng(n_jobs).permutation(len(X))
        found = lf.audit(X.iloc[order], scores[order], (), similarity, delta, n_jobs=n_jobs)
        assert found.n_similar_pairs == similar.sum() // 2
        assert found.n_violations == violating.sum() // 2
        assert found.fairness_all_pairs == 1 - violating.sum() / (len(X) * (len(X) - 1))
        row_count = found.per_person
        assert row_count["n_similar"].tolist() == similar.sum(axis=1)[order].tolist()
        assert row_count["n_violations"].tolist() == violating.sum(axis=1)[order].tolist()
        if scores.ndim == 1:
            lower = (violating & (scores[:, None] < scores)).sum(axis=1)
            assert row_count["n_scored_lower"].tolist() == lower[order].tolist()
        else:
            assert "n_scored_lower" not in row_count


@pytest.mark.parametrize("seed", range(36))
def test_worst_pairs_random_tables_match_greedy_oracle(seed):
    X, scores, similarity, delta = case = make_random_case(seed)
    distance, score_distance, _, violating = compute_expected(*case)
    found = lf.audit(X, scores, (), similarity, delta, n_worst=7, n_jobs=3)
    excess = np.where(violating, score_distance - distance, 0)
    repeated = X.join(pd.DataFrame(scores)).duplicated().to_numpy()
    excess[repeated] = excess[:, repeated] = 0
    for pair in found.worst_pairs.itertuples():
        rows = [pair.row_a, pair.row_b]
        assert 0 < excess[*rows] == pytest.approx(excess.max())
        assert (pair.distance, pair.gap) == pytest.approx((distance[*rows], score_distance[*rows]))
        for name in X:
            parts = [
                {name: d[name]} if name in d else {}
                for d in (similarity.scales, similarity.weights)
            ]
            alone = oracles.compute_pairwise_distances(X.iloc[rows], *parts)[0, 1]
            assert getattr(pair, f"adds_{name}") == pytest.approx(alone)
        pd.testing.assert_frame_equal(
            found.worst_rows().loc[pair.Index],
            X.iloc[rows],
            check_names=False,
            check_index_type=False,
            check_dtype=False,
        )
        excess[rows] = excess[:, rows] = 0
    assert len(found.worst_pairs) == 7 or not excess.any()
    serial = lf.audit(X, scores, (), similarity, delta, n_worst=7, n_jobs=1)
    pd.testing.assert_frame_equal(serial.worst_pairs, found.worst_pairs, check_exact=True)


@pytest.mark.parametrize("seed", range(24))
def test_audit_bands_decisions_and_shuffle_match_oracle(seed):
    X, scores, similarity, delta = case = make_random_case(seed)
    distance, score_distance, similar, violating = compute_expected(*case)
    found = lf.audit(X, scores, (), similarity, delta)
    bins = found.histogram(5, 4)
    for counts, pairs in [(bins.pairs, similar), (bins.violations, violating)]:
        at = [distance[pairs] + 1e-9, np.minimum(score_distance[pairs] + 1e-9, 1)]
        assert (2 * counts == np.histogram2d(*at, [bins.distance_edges, bins.gap_edges])[0]).all()
    bands = found.by_distance(5)
    assert bands["n_similar_pairs"].tolist() == bins.pairs.sum(axis=1).tolist()
    assert bands["n_violations"].tolist() == bins.violations.sum(axis=1).tolist()
    if not similar.any():
        assert np.isnan([found.fairness, found.same_decision(), found.fairness_shuffled]).all()
        return
    cutoff, decided = (0.3, scores >= 0.3) if scores.ndim == 1 else (None, scores.argmax(axis=1))
    assert found.same_decision(cutoff) == pytest.approx(
        (decided[:, None] == decided)[similar].mean()
    )
    shuffled = scores[np.random.default_rng(0).permutation(len(X))]
    n_similar, n_violations = oracles.count_pairs(distance, shuffled, delta)
    assert found.fairness_shuffled == 1 - n_violations / n_similar


def test_audit_boundary_pairs_follow_tolerances():
    def counts(distance, score_distance):
        found = lf.audit(
            [[0.0], [distance]], [0, score_distance], similarity=lf.Similarity(scales={0: 1})
        )
        return found.n_similar_pairs, found.n_violations

    assert counts(1 - 1e-10, 1) == (0, 0)
    assert counts(1 - 1e-8, 1) == (1, 1)
    assert counts(0.3, 0.3 + 1e-10) == (1, 0)
    assert counts(0.3, 0.3 + 1e-8) == (1, 1)


def test_audit_counts_above_32_bits_do_not_overflow():
    found = lf.audit(np.zeros((200_000, 1)), np.arange(200_000) % 2)
    assert (found.n_similar_pairs, found.n_violations) == (200_000 * 199_999 // 2, 10**10)
    assert found.by_distance()["n_violations"].sum() == 10**10


@pytest.mark.parametrize(
    ("name", "counts", "scales"),
    [
        ("adult", (953_579, 236_009), [13.5534, 2.5452, 2501.9188, 384.6433, 11.9723]),
        ("compas", (2_111_259, 956_213), {"age": 11.5916, "priors_count": 4.5557}),
        ("german", (5, 1), {}),
        ("crime", (0, 0), {}),
    ],
)
def test_audit_public_data_matches_reference_counts(name, counts, scales, request):
    data = request.getfixturevalue(name)
    found = lf.audit(data.X, data.y, data.protected)
    assert (found.n_similar_pairs, found.n_violations) == counts
    used = found.similarity.scales
    used = list(used.values()) if isinstance(scales, list) else {n: used[n] for n in scales}
    assert used == pytest.approx(scales, abs=5e-5)


def test_per_group_equals_sum_of_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=400),
            "sex": rng.choice(np.array(["Male", "Male", "male ", "Female", None]), 400),
            "age": np.arange(400) % 40 + 20,
        }
    )
    scores, similarity = rng.random(400), lf.Similarity(scales={"a": 0.1}, weights={})
    _, _, similar, violating = compute_expected(X, scores, similarity, 0)
    groups = lf.audit(X, scores, ["sex", "age"], similarity).per_group
    for group, members in {
        ("sex", "Male"): X.sex.isin(["Male", "male "]),
        ("sex", "(missing)"): X.sex.isna(),
        ("age", "30 to 39"): X.age.between(30, 39),
    }.items():
        row = groups.loc[group]
        assert row["n_people"] == members.sum()
        assert row["n_affected"] == violating[members].any(axis=1).sum()
        assert row["fairness"] == 1 - violating[members].sum() / similar[members].sum()
    assert groups["n_people"].sum() == 800


def test_interval_correlated_pairs_covers_true_fairness():
    def sample(seed, n_rows):
        rng = np.random.default_rng(seed)
        X, scores = rng.random((n_rows, 1)), rng.random(n_rows) < 0.2
        return lf.audit(X, scores, similarity=lf.Similarity(scales={0: 0.2}), n_jobs=1)

    truth, audits = 1 - 2 * 0.2 * 0.8, [sample(seed, 200) for seed in range(200)]
    covered = np.mean([low <= truth <= high for low, high in (a.interval() for a in audits)])
    on_pairs = [abs(a.fairness - truth) < 2 * (0.22 / a.n_similar_pairs) ** 0.5 for a in audits]
    assert 0.91 <= covered <= 0.99
    assert np.mean(on_pairs) < 0.5


def test_interval_few_rows_without_violations_has_positive_width():
    low, high = lf.audit(np.zeros((20, 1)), np.zeros(20)).interval()
    assert 0.5 < low < 0.9
    assert high == 1
