"""Formats the branches of a soft tree, with their gates."""

from typing import Any, cast

from lambdafair import _core
from lambdafair._model.export_text import format_condition, format_threshold
from lambdafair._model.fitted_model import FittedModel


def format_branches(fitted: FittedModel, tree: _core.Tree) -> list[str]:
    """The condition and gate of each node except the root, in preorder."""
    return [_format_branch(fitted, tree, node) for node in tree.preorder[1:]]


def format_leaf_paths(fitted: FittedModel, tree: _core.Tree) -> list[str]:
    """The conjunction of the branches on the path to each leaf."""
    paths, path = [], list[str]()
    for node, text in zip(tree.preorder[1:], format_branches(fitted, tree), strict=True):
        path[node.depth - 1 :] = [text]
        if node.leaf_index is not None:
            paths.append(" and ".join(path))
    return paths or ["everybody"]


def _format_branch(fitted: FittedModel, tree: _core.Tree, node: _core.Node) -> str:
    gate, side = tree.nodes[node.parent].gate, node.branch_index
    if isinstance(gate, _core.RampGate):
        interval = cast("_core.IntervalConstraint", node.constraint)
        feature = cast("_core.NumericFeature", fitted.features[interval.column])
        start, end = format_threshold(gate.start), format_threshold(gate.end)
        missing = " or missing" if interval.missing and feature.has_missing else ""
        return f"{feature.name}: from {start} to {end}, {('low', 'high')[side]} side{missing}"
    assert gate
    assert node.constraint
    text = format_condition(fitted, node.constraint)
    if (gate.low, gate.high) == (0, 1):
        return text
    matching, others = (gate.high, gate.low) if side else (1 - gate.low, 1 - gate.high)
    return f"{text} (share {matching:.3f}; others {others:.3f})"


def format_log_odds(classes: list[Any], values: Any) -> str:
    """Format a leaf's inputs to the softmax; with two classes, the second's log-odds."""
    if len(classes) == 2:
        return f"log-odds({classes[1]}) = {values[1] - values[0]:.3f}"
    pairs = zip(classes, values, strict=True)
    return ", ".join(f"log-odds({label}) = {value:.3f}" for label, value in pairs)
