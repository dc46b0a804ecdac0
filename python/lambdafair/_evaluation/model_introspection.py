"""What a fitted model of any library wraps, and which features of a table it reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import narwhals as nw
import pandas as pd

from lambdafair._data.frame import Frame, read_frame
from lambdafair._data.similarity import FrozenSimilarity
from lambdafair._evaluation.boosters import adapt_booster, is_instance_of
from lambdafair._utils.validation import suggest_closest_name

# scikit-learn is imported inside functions, so that auditing an array does not load it.


def is_model(scores: Any) -> bool:
    return any(callable(getattr(scores, method, None)) for method in ("predict_proba", "predict"))


def get_classes(model: Any) -> Any:
    """The class of each column of the model's probabilities; None if it does not say."""
    return getattr(adapt_booster(model), "classes_", None)


def find_base_model(model: Any) -> Any:
    """The lambdafair model inside any wrappers, which supplies the policy; otherwise None."""
    if not is_model(model):
        return None
    from lambdafair._estimators.base import BaseClassifier

    *_, base = unwrap_model(model)
    return base if isinstance(base, BaseClassifier) else None


def unwrap_estimator(model: Any) -> Any:
    """The lambdafair model whose probabilities `model` returns unchanged; otherwise None."""
    if (base := find_base_model(model)) is None:
        return None
    from sklearn.calibration import CalibratedClassifierCV

    is_calibrated = any(isinstance(layer, CalibratedClassifierCV) for layer in unwrap_model(model))
    return None if is_calibrated else base


def is_certified(model: Any, similarity: FrozenSimilarity) -> bool:
    """Whether the probabilities of `model` are proven to be fair under `similarity`."""
    if (estimator := unwrap_estimator(model)) is None:
        return False
    from lambdafair._estimators.certified_base import BaseCertifiedClassifier

    if (
        not isinstance(estimator, BaseCertifiedClassifier)
        or type(estimator).predict_proba is not BaseCertifiedClassifier.predict_proba
    ):
        return False
    proven = estimator.similarity_
    return proven == replace(
        similarity,
        scale=proven.scale,
        strictness=proven.strictness,
        inputs=proven.inputs,
        sources=proven.sources,
    )


def has_decision_rule(model: Any) -> bool:
    """Whether `predict` may give another class than the most probable one."""
    model = adapt_booster(model)
    if not hasattr(model, "predict") or not hasattr(model, "classes_"):
        return False
    library = str(getattr(model.predict, "__module__", "")).partition(".")[0]
    if library == "lambdafair":
        return getattr(model, "cutoff_", None) is not None
    # These libraries define `predict` as the argmax, so a second pass over X would add nothing.
    return library not in ("lightgbm", "xgboost")


def get_model_features(model: Any, frame: Frame) -> list[str]:
    """The columns of `frame` that `model` reads; none if it is not a model."""
    if not is_model(model):
        return []
    if (base := find_base_model(model)) is not None:
        return list(base._fitted.feature_types)
    names, used = _match_features(model, frame) or frame.names, _find_used_features(model)
    indices = [index for index in range(len(names)) if used is None or index in used]
    if frame.n_rows > 1 and has_opaque_step(model):
        from lambdafair._evaluation.pipelines import is_feature_dropped

        inputs = read_frame(select_features(model, frame))
        chains = [(steps, _find_used_features(last)) for *steps, last in _list_step_chains(model)]
        indices = [
            index
            for index in indices
            if not all(is_feature_dropped(*chain, inputs, index) for chain in chains)
        ]
    return [names[index] for index in indices]


def has_opaque_step(model: Any) -> bool:
    """Whether the features that `model` reads must be measured on rows of the table."""
    if not is_model(model):
        return False
    from lambdafair._evaluation.pipelines import is_opaque

    return any(is_opaque(step) for *steps, _ in _list_step_chains(model) for step in steps)


def _list_step_chains(model: Any) -> list[list[Any]]:
    """For each final estimator in `model`, the transformers before it and then the estimator."""
    from sklearn.pipeline import Pipeline

    from lambdafair._evaluation.pipelines import list_steps

    if wrapped := _list_wrapped(model):
        return [chain for estimator in wrapped for chain in _list_step_chains(estimator)]
    if not isinstance(model, Pipeline):
        return [[model]]
    *steps, last = list_steps(model)
    # A resampler has no `transform`, and is skipped in prediction.
    steps = [step for step in steps if hasattr(step, "transform")]
    return [[*steps, *chain] for chain in _list_step_chains(last)]


