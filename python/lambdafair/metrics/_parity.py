"""Scalar group fairness metrics."""

import warnings
from typing import Any, Literal

import numpy as np

from lambdafair._data.groups import MIN_GROUP_SIZE
from lambdafair.exceptions import (
    OneDecisionWarning,
    SmallGroupWarning,
    UndefinedMetricWarning,
    UnknownGroupWarning,
)
from lambdafair.metrics._confusion import (
    FALSE_POSITIVE,
    SELECTION,
    TRUE_POSITIVE,
    GroupConfusion,
    Rate,
    compute_confusion,
)
from lambdafair.metrics._inputs import check_same_rows, require_pos_label

Method = Literal["between_groups", "to_overall"]
Aggregate = Literal["worst_case", "mean"]


def p_rule(
    y_pred: Any, *, sensitive_features: Any, pos_label: Any, sample_weight: Any = None
) -> float:
    """Compute the p%-rule: the lowest selection rate of any group divided by the highest.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    pos_label : int, bool or str
        The favourable label.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.

    Returns
    -------
    float
        The disparate impact ratio, in [0, 1], or NaN if it is undefined. 1 is parity.

    Warns
    -----
    UndefinedMetricWarning
        If the result is NaN. The message gives the reason.
    UnknownGroupWarning
        If rows of unknown group, such as "Sex Not Available", are excluded.
    SmallGroupWarning
        If a group of under 30 rows determines the result and a larger group exists. The
        message gives the result without the small groups.
    OneDecisionWarning
        If every row is selected.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 0, 0, 1, 1, 0, 0], list("FFFFMMMM")
    >>> lf.metrics.p_rule(y_pred, sensitive_features=sex, pos_label=1)
    0.5
    """
    require_pos_label(pos_label)
    counts = compute_confusion(y_pred, sensitive_features, pos_label, None, sample_weight)
    return _compare_groups(counts, [SELECTION], "ratio", "between_groups")


def demographic_parity_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    pos_label: Any = None,
) -> float:
    """Compute the largest difference in selection rate between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        Not used; accepted for compatibility with fairlearn.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The difference, in [0, 1], or NaN if it is undefined. 0 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 1, 0, 1, 1, 1, 0], list("FFFFMMMM")
    >>> lf.metrics.demographic_parity_difference(None, y_pred, sensitive_features=sex)
    0.25
    """
    check_same_rows(y_pred=y_pred, y_true=y_true)
    counts = compute_confusion(y_pred, sensitive_features, pos_label, None, sample_weight)
    return _compare_groups(counts, [SELECTION], "difference", method)


def demographic_parity_ratio(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    pos_label: Any = None,
) -> float:
    """Compute the smallest ratio of selection rates between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        Not used; accepted for compatibility with fairlearn.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The ratio, in [0, 1], or NaN if it is undefined. 1 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 1, 0, 1, 1, 1, 0], list("FFFFMMMM")
    >>> lf.metrics.demographic_parity_ratio(None, y_pred, sensitive_features=sex)
    0.666...
    """
    check_same_rows(y_pred=y_pred, y_true=y_true)
    counts = compute_confusion(y_pred, sensitive_features, pos_label, None, sample_weight)
    return _compare_groups(counts, [SELECTION], "ratio", method)


def equal_opportunity_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    pos_label: Any = None,
) -> float:
    """Compute the largest difference in true positive rate between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The difference, in [0, 1], or NaN if it is undefined. 0 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 1, 0, 1, 1, 1, 0]
    >>> sex = list("FFFFMMMM")
    >>> lf.metrics.equal_opportunity_difference(y_true, y_pred, sensitive_features=sex)
    0.5
    """
    counts = compute_confusion(
        y_pred, sensitive_features, pos_label, _require_y_true(y_true), sample_weight
    )
    return _compare_groups(counts, [TRUE_POSITIVE], "difference", method)


def equal_opportunity_ratio(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    pos_label: Any = None,
) -> float:
    """Compute the smallest ratio of true positive rates between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The ratio, in [0, 1], or NaN if it is undefined. 1 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 1, 0, 1, 1, 1, 0]
    >>> sex = list("FFFFMMMM")
    >>> lf.metrics.equal_opportunity_ratio(y_true, y_pred, sensitive_features=sex)
    0.5
    """
    counts = compute_confusion(
        y_pred, sensitive_features, pos_label, _require_y_true(y_true), sample_weight
    )
    return _compare_groups(counts, [TRUE_POSITIVE], "ratio", method)


def equalized_odds_difference(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    agg: Aggregate = "worst_case",
    pos_label: Any = None,
) -> float:
    """Compute the largest difference in true or false positive rate between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    agg : {"worst_case", "mean"}, default="worst_case"
        How to combine the differences of the true and the false positive rate.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The difference, in [0, 1], or NaN if it is undefined. 0 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 1, 0, 1, 1, 1, 0]
    >>> sex = list("FFFFMMMM")
    >>> lf.metrics.equalized_odds_difference(y_true, y_pred, sensitive_features=sex)
    0.5
    """
    counts = compute_confusion(
        y_pred, sensitive_features, pos_label, _require_y_true(y_true), sample_weight
    )
    return _compare_groups(counts, [TRUE_POSITIVE, FALSE_POSITIVE], "difference", method, agg)


