from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from lambdafair import imputation
from lambdafair.imputation import Counts, after_imputation, max_error, min_checks, recover
from lambdafair.metrics import p_rule

REFERENCE = Counts(
    known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
)


def simulate_imputation(seed, rates, errors, mix=0.3, n_known=100_000, n_unknown=300_000):
    """Decisions, true groups, partial groups and imputed labels. `mix` is group 0's fraction."""
    rng = np.random.default_rng(seed)
    unknown = np.arange(n_known + n_unknown) >= n_known
    true = (rng.random(len(unknown)) >= np.where(unknown, mix, 0.3)).astype(int)
    decisions = rng.random(len(true)) < np.array(rates)[true]
    imputed = true ^ (unknown & (rng.random(len(true)) < np.array(errors)[true]))
    return decisions, true, np.where(unknown, np.nan, true), imputed


def compute_p_rule(decisions, groups):
    rates = [decisions[groups == group].mean() for group in np.unique(groups)]
    return min(rates) / max(rates)


@pytest.mark.parametrize(("e", "expected"), [(0, 0.6), (0.2, 0.620333), (0.4, 0.639934)])
def test_after_imputation_matches_reference_values(e, expected):
    result = after_imputation(REFERENCE, total_error=e)
    assert result.observed_p_rule == pytest.approx(expected, abs=1e-6)
    assert result.shift == pytest.approx(expected - 0.6, abs=1e-6)
    assert recover(REFERENCE, expected, total_error=e).true_p_rule == pytest.approx(0.6, abs=1e-6)


def test_max_error_and_min_checks_match_reference_values():
    limit = max_error(REFERENCE, tolerance=0.020333)
    assert limit.total_error == pytest.approx(0.2, abs=1e-5)
    assert limit.error_rates == pytest.approx({"0": 0.1, "1": 0.1}, abs=1e-5)
    assert min_checks(REFERENCE, total_error=0.4, tolerance=0.020333).n_checks in (1000, 1001)
    mixed = after_imputation(REFERENCE, error_rates=(0.2, 0.2), mix={1: 0.2, 0: 0.8})
    assert mixed.observed_p_rule == pytest.approx(0.621, abs=5e-4)


@pytest.mark.parametrize(
    ("rates", "errors", "mix"),
    [((0.3, 0.5), (0.2, 0.2), 0.3), ((0.7, 0.3), (0.4, 0.05), 0.8), ((0.3, 0.9), (0, 0.3), 0.5)],
)
def test_formulas_match_simulation(rates, errors, mix):
    decisions, true, partial_groups, imputed = simulate_imputation(0, rates, errors, mix)
    counts = Counts.from_decisions(decisions, sensitive_features=partial_groups, pos_label=True)
    options = {"error_rates": errors, "mix": (mix, 1 - mix)}
    observed, truth = compute_p_rule(decisions, imputed), compute_p_rule(decisions, true)
    assert observed > truth + 0.05

    predicted = after_imputation(counts, **options)
    assert predicted.observed_p_rule == pytest.approx(observed, abs=0.01)
    assert not predicted.notes
    assert recover(counts, observed, **options).true_p_rule == pytest.approx(truth, abs=0.01)
    for known in (partial_groups, None):
        rows = slice(100_000 if known is None else 0, None)
        result = imputation.recover_from_labels(
            decisions[rows],
            imputed=imputed[rows],
            sensitive_features=known,
            pos_label=True,
            error_rates=errors,
        )
        assert result.observed_p_rule == pytest.approx(
            compute_p_rule(decisions[rows], imputed[rows])
        )
        assert result.true_p_rule == pytest.approx(truth, abs=0.01)

    n_checks = min_checks(counts, tolerance=0.03, **options).n_checks
    checked = np.where(np.arange(len(true)) < 100_000 + n_checks, true, imputed)
    assert compute_p_rule(decisions, checked) - truth == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize("seed", range(30))
def test_max_error_and_min_checks_equal_linear_search(seed):
    rng = np.random.default_rng(seed)
    known = rng.integers(5, 40, 2)
    counts = Counts(
        known=known, known_selected=rng.integers(1, known), unknown=40, unknown_selected=20
    )
    split, mix = rng.dirichlet([1, 1], 2)
    target = {"tolerance": rng.random() / 5} if seed % 2 else {"threshold": rng.uniform(0.4, 0.9)}

    def is_acceptable(e):
        result = after_imputation(counts, error_rates=e * split, mix=mix)
        if "tolerance" in target:
            return abs(result.shift) <= target["tolerance"]
        threshold = target["threshold"]
        return (result.observed_p_rule >= threshold) == (result.true_p_rule >= threshold)

    limit = max_error(counts, error_split=split, mix=mix, **target).total_error
    assert 0 <= limit <= 1
    assert all(is_acceptable(e) == (e <= limit) for e in np.linspace(0, 1, 41))
    expected_checks = next(k for k in range(41) if is_acceptable(0.9 * (40 - k) / 40))
    assert (
        min_checks(counts, error_rates=0.9 * split, mix=mix, **target).n_checks == expected_checks
    )


