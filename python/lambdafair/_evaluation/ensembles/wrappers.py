"""The estimator inside wrappers that leave its probabilities unchanged."""

from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline

from lambdafair._evaluation.ensembles.trees import UnsupportedModelError
from lambdafair._evaluation.model_introspection import unwrap_model

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "lambdafair")


def find_estimator(model: Any) -> Any:
    """The innermost estimator, if `model` returns its probabilities for the same table."""
    for layer in unwrap_model(model):
        if isinstance(layer, CalibratedClassifierCV):
            raise UnsupportedModelError("its probabilities are calibrated")
        for name in ("predict_proba", "predict"):
            module = getattr(getattr(layer, name, None), "__module__", _LIBRARIES[0])
            if str(module).partition(".")[0] not in _LIBRARIES:
                raise UnsupportedModelError("it is not a supported ensemble of hard trees")
    if isinstance(layer, Pipeline):
        raise UnsupportedModelError("its pipeline transforms the features")
    return layer
