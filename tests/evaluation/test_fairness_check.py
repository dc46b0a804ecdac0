import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import lambdafair as lf
from lambdafair._cli import main
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")


def make_random_case(seed):
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, int(rng.integers(20, 400)))
    scales = {name: scale * rng.choice([0.02, 1, 1]) for name, scale in scales.items()}
    X = X.iloc[np.where(rng.random(len(X)) < rng.choice([0, 0, 0.6]), 0, range(len(X)))]
    X = X.reset_index(drop=True)
    group = rng.choice(np.array(["f", "m", "x", None]), len(X), p=[0.4, 0.4, 0.1, 0.1])
    if seed % 4 == 0:
        group = np.where(X["a"].isna(), "f", "m")
    signal = 0.5 + 0.3 * np.sin(X["a"].fillna(0).to_numpy() / scales["a"])
    noise = rng.choice([0, 0.02, 0.2]) * (rng.random(len(X)) < rng.choice([0.02, 0.3]))
    similarity = lf.Similarity(scales=scales, weights=weights)
    return X.assign(group=group), signal + noise, similarity, rng.choice([0.8, 0.97, 0.999])


def compute_expected(X, scores, similarity, min_fairness):
    """The status and the counts behind it, from full matrices of pairs."""
    row_count, max_size = len(X), max(1, len(X) // 100)
    distance = oracles.compute_pairwise_distances(X, similarity.scales, similarity.weights)
    is_other = ~np.eye(row_count, dtype=bool)
    similar = (distance < 1 - oracles.TOLERANCE) & is_other
    violating = similar & (oracles.compute_score_distances(scores) > distance + oracles.TOLERANCE)
    pair_count, violation_count = oracles.count_pairs(distance, scores)
    shuffled = scores[np.random.default_rng(0).permutation(row_count)]
    shuffled_count = oracles.count_pairs(distance, shuffled)[1]
    compared = violation_count, shuffled_count
    if violation_count == 0 and shuffled_count < 10 and np.ptp(scores) > 0:
        stretched = [(values - scores.min()) / np.ptp(scores) for values in (scores, shuffled)]
        compared = [oracles.count_pairs(distance, values)[1] for values in stretched]

    codes = pd.factorize(X["group"])[0]
    known = (codes[:, None] >= 0) & (codes >= 0) & is_other
    crossing = codes[:, None] != codes
    expected_fraction = Fraction(int((known & crossing).sum()), int(known.sum()))
    cross = (similar & known).sum() // 2, (similar & known & crossing).sum() // 2, expected_fraction

    identical = distance == 0
    same_score = identical & (oracles.compute_score_distances(scores) == 0)
    is_covered = (identical & (similar & ~(same_score & ~crossing)).any(axis=1)).any(axis=1)
    sizes = identical.sum(axis=1)
    dense_coverage = np.average(is_covered, weights=np.minimum(sizes, max_size) / sizes)
    dense_pair_count = (same_score & is_other)[same_score.sum(axis=1) > max_size].sum() // 2

    def is_met(violations, pairs):
        return violations <= (1 - Fraction(str(min_fairness))) * int(pairs)

    coverage = similar.any(axis=1).mean()
    is_inconclusive = (
        pair_count < max(100, row_count / 20)
        or min(coverage, round(dense_coverage, 9)) < 0.5
        or (
            2 * dense_pair_count > pair_count
            and not is_met(violation_count, pair_count - dense_pair_count)
        )
        or (is_met(shuffled_count, pair_count) and compared[0] > compared[1] / 10)
        or cross[1] / max(cross[0], 1) < expected_fraction / 10
    )
    status = "inconclusive" if is_inconclusive else "pass"
    status = status if is_met(violation_count, pair_count) else "fail"
    return status, coverage, violating.any(axis=1).mean(), cross, (dense_coverage, dense_pair_count)


def assert_matches_oracle(audit, X, scores, similarity, min_fairness):
    status, coverage, rate, cross, dense_regions = compute_expected(
        X, scores, similarity, min_fairness
    )
    assert (audit.coverage, audit.violation_rate) == (coverage, rate)
    assert audit._cross_group_counts["group"] == cross
    assert tuple(audit._dense_region_counts) == pytest.approx(dense_regions)
    check = audit.check_fairness(min_fairness)
    assert (check.status, bool(check), not check.reasons) == (status, *[status == "pass"] * 2)
    return status


def test_check_fairness_random_tables_match_oracle():
    statuses = set()
    for seed in range(80):
        X, scores, similarity, _ = case = make_random_case(seed)
        statuses.add(assert_matches_oracle(lf.audit(X, scores, "group", similarity), *case))
    assert statuses == {"pass", "fail", "inconclusive"}


@pytest.mark.parametrize("seed", range(4))
def test_check_fairness_dask_table_matches_oracle(seed):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    X, scores, similarity, _ = case = make_random_case(seed)
    table = dask_dataframe.from_pandas(X.assign(score=scores), npartitions=3)
    assert_matches_oracle(lf.audit(table, "score", "group", similarity), *case)


def make_dense_table(row_count=1000):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=row_count), "sex": rng.choice([*"fm"], row_count)})


def make_sparse_table(row_count=1000):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.integers(0, 100, (row_count, 20))).add_prefix("x"), rng.random(
        row_count
    )


def assert_inconclusive(audit, min_fairness, expected_text):
    assert audit.fairness >= min_fairness
    check = audit.check_fairness(min_fairness)
    assert check.status == "inconclusive"
    assert expected_text in " ".join(check.reasons)


