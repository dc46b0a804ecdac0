"""The `cutoff`, `selection_rate` and `pos_label` parameters of the estimators."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.label_lookup import get_class_index
from lambdafair._model.decision import Cutoff, decide, read_cutoff
from lambdafair._utils.messages import CUTOFF, POS_LABEL, Term, Y, compose_message
from lambdafair._utils.validation import check_cutoff
from lambdafair.exceptions import FairnessWarning

SELECTION_RATE = Term("selection_rate", "--selection-rate")
# A cutoff that is nearer to 0 or 1 differs from them only by rounding.
_CUTOFF_MARGIN = 1e-6
RATE_TOLERANCE = 0.01


@dataclass(frozen=True)
class DecisionSettings:
    """The validated parameters, before the fit. At most one of `cutoff` and the rate is set."""

    favourable_index: int | None = None
    cutoff: Cutoff | None = None
    selection_rate: float | None = None
    # Each training row's weight in `selection_rate`: `sample_weight`, without `class_weight`.
    row_weights: NDArray[np.float64] | None = None


def read_decision_settings(
    estimator: Any, classes: list[Any], row_weights: NDArray[np.float64] | None
) -> DecisionSettings:
    """Validate the estimator's parameters against the classes of y."""
    cutoff, pos_label = estimator.cutoff, estimator.pos_label
    rate = check_cutoff(SELECTION_RATE, estimator.selection_rate)
    index = None if pos_label is None else get_class_index(classes, pos_label, POS_LABEL)
    if rate is None:
        return DecisionSettings(
            index, read_cutoff(cutoff, classes, pos_label, margin=_CUTOFF_MARGIN)
        )
    if cutoff is not None:
        raise ValueError(compose_message(t"give {CUTOFF} or {SELECTION_RATE}, not both"))
    if len(classes) != 2:
        raise ValueError(
            compose_message(t"{SELECTION_RATE} needs two classes, but {Y} has {len(classes)}")
        )
    if index is None:
        raise ValueError(
            compose_message(
                t"{SELECTION_RATE} needs {POS_LABEL}, the class that this fraction of the rows "
                t"receives: {classes[0]!r} or {classes[1]!r}"
            )
        )
    return DecisionSettings(index, None, rate, row_weights)


def find_rate_cutoff(settings: DecisionSettings, scores: NDArray[np.float64]) -> Cutoff | None:
    """The cutoff for `selection_rate` on the training rows. Warns if tied scores prevent it."""
    assert settings.selection_rate is not None
    resolved = _core.resolve_cutoff(settings, scores[:, 1])
    if resolved is None:
        # The fit warns of constant scores.
        return None
    cutoff = Cutoff(*resolved)
    is_selected = decide(scores, cutoff) == settings.favourable_index
    rate = np.average(is_selected, weights=settings.row_weights)
    if abs(rate - settings.selection_rate) > max(RATE_TOLERANCE, 1 / len(scores)):
        message = compose_message(
            t"{SELECTION_RATE} is {settings.selection_rate:g}, but rows with equal scores share a "
            t"decision, so the nearest possible rate is {rate:.3f}. A model with more distinct "
            t"scores, such as a certified forest, can come nearer"
        )
        warnings.warn(message, FairnessWarning, stacklevel=4)
    return cutoff