def test_results_edge_cases_have_notes():
    safe = max_error(REFERENCE, threshold=0.8)
    assert (safe.total_error, len(safe.notes)) == (1, 1)
    assert min_checks(REFERENCE, total_error=0.2, tolerance=0).n_checks == 2000
    assert min_checks(REFERENCE, total_error=0.2, tolerance=0.5).n_checks == 0

    impossible = recover(REFERENCE, 0.01, total_error=0.8)
    assert np.isnan(impossible.true_p_rule)
    assert "unreachable" in impossible.notes[0]

    none_selected = replace(REFERENCE, known_selected=(0, 0))
    assert min_checks(none_selected, total_error=0.2, tolerance=0.1).n_checks is None
    assert np.isnan(max_error(none_selected, tolerance=0.1).total_error)
    assert "nobody of known group" in after_imputation(none_selected, total_error=0.2).notes[0]


def test_recover_from_labels_infeasible_error_rates_return_nan():
    result = imputation.recover_from_labels(
        [1, 0] * 50, imputed=["a"] * 4 + ["b"] * 96, pos_label=1, error_rates={"A": 0.2, "B": 0.2}
    )
    assert np.isnan(result.true_p_rule)
    assert "unreachable" in result.notes[0]


def test_result_text_lists_assumptions_bounds_and_contradictions():
    text = str(after_imputation(REFERENCE, total_error=0.2))
    limits = imputation.bounds(REFERENCE)
    for part in ("0.6203", "independent of the decision", "30.0% '0'", f"{limits.low:.4f}"):
        assert part in text
    assert "contradict" not in text
    inconsistent = replace(REFERENCE, unknown_selected=200)
    assert "contradict" in str(after_imputation(inconsistent, total_error=0.2))


def test_p_rule_from_probabilities_regression_is_unbiased():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.5, 0.5, 1], 200_000)
    true = (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    decisions = rng.random(len(true)) < np.array([0.3, 0.6, 0.5])[true]
    known = rng.random(len(true)) < 0.2
    table = pd.DataFrame(probabilities, columns=["C", "a", "B"])
    table.loc[known] = np.nan
    result = imputation.p_rule_from_probabilities(
        decisions,
        table,
        sensitive_features=pd.Series(np.array([*"cab"])[true]).where(known),
        pos_label=True,
    )
    assert result.rates == pytest.approx({"C": 0.3, "a": 0.6, "B": 0.5}, abs=0.01)
    assert result.p_rule == pytest.approx(0.5, abs=0.015)
    assert result.weighted_p_rule > 0.65

    certain = imputation.p_rule_from_probabilities(decisions, np.eye(3)[true], pos_label=True)
    exact = p_rule(decisions, sensitive_features=true, pos_label=True)
    assert (certain.p_rule, certain.weighted_p_rule) == pytest.approx((exact, exact))


def test_p_rule_from_probabilities_uninformative_input_returns_nan():
    result = imputation.p_rule_from_probabilities([1, 0] * 5, [[0.3, 0.7]] * 10, pos_label=1)
    assert np.isnan(result.p_rule)
    assert "too little" in result.notes[0]


def test_plot_draws_observed_true_and_threshold():
    ax = imputation.plot(REFERENCE, ax=Figure().subplots())
    observed, true, threshold = ax.lines
    assert observed.get_xydata()[20] == pytest.approx([0.2, 0.620333], abs=1e-6)
    assert (true.get_ydata()[0], threshold.get_ydata()[0]) == (0.6, 0.8)


def from_probabilities(probabilities, groups=None):
    return imputation.p_rule_from_probabilities(
        [1, 0], probabilities, sensitive_features=groups, pos_label=1
    )


THREE_GROUPS = Counts(known=(5, 5, 5), known_selected=(1, 2, 3), unknown=4, unknown_selected=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replace(REFERENCE, known_selected=(0.3, 0.5)), "must be integers"),
        (lambda: replace(REFERENCE, known={0: 2400, 1: 5600}), "must list"),
        (lambda: replace(REFERENCE, unknown=10), "880 selected out of 10"),
        (lambda: imputation.bounds([1, 0]), "must be a Counts"),
        (lambda: after_imputation(REFERENCE), "give either"),
        (lambda: after_imputation(REFERENCE, total_error=20), "from 0 to 1"),
        (lambda: after_imputation(REFERENCE, error_rates=0.1), "for each of"),
        (lambda: after_imputation(REFERENCE, error_rates=(0.9, 0.9)), "worse than random"),
        (lambda: after_imputation(REFERENCE, error_rates={"x": 0, "1": 0}), "must name each"),
        (lambda: after_imputation(REFERENCE, total_error=0, mix=(0.5, 0.4)), "sum to 1"),
        (lambda: after_imputation(THREE_GROUPS, total_error=0.1), "two groups, not 3"),
        (lambda: max_error(REFERENCE, threshold=80), "threshold must"),
        (lambda: max_error(REFERENCE, tolerance=-0.1), "tolerance must"),
        (lambda: from_probabilities([[0.2, 0.8], [0.5, 0.2]]), "row 1 does not"),
        (lambda: from_probabilities([0.2, 0.8]), "one column per group"),
        (lambda: from_probabilities([[0.2, 0.8]] * 2, ["f", None]), "a column for each"),
    ],
)
def test_imputation_invalid_input_raises(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
