"""Imports each library's trees, with the way in which that library reads its inputs."""

import copy
import json
import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from lambdafair import _core
from lambdafair._data.columns import as_vector, read_column
from lambdafair._data.frame import Frame
from lambdafair._estimators.base import BaseClassifier
from lambdafair._evaluation.boosters import is_instance_of
from lambdafair._evaluation.ensembles.trees import (
    Encoder,
    Floats,
    Forest,
    ImportedEnsemble,
    TreeArrays,
    UnsupportedModelError,
    read_treelite,
    widen_float32_thresholds,
)
from lambdafair._model.fitted_model import FittedModel
from lambdafair._utils.optional_dependencies import import_extra

# LightGBM reads a number of at most this magnitude as 0.
_LIGHTGBM_ZERO = float(np.float32(1e-35))
# The bits of LightGBM's `decision_type` that say which values are missing.
_MISSING_TYPE_MASK, _ZERO_IS_MISSING, _NAN_IS_MISSING = 0b1100, 0b0100, 0b1000
# XGBoost sums its trees in float32.
_XGBOOST_TOLERANCE = 2e-5
# scikit-learn's `split_kind` for a split that lists its categories in a bitset.
_BITSET_SPLIT = 1


def import_ensemble(model: Any, inputs: Frame) -> ImportedEnsemble:
    """Import an unwrapped model, which is to be given the table `inputs`."""
    if isinstance(model, BaseClassifier) and isinstance(model._fitted.predictor, _core.HardTree):
        return _import_hard_tree(model._fitted)
    if isinstance(model, DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier):
        return _import_sklearn_forest(model)
    if isinstance(model, GradientBoostingClassifier):
        return _import_gradient_boosting(model)
    if isinstance(model, HistGradientBoostingClassifier):
        return _import_histogram_boosting(model)
    if is_instance_of(model, "lightgbm", "LGBMClassifier"):
        return _import_lightgbm(model.booster_, inputs)
    if is_instance_of(model, "lightgbm", "Booster"):
        return _import_lightgbm(model, inputs)
    if is_instance_of(model, "xgboost", "XGBClassifier"):
        # Unlike a Booster, the wrapper predicts with the best iteration.
        booster, best_iteration = model.get_booster(), getattr(model, "best_iteration", None)
        return _import_xgboost(booster, inputs, best_iteration, model.missing)
    if is_instance_of(model, "xgboost", "Booster"):
        return _import_xgboost(model, inputs, None, None)
    raise UnsupportedModelError("it is not a supported ensemble of hard trees")


def _load_treelite() -> ModuleType:
    try:
        return import_extra("treelite", extra="trees", purpose="reading its trees")
    except ModuleNotFoundError as error:
        raise UnsupportedModelError(str(error)) from error


def _import_hard_tree(fitted: FittedModel) -> ImportedEnsemble:
    def encode(name: str, cells: Sequence[Any]) -> Floats:
        kind, codes = fitted.feature_types[name], fitted.missing_values[name]
        values = np.array(cells, dtype=object)
        column = read_column(name, values, kind, None, codes, has_missing_words=False)
        if not isinstance(column, _core.Labels):
            return column.astype(np.float64)
        model_codes = _core.encode_labels(fitted.model, name, ["", *column.names])
        return np.array(model_codes, dtype=np.float64)[column.codes]

    encoders = {
        index: Encoder(partial(encode, feature.name), getattr(feature, "categories", None))
        for index, feature in enumerate(fitted.features)
    }
    return ImportedEnsemble(_core.Ensemble.from_model(fitted.model), encoders)


def _import_sklearn_forest(model: Any) -> ImportedEnsemble:
    """Read the node arrays directly, since treelite drops their categorical splits."""
    estimators, trees = getattr(model, "estimators_", [model]), []
    # Of two classes, the second is the only output.
    first_class = int(len(model.classes_) == 2)
    for estimator in estimators:
        nodes = estimator.tree_.__getstate__()["nodes"]
        if (nodes["split_kind"] > _BITSET_SPLIT).any():
            raise UnsupportedModelError("its random categorical splits list no categories")
        left_categories = {}
        for node in np.flatnonzero(nodes["split_kind"] == _BITSET_SPLIT).tolist():
            bitset = nodes["left_cat_bitset"][node].astype("<u4").view(np.uint8)
            bits = np.unpackbits(bitset, bitorder="little")
            left_categories[node] = np.flatnonzero(bits).tolist()
        arrays = nodes["left_child"], nodes["right_child"], nodes["feature"], nodes["threshold"]
        values = estimator.tree_.value[:, 0, first_class:].ravel() / len(estimators)
        is_missing_left = nodes["missing_go_to_left"].astype(np.bool_)
        trees.append(TreeArrays(*arrays, is_missing_left, left_categories, values))
    intercepts = [0.0] * (len(model.classes_) - first_class)
    forest = Forest(trees, intercepts, "identity", model.n_features_in_)
    forest.round_inputs_to_float32()
    return ImportedEnsemble(forest.build(), _read_sklearn_encoders(model))


def _read_sklearn_encoders(model: Any) -> dict[int, Encoder]:
    if model.is_categorical_ is None:
        return {}
    _, encoder, _ = model._preprocessor.transformers_[0]
    pairs = zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True)
    return {index: Encoder.from_categories(categories.tolist()) for index, categories in pairs}


