"""The scores that are to be audited or repaired, together with the table that they belong to."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.alignment import check_row_order
from lambdafair._data.feature_checks import ScoreContext
from lambdafair._data.frame import ColumnRefs, Frame, as_refs, read_frame
from lambdafair._data.label_lookup import find_labels
from lambdafair._data.preprocessing import PreparedTable, prepare_table
from lambdafair._data.similarity import (
    FrozenSimilarity,
    Similarity,
    exclude_columns,
    find_unconfigured_columns,
    resolve_similarity,
)
from lambdafair._evaluation.boosters import adapt_booster
from lambdafair._evaluation.model_introspection import (
    find_base_model,
    get_model_features,
    has_decision_rule,
    is_certified,
    is_model,
    select_features,
)
from lambdafair._stats.decisions import to_score_matrix

type DistanceSource = Literal["model", "frozen", "table"]

# Wide enough for float32, and for rows of probabilities that were rounded in a file.
_RANGE_TOLERANCE = 1e-6
_SUM_TOLERANCE = 0.011


@dataclass(frozen=True)
class ScoredTable:
    prepared: PreparedTable
    scores: NDArray[np.float64]
    distance_from: DistanceSource
    # Whether the scores are a certified model's own, under its own policy.
    is_certified: bool = False
    # The result of `read_decisions`.
    decisions: NDArray[np.float64] | None = None


def prepare_scored_table(
    job: _core.Job,
    X: Any,
    scores: Any,
    protected: ColumnRefs,
    similarity: Similarity | None,
    with_decisions: bool = True,
) -> ScoredTable:
    """Read X and its scores: an array, the name of a column of X, or a fitted model."""
    frame = read_frame(X)
    if isinstance(scores, str):
        name = frame.resolve_column(scores, "scores")
        similarity = exclude_columns([name], similarity)
        scores = frame.column(name)
    policy = resolve_policy(frame, scores, protected, similarity)
    values = read_scores(scores, frame, frame.n_rows)
    context = None
    if policy.distance_from == "table":
        context = ScoreContext(to_score_matrix(values), get_model_features(scores, frame))
    prepared = prepare_table(
        job, policy.frame, policy.protected, policy.similarity, score_context=context
    )
    certified = is_certified(scores, prepared.similarity)
    decisions = read_decisions(scores, frame) if with_decisions else None
    return ScoredTable(prepared, values, policy.distance_from, certified, decisions)


class Policy(NamedTuple):
    """The distance and protected columns for a table, which `frame` holds under their names."""

    frame: Frame
    protected: ColumnRefs
    similarity: Similarity | None
    distance_from: DistanceSource


def resolve_policy(
    frame: Frame,
    model: Any,
    protected: ColumnRefs,
    similarity: Similarity | None,
    sample: Frame | None = None,
) -> Policy:
    """Apply `model`'s distance and protected columns, if it is or wraps a lambdafair model.

    A column that a model is known not to read, such as the outcome, counts only if the user named
    it. It cannot justify a score difference, and would only reduce the similar pairs.
    `sample` has rows of the table, for a `frame` that has only its column names.
    """
    distance_from: DistanceSource = (
        "frozen" if isinstance(similarity, FrozenSimilarity) else "table"
    )
    if (base := find_base_model(model)) is not None:
        frame = frame.align_columns(
            base._fitted.input_names, base._fitted.feature_types, type(base).__name__
        )
        present = [name for name in base.protected_ if name in frame.positions]
        protected = [*present, *frame.resolve_columns(protected, "protected")]
        if similarity is None and hasattr(base, "similarity_"):
            similarity, distance_from = base.similarity_, "model"
        elif distance_from == "table":
            similarity = _inherit_missing_values(base, frame, resolve_similarity(similarity))
    if distance_from == "table" and is_model(model):
        similarity = _restrict_to_model_features(
            model, frame if sample is None else sample, similarity
        )
    return Policy(frame, protected, similarity, distance_from)


def prepare_table_for_model(
    job: _core.Job, frame: Frame, model: Any, protected: ColumnRefs, similarity: Similarity | None
) -> tuple[PreparedTable, DistanceSource]:
    """Read a table under the policy that `resolve_policy` gives."""
    policy = resolve_policy(frame, model, protected, similarity)
    return prepare_table(
        job, policy.frame, policy.protected, policy.similarity
    ), policy.distance_from


def _inherit_missing_values(base: Any, frame: Frame, similarity: Similarity) -> Similarity:
    """The model's missing-value codes apply, unless `similarity` declares its own."""
    codes = base._fitted.similarity.missing_values
    if isinstance(codes, dict):
        codes = {name: values for name, values in codes.items() if name in frame.positions}
    is_declared = similarity.missing_values is not None
    return similarity if is_declared else replace(similarity, missing_values=codes)


