"""Each group's rates, estimated from group probabilities."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair.metrics._confusion import (
    SELECTION,
    Floats,
    GroupConfusion,
    Rate,
    divide,
    read_weights,
)
from lambdafair.metrics._inputs import check_same_rows, read_decisions
from lambdafair.metrics._memberships import (
    Memberships,
    RateEstimate,
    read_memberships,
    read_optional_groups,
)

_UNDEFINED_REASON = "probabilities that say too little about it, or that contradict the assumptions"


@dataclass(frozen=True, kw_only=True)
class EstimatedConfusion(GroupConfusion):
    """The inherited totals are expected values; those of the unknown row are exact.

    Counting each row fractionally in every group would understate disparity, so the rates come
    from regression instead. That assumes calibrated probabilities that, within each group, are
    independent of the decision and of `y_true`.
    """

    memberships: Memberships
    #: Each row's confusion matrix cell, and its weight.
    cells: NDArray[np.intp]
    row_weights: Floats
    _estimates: dict[Rate, RateEstimate] = field(default_factory=dict)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.rint(self.row_counts.sum(axis=1)).astype(np.int64)

    @property
    def n_selected(self) -> NDArray[np.int64]:
        # Unweighted, as for known groups.
        is_selected = np.isin(self.cells, SELECTION.numerator_cells)
        rates = self.memberships.estimate_rates(is_selected, self.row_weights > 0).rates
        estimated = np.rint(np.nan_to_num(rates).clip(0, 1) * self.counts[:-1])
        return np.append(estimated, super().n_selected[-1]).astype(np.int64)

    @property
    def is_one_decision(self) -> bool:
        by_cell = self.row_counts[:-1].sum(axis=0)
        return not (by_cell[[0, 2]].any() and by_cell[[1, 3]].any())

    def rates(self, rate: Rate) -> Floats:
        return np.append(self._estimate(rate).rates, super().rates(rate)[-1])

    def compute_ratios(self, rate: Rate, reference: int) -> Floats:
        return divide(self.rates(rate), self.rates(rate)[reference])

    def compute_effective_sizes(self, rate: Rate) -> Floats:
        unknown_size = super().compute_effective_sizes(rate)[-1]
        return np.append(self._estimate(rate).effective_sizes, unknown_size)

    def compute_correlations(self, rate: Rate) -> Floats:
        return self._estimate(rate).correlations

    def count_informative_rows(self) -> NDArray[Any]:
        return np.fmin(self.counts, np.nan_to_num(self.compute_effective_sizes(SELECTION)))

    def explain_undefined(self, rate: Rate, row: int) -> str:
        has_rows = row < len(self.labels) and self.row_counts[row, rate.denominator_cells].any()
        return _UNDEFINED_REASON if has_rows else super().explain_undefined(rate, row)

    def _estimate(self, rate: Rate) -> RateEstimate:
        if rate not in self._estimates:
            self._estimates[rate] = self._estimate_ratio(rate).clip_rates()
        return self._estimates[rate]

    def _estimate_ratio(self, rate: Rate) -> RateEstimate:
        """A conditional rate is a ratio of two regressions; its variance is the delta method's."""
        in_numerator = np.isin(self.cells, rate.numerator_cells)
        in_denominator = np.isin(self.cells, rate.denominator_cells)
        numerators = self.memberships.estimate_rates(in_numerator, self.row_weights)
        if in_denominator.all():
            return numerators
        denominators = self.memberships.estimate_rates(in_denominator, self.row_weights).rates
        rates = np.where(denominators > 0, divide(numerators.rates, denominators), np.nan)
        sizes, errors = np.full((2, len(rates)), np.nan)
        for group in np.flatnonzero(~np.isnan(rates)):
            influence = (in_numerator - rates[group] * in_denominator) / denominators[group]
            estimate = self.memberships.estimate_rates(rates[group] + influence, self.row_weights)
            max_size = denominators[group] * self.counts[group]
            sizes[group] = min(estimate.effective_sizes[group], max_size)
            errors[group] = estimate.standard_errors[group]
        return RateEstimate(rates, sizes, numerators.correlations, errors)


def estimate_confusion(
    y_pred: Any,
    sensitive_features: Any,
    group_probabilities: Any,
    pos_label: Any,
    y_true: Any,
    sample_weight: Any,
) -> EstimatedConfusion:
    """As `compute_confusion`, for group probabilities. `sensitive_features` may be None."""
    decisions = {"y_pred": y_pred} if y_true is None else {"y_pred": y_pred, "y_true": y_true}
    check_same_rows(
        **decisions,
        sensitive_features=sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
    )
    columns = read_decisions(pos_label, **decisions)
    groups = read_optional_groups(sensitive_features, len(columns[0]))
    memberships = read_memberships(group_probabilities, groups, "group_probabilities")
    weights = None if sample_weight is None else read_weights(sample_weight)
    return estimate_group_confusion(memberships, *columns, weights=weights)


def estimate_group_confusion(
    memberships: Memberships,
    selected: NDArray[np.bool_],
    is_positive: NDArray[np.bool_] | None = None,
    *,
    weights: Floats | None = None,
) -> EstimatedConfusion:
    """As `compute_group_confusion`, for group probabilities."""
    cells = selected.astype(np.intp) + (0 if is_positive is None else 2 * is_positive)
    weights = np.ones(len(cells)) if weights is None else weights
    columns = [*memberships.matrix.T, memberships.find_unknown_rows()]
    row_counts, totals, squared_totals = (
        np.array([np.bincount(cells, column * factors, minlength=4) for column in columns])
        for factors in (weights > 0, weights, weights**2)
    )
    return EstimatedConfusion(
        memberships.groups.names,
        row_counts,
        totals,
        squared_totals,
        memberships=memberships,
        cells=cells,
        row_weights=weights,
    )
