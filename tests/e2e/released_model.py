"""The model that the samples of version 0.1.0 were made from. A calibration belongs to its bytes: never change them.

It has what an optimiser folds and fuses, spelled in steps as exporters do. Its numbers come from whole numbers and
exact arithmetic, so they are the same on every machine.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, SIDE = 32, 2, 4
PLACES = SIDE * SIDE


def _noise(rng, *shape):
    """Bell-shaped, with a deviation near 1."""
    return (rng.randint(-110, 111, (4, *shape)).sum(axis=0) / 128).astype(np.float32)


class _Steps:
    def __init__(self):
        self.rng, self.nodes, self.tensors = np.random.RandomState(0), [], []

    def op(self, op_type, *inputs, out=None, **attributes):
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [out or f"{name}_out"], name=name, **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value, dtype=np.float32):
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def learned(self, name, shape, scale, centre=0):
        self.tensors.append(numpy_helper.from_array(_noise(self.rng, *shape) * scale + centre, name))
        return name

    def linear(self, x, name, depth=WIDTH, width=WIDTH, out=None):
        product = self.op("MatMul", x, self.learned(f"{name}.weight", (depth, width), 1 / 8))
        return self.op("Add", self.learned(f"{name}.bias", (width,), 1 / 8), product, out=out)

    def convolution(self, x, name, channels, size):
        kernel = self.learned(f"{name}.weight", (WIDTH, channels, size, size), 1 / 8)
        centres = {"gain": 1, "bias": 0, "mean": 0, "variance": 1}
        statistics = [self.learned(f"{name}.{key}", (WIDTH,), 1 / 8, centre) for key, centre in centres.items()]
        return self.op("BatchNormalization", self.op("Conv", x, kernel, pads=[size // 2] * 4), *statistics)

    def deviation(self, x):
        variance = self.op("ReduceMean", self.op("Pow", x, self.constant(2)), axes=[-1])
        return self.op("Sqrt", self.op("Add", variance, self.constant(1e-5)))

    def layer_norm(self, x, name):
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        normed = self.op("Div", centred, self.deviation(centred))
        scaled = self.op("Mul", normed, self.learned(f"{name}.gain", (WIDTH,), 1 / 4, 1))
        return self.op("Add", scaled, self.learned(f"{name}.bias", (WIDTH,), 1 / 8))

    def rms_norm(self, x, name):
        normed = self.op("Mul", x, self.op("Div", self.constant(1), self.deviation(x)))
        return self.op("Mul", self.learned(f"{name}.gain", (WIDTH,), 1 / 4, 1), normed)

    def gelu(self, x):
        gate = self.op("Add", self.op("Erf", self.op("Div", x, self.constant(1.4142135))), self.constant(1))
        return self.op("Mul", self.op("Mul", x, gate), self.constant(0.5))

    def attention(self, x, mask):
        def heads(name, order):
            split = self.op("Reshape", self.linear(x, name), self.constant([0, 0, HEADS, WIDTH // HEADS], np.int64))
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", heads("q", [0, 2, 1, 3]), heads("k", [0, 2, 3, 1]))
        keep = self.op("Cast", self.op("Unsqueeze", mask, self.constant([1, 2], np.int64)), to=TensorProto.FLOAT)
        penalty = self.op("Mul", self.op("Sub", self.constant(1), keep), self.constant(np.finfo(np.float32).min))
        shares = self.op("Softmax", self.op("Add", self.op("Div", scores, self.constant(4)), penalty), axis=-1)
        mixed = self.op("Transpose", self.op("MatMul", shares, heads("v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.linear(self.op("Reshape", mixed, self.constant([0, 0, WIDTH], np.int64)), "out")


def build():
    g = _Steps()
    maps = g.convolution(g.op("Relu", g.convolution("pixels", "stem", 4, 3)), "mix", WIDTH, 1)
    x = g.op("Transpose", g.op("Reshape", maps, g.constant([0, WIDTH, -1], np.int64)), perm=[0, 2, 1])
    x = g.op("Add", x, g.attention(g.layer_norm(x, "norm1"), "attention_mask"))
    hidden = g.gelu(g.linear(g.rms_norm(x, "norm2"), "up", width=2 * WIDTH))
    g.op("Add", x, g.linear(hidden, "down", depth=2 * WIDTH), out="features")

    inputs = [
        helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 4, SIDE, SIDE]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch", PLACES]),
    ]
    outputs = [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", PLACES, WIDTH])]
    graph = helper.make_graph(g.nodes, "released", inputs, outputs, g.tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])


def feeds(count, seed):
    """Batches of two, the second with padding."""
    rng = np.random.RandomState(seed)
    mask = (np.arange(PLACES) < np.array([[PLACES], [PLACES - 5]])).astype(np.int64)
    return [{"pixels": _noise(rng, 2, 4, SIDE, SIDE), "attention_mask": mask} for _ in range(count)]
