"""The fairness measures of the baselines' papers, on boolean decisions."""

import numpy as np

NEIGHBOUR_COUNT = 10


def compute_ynn(decisions: np.ndarray, neighbour_indices: np.ndarray) -> float:
    """The fraction of each row's nearest neighbours that share its decision."""
    return float((decisions[neighbour_indices] == decisions[:, None]).mean())


def compute_decile_consistency(
    decisions: np.ndarray, deciles: np.ndarray, is_privileged: np.ndarray
) -> float:
    """The fraction of the edges of PFR's fairness graph whose rows share a decision."""
    first, second = (
        np.bincount(2 * deciles[in_group] + decisions[in_group], minlength=20).reshape(10, 2)
        for in_group in (is_privileged, ~is_privileged)
    )
    return float((first * second).sum() / (first.sum(axis=1) @ second.sum(axis=1)))


def compute_p_rule(decisions: np.ndarray, is_privileged: np.ndarray) -> float:
    """The lower selection rate divided by the higher; 0 if no row is selected."""
    low, high = sorted([decisions[is_privileged].mean(), decisions[~is_privileged].mean()])
    return float(low / high) if high else 0.0


def compute_rate_gap(decisions: np.ndarray, labels: np.ndarray, is_privileged: np.ndarray) -> float:
    """The root mean square of the groups' differences in true positive and true negative rate."""
    gaps = [
        decisions[in_class & is_privileged].mean() - decisions[in_class & ~is_privileged].mean()
        for in_class in (labels, ~labels)
    ]
    return float(np.sqrt(np.mean(np.square(gaps))))
