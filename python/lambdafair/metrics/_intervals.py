"""Closed-form confidence intervals, so that the table needs no resampling and no seed."""

import math

import numpy as np

from lambdafair._stats.intervals import compute_wilson_interval
from lambdafair.metrics._confusion import Floats, divide
from lambdafair.metrics._memberships import RateEstimate

Interval = tuple[Floats, Floats]


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}")


def compute_reference_ratio_interval(
    rates: Floats,
    sizes: Floats,
    reference: int,
    confidence: float,
    correlations: Floats | None = None,
) -> Interval:
    """An interval for each rate divided by that of a prespecified group."""
    low, high = compute_wilson_interval(rates, sizes, confidence)
    correlation = 0.0 if correlations is None else correlations[reference]
    ratio_low = _compute_ratio_low(rates, low, rates[reference], high[reference], correlation)
    ratio_high = divide(
        1.0, _compute_ratio_low(rates[reference], low[reference], rates, high, correlation)
    )
    ratio_low[reference] = ratio_high[reference] = 1
    return ratio_low, ratio_high


def compute_highest_ratio_interval(
    rates: Floats, sizes: Floats, confidence: float, correlations: Floats | None = None
) -> Interval:
    """An interval for each rate over the highest true rate, whichever group that belongs to.

    The maximum of noisy rates is biased upward and the minimum downward, so uncorrected intervals
    would find disparity among equal groups. The upper limits, which are the evidence of disparity,
    are therefore Bonferroni-corrected for all pairs of groups.
    """
    n_pairs = math.comb(int(np.count_nonzero(~np.isnan(rates))), 2)
    low, high = compute_wilson_interval(rates, sizes, confidence)
    corrected_low, corrected_high = compute_wilson_interval(
        rates, sizes, 1 - (1 - confidence) / n_pairs
    )
    max_other = _compute_max_of_others(rates)
    correlation: Floats | float = 0.0
    if correlations is not None:
        # Each group's correlation with the highest other group.
        second, best = np.argsort(np.nan_to_num(rates, nan=-1))[-2:]
        correlation = np.where(
            np.arange(len(rates)) == best, correlations[second], correlations[best]
        )
    ratio_low = _compute_ratio_low(rates, low, max_other, _compute_max_of_others(high), correlation)
    ratio_high = divide(
        1.0,
        _compute_ratio_low(
            max_other, _compute_max_of_others(corrected_low), rates, corrected_high, correlation
        ),
    )
    return np.minimum(ratio_low, 1), np.minimum(ratio_high, 1)


def compute_p_rule_interval(
    estimate: RateEstimate, confidence: float = 0.95
) -> tuple[float, float, float]:
    """The p%-rule and its interval; NaN if a rate is undefined, or if no row is selected."""
    rates, sizes, correlations, _ = estimate.clip_rates()
    if len(rates) < 2 or not rates.max() > 0:
        return math.nan, math.nan, math.nan
    low, high = compute_highest_ratio_interval(rates, sizes, confidence, correlations)
    return float(rates.min() / rates.max()), float(low.min()), float(np.nanmin(high))


def _compute_max_of_others(values: Floats) -> Floats:
    second, best = np.sort(values[~np.isnan(values)])[-2:]
    return np.where(values == best, second, best)


def _compute_ratio_low(
    top: Floats, top_low: Floats, bottom: Floats, bottom_high: Floats, correlation: Floats | float
) -> Floats:
    """The lower limit of top / bottom by the method of variance estimates recovery (MOVER).

    It is the root r of (top - r bottom)² = a² + r² b² - 2 r a b correlation, where
    a = top - top_low and b = bottom_high - bottom.
    """
    constant = top_low * (2 * top - top_low)
    quadratic = bottom_high * (2 * bottom - bottom_high)
    linear = top * bottom - correlation * (top - top_low) * (bottom_high - bottom)
    root = np.sqrt(np.maximum(linear**2 - constant * quadratic, 0))
    return np.where((top == 0) & ~np.isnan(bottom), 0.0, divide(constant, linear + root))
