"""Model predictions for rows of X with one feature replaced, and the worst of them per row."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.frame import Frame
from lambdafair._evaluation.probe.findings import TOLERANCE
from lambdafair._evaluation.score_input import read_decisions, read_scores
from lambdafair._evaluation.table_editor import TableEditor
from lambdafair._stats.decisions import threshold_scores, to_score_matrix

type Floats = NDArray[np.float64]
type ScoreDistance = Callable[[Floats, Floats], Floats]


class PerturbationScorer(TableEditor):
    def __init__(self, model: Any, frame: Frame) -> None:
        super().__init__(frame.source)
        self._model = model

    def predict_scores(self, table: Any) -> Floats:
        native = nw.to_native(table, pass_through=True)
        return to_score_matrix(read_scores(self._model, native, len(table))).copy()

    def predict_decisions(self, table: Any, scores: Floats, cutoff: float | None) -> Floats:
        """The decisions at `cutoff`, or without one those of the model's own `predict`."""
        native = nw.to_native(table, pass_through=True)
        decisions = read_decisions(self._model, native) if cutoff is None else None
        return threshold_scores(scores, cutoff) if decisions is None else decisions


class WorstNeighbors:
    """For each row, the neighbour with the highest positive key so far."""

    def __init__(self, n_rows: int) -> None:
        self._keys = np.full(n_rows, TOLERANCE)
        self._labels = np.full((2, n_rows), None)
        self._measures = np.zeros((2, n_rows))

    def update(
        self,
        indices: NDArray[np.intp],
        keys: Floats,
        feature: str,
        values: NDArray[Any],
        distances: Floats,
        gaps: Floats,
    ) -> None:
        """The arrays have one entry per neighbour; `indices` may repeat a row."""
        np.maximum.at(self._keys, indices, keys)
        (best,) = np.nonzero((keys == self._keys[indices]) & (keys > TOLERANCE))
        rows, first = np.unique(indices[best], return_index=True)
        best = best[first]
        self._labels[0, rows], self._labels[1, rows] = feature, values[best]
        self._measures[:, rows] = distances[best], gaps[best]

    def to_frame(self) -> pd.DataFrame:
        labels = pd.DataFrame(self._labels.T, columns=["feature", "value"], dtype=object)
        return labels.assign(distance=self._measures[0], gap=self._measures[1])
