"""Models for the tests of the package."""

import numpy as np
import onnx
from cases import F32, Graph

FEED = {"x": np.random.RandomState(1).standard_normal((4, 64)).astype(np.float32)}


def two_layers():
    """A MatMul node called "first" with the weight w1, then a Gemm called "second" with w2."""
    g = Graph("main", np.random.RandomState(0))
    hidden = g.linear(g.input("x", ["rows", 64]), "w1", 64, 96)
    g.output(g.op("Gemm", hidden, g.weight("w2", 48, 96), g.tensor("bias", g.normal(48)), transB=1), ["rows", 48])
    g.nodes[0].name, g.nodes[1].name = "first", "second"
    return g.model()


def self_attention():
    """Two products with weights, "query" and "key", and two of activations, "scores" and "mix"."""
    g = Graph("main", np.random.RandomState(0))
    x = g.input("x", ["rows", 64])
    query, key = g.linear(x, "wq", 64, 64), g.linear(x, "wk", 64, 64)
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[1, 0]))
    g.output(g.op("MatMul", g.op("Softmax", g.op("Mul", scores, g.constant(0.05))), x), ["rows", 64])
    for node, name in zip(
        [node for node in g.nodes if node.op_type == "MatMul"], ["query", "key", "scores", "mix"], strict=True
    ):
        node.name = name
    return g.model()


def save_slow_model(folder):
    """A gigabyte of zeros in a sparse file: time enough to be interrupted."""
    side = 16384
    folder.mkdir()
    with (folder / "weights").open("wb") as file:
        file.truncate(4 * side * side)
    g = Graph("main", np.random.RandomState(0))
    g.output(g.op("MatMul", g.input("x", [1, side]), "w"), [1, side])
    weight = onnx.TensorProto(name="w", data_type=F32, dims=[side, side], data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value="weights")
    model = onnx.helper.make_model(g.proto(), ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 14)])
    model.graph.initializer.append(weight)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"
