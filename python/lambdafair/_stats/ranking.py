"""How well scores rank one class above the others."""

import math

import numpy as np
from numpy.typing import NDArray


def compute_auc(scores: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> float:
    """The Mann-Whitney statistic, with ties counted as half; NaN without both classes."""
    ranks = np.unique(scores, return_inverse=True)[1]
    negatives, positives = np.bincount(ranks, ~is_positive), np.bincount(ranks, is_positive)
    pair_count = positives.sum() * negatives.sum()
    wins = positives @ (negatives.cumsum() - negatives / 2)
    return float(wins / pair_count) if pair_count else math.nan
