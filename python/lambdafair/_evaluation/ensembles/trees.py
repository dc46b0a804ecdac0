"""The library-independent form of a tree ensemble, and its conversion from treelite."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core

type Floats = NDArray[np.float64]

# The values of treelite's `Operator::kLT` and `TreeNodeType::kCategoricalTestNode`.
_LESS_THAN = 2
_CATEGORICAL_NODE = 2


class UnsupportedModelError(TypeError):
    """The model cannot be imported. The message is a clause that gives the reason."""


@dataclass
class TreeArrays:
    """One entry per node. `left` is negative at a leaf, and `x <= threshold` goes left."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    features: NDArray[np.int64]
    thresholds: Floats
    is_missing_left: NDArray[np.bool_]
    # The ascending codes that go left, for each categorical split.
    left_categories: dict[int, list[int]]
    # Flattened from (n_nodes, width): what a leaf adds to the outputs from `first_output` on.
    values: Floats
    first_output: int = 0


@dataclass(frozen=True)
class Encoder:
    """How a model turns the cells of one column into numbers. None is a missing cell."""

    encode: Callable[[Sequence[Any]], Floats]
    # The categories that the model knows; None for a numeric feature.
    categories: Sequence[Any] | None = None

    @classmethod
    def from_categories(cls, categories: Sequence[Any]) -> Encoder:
        """Each category becomes its index, and any other cell becomes missing."""
        known = [category for category in categories if category == category]
        codes = {category: code for code, category in enumerate(known) if category is not None}
        return cls(lambda cells: np.array([codes.get(cell, np.nan) for cell in cells]), list(codes))


NUMERIC_ENCODER = Encoder(lambda cells: np.array(cells, dtype=np.float64))


@dataclass(frozen=True)
class ImportedEnsemble:
    core: _core.Ensemble
    # By feature index; `NUMERIC_ENCODER` for the others.
    encoders: Mapping[int, Encoder] = field(default_factory=dict)
    # The largest rounding error of the model's own probabilities.
    tolerance: float = 1e-9
    # The log-odds per unit of `decision_function`.
    margin_scale: float = 1.0


@dataclass
class Forest:
    """An ensemble during its import."""

    trees: list[TreeArrays]
    intercepts: list[float]
    link: str
    n_features: int

    def round_inputs_to_float32(self) -> None:
        """Make the thresholds apply to float64 inputs that the model rounds to float32."""
        for tree in self.trees:
            tree.thresholds = widen_float32_thresholds(tree.thresholds)

    def build(self, missing: Mapping[int, tuple[float, float]] | None = None) -> _core.Ensemble:
        """`missing` maps a feature to the closed interval that the model reads as missing."""
        missing = missing or {}
        intervals = [[missing[i]] if i in missing else [] for i in range(self.n_features)]
        return _core.Ensemble(self.trees, self.intercepts, self.link, intervals)


def round_down_to_float32(numbers: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
        return np.where(rounded > numbers, np.nextafter(rounded, -np.inf), rounded)


def widen_float32_thresholds(thresholds: Floats) -> Floats:
    """The largest float64 `x` with `float32(x) <= threshold`."""
    below = round_down_to_float32(thresholds)
    with np.errstate(over="ignore", invalid="ignore"):
        middle = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def read_treelite(model: Any) -> Forest:
    """Convert a `treelite.Model` of a boosted classifier."""
    read = model.get_header_accessor().get_field
    link, class_ids = read("postprocessor"), read("class_id")
    if link not in ("sigmoid", "softmax") or read("num_target")[0] != 1:
        raise UnsupportedModelError("its objective is neither logistic nor softmax")
    n_outputs = int(read("num_class")[0])
    scale = float(read("sigmoid_alpha")[0]) if link == "sigmoid" else 1.0
    divisor = model.num_tree // n_outputs if read("average_tree_output")[0] else 1
    trees = [_read_tree(model.get_tree_accessor(i).get_field) for i in range(model.num_tree)]
    for tree, class_id in zip(trees, class_ids.tolist(), strict=True):
        tree.values, tree.first_output = tree.values * (scale / divisor), max(class_id, 0)
    intercepts = (read("base_scores")[:n_outputs] * scale).tolist()
    return Forest(trees, intercepts, link, model.num_feature)


def _read_tree(read: Callable[[str], NDArray[Any]]) -> TreeArrays:
    # `astype` copies, which matters: the fields are views of treelite's memory.
    left, right = read("cleft").astype(np.int64), read("cright").astype(np.int64)
    is_missing_left = read("default_left").astype(np.bool_)
    thresholds = read("threshold").astype(np.float64)
    thresholds = np.where(read("cmp") == _LESS_THAN, np.nextafter(thresholds, -np.inf), thresholds)

    left_categories = {}
    codes, is_listed_right = read("category_list"), read("category_list_right_child")
    starts, ends = read("category_list_begin"), read("category_list_end")
    for node in np.flatnonzero(read("node_type") == _CATEGORICAL_NODE).tolist():
        left_categories[node] = sorted(codes[starts[node] : ends[node]].tolist())
        if is_listed_right[node]:
            left[node], right[node] = right[node], left[node]
            is_missing_left[node] = not is_missing_left[node]

    values = np.where(left < 0, read("leaf_value"), 0).astype(np.float64)
    if len(vectors := read("leaf_vector")):
        starts, width = read("leaf_vector_begin"), len(vectors) // np.count_nonzero(left < 0)
        indices = np.where(left < 0, starts, 0).astype(np.intp)[:, None] + np.arange(width)
        values = vectors[indices].astype(np.float64).ravel()
    features = read("split_index").astype(np.int64)
    return TreeArrays(left, right, features, thresholds, is_missing_left, left_categories, values)
