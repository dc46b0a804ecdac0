"""The log-odds metric in audits, repairs and fair trees, against brute-force oracles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli.entry_point import main
from support import oracles

pytestmark = pytest.mark.filterwarnings(
    "ignore::lambdafair.exceptions.FewSimilarPairsWarning",
    "ignore::lambdafair.exceptions.OneDecisionWarning",
)


def make_case(seed, n_rows=120):
    """A table, its policy and distances, scores that may include 0 and 1, and delta."""
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, n_rows)
    n_classes = [2, 2, 3, 4][seed % 4]
    scores = rng.dirichlet(np.r_[8.0, np.ones(n_classes - 1)], n_rows)
    is_hard = rng.random(n_rows) < [0, 0.2, 1][seed % 3]
    scores[is_hard] = np.eye(n_classes)[rng.integers(n_classes, size=is_hard.sum())]
    similarity = lf.Similarity(scales=scales, weights=weights, output="log_odds")
    distance = oracles.compute_pairwise_distances(X, scales, weights)
    delta = float(rng.choice([0, 0, 0.05, 0.5]))
    return X, similarity, distance, scores[:, 1] if seed % 4 == 0 else scores, delta


@pytest.mark.parametrize("seed", range(12))
def test_audit_log_odds_matches_oracle(seed):
    X, similarity, distance, scores, delta = make_case(seed, 400)
    result = lf.audit(X, scores, similarity=similarity, delta=delta)
    gaps = oracles.compute_score_distances(scores, "log_odds")
    is_similar = (distance < 1 - 1e-9) & ~np.eye(len(X), dtype=bool)
    is_violation = is_similar & (gaps > distance + delta + 1e-9)
    assert 2 * result.n_violations == is_violation.sum() > 0
    assert result.per_person["n_violations"].tolist() == is_violation.sum(axis=1).tolist()
    worst = result.worst_pairs
    np.testing.assert_allclose(worst["gap"], gaps[worst["row_a"], worst["row_b"]], atol=1e-9)
    assert worst["excess"][0] == pytest.approx((gaps - distance)[is_violation].max())
    expected = np.bincount(((gaps[is_similar] + 1e-9) * 7).astype(int).clip(max=6), minlength=7)
    assert (2 * result.histogram(1, 7).pairs[0]).tolist() == expected.tolist()
    shuffled = scores[np.random.default_rng(0).permutation(len(X))]
    pair_count, violation_count = oracles.count_pairs(distance, shuffled, delta, "log_odds")
    assert result.fairness_shuffled == 1 - violation_count / pair_count
    plain = lf.audit(X, scores, similarity=replace(similarity, output="probability"))
    assert result.same_decision() == plain.same_decision()


def test_audit_log_odds_on_dask_matches_local():
    dd = pytest.importorskip("dask.dataframe")
    X, similarity, _, scores, _ = make_case(4)
    similarity = replace(similarity, scales=None, weights=None, strictness=3)
    X = X.assign(score=scores)
    local = lf.audit(X, "score", similarity=similarity)
    result = lf.audit(dd.from_pandas(X, npartitions=2), "score", similarity=similarity)
    assert result.to_dict() == local.to_dict()


@pytest.mark.parametrize("min_fairness", [0.9, 0.99, 1])
@pytest.mark.parametrize("seed", range(12))
def test_repair_log_odds_meets_minimum_and_beats_shrinkage(seed, min_fairness):
    X, similarity, distance, scores, delta = make_case(seed)
    repaired = lf.repair(X, scores, (), similarity, min_fairness, delta)
    pair_count, violation_count = oracles.count_pairs(distance, repaired, delta, "log_odds")
    assert 1 - violation_count / pair_count >= min_fairness
    np.testing.assert_allclose(repaired.mean(axis=0), scores.mean(axis=0), atol=1e-9)
    shrunk = oracles.shrink_to_mean(min_fairness, distance, scores, delta, "log_odds")
    assert ((repaired - scores) ** 2).sum() <= ((shrunk - scores) ** 2).sum() + 1e-9


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_repair_log_odds_minimizes_divergence(seed):
    cp = pytest.importorskip("cvxpy")
    X, similarity, distance, scores, _ = make_case(seed, 25)
    repaired = lf.repair(X, scores, (), similarity, delta=0.05)
    first, second = np.nonzero(np.triu(distance + 0.05 < 1 - 1e-9, 1))
    logits = cp.Variable(scores.shape)
    differences = logits[first] - logits[second]
    ranges = cp.max(differences, axis=1) - cp.min(differences, axis=1)
    loss = cp.sum(cp.log_sum_exp(logits, axis=1)) - cp.sum(cp.multiply(scores, logits))
    constraints = [ranges <= 4 * (distance[first, second] + 0.05), cp.abs(logits) <= 20]
    expected = cp.Problem(cp.Minimize(loss), constraints).solve(solver=cp.CLARABEL)
    assert -(scores * np.log(repaired.clip(1e-300))).sum() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("min_fairness", [0.9, 1])
@pytest.mark.parametrize("seed", range(6))
def test_fair_tree_log_odds_counts_match_oracle(seed, min_fairness, tmp_path):
    X, similarity, distance, _, delta = make_case(seed, 300)
    y = oracles.make_random_target(np.random.default_rng(seed), X, 2 + seed % 3)
    model = lf.FairTreeClassifier(min_fairness, delta, similarity=similarity, min_samples_leaf=5)
    model.fit(X, y).save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    expected = oracles.count_pairs(distance, loaded.predict_proba(X), delta, "log_odds")
    assert (loaded.n_similar_pairs_, loaded.n_violations_) == expected
    assert loaded.fairness_ == lf.FairnessScorer(delta=delta)(loaded, X) >= min_fairness
    pairs = loaded.unfair_leaf_pairs()
    assert (pairs["gap"] > pairs["distance"] + delta).all()
    curve = lf.tradeoff(model, X, y, min_fairness=min_fairness)
    assert curve.table["n_violations"].tolist() == [expected[1]]


@pytest.mark.parametrize(("is_smooth", "expected"), [(True, "pass"), (False, "inconclusive")])
def test_check_fairness_narrow_log_odds_are_stretched(is_smooth, expected):
    X = pd.DataFrame({"income": np.arange(200), "sex": ["f", "m"] * 100})
    signal = np.linspace(0, 1, 200) if is_smooth else np.random.default_rng(1).random(200)
    similarity = lf.Similarity(scales={"income": 20}, output="log_odds")
    result = lf.audit(X, 0.01 + 1e-4 * signal, "sex", similarity)
    assert result.n_violations == 0
    assert result.check_fairness(0.99).status == expected


def test_audit_other_output_metric_is_not_certified():
    loans = lf.datasets.make_loans(300)
    model = lf.CertifiedForestClassifier(protected=loans.protected).fit(loans.X, loans.y)
    assert lf.audit(loans.X, model).is_certified
    similarity = replace(model.similarity_, output="log_odds")
    assert not lf.audit(loans.X, model, similarity=similarity).is_certified


def test_audit_command_policy_options_reach_text_and_report(tmp_path, capsys):
    income = np.arange(200)
    X = pd.DataFrame({"income": income % 50 * 7.5, "score": np.where(income % 3, 0.01, 0.04)})
    path, page = tmp_path / "scores.csv", tmp_path / "page.html"
    X.to_csv(path, index=False)
    options = [
        "--score",
        "score",
        "--columns",
        "income",
        "--strictness",
        "5",
        "--output-metric",
        "log_odds",
    ]
    assert main(["audit", str(path), *options, "--report", str(page)]) == 0
    expected = lf.audit(X, "score", similarity=lf.Similarity(strictness=5, output="log_odds"))
    text = capsys.readouterr().out
    assert f"In {expected.n_violations:,} of" in text
    assert "log-odds" in text
    assert "compared by their odds" in page.read_text(encoding="utf-8")
    assert "at strictness 5" in page.read_text(encoding="utf-8")
