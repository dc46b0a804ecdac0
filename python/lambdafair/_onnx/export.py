"""A fitted model as an ONNX graph that reads raw columns. Importing this needs `onnx`."""

import json
from typing import TYPE_CHECKING

import numpy as np
import onnx

from lambdafair import _core
from lambdafair._onnx.certified import convert_certified
from lambdafair._onnx.graph import Graph
from lambdafair._onnx.hard_tree import convert_hard_tree
from lambdafair._onnx.inputs import GraphInputs
from lambdafair._onnx.network import convert_network

if TYPE_CHECKING:
    from lambdafair._model.fitted_model import FittedModel

# The oldest that have RegexFullMatch, and a TreeEnsemble that works in double precision.
_OPSETS = {"": 20, "ai.onnx.ml": 5}


def serialize_model(fitted: FittedModel) -> bytes:
    """The content of the model's ONNX file."""
    classes, graph = fitted.classes, Graph(reserved_names=fitted.feature_types)
    columns = GraphInputs(graph, fitted.features)
    match fitted.predictor:
        case _core.HardTree() as tree:
            scores = convert_hard_tree(graph, columns, tree)
        case _core.Certified() as certified:
            scores = convert_certified(graph, columns, certified, len(classes))
        case _core.Network() as network:
            scores = convert_network(graph, columns, network, len(classes))
    if (cutoff := fitted.cutoff) is None:
        class_index = graph.add("ArgMax", scores, axis=1, keepdims=0)
    else:
        score = graph.add("Gather", scores, np.int64(cutoff.class_index), axis=1)
        is_reached = graph.add("GreaterOrEqual", score, np.float64(cutoff.probability))
        indices = np.array([cutoff.class_index, 1 - cutoff.class_index])
        class_index = graph.add("Where", is_reached, *indices)
    outputs = [
        graph.output("label", graph.add("Gather", classes, class_index), classes.dtype, ["rows"]),
        graph.output("probabilities", scores, np.dtype(np.float64), ["rows", len(classes)]),
    ]
    model = onnx.helper.make_model_gen_version(
        graph.build(columns.inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="lambdafair",
    )
    onnx.helper.set_model_props(model, {"classes": json.dumps(fitted.model.classes)})
    return model.SerializeToString()
