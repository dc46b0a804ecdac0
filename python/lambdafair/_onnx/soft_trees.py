"""Soft trees as a polynomial in their gates. Tensors have a column per input row.

A branch adds `mass * gate * (second - first)`, where `second` and `first` are the values of its
children's leftmost leaves. The mass is a product of gates and their complements. All trees share
equal products, and each round multiplies pairs of the last one's, so rounds are few.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto

from lambdafair import _core
from lambdafair._onnx.graph import Graph, Operand
from lambdafair._onnx.inputs import EncodedRows, GraphInputs
from lambdafair._onnx.splits import Partition, build_branch_table, get_partition

# A batch is scored in blocks of rows, so that the tensors stay in the processor's cache.
_BLOCK_VALUES = 2**15
_MIN_BLOCK_ROWS = 32


class _Ramp(NamedTuple):
    """`clip((x - start) * slope, 0, 1)`, with NaN above or below all numbers."""

    column: int
    missing_above: bool
    start: float
    slope: float


class _Step(NamedTuple):
    """A value per branch of a partition. A numeric column has code 1 if it is missing, else 0."""

    partition: Partition
    first: float
    second: float


type _Factor = _Ramp | _Step
# Ascending indices of factors.
type _Product = tuple[int, ...]
type _Gather = Callable[[Graph, str, ArrayLike], str]


class SoftTrees:
    """The trees' raw outputs times `class_weights` are `constant` plus `add_outputs`."""

    def __init__(self, trees: Sequence[_core.SoftTree], class_weights: NDArray[np.float64]) -> None:
        self._width = class_weights.shape[1]
        self.constant = np.zeros(self._width)
        self._factors: dict[_Factor, int] = {}
        self._coefficients = defaultdict[_Product, NDArray[np.float64]](
            lambda: np.zeros(self._width)
        )
        for tree in trees:
            self._expand_tree(tree.tree.nodes, tree.values @ class_weights)
        # Round `r` holds products of up to `2**r` factors: the terms, and the next round's halves.
        rounds = defaultdict[int, dict[_Product, None]](dict)
        for product in self._coefficients:
            rounds[(len(product) - 1).bit_length()][product] = None
        for index in range(max(rounds, default=0), 0, -1):
            rounds[index - 1] |= {h: None for p in rounds[index] for h in _split(p, index)}
        self._rounds = [list(rounds[index]) for index in range(len(rounds))]

    def add_outputs(self, graph: Graph, columns: GraphInputs, encoded: EncodedRows) -> str | None:
        """A row per input row; None if no tree has a branch."""
        if not self._rounds:
            return None

        def add_block(body: Graph, block: str, gather: _Gather = _gather_rows) -> str:
            return self._add_block(body, columns, encoded._replace(matrix=block), gather)

        max_rows = max(_MIN_BLOCK_ROWS, _BLOCK_VALUES // max(map(len, self._rounds)))
        return graph.add_conditional(
            graph.add("Equal", graph.add("Size", encoded.matrix), np.int64(len(encoded.indices))),
            lambda branch: add_block(branch, encoded.matrix, _gather_elements),
            lambda branch: _scan_blocks(branch, encoded, max_rows, add_block, self._width),
        )

    def _expand_tree(self, nodes: Sequence[_core.Node], values: NDArray[np.float64]) -> None:
        leftmost = np.empty((len(nodes), self._width))
        for index, node in reversed(list(enumerate(nodes))):
            is_branch = node.leaf_index is None
            leftmost[index] = leftmost[node.children[0]] if is_branch else values[node.leaf_index]
        self.constant += leftmost[0]
        paths: dict[int, _Product] = {0: ()}
        for index, node in enumerate(nodes):
            if node.split:
                for child, factor in zip(node.children, _get_factors(node), strict=True):
                    factor_index = self._factors.setdefault(factor, len(self._factors))
                    paths[child] = tuple(sorted([*paths[index], factor_index]))
                first, second = node.children
                self._coefficients[paths[second]] += leftmost[second] - leftmost[first]

    def _add_block(
        self, graph: Graph, columns: GraphInputs, encoded: EncodedRows, gather: _Gather
    ) -> str:
        # The empty product is a ramp that every number has passed.
        factors, one = list(self._factors), _Ramp(next(iter(encoded.indices)), True, -np.inf, 1)
        singles = {p: factors[p[0]] if p else one for p in self._rounds[0]}
        ramps = {p: factor for p, factor in singles.items() if isinstance(factor, _Ramp)}
        steps = {p: factor for p, factor in singles.items() if isinstance(factor, _Step)}
        values = graph.add("Transpose", encoded.matrix)
        parts = []
        if ramps:
            parts.append(_add_ramps(graph, encoded, values, list(ramps.values()), gather))
        if steps:
            parts.append(_add_steps(graph, columns, encoded, values, list(steps.values()), gather))
        table, products = graph.join(parts, 0), [*ramps, *steps]
        total: list[Operand] = []
        zero = np.zeros(self._width)
        for index in range(len(self._rounds)):
            if index:
                rows = {product: row for row, product in enumerate(products)}
                products = self._rounds[index]
                halves = np.array([[rows[half] for half in _split(p, index)] for p in products])
                table = graph.add("Mul", *(gather(graph, table, half) for half in halves.T))
            weights = [
                self._coefficients.get(p, zero) if 2 * len(p) > 2**index else zero for p in products
            ]
            total = [graph.add("Gemm", np.array(weights).T, table, *total)]
        return graph.add("Transpose", *total)


def _gather_rows(graph: Graph, table: str, rows: ArrayLike) -> str:
    return graph.add("Gather", table, np.array(rows))


def _gather_elements(graph: Graph, table: str, rows: ArrayLike) -> str:
    """`_gather_rows` for a table of one column, on which it is several times faster."""
    return graph.add("GatherElements", table, np.array(rows)[:, None])


def _split(product: _Product, round_index: int) -> tuple[_Product, _Product]:
    middle = 2 ** (round_index - 1)
    return product[:middle], product[middle:]


def _get_factors(node: _core.Node) -> tuple[_Factor, _Factor]:
    """The weights of a branch's first and second child."""
    match node.split, node.gate:
        case _core.ThresholdSplit() as split, _core.RampGate(start=start, end=end):
            column, above, slope = split.column, split.missing_above, 1 / (end - start)
            return _Ramp(column, above, end, -slope), _Ramp(column, above, start, slope)
        case _core.ThresholdSplit() as split, _core.StepGate(low=low, high=high):
            partition = Partition(split.column, ((), (1,) if split.missing_above else ()), 0)
        case _core.CategorySplit() as split, _core.StepGate(low=low, high=high):
            partition = get_partition(split)
    return _Step(partition, 1 - low, 1 - high), _Step(partition, low, high)


def _add_ramps(
    graph: Graph, encoded: EncodedRows, values: str, ramps: Sequence[_Ramp], gather: _Gather
) -> str:
    is_missing = graph.add("IsNaN", values)
    views = [graph.add("Where", is_missing, np.float64(end), values) for end in (-np.inf, np.inf)]
    rows = [encoded.indices[r.column] + r.missing_above * len(encoded.indices) for r in ramps]
    x = gather(graph, graph.join(views, 0), rows)
    x = graph.add("Sub", x, np.array([[ramp.start] for ramp in ramps], dtype=np.float64))
    x = graph.add("Mul", x, np.array([[ramp.slope] for ramp in ramps], dtype=np.float64))
    return graph.add("Clip", x, np.float64(0), np.float64(1))


def _add_steps(
    graph: Graph,
    columns: GraphInputs,
    encoded: EncodedRows,
    values: str,
    steps: Sequence[_Step],
    gather: _Gather,
) -> str:
    partitions = [step.partition for step in steps]
    if any(partition.column not in columns.categories for partition in partitions):
        is_numeric = np.array([[column not in columns.categories] for column in encoded.indices])
        mask = graph.add("Cast", graph.add("IsNaN", values), to=TensorProto.DOUBLE)
        values = graph.add("Where", is_numeric, mask, values)
    code_count = max(len(columns.categories.get(p.column, [""])) for p in partitions) + 1
    first, second = np.array([[step.first, step.second] for step in steps]).T[:, :, None]
    table = np.where(build_branch_table(graph, partitions, code_count), second, first)
    codes = gather(graph, values, [encoded.indices[p.column] for p in partitions])
    return graph.add(
        "GatherElements", table, graph.add("Cast", codes, to=TensorProto.INT32), axis=1
    )


def _scan_blocks(
    graph: Graph,
    encoded: EncodedRows,
    max_rows: int,
    add_block: Callable[[Graph, str], str],
    width: int,
) -> str:
    """`add_block` on blocks of rows, the last of which is padded."""
    body, column_count = graph.branch(), len(encoded.indices)
    block = body.input(TensorProto.DOUBLE, ["block", column_count])
    result = body.output("sums", add_block(body, block.name), np.dtype(float), ["block", width])
    zero, row_count = np.array([0]), graph.add("Shape", encoded.matrix, end=1)
    # An empty batch gets one row, since Scan needs a block.
    size = graph.add("Max", row_count, np.array([1]))
    block_rows = graph.add("Min", size, np.array([max_rows]))
    size = graph.add("Add", size, graph.add("Mod", graph.add("Neg", size), block_rows))
    pads = graph.add("Concat", zero, graph.add("Sub", size, row_count), axis=0)
    shape = graph.add("Concat", np.array([-1]), block_rows, np.array([column_count]), axis=0)
    blocks = graph.add("Reshape", graph.add("Pad", encoded.matrix, pads, "", zero), shape)
    results = graph.add("Scan", blocks, body=body.build([block], [result]), num_scan_inputs=1)
    results = graph.add("Reshape", results, np.array([-1, width]))
    return graph.add("Slice", results, zero, row_count, zero)
