"""Additive terms: one TreeEnsemble finds every term's segment, and lookups give its line."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._onnx.graph import Graph, Operand
from lambdafair._onnx.inputs import EncodedRows
from lambdafair._onnx.tree_ensemble import Test, add_tree_ensemble


def add_terms(
    graph: Graph,
    encoded: EncodedRows,
    terms: Sequence[_core.Term],
    class_weights: NDArray[np.float64],
    intercept: Operand,
) -> str:
    """`intercept` plus the terms' raw outputs times `class_weights`."""
    terms = sorted(terms, key=lambda term: encoded.indices[term.column])
    tests, roots, leaves = list[Test](), list[int](), []
    # A segment is `value + (x - start) * slope`. The last of a numeric term serves NaN.
    segments = [_compute_segments(term) for term in terms]
    shape = 3, max(len(bounds) for bounds, _ in segments) + 1, len(terms)
    graph.reserve(8 * int(np.prod(shape)))
    tables = np.zeros(shape)

    def add_search(
        column: int, bounds: NDArray[np.float64], low: int, high: int
    ) -> tuple[int, int]:
        """Whether the result is a leaf, and its index. NaN goes right at every test."""
        if low == high:
            leaves.append((len(roots), low))
            return 1, len(leaves) - 1
        middle, index = (low + high) // 2, len(tests)
        tests.append(Test(*[0] * 7))
        left = add_search(column, bounds, low, middle)
        right = add_search(column, bounds, middle + 1, high)
        tests[index] = Test(column, bounds[middle], 0, *left, *right)
        return 0, index

    for index, (term, (bounds, lines)) in enumerate(zip(terms, segments, strict=True)):
        tables[:, : lines.shape[1], index] = lines
        roots.append(add_search(encoded.indices[term.column], bounds, 0, len(bounds))[1])

    segment = add_tree_ensemble(graph, encoded.matrix, tests, roots, leaves)
    value, start, slope = (graph.add("GatherElements", table, segment) for table in tables)
    x = encoded.select(graph, [term.column for term in terms])
    x = graph.add("Where", graph.add("IsNaN", x), np.float64(0), x)
    rise = graph.add("Mul", graph.add("Sub", x, start), slope)
    weights = class_weights[[term.class_index for term in terms]]
    return graph.add("Gemm", graph.add("Add", value, rise), weights, intercept)


def _compute_segments(term: _core.Term) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The inclusive upper bound of each segment but the last; rows of values, starts and slopes."""
    values, knots = np.array(term.values), np.array(term.knots)
    if not term.knots:
        last_codes = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
        lines = np.zeros((3, len(last_codes)))
        lines[0] = values[last_codes]
        return last_codes.astype(np.float64), lines
    missing, values = values[0], values[1:]
    lines = np.zeros((3, len(knots) + 2))
    lines[0] = values[0], *values, missing
    lines[1:, 1:-2] = knots[:-1], np.diff(values) / np.diff(knots)
    return np.append(knots, np.inf), lines
