"""The per-group table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.groups import MIN_GROUP_SIZE, UNKNOWN
from lambdafair._data.label_lookup import find_labels
from lambdafair._stats.intervals import compute_wilson_interval
from lambdafair.metrics._confusion import (
    ERROR,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    SELECTION,
    TRUE_POSITIVE,
    Floats,
    GroupConfusion,
    Rate,
    compute_confusion,
)
from lambdafair.metrics._estimated_confusion import estimate_confusion
from lambdafair.metrics._inputs import require_pos_label
from lambdafair.metrics._intervals import (
    check_confidence,
    compute_highest_ratio_interval,
    compute_reference_ratio_interval,
)


def group_table(
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    pos_label: Any,
    group_probabilities: Any = None,
    y_true: Any = None,
    sample_weight: Any = None,
    reference: Any = None,
    confidence: float = 0.95,
    min_group_size: int = MIN_GROUP_SIZE,
) -> pd.DataFrame:
    """Compute each group's selection rate, impact ratio and error rates, with intervals.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes), default=None
        The group of each row. Several columns define their intersections. Optional with
        `group_probabilities`.
    pos_label : int, bool or str
        The favourable label.
    group_probabilities : table of shape (n_samples, n_groups), default=None
        One column per group, named by its label; used for the rows of unknown group. Counts are
        then expected values, and rates are regression estimates. They assume calibrated
        probabilities that, within each group, are independent of `y_pred` and `y_true`.
    y_true : array-like of shape (n_samples,), default=None
        True labels. If given, the table includes the error rates.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    reference : int, bool or str, default=None
        The group whose selection rate is the denominator of the impact ratios. None selects
        the group with the highest rate among those that are not `small`.
    confidence : float, default=0.95
        The confidence level of the intervals.
    min_group_size : int, default=30
        Groups with fewer rows are marked `small`.

    Returns
    -------
    pandas.DataFrame
        One row per group, indexed by its label, then a row "(unknown)" if any group is
        missing or is a non-response, such as "Unknown" or "Sex Not Available". The columns
        are `count`, `selected`, `selection_rate`, `impact_ratio`; with `y_true`,
        `error_rate`, `true_positive_rate`, `false_negative_rate` and `false_positive_rate`;
        then `small` and `note`. Each rate and ratio is followed by its interval, as `_low`
        and `_high`. An undefined value is NaN, with the reason in `note` and no warning.
        `attrs` holds `pos_label`, `reference` and `confidence`.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 0, 0, 1, 1, 0, 0], list("FFFFMMMM")
    >>> table = lf.metrics.group_table(y_pred, sensitive_features=sex, pos_label=1, reference="M")
    >>> table["impact_ratio"].to_dict()
    {'F': 0.5, 'M': 1.0}
    """
    require_pos_label(pos_label)
    check_confidence(confidence)
    counts: GroupConfusion
    if group_probabilities is not None:
        counts = estimate_confusion(
            y_pred, sensitive_features, group_probabilities, pos_label, y_true, sample_weight
        )
    elif sensitive_features is None:
        raise TypeError("group_table needs sensitive_features or group_probabilities")
    else:
        counts = compute_confusion(y_pred, sensitive_features, pos_label, y_true, sample_weight)
    return build_group_table(
        counts, pos_label, y_true is not None, reference, confidence, min_group_size
    )


def build_group_table(
    counts: GroupConfusion,
    pos_label: Any,
    has_outcomes: bool,
    reference: Any = None,
    confidence: float = 0.95,
    min_group_size: int = MIN_GROUP_SIZE,
) -> pd.DataFrame:
    # Only these groups can be the default reference.
    is_eligible = (counts.count_informative_rows() >= max(min_group_size, 2))[:-1]
    reference_row, undefined_reason = _choose_reference(counts, reference, is_eligible)
    rates = [SELECTION]
    if has_outcomes:
        rates += [ERROR, TRUE_POSITIVE, FALSE_NEGATIVE, FALSE_POSITIVE]

    columns: dict[str, Any] = {"count": counts.counts, "selected": counts.n_selected}
    for rate in rates:
        values = counts.rates(rate)
        interval = compute_wilson_interval(values, counts.compute_effective_sizes(rate), confidence)
        columns |= _build_interval_columns(rate.name, values, *interval)
        if rate is SELECTION:
            ratios = _compute_impact_ratios(
                counts, reference_row, is_eligible & (reference is None), confidence
            )
            columns |= _build_interval_columns("impact_ratio", *ratios)
    columns["small"] = counts.count_informative_rows() < min_group_size
    columns["note"] = _build_notes(counts, rates, undefined_reason)

    table = pd.DataFrame(columns, index=pd.Index([*counts.labels, UNKNOWN], name="group"))
    table.attrs = {
        "pos_label": pos_label,
        "reference": None if reference_row is None else counts.labels[reference_row],
        "confidence": confidence,
    }
    return table if counts.counts[-1] else table.iloc[:-1].copy()


def _build_interval_columns(
    name: str, values: Floats, low: Floats, high: Floats
) -> dict[str, Floats]:
    return {name: values, f"{name}_low": low, f"{name}_high": high}


def _choose_reference(
    counts: GroupConfusion, reference: Any, is_eligible: NDArray[np.bool_]
) -> tuple[int | None, str]:
    """The reference group's row, or None and the reason why there can be no impact ratios."""
    rates = counts.rates(SELECTION)[:-1]
    row = None if reference is None else find_labels(counts.labels, [reference])[0]
    if row == -1:
        raise ValueError(f"reference={reference!r} is not among the groups: {counts.labels[:20]}")
    if np.count_nonzero(~np.isnan(rates)) < 2:
        return None, "no other group to compare with"
    if counts.is_one_decision:
        return None, f"{'everybody' if counts.n_selected[0] else 'nobody'} was selected"
    if row is None:
        if not is_eligible.any():
            return None, "every group is too small to be the default reference; name one"
        row = int(np.where(is_eligible, rates, -1).argmax())
        return (
            (row, "") if rates[row] > 0 else (None, "nobody was selected in any comparable group")
        )
    if np.isnan(rates[row]):
        return None, "the reference group has only one person"
    return (row, "") if rates[row] > 0 else (None, "nobody in the reference group was selected")


