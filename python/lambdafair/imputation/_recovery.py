"""Misclassification correction: the true p%-rule from the observed one."""

from typing import Any

import numpy as np

from lambdafair._data.groups import Groups
from lambdafair._data.label_lookup import find_labels
from lambdafair._utils.validation import check_number
from lambdafair.imputation._counts import Counts, PerGroup, compute_min_max_ratio
from lambdafair.imputation._misclassification import (
    MisclassificationModel,
    build_confusion_matrix,
    read_errors,
    require_two_groups,
    solve_bounded,
)
from lambdafair.imputation._records import Records, read_records
from lambdafair.imputation._results import Shift
from lambdafair.metrics._confusion import Floats
from lambdafair.metrics._inputs import check_same_rows, read_groups
from lambdafair.metrics._memberships import relabel_groups


def recover(
    counts: Counts,
    observed_p_rule: float,
    *,
    error_rates: PerGroup | None = None,
    total_error: float | None = None,
    mix: PerGroup | None = None,
    lower_group: Any = None,
) -> Shift:
    """Correct a p%-rule that was measured on known and imputed labels together.

    Parameters
    ----------
    counts : Counts
        The counts of two groups.
    observed_p_rule : float
        The measured p%-rule, in [0, 1].
    error_rates : dict or array-like of shape (2,), default=None
        For each true group, the fraction of its imputed rows that get the other label.
    total_error : float, default=None
        The sum of two equal error rates: 0.2 means that 10% of the imputed labels are wrong.
        Pass exactly one of `error_rates` and `total_error`.
    mix : dict or array-like of shape (2,), default=None
        Each group's true fraction of the unknown rows. None uses the known rows' fractions.
    lower_group : int, bool or str, default=None
        The group with the lower observed rate. None selects it from the known rows.

    Returns
    -------
    Shift
        The observed and the true p%-rule, with the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> round(lf.imputation.recover(counts, 0.62, total_error=0.2).true_p_rule, 2)
    0.6
    """
    model = MisclassificationModel.from_counts(counts, mix)
    errors = read_errors(counts, total_error, error_rates)
    check_number("observed_p_rule", observed_p_rule, 0, 1)
    rates = counts.rates
    if lower_group is not None:
        (lower,) = find_labels(counts.groups, [lower_group])
    else:
        lower = int(rates.argmin()) if rates.min() < rates.max() else -1
    if lower < 0:
        raise ValueError(f"lower_group must name the one of {counts.groups} with the lower rate")
    # The p%-rule fixes the rates only up to a factor, so no upper limit applies to them.
    observed = np.where(np.arange(2) == lower, observed_p_rule, 1.0)
    return _solve_true_rates(model, errors, observed, max_rate=np.inf)


def recover_from_labels(
    y_pred: Any,
    *,
    imputed: Any,
    pos_label: Any,
    sensitive_features: Any = None,
    error_rates: PerGroup | None = None,
    total_error: float | None = None,
) -> Shift:
    """Compute the p%-rule on known and imputed labels together, and correct it.

    The group fractions of the unknown rows are estimated from `imputed` and the error rates.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    imputed : array-like of shape (n_samples,)
        The imputed group of each row; used for the rows of unknown group.
    pos_label : int, bool or str
        The favourable label.
    sensitive_features : array-like of shape (n_samples,), default=None
        The group of each row, or a missing value if it is unknown. None means that all are
        unknown.
    error_rates : dict or array-like of shape (2,), default=None
        For each true group, the fraction of its imputed rows that get the other label.
    total_error : float, default=None
        The sum of two equal error rates: 0.2 means that 10% of the imputed labels are wrong.
        Pass exactly one of `error_rates` and `total_error`.

    Returns
    -------
    Shift
        The observed and the true p%-rule, with the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 0, 0, 1, 1, 0, 0], list("FFFFMMMM")
    >>> result = lf.imputation.recover_from_labels(
    ...     y_pred, imputed=sex, pos_label=1, total_error=0.2
    ... )
    >>> round(result.observed_p_rule, 2), round(result.true_p_rule, 2)
    (0.5, 0.41)
    """
    check_same_rows(y_pred=y_pred, sensitive_features=sensitive_features, imputed=imputed)
    records = read_records(y_pred, sensitive_features, pos_label)
    known, imputed_groups = records.groups, read_groups(imputed, "imputed")
    labels = read_groups([*known.labels, *imputed_groups.labels]).labels
    known, imputed_groups = relabel_groups(known, labels), relabel_groups(imputed_groups, labels)
    filled = Groups(np.where(known.codes < 0, imputed_groups.codes, known.codes), labels)

    counts = Records(records.selected, known).counts
    require_two_groups(counts)
    errors = read_errors(counts, total_error, error_rates)
    observed_counts = Records(records.selected, filled).counts
    if observed_counts.unknown:
        raise ValueError(
            f"imputed has no label for {observed_counts.unknown:,} rows of unknown group"
        )
    if counts.unknown == 0:
        return _solve_true_rates(
            MisclassificationModel.from_counts(counts, None),
            errors,
            observed_counts.rates,
            max_rate=1,
        )

    label_fractions = np.subtract(observed_counts.known, counts.known) / counts.unknown
    mix = solve_bounded(build_confusion_matrix(errors), label_fractions, limit=1)
    if mix is None:
        reason = "unreachable: no single mix of groups gives these labels at these error rates"
        return _build_shift(
            MisclassificationModel(counts, label_fractions), observed_counts.rates, None, reason
        )
    return _solve_true_rates(
        MisclassificationModel(counts, mix), errors, observed_counts.rates, max_rate=1
    )


def _solve_true_rates(
    model: MisclassificationModel, errors: Floats, observed: Floats, *, max_rate: float
) -> Shift:
    if np.isnan(compute_min_max_ratio(observed)):
        reason = "undefined: nobody was selected, or a group has fewer than two people"
        return _build_shift(model, observed, None, reason)
    true = solve_bounded(model.compute_mixing_matrix(errors), observed, limit=max_rate)
    if true is None:
        reason = (
            "unreachable: no single pair of true rates would be observed so at these error rates. "
            "The errors may be smaller than stated, or depend on the decision"
        )
        return _build_shift(model, observed, None, reason)
    return _build_shift(model, observed, true)


def _build_shift(
    model: MisclassificationModel, observed: Floats, true: Floats | None, *notes: str
) -> Shift:
    observed_p_rule = compute_min_max_ratio(observed)
    true_p_rule = np.nan if true is None else compute_min_max_ratio(true)
    return Shift(
        observed_p_rule=observed_p_rule,
        true_p_rule=true_p_rule,
        shift=observed_p_rule - true_p_rule,
        **model.build_result_fields(*notes),
    )
