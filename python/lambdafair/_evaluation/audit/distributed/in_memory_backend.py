"""A table in the caller's memory whose pairs are searched on a cluster."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lambdafair._evaluation.audit.backend import LocalBackend, PairQuery, ScoreTransform
from lambdafair._evaluation.audit.distributed.spatial_partition import Block
from lambdafair._evaluation.audit.distributed.tasks import (
    BLOCK_ROWS,
    DaskExecutor,
    DistributedBlocks,
)
from lambdafair._evaluation.score_input import ScoredTable

T = TypeVar("T")


class DaskInMemoryBackend(LocalBackend):
    def __init__(self, scored: ScoredTable, client: Any) -> None:
        super().__init__(scored, None, False)
        self._executor = DaskExecutor(client)
        all_rows = Block(self.features, self.scores(), np.arange(self.n_rows, dtype=np.int64))
        starts = range(0, self.n_rows, BLOCK_ROWS)
        chunks = [
            self._executor.scatter(all_rows.take(slice(start, start + BLOCK_ROWS)))
            for start in starts
        ]
        self._blocks = DistributedBlocks(self._executor, chunks, self.n_rows)

    def run_query(
        self, query: Callable[[PairQuery], T], score_transform: ScoreTransform | None = None
    ) -> list[T]:
        scores = self._executor.scatter(score_transform(self.scores())) if score_transform else None
        return self._blocks.run_query(query, scores)
