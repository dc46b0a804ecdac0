"""A feed-forward network, in double precision."""

from typing import cast

import numpy as np
from onnx import TensorProto

from lambdafair import _core
from lambdafair._onnx.graph import Graph, Operand
from lambdafair._onnx.inputs import GraphInputs


def convert_network(
    graph: Graph, columns: GraphInputs, predictor: _core.Network, n_classes: int
) -> str:
    sums: Operand = np.array(predictor.biases)
    encoded = columns.encode({c: range(len(labels)) for c, labels in columns.categories.items()})
    if columns.numeric:
        numbers = encoded.select(graph, columns.numeric)
        numeric = [part for part in predictor.inputs if isinstance(part, _core.NumericInput)]
        fields = [(part.center, part.scale, part.weights, part.missing) for part in numeric]
        center, scale, weights, missing = map(np.array, zip(*fields, strict=True))
        clip_limit, is_missing = (
            np.float64(_core.NETWORK_CLIP_LIMIT),
            graph.add("IsNaN", numbers),
        )
        standard = graph.add("Div", graph.add("Sub", numbers, center), scale)
        standard = graph.add(
            "Clip", graph.add("Where", is_missing, np.float64(0), standard), -clip_limit, clip_limit
        )
        sums = graph.add("Gemm", standard, weights, sums)
        sums = graph.add(
            "Gemm", graph.add("Cast", is_missing, to=TensorProto.DOUBLE), missing, sums
        )

    for column in columns.categories:
        codes = encoded.select_codes(graph, column)
        embedding = cast("_core.CategoricalInput", predictor.inputs[column])
        vector = graph.add("Gather", np.array(embedding.vector_of_code), codes)
        sums = graph.add("Add", sums, graph.add("Gather", embedding.vectors, vector))

    for weights, biases in predictor.layers:
        sums = graph.add("Gemm", graph.add("Relu", sums), weights, biases)
    # The softmax of (0, logit) is the sigmoid, and that of one class is 1.
    logits = graph.add("Mul", sums, np.arange(n_classes, dtype=np.float64))
    return graph.add("Softmax", logits, axis=1)
