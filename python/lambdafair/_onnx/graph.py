"""A graph under construction, with generated names."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# A value's name, or a constant.
type Operand = str | NDArray[Any] | np.generic

_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# Half of the 2 GiB that a protocol buffer can hold, which leaves room for the operators.
_MAX_CONSTANT_BYTES = 2**30


class Graph:
    def __init__(self, reserved_names: Iterable[str]) -> None:
        """`reserved_names` are the input names, which no other value may have."""
        self._used_names = set(reserved_names)
        self._counter = itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._constant_bytes = 0

    def branch(self) -> Self:
        """An empty graph to go inside an `If` or a `Scan`, which can read this one's values."""
        branch = copy(self)
        branch._nodes, branch._constants = [], []
        return branch

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add an operator, and return the name of its result."""
        return self.add_many(1, operator, *operands, **attributes)[0]

    def add_many(self, count: int, operator: str, *operands: Operand, **options: Any) -> list[str]:
        inputs = [self._get_name(operand) for operand in operands]
        outputs = [self._allocate_name(f"v{next(self._counter)}") for _ in range(count)]
        attributes: dict[str, Any] = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in options.items()
        }
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))
        return outputs

    def add_conditional(
        self, condition: str, if_true: Callable[[Graph], str], if_false: Callable[[Graph], str]
    ) -> str:
        """Add an `If`. Each callback adds a matrix of doubles to its branch, and returns it."""
        branches = {}
        for attribute, add_result in [("then_branch", if_true), ("else_branch", if_false)]:
            branch = self.branch()
            result = branch.output("result", add_result(branch), np.dtype(float), [None, None])
            branches[attribute] = branch.build([], [result])
        return self.add("If", condition, **branches)

    def join(self, parts: Sequence[str], axis: int) -> str:
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=axis)

    def input(self, element: int, shape: Sequence[str | int]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            self._allocate_name(f"v{next(self._counter)}"), element, shape
        )

    def output(
        self, name: str, value: str, dtype: np.dtype[Any], shape: Sequence[str | int | None]
    ) -> onnx.ValueInfoProto:
        """Declare a result under `name`, followed by underscores if that is taken."""
        name = self._allocate_name(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    def reserve(self, n_bytes: int) -> None:
        """Raise ValueError if a constant of `n_bytes` would exceed the file's size limit."""
        if self._constant_bytes + n_bytes > _MAX_CONSTANT_BYTES:
            raise ValueError(
                "the model is too large for ONNX: its tables would take over 1 GiB. Fit a smaller "
                "model, or merge rare labels"
            )

    def build(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        name = f"graph{next(self._counter)}"
        return helper.make_graph(self._nodes, name, inputs, outputs, self._constants)

    def _get_name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        self.reserve(operand.nbytes)
        self._constant_bytes += operand.nbytes
        name = self._allocate_name(f"c{next(self._counter)}")
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def _allocate_name(self, name: str) -> str:
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name
