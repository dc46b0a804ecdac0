"""The scores that a trade-off's models are compared with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.frame import Frame
from lambdafair._data.label_lookup import find_labels
from lambdafair._estimators.decision_settings import DecisionSettings
from lambdafair._evaluation.model_introspection import get_classes, is_model
from lambdafair._evaluation.score_input import convert_to_floats, read_scores
from lambdafair._model.decision import Cutoff, decide
from lambdafair._stats.ranking import compute_auc
from lambdafair._utils.messages import Term, compose_message
from lambdafair.metrics._confusion import Floats

_INCUMBENT = Term("incumbent", "--incumbent")
# In standard errors of a random ranking, how far below 0.5 an AUC shows reversed scores.
_MAX_AUC_DEFICIT = 3


@dataclass(frozen=True)
class Incumbent:
    # From 0 to 1, rising with the second class. Points are replaced by their scaled ranks.
    scores: Floats
    is_probability: bool

    def decide(self, class_index: int, rate: float) -> NDArray[np.intp]:
        """Decide `class_index` for the fraction of rows nearest to `rate`, as `selection_rate`."""
        if rate in (0, 1):
            return np.full(len(self.scores), class_index if rate else 1 - class_index)
        cutoff = _core.resolve_cutoff(DecisionSettings(class_index, None, rate), self.scores)
        return decide(np.column_stack([1 - self.scores, self.scores]), cutoff and Cutoff(*cutoff))


def read_incumbent(
    source: Any, frame: Frame, classes: list[Any], codes: NDArray[np.intp]
) -> Incumbent:
    """`source` is a fitted model, or has a score or a row of probabilities per row of `frame`."""
    if len(classes) != 2:
        raise ValueError(
            compose_message(t"{_INCUMBENT} needs two classes, but there are {len(classes)}")
        )
    if is_model(source) or np.ndim(source) == 2:
        scores = read_scores(source, frame, frame.n_rows)
        if scores.ndim == 2:
            scores = scores[:, _find_second_class(source, scores.shape[1], classes)]
    else:
        scores = convert_to_floats(source)
    if missing_count := np.count_nonzero(np.isnan(scores)):
        raise ValueError(
            compose_message(t"{_INCUMBENT} is missing in {missing_count:,} test rows; drop them")
        )
    is_probability = bool(scores.min() >= 0 and scores.max() <= 1)
    if not is_probability:
        scores = (np.unique(scores, return_inverse=True)[1] + 0.5) / len(scores)

    auc = compute_auc(scores, codes == 1)
    standard_error = math.sqrt((len(codes) + 1) / (12 * np.bincount(codes).prod()))
    if auc < 0.5 - _MAX_AUC_DEFICIT * standard_error:
        raise ValueError(
            compose_message(
                t"{_INCUMBENT} must rise with the probability of class {classes[1]!r}, but its AUC "
                t"for that class is {auc:.3f}. Subtract probabilities from 1, or negate points"
            )
        )
    return Incumbent(np.ascontiguousarray(scores), is_probability)


def _find_second_class(source: Any, column_count: int, classes: list[Any]) -> int:
    """The index of its column. Columns that are not labelled by `classes` are in their order."""
    if column_count != 2:
        raise ValueError(f"incumbent has {column_count} classes, but y has 2")
    labels = get_classes(source) if is_model(source) else None
    return int(labels is None or find_labels(np.asarray(labels).tolist(), classes) != [1, 0])
