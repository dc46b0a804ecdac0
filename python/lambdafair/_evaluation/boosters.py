"""The native models of LightGBM, XGBoost and CatBoost, behind scikit-learn's interface."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class BoosterClassifier:
    """`predict_scores` gives a column per class, or only the second of two."""

    predict_scores: Callable[[Any], Any]
    classes_: NDArray[Any]
    feature_names_in_: list[str] | None

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        scores = np.asarray(self.predict_scores(X), dtype=np.float64)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_.take(self.predict_proba(X).argmax(axis=1))


def adapt_booster(model: Any) -> Any:
    """A `BoosterClassifier` for a native booster. Any other object is returned unchanged."""
    if is_instance_of(model, "lightgbm", "Booster"):
        objective = model.dump_model(num_iteration=1).get("objective", "custom").split()[0]
        _check_objective(objective, "binary", "cross_entropy", "multiclass")
        classes = np.arange(max(2, model.num_model_per_iteration()))
        return BoosterClassifier(model.predict, classes, model.feature_name())
    if is_instance_of(model, "xgboost", "Booster"):
        learner = json.loads(model.save_config())["learner"]
        objective = learner["objective"]["name"]
        _check_objective(objective, "binary:logistic", "reg:logistic", "multi:softprob")
        classes = np.arange(max(2, int(learner["learner_model_param"]["num_class"])))
        return BoosterClassifier(partial(_predict_xgboost, model), classes, model.feature_names)
    if is_instance_of(model, "catboost", "CatBoost") and not hasattr(model, "predict_proba"):
        objective = model.get_all_params()["loss_function"].partition(":")[0]
        _check_objective(objective, "Logloss", "CrossEntropy", "MultiClass")
        classes = np.asarray(model.classes_) if len(model.classes_) else np.arange(2)
        predict_scores = partial(model.predict, prediction_type="Probability")
        return BoosterClassifier(predict_scores, classes, model.feature_names_)
    return model


def is_instance_of(model: Any, module_name: str, class_name: str) -> bool:
    """`isinstance` without an import: no instance exists before its module is loaded."""
    return isinstance(model, getattr(sys.modules.get(module_name), class_name, ()))


def _predict_xgboost(booster: Any, X: Any) -> Any:
    return booster.predict(sys.modules["xgboost"].DMatrix(X, enable_categorical=True))


def _check_objective(objective: str, *supported: str) -> None:
    if objective not in supported:
        raise TypeError(
            f"the booster's objective is {objective!r}, which gives no class probabilities. Train "
            f"it with one of {', '.join(supported)}, or pass probabilities as the scores"
        )
