"""A certified model: its raw outputs in one stage, then its link."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._model.link import compute_knee
from lambdafair._sql.dialects import Dialect, join_balanced
from lambdafair._sql.hard_tree import build_branch_test
from lambdafair._sql.inputs import get_feature_alias
from lambdafair._sql.query import Query, build_case, build_lookup, build_search

# PostgreSQL raises an error if a result overflows, or underflows to 0. So the argument of `exp`
# is clipped, and this initial part of a ramp is flat.
_MAX_EXPONENT = 700
_MIN_FRACTION = 1e-17
# Each level nests two operators, and DuckDB and SQLite allow an expression 1,000.
_MAX_DEPTH = 200


def convert_certified(query: Query, predictor: _core.Certified, n_classes: int) -> list[str]:
    """An expression for each class's probability."""
    dialect = query.dialect
    if (depth := max((tree.tree.depth for tree in predictor.trees), default=0)) > _MAX_DEPTH:
        raise ValueError(f"a tree has depth {depth}; the limit for SQL is max_depth={_MAX_DEPTH}")
    if n_classes == 2 and predictor.link != "identity":
        query.add_stage({"margin": _build_output(dialect, predictor, np.array([-1.0, 1.0]))})
        query.add_stage({"second": _build_binary_link(dialect, predictor)})
        probabilities = ["(1 - second)", "second"]
    else:
        outputs = {
            f"raw{index}": _build_output(dialect, predictor, weights)
            for index, weights in enumerate(np.eye(n_classes))
        }
        query.add_stage(outputs)
        probabilities = list(outputs)
        if predictor.link != "identity":
            probabilities = _add_softmax_stages(query, probabilities)
    floor = predictor.min_probability
    return [_build_clip(dialect, value, floor, 1 - floor) for value in probabilities]


def _build_output(
    dialect: Dialect, predictor: _core.Certified, class_weights: NDArray[np.float64]
) -> str:
    """A weighted sum of the classes' raw outputs."""
    intercept = class_weights @ predictor.intercept if predictor.intercept else 0.0
    parts = [dialect.quote_number(intercept)]
    for term in predictor.terms:
        if weight := class_weights[term.class_index]:
            parts.append(_build_term(dialect, term, [weight * value for value in term.values]))
    for tree in predictor.trees:
        if (values := tree.values @ class_weights).any():
            parts.append(_build_node(dialect, tree.tree.nodes, 0, values))
    return join_balanced("+", [f"\n    {part}" for part in parts])


def _build_term(dialect: Dialect, term: _core.Term, values: Sequence[float]) -> str:
    x, quote = get_feature_alias(term.column), dialect.quote_number
    if not term.knots:
        return build_lookup(x, list(map(quote, values)))
    missing, *values = values
    segments = [
        f"{quote(low)} + {quote(high - low)} * {_build_fraction(dialect, x, start, end)}"
        if low != high
        else quote(low)
        for (start, low), (end, high) in pairwise(zip(term.knots, values, strict=True))
    ]
    results = [quote(values[0]), *segments, quote(values[-1])]
    present = build_search(x, list(map(quote, term.knots)), results)
    return build_case([(f"{x} IS NULL", quote(missing))], present)


def _build_node(
    dialect: Dialect, nodes: Sequence[_core.Node], index: int, values: NDArray[np.float64]
) -> str:
    node, quote = nodes[index], dialect.quote_number
    if node.leaf_index is not None:
        return quote(values[node.leaf_index])
    # The gate is repeated inline: a column for each would exceed the databases' column limits.
    gate = _build_gate(dialect, node)
    left, right = (nodes[child].leaf_index for child in node.children)
    if left is not None and right is not None:
        return f"({quote(values[left])} + {quote(values[right] - values[left])} * {gate})"
    first, second = (_build_node(dialect, nodes, child, values) for child in node.children)
    if left is not None:
        return f"({first} + ({second} - {first}) * {gate})"
    if right is not None:
        return f"({second} + ({first} - {second}) * (1 - {gate}))"
    return f"({first} * (1 - {gate}) + {second} * {gate})"


def _build_gate(dialect: Dialect, node: _core.Node) -> str:
    """The weight of the second child."""
    split, gate, quote = node.split, node.gate, dialect.quote_number
    assert split
    assert gate
    if isinstance(gate, _core.StepGate):
        test = build_branch_test(dialect, split, 1)
        return build_case([(test, quote(gate.high))], quote(gate.low))
    assert isinstance(split, _core.ThresholdSplit)
    x = get_feature_alias(split.column)
    is_above = f"{x} >= {quote(gate.end)}" + (f" OR {x} IS NULL" if split.missing_above else "")
    return _build_fraction(dialect, x, gate.start, gate.end, (is_above, quote(1)))


def _build_fraction(
    dialect: Dialect, x: str, start: float, end: float, *branches: tuple[str, str]
) -> str:
    """`max(0, (x - start) / (end - start))`, where none of `branches` applies."""
    quote, width = dialect.quote_number, end - start
    is_above_start = f"{x} > {quote(start + width * _MIN_FRACTION)}"
    fraction = f"({x} - {quote(start)}) / {quote(width)}"
    return build_case([*branches, (is_above_start, fraction)], quote(0))


def _build_binary_link(dialect: Dialect, predictor: _core.Certified) -> str:
    quote = dialect.quote_number

    def build_logistic(offset: float) -> str:
        exponent = _build_clip(dialect, f"{quote(offset)} - margin", -_MAX_EXPONENT, _MAX_EXPONENT)
        return f"1 / (1 + exp({exponent}))"

    if predictor.link == "softmax":
        return build_logistic(0)
    assert predictor.link_slope
    knee = compute_knee(predictor.link_slope)
    tails = [
        (f"margin >= {quote(knee.margin)}", build_logistic(knee.tail_offset)),
        (f"margin <= {quote(-knee.margin)}", build_logistic(-knee.tail_offset)),
    ]
    return build_case(tails, f"{quote(0.5)} + {quote(predictor.link_slope)} * margin")


def _add_softmax_stages(query: Query, outputs: Sequence[str]) -> list[str]:
    dialect, unchanged = query.dialect, {name: name for name in outputs}
    query.add_stage(unchanged | {"highest": dialect.build_greatest(outputs)})
    lowest = dialect.quote_number(-_MAX_EXPONENT)
    query.add_stage(
        {name: f"exp({dialect.build_greatest([f'{name} - highest', lowest])})" for name in outputs}
    )
    query.add_stage(unchanged | {"total": join_balanced("+", outputs)})
    return [f"{name} / total" for name in outputs]


def _build_clip(dialect: Dialect, value: str, low: float, high: float) -> str:
    lowest, highest = dialect.quote_number(low), dialect.quote_number(high)
    return build_case([(f"{value} < {lowest}", lowest), (f"{value} > {highest}", highest)], value)
