"""The counts from which `check_fairness` decides whether an audit could have found unfairness."""

from collections.abc import Iterable
from fractions import Fraction
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lambdafair._data.groups import Groups
from lambdafair._evaluation.audit.backend import (
    AuditBackend,
    ScoreTransform,
    encode_equal_rows,
    replace_scores,
)
from lambdafair._stats.output_metric import OutputMetric

# More identical rows than this fraction of the table form a dense region.
MAX_DENSE_FRACTION = 0.01


class DenseRegionCounts(NamedTuple):
    # The coverage when exact copies are not compared, and each dense region's weight is capped.
    coverage: float
    # The pairs within a dense region that have equal scores, and so cannot violate.
    pair_count: int


class CrossGroupCounts(NamedTuple):
    """Pairs with a row of unknown group are in none of these."""

    pair_count: int
    cross_count: int
    # The fraction of all pairs, similar or not, that cross groups.
    expected_fraction: Fraction


def count_per_row(
    backend: AuditBackend,
    delta: float,
    output: OutputMetric,
    score_transform: ScoreTransform | None = None,
) -> NDArray[np.int64]:
    """Each row's similar rows, violations, and violations in which it has the lower score."""
    counts = np.zeros((backend.n_rows, 3), dtype=np.int64)
    for rows, part in backend.run_query(methodcaller("per_person", delta, output), score_transform):
        counts[rows] += part
    return counts


def count_dense_regions(
    backend: AuditBackend, similar_counts: NDArray[np.int64], protected: Iterable[Groups]
) -> DenseRegionCounts:
    """Identical rows have equal features; exact copies also have equal scores and groups."""
    identical = np.empty(backend.n_rows, dtype=np.intp)
    for rows, first_rows in backend.run_query(methodcaller("find_identical_rows")):
        identical[rows] = first_rows
    same_score = encode_equal_rows([identical, *backend.scores().T])
    copies = encode_equal_rows([same_score, *(groups.codes for groups in protected)])
    is_covered = similar_counts >= np.bincount(copies)[copies]

    max_size = max(1, int(MAX_DENSE_FRACTION * backend.n_rows))
    weights = np.minimum(np.bincount(identical), max_size)
    covered_weight = weights[np.unique(identical[is_covered])].sum()
    sizes = np.bincount(same_score)
    sizes = sizes[sizes > max_size]
    return DenseRegionCounts(
        float(covered_weight / weights.sum()), int((sizes * (sizes - 1) // 2).sum())
    )


def count_cross_group_pairs(backend: AuditBackend, groups: Groups) -> CrossGroupCounts:
    # With these as scores, a similar pair violates if and only if its groups differ.
    scores = 2.0 * groups.codes[:, None]
    counts = count_per_row(backend, 0.0, "probability", replace_scores(scores))
    is_known = groups.codes >= 0
    mixed_count = int(counts[~is_known, 1].sum())
    pair_count, cross_count = (
        (int(n) - mixed_count) // 2 for n in counts[is_known, :2].sum(axis=0)
    )
    sizes = groups.count_rows().tolist()
    total = sum(sizes)
    expected_fraction = Fraction(
        total**2 - sum(size**2 for size in sizes), max(total * (total - 1), 1)
    )
    return CrossGroupCounts(pair_count, cross_count, expected_fraction)
