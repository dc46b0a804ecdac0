"""Every form of a cutoff, as the second class's probability from which that class is decided."""

from typing import Any

import numpy as np
from scipy.special import expit

from lambdafair._evaluation.model_introspection import find_base_model, get_classes, unwrap_model
from lambdafair._model.decision import Cutoff, CutoffLike, read_cutoff

# A cutoff on the first class gives it the ties. This exceeds the core's tolerance for them.
_TIE_OFFSET = 1e-11


def read_threshold(model: Any, cutoff: CutoffLike, margin: float = 0.0) -> float | None:
    """Validate a `cutoff` parameter, whose probability must be in [`margin`, 1 - `margin`]."""
    if cutoff is None:
        return None
    classes, base = get_classes(model), find_base_model(model)
    labels = [0, 1] if classes is None else np.asarray(classes).tolist()
    pos_label = None if base is None else base._fitted.pos_label
    return _to_threshold(read_cutoff(cutoff, labels, pos_label, margin=margin))


def find_model_threshold(model: Any, margin_scale: float = 1.0) -> float | None:
    """The threshold of `model.predict`; None for the most probable class.

    No wrapper in `model` may change its probabilities. `margin_scale` is the log-odds per unit of
    `decision_function`.
    """
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

    for layer in unwrap_model(model):
        if isinstance(layer, FixedThresholdClassifier):
            threshold, pos_label = layer.threshold, layer.pos_label
        elif isinstance(layer, TunedThresholdClassifierCV):
            threshold, pos_label = layer.best_threshold_, layer._curve_scorer._get_pos_label()
        else:
            continue
        if threshold == "auto":
            threshold = 0.5
        elif layer.response_method == "decision_function":
            threshold = expit(margin_scale * threshold)
        is_first = pos_label is not None and pos_label == layer.classes_[0]
        return _to_threshold(Cutoff(int(not is_first), float(threshold)))
    base = find_base_model(model)
    return None if base is None else _to_threshold(base._fitted.cutoff)


def _to_threshold(cutoff: Cutoff | None) -> float | None:
    if cutoff is None:
        return None
    return cutoff.second_class_threshold + _TIE_OFFSET * (cutoff.class_index == 0)
