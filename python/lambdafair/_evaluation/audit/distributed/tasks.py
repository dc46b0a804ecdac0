"""Pair queries as Dask tasks over blocks.

Every result stays a task whose inputs the scheduler knows, and nothing is scattered, so Dask can
recompute the results of a lost worker.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lambdafair._data.feature_arrays import FeatureArrays, RowIndices
from lambdafair._evaluation.audit.backend import PairQuery
from lambdafair._evaluation.audit.distributed import spatial_partition
from lambdafair._evaluation.audit.distributed.spatial_partition import Block
from lambdafair._utils.optional_dependencies import import_extra

dask = import_extra("dask", extra="dask", purpose="An audit on Dask")
distributed = import_extra("distributed", extra="dask", purpose="An audit on Dask")

T = TypeVar("T")

BLOCK_ROWS = 1_000_000
# More blocks even out the work, but each task between two of them builds its own search trees.
_BLOCKS_PER_THREAD = 4
_SAMPLE_PER_BLOCK = 500


class DaskExecutor:
    """A given client, else the current one, else Dask's threads."""

    def __init__(self, client: Any) -> None:
        if client is None:
            with suppress(ValueError):
                client = distributed.get_client()
        elif not isinstance(client, distributed.Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
        self._client = client

    def count_threads(self) -> int:
        return sum(self._client.nthreads().values()) if self._client else dask.system.CPU_COUNT

    def persist(self, tasks: Sequence[Any]) -> list[Any]:
        return list(self._client.persist(list(tasks)) if self._client else dask.persist(*tasks))

    def compute(self, tasks: Sequence[Any]) -> list[Any]:
        return list(dask.compute(*tasks, scheduler=self._client))

    def scatter(self, value: Any) -> Any:
        """A value that the scheduler keeps as part of a task, so that it outlives any worker."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.persist([create_task(partial(_return_value, value))])[0]


def create_task(function: Callable[..., Any], *inputs: Any) -> Any:
    """Pass plain values in a `partial`, or Dask will search and rebuild them."""
    return dask.delayed(function)(*inputs)


class DistributedBlocks:
    """The rows of an audit, regrouped from chunks in row order into blocks of neighbours."""

    def __init__(self, executor: DaskExecutor, chunks: list[Any], n_rows: int) -> None:
        self._executor, self._blocks = executor, chunks
        block_count = max(_BLOCKS_PER_THREAD * executor.count_threads(), -(-n_rows // BLOCK_ROWS))
        n_sampled = min(n_rows, _SAMPLE_PER_BLOCK * block_count)
        sample = self.take_features(
            np.random.default_rng(0).choice(n_rows, n_sampled, replace=False)
        )
        splits = spatial_partition.plan_splits(sample, block_count)
        split_chunks = [
            create_task(partial(spatial_partition.split_chunk, splits=splits), chunk)
            for chunk in chunks
        ]
        joined = [
            create_task(Block.concatenate, [p[block] for p in split_chunks])
            for block in range(len(splits) + 1)
        ]
        self._blocks = executor.persist(joined)
        boxes = executor.compute(
            [create_task(Block.compute_bounding_box, block) for block in self._blocks]
        )
        single_blocks = [(block,) for block in range(len(boxes))]
        self.groups = [*single_blocks, *spatial_partition.find_near_block_pairs(boxes)]

    def run_query(self, query: Callable[[PairQuery], T], scores: Any = None) -> list[T]:
        """`scores` is a task, or None for the blocks' own."""
        run_on_blocks = partial(spatial_partition.run_block_query, query)
        tasks = [
            create_task(run_on_blocks, scores, *(self._blocks[b] for b in group))
            for group in self.groups
        ]
        return [result for result in self._executor.compute(tasks) if result is not None]

    def take_features(self, rows: RowIndices) -> FeatureArrays:
        positions = self._executor.scatter(rows)
        parts = self._executor.compute(
            [create_task(Block.select_rows, block, positions) for block in self._blocks]
        )
        result = Block.concatenate(parts)
        order = result.positions.argsort()
        return result.features.take(order[np.searchsorted(result.positions, rows, sorter=order)])


def _return_value[T](value: T) -> T:
    return value
