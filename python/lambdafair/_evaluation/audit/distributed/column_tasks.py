"""Worker tasks that turn partitions into validated columns, and those into row blocks."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe import dispatch
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.feature_arrays import FeatureArrays, to_numpy
from lambdafair._data.feature_checks import ScoreContext
from lambdafair._data.frame import Frame
from lambdafair._data.preprocessing import prepare_table
from lambdafair._data.similarity import FrozenSimilarity, Similarity, exclude_columns
from lambdafair._evaluation.audit.distributed.spatial_partition import Block
from lambdafair._evaluation.score_input import read_decisions, read_scores
from lambdafair._stats.decisions import to_score_matrix
from lambdafair.exceptions import ColumnError, ColumnIssue


class ColumnChunk(NamedTuple):
    """Values, and a digest of the order of the rows in each partition that they came from."""

    values: Any
    digests: tuple[int, ...]


@dataclass(frozen=True)
class ColumnSelector:
    position: int


class CheckedColumn(NamedTuple):
    """A feature with its part of the distance, or its validation issues."""

    chunk: ColumnChunk | None
    similarity: FrozenSimilarity | None
    issues: tuple[ColumnIssue, ...]


@dataclass(frozen=True)
class ColumnReader:
    """`model_features` is None if the distance is frozen, and so not checked against the scores."""

    names: list[str]
    similarity: Similarity
    protected: tuple[str, ...]
    model_features: list[str] | None
    feature_count: int

    def read(
        self, name: str, column: ColumnChunk, scores: ColumnChunk, *groups: ColumnChunk
    ) -> CheckedColumn:
        """Validate and encode one feature, with the protected columns in `groups`."""
        score_matrix, *values = _get_aligned_values(scores, column, *groups)
        by_name = dict(zip((name, *self.protected), values, strict=True))
        frame = Frame(self.names, True, len(score_matrix), lambda index: by_name[self.names[index]])
        similarity = exclude_columns(set(self.names) - {name}, self.similarity)
        features = self.model_features
        context = (
            None if features is None else ScoreContext(score_matrix, features, self.feature_count)
        )
        try:
            prepared = prepare_table(
                _core.Job(1, None), frame, self.protected, similarity, score_context=context
            )
        except ColumnError as error:
            return CheckedColumn(None, None, error.issues)
        chunk = ColumnChunk(to_numpy(prepared.table.columns[0]), column.digests)
        return CheckedColumn(chunk, prepared.similarity, ())


def split_partition(
    positions: list[int], partition: pd.DataFrame, source: Any
) -> list[ColumnChunk]:
    """These columns of a partition, and then its index, its decisions and its scores."""
    hashes = pd.util.hash_pandas_object(partition.iloc[:, positions], index=False)
    digests = (zlib.crc32(hashes.to_numpy()),)
    if isinstance(source, ColumnSelector):
        source = partition.iloc[:, source.position]
    scores = decisions = None
    if source is not None and len(partition):
        scores = read_scores(source, partition, len(partition))
        decisions = read_decisions(source, partition)
    columns = (partition.iloc[:, position] for position in positions)
    return [
        ColumnChunk(values, digests) for values in (*columns, partition.index, decisions, scores)
    ]


def sample_partition(partition: pd.DataFrame) -> pd.DataFrame:
    """Return the rows on which to measure which features a pipeline reads."""
    from lambdafair._evaluation.pipelines import sample_rows

    if not len(partition):
        return partition
    return partition.take(np.unique(np.concatenate([sample_rows(c) for _, c in partition.items()])))


def join_chunks(chunks: list[ColumnChunk]) -> ColumnChunk:
    joined = concat_values([chunk.values for chunk in chunks])
    return ColumnChunk(joined, tuple(chunk.digests[0] for chunk in chunks))


def concat_values(parts: list[Any]) -> Any:
    # Unlike pandas, Dask keeps a column categorical when its partitions have different levels.
    return dispatch.concat(parts, uniform=True).reset_index(drop=True)


def join_decisions(chunks: list[ColumnChunk]) -> ColumnChunk:
    parts = [chunk.values for chunk in chunks if chunk.values is not None]
    digests = tuple(chunk.digests[0] for chunk in chunks)
    return ColumnChunk(np.concatenate(parts) if parts else None, digests)


def get_matching_values(chunk: ColumnChunk, reference: ColumnChunk) -> Any:
    return _get_aligned_values(chunk, reference)[0]


def concat_scores(parts: list[Any]) -> Any:
    """The partitions of a Dask Series, DataFrame or array as one; an index is kept."""
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)


def join_scores(
    indexes: list[ColumnChunk], separate_scores: Any, chunks: list[ColumnChunk]
) -> ColumnChunk:
    """The partitions' own scores, or else `separate_scores`, which has a row for each of X's."""
    first, *others = (chunk.values for chunk in indexes)
    if not (row_count := len(first) + sum(map(len, others))):
        raise ValueError("X has no rows")
    if parts := [chunk.values for chunk in chunks if chunk.values is not None]:
        scores = np.concatenate(parts)
    else:
        scores = read_scores(separate_scores, first.append(others), row_count)
    return ColumnChunk(to_score_matrix(scores), tuple(chunk.digests[0] for chunk in indexes))


def _get_aligned_values(*chunks: ColumnChunk) -> list[Any]:
    if len({chunk.digests for chunk in chunks}) > 1:
        raise RuntimeError(
            "a partition of X was computed twice and its rows came out differently, so its columns "
            "no longer belong together. Write X to storage, or sort it, and audit that"
        )
    return [chunk.values for chunk in chunks]


def slice_chunk(start: int, end: int, chunk: ColumnChunk) -> ColumnChunk:
    return ColumnChunk(chunk.values[start:end].copy(), chunk.digests)


def build_block(similarity: FrozenSimilarity, start: int, *chunks: ColumnChunk) -> Block:
    scores, *columns = _get_aligned_values(*chunks)
    positions: NDArray[np.int64] = np.arange(start, start + len(scores), dtype=np.int64)
    return Block(FeatureArrays(similarity, tuple(columns)), scores, positions)


def merge_similarities(parts: list[FrozenSimilarity]) -> FrozenSimilarity:
    """Combine single-column distances into one."""
    scales, weights, sources = (
        {name: value for part in parts for name, value in getattr(part, field).items()}
        for field in ("scales", "weights", "sources")
    )
    columns = tuple(part.columns[0] for part in parts)
    sources = {name: sources[name] for name in columns}
    return replace(
        parts[0],
        scales=scales,
        weights=weights,
        categorical=tuple(weights),
        columns=columns,
        sources=sources,
    )
