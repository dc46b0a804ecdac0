import hashlib
import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from lambdafair._cli import main
from lambdafair._report.performance import ALL_ROWS, _compute_curve

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(0, 10, 1200), "sex": RNG.choice([*"fm"], 1200)})
Y = (RNG.random(len(X)) < np.where(X["x"] > 5, 0.3, 0.03)).astype(int)
SIMILARITY = lf.Similarity(scales={"x": 2})


@pytest.fixture(scope="module")
def scorecard():
    model = lf.CertifiedScorecardClassifier("sex", SIMILARITY, pos_label=0, cutoff=0.15)
    return model.fit(X, Y)


def run_audit(tmp_path, capsys, table, options):
    table.to_csv(tmp_path / "rows.csv", index=False)
    arguments = [str(tmp_path / "rows.csv"), "--report", str(tmp_path / "page.html"), "--json"]
    exit_code = main(["audit", *arguments, *options])
    return exit_code, json.loads(capsys.readouterr().out), (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("margin", "status"), [(0.001, "fail"), (0, "pass")])
def test_verdict_probe_rate_at_limit_agrees_in_page_object_and_command(
    tmp_path, capsys, margin, status
):
    y = (X["x"] > 5).astype(int)
    model = lf.FairTreeClassifier(0, protected="sex", similarity=lf.Similarity(scales={"x": 0.5}))
    model.fit(X, y).save(tmp_path / "model.json")
    probe = lf.probe(model, X)
    minimum = 1 - probe.violation_rate + margin
    assert lf.audit(X, model).check_fairness(minimum).status == "pass"

    report = lf.report(X, model, min_fairness=minimum)
    options = ["--model", str(tmp_path / "model.json"), "--min-fairness", str(minimum)]
    exit_code, output, page = run_audit(tmp_path, capsys, X, options)
    assert (report.check.status, output["status"], exit_code) == (status, status, status != "pass")
    assert output["reasons"] == report.check.reasons
    assert report.probe.n_violations == output["probe"]["n_violations"] == probe.n_violations > 0
    checksum = json.loads((tmp_path / "model.json").read_text())["checksum"]
    for text in (page, report.html):
        assert text.index(f"{status.capitalize()}. The") < text.index("Main findings")
        assert checksum in text
        assert "lower bound" not in text


def test_verdict_no_violating_pair_and_cliff_between_rows_fails(tmp_path, capsys):
    # No row lies between 4 and 6, where the score jumps.
    table = X[(X["x"] - 5).abs() > 1]
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(table[["x"]], table["x"] > 5)
    report = lf.report(table, model, "sex", SIMILARITY, min_fairness=0.99)
    assert report.audit.check_fairness(0.99).status == "pass"
    assert report.check.status == "fail"
    model.booster_.save_model(tmp_path / "model.txt")
    options = f"--model {tmp_path / 'model.txt'} --protected sex --scales x=2 --min-fairness 0.99"
    options += " --favourable 0 --cutoff 0.1 --target y"
    exit_code, output, page = run_audit(
        tmp_path, capsys, X.assign(y=Y).loc[table.index], options.split()
    )
    assert (exit_code, output["reasons"]) == (1, report.check.reasons)
    for text in (page, report.html):
        assert hashlib.sha256((tmp_path / "model.txt").read_bytes()).hexdigest() in text


def test_report_sampled_probe_is_labelled_as_lower_bound():
    model = LogisticRegression().fit(X[["x"]], X["x"] > 5)
    report = lf.report(X, model, "sex", SIMILARITY, min_fairness=0.999)
    assert not report.probe.is_exact
    assert report.check.reasons[0].startswith("At least ")
    assert "These figures are lower bounds" in report.html


def test_verdict_probe_error_is_inconclusive():
    class NoisyModel:
        def predict_proba(self, table):
            return table["x"].to_numpy() / 10 * 0.99 + RNG.random(len(table)) * 1e-6

    similarity = lf.Similarity(scales={"x": 8})
    report = lf.report(X, NoisyModel(), "sex", similarity, min_fairness=0.99)
    assert report.audit.check_fairness(0.99).status == "pass"
    assert (report.check.status, report.probe) == ("inconclusive", None)
    assert "could not be probed: the model gave different scores" in report.html


def test_performance_by_group_matches_brute_force(scorecard):
    table = X.assign(sex=X["sex"].mask(X.index < 9, "harbourmaster"))
    report = lf.report(table, scorecard, y_true=Y)
    scores = scorecard.predict_proba(X)[:, 1]
    assert report.performance.attrs["outcome"] == "unfavourable"
    for key, rows in [(("", ALL_ROWS), X.index >= 0), (("sex", "f"), table["sex"] == "f")]:
        signs = np.sign(scores[rows & (Y == 1), None] - scores[rows & (Y == 0)])
        expected = [rows.sum(), (signs.mean() + 1) / 2, scores[rows].mean(), Y[rows].mean()]
        assert report.performance.loc[key].iloc[:4].tolist() == pytest.approx(expected)
    assert report.performance.loc["sex", "harbourmaster"].dropna().to_dict() == {"count": 9}
    assert "harbourmaster" not in report.html