def _restrict_to_model_features(
    model: Any, frame: Frame, similarity: Similarity | None
) -> Similarity:
    base, similarity = find_base_model(model), resolve_similarity(similarity)
    feature_types = (
        dict.fromkeys(get_model_features(model, frame))
        if base is None
        else base._fitted.feature_types
    )
    unnamed = find_unconfigured_columns(frame, similarity)
    categorical = [name for name in unnamed if feature_types.get(name) == "categorical"]
    similarity = replace(similarity, categorical=(*as_refs(similarity.categorical), *categorical))
    return exclude_columns([name for name in unnamed if name not in feature_types], similarity)


def predict_decisions(model: Any, X: Any) -> NDArray[Any]:
    """The classes that the model's own `predict` gives, with its features matched by name."""
    return np.ravel(adapt_booster(model).predict(select_features(model, read_frame(X))))


def read_decisions(model: Any, X: Any) -> NDArray[np.float64] | None:
    """The model's own decisions, shaped as by `threshold_scores`.

    None if it has no rule of its own, so that the decision is the most probable class.
    """
    if not is_model(model) or not has_decision_rule(model):
        return None
    classes = np.asarray(model.classes_).tolist()
    codes, labels = pd.factorize(predict_decisions(model, X), use_na_sentinel=False)
    indices = find_labels(classes, labels.tolist())
    if -1 in indices:
        raise ValueError(
            f"{type(model).__name__}.predict gave {labels.tolist()[indices.index(-1)]!r}, which is "
            f"not in its classes_, {classes[:20]}"
        )
    return to_score_matrix(np.eye(len(classes))[np.array(indices)[codes]])


def read_scores(scores: Any, X: Any, n_rows: int) -> NDArray[np.float64]:
    """Checked probabilities of the shape (n,) or (n, classes), from an array or a fitted model."""
    if is_model(scores):
        scores = _predict_probabilities(scores, X)
    else:
        check_row_order(X=X.source if isinstance(X, Frame) else X, scores=scores)
    values = convert_to_floats(scores)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
        raise ValueError(
            f"scores must have the shape ({n_rows},) or ({n_rows}, classes), one for each row of "
            f"X, but have the shape {values.shape}"
        )
    low, high = values.min(), values.max()
    if np.isnan(low):
        rows = np.flatnonzero(np.isnan(values).reshape(n_rows, -1).any(axis=1))
        raise ValueError(f"scores are missing in {len(rows):,} rows, from position {rows[0]} on")
    if low < -_RANGE_TOLERANCE or high > 1 + _RANGE_TOLERANCE:
        raise ValueError(
            f"scores must be probabilities from 0 to 1, but run from {low:g} to {high:g}. "
            "Divide percentages by 100, and turn points or log-odds into probabilities"
        )
    if values.ndim == 2 and (is_invalid := np.abs(values.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
        raise ValueError(
            f"each row of scores must add up to 1 over the classes, but the row at position "
            f"{is_invalid.argmax()} adds up to {values[is_invalid.argmax()].sum():g}"
        )
    return np.require(values.clip(0, 1) if low < 0 or high > 1 else values, None, ["C", "A"])


def _predict_probabilities(model: Any, X: Any) -> Any:
    classifier = adapt_booster(model)
    if not hasattr(classifier, "predict_proba"):
        raise TypeError(f"{type(model).__name__} has no predict_proba, so it gives no scores")
    return classifier.predict_proba(select_features(model, read_frame(X)))


def convert_to_floats(scores: Any) -> NDArray[np.float64]:
    try:
        if isinstance(scores, pd.Series | pd.DataFrame):
            return scores.to_numpy(dtype=np.float64, na_value=np.nan)
        if isinstance(scores, np.ma.MaskedArray):
            return np.ma.filled(scores.astype(np.float64), np.nan)
        return np.asarray(scores, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"scores must be probabilities, or a fitted model with predict_proba: {error}"
        ) from None
