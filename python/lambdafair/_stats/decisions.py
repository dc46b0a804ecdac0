"""Conversion of class probabilities to score columns and to decisions."""

import numpy as np
from numpy.typing import NDArray


def to_score_matrix(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a column per class, or only the second column for two classes."""
    by_class = scores.reshape(len(scores), -1)
    return by_class[:, 1:] if by_class.shape[1] == 2 else by_class


def threshold_scores(scores: NDArray[np.float64], cutoff: float | None) -> NDArray[np.float64]:
    """Return 0/1 scores: `scores >= cutoff`, or the argmax if `cutoff` is None."""
    n_columns = scores.shape[1]
    if n_columns == 1:
        return (scores > 0.5 if cutoff is None else scores >= cutoff).astype(np.float64)
    if cutoff is not None:
        raise ValueError(f"a cutoff needs two classes, but the scores have {n_columns}")
    return np.eye(n_columns)[scores.argmax(axis=1)]