def test_performance_reversed_scores_and_labels_give_same_table(scorecard):
    scores, settings = scorecard.predict_proba(X), ("sex", SIMILARITY)
    expected = lf.report(X, scores[:, 1], *settings, pos_label=0, y_true=Y).performance
    labels = np.where(Y, "bad", "good")
    report = lf.report(X, scores[:, 0], *settings, pos_label=1, y_true=labels, pos_outcome="good")
    pd.testing.assert_frame_equal(report.performance, expected, atol=2e-3)


def test_calibration_curve_tied_scores_keeps_minimum_bin_size():
    scores = np.repeat([0.01, 0.02, 0.03, 0.5], [3, 597, 395, 5])
    predicted, observed, sizes = _compute_curve(scores, scores > 0.025)
    assert (sizes.tolist(), observed.tolist()) == ([600, 400], [0, 1])
    assert predicted == pytest.approx([scores[:600].mean(), scores[600:].mean()])


def test_report_certified_model_shows_certificate_date_and_version(scorecard):
    report = lf.report(X, scorecard, min_fairness=1)
    assert report.check.status == "pass"
    assert f"<td>{scorecard.certificate_['proven_change']['x']:.3g}</td>" in report.html
    assert f"{datetime.now(UTC):%Y-%m-%d} (UTC) by lambdafair {lf.__version__}" in report.html
    assert " points" not in report.html
    assert "does not cover" in lf.report(X, scorecard, similarity=lf.Similarity("range")).html


def test_report_second_model_has_own_figures_and_leaves_verdict(scorecard):
    tree = DecisionTreeClassifier(max_depth=1).fit(X[["x"]], Y)
    settings = {"min_fairness": 0.99, "pos_label": 0, "cutoff": 0.15, "y_true": Y}
    alone = lf.report(X, tree, "sex", SIMILARITY, **settings)
    report = lf.report(X, scorecard, compare_with=tree, **settings)
    assert report.check.status == "pass"
    assert "<td>verdict</td><td>pass</td><td>fail</td>" in report.html
    first, second = (result.performance["auc"].iloc[0] for result in (report, alone))
    assert f"<td>AUC</td><td>{first:.3f}</td><td>{second:.3f}</td>" in report.html
    decisions = scorecard.predict(X)
    given = lf.report(X, scorecard, compare_with=tree, y_pred=decisions, y_true=Y)
    assert "<td>as given</td><td>-</td>" in given.html


def test_report_second_scores_use_classes_and_cutoff_of_model():
    model = lf.CertifiedScorecardClassifier("sex", pos_label="good", cutoff={"bad": 0.15})
    model.fit(X, np.where(Y, "bad", "good"))
    report = lf.report(X, model, compare_with=model.predict_proba(X)[:, 1])
    rate = f"<td>{np.mean(model.predict(X) == 'good'):.2%}</td>"
    assert f"favourable decision</td>{rate}{rate}" in report.html


def test_report_second_score_column_is_outside_distance(tmp_path, capsys):
    table = X.assign(new=X["x"] / 20, old=RNG.random(len(X)))
    report = lf.report(table, "new", "sex", compare_with="old")
    assert list(report.audit.similarity.columns) == ["x"]
    options = "--score new --compare-score old --columns x --protected sex"
    assert run_audit(tmp_path, capsys, table, options.split())[2] == report.html


def test_report_group_probabilities_match_group_table(tmp_path, capsys):
    share = RNG.beta(0.3, 0.3, len(X))
    probabilities = pd.DataFrame({"a": share, "b": 1 - share})
    table = X[["x"]].assign(score=X["x"] / 10)
    report = lf.report(table, "score", pos_label=1, y_true=Y, group_probabilities=probabilities)
    expected = lf.metrics.group_table(
        (X["x"] >= 5).astype(int), group_probabilities=probabilities, pos_label=1, y_true=Y
    )
    pd.testing.assert_frame_equal(report.groups["group"], expected)
    assert "Estimated by regression on group probabilities" in report.html
    options = "--score score --columns x --favourable 1 --group-probabilities a,b"
    _, output, _ = run_audit(tmp_path, capsys, table.join(probabilities), options.split())
    lows = [row["impact_ratio_low"] for row in output["groups"]["group"]]
    assert lows == pytest.approx(expected["impact_ratio_low"].tolist())


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.PRuleNotMetWarning")
def test_report_min_p_rule_shows_neighbouring_p_rules():
    settings = {"min_p_rule": 0.8, "pos_label": 0, "selection_rate": 0.7}
    model = lf.CertifiedScorecardClassifier("sex", SIMILARITY, **settings).fit(X, Y)
    ratios = np.floor(model.p_rule_table_.loc["sex"] * 1000 + 1e-9) / 1000
    assert "".join(f"<td>{ratio:.1%}</td>" for ratio in ratios) in lf.report(X, model).html


def test_plot_pairs_narrow_scores_shortens_axes_and_keeps_violations():
    audit = lf.audit(X, np.where(X["x"] > 5, 0.06, 0.02), "sex", SIMILARITY)
    ax = lf.plots.pairs(audit)
    assert 0.04 < ax.get_ylim()[1] == ax.get_xlim()[1] <= 0.05
    top_row = ax.images[0].get_array()[40]
    assert (top_row[:, 0] > top_row[:, 2])[top_row[:, 3] > 0].any()
