"""A hard tree: one stage finds the leaf, and the next its probabilities."""

from lambdafair import _core
from lambdafair._sql.dialects import Dialect
from lambdafair._sql.inputs import get_feature_alias
from lambdafair._sql.query import Query, build_case, build_lookup, build_membership


def convert_hard_tree(query: Query, predictor: _core.HardTree) -> list[str]:
    """An expression for each class's probability."""
    dialect, nodes = query.dialect, predictor.tree.nodes
    sizes = [1] * len(nodes)
    for index in range(len(nodes) - 1, 0, -1):
        sizes[nodes[index].parent] += sizes[index]

    def build_leaf_index(node: _core.Node) -> str:
        # One CASE follows the largest children, so that nesting is logarithmic in the leaf count.
        branches = []
        while split := node.split:
            largest = max(node.children, key=sizes.__getitem__)
            branches += [
                (build_branch_test(dialect, split, branch), build_leaf_index(nodes[child]))
                for branch, child in enumerate(node.children)
                if child != largest
            ]
            node = nodes[largest]
        return build_case(branches, str(node.leaf_index))

    query.add_stage({"leaf": build_leaf_index(nodes[0])})
    return [
        build_lookup("leaf", list(map(dialect.quote_number, column)))
        for column in predictor.probabilities.T
    ]


def build_branch_test(
    dialect: Dialect, split: _core.ThresholdSplit | _core.CategorySplit, branch: int
) -> str:
    """A condition that is true only for the rows that take this branch."""
    value = get_feature_alias(split.column)
    if isinstance(split, _core.ThresholdSplit):
        test = f"{value} {'>' if branch else '<='} {dialect.quote_number(split.threshold)}"
        return f"({test} OR {value} IS NULL)" if split.missing_above == branch else test
    if branch == split.default_branch:
        listed = [code for codes in split.branches for code in codes]
        return f"NOT ({build_membership(value, listed)})"
    return build_membership(value, split.branches[branch])
