"""The audit backend for a Dask DataFrame, which is never collected in one process.

Each column is collected on one worker and preprocessed like an in-memory table, since scales,
category normalization and validation need the whole column.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lambdafair import _core
from lambdafair._data.columns import mask_missing_values
from lambdafair._data.dask import is_dask, require_dataframe
from lambdafair._data.feature_arrays import FeatureArrays, RowIndices
from lambdafair._data.frame import ColumnRefs, read_frame
from lambdafair._data.preprocessing import PreparedTable, prepare_table
from lambdafair._data.similarity import Similarity, exclude_columns, resolve_similarity
from lambdafair._evaluation.audit.backend import PairQuery, Scores, ScoreTransform
from lambdafair._evaluation.audit.distributed import column_tasks
from lambdafair._evaluation.audit.distributed.tasks import (
    BLOCK_ROWS,
    DaskExecutor,
    DistributedBlocks,
    create_task,
)
from lambdafair._evaluation.model_introspection import (
    get_model_features,
    has_opaque_step,
    is_certified,
    is_model,
)
from lambdafair._evaluation.score_input import resolve_policy
from lambdafair.exceptions import ColumnError

T = TypeVar("T")


class DaskDataFrameBackend:
    def __init__(
        self, X: Any, scores: Any, protected: ColumnRefs, similarity: Similarity | None, client: Any
    ) -> None:
        require_dataframe(X)
        self._executor = executor = DaskExecutor(client)
        # One row of NaN is enough to select the features and to validate the names.
        frame = read_frame(pd.DataFrame(np.nan, [0], X.columns))
        if isinstance(scores, str):
            name = frame.resolve_column(scores, "scores")
            similarity, scores = (
                exclude_columns([name], similarity),
                column_tasks.ColumnSelector(frame.positions[name]),
            )
        sample = frame
        if has_opaque_step(scores):
            parts = executor.compute(
                [create_task(column_tasks.sample_partition, part) for part in X.to_delayed()]
            )
            sample = read_frame(column_tasks.concat_values(parts))
        policy = resolve_policy(
            frame, scores, protected, similarity, None if sample is frame else sample
        )
        template = prepare_table(
            _core.Job(1, None), policy.frame, policy.protected, policy.similarity
        )
        self.distance_from = policy.distance_from
        self.protected, self._names = tuple(template.protected), template.frame.names
        is_measured = self.distance_from == "table"
        reader = column_tasks.ColumnReader(
            self._names,
            resolve_similarity(policy.similarity) if is_measured else template.similarity,
            self.protected,
            model_features=get_model_features(scores, sample) if is_measured else None,
            feature_count=len(template.similarity.columns),
        )

        self._partitions = X.to_delayed()
        read = self._read_columns(template, reader, scores)
        checked = executor.compute([column[1:] for column in read])
        if issues := [issue for _, column_issues in checked for issue in column_issues]:
            raise ColumnError(list(dict.fromkeys(issues)))
        self.similarity = column_tasks.merge_similarities([part for part, _ in checked])
        self.is_certified = is_certified(scores, self.similarity)
        columns = [self._scores, *(column[0] for column in read)]
        chunks = [
            create_task(
                partial(column_tasks.build_block, self.similarity, start),
                *(
                    create_task(partial(column_tasks.slice_chunk, start, end), column)
                    for column in columns
                ),
            )
            for start, end in pairwise([*range(0, self.n_rows, BLOCK_ROWS), self.n_rows])
        ]
        self._blocks = DistributedBlocks(executor, executor.persist(chunks), self.n_rows)

    def _read_columns(
        self, template: PreparedTable, reader: column_tasks.ColumnReader, scores: Any
    ) -> list[Any]:
        """Persist the scores and the protected columns, and return the feature tasks.

        All of it is one graph, so that each partition is computed once.
        """
        features, executor = template.similarity.columns, self._executor
        names = (*features, *self.protected)
        split_partition = partial(
            column_tasks.split_partition, [template.frame.positions[name] for name in names]
        )
        is_per_row = not is_dask(scores) and (
            is_model(scores) or isinstance(scores, column_tasks.ColumnSelector)
        )
        source = executor.scatter(scores) if is_per_row else None
        split_parts = [
            create_task(split_partition, partition, source) for partition in self._partitions
        ]
        *column_chunks, indexes, decision_chunks, score_chunks = (
            [part[i] for part in split_parts] for i in range(len(names) + 3)
        )
        sizes = create_task(list, [create_task(len, index[0]) for index in indexes])
        separate_scores = None if is_per_row else self._gather_scores(scores)
        all_scores = create_task(column_tasks.join_scores, indexes, separate_scores, score_chunks)
        decisions = create_task(column_tasks.join_decisions, decision_chunks)
        columns = {
            name: create_task(column_tasks.join_chunks, parts)
            for name, parts in zip(names, column_chunks, strict=True)
        }
        groups = [columns[name] for name in self.protected]
        for name in features:
            columns[name] = create_task(
                partial(reader.read, name), columns[name], all_scores, *groups
            )
        sizes, self._scores, self._decisions, *persisted = executor.persist(
            [sizes, all_scores, decisions, *columns.values()]
        )
        self._starts = np.cumsum([0, *executor.compute([sizes])[0]])
        self.n_rows = int(self._starts[-1])
        self._groups = dict(zip(names, persisted, strict=True))
        return [self._groups.pop(name) for name in features]

    def _gather_scores(self, scores: Any) -> Any:
        """A task that gives all of the scores.

        Their partitions need not be X's: Dask merges partitions when it reads only some columns.
        """
        if not is_dask(scores):
            return self._executor.scatter(scores)
        if hasattr(scores, "chunks"):
            by_rows = scores.rechunk(dict.fromkeys(range(1, scores.ndim), -1))
            return create_task(column_tasks.concat_scores, list(by_rows.to_delayed().ravel()))
        return create_task(column_tasks.concat_scores, scores.to_delayed())

    def run_query(
        self, query: Callable[[PairQuery], T], score_transform: ScoreTransform | None = None
    ) -> list[T]:
        return self._blocks.run_query(
            query, create_task(score_transform, self._scores[0]) if score_transform else None
        )

    def scores(self) -> Scores:
        return self._fetched_scores

    @cached_property
    def _fetched_scores(self) -> Scores:
        return self._executor.compute([self._scores[0]])[0]

    def decisions(self) -> Scores | None:
        values = create_task(column_tasks.get_matching_values, self._decisions, self._scores)
        return self._executor.compute([values])[0]

    def take_features(self, rows: RowIndices) -> FeatureArrays:
        return self._blocks.take_features(rows)

    def get_protected_column(self, name: str) -> Any:
        values = self._executor.compute([self._groups[name][0]])[0]
        return mask_missing_values(name, values, self.similarity.get_missing_values(name))

    def retain_rows(self, rows: RowIndices) -> Callable[[], pd.DataFrame]:
        return partial(self._fetch_rows, rows)

    def _fetch_rows(self, rows: RowIndices) -> pd.DataFrame:
        partition_indices = np.searchsorted(self._starts, rows, side="right") - 1
        parts = self._executor.compute(
            [
                self._partitions[partition_index].take([row - self._starts[partition_index]])
                for partition_index, row in zip(partition_indices, rows, strict=True)
            ]
        )
        return (
            column_tasks.concat_values(parts).set_axis(self._names, axis=1)
            if parts
            else pd.DataFrame(columns=self._names)
        )
