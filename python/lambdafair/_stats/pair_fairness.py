"""The individual fairness rate, and the coverage that it requires."""

import math

MIN_PAIR_COUNT = 100
# The fairness is unreliable if the similar pairs cannot involve this fraction of the rows.
_MIN_COVERAGE = 0.1


def compute_fairness(n_violations: int, n_pairs: int) -> float:
    """Return the fraction of pairs that do not violate; NaN if `n_pairs` is 0."""
    return 1 - float(n_violations) / float(n_pairs) if n_pairs else math.nan


def get_low_coverage_warning(n_similar_pairs: int, n_rows: int) -> str | None:
    """Return the reason why `n_similar_pairs` is too small, or None."""
    if n_similar_pairs == 0:
        return "no two people are similar, so fairness is undefined"
    if n_similar_pairs < MIN_PAIR_COUNT:
        return f"only {n_similar_pairs} pairs of people are similar, too few to rely on"
    if 2 * n_similar_pairs < _MIN_COVERAGE * n_rows:
        return (
            f"only {n_similar_pairs:,} pairs among {n_rows:,} people are similar, so over "
            f"{1 - _MIN_COVERAGE:.0%} of the people are compared with nobody"
        )
    return None