def _compute_impact_ratios(
    counts: GroupConfusion,
    reference: int | None,
    is_candidate: NDArray[np.bool_],
    confidence: float,
) -> Floats:
    """Three rows: the ratios, and their lower and upper limits.

    `is_candidate` marks the groups among which `reference` was chosen for its highest rate.
    """
    ratios = np.full((3, len(counts.labels) + 1), np.nan)
    if reference is not None:
        rates, sizes = counts.rates(SELECTION)[:-1], counts.compute_effective_sizes(SELECTION)[:-1]
        ratios[0, :-1] = counts.compute_ratios(SELECTION, reference)[:-1]
        correlations = counts.compute_correlations(SELECTION)
        ratios[1:, :-1] = compute_reference_ratio_interval(
            rates, sizes, reference, confidence, correlations
        )
        if len(rows := np.flatnonzero(is_candidate)) > 1:
            ratios[1:, rows] = compute_highest_ratio_interval(
                rates[rows],
                sizes[rows],
                confidence,
                None if correlations is None else correlations[np.ix_(rows, rows)],
            )
    return ratios


def _build_notes(counts: GroupConfusion, rates: list[Rate], undefined_reason: str) -> list[str]:
    # A dict per row, since several rates can be undefined for one reason.
    reasons: list[dict[str, None]] = [{} for _ in counts.row_counts]
    for row in np.flatnonzero(counts.counts[:-1] > 1) if undefined_reason else ():
        reasons[row][undefined_reason] = None
    reasons[-1]["group unknown, so not compared"] = None
    if counts.unknown_labels:
        reasons[-1][f"includes {', '.join(map(repr, counts.unknown_labels))}"] = None
    for rate in rates:
        for row in np.flatnonzero(np.isnan(counts.rates(rate))):
            reasons[row][counts.explain_undefined(rate, int(row))] = None
    return ["; ".join(row) for row in reasons]
