"""Count each group's decisions in one pass. Every group metric is arithmetic on these counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._data.groups import Groups
from lambdafair.metrics._inputs import check_same_rows, read_decisions, read_groups

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rate:
    """A ratio of sums of confusion matrix cells. The index of a cell is 2 * y_true + y_pred."""

    name: str
    numerator_cells: tuple[int, ...]
    denominator_cells: tuple[int, ...]
    #: The reason reported when the denominator is 0.
    undefined_reason: str = "nobody"


SELECTION = Rate("selection_rate", (1, 3), (0, 1, 2, 3))
ERROR = Rate("error_rate", (1, 2), (0, 1, 2, 3))
TRUE_POSITIVE = Rate("true_positive_rate", (3,), (2, 3), "nobody whose y_true is favourable")
FALSE_NEGATIVE = Rate("false_negative_rate", (2,), (2, 3), TRUE_POSITIVE.undefined_reason)
FALSE_POSITIVE = Rate("false_positive_rate", (1,), (0, 1), "nobody whose y_true is unfavourable")


@dataclass(frozen=True)
class GroupConfusion:
    """Totals with a column per cell, and a row per group followed by one for unknown groups."""

    labels: list[str]
    row_counts: NDArray[Any]  # Integers, or expected values under group probabilities.
    weight: Floats
    squared_weight: Floats
    unknown_labels: tuple[str, ...] = ()

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.row_counts.sum(axis=1)

    @property
    def n_selected(self) -> NDArray[np.int64]:
        return self.row_counts[:, SELECTION.numerator_cells].sum(axis=1)

    @property
    def is_one_decision(self) -> bool:
        """Whether rows of known group exist, and all or none of them are selected."""
        count = self.counts[:-1].sum()
        return bool(count) and self.n_selected[:-1].sum() in (0, count)

    def select_groups(self, is_kept: NDArray[np.bool_]) -> GroupConfusion:
        """The groups for which `is_kept` is true, followed by the row of unknown groups."""
        rows = np.append(np.flatnonzero(is_kept), -1)
        return replace(
            self,
            labels=[self.labels[row] for row in rows[:-1]],
            row_counts=self.row_counts[rows],
            weight=self.weight[rows],
            squared_weight=self.squared_weight[rows],
        )

    def rates(self, rate: Rate) -> Floats:
        """The rate of each group; NaN for a group of one sample, or if the denominator is 0."""
        rates = divide(
            self._sum_cells(rate.numerator_cells), self._sum_cells(rate.denominator_cells)
        )
        return np.where(self.counts > 1, rates, np.nan)

    def compute_ratios(self, rate: Rate, reference: int) -> Floats:
        """The rate of each group divided by that of the group at index `reference`."""
        numerators, denominators = (
            self._sum_cells(rate.numerator_cells),
            self._sum_cells(rate.denominator_cells),
        )
        # One division, so that exactly four fifths is 0.8 and never just under it.
        ratios = divide(numerators * denominators[reference], denominators * numerators[reference])
        return np.where(self.counts > 1, ratios, np.nan)

    def compute_overall_rate(self, rate: Rate) -> float:
        """The rate over all samples of known group."""
        return float(
            self._sum_cells(rate.numerator_cells)[:-1].sum()
            / self._sum_cells(rate.denominator_cells)[:-1].sum()
        )

    def compute_effective_sizes(self, rate: Rate) -> Floats:
        """Kish's effective sample size of each rate; the row count if weights are equal."""
        return divide(
            self._sum_cells(rate.denominator_cells) ** 2,
            self.squared_weight[:, rate.denominator_cells].sum(axis=1),
        )

    def compute_correlations(self, rate: Rate) -> Floats | None:
        """The correlations between the errors of the groups' rates; None if independent."""
        return None

    def count_informative_rows(self) -> NDArray[Any]:
        """The size by which a group is judged to be small."""
        return self.counts

    def explain_undefined(self, rate: Rate, row: int) -> str:
        return "only one person" if self.row_counts[row].sum() == 1 else rate.undefined_reason

    def _sum_cells(self, cells: tuple[int, ...]) -> Floats:
        return self.weight[:, cells].sum(axis=1)


def divide(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """Division that gives NaN or infinity without a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(numerator, denominator)


def compute_confusion(
    y_pred: Any,
    sensitive_features: Any,
    pos_label: Any,
    y_true: Any = None,
    sample_weight: Any = None,
) -> GroupConfusion:
    """Validate the arguments and count the cells. Rows of weight 0 are excluded."""
    decisions = {"y_pred": y_pred} if y_true is None else {"y_pred": y_pred, "y_true": y_true}
    check_same_rows(**decisions, sensitive_features=sensitive_features, sample_weight=sample_weight)
    groups = read_groups(sensitive_features)
    weights = None if sample_weight is None else read_weights(sample_weight)
    counts = compute_group_confusion(
        groups, *read_decisions(pos_label, **decisions), weights=weights
    )
    return counts.select_groups(counts.counts[:-1] > 0)


def compute_group_confusion(
    groups: Groups,
    selected: NDArray[np.bool_],
    is_positive: NDArray[np.bool_] | None = None,
    *,
    weights: Floats | None = None,
) -> GroupConfusion:
    """Count the cells of validated columns, including empty groups."""
    cells = (groups.codes + 1) * 4
    cells += selected
    if is_positive is not None:
        cells += is_positive * np.uint8(2)

    def sum_by_cell(indices: NDArray[np.intp], values: Floats | None = None) -> NDArray[Any]:
        totals = np.bincount(indices, values, minlength=4 * (len(groups.labels) + 1))
        return np.roll(totals.reshape(-1, 4), -1, axis=0)

    if weights is None:
        row_counts = sum_by_cell(cells)
        totals = row_counts.astype(float), row_counts.astype(float)
    else:
        row_counts = sum_by_cell(cells[weights > 0])
        totals = sum_by_cell(cells, weights), sum_by_cell(cells, weights**2)
    return GroupConfusion(groups.names, row_counts, *totals, groups.unknown_labels)


def read_weights(sample_weight: Any) -> Floats:
    message = "sample_weight must be one column of finite numbers, none negative and not all 0"
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if weights.ndim != 1 or not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError(message)
    # Only proportions matter. This keeps the squares in range, and a power of two divides exactly.
    return np.ldexp(weights, -np.frexp(weights.max())[1])
