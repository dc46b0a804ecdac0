"""A LightGBM or XGBoost model file, and a file's columns in the form that the model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lambdafair._data.columns import read_column
from lambdafair._data.label_lookup import find_labels

# A model file names its format within this many bytes.
_HEAD_SIZE = 64


@dataclass(frozen=True)
class BoosterFile:
    booster: Any
    # None if the model was fitted without column names.
    feature_names: list[str] | None
    n_features: int
    # The indices of the features with categorical splits.
    categorical_indices: list[int]
    # The training categories of each column that had a categorical dtype, in column order.
    category_lists: list[list[Any]]

    def restore_categories(self, table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
        """Give each column that had a categorical dtype in training that dtype again."""
        # A placeholder such as "n/a" leaves a numeric column as text.
        parsed = {
            name: read_column(name, table[name])
            for index, name in enumerate(features)
            if table[name].dtype.kind not in "iufb" and index not in self.categorical_indices
        }
        table = table.assign(**{n: c for n, c in parsed.items() if isinstance(c, np.ndarray)})
        text = {i for i, name in enumerate(features) if table[name].dtype.kind not in "iufb"}
        # LightGBM stores the lists of categories, but not the columns that they belong to.
        for indices in (text.union(self.categorical_indices), text):
            if len(indices) == len(self.category_lists):
                names = [features[index] for index in sorted(indices)]
                return _convert_columns(table, dict(zip(names, self.category_lists, strict=True)))
        raise ValueError(
            f"the model stores the categories of {len(self.category_lists)} columns, but the "
            f"columns with text are {[features[index] for index in sorted(text)]}. Encode the "
            "file as in training, and list codes for missing values in --missing-values"
        )


def load_booster(path: Path) -> BoosterFile | None:
    """None if the file is in neither library's format."""
    content = path.read_bytes()
    if content.startswith((b"tree\n", b"tree\r\n")):
        return _load_lightgbm(path, content.decode())
    return _load_xgboost(path, content) if b"learner" in content[:_HEAD_SIZE] else None


def _load_lightgbm(path: Path, text: str) -> BoosterFile:
    lightgbm = import_module("lightgbm")
    if "\nend of parameters" not in text and "\nfeature_importances:" not in text:
        # LightGBM would end the process.
        raise ValueError(f"{path} is an incomplete LightGBM model")
    try:
        booster = lightgbm.Booster(model_str=text.replace("\r\n", "\n"))
    except lightgbm.basic.LightGBMError as error:
        raise ValueError(f"{path} is not a valid LightGBM model: {error}") from None
    names, infos = booster.feature_name(), booster.dump_model(num_iteration=1)["feature_infos"]
    is_unnamed = names == [f"Column_{index}" for index in range(len(names))]
    categorical = [index for index, name in enumerate(names) if infos.get(name, {}).get("values")]
    lists = booster.pandas_categorical or []
    return BoosterFile(booster, None if is_unnamed else names, len(names), categorical, lists)


def _load_xgboost(path: Path, content: bytes) -> BoosterFile:
    xgboost = import_module("xgboost")
    try:
        booster = xgboost.Booster(model_file=bytearray(content))
    except xgboost.core.XGBoostError:
        raise ValueError(f"{path} is not a valid XGBoost model") from None
    if (best_iteration := booster.attr("best_iteration")) is not None:
        # These are the trees that XGBClassifier uses after it loads the file.
        booster = booster[: int(best_iteration) + 1]
    categorical = [index for index, kind in enumerate(booster.feature_types or []) if kind == "c"]
    stored = booster.get_categories(export_to_arrow=True)
    pairs = [] if stored.empty() else stored.to_arrow()
    lists = [categories.to_pylist() for _, categories in pairs if categories is not None]
    return BoosterFile(booster, booster.feature_names, booster.num_features(), categorical, lists)


def _convert_columns(table: pd.DataFrame, categories: Mapping[str, list[Any]]) -> pd.DataFrame:
    columns = {}
    for name, known in categories.items():
        labels = table[name].dropna().unique().tolist()
        matches = zip(labels, find_labels(known, labels), strict=True)
        spellings = {label: label if index < 0 else known[index] for label, index in matches}
        dtype = pd.CategoricalDtype(list(dict.fromkeys([*known, *spellings.values()])))
        columns[name] = table[name].astype(object).map(spellings).astype(dtype)
    return table.assign(**columns)
