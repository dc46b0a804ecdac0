"""What identifies a report and the models in it."""

import hashlib
import json
import pickle
from datetime import UTC, datetime
from typing import Any

import lambdafair
from lambdafair._evaluation.boosters import is_instance_of
from lambdafair._evaluation.model_introspection import find_base_model
from lambdafair._report.assessment import Assessment


def describe_origin() -> str:
    return f"Made on {datetime.now(UTC):%Y-%m-%d} (UTC) by lambdafair {lambdafair.__version__}"


def get_model_name(assessment: Assessment) -> str:
    return "scores without a model" if assessment.model is None else type(assessment.model).__name__


def compute_checksum(assessment: Assessment) -> tuple[str, str]:
    """The model's checksum, or else that of the scores, and what it is computed from."""
    if assessment.model is not None and (checksum := _compute_model_checksum(assessment.model)):
        return checksum
    scores = assessment.audit.scores.astype("<f8").tobytes()
    return hashlib.sha256(scores).hexdigest(), "SHA-256 of the scores, as 64-bit floats"


def _compute_model_checksum(model: Any) -> tuple[str, str] | None:
    """None if the model cannot be serialized."""
    import joblib

    if find_base_model(model) is model:
        return json.loads(model._fitted.model.to_json())["checksum"], "as in the model file"
    booster = model.booster_ if is_instance_of(model, "lightgbm", "LGBMModel") else model
    if is_instance_of(booster, "lightgbm", "Booster"):
        content = booster.model_to_string().encode()
        return hashlib.sha256(content).hexdigest(), "SHA-256 of LightGBM's model text"
    booster = model.get_booster() if is_instance_of(model, "xgboost", "XGBModel") else model
    if is_instance_of(booster, "xgboost", "Booster"):
        return hashlib.sha256(booster.save_raw("json")).hexdigest(), "SHA-256 of XGBoost's JSON"
    try:
        return joblib.hash(model, "sha1"), "SHA-1 of the object, from joblib.hash"
    except pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError:
        return None