def select_features(model: Any, frame: Frame) -> Any:
    """The table to pass to `model`: its features in their training order."""
    table, (*_, base) = frame.source, unwrap_model(model)
    # CatBoost reads no Arrow table, and LightGBM reads categories only from pandas.
    has_categories = getattr(getattr(base, "booster_", base), "pandas_categorical", None)
    if is_instance_of(table, "pyarrow", "Table"):
        if has_categories or is_instance_of(base, "catboost", "CatBoost"):
            table = table.to_pandas(ignore_metadata=True)
    elif has_categories and is_instance_of(table, "polars", "DataFrame"):
        table = table.to_pandas()
    names = None if find_base_model(model) is not None else _match_features(model, frame)
    if names is None or names == frame.names:
        return table
    # Only a feature that the model drops can be absent here, so its value has no effect.
    absent = [name for name in names if name not in frame.positions]
    if isinstance(table, pd.DataFrame):
        labels = dict(zip(frame.names, table.columns, strict=True))
        return table.reindex(columns=[labels.get(name, name) for name in names], fill_value=0)
    if not frame.named:
        return table[:, [frame.positions[name] for name in names]]
    filled = nw.from_native(table).with_columns(**dict.fromkeys(absent, nw.lit(0)))
    return filled.select(names).to_native()


def unwrap_model(model: Any) -> Iterator[Any]:
    """`model`, and then each estimator that receives X unchanged from the previous one."""
    while model is not None:
        yield model
        model = next(iter(_list_wrapped(model)), None)


def _list_wrapped(model: Any) -> list[Any]:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
    from sklearn.pipeline import Pipeline

    from lambdafair._evaluation.pipelines import list_steps

    match model:
        case FrozenEstimator():
            return [model.estimator]
        case FixedThresholdClassifier() | TunedThresholdClassifierCV():
            return [getattr(model, "estimator_", model.estimator)]
        case CalibratedClassifierCV():
            return [fold.estimator for fold in getattr(model, "calibrated_classifiers_", ())]
        case Pipeline():
            return steps if len(steps := list_steps(model)) == 1 else []
    return [model.best_estimator_] if hasattr(model, "best_estimator_") else []


def _find_used_features(model: Any) -> set[int] | None:
    """The indices of the input features that can affect the scores; None for all."""
    from sklearn.feature_selection import RFE
    from sklearn.pipeline import Pipeline

    from lambdafair._estimators.base import BaseClassifier
    from lambdafair._evaluation.pipelines import list_steps, trace_features

    if wrapped := _list_wrapped(model):
        parts = [_find_used_features(estimator) for estimator in wrapped]
        return None if None in parts else {index for part in parts for index in part or ()}
    match model:
        case BaseClassifier():
            inputs = model._fitted.input_names
            return {
                index for index, name in enumerate(inputs) if name in model._fitted.feature_types
            }
        case Pipeline():
            return trace_features(model[:-1], _find_used_features(list_steps(model)[-1]))
        case RFE():
            return trace_features(model, _find_used_features(model.estimator_))
    return None


def _match_features(model: Any, frame: Frame) -> list[str] | None:
    """The column of `frame` for each training feature; None where only positions can match."""
    from sklearn.pipeline import Pipeline

    from lambdafair._evaluation.pipelines import list_steps

    *_, base = unwrap_model(model)
    reader = adapt_booster(list_steps(base)[0] if isinstance(base, Pipeline) else base)
    # CatBoost has only the second attribute.
    stored = getattr(reader, "feature_names_in_", getattr(reader, "feature_names_", None))
    if stored is None:
        return None
    features = [str(name) for name in stored]
    is_lightgbm = any(is_instance_of(base, "lightgbm", name) for name in ("Booster", "LGBMModel"))
    columns = _index_column_aliases(frame, features if is_lightgbm else [])
    names = [columns.get(feature, feature) for feature in features]
    if all(feature in columns for feature in features):
        return names
    # The libraries generate these names for a table that has none.
    is_generated = any(
        features == [f"{prefix}{index}" for index in range(len(features))]
        for prefix in ("", "Column_")
    )
    if is_generated or not frame.named:
        return None
    used = _find_used_features(model)
    required = [name for index, name in enumerate(names) if used is None or index in used]
    if absent := [name for name in required if name not in frame.positions]:
        hint = suggest_closest_name(absent[0], set(frame.names) - set(names))
        raise ValueError(
            f"X lacks {', '.join(map(repr, absent))}, which {type(model).__name__} needs.{hint}"
        )
    return names


def _index_column_aliases(frame: Frame, lightgbm_features: list[str]) -> dict[str, str]:
    """The column for each name under which a model may have stored it."""
    columns: dict[str, str] = {}
    for name in frame.names:
        # LightGBM stores an underscore for each space.
        stored = name.replace(" ", "_")
        if stored in columns and stored in lightgbm_features:
            raise ValueError(
                f"columns {columns[stored]!r} and {name!r} both match LightGBM's feature "
                f"{stored!r}; drop the one that it was not fitted on"
            )
        columns[stored] = name
    if isinstance(frame.source, pd.DataFrame):
        columns |= zip(map(str, frame.source.columns), frame.names, strict=True)
    return columns | {name: name for name in frame.names}
