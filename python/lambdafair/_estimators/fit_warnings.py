"""The warning for a fit that gives every training row one decision."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._model.decision import Cutoff, decide
from lambdafair._utils.messages import Term, compose_message
from lambdafair.exceptions import ConstantModelWarning, OneDecisionWarning

_SCORE_TOLERANCE = 1e-6
RARE_CLASS_ADVICE = Term(
    "If one class is rare, set cutoff or selection_rate, or class_weight='balanced'",
    "If one class is rare, set --cutoff or --selection-rate",
)


def warn_if_one_decision(
    classes: NDArray[Any],
    scores: NDArray[np.float64],
    advice: str | Term = RARE_CLASS_ADVICE,
    *,
    constant_advice: str | Term | None = None,
    cutoff: Cutoff | None = None,
    stacklevel: int = 3,
) -> bool:
    """Call from `fit`, with the probabilities of the training rows or of their leaves.

    `constant_advice` replaces `advice` when the scores are equal too. Returns whether it warned.
    """
    category: type[Warning]
    if is_constant(scores):
        category, advice = ConstantModelWarning, constant_advice or advice
        finding = "everybody the same scores"
    elif is_one_decision(scores, cutoff):
        category, label = (
            OneDecisionWarning,
            classes.tolist()[decide(scores, cutoff)[0]],
        )
        finding = f"every training row the same decision, {label!r}"
        if cutoff is not None and advice == RARE_CLASS_ADVICE:
            advice = f"The cutoff, {cutoff.probability:g}, is outside the range of their scores"
    else:
        return False
    message = compose_message(t"the fitted model gives {finding}. {advice}")
    warnings.warn(message, category, stacklevel=stacklevel)
    return True


def explain_balancing(
    scores_before: NDArray[np.float64],
    scores_after: NDArray[np.float64],
    leaf_sizes: Any,
    cutoff: Cutoff | None = None,
) -> Term | None:
    """The advice for a tree whose leaves had different decisions until they were balanced."""
    if is_one_decision(scores_before, cutoff):
        return None
    before, after = (decide(scores, cutoff) for scores in (scores_before, scores_after))
    row_count = np.asarray(leaf_sizes)[before != after].sum()
    cause = f"Balancing caused this: it changed the decision of {row_count:,} rows"
    return Term(f"{cause}. Lower min_fairness or raise delta", f"{cause}. Lower --min-fairness")


def is_constant(scores: NDArray[np.float64]) -> bool:
    return bool(np.ptp(scores, axis=0).max() <= _SCORE_TOLERANCE)


def is_one_decision(scores: NDArray[np.float64], cutoff: Cutoff | None = None) -> bool:
    return bool(np.ptp(decide(scores, cutoff)) == 0)
