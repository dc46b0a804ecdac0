from itertools import product

import numpy as np
import pytest

from lambdafair.imputation import Bounds, Counts, bounds, which_to_check


def make_random_counts(seed, n_groups, max_size, n_unknown):
    rng = np.random.default_rng(seed)
    known = rng.integers(1, max_size, n_groups)
    return Counts(
        known=known,
        known_selected=rng.integers(0, known + 1),
        unknown=n_unknown,
        unknown_selected=rng.integers(1, n_unknown + 1) if n_unknown else 0,
    )


def enumerate_p_rules(counts):
    """The p%-rule under every assignment of each unknown row to a group."""
    n_groups = len(counts.groups)
    members = np.eye(n_groups)[list(product(range(n_groups), repeat=counts.unknown))]
    selected = counts.known_selected + members[:, : counts.unknown_selected].sum(axis=1)
    rates = selected / (counts.known + members.sum(axis=1))
    return rates.min(axis=1) / rates.max(axis=1)


@pytest.mark.parametrize("seed", range(150))
def test_bounds_two_groups_equal_enumeration(seed):
    counts = make_random_counts(seed, 2, 15, 1 + seed % 9)
    p_rules, limits = enumerate_p_rules(counts), bounds(counts)
    assert (limits.low, limits.high) == pytest.approx((p_rules.min(), p_rules.max()))


@pytest.mark.parametrize("seed", range(100))
def test_bounds_many_groups_equal_enumeration_within_rounding(seed):
    counts = make_random_counts(seed, 3 + seed % 2, 200 if seed % 3 else 8, 1 + seed % 6)
    p_rules, limits = enumerate_p_rules(counts), bounds(counts)
    assert limits.low == pytest.approx(p_rules.min())
    rounding_tolerance = 2 / max(min(counts.known_selected), 1)
    assert p_rules.max() - 1e-12 <= limits.high <= p_rules.max() + rounding_tolerance


def test_bounds_edge_cases_match_exact_values():
    def compute_bounds(known, selected, unknown, unknown_selected):
        return bounds(
            Counts(
                known=known,
                known_selected=selected,
                unknown=unknown,
                unknown_selected=unknown_selected,
            )
        )

    assert compute_bounds((10, 10), (2, 4), 0, 0) == Bounds(0.5, 0.5)
    assert compute_bounds((10, 10), (2, 4), 10, 0) == Bounds(0.25, 1)
    assert compute_bounds((10, 10), (0, 4), 10, 0) == Bounds(0, 0)
    assert compute_bounds((0, 0), (0, 0), 10, 5) == Bounds(0, 1)
    assert np.isnan(compute_bounds((10, 10), (0, 0), 10, 0).low)


def simulate_population(fraction, rates, unknown, n=20_000):
    """Decisions, true groups, partial groups, and calibrated group probabilities."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([2 * fraction, 2 * (1 - fraction)], n)
    true = (rng.random(n) > probabilities[:, 0]).astype(int)
    decisions = (rng.random(n) < np.array(rates)[true]).astype(int)
    return decisions, true, np.where(rng.random(n) < unknown, np.nan, true), probabilities


@pytest.mark.parametrize("budget", [0.1, 0.3, 0.7])
@pytest.mark.parametrize(
    "population",
    [
        (0.3, (0.1, 0.3), 0.1),
        (0.3, (0.3, 0.5), 0.2),
        (0.8, (0.7, 0.8), 0.2),
        (0.9, (0.1, 0.2), 0.3),
    ],
)
def test_which_to_check_narrows_bounds_more_than_baselines(population, budget):
    decisions, true, groups, probabilities = simulate_population(*population)
    unknown = np.flatnonzero(np.isnan(groups))
    n_checks = int(budget * len(unknown))
    options = {"sensitive_features": groups, "pos_label": 1, "n_checks": n_checks}

    def compute_width(rows):
        checked = groups.copy()
        checked[rows] = true[rows]
        limits = bounds(Counts.from_decisions(decisions, sensitive_features=checked, pos_label=1))
        return limits.high - limits.low

    uninformed = which_to_check(decisions, **options)
    informed = which_to_check(decisions, probabilities=probabilities, **options)
    for plan in uninformed, informed:
        assert len(np.intersect1d(plan.rows, unknown)) == len(plan.rows) == n_checks
        expected = plan.expected_bounds.high - plan.expected_bounds.low
        assert compute_width(plan.rows) == pytest.approx(expected, abs=0.03)

    # Average over permutations of the rows with the same decision, to reduce variance.
    shuffled = [np.random.default_rng(seed).permutation(unknown) for seed in range(8)]
    by_decision = np.array([rows[np.argsort(decisions[rows], kind="stable")] for rows in shuffled])
    assert compute_width(uninformed.rows) < compute_width(unknown[:n_checks]) + 0.002
    for choices in by_decision[:, :n_checks], by_decision[:, -n_checks:]:
        assert (
            compute_width(uninformed.rows)
            < np.mean([compute_width(rows) for rows in choices]) + 0.01
        )
    assert compute_width(informed.rows) < compute_width(uninformed.rows) + 0.01


def test_which_to_check_extreme_n_checks_selects_none_or_all():
    options = {"sensitive_features": [*"aabb", None, None], "pos_label": 1}
    decisions = [1, 0, 1, 1, 0, 0]
    assert list(which_to_check(decisions, n_checks=0, **options).rows) == []
    assert list(which_to_check(decisions, n_checks=2, **options).rows) == [4, 5]
    with pytest.raises(ValueError, match="from 0 to 2"):
        which_to_check(decisions, n_checks=3, **options)
