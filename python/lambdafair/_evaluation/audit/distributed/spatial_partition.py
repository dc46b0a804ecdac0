"""A k-d partition of rows into blocks, with bounding-box pruning of block pairs.

This module does not depend on Dask. Identical rows are always in the same block.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.feature_arrays import FeatureArrays, RowIndices, compute_distance_terms
from lambdafair._evaluation.audit.backend import PairQuery, Scores

T = TypeVar("T")
# Two rows: the minimum and the maximum of each feature. NaN is above every number.
type Box = FeatureArrays

# Halves whose medians differ by this many scales have almost no similar pairs between them.
_MAX_SEPARATION = 10.0


@dataclass(frozen=True)
class Block:
    """Rows with their scores and, in ascending order, their positions in X."""

    features: FeatureArrays
    scores: Scores
    positions: NDArray[np.int64]

    @classmethod
    def concatenate(cls, parts: Sequence[Block]) -> Block:
        scores, positions = zip(*((part.scores, part.positions) for part in parts), strict=True)
        features = FeatureArrays.concatenate([part.features for part in parts])
        return cls(features, np.concatenate(scores), np.concatenate(positions))

    def take(self, rows: RowIndices | slice) -> Block:
        return Block(self.features.take(rows), self.scores[rows], self.positions[rows])

    def select_rows(self, positions: RowIndices) -> Block:
        return self.take(np.flatnonzero(np.isin(self.positions, positions)))

    def compute_bounding_box(self) -> Box:
        limits = (np.array([np.fmin.reduce(v), v.max()]) for v in self.features.columns)
        return FeatureArrays(self.features.similarity, tuple(limits))

    def select_near_rows(self, box: Box) -> Block:
        """Return the rows that may be similar to a point in `box`."""
        return self.take(_find_near_boxes(self.features, self.features, box))

    def __sizeof__(self) -> int:
        # Dask uses this size to schedule tasks and to spill results.
        return sum(array.nbytes for array in (*self.features.columns, self.scores, self.positions))


class PartitionSplit(NamedTuple):
    """Moves the rows of a block whose coordinate is above `threshold` to a new, last block."""

    block: int
    column: int
    threshold: float

    def apply(self, features: FeatureArrays, blocks: list[RowIndices]) -> None:
        rows = blocks[self.block]
        is_above = _to_sort_keys(features.columns[self.column][rows]) > self.threshold
        blocks[self.block] = rows[~is_above]
        blocks.append(rows[is_above])


def plan_splits(sample: FeatureArrays, n_blocks: int) -> list[PartitionSplit]:
    """Halves the largest block of the sample until there are enough, or none can be halved."""
    blocks: list[RowIndices] = [np.arange(len(sample))]
    splits: list[PartitionSplit] = []
    largest = [(-len(sample), 0)]
    while largest and len(blocks) < n_blocks:
        _, block = heapq.heappop(largest)
        if best := _find_best_split(sample.take(blocks[block])):
            splits.append(PartitionSplit(block, *best))
            splits[-1].apply(sample, blocks)
            for half in (block, len(blocks) - 1):
                heapq.heappush(largest, (-len(blocks[half]), half))
    return splits


def _find_best_split(features: FeatureArrays) -> tuple[int, float] | None:
    """Return the column and threshold that give balanced, well-separated halves."""
    candidates = []
    scales, weights = features.similarity.scales or {}, features.similarity.weights or {}
    for column, name in enumerate(features.similarity.columns):
        values = np.sort(_to_sort_keys(features.columns[column]))
        indices = np.flatnonzero(values[1:] != values[:-1]) + 1
        if len(indices):
            index = indices[np.abs(2 * indices - len(values)).argmin()]
            low, high = float(values[index // 2]), float(values[(index + len(values)) // 2])
            if name in scales:
                separation = min((high - low) / scales[name], _MAX_SEPARATION)
            else:
                separation = weights[name] if weights[name] < 1 else _MAX_SEPARATION
            gain = separation * min(index, len(values) - index)
            candidates.append((gain, column, float(values[index - 1])))
    return max(candidates)[1:] if candidates else None


def split_chunk(chunk: Block, splits: Sequence[PartitionSplit]) -> list[Block]:
    blocks: list[RowIndices] = [np.arange(len(chunk.features))]
    for split in splits:
        split.apply(chunk.features, blocks)
    return [chunk.take(rows) for rows in blocks]


def find_near_block_pairs(boxes: Sequence[Box]) -> list[tuple[int, int]]:
    """Return the pairs of distinct blocks that can contain a similar pair of rows."""
    corners = FeatureArrays.concatenate(boxes)
    lows, highs = corners.take(slice(0, None, 2)), corners.take(slice(1, None, 2))
    return [
        (first, int(second))
        for first, box in enumerate(boxes)
        for second in _find_near_boxes(lows, highs, box)
        if second < first
    ]


def run_block_query[T](
    query: Callable[[PairQuery], T], scores: Scores | None, *blocks: Block
) -> T | None:
    """Query the pairs within one block or between two; None if no pair can be similar.

    `scores`, if given, has a row for each of X's and replaces the blocks' own.
    """
    block, split_row = blocks[0], None
    if len(blocks) == 2:
        first = block.select_near_rows(blocks[1].compute_bounding_box())
        if not len(first.features) or not len(
            (second := blocks[1].select_near_rows(first.compute_bounding_box())).features
        ):
            return None
        block, split_row = Block.concatenate([first, second]), len(first.features)
    # Dask runs a task on each of a worker's threads.
    job = _core.Job(1, None)
    scores = block.scores if scores is None else scores[block.positions]
    return query(PairQuery(job, block.features.table(job), scores, block.positions, split_row))


def _find_near_boxes(lows: FeatureArrays, highs: FeatureArrays, box: Box) -> RowIndices:
    """Return the indices of the boxes from `lows` to `highs` within distance 1 of `box`.

    The core measures the distance between the closest points of two boxes. Similar means below
    1 - 1e-9, so the comparison with 1 is safe from rounding error.
    """
    closest_points = {}
    for name, low, high, limits in zip(
        box.similarity.columns, lows.columns, highs.columns, box.columns, strict=True
    ):
        point = low if low is high else _clip(limits[0], low, high)
        box_point = _clip(point, limits[0], limits[1])
        # A feature in which every pair of points is equal adds 0.
        if not np.array_equal(point, box_point):
            closest_points[name] = np.append(point, box_point)
    job, indices = _core.Job(1, None), np.arange(len(lows))
    if not closest_points:
        return indices
    similarity = replace(box.similarity, columns=tuple(closest_points))
    table = FeatureArrays(similarity, tuple(closest_points.values())).table(job)
    terms = compute_distance_terms(job, table, indices, indices + len(lows))
    return np.flatnonzero(terms.sum(axis=1) < 1)


def _clip(values: Any, low: Any, high: Any) -> NDArray[Any]:
    """As `np.clip`, with NaN above every number."""
    raised = np.maximum(values, low)
    return np.fmin(raised, high)


def _to_sort_keys(values: NDArray[Any]) -> NDArray[np.float64]:
    """Map NaN above every number."""
    return np.fmin(values, np.finfo(np.float64).max, dtype=np.float64)
