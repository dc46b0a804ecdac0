"""Sensitivity of the p%-rule to imputation errors."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from lambdafair._utils.validation import check_number
from lambdafair.imputation._counts import Counts, PerGroup
from lambdafair.imputation._misclassification import (
    ROUNDING_TOLERANCE,
    MisclassificationModel,
    read_errors,
    read_split,
)
from lambdafair.imputation._results import Checks, ErrorLimit, Shift

_ERROR_STEPS = 10**9


def after_imputation(
    counts: Counts,
    *,
    error_rates: PerGroup | None = None,
    total_error: float | None = None,
    mix: PerGroup | None = None,
) -> Shift:
    """Predict the p%-rule on imputed labels, and its shift from the true value.

    Parameters
    ----------
    counts : Counts
        The counts of two groups. The known selection rates are treated as the true ones.
    error_rates : dict or array-like of shape (2,), default=None
        For each true group, the fraction of its imputed rows that get the other label.
    total_error : float, default=None
        The sum of two equal error rates: 0.2 means that 10% of the imputed labels are wrong.
        Pass exactly one of `error_rates` and `total_error`.
    mix : dict or array-like of shape (2,), default=None
        Each group's true fraction of the unknown rows. None uses the known rows' fractions.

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
    >>> result = lf.imputation.after_imputation(counts, total_error=0.2)
    >>> round(result.observed_p_rule, 2), round(result.true_p_rule, 2)
    (0.62, 0.6)
    """
    model = MisclassificationModel.from_counts(counts, mix)
    observed = model.compute_observed_p_rule(read_errors(counts, total_error, error_rates))
    return Shift(
        observed_p_rule=observed,
        true_p_rule=model.true_p_rule,
        shift=observed - model.true_p_rule,
        **model.build_result_fields(*model.explain_undefined()),
    )


def max_error(
    counts: Counts,
    *,
    tolerance: float | None = None,
    threshold: float | None = None,
    error_split: PerGroup | None = None,
    mix: PerGroup | None = None,
) -> ErrorLimit:
    """Find the largest imputation error that satisfies `tolerance` or `threshold`.

    Parameters
    ----------
    counts : Counts
        The counts of two groups. The known selection rates are treated as the true ones.
    tolerance : float, default=None
        The largest acceptable shift of the p%-rule.
    threshold : float, default=None
        A value, such as 0.8, that must not separate the observed p%-rule from the true one.
        Pass exactly one of `tolerance` and `threshold`.
    error_split : dict or array-like of shape (2,), default=None
        Each group's fraction of the total error. None means 0.5 each.
    mix : dict or array-like of shape (2,), default=None
        Each group's true fraction of the unknown rows. None uses the known rows' fractions.

    Returns
    -------
    ErrorLimit
        The total error and the error rate of each group, with the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> round(lf.imputation.max_error(counts, tolerance=0.02).total_error, 2)
    0.2
    """
    model = MisclassificationModel.from_counts(counts, mix)
    split = read_split(counts, error_split)
    is_acceptable = _build_criterion(model.true_p_rule, tolerance, threshold)

    def is_unacceptable(step: int) -> bool:
        return not is_acceptable(model.compute_observed_p_rule(split * step / _ERROR_STEPS))

    notes = model.explain_undefined()
    # The rates converge monotonically as the error grows, so bisection applies.
    total = (
        np.nan
        if notes
        else (bisect_left(range(_ERROR_STEPS + 1), True, key=is_unacceptable) - 1) / _ERROR_STEPS
    )
    if total == 1:
        notes = ("the conclusion holds even if the labels are guessed at random",)
    return ErrorLimit(
        total_error=total,
        error_rates=dict(zip(counts.groups, (total * split).tolist(), strict=True)),
        true_p_rule=model.true_p_rule,
        **model.build_result_fields(*notes),
    )


def min_checks(
    counts: Counts,
    *,
    error_rates: PerGroup | None = None,
    total_error: float | None = None,
    tolerance: float | None = None,
    threshold: float | None = None,
    mix: PerGroup | None = None,
) -> Checks:
    """Find how many imputed rows to verify to satisfy `tolerance` or `threshold`.

    The rows are assumed to be sampled at random. Verifying all of them always suffices.

    Parameters
    ----------
    counts : Counts
        The counts of two groups. The known selection rates are treated as the true ones.
    error_rates : dict or array-like of shape (2,), default=None
        For each true group, the fraction of its imputed rows that get the other label.
    total_error : float, default=None
        The sum of two equal error rates: 0.2 means that 10% of the imputed labels are wrong.
        Pass exactly one of `error_rates` and `total_error`.
    tolerance : float, default=None
        The largest acceptable shift of the p%-rule.
    threshold : float, default=None
        A value, such as 0.8, that must not separate the observed p%-rule from the true one.
        Pass exactly one of `tolerance` and `threshold`.
    mix : dict or array-like of shape (2,), default=None
        Each group's true fraction of the unknown rows. None uses the known rows' fractions.

    Returns
    -------
    Checks
        The minimum number of rows, with the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> lf.imputation.min_checks(counts, total_error=0.4, tolerance=0.02).n_checks
    1017
    """
    model = MisclassificationModel.from_counts(counts, mix)
    errors = read_errors(counts, total_error, error_rates)
    is_acceptable = _build_criterion(model.true_p_rule, tolerance, threshold)

    def compute_observed(n_checks: int) -> float:
        return model.compute_observed_p_rule(errors * (1 - n_checks / max(counts.unknown, 1)))

    notes = model.explain_undefined()
    n_checks = bisect_left(
        range(counts.unknown), True, key=lambda k: is_acceptable(compute_observed(k))
    )
    return Checks(
        n_checks=None if notes else n_checks,
        p_rule_before=compute_observed(0),
        p_rule_after=compute_observed(n_checks),
        true_p_rule=model.true_p_rule,
        **model.build_result_fields(
            *notes, extra_assumptions=("the people checked are picked at random",)
        ),
    )


def _build_criterion(
    true_p_rule: float, tolerance: float | None, threshold: float | None
) -> Callable[[float], bool]:
    """A predicate on the observed p%-rule, from exactly one of `tolerance` and `threshold`."""
    if tolerance is not None and threshold is None:
        check_number("tolerance", tolerance, 0, 1)
        return lambda observed: abs(observed - true_p_rule) <= tolerance + ROUNDING_TOLERANCE
    if threshold is not None and tolerance is None:
        check_number("threshold", threshold, 0, 1)
        min_passing = threshold - ROUNDING_TOLERANCE
        return lambda observed: (observed >= min_passing) == (true_p_rule >= min_passing)
    raise TypeError("give either tolerance or threshold")