def equalized_odds_ratio(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    method: Method = "between_groups",
    sample_weight: Any = None,
    agg: Aggregate = "worst_case",
    pos_label: Any = None,
) -> float:
    """Compute the smallest ratio of true or false positive rates between groups.

    The warnings are those of `p_rule`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The group of each row. Several columns define their intersections.
    method : {"between_groups", "to_overall"}, default="between_groups"
        Whether to compare groups with each other or with the overall rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights. Rows of weight 0 are excluded.
    agg : {"worst_case", "mean"}, default="worst_case"
        How to combine the ratios of the true and the false positive rate.
    pos_label : int, bool or str, default=None
        The favourable label. None means 1, and requires labels in {0, 1} or {-1, 1}.

    Returns
    -------
    float
        The ratio, in [0, 1], or NaN if it is undefined. 1 is parity.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 1, 0, 1, 1, 1, 0]
    >>> sex = list("FFFFMMMM")
    >>> lf.metrics.equalized_odds_ratio(y_true, y_pred, sensitive_features=sex)
    0.5
    """
    counts = compute_confusion(
        y_pred, sensitive_features, pos_label, _require_y_true(y_true), sample_weight
    )
    return _compare_groups(counts, [TRUE_POSITIVE, FALSE_POSITIVE], "ratio", method, agg)


def _require_y_true(y_true: Any) -> Any:
    if y_true is None:
        raise ValueError("y_true must not be None: this metric compares y_pred with y_true")
    return y_true


def _compare_groups(
    counts: GroupConfusion,
    rates: list[Rate],
    comparison: Literal["difference", "ratio"],
    method: Method,
    agg: Aggregate = "worst_case",
) -> float:
    if method not in ("between_groups", "to_overall"):
        raise ValueError(f"method must be 'between_groups' or 'to_overall', not {method!r}")
    if agg not in ("worst_case", "mean"):
        raise ValueError(f"agg must be 'worst_case' or 'mean', not {agg!r}")
    if n_unknown := counts.counts[-1]:
        labels = ", ".join(map(repr, counts.unknown_labels))
        including = labels and f" (including {labels})"
        warnings.warn(
            f"The group of {n_unknown:,} of {counts.counts.sum():,} rows is unknown{including}, "
            "and the metric excludes them. lambdafair.imputation bounds their effect.",
            UnknownGroupWarning,
            stacklevel=3,
        )

    if reason := _find_undefined_reason(counts, rates, comparison):
        warnings.warn(f"The metric is undefined: {reason}.", UndefinedMetricWarning, 3)
        return np.nan
    metric = _compute_metric(counts, rates, comparison, method, agg)
    if counts.is_one_decision and counts.n_selected[0]:
        message = (
            "Every row has the favourable decision, so the metric shows parity for any scores. "
            "Pass y_pred at the cutoff that is used in practice."
        )
        warnings.warn(message, OneDecisionWarning, stacklevel=3)
    elif warning := _describe_small_groups(counts, metric, rates, comparison, method, agg):
        warnings.warn(warning, SmallGroupWarning, stacklevel=3)
    return metric


def _describe_small_groups(
    counts: GroupConfusion,
    metric: float,
    rates: list[Rate],
    comparison: str,
    method: Method,
    agg: Aggregate,
) -> str | None:
    """The warning, if larger groups exist and the extreme rate of a small one sets `metric`."""
    sizes = counts.counts[:-1]
    is_small = sizes < MIN_GROUP_SIZE
    if is_small.all() or not is_small.any():
        return None
    large_groups = counts.select_groups(~is_small)
    is_extreme = np.zeros_like(is_small)
    for rate in rates:
        values = counts.rates(rate)[:-1]
        is_extreme |= (values < values[~is_small].min()) | (values > values[~is_small].max())
    is_undefined = _find_undefined_reason(large_groups, rates, comparison) is not None
    large_metric = (
        np.nan if is_undefined else _compute_metric(large_groups, rates, comparison, method, agg)
    )
    if large_metric == metric or not is_extreme.any():
        return None
    groups = ", ".join(
        f"{counts.labels[row]!r} ({sizes[row]} rows)" for row in np.flatnonzero(is_extreme)[:5]
    )
    return (
        f"Small groups determine this value of {metric:.4g}: {groups}. Among groups of at least "
        f"{MIN_GROUP_SIZE} rows it is {'undefined' if is_undefined else f'{large_metric:.4g}'}. "
        "group_table gives each group's interval."
    )


def _compute_metric(
    counts: GroupConfusion, rates: list[Rate], comparison: str, method: Method, agg: Aggregate
) -> float:
    disparities = []
    for rate in rates:
        values = counts.rates(rate)[:-1]
        low, high = values.min(), values.max()
        if method == "between_groups" and comparison == "ratio":
            disparities.append(counts.compute_ratios(rate, int(values.argmax()))[:-1].min())
        elif method == "between_groups":
            disparities.append(high - low)
        else:
            overall = counts.compute_overall_rate(rate)
            disparities.append(
                max(high - overall, overall - low)
                if comparison == "difference"
                else min(low / overall, overall / high)
            )
    if agg == "mean":
        return float(np.mean(disparities))
    return float(max(disparities) if comparison == "difference" else min(disparities))


def _find_undefined_reason(
    counts: GroupConfusion, rates: list[Rate], comparison: str
) -> str | None:
    return next(
        filter(None, (_explain_undefined_rate(counts, rate, comparison) for rate in rates)), None
    )


def _explain_undefined_rate(counts: GroupConfusion, rate: Rate, comparison: str) -> str | None:
    if not counts.labels:
        return "no row has a known group"
    if len(counts.labels) == 1:
        return f"{counts.labels[0]!r} is the only group"
    values = counts.rates(rate)[:-1]
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        return (
            f"group {counts.labels[row]!r} has {counts.explain_undefined(rate, row)}; "
            "group_table gives the other groups' rates"
        )
    if comparison == "ratio" and not values.any():
        return "no row was selected" if rate is SELECTION else f"every group's {rate.name} is 0"
    return None
