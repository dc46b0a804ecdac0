"""Dask tables, and scoring them partition by partition."""

import copy
import sys
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def require_dataframe(X: Any) -> None:
    if not isinstance(getattr(X, "_meta", None), pd.DataFrame):
        raise TypeError(
            f"X is a Dask {type(X).__name__}, but only a Dask DataFrame is supported; "
            "dask.dataframe.from_dask_array makes one"
        )


def predict_partitions(model: Any, method: Literal["predict", "predict_proba"], X: Any) -> Any:
    """A lazy Series of classes, or a lazy DataFrame with a column per class, on X's index."""
    require_dataframe(X)
    # A copy, so that fitting the model again does not change a result that is yet to be computed.
    predict = partial(_predict_partition, copy.copy(model), method)
    return X.map_partitions(predict, meta=predict(X._meta), enforce_metadata=False)


def _predict_partition(
    model: Any, method: str, partition: pd.DataFrame
) -> pd.Series | pd.DataFrame:
    classes = model.classes_
    if method == "predict":
        return pd.Series(
            model.predict(partition) if len(partition) else classes[:0], partition.index
        )
    scores = model.predict_proba(partition) if len(partition) else np.empty((0, len(classes)))
    return pd.DataFrame(scores, partition.index, classes)
