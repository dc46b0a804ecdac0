"""The distance between two class distributions."""

import numpy as np
from numpy.typing import NDArray


def compute_total_variation(
    first: NDArray[np.float64], second: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return ½ Σ|p - q| over the last axis. A single column is one of two classes."""
    return np.abs(first - second).sum(axis=-1) / min(first.shape[-1], 2)
