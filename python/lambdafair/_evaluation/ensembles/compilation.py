"""A model's trees, compiled for one table and checked against the model's own predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lambdafair import _core
from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.frame import read_frame
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._evaluation.cutoffs import find_model_threshold
from lambdafair._evaluation.ensembles.candidates import CandidateBuilder, Candidates
from lambdafair._evaluation.ensembles.trees import NUMERIC_ENCODER, Floats, ImportedEnsemble
from lambdafair._evaluation.model_introspection import get_model_features, select_features
from lambdafair._evaluation.score_input import read_decisions, read_scores
from lambdafair._evaluation.table_editor import TableEditor, take_table_rows
from lambdafair._stats.decisions import threshold_scores, to_score_matrix
from lambdafair._utils.execution import track_progress

# `importers` and `wrappers` load scikit-learn, so they are imported where they are used.


@dataclass(frozen=True)
class CompiledModel:
    core: _core.CompiledEnsemble
    # In the order of the model's features.
    candidates: dict[str, Candidates]
    # The model's own scores, as from `to_score_matrix`.
    scores: Floats
    cutoff: float | None
    tolerance: float


def import_model(model: Any, prepared: PreparedTable) -> ImportedEnsemble:
    """Raise `UnsupportedModelError` unless `model` is, or only wraps, an ensemble of hard trees."""
    from lambdafair._evaluation.ensembles.importers import import_ensemble
    from lambdafair._evaluation.ensembles.wrappers import find_estimator

    estimator = find_estimator(model)
    first_row = take_table_rows(prepared.frame.source, np.arange(1))
    # The model's own errors, such as for not being fitted, are the clearest.
    read_scores(model, first_row, 1)
    return import_ensemble(estimator, read_frame(select_features(model, read_frame(first_row))))


def compile_model(
    job: _core.Job,
    model: Any,
    imported: ImportedEnsemble,
    prepared: PreparedTable,
    cutoff: float | None,
    rows: RowIndices | None = None,
    step: float | None = None,
    verbose: bool | int | None = False,
) -> CompiledModel:
    """Compile for `rows` of the table, or for all. `step` is as in `CandidateBuilder`."""
    frame, editor = prepared.frame, TableEditor(prepared.frame.source)
    table = frame.source if rows is None else take_table_rows(frame.source, rows)
    scores = to_score_matrix(read_scores(model, table, frame.n_rows if rows is None else len(rows)))

    builder = CandidateBuilder(prepared, editor, slice(None) if rows is None else rows, step)
    features = zip(get_model_features(model, frame), imported.core.list_split_values(), strict=True)
    candidates = {}
    for index, (name, splits) in enumerate(track_progress(list(features), "probing", verbose)):
        encoder = imported.encoders.get(index, NUMERIC_ENCODER)
        candidates[name] = builder.build(name, encoder, *splits)
    core = imported.core.compile(
        [feature.inputs for feature in candidates.values()],
        [feature.row_indices for feature in candidates.values()],
    )
    imported_scores = to_score_matrix(core.predict(job).reshape(len(scores), -1))
    errors = np.abs(imported_scores - scores).max(axis=1)
    _check_agreement(model, ~(errors <= imported.tolerance), "probabilities")

    if (
        cutoff is None
        and (cutoff := find_model_threshold(model, imported.margin_scale)) is not None
    ):
        decisions = read_decisions(model, table)
        if decisions is not None:
            is_clear = np.abs(scores - cutoff) > imported.tolerance
            _check_agreement(model, is_clear & (decisions != (scores >= cutoff)), "decisions")
    # This raises for a cutoff with more than two classes.
    threshold_scores(scores[:1], cutoff)
    return CompiledModel(core, candidates, scores, cutoff, imported.tolerance)


def _check_agreement(model: Any, is_different: Any, quantity: str) -> None:
    if is_different.any():
        raise ValueError(
            f"the trees imported from {type(model).__name__} give other {quantity} than the model "
            f"for {is_different.sum():,} of {len(is_different):,} rows, so no exact result is "
            "possible. To sample it instead, pass its predict_proba to lambdafair.probe"
        )
