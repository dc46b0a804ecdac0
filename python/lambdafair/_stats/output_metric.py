"""The metric D between two outputs. It mirrors `OutputMetric` in the model crate."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lambdafair._stats.total_variation import compute_total_variation

type OutputMetric = Literal["probability", "log_odds"]

# The difference in log-odds that is a distance of 1.
LOG_ODDS_SCALE = 4.0
_MIN_PROBABILITY = 1e-6


def compute_output_distance(
    first: NDArray[np.float64], second: NDArray[np.float64], output: OutputMetric
) -> NDArray[np.float64]:
    """Return D over the last axis. A single column is the second of two classes."""
    if output == "probability":
        return compute_total_variation(first, second)
    log_ratios = compute_clipped_logs(first) - compute_clipped_logs(second)
    return np.minimum(1, np.ptp(log_ratios, axis=-1) / LOG_ODDS_SCALE)


def compute_clipped_logs(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the clipped log-probability of each class. Of two, the second determines both."""
    clipped = np.clip(scores, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    if scores.shape[-1] <= 2:
        clipped = np.stack([1 - clipped[..., -1], clipped[..., -1]], axis=-1)
    return np.log(clipped)
