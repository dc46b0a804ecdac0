"""The graph's inputs: a column of doubles or of strings for each column that the model reads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from lambdafair import _core
from lambdafair._data.missing_values import parse_codes
from lambdafair._model.fitted_model import Feature
from lambdafair._onnx.category_regex import WHITESPACE_PATTERN, build_category_regex
from lambdafair._onnx.graph import Graph

# Well within the memory that RE2 allows one expression.
_MAX_PATTERN_LENGTH = 20_000
_MAX_CATEGORY_LENGTH = 1_000


class EncodedRows(NamedTuple):
    """A matrix of doubles: numbers with NaN for a missing one, and category codes."""

    matrix: str
    # The matrix's column for each position in the schema.
    indices: dict[int, int]

    def select(self, graph: Graph, columns: Iterable[int]) -> str:
        """A matrix of these columns of the schema."""
        indices = [self.indices[column] for column in columns]
        if indices == list(range(len(self.indices))):
            return self.matrix
        return graph.add("Gather", self.matrix, np.array(indices), axis=1)

    def select_codes(self, graph: Graph, column: int) -> str:
        """A categorical column as a vector of integers."""
        codes = graph.add("Gather", self.matrix, np.int64(self.indices[column]), axis=1)
        return graph.add("Cast", codes, to=TensorProto.INT64)


class GraphInputs:
    """Columns go by their position in the schema."""

    def __init__(self, graph: Graph, schema: Sequence[Feature]) -> None:
        self._graph = graph
        self._names = [column.name for column in schema]
        if "" in self._names:
            raise ValueError("ONNX inputs need names, but one column's is empty; rename and refit")
        # A category's index is its code, and the empty string is the missing value.
        self.categories = {
            index: ["", *column.categories]
            for index, column in enumerate(schema)
            if isinstance(column, _core.CategoricalFeature)
        }
        self._missing_values = [column.missing_values for column in schema]
        self.numeric = [index for index in range(len(schema)) if index not in self.categories]
        self.inputs = [
            helper.make_tensor_value_info(
                name,
                TensorProto.STRING if index in self.categories else TensorProto.DOUBLE,
                ["rows", 1],
            )
            for index, name in enumerate(self._names)
        ]

    def encode(self, distinguished: Mapping[int, Collection[int]]) -> EncodedRows:
        """The numeric columns, then the codes of the categorical columns in `distinguished`.

        `distinguished` has the codes that the model treats differently from an unseen category.
        """
        graph = self._graph
        if not distinguished and not self.numeric:
            # At least one column is needed for the row count.
            distinguished = {0: []}
        exact = {column: self._look_up_codes(column) for column in distinguished}
        numbers = [self._names[column] for column in self.numeric]
        unchecked = graph.join([*numbers, *exact.values()], 1)

        def add_slow_path(branch: Graph) -> str:
            parts = [_add_infinity_check(branch, branch.join(numbers, 1))] if numbers else []
            for column, codes in exact.items():
                match = partial(self._match_categories, column, distinguished[column])
                parts.append(_add_if_not_finite(branch, codes, match))
            return branch.join(parts, 1)

        # A lookup's miss is infinite, so one test covers it and the check of the numbers.
        matrix = _add_if_not_finite(graph, unchecked, add_slow_path)
        declared = [parse_codes(self._missing_values[column]) for column in self.numeric]
        for codes in zip_longest(*declared, *[[]] * len(exact), fillvalue=np.nan):
            is_code = graph.add("Equal", matrix, np.array(codes))
            matrix = graph.add("Where", is_code, np.float64(np.nan), matrix)
        return EncodedRows(matrix, {c: index for index, c in enumerate([*self.numeric, *exact])})

    def _look_up_codes(self, column: int) -> str:
        """The codes of the texts that equal a stored category, and infinity for the others."""
        codes = dict.fromkeys(self._missing_values[column], 0)
        codes |= {label: code for code, label in enumerate(self.categories[column])}
        return self._graph.add(
            "LabelEncoder",
            self._names[column],
            keys_strings=list(codes),
            values_tensor=np.array(list(codes.values()), dtype=np.float64),
            default_tensor=np.array([np.inf]),
        )

    def _match_categories(self, column: int, codes: Collection[int], graph: Graph) -> str:
        """Normalized codes. Each pattern finds one bit of `code + 1`, so few are needed."""
        categories = self.categories[column]
        by_bit = defaultdict(list)
        # A split on the pooled code needs every listed category to be matched.
        matched = range(len(categories)) if len(categories) in codes else sorted({0, *codes})
        # One pattern for all of them, since a row may add each bit only once.
        missing = ["", *self._missing_values[column]]
        for code in matched:
            alternatives = [categories[code]] if code else missing
            if (length := max(map(len, alternatives))) > _MAX_CATEGORY_LENGTH:
                raise ValueError(
                    f"column {self._names[column]!r} has a label of {length:,} "
                    f"characters; the limit for ONNX is {_MAX_CATEGORY_LENGTH:,}"
                )
            variants = "|".join(map(build_category_regex, alternatives))
            for bit in range((code + 1).bit_length()):
                if (code + 1) >> bit & 1:
                    by_bit[bit].append(variants)

        distinct, _, indices = graph.add_many(3, "Unique", self._names[column])
        total: Any = np.int64(-1)
        for bit, patterns in by_bit.items():
            for chunk in _chunk_patterns(patterns):
                regex = f"{WHITESPACE_PATTERN}*(?:{'|'.join(chunk)}){WHITESPACE_PATTERN}*"
                found = graph.add("RegexFullMatch", distinct, pattern=regex)
                total = graph.add("Add", total, graph.add("Where", found, *np.array([1 << bit, 0])))
        # No match leaves -1, which wraps around to the unseen code.
        total = graph.add("Mod", total, np.int64(len(categories) + 1))
        total = graph.add("Cast", total, to=TensorProto.DOUBLE)
        return graph.add("Gather", total, graph.add("Unsqueeze", indices, np.array([1])))


def _add_if_not_finite(graph: Graph, values: str, add_result: Callable[[Graph], str]) -> str:
    """`values` if all are finite, and otherwise the result of `add_result`."""
    is_finite = graph.add("Less", graph.add("ReduceL1", values, keepdims=0), np.float64(np.inf))
    return graph.add_conditional(is_finite, lambda _: values, add_result)


def _add_infinity_check(graph: Graph, numbers: str) -> str:
    """The same numbers, from a graph that fails if one is infinite."""
    infinite = graph.add("Cast", graph.add("IsInf", numbers), to=TensorProto.INT64)
    count = graph.add("ReduceSum", infinite, keepdims=0)
    # ONNX has no assertion, but an index out of range is an error, which quotes the name.
    zero = graph.add(
        "Gather", np.zeros(1), count, name="a number is infinite; use NaN for a missing value"
    )
    return graph.add("Add", numbers, zero)


def _chunk_patterns(patterns: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, pattern in enumerate(patterns, 1):
        size += len(pattern)
        if size >= _MAX_PATTERN_LENGTH or end == len(patterns):
            yield patterns[start:end]
            start, size = end, 0
