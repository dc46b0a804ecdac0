"""Categorical splits as lookup tables.

TreeEnsemble can test categories itself, but ONNX Runtime unrolls such a test by copying its subtree
for every category, which grows exponentially with depth.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._onnx.graph import Graph


class Partition(NamedTuple):
    """A `CategorySplit` that compares by value."""

    column: int
    branches: tuple[tuple[int, ...], ...]
    default_branch: int


def get_partition(split: _core.CategorySplit) -> Partition:
    return Partition(split.column, tuple(map(tuple, split.branches)), split.default_branch)


def collect_listed_codes(
    splits: Iterable[_core.ThresholdSplit | _core.CategorySplit | None],
) -> defaultdict[int, set[int]]:
    """By column, the codes that some split lists."""
    listed = defaultdict[int, set[int]](set)
    for split in splits:
        if isinstance(split, _core.CategorySplit):
            listed[split.column].update(*split.branches)
    return listed


def build_branch_table(
    graph: Graph, partitions: Sequence[Partition], code_count: int
) -> NDArray[np.float64]:
    """A row per partition, with the branch of each code."""
    graph.reserve(8 * len(partitions) * code_count)
    table = np.empty((len(partitions), code_count))
    for row, partition in zip(table, partitions, strict=True):
        row[:] = partition.default_branch
        for branch, codes in enumerate(partition.branches):
            row[list(codes)] = branch
    return table
