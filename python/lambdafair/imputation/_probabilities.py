"""The p%-rule from each row's group membership probabilities."""

import warnings
from typing import Any

import numpy as np

from lambdafair.exceptions import UnknownGroupWarning
from lambdafair.imputation._bounds import bounds
from lambdafair.imputation._counts import compute_min_max_ratio, describe_small_groups
from lambdafair.imputation._misclassification import (
    INDEPENDENT_MISSINGNESS,
)
from lambdafair.imputation._records import read_records
from lambdafair.imputation._results import ProbabilityEstimate
from lambdafair.metrics._confusion import divide
from lambdafair.metrics._intervals import check_confidence, compute_p_rule_interval
from lambdafair.metrics._memberships import Memberships


def p_rule_from_probabilities(
    y_pred: Any,
    probabilities: Any,
    *,
    pos_label: Any,
    sensitive_features: Any = None,
    confidence: float = 0.95,
) -> ProbabilityEstimate:
    """Estimate the p%-rule, for any number of groups, from group membership probabilities.

    `p_rule` regresses the decisions on the probabilities. `weighted_p_rule` counts each row
    fractionally in every group; under the stated assumptions that underestimates disparity, as
    misclassified labels do. It is the correct estimator instead when the decision depends on the
    group only through the probabilities, as when both are computed from the same features.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    probabilities : DataFrame, dict or array-like of shape (n_samples, n_groups)
        One column per group, named by its label; used for the rows of unknown group. A row
        that is all NaN counts in `bounds` but in neither estimate, and causes an
        `UnknownGroupWarning`.
    pos_label : int, bool or str
        The favourable label.
    sensitive_features : array-like of shape (n_samples,), default=None
        The group of each row, or a missing value if it is unknown. None means that all are
        unknown.
    confidence : float, default=0.95
        The confidence level of the interval for `p_rule`.

    Returns
    -------
    ProbabilityEstimate
        Both estimates, with their assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> probabilities = {"F": [1, 1, 0.5, 0.5, 0, 0], "M": [0, 0, 0.5, 0.5, 1, 1]}
    >>> y_pred = [1, 0, 1, 0, 1, 1]
    >>> estimate = lf.imputation.p_rule_from_probabilities(y_pred, probabilities, pos_label=1)
    >>> round(estimate.p_rule, 2), round(estimate.weighted_p_rule, 2)
    (0.45, 0.6)
    """
    records = read_records(y_pred, sensitive_features, pos_label, probabilities)
    if records.probabilities is None:
        raise ValueError("probabilities must be a table with a column per group, not None")
    check_confidence(confidence)
    counts, memberships = records.counts, Memberships(records.groups, records.probabilities)

    notes: tuple[str, ...] = ()
    if unknown_count := np.count_nonzero(memberships.find_unknown_rows()):
        notes = (
            f"{unknown_count:,} of {len(records.selected):,} people have no group probabilities, "
            "so their group is unknown: the estimates leave them out, and the bounds include them",
        )
        warnings.warn(notes[0], UnknownGroupWarning, stacklevel=2)

    selected_counts, sizes = records.selected @ memberships.matrix, memberships.count_rows()
    estimate = memberships.estimate_rates(records.selected).clip_rates()
    rates = estimate.rates
    p_rule, low, high = compute_p_rule_interval(estimate, confidence)
    if np.isnan(rates).any():
        rates = np.full(len(sizes), np.nan)
        notes += (
            "undefined: no single set of rates within [0, 1] fits. The probabilities may say too "
            "little about a group, or the assumptions may fail",
        )
    elif not selected_counts.any():
        notes += ("undefined: nobody was selected",)
    return ProbabilityEstimate(
        p_rule=p_rule,
        p_rule_low=low,
        p_rule_high=high,
        confidence=confidence,
        rates=dict(zip(counts.groups, rates.tolist(), strict=True)),
        weighted_p_rule=compute_min_max_ratio(divide(selected_counts, sizes)),
        bounds=bounds(counts),
        notes=notes + describe_small_groups(counts.groups, sizes),
        assumptions=(
            "the probabilities are calibrated",
            "within each group, the probabilities are independent of the decision",
            INDEPENDENT_MISSINGNESS,
            "the rows are independent draws; only the interval allows for sampling error",
        ),
    )
