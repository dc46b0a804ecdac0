"""Validated features as NumPy arrays, which can be sliced and pickled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import Column
from lambdafair._data.similarity import FrozenSimilarity

type RowIndices = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class FeatureArrays:
    """`columns` follow `similarity.columns`; categories are codes, with 0 for a missing one."""

    similarity: FrozenSimilarity
    columns: tuple[NDArray[Any], ...]

    @classmethod
    def copy(cls, similarity: FrozenSimilarity, columns: Sequence[Column]) -> FeatureArrays:
        return cls(similarity, tuple(map(to_numpy, columns)))

    @classmethod
    def concatenate(cls, parts: Sequence[FeatureArrays]) -> FeatureArrays:
        by_column = zip(*(part.columns for part in parts), strict=True)
        return cls(parts[0].similarity, tuple(map(np.concatenate, by_column)))

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, rows: RowIndices | slice) -> FeatureArrays:
        return FeatureArrays(self.similarity, tuple(column[rows] for column in self.columns))

    def table(self, job: _core.Job) -> _core.Table:
        names, scales = self.similarity.columns, self.similarity.scales or {}
        scales_and_weights = {**scales, **(self.similarity.weights or {})}
        columns = tuple(
            values if name in scales else _build_categorical(name, values)
            for name, values in zip(names, self.columns, strict=True)
        )
        declared = [(name, scales_and_weights[name]) for name in names]
        return _core.Table(
            job, columns, declared, self.similarity.scale, self.similarity.strictness
        )


def to_numpy(column: Column) -> NDArray[Any]:
    return column.codes if isinstance(column, _core.Labels) else column.copy()


def compute_distance_terms(
    job: _core.Job, table: _core.Table, first: RowIndices, second: RowIndices
) -> NDArray[np.float64]:
    """What each column adds to the distance of each pair of rows: (pairs, columns)."""
    terms = _core.distance_terms(job, table, first.astype(np.uintp), second.astype(np.uintp))
    return terms.reshape(len(table.columns), len(first)).T


def _build_categorical(name: str, codes: NDArray[np.uint32]) -> _core.Labels:
    return _core.Labels(name, codes.astype(np.int32) - 1, range(int(codes.max(initial=0))))
