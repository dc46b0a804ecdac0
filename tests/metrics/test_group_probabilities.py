"""Rates and intervals from group probabilities, against simulated true groups."""

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair.metrics import group_table


def simulate(rng, row_count, concentrations):
    """Calibrated probabilities, and the true groups."""
    probabilities = rng.dirichlet(concentrations, row_count)
    return probabilities, (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize(
    ("concentrations", "rates"),
    [
        ([1, 1], [0.395, 0.5]),
        ([0.3, 2], [0.75, 0.95]),
        ([0.3, 2], [0.05, 0.3]),
        ([0.5, 0.5, 1, 2], [0.5, 0.5, 0.5, 0.5]),
        ([0.3, 0.5, 2], [0.6, 0.7, 0.76]),
    ],
)
def test_p_rule_interval_simulated_covers_at_stated_level(concentrations, rates):
    rng, rates, is_covered = np.random.default_rng(0), np.array(rates), []
    for _ in range(300):
        probabilities, groups = simulate(rng, 2000, concentrations)
        decisions = rng.random(len(groups)) < rates[groups]
        result = lf.imputation.p_rule_from_probabilities(decisions, probabilities, pos_label=True)
        is_covered.append(result.p_rule_low <= rates.min() / rates.max() <= result.p_rule_high)
    # 0.92 is 2.4 standard errors below 0.95.
    assert np.mean(is_covered) >= 0.92
    assert len(rates) > 2 or np.mean(is_covered) < 0.995


def test_group_table_simulated_intervals_cover_each_rate():
    rng, is_covered = np.random.default_rng(0), []
    base, true_positive, false_positive = np.array([[0.4, 0.6], [0.7, 0.85], [0.15, 0.3]])
    selection = base * true_positive + (1 - base) * false_positive
    expected = {
        "selection_rate": selection[0],
        "impact_ratio": selection[0] / selection[1],
        "true_positive_rate": true_positive[0],
        "false_positive_rate": false_positive[0],
    }
    for _ in range(200):
        probabilities, groups = simulate(rng, 2000, [0.5, 1])
        y = rng.random(len(groups)) < base[groups]
        decisions = rng.random(len(y)) < np.where(y, true_positive[groups], false_positive[groups])
        row = group_table(
            decisions, group_probabilities=probabilities, pos_label=True, y_true=y
        ).iloc[0]
        is_covered.append([row[f"{c}_low"] <= v <= row[f"{c}_high"] for c, v in expected.items()])
    assert (abs(np.mean(is_covered, axis=0) - 0.95) <= 0.04).all()


def test_group_table_one_hot_probabilities_equal_known_groups():
    rng = np.random.default_rng(0)
    groups = pd.Series(rng.choice(["a", "b", "c", None], 3000))
    decisions, y = rng.random((2, 3000)) < 0.4
    probabilities = pd.get_dummies(groups, dtype=float).where(groups.notna(), axis=0)
    expected = group_table(decisions, sensitive_features=groups, pos_label=True, y_true=y)
    actual = group_table(decisions, group_probabilities=probabilities, pos_label=True, y_true=y)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_group_table_weighted_probabilities_match_least_squares():
    rng = np.random.default_rng(0)
    probabilities, _ = simulate(rng, 2000, [1, 1, 1])
    decisions, weights = rng.random(2000) < 0.5, rng.integers(0, 4, 2000)
    rows = np.repeat(np.arange(2000), weights)
    table = group_table(
        decisions, group_probabilities=probabilities, pos_label=True, sample_weight=weights
    )
    expected = np.linalg.lstsq(probabilities[rows], decisions[rows].astype(float))[0]
    np.testing.assert_allclose(table["selection_rate"], expected)


def test_group_table_uninformative_probabilities_gives_nan_with_note():
    table = group_table([1, 0] * 50, group_probabilities=[[0.3, 0.7]] * 100, pos_label=1)
    assert table[["selection_rate", "impact_ratio"]].isna().all(axis=None)
    assert table["note"].str.contains("too little").all()


def test_group_table_without_groups_raises():
    with pytest.raises(TypeError, match="sensitive_features or group_probabilities"):
        group_table([1, 0], pos_label=1)
