"""Individual and group debiasing (IGD; Lohia et al., ICASSP 2019)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier


def score_as_group(classifier: Any, features: np.ndarray, *, is_privileged: bool) -> np.ndarray:
    counterfactual = features.copy()
    counterfactual[:, -1] = is_privileged
    return classifier.predict_proba(counterfactual)[:, 1]


def flag_biased_rows(
    scores: np.ndarray, privileged_scores: np.ndarray, privileged_rate: float, min_p_rule: float
) -> np.ndarray:
    """Flag unprivileged rows by descending bias until `min_p_rule` is met, or all are flagged."""
    order = np.argsort(scores - privileged_scores, kind="stable")
    decisions = scores > 0.5
    changes = ((privileged_scores > 0.5).astype(int) - decisions)[order]
    rates = (decisions.sum() + np.r_[0, changes.cumsum()]) / len(scores)
    is_met = np.minimum(rates, privileged_rate) >= min_p_rule * np.maximum(rates, privileged_rate)
    flags = np.zeros(len(scores), bool)
    flags[order[: is_met.argmax() if is_met.any() else None]] = True
    return flags


def fit_igd(
    classifier: Any, fit_detector: Callable, validation_features: np.ndarray, min_p_rule: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit the bias detector of a fitted `classifier`; return the debiased scoring function."""
    is_privileged = validation_features[:, -1] == 1
    unprivileged = validation_features[~is_privileged]
    flags = flag_biased_rows(
        score_as_group(classifier, unprivileged, is_privileged=False),
        score_as_group(classifier, unprivileged, is_privileged=True),
        classifier.predict(validation_features[is_privileged]).mean(),
        min_p_rule,
    )
    detector = (fit_detector if 0 < flags.mean() < 1 else DummyClassifier().fit)(
        unprivileged, flags
    )

    def predict_scores(features: np.ndarray) -> np.ndarray:
        debiased = features.copy()
        debiased[detector.predict(features), -1] = 1
        return classifier.predict_proba(debiased)[:, 1]

    return predict_scores
