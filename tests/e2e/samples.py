"""Plain models for tests that are about files rather than graphs."""

import numpy as np
import onnx
from cases import Graph
from harness import save


def parallel_layers(count=4, width=256, seed=0):
    """(model, feeds): the sum of `count` products with square weights w0, w1..."""
    g = Graph("main", np.random.RandomState(seed))
    x = g.input("x", ["n", width])
    g.output(g.op("Sum", *(g.linear(x, f"w{index}", width, width) for index in range(count)), out="y"), ["n", width])
    return g.model(), [{"x": np.random.RandomState(0).standard_normal((4, width)).astype(np.float32)}]


def point_at(tensor, location, **entries):
    """Makes `tensor` external, and returns the bytes that it held."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def save_external(model, folder, location="model.onnx_data"):
    """Saves a copy of `model` whose initializers lie end to end in one data file. Returns the model's path."""
    model, data = onnx.ModelProto.FromString(model.SerializeToString()), b""
    for tensor in model.graph.initializer:
        data += point_at(tensor, location, offset=len(data), length=len(tensor.raw_data))
    path = save(model, folder)
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    (folder / location).write_bytes(data)
    return path
