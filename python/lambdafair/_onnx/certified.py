"""A certified model: the intercept, the soft trees and the additive terms, then the link."""

import numpy as np

from lambdafair import _core
from lambdafair._model.link import compute_knee
from lambdafair._onnx.additive import add_terms
from lambdafair._onnx.graph import Graph, Operand
from lambdafair._onnx.inputs import GraphInputs
from lambdafair._onnx.soft_trees import SoftTrees
from lambdafair._onnx.splits import collect_listed_codes


def convert_certified(
    graph: Graph, columns: GraphInputs, predictor: _core.Certified, n_classes: int
) -> str:
    codes = collect_listed_codes(node.split for tree in predictor.trees for node in tree.tree.nodes)
    for term in predictor.terms:
        if not term.knots:
            values = np.array(term.values)
            codes[term.column].update(np.flatnonzero(values != values[-1]).tolist())
    encoded = columns.encode(codes)

    # The capped link is symmetric, so it maps each class's margin to that class's probability.
    is_capped = predictor.link == "capped"
    class_weights = np.array([[1.0, -1.0], [-1.0, 1.0]]) if is_capped else np.eye(n_classes)
    trees = SoftTrees(predictor.trees, class_weights)
    total: Operand = trees.constant + (predictor.intercept or np.zeros(n_classes)) @ class_weights
    if outputs := trees.add_outputs(graph, columns, encoded):
        total = graph.add("Add", outputs, total)
    if predictor.terms:
        total = add_terms(graph, encoded, predictor.terms, class_weights, total)
    if not isinstance(total, str):
        row_count = graph.add("Shape", encoded.matrix, end=1)
        total = graph.add("Expand", total, graph.add("Concat", row_count, np.array([1]), axis=0))

    if is_capped:
        assert predictor.link_slope
        total = _add_capped_link(graph, total, predictor.link_slope)
    elif predictor.link == "softmax":
        total = graph.add("Softmax", total, axis=1)
    floor = np.float64(predictor.min_probability)
    return graph.add("Clip", total, floor, 1 - floor)


def _add_capped_link(graph: Graph, margin: str, slope: float) -> str:
    knee = compute_knee(slope)
    clipped = graph.add("Clip", margin, np.float64(-knee.margin), np.float64(knee.margin))
    linear = graph.add("Add", graph.add("Mul", margin, np.float64(slope)), np.float64(0.5))
    offset = graph.add("Mul", clipped, np.float64(knee.tail_offset / knee.margin))
    tail = graph.add("Sigmoid", graph.add("Sub", margin, offset))
    return graph.add("Where", graph.add("Equal", clipped, margin), linear, tail)
