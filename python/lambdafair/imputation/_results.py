"""Result types. Each holds its assumptions and the assumption-free bounds."""

from dataclasses import dataclass, fields
from typing import Any

from lambdafair.imputation._bounds import Bounds


@dataclass(frozen=True, kw_only=True, repr=False)
class _Result:
    bounds: Bounds
    assumptions: tuple[str, ...]
    #: Why a metric is NaN or None, and any sign that the data contradict the assumptions.
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        metrics = fields(self)[len(fields(_Result)) :]
        return "\n".join(
            [
                *(f"{field.name}: {_format_value(getattr(self, field.name))}" for field in metrics),
                *(f"Note: {note}" for note in self.notes),
                "Assuming that:",
                *(f"- {assumption}" for assumption in self.assumptions),
                "Without these assumptions, the true p%-rule lies between "
                f"{self.bounds.low:.4f} and {self.bounds.high:.4f}.",
            ]
        )


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key!r} {_format_value(item)}" for key, item in value.items())
    return f"{value:.4f}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, kw_only=True, repr=False)
class Shift(_Result):
    """The bias of the p%-rule that imputation errors cause.

    Attributes
    ----------
    observed_p_rule : float
        The p%-rule on known and imputed labels together.
    true_p_rule : float
        The p%-rule on the true groups.
    shift : float
        `observed_p_rule - true_p_rule`.
    bounds : Bounds
        The assumption-free bounds on the true p%-rule.
    assumptions : tuple of str
        The assumptions of the estimates.
    notes : tuple of str
        Why a value is NaN or None, and any evidence against the assumptions.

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

    observed_p_rule: float
    true_p_rule: float
    shift: float


@dataclass(frozen=True, kw_only=True, repr=False)
class ErrorLimit(_Result):
    """The largest imputation error that satisfies a tolerance or a threshold.

    Attributes
    ----------
    total_error : float
        The sum of the two groups' error rates.
    error_rates : dict of str to float
        The error rate of each group.
    true_p_rule : float
        The p%-rule on the true groups.
    bounds : Bounds
        The assumption-free bounds on the true p%-rule.
    assumptions : tuple of str
        The assumptions of the estimates.
    notes : tuple of str
        Why a value is NaN or None, and any evidence against the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> round(lf.imputation.max_error(counts, tolerance=0.02).total_error, 2)
    0.2
    """

    total_error: float
    error_rates: dict[str, float]
    true_p_rule: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Checks(_Result):
    """The number of imputed rows to verify, and the effect on the observed p%-rule.

    Attributes
    ----------
    n_checks : int or None
        The number of rows; None if the p%-rule is undefined.
    p_rule_before, p_rule_after : float
        The observed p%-rule before and after verification.
    true_p_rule : float
        The p%-rule on the true groups.
    bounds : Bounds
        The assumption-free bounds on the true p%-rule.
    assumptions : tuple of str
        The assumptions of the estimates.
    notes : tuple of str
        Why a value is NaN or None, and any evidence against the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> lf.imputation.min_checks(counts, total_error=0.4, tolerance=0.02).n_checks
    1017
    """

    n_checks: int | None
    p_rule_before: float
    p_rule_after: float
    true_p_rule: float


@dataclass(frozen=True, kw_only=True, repr=False)
class ProbabilityEstimate(_Result):
    """Estimates of the p%-rule from group membership probabilities.

    Attributes
    ----------
    p_rule : float
        The regression estimate.
    p_rule_low, p_rule_high : float
        Its confidence interval.
    confidence : float
        The level of that interval.
    rates : dict of str to float
        The regression estimate of each group's selection rate.
    weighted_p_rule : float
        The estimate that weights each row by its probabilities.
    bounds : Bounds
        The assumption-free bounds on the true p%-rule.
    assumptions : tuple of str
        The assumptions of the estimates.
    notes : tuple of str
        Why a value is NaN or None, and any evidence against the assumptions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> probabilities = {"F": [1, 1, 0.5, 0.5, 0, 0], "M": [0, 0, 0.5, 0.5, 1, 1]}
    >>> y_pred = [1, 0, 1, 0, 1, 1]
    >>> estimate = lf.imputation.p_rule_from_probabilities(y_pred, probabilities, pos_label=1)
    >>> round(estimate.p_rule, 2), round(estimate.weighted_p_rule, 2)
    (0.45, 0.6)
    """

    p_rule: float
    p_rule_low: float
    p_rule_high: float
    confidence: float
    rates: dict[str, float]
    weighted_p_rule: float
