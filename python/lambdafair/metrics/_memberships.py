"""One protected feature, as known groups, group probabilities or a mixture of both."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.groups import Groups
from lambdafair._data.label_lookup import find_labels
from lambdafair.metrics._confusion import Floats
from lambdafair.metrics._inputs import read_columns, read_groups

# Probabilities saved with two decimals do not sum to exactly 1.
_SUM_TOLERANCE = 0.03
# In standard errors, how far outside [0, 1] sampling error can take a rate.
_MAX_EXCESS = 3


class RateEstimate(NamedTuple):
    """Per group. A rate is NaN if it is undefined, and may be outside [0, 1] by sampling error."""

    rates: Floats
    #: The number of rows of known group that would give the same variance.
    effective_sizes: Floats
    #: Between the rates' errors, of shape (n_groups, n_groups).
    correlations: Floats
    standard_errors: Floats

    def clip_rates(self) -> RateEstimate:
        """Clip to [0, 1]. A rate that is further outside than sampling error explains is NaN."""
        clipped, sizes = self.rates.clip(0, 1), self.effective_sizes
        is_plausible = abs(self.rates - clipped) <= _MAX_EXCESS * self.standard_errors + 1e-9
        return self._replace(
            rates=np.where(is_plausible, clipped, np.nan),
            effective_sizes=np.where(is_plausible, sizes, np.nan),
        )


@dataclass(frozen=True)
class Memberships:
    groups: Groups
    #: For the rows of unknown group: shape (n_unknown, n_groups); NaN in a row that has none.
    probabilities: Floats | None = None

    @cached_property
    def matrix(self) -> Floats:
        """Shape (n_rows, n_groups): one-hot for a known group, and 0 for a row with neither."""
        codes, group_count = self.groups.codes, len(self.groups.labels)
        matrix = np.eye(group_count + 1, group_count)[codes]
        if self.probabilities is not None:
            matrix[codes < 0] = np.nan_to_num(self.probabilities)
        return matrix

    def count_rows(self) -> Floats:
        """The expected row count of each group."""
        counts = self.groups.count_rows().astype(np.float64)
        return counts if self.probabilities is None else counts + np.nansum(self.probabilities, 0)

    def find_unknown_rows(self) -> NDArray[np.bool_]:
        """Whether each row has neither a group nor probabilities."""
        return self.groups.codes < 0 if self.probabilities is None else ~self.matrix.any(axis=1)

    def to_core(self) -> Floats | tuple[NDArray[np.int32], int]:
        if self.probabilities is None:
            return self.groups.codes.astype(np.int32), len(self.groups.labels)
        return self.matrix

    def estimate_rates(self, values: NDArray[Any], weights: Any = None) -> RateEstimate:
        """Each group's mean of `values`, by regression on the memberships."""
        weights = np.ones(len(values)) if weights is None else weights
        arrays = (np.ascontiguousarray(array, dtype=np.float64) for array in (values, weights))
        return RateEstimate(*map(np.array, _core.estimate_group_rates(self.to_core(), *arrays)))


def read_memberships(
    probabilities: Any, groups: Groups, name: str, rows: NDArray[np.intp] | None = None
) -> Memberships:
    """Read the parameter `name` for the rows whose group is unknown.

    `groups` describes the `rows` of `probabilities`, or all of them if that is None.
    """
    columns = read_columns(probabilities, name=name)
    labels = [str(label) for label, _ in columns]
    if len(labels) < 2 or len(set(find_labels(labels, labels))) < len(labels):
        raise ValueError(f"{name} needs one column per group, named by the group's label")
    if -1 in find_labels(labels, groups.labels):
        raise ValueError(
            f"{name} needs a column for each of the groups {groups.labels}, named by its "
            f"label, and has {labels}"
        )
    unknown = np.flatnonzero(groups.codes < 0) if rows is None else rows[groups.codes < 0]
    try:
        matrix = np.column_stack([np.asarray(values, float)[unknown] for _, values in columns])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    sums = matrix.sum(axis=1, keepdims=True)
    is_valid = (matrix >= 0).all(axis=1) & (abs(sums[:, 0] - 1) <= _SUM_TOLERANCE)
    is_valid |= np.isnan(matrix).all(axis=1)
    if not is_valid.all():
        raise ValueError(
            f"{name} must be non-negative and sum to 1, or all be NaN, in each row of "
            f"unknown group; row {unknown[is_valid.argmin()]} does not"
        )
    return Memberships(relabel_groups(groups, labels), matrix / sums)


def relabel_groups(groups: Groups, labels: list[str]) -> Groups:
    """The same groups as indices into `labels`, which must include them all."""
    indices = np.array([*find_labels(labels, groups.labels), -1], dtype=np.intp)
    return Groups(indices[groups.codes], labels, groups.unknown_labels)


def read_optional_groups(sensitive_features: Any, row_count: int) -> Groups:
    """With None, every group is unknown."""
    if sensitive_features is None:
        return create_unknown_groups(row_count)
    return read_groups(sensitive_features)


def create_unknown_groups(row_count: int) -> Groups:
    return Groups(np.full(row_count, -1, dtype=np.intp), [])
