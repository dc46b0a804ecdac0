import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import lambdafair as lf
from lambdafair._cli import main
from lambdafair.exceptions import OneDecisionWarning, SmallGroupWarning, UnknownGroupWarning
from lambdafair.metrics import group_table, p_rule


def make_table(counts):
    """`counts` maps each group to its selected count and its row count."""
    rows = [
        (group, int(index < selected_count))
        for group, (selected_count, row_count) in counts.items()
        for index in range(row_count)
    ]
    table = pd.DataFrame(rows, columns=["group", "decision"])
    x = np.random.default_rng(0).normal(size=len(table))
    return table.assign(x=x, score=0.3 + 0.4 * table.decision)


def compute(function, table, **options):
    return function(table.decision, sensitive_features=table.group, pos_label=1, **options)


def build_report(table, **options):
    return lf.report(table.drop(columns="decision"), "score", "group", pos_label=1, **options)


@pytest.fixture
def run_audit(tmp_path, capsys):
    def run_command(table, options=""):
        table.to_csv(tmp_path / "scores.csv", index=False)
        options = f"--score score --columns x --protected group --favourable 1 {options}"
        assert main(["audit", str(tmp_path / "scores.csv"), *options.split()]) == 0
        return capsys.readouterr().out

    return run_command


MIXED = make_table({"a": (100, 200), "b": (90, 200), "small": (20, 20), "harbourmaster": (0, 6)})


def test_group_table_small_group_is_not_default_reference():
    table = compute(group_table, MIXED)
    assert table.attrs["reference"] == "a"
    assert table.impact_ratio.to_dict() == {"a": 1, "b": 0.9, "harbourmaster": 0, "small": 2}
    assert table.impact_ratio.between(table.impact_ratio_low, table.impact_ratio_high).all()
    assert compute(group_table, MIXED, min_group_size=500).impact_ratio.isna().all()


def test_p_rule_small_group_sets_ratio_warns():
    with pytest.warns(SmallGroupWarning, match=r"'harbourmaster' \(6 rows\).* it is 0\.9\."):
        assert compute(p_rule, MIXED) == 0
    assert compute(p_rule, make_table({"a": (50, 100), "b": (40, 100), "c": (9, 20)})) == 0.8


@pytest.mark.parametrize(
    "label",
    [
        "Unknown",
        "Other/Unknown",
        "Sex Not Available",
        "Race Not Available",
        "Free Form Text Only",
        "Information not provided by applicant in mail, Internet, or telephone application",
        "Not applicable",
        "Prefer not to say",
        "I don't wish to answer",
        "DECLINED_TO_STATE",
        "N/A",
        "?",
    ],
)
def test_group_table_non_response_is_unknown(label):
    table = make_table({"f": (40, 100), "m": (45, 100), label: (90, 100)})
    groups = compute(group_table, table)
    assert groups["count"].to_dict() == {"f": 100, "m": 100, "(unknown)": 100}
    assert repr(label) in groups.note["(unknown)"]
    with pytest.warns(UnknownGroupWarning, match="100 of 300"):
        assert compute(p_rule, table) == pytest.approx(8 / 9)


def test_group_table_valid_responses_stay_groups():
    labels = ["None", "Other", "Not Hispanic or Latino", "Joint", "Asian, unspecified", "<25", "No"]
    table = make_table(dict.fromkeys(labels, (1, 2)))
    assert set(compute(group_table, table).index) == set(labels)


def test_group_table_nan_in_string_array_is_unknown():
    table = group_table(
        [0, 1] * 3, sensitive_features=np.array([*"aabb", np.nan, np.nan]), pos_label=1
    )
    assert table["count"].to_dict() == {"a": 2, "b": 2, "(unknown)": 2}


def test_report_declared_missing_value_is_unknown():
    table = make_table({1: (40, 100), 2: (45, 100), 9: (90, 100)})
    report = build_report(table, similarity=lf.Similarity(missing_values={"group": [9]}))
    assert report.groups["group"]["count"].to_dict() == {"1": 100, "2": 100, "(unknown)": 100}


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_groups_ordered_category_keeps_order(library):
    order = ["<25", "25-34", "100+"]
    table = make_table(dict.fromkeys(sorted(order), (20, 40))).drop(columns="decision")
    table["group"] = pd.Categorical(table.group, ["unused", *order], ordered=True)
    if library == "polars":
        table = pl.from_pandas(table.astype({"group": str})).cast({"group": pl.Enum(order)})
    elif library == "pyarrow":
        table = pa.table(table)
    groups = group_table([0, 1] * 60, sensitive_features=table["group"], pos_label=1)
    assert list(groups.index) == order
    assert list(lf.audit(table, "score", "group").per_group.loc["group"].index) == order


