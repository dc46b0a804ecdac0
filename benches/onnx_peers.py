"""ONNX Runtime sessions, and peers' trees as the single operator that their converters emit."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper


def create_session(model, thread_count=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def build_feed(session, X):
    """The inputs of a lambdafair export."""
    feed = {}
    for column in session.get_inputs():
        values = X[[column.name]]
        is_text = column.type == "tensor(string)"
        values = values.astype(object).fillna("") if is_text else values.astype(np.float64)
        feed[column.name] = np.ascontiguousarray(values)
    return feed


def export_sklearn_tree(estimator):
    tree = estimator.tree_
    columns = tree.feature, tree.threshold, tree.children_left, tree.children_right
    nodes = [(0, index, *node) for index, node in enumerate(zip(*columns, strict=True))]
    leaves = [(0, index, tree.value[index, 0, 1]) for index in np.flatnonzero(tree.feature < 0)]
    return _serialize_classifier(nodes, leaves, estimator.n_features_in_, "NONE")


def export_lightgbm(booster):
    """A binary booster with numeric splits and no missing values."""
    nodes, leaves = [], []

    def add_node(tree_id, node, first_row):
        row = len(nodes)
        nodes.append((tree_id, row - first_row, -1, 0, 0, 0))
        if "leaf_value" in node:
            leaves.append((tree_id, row - first_row, node["leaf_value"]))
        else:
            children = [add_node(tree_id, node[f"{s}_child"], first_row) for s in ("left", "right")]
            nodes[row] = (*nodes[row][:2], node["split_feature"], node["threshold"], *children)
        return row - first_row

    for tree_id, tree in enumerate(booster.dump_model()["tree_info"]):
        add_node(tree_id, tree["tree_structure"], len(nodes))
    return _serialize_classifier(nodes, leaves, booster.num_feature(), "LOGISTIC")


def _serialize_classifier(nodes, leaves, feature_count, post_transform):
    """A node is (tree, id, feature, threshold, left, right); a leaf has a negative feature."""
    tree_ids, node_ids, features, thresholds, left, right = map(np.array, zip(*nodes, strict=True))
    leaf_tree_ids, leaf_node_ids, weights = map(np.array, zip(*leaves, strict=True))
    operator = helper.make_node(
        "TreeEnsembleClassifier",
        ["X"],
        ["label", "probabilities"],
        domain="ai.onnx.ml",
        classlabels_int64s=[0, 1],
        post_transform=post_transform,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(features < 0, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=features.clip(0).tolist(),
        nodes_values=thresholds.astype(float).tolist(),
        nodes_truenodeids=left.clip(0).tolist(),
        nodes_falsenodeids=right.clip(0).tolist(),
        class_treeids=leaf_tree_ids.tolist(),
        class_nodeids=leaf_node_ids.tolist(),
        class_ids=[0] * len(leaves),
        class_weights=weights.tolist(),
    )
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        [operator],
        "peer",
        [describe("X", TensorProto.FLOAT, [None, feature_count])],
        [
            describe("label", TensorProto.INT64, [None]),
            describe("probabilities", TensorProto.FLOAT, [None, 2]),
        ],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
