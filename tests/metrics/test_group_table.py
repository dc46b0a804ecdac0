import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import zero_one_loss

from lambdafair.metrics import group_table, p_rule
from lambdafair.metrics._intervals import (
    compute_highest_ratio_interval,
    compute_reference_ratio_interval,
)


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"race": rng.choice([*"abc"], 600), "sex": rng.choice([*"fm"], 600)})
    table["y"] = rng.integers(0, 2, 600)
    table["decision"] = (rng.random(600) < 0.2 + 0.4 * table.y + 0.2 * (table.sex == "m")) * 1
    table["weight"] = rng.random(600)
    return table


def compute_table(dataset, groups, **options):
    return group_table(
        dataset.decision, sensitive_features=groups, pos_label=1, y_true=dataset.y, **options
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_group_table_rates_equal_metric_frame(dataset, weighted):
    functions = {
        "selection_rate": fairlearn.selection_rate,
        "error_rate": zero_one_loss,
        "true_positive_rate": fairlearn.true_positive_rate,
        "false_negative_rate": fairlearn.false_negative_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
    }
    groups, weights = dataset[["race", "sex"]], dataset.weight if weighted else None
    expected = fairlearn.MetricFrame(
        metrics=functions | {"count": fairlearn.count},
        y_true=dataset.y,
        y_pred=dataset.decision,
        sensitive_features=groups,
        sample_params={name: {"sample_weight": weights} for name in functions},
    ).by_group
    table = compute_table(dataset, groups, sample_weight=weights)
    assert list(table.index) == [", ".join(labels) for labels in expected.index]
    np.testing.assert_allclose(table[expected.columns], expected, atol=1e-12)
    actual = p_rule(dataset.decision, sensitive_features=groups, pos_label=1, sample_weight=weights)
    assert table.impact_ratio.min() == pytest.approx(actual)


def test_group_table_two_columns_equal_joined_labels(dataset):
    groups = dataset[["race", "sex"]].mask(np.random.default_rng(1).random((600, 2)) < 0.1)
    joined = compute_table(dataset, groups.race + ", " + groups.sex)
    pd.testing.assert_frame_equal(compute_table(dataset, groups), joined)
    assert joined.loc["(unknown)", "count"] == groups.isna().any(axis=1).sum()
    assert joined["count"].sum() == 600


def test_group_table_rate_intervals_equal_scipy(dataset):
    for _, row in compute_table(dataset, dataset.race, confidence=0.9).iterrows():
        expected = binomtest(row["selected"], row["count"]).proportion_ci(0.9, method="wilson")
        assert (row.selection_rate_low, row.selection_rate_high) == pytest.approx(expected)


def test_group_table_is_invariant_to_weight_scale(dataset):
    pd.testing.assert_frame_equal(
        compute_table(dataset, dataset.race, sample_weight=np.full(600, 1e200)),
        compute_table(dataset, dataset.race),
    )


@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([0.3, 0.5], [200, 400]),
        ([0.05, 0.2, 0.22], [40, 60, 500]),
        ([0.4] * 12, [50] * 12),
    ],
)
def test_ratio_intervals_have_nominal_coverage(rates, sizes):
    rates, sizes = np.array(rates), np.array(sizes)
    samples = np.random.default_rng(0).binomial(sizes, rates, (1500, len(rates))) / sizes
    true_ratio = rates[0] / rates[-1]
    for interval, max_coverage in [
        (
            lambda sample: compute_reference_ratio_interval(sample, sizes, len(rates) - 1, 0.95),
            0.975,
        ),
        (
            lambda sample: compute_highest_ratio_interval(sample, sizes, 0.95),
            0.975 if len(rates) == 2 else 1,
        ),
    ]:
        low, high = np.array([interval(sample) for sample in samples])[:, :, 0].T
        assert 0.935 <= np.mean((low <= true_ratio) & (true_ratio <= high)) <= max_coverage


def test_highest_ratio_interval_controls_familywise_error():
    sizes = np.full(12, 50)
    samples = np.random.default_rng(0).binomial(sizes, 0.4, (1000, 12)) / sizes
    false_positives = [
        compute_highest_ratio_interval(sample, sizes, 0.95)[1].min() < 1 for sample in samples
    ]
    assert np.mean(false_positives) < 0.05


def test_group_table_explicit_reference_is_denominator(dataset):
    table = compute_table(dataset, dataset.sex, reference="F ")
    assert table.attrs == {"pos_label": 1, "reference": "f", "confidence": 0.95}
    assert table.impact_ratio["m"] == table.selection_rate["m"] / table.selection_rate["f"]
    assert 1 < table.impact_ratio_low["m"] < table.impact_ratio["m"] < table.impact_ratio_high["m"]
    with pytest.raises(ValueError, match="'x' is not among the groups"):
        compute_table(dataset, dataset.sex, reference="x")


def test_group_table_undefined_cells_do_not_affect_others():
    table = group_table(
        [0, 0, 0, 1, 1, 0, 1, 1, 0],
        y_true=[0, 0, 0, 1, 0, 1, 1, 1, 0],
        sensitive_features=[*"aaabbbc", None, None],
        pos_label=1,
        min_group_size=3,
    )
    assert table["count"].to_dict() == {"a": 3, "b": 3, "c": 1, "(unknown)": 2}
    assert list(table.small) == [False, False, True, True]
    np.testing.assert_allclose(table.selection_rate, [0, 2 / 3, np.nan, 0.5])
    np.testing.assert_allclose(table.impact_ratio, [0, 1, np.nan, np.nan])
    np.testing.assert_allclose(table.true_positive_rate, [np.nan, 0.5, np.nan, 1])
    assert list(table.note) == [
        "nobody whose y_true is favourable",
        "",
        "only one person",
        "group unknown, so not compared",
    ]


@pytest.mark.parametrize(
    ("decisions", "groups", "note"),
    [
        ([0, 0, 0, 0], [*"aabb"], "nobody was selected"),
        ([0, 1, 0, 1], [*"aaaa"], "no other group"),
        ([0, 1, 0, 1], [None] * 4, "group unknown"),
    ],
)
def test_group_table_without_comparison_has_no_impact_ratio(decisions, groups, note):
    table = group_table(decisions, sensitive_features=groups, pos_label=1)
    assert table.impact_ratio.isna().all()
    assert table.selection_rate.notna().all()
    assert table.note.str.contains(note).all()


@pytest.mark.parametrize("seed", range(60))
def test_group_table_metric_is_within_interval_or_has_note(seed):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.random((2, 12)) < rng.random((2, 1))
    groups = rng.choice(np.array(["a", "b", "c", None]), 12)
    reference = next(filter(None, groups)) if seed % 2 else None
    table = group_table(
        y_pred, y_true=y_true, sensitive_features=groups, pos_label=True, reference=reference
    )
    assert (table.isna().any(axis=1) == (table.note != "")).all()
    for name in (name.removesuffix("_low") for name in table if name.endswith("_low")):
        defined = table[table[name].notna()]
        assert defined[name].between(defined[f"{name}_low"], defined[f"{name}_high"]).all()