def test_report_tiny_group_has_no_name_and_no_rates(run_audit):
    report = build_report(MIXED)
    assert "at 90.0% of the rate of the most favoured" in report.html
    for text in (report.html, run_audit(MIXED)):
        assert "harbourmaster" not in text
        assert "1 group of under 10 people" in text
    metric_values = json.loads(run_audit(MIXED, "--json --details"))
    for rows, allowed in [
        (metric_values["groups"]["group"], {"group", "count", "small", "note"}),
        (metric_values["per_group"], {"column", "group", "n_people"}),
    ]:
        (row,) = (row for row in rows if row["group"] == "harbourmaster")
        assert {name for name, value in row.items() if value is not None} == allowed


def test_report_only_tiny_groups_has_no_rates():
    report = build_report(make_table({f"g{index}": (2, 5) for index in range(30)}))
    assert report.groups["group"].selection_rate.isna().all()
    assert "30 groups of under 10 people" in report.html


def test_reference_chosen_is_named(run_audit):
    for reference in ["B", {"group": "b"}]:
        report = build_report(MIXED, reference=reference)
        assert report.groups["group"].impact_ratio["a"] == pytest.approx(10 / 9)
        assert "at 90.0% of the rate" in report.html
    assert "impact ratios is 'a'" in run_audit(MIXED)
    assert "impact ratios is 'b'" in run_audit(MIXED, "--reference b")
    assert json.loads(run_audit(MIXED, "--reference group=b --json"))["references"] == {
        "group": "b"
    }
    for reference in ["harbourmaster", "absent"]:
        with pytest.raises(ValueError, match="not among the known groups"):
            build_report(MIXED, reference=reference)


def test_reference_per_feature_sets_joint_reference():
    table = MIXED.drop(columns="decision").assign(sex=np.resize([*"fm"], len(MIXED)))
    report = lf.report(table, "score", ["group", "sex"], pos_label=1, reference=["b", "sex=m"])
    assert [groups.attrs["reference"] for groups in report.groups.values()] == ["b", "m", "b, m"]


@pytest.mark.parametrize("score", [0.1, 0.9])
def test_report_one_decision_asks_for_cutoff(run_audit, score):
    table = MIXED.assign(score=score)
    report = build_report(table)
    assert report.groups["group"].impact_ratio.isna().all()
    assert "with the cutoff" in report.html
    assert "of the rate of" not in report.html
    assert "--cutoff" in run_audit(table)
    assert "--cutoff" in json.loads(run_audit(table, "--json"))["warnings"][0]


def test_p_rule_all_rows_selected_warns():
    with pytest.warns(OneDecisionWarning, match="cutoff"):
        compute(p_rule, MIXED.assign(decision=1))


def test_report_threshold_wrapper_uses_its_decisions():
    X, y = MIXED[["x"]], MIXED.x + MIXED.decision > 0.5
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(X, y)
    for cutoff, expected in [(None, model.predict(X)), (0.3, model.predict_proba(X)[:, 1] >= 0.3)]:
        report = lf.report(MIXED[["x", "group"]], model, "group", pos_label=True, cutoff=cutoff)
        assert report.groups["group"].selected["a"] == expected[MIXED.group == "a"].sum()
        assert report.audit.same_decision(cutoff) == lf.audit(X, expected).fairness


def test_probabilities_nan_rows_are_unknown():
    table = make_table({"a": (50, 100), "b": (40, 100), None: (30, 30)})
    probabilities = pd.get_dummies(table.group, dtype=float).mask(table.group.isna(), axis=0)
    with pytest.warns(UnknownGroupWarning, match="30 of 230"):
        result = lf.imputation.p_rule_from_probabilities(table.decision, probabilities, pos_label=1)
    assert (result.p_rule, result.weighted_p_rule) == pytest.approx((0.8, 0.8))
    plan = compute(lf.imputation.which_to_check, table, n_checks=5, probabilities=probabilities)
    assert np.isfinite([plan.expected_bounds.low, plan.expected_bounds.high]).all()


def test_imputation_small_group_is_noted():
    table = make_table({"a": (50, 100), "b": (0, 6)})
    counts = compute(lf.imputation.Counts.from_decisions, table)
    for result in [
        lf.imputation.after_imputation(counts, total_error=0.1),
        lf.imputation.p_rule_from_probabilities(
            table.decision, pd.get_dummies(table.group), pos_label=1
        ),
    ]:
        assert "['b'] rest on under 30 people" in result.notes[-1]


def test_adversarial_non_response_and_declared_code_are_unknown():
    table = make_table({"f": (40, 100), "m": (45, 100), "Unknown": (9, 20), "9": (3, 10)})
    model = lf.AdversarialClassifier(None, protected="group", missing_values=["9"], n_rounds=1)
    with pytest.warns(lf.exceptions.FairnessWarning):
        model.fit(table[["x", "group"]], table.decision)
    assert model.n_unknown_ == {"group": 30}
