"""Which input features of a fitted scikit-learn pipeline reach its last step."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder

from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.frame import Frame
from lambdafair._evaluation.table_editor import TableEditor

_SAMPLE_SIZE = 256

# Feature indices; None stands for all features.
type Indices = set[int] | None


def list_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def is_opaque(step: Any) -> bool:
    """Whether `step` runs user code, so that its type does not tell which inputs it reads."""
    parts = [step, *(step.get_params().values() if hasattr(step, "get_params") else ())]
    return any(
        isinstance(part, FrozenEstimator)
        or (isinstance(part, FunctionTransformer) and part.func is not None)
        or (hasattr(part, "transform") and not type(part).__module__.startswith("sklearn."))
        for part in parts
    )


def sample_rows(column: Any) -> RowIndices:
    """Return random row indices, and those of evenly spaced distinct values with both extremes."""
    values = np.asarray(column)
    codes = pd.factorize(values if values.dtype.kind in "biuf" else values.astype(str), sort=True)[
        0
    ]
    distinct_codes, first_rows = np.unique(codes, return_index=True)
    ranks = np.linspace(0, len(distinct_codes) - 1, _SAMPLE_SIZE).astype(np.intp)
    random_rows = np.random.default_rng(0).integers(len(values), size=_SAMPLE_SIZE)
    # A missing value has the code -1, and then the minimum is the second value.
    return np.unique(np.concatenate([first_rows[:2], first_rows[ranks], random_rows]))


def is_feature_dropped(steps: list[Any], outputs: Indices, frame: Frame, index: int) -> bool:
    """Whether permuting column `index` of `frame` leaves these `outputs` of `steps` identical."""
    column = frame.column(frame.names[index])
    rows, editor = sample_rows(column), TableEditor(frame.source)
    if pd.Series(np.asarray(column)[rows]).astype(str).nunique(dropna=False) < 2:
        return False

    def transform_rows(donors: RowIndices) -> pd.DataFrame:
        table = nw.to_native(editor.substitute_values(rows, index, donors), pass_through=True)
        for step in steps:
            table = step.transform(table)
        matrix = np.asarray(table.toarray() if issparse(table) else table).reshape(len(rows), -1)
        return pd.DataFrame(matrix if outputs is None else matrix[:, sorted(outputs)])

    try:
        # A cyclic permutation changes every non-constant function of the column in some row.
        return bool(transform_rows(rows).equals(transform_rows(np.roll(rows, 1))))
    except ValueError, LookupError:
        # A step that rejects the permuted rows reads the column.
        return False


def trace_features(transformer: Any, outputs: Indices) -> Indices:
    """The inputs of `transformer` on which these of its outputs depend.

    A transformer of an unknown type is assumed to read all; see `is_feature_dropped`.
    """
    if transformer == "drop" or outputs == set():
        return set()
    match transformer:
        case "passthrough" | FunctionTransformer(func=None):
            return outputs
        case Pipeline():
            for step in reversed(list_steps(transformer)):
                outputs = trace_features(step, outputs)
            return outputs
        case ColumnTransformer():
            return _trace_column_transformer(transformer, outputs)
        case FeatureUnion():
            parts = [trace_features(part, None) for _, part in transformer.transformer_list]
            return None if None in parts else {index for part in parts for index in part or ()}
        case SelectorMixin():
            return _select_indices(transformer.get_support(indices=True), outputs)
        case Normalizer():
            # It keeps the feature names, but divides by the norm of the whole row.
            return None
        case OneToOneFeatureMixin() | SimpleImputer() | OneHotEncoder() if outputs is not None:
            return _trace_columnwise(transformer, outputs)
    return None


def _trace_column_transformer(transformer: ColumnTransformer, outputs: Indices) -> set[int]:
    indices = np.arange(transformer.n_features_in_)
    by_name = pd.Series(indices, getattr(transformer, "feature_names_in_", None))
    inputs: set[int] = set()
    for name, part, columns in transformer.transformers_:
        span = transformer.output_indices_[name]
        if span.start == span.stop:
            continue
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        is_named = any(isinstance(key, str) for key in keys)
        selected = np.ravel(by_name.loc[columns] if is_named else indices[columns])
        part_outputs = outputs and {i - span.start for i in outputs if span.start <= i < span.stop}
        inputs |= _select_indices(selected, trace_features(part, part_outputs))
    return inputs


def _trace_columnwise(transformer: Any, outputs: set[int]) -> set[int]:
    """For a transformer that computes each output from one input, and names it after that input."""
    default_names = [f"x{index}" for index in range(transformer.n_features_in_)]
    names = list(getattr(transformer, "feature_names_in_", default_names))
    inputs: set[int] = set()
    for output in transformer.get_feature_names_out()[list(outputs)]:
        exact = {i for i, name in enumerate(names) if output in (name, f"missingindicator_{name}")}
        encoded = {i for i, name in enumerate(names) if output.startswith(f"{name}_")}
        is_expanded = isinstance(transformer, OneHotEncoder) or not exact
        inputs |= (encoded if is_expanded else exact) or set(range(len(names)))
    return inputs


def _select_indices(indices: Any, selection: Indices) -> set[int]:
    return set((indices if selection is None else indices[list(selection)]).tolist())
