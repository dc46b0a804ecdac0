import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association
from sklearn.linear_model import LogisticRegression

import lambdafair as lf
from lambdafair._report.proxies import compute_cramers_v
from lambdafair._utils.formatting import format_percent

LOANS = lf.datasets.make_loans(1500)
X = LOANS.X[["income", "credit_score", "purpose", "district", "sex", "ethnicity"]]
SCORES = np.random.default_rng(0).random(len(X))


class ParsedPage(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.pieces = set(), [], []
        self.feed(report.html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.pieces.append(" " if tag in ("td", "th") else "")

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture(scope="module")
def tree():
    similarity = lf.Similarity(scales={"income": 100_000, "credit_score": 400})
    model = lf.FairTreeClassifier(protected=LOANS.protected, similarity=similarity, max_depth=3)
    return model.fit(X, LOANS.y)


@pytest.fixture(scope="module")
def report(tree):
    return lf.report(X, tree, pos_label=1, y_true=LOANS.y, min_fairness=0.99)


def test_report_tree_shows_metrics_distance_and_rules(report, tree):
    text = ParsedPage(report).text
    assert f"{format_percent(tree.fairness_)} of similar pairs of people are treated alike" in text
    assert f"{tree.n_similar_pairs_:,} similar pairs. In {tree.n_violations_:,} of the" in text
    assert "The required 99% is not met" in text
    assert "income a difference of 1,000 allows 0.01, and 100,000 allows any gap chosen" in text
    assert " ".join(tree.rules().split()) in text
    assert "is certified" not in text
    assert "The certificate" not in text


def test_report_group_rates_match_model_decisions(report, tree):
    rates = pd.Series(tree.predict(X)).groupby(X["sex"].astype(str)).mean()
    assert report.groups["sex"]["selection_rate"].to_dict() == pytest.approx(rates.to_dict())
    assert f"female {(X['sex'] == 'female').sum()} {rates['female']:.1%}" in ParsedPage(report).text


def test_report_synthetic_proxy_is_detected(report):
    strong = report.proxies[report.proxies["association"] >= 0.3]
    assert strong[["input", "protected"]].to_numpy().tolist() == [["district", "ethnicity"]]
    fraction = (X["ethnicity"][X["district"] == "south"] == "minority").mean()
    assert f"south, {fraction:.0%} are minority" in strong["example"].item()
    assert "district says much about ethnicity" in ParsedPage(report).text


def test_cramers_v_is_bias_corrected():
    counts = np.array([[5000, 1000, 700], [2000, 4000, 900]])
    assert compute_cramers_v(counts) == pytest.approx(association(counts), abs=1e-3)
    noise = np.random.default_rng(0).poisson(3, (200, 2)) + np.array([[1, 0], [0, 1]] * 100)
    assert compute_cramers_v(noise) < 0.2 < association(noise)


def test_report_html_is_self_contained_and_deterministic(report, tree, tmp_path):
    sources = [value for name, value in ParsedPage(report).attributes if name in ("src", "href")]
    assert len(sources) == 5
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    lf.report(X, tree, pos_label=1, y_true=LOANS.y, min_fairness=0.99).save(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text(encoding="utf-8") == report.html


@pytest.mark.parametrize("show_rows", [False, True])
def test_report_show_rows_shows_features_without_identifiers(show_rows):
    row_count = X.assign(income=X["income"] + 0.125, name=[f"person{n}" for n in range(len(X))])
    similarity = lf.Similarity(weights={"name": 0})
    report = lf.report(row_count, SCORES, LOANS.protected, similarity, show_rows=show_rows)
    assert (
        str(row_count["income"][report.audit.worst_pairs["row_a"][0]]) in report.html
    ) == show_rows
    assert not re.search(r"person\d", report.html)


def test_report_user_text_is_escaped():
    odd = '<script a="1">&{{7*7}}$\\x$\x00日本'
    table = pd.DataFrame({odd: [odd, "b"] * 60, f"{odd}2": [odd, odd, "c"] * 40})
    model = lf.FairTreeClassifier(protected=f"{odd}2").fit(table, [odd, "!"] * 60)
    page = ParsedPage(lf.report(table, model, title=odd, pos_label=odd, show_rows=True))
    assert "script" not in page.tags
    assert odd.replace("\x00", "\\x00") in page.text
    for name, value in page.attributes:
        if name == "src":
            svg = ElementTree.fromstring(base64.b64decode(value.partition(",")[2]))
            assert not any(element.tag.endswith("script") for element in svg.iter())


def test_report_no_similar_pairs_does_not_pass(crime):
    scores = np.linspace(0, 1, 200)
    with pytest.warns(lf.exceptions.FewSimilarPairsWarning):
        report = lf.report(crime.X[:200], scores, crime.protected, min_fairness=0, pos_label=0)
    text = ParsedPage(report).text
    assert "Fairness cannot be measured" in text
    assert "not shown to be met" in text
    assert "100.00%" not in text
    assert len(report.groups["racepctblack"]) == 4


def test_report_constant_scores_are_noted():
    assert "Everybody has the same score" in lf.report(X, np.full(len(X), 0.7)).html


def test_report_other_distance_omits_certificate():
    model = lf.CertifiedForestClassifier(3, protected=LOANS.protected).fit(X, LOANS.y)
    assert "is certified" in lf.report(X, model).html
    assert "is certified" not in lf.report(X, model, similarity=lf.Similarity("range")).html
    assert "is certified" not in lf.report(X, model, protected="district").html


def test_report_any_model_and_class_count_is_accepted():
    numbers, y = X[["income", "credit_score"]] / 1e4, LOANS.X["purpose"]
    model = LogisticRegression().fit(numbers, y)
    report = lf.report(numbers.assign(sex=X["sex"]), model, "sex", pos_label="consolidation")
    assert (
        report.groups["sex"]["selected"].sum() == (model.predict(numbers) == "consolidation").sum()
    )


def test_report_ambiguous_cutoff_raises():
    def fit(bad):
        model = lf.CertifiedTreeClassifier(protected=LOANS.protected)
        return model.fit(X, LOANS.y.map({1: "repaid", 0: bad}))

    settings = {"pos_label": "repaid", "cutoff": 0.8}
    report, model = lf.report(X, fit("default"), **settings), fit("written off")
    assert "The decision is repaid where its probability is 0.8 or more" in ParsedPage(report).text
    with pytest.raises(ValueError, match="probability of 'repaid' or of 'written off'"):
        lf.report(X, model, **settings)
    named = lf.report(X, model, pos_label="repaid", cutoff={"repaid": 0.8})
    pd.testing.assert_frame_equal(named.groups["sex"], report.groups["sex"])
    by_score = lf.report(X, model.predict_proba(X)[:, 0], LOANS.protected, pos_label=1, cutoff=0.8)
    pd.testing.assert_frame_equal(by_score.groups["sex"], report.groups["sex"])


def test_report_pos_outcome_accepts_other_labels(report, tree):
    y_true = LOANS.y.map({1: "repaid", 0: "default"})
    y_pred = np.where(tree.predict(X) == 1, "approve", "decline")
    for decisions in [{"pos_label": 1}, {"pos_label": "approve", "y_pred": y_pred}]:
        named = lf.report(X, tree, y_true=y_true, pos_outcome="repaid", **decisions)
        pd.testing.assert_frame_equal(named.groups["sex"], report.groups["sex"])
    with pytest.raises(ValueError, match="'paid' is not among the labels of y_true"):
        lf.report(X, tree, pos_label=1, y_true=y_true, pos_outcome="paid")


def test_report_proxy_outside_distance_is_detected(tree):
    similarity = lf.Similarity(weights={"district": 0, "applied": 0})
    table = X.assign(applied=pd.Timestamp("2020-01-01"))
    for scores in [tree, SCORES]:
        text = ParsedPage(lf.report(table, scores, LOANS.protected, similarity)).text
        assert "Left out, and so allowing no gap: district" in text
        assert "district says much about ethnicity" in text
    assert "neither plain numbers nor labels: applied." in text
    without_protected = lf.FairTreeClassifier(protected=LOANS.protected, similarity=similarity)
    assert "district" not in lf.report(table, without_protected.fit(table, LOANS.y)).html


def test_report_low_coverage_does_not_pass():
    table = pd.DataFrame({"town": np.r_[np.arange(4000), np.arange(150)].astype(str)})
    settings = {"similarity": lf.Similarity(categorical="town"), "min_fairness": 0.5}
    with pytest.warns(lf.exceptions.FewSimilarPairsWarning, match="150 pairs among 4,150 people"):
        report = lf.report(table, np.full(len(table), 0.5), **settings)
    assert "not shown to be met" in report.html


def test_report_pass_with_interval_below_minimum_is_noted(tree):
    scores = tree.predict_proba(X)
    report = lf.report(X, scores, LOANS.protected, tree.similarity_, min_fairness=0.99)
    low = report.audit.interval()[0]
    assert low < 0.99
    assert f"could be as low as {format_percent(low)}" in ParsedPage(report).text
    loose = lf.report(
        X,
        X["credit_score"] / 1000,
        LOANS.protected,
        lf.Similarity("range", {"credit_score": 200}),
        min_fairness=0.1,
    )
    assert "10% is met" in loose.html
    assert "could be as low" not in loose.html


def test_report_isolated_rows_are_counted():
    table = pd.DataFrame({"age": [30] * 20 + [50, 70, 90]})
    report = lf.report(table, np.full(23, 0.5), similarity=lf.Similarity(scales={"age": 5}))
    assert "190 similar pairs; 3 are similar to nobody" in ParsedPage(report).text


def test_report_permuted_outcome_index_raises():
    with pytest.raises(ValueError, match="same index in different orders"):
        lf.report(X, SCORES, "sex", pos_label=1, y_true=LOANS.y[::-1])


def test_format_percent_never_rounds_up():
    probabilities = [1, 1 - 1e-14, 0.98999, 0.29, float("nan")]
    assert list(map(format_percent, probabilities)) == [
        "100.00%",
        "99.99%",
        "98.99%",
        "29.00%",
        "undefined",
    ]