def test_check_fairness_score_from_protected_alone_is_inconclusive():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3))).add_prefix("x").assign(old=rng.random(2000) < 0.5)
    assert_inconclusive(lf.audit(X, np.where(X.old, 0.03, 0.12), "old"), 0.99, "Shuffled scores")


@pytest.mark.parametrize(("size", "text"), [(60, "only 6.0% of"), (900, "supply the coverage")])
def test_check_fairness_dense_region_in_sparse_table_is_inconclusive(size, text):
    X, scores = make_sparse_table()
    X.iloc[:size], scores[:size] = 50, 0.5
    assert_inconclusive(lf.audit(X, scores), 0.99, text)


def test_check_fairness_duplicated_table_is_inconclusive():
    X, scores = make_sparse_table()
    assert_inconclusive(lf.audit(pd.concat([X, X]), np.tile(scores, 2)), 0.99, "Identical rows")


def test_check_fairness_dense_region_dilutes_violations_is_inconclusive():
    X = make_dense_table()
    scores = np.where(X.sex == "f", 0.1, 0.9)
    X.loc[:699, "x"], scores[:700] = -9, 0.5
    audit = lf.audit(X, scores, "sex", lf.Similarity(scales={"x": 0.1}))
    assert_inconclusive(audit, 0.99, "fairness over the other pairs")


def test_check_fairness_categorical_features_only_passes():
    X = make_dense_table().assign(x=lambda table: np.digitize(table.x, [-1, 0, 1]))
    scores = np.array([0.3, 0.9, 0.1, 0.6])[X.x]
    assert lf.audit(X, scores, "sex", lf.Similarity(categorical="x")).check_fairness(1)


def test_check_fairness_two_features_separate_groups_is_inconclusive():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 2, (2, 1000))
    X = make_dense_table().assign(first=first, second=second, sex=first ^ second)
    assert_inconclusive(lf.audit(X, 0.1 + 0.8 * X.sex, "sex"), 0.99, "groups of 'sex'")


def test_check_fairness_certified_model_is_exempt_under_own_policy_only():
    X, scores = make_sparse_table(300)
    y = X.x0 + 50 * scores > 75
    model = lf.CertifiedTreeClassifier().fit(X, y)
    check = lf.audit(X, model).check_fairness(1)
    assert check.status == "pass"
    assert "proof" in check.reasons[0]
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y)
    for audit in [
        lf.audit(X, model, similarity=lf.Similarity("range")),
        lf.audit(X, model.predict_proba(X), similarity=model.similarity_),
        lf.audit(X, calibrated),
    ]:
        assert audit.check_fairness(1).status == "inconclusive"


def test_audit_without_check_searches_pairs_once(monkeypatch):
    monkeypatch.delattr("lambdafair._core.count_per_person")
    X = make_dense_table()
    assert lf.audit(X, np.full(len(X), 0.5), "sex").fairness == 1


@pytest.mark.parametrize(
    ("score_distance", "min_fairness", "status"),
    [(0, 0.99, "pass"), (0.5, 0.99, "fail"), (0.1, 0.9, "inconclusive")],
)
def test_status_python_report_and_command_agree(
    tmp_path, capsys, score_distance, min_fairness, status
):
    X = make_dense_table()
    X["score"] = 0.2 + score_distance * (X.sex == "m")
    report = lf.report(X, "score", "sex", min_fairness=min_fairness)
    assert report.check.status == status
    assert report.html.index(f"{status.capitalize()}. The") < report.html.index("Coverage:")
    X.to_csv(tmp_path / "scores.csv", index=False)
    options = f"--score score --columns x --protected sex --min-fairness {min_fairness}".split()
    arguments = ["audit", str(tmp_path / "scores.csv"), *options]
    assert main(arguments) == (status != "pass")
    for text in (capsys.readouterr().out, repr(report.check)):
        assert text.startswith(f"Status: {status}")
        assert text.index("Coverage:") < text.index("among 1,000 people")
    assert main([*arguments, "--json"]) == (status != "pass")
    metric_values = json.loads(capsys.readouterr().out)
    assert (metric_values["status"], metric_values["reasons"]) == (status, report.check.reasons)


@pytest.mark.parametrize("seed", range(10))
def test_check_fairness_narrow_scores_pass_only_if_they_follow_the_features(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(2000, 4))).add_prefix("x")
    X["band"] = rng.choice(["young", "old"], len(X))
    similarity = lf.Similarity(scales=dict.fromkeys(X.columns[:4], 1))

    def get_status(scores):
        return lf.audit(X, scores, "band", similarity).check_fairness(0.99).status

    assert get_status(np.where(X["band"] == "young", 0.12, 0.03)) == "inconclusive"
    assert get_status(0.1 / (1 + np.exp(X["x0"] - X["x1"]))) == "pass"
    assert get_status(np.full(len(X), 0.05)) == "pass"


def test_check_fairness_pass_names_disclosable_group_below_minimum():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(size=3000), "race": rng.choice(["a", "b"], 3000)})
    X.loc[:14, "race"], X.loc[15:17, "race"] = "small", "tiny"
    scores = (0.5 + 0.3 * np.sin(X["income"])) * X["race"].isin(["a", "b"])
    similarity = lf.Similarity(scales={"income": 1})
    report = lf.report(X, scores, "race", similarity, min_fairness=0.98)
    assert report.check.status == "pass"
    assert report.check.reasons == []
    for text in (repr(report.check), report.html):
        assert "below the minimum: small in" in text
        assert "tiny" not in text
    assert "these groups" not in repr(report.audit.check_fairness(0.2))