def _import_gradient_boosting(model: GradientBoostingClassifier) -> ImportedEnsemble:
    if model.init not in (None, "zero"):
        raise UnsupportedModelError("its `init` estimator is not a constant")
    # After early stopping, treelite would read `n_estimators` trees, past the end of the array.
    stopped = copy.copy(model).set_params(n_estimators=len(model.estimators_))
    forest = read_treelite(_load_treelite().sklearn.import_model(stopped))
    forest.round_inputs_to_float32()
    # treelite applies the sigmoid of the log loss to the exponential loss too.
    scale = 2.0 if model.loss == "exponential" else 1.0
    forest.intercepts = [intercept * scale for intercept in forest.intercepts]
    for tree in forest.trees:
        tree.values *= scale
    return ImportedEnsemble(forest.build(), margin_scale=scale)


def _import_histogram_boosting(model: HistGradientBoostingClassifier) -> ImportedEnsemble:
    # treelite accepts only integer categories, so it is given the trees without their encoder,
    # which moves the categorical features to the front.
    encoded = copy.copy(model)
    encoded._preprocessor = None
    forest = read_treelite(_load_treelite().sklearn.import_model(encoded))
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
        for tree in forest.trees:
            tree.features = order[tree.features]
    return ImportedEnsemble(forest.build(), _read_sklearn_encoders(model))


def _import_lightgbm(booster: Any, inputs: Frame) -> ImportedEnsemble:
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        raise UnsupportedModelError("its leaves are linear models")
    missing_intervals = {}

    def replace_missing_types(tree: re.Match[str]) -> str:
        """treelite has no `zero_as_missing`, and would lose the direction of missing values."""
        types = np.array(tree["types"].split(), dtype=int)
        is_zero_missing = types & _MISSING_TYPE_MASK == _ZERO_IS_MISSING
        for feature in np.array(tree["features"].split(), dtype=int)[is_zero_missing].tolist():
            missing_intervals[feature] = -_LIGHTGBM_ZERO, _LIGHTGBM_ZERO
        types[is_zero_missing] += _NAN_IS_MISSING - _ZERO_IS_MISSING
        return tree["head"] + " ".join(map(str, types))

    pattern = r"(?P<head>\nsplit_feature=(?P<features>.*)(\n.*)+?\ndecision_type=)(?P<types>.*)"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.txt")
        path.write_text(re.sub(pattern, replace_missing_types, text), "utf-8", newline="\n")
        forest = read_treelite(_load_treelite().frontend.load_lightgbm_model(path))
    for tree in forest.trees:
        is_zero = (tree.thresholds >= -_LIGHTGBM_ZERO) & (tree.thresholds < _LIGHTGBM_ZERO)
        edges = np.where(tree.thresholds < 0, np.nextafter(-_LIGHTGBM_ZERO, -1), _LIGHTGBM_ZERO)
        tree.thresholds = np.where(is_zero, edges, tree.thresholds)
    if isinstance(inputs.source, np.ndarray) and inputs.source.dtype.kind in "iu":
        forest.round_inputs_to_float32()

    columns = _list_categorical_columns(inputs)
    categories = booster.pandas_categorical or columns.values()
    encoders = dict(zip(columns, map(Encoder.from_categories, categories), strict=False))
    scale = re.search(r"\nobjective=binary sigmoid:(\S+)", text)
    margin_scale = float(scale[1]) if scale else 1.0
    # treelite stores the parameter `sigmoid` as a float32.
    tolerance = 1e-9 if margin_scale == float(np.float32(margin_scale)) else 1e-7
    return ImportedEnsemble(forest.build(missing_intervals), encoders, tolerance, margin_scale)


def _import_xgboost(
    booster: Any, inputs: Frame, best_iteration: int | None, missing: float | None
) -> ImportedEnsemble:
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        raise UnsupportedModelError("it is a linear model")
    used = booster if best_iteration is None else booster[: best_iteration + 1]
    content = json.loads(used.save_raw("json"))
    trees = content["learner"]["gradient_booster"]
    # treelite rejects a model that stores the names of its categories.
    stored = trees.get("gbtree", trees)["model"].pop("cats", {}).get("enc")
    treelite = _load_treelite()
    try:
        forest = read_treelite(treelite.frontend.from_xgboost_json(json.dumps(content)))
    except treelite.TreeliteError as error:
        raise UnsupportedModelError("treelite cannot read its trees") from error
    forest.round_inputs_to_float32()

    columns = _list_categorical_columns(inputs)
    if stored and columns:
        names = booster.get_categories(export_to_arrow=True).to_arrow()
        columns = {index: names[index][1].to_pylist() for index in columns}
    encoders = {index: Encoder.from_categories(categories) for index, categories in columns.items()}
    intervals = {}
    if missing is not None and not np.isnan(missing):
        low, high = widen_float32_thresholds(np.float32(missing) * np.array([-1.0, 1.0])).tolist()
        intervals = dict.fromkeys(range(forest.n_features), (-low, high))
    return ImportedEnsemble(forest.build(intervals), encoders, _XGBOOST_TOLERANCE)


def _list_categorical_columns(inputs: Frame) -> dict[int, list[Any]]:
    """The categories of each column with a categorical dtype, by position."""
    columns = {}
    for index, name in enumerate(inputs.names):
        values = as_vector(name, inputs.column(name))
        if isinstance(values.dtype, pd.CategoricalDtype):
            columns[index] = values.dtype.categories.tolist()
        elif isinstance(values.dtype, nw.Enum):
            columns[index] = list(values.dtype.categories)
    return columns
