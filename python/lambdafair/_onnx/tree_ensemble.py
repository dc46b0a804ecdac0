"""The TreeEnsemble operator, as a search that gives integers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from lambdafair._onnx.graph import Graph

_BRANCH_LEQ = 0


class Test(NamedTuple):
    """`matrix[:, column] <= threshold`. Each outcome is the index of a leaf or of another test."""

    column: int
    threshold: float
    missing_is_true: int
    true_is_leaf: int
    true_index: int
    false_is_leaf: int
    false_index: int


def add_tree_ensemble(
    graph: Graph,
    matrix: str,
    tests: Sequence[Test],
    roots: Sequence[int],
    leaves: Sequence[tuple[int, int]],
) -> str:
    """A matrix with a column per tree. Each leaf is its tree's index and its result."""
    columns, thresholds, missing_is_true, true_is_leaf, true, false_is_leaf, false = zip(
        *tests, strict=True
    )
    targets, results = zip(*leaves, strict=True)
    found = graph.add(
        "TreeEnsemble",
        matrix,
        n_targets=len(roots),
        tree_roots=roots,
        nodes_modes=np.full(len(tests), _BRANCH_LEQ, dtype=np.uint8),
        nodes_featureids=columns,
        nodes_splits=np.array(thresholds, dtype=np.float64),
        nodes_missing_value_tracks_true=missing_is_true,
        nodes_trueleafs=true_is_leaf,
        nodes_truenodeids=true,
        nodes_falseleafs=false_is_leaf,
        nodes_falsenodeids=false,
        leaf_targetids=targets,
        leaf_weights=np.array(results, dtype=np.float64),
    )
    return graph.add("Cast", found, to=TensorProto.INT64)
