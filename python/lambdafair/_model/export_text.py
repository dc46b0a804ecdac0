"""Formats a tree's constraints with the user's names and units."""

import json
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, cast

from lambdafair import _core
from lambdafair._model.fitted_model import FittedModel

type Constraint = _core.IntervalConstraint | _core.CategoryConstraint


def format_threshold(value: float) -> str:
    """Format with round-trip precision, so that a printed rule equals the stored one."""
    if value and not 1e-6 <= abs(value) < 1e15:
        return repr(value)
    return f"{Decimal(repr(value + 0.0)):,f}".removesuffix(".0")


def format_condition(fitted: FittedModel, constraint: Constraint) -> str:
    """Format one constraint on one feature."""
    feature = fitted.features[constraint.column]
    name = feature.name
    if isinstance(constraint, _core.IntervalConstraint):
        has_missing = cast("_core.NumericFeature", feature).has_missing
        return _format_interval(
            name, constraint.above, constraint.up_to, constraint.missing, has_missing
        )
    known, inverted = cast("_core.CategoricalFeature", feature).categories, constraint.inverted
    categories = [_format_code(known, code) for code in constraint.codes]
    if len(categories) == 1:
        return f"{name} is {'not ' if inverted else ''}{categories[0]}"
    return f"{name} {'not ' if inverted else ''}in {{{', '.join(categories)}}}"


def _format_code(categories: Sequence[str], code: int) -> str:
    if code > len(categories):
        return _core.Labels.POOLED_NAME
    return _format_category(categories[code - 1]) if code else "missing"


def _format_category(label: str) -> str:
    """Quote a category that could be read as missing, as a list, or as part of the rule."""
    is_ambiguous = re.search(r'[,{}"\n\r]| and |^not |^missing$', label, re.IGNORECASE)
    is_pooled_name = label == _core.Labels.POOLED_NAME
    return json.dumps(label, ensure_ascii=False) if is_ambiguous or is_pooled_name else label


def _format_interval(
    name: str, above: float, up_to: float, missing: bool, has_missing: bool
) -> str:
    if above >= up_to:
        return f"{name} is missing"
    if math.isinf(above) and math.isinf(up_to):
        return f"{name} is present"
    if math.isinf(above):
        text = f"{name} <= {format_threshold(up_to)}"
    elif math.isinf(up_to):
        text = f"{name} > {format_threshold(above)}"
    else:
        text = f"{format_threshold(above)} < {name} <= {format_threshold(up_to)}"
    return f"({text} or missing)" if missing and has_missing else text


def format_leaf_conditions(fitted: FittedModel) -> list[str]:
    """The constraints of each leaf, with one condition per column."""
    return [
        " and ".join(format_condition(fitted, constraint) for constraint in region) or "everybody"
        for region in fitted.model.leaf_regions()
    ]


def format_branches(fitted: FittedModel, tree: _core.Tree) -> list[str]:
    """The condition of each node except the root, in preorder."""
    return [format_condition(fitted, node.constraint) for node in tree.preorder if node.constraint]


def format_tree(tree: _core.Tree, branches: list[str], format_leaf: Callable[[int], str]) -> str:
    """The tree as indented text, with one line for each item of `branches`."""
    lines = []
    for node, text in zip(tree.preorder, ["everybody", *branches], strict=True):
        if node.leaf_index is not None:
            text += f"  ->  {format_leaf(node.leaf_index)}"
        lines.append("|  " * (node.depth - 1) + text)
    return "\n".join(lines[1:] or lines)


def format_probabilities(classes: list[Any], probabilities: Any) -> str:
    """Format class probabilities; with two classes, only the second."""
    pairs = list(zip(classes, probabilities, strict=True))
    return ", ".join(f"P({label}) = {p:.3f}" for label, p in pairs[len(pairs) == 2 :])
