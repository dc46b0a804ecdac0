"""Storage of an audit's rows, and the queries on their pairs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import as_vector
from lambdafair._data.feature_arrays import FeatureArrays, RowIndices, to_numpy
from lambdafair._data.frame import Frame
from lambdafair._data.groups import get_ordered_categories
from lambdafair._data.similarity import FrozenSimilarity
from lambdafair._evaluation.score_input import DistanceSource, ScoredTable
from lambdafair._stats.decisions import to_score_matrix
from lambdafair._stats.output_metric import OutputMetric
from lambdafair._utils.execution import create_job

T = TypeVar("T")
# Shape (n_rows, 1) for two classes, and otherwise (n_rows, n_classes).
type Scores = NDArray[np.float64]
type ScoreTransform = Callable[[Scores], Scores]
type PairList = list[tuple[int, int, float, float]]


@dataclass(frozen=True)
class PairQuery:
    """All pairs of a table, or only those with one row on each side of `split_row`."""

    job: _core.Job
    table: _core.Table
    scores: Scores
    positions: NDArray[np.int64]
    split_row: int | None = None

    def count(self, delta: float, output: OutputMetric, n_worst: int) -> tuple[int, int, PairList]:
        return _core.count_pairs(
            self.job, self._build_arguments(delta, output), n_worst, self.positions
        )

    def per_person(
        self, delta: float, output: OutputMetric
    ) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        counts = _core.count_per_person(self.job, self._build_arguments(delta, output))
        return self.positions, counts.reshape(-1, 3)

    def histogram(
        self, delta: float, output: OutputMetric, bins: tuple[int, int]
    ) -> NDArray[np.uint64]:
        return _core.bin_pairs(self.job, self._build_arguments(delta, output), bins).reshape(
            *bins, 2
        )

    def find_identical_rows(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Row positions, and for each the position of the first row with equal features."""
        if self.split_row is not None:
            # Identical rows are never on both sides of `split_row`.
            return self.positions[:0], self.positions[:0]
        row_codes = encode_equal_rows(map(to_numpy, self.table.columns))
        first_indices = np.unique(row_codes, return_index=True)[1]
        return self.positions, self.positions[first_indices[row_codes]]

    def _build_arguments(
        self, delta: float, output: OutputMetric
    ) -> tuple[_core.Table, Scores, float, str, int | None]:
        return self.table, np.ascontiguousarray(self.scores), delta, output, self.split_row


class AuditBackend(Protocol):
    n_rows: int
    similarity: FrozenSimilarity
    distance_from: DistanceSource
    protected: tuple[str, ...]
    # Whether the scores are a certified model's own, under its own policy.
    is_certified: bool

    def run_query(
        self, query: Callable[[PairQuery], T], score_transform: ScoreTransform | None = None
    ) -> list[T]:
        """Return the results of `query` on parts that contain each similar pair exactly once."""

    def scores(self) -> Scores: ...

    def decisions(self) -> Scores | None:
        """The model's own decisions, as 0/1 scores; None if it has no decision rule of its own."""

    def take_features(self, rows: RowIndices) -> FeatureArrays: ...

    def get_protected_column(self, name: str) -> Any: ...

    def retain_rows(self, rows: RowIndices) -> Callable[[], pd.DataFrame]:
        """Return a function that fetches these rows of X."""


class LocalBackend:
    """Copies the data for later queries, so that mutating X cannot change their results."""

    def __init__(self, scored: ScoredTable, n_jobs: int | None, verbose: bool | int | None) -> None:
        prepared = scored.prepared
        self.n_rows, self.similarity = prepared.frame.n_rows, prepared.similarity
        self.distance_from, self.protected = scored.distance_from, tuple(prepared.protected)
        self.features = FeatureArrays.copy(prepared.similarity, prepared.table.columns)
        self._scores = to_score_matrix(scored.scores).copy()
        self.is_certified, self._decisions = scored.is_certified, scored.decisions
        self._protected = {
            name: _copy_column(name, prepared.read_protected_column(name))
            for name in prepared.protected
        }
        self._create_job = partial(create_job, n_jobs, verbose)
        self._table: _core.Table | None = prepared.table
        self._frame: Frame | None = prepared.frame

    def run_query(
        self, query: Callable[[PairQuery], T], score_transform: ScoreTransform | None = None
    ) -> list[T]:
        scores = score_transform(self._scores) if score_transform else self._scores
        with self._create_job() as job:
            table = self._table or self.features.table(job)
            return [query(PairQuery(job, table, scores, np.arange(self.n_rows, dtype=np.int64)))]

    def scores(self) -> Scores:
        return self._scores

    def decisions(self) -> Scores | None:
        return self._decisions

    def take_features(self, rows: RowIndices) -> FeatureArrays:
        return self.features.take(rows)

    def get_protected_column(self, name: str) -> Any:
        return self._protected[name]

    def retain_rows(self, rows: RowIndices) -> Callable[[], pd.DataFrame]:
        """Copy these rows and release X, which the caller may then mutate."""
        assert self._frame is not None
        columns = {name: _take_values(self._frame.column(name), rows) for name in self._frame.names}
        self._frame = self._table = None
        return partial(pd.DataFrame, columns)


def replace_scores(scores: Scores) -> ScoreTransform:
    """Return a picklable `ScoreTransform` that returns `scores`."""
    return partial(_get_first, scores)


def _get_first(first: Scores, _: Scores) -> Scores:
    return first


def encode_equal_rows(columns: Iterable[NDArray[Any]]) -> NDArray[np.intp]:
    """An integer per row, from 0, shared by rows that are equal in every column. NaN equals NaN."""
    row_codes: Any = 0
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        row_codes = pd.factorize(row_codes * len(distinct) + codes)[0]
    return row_codes


def _copy_column(name: str, column: Any) -> Any:
    values = as_vector(name, column)
    if not isinstance(values, nw.Series):
        return values.copy()
    if categories := get_ordered_categories(values):
        return pd.Series(pd.Categorical(values.to_list(), categories, ordered=True))
    return values.to_numpy()


def _take_values(column: Any, rows: RowIndices) -> Any:
    if isinstance(column, pd.Series):
        return column.array.take(rows)
    return column[rows].to_list() if isinstance(column, nw.Series) else column[rows]
