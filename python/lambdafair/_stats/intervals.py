"""Confidence intervals for proportions."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]


def compute_wilson_interval(
    rates: Floats, sizes: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """Return the lower and upper limits of Wilson's score interval for each proportion."""
    z_squared_over_n = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / sizes
    center, denominator = rates + z_squared_over_n / 2, 1 + z_squared_over_n
    half_width = np.sqrt(z_squared_over_n * rates * (1 - rates) + z_squared_over_n**2 / 4)
    low, high = (center - half_width) / denominator, (center + half_width) / denominator
    # Clipping removes the rounding error at rates of exactly 0 and 1.
    return np.clip(low, 0, rates), np.clip(high, rates, 1)
