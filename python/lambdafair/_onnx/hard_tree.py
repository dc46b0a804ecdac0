"""A hard tree: TreeEnsemble finds the leaf, and a look-up its probabilities."""

from collections import defaultdict

from lambdafair import _core
from lambdafair._onnx.graph import Graph
from lambdafair._onnx.inputs import GraphInputs
from lambdafair._onnx.splits import (
    Partition,
    build_branch_table,
    collect_listed_codes,
    get_partition,
)
from lambdafair._onnx.tree_ensemble import Test, add_tree_ensemble


def convert_hard_tree(graph: Graph, columns: GraphInputs, predictor: _core.HardTree) -> str:
    nodes, probabilities = predictor.tree.nodes, predictor.probabilities
    splits = [node.split for node in nodes if node.split]
    encoded = columns.encode(collect_listed_codes(splits))

    # Each categorical split reads a further column, which holds the branch that it selects.
    partitions: dict[int, dict[Partition, None]] = defaultdict(dict)
    for split in splits:
        if isinstance(split, _core.CategorySplit):
            partitions[split.column][get_partition(split)] = None
    parts, indices = [encoded.matrix], dict[Partition, int]()
    for column, distinct in partitions.items():
        table = build_branch_table(graph, list(distinct), len(columns.categories[column]) + 1)
        parts.append(graph.add("Gather", table.T, encoded.select_codes(graph, column)))
        indices |= {p: i for i, p in enumerate(distinct, len(encoded.indices) + len(indices))}

    # Each test bisects a range of one node's children, so that many branches take few steps.
    tests = [(0, nodes[0].children)] if nodes[0].split else []

    def add_target(parent: int, children: range) -> tuple[int, int]:
        """Whether these children are one leaf, and the number of that leaf or of the next test."""
        if len(children) == 1 and (leaf_index := nodes[children[0]].leaf_index) is not None:
            return 1, leaf_index
        tests.append(
            (parent, children) if len(children) > 1 else (children[0], nodes[children[0]].children)
        )
        return 0, len(tests) - 1

    rows = []
    for node, children in tests:
        lower, upper = children[: len(children) // 2], children[len(children) // 2 :]
        match nodes[node].split:
            case _core.ThresholdSplit(column=column, threshold=threshold, missing_above=above):
                test = encoded.indices[column], threshold, int(not above)
            case _core.CategorySplit() as split:
                test = indices[get_partition(split)], nodes[lower[-1]].branch_index, 1
        rows.append(Test(*test, *add_target(node, lower), *add_target(node, upper)))
    # ONNX writes a tree without splits as one whose two branches are the same leaf.
    rows = rows or [Test(0, 0, 0, 1, 0, 1, 0)]
    leaves = [(0, index) for index in range(len(probabilities))]
    leaf = add_tree_ensemble(graph, graph.join(parts, 1), rows, [0], leaves)
    return graph.add("GatherND", probabilities, leaf)
