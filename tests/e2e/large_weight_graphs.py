"""Graphs with weights that are stored or read in some unusual way, and a small language model. Each gives its feeds."""

import numpy as np
from cases import I64, Graph
from onnx import TensorProto, helper

MS = "com.microsoft"
VOCABULARY, WIDTH, INNER = 8192, 128, 192


def new_graph():
    return Graph("main", np.random.RandomState(0))


def bfloat16(g, name, values):
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    g.tensors.append(helper.make_tensor(name, TensorProto.BFLOAT16, bits.shape, bits.tobytes(), raw=True))
    return name


def bfloat16_weight():
    g = new_graph()
    weight = g.op("Cast", bfloat16(g, "w", g.matrix(256, 256)), to=TensorProto.FLOAT)
    g.output(g.op("MatMul", g.input("x", ["n", 256]), weight, out="y"), ["n", 256])
    return g.model(), g.x_feed(256)


def bfloat16_table():
    g = new_graph()
    rows = g.op("Gather", bfloat16(g, "w", g.normal(512, 128)), g.input("ids", ["n"], I64), out="rows")
    g.output(g.linear(g.op("Cast", rows, to=TensorProto.FLOAT), "head", 128, 8, out="y"), ["n", 8])
    model = g.model()
    model.graph.value_info.append(helper.make_tensor_value_info("rows", TensorProto.BFLOAT16, ["n", 128]))
    return model, [{"ids": np.arange(0, 512, 16)}]


def fused_experts(inner=128, with_biases=False):
    g = new_graph()
    up = g.tensor("up", g.normal(4, 2 * inner, 128, scale=0.09))
    down = g.tensor("down", g.normal(4, 128, inner, scale=0.09))
    biases = [g.tensor(f"bias{n}", g.normal(4, size)) if with_biases else "" for n, size in enumerate((2 * inner, 128))]
    options = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    x, logits = g.input("x", ["n", 128]), g.input("logits", ["n", 4])
    g.output(g.op("MoE", x, logits, up, biases[0], down, biases[1], domain=MS, out="y", **options), ["n", 128])
    return g.model(domains=(MS,)), [{"x": g.normal(8, 128), "logits": g.normal(8, 4)}]


def stacked_experts():
    g = new_graph()
    experts = g.op("Gather", g.tensor("experts", g.normal(8, 512, 512, scale=512**-0.5)), g.input("chosen", [2], I64))
    g.output(g.op("MatMul", g.input("x", [1, 512]), experts, out="y"), [2, 1, 512])
    return g.model(), [{"x": g.normal(1, 512), "chosen": np.array([3, 6])}]


def large_filters():
    g = new_graph()
    h = g.op(
        "Conv",
        g.input("x", [1, 128, 5, 5]),
        g.tensor("w", g.normal(256, 128, 3, 3, scale=0.03)),
        kernel_shape=[3, 3],
        strides=[1, 1],
        dilations=[1, 1],
        pads=[0] * 4,
        group=1,
    )
    g.output(g.op("Identity", h, out="y"), [1, 256, 3, 3])
    return g.model(), [{"x": np.abs(g.normal(1, 128, 5, 5))}]


def language_model(layers=2, outlier=0.0, loud_layer=None, opset=17):
    """With a tied head. ``outlier`` is added to two channels of the residual sums, where no gain shows it."""
    g = new_graph()
    table = g.tensor("table", g.normal(VOCABULARY, WIDTH))
    h = g.op("Gather", table, g.input("ids", [1, "n"], I64))
    h = g.op("Add", h, g.tensor("offset", outlier * np.isin(np.arange(WIDTH), [5, 77]), np.float32))

    def normed(x, name):
        square = g.op("ReduceMean", g.op("Pow", x, g.constant(2)), axes=[-1])
        unit = g.op("Div", x, g.op("Sqrt", g.op("Add", square, g.constant(1e-6))))
        return g.op("Mul", unit, g.tensor(name, 1 + g.normal(WIDTH, scale=0.01)))

    def linear(x, name, k, n, scale):
        values = g.matrix(k, n) * scale
        if outlier and k == WIDTH:
            values[[5, 77]] *= 0.5
        return g.op("MatMul", x, g.tensor(name, values))

    for layer in range(layers):
        x = normed(h, f"attention_gain{layer}")
        query = linear(x, f"query{layer}", WIDTH, WIDTH, 8 if layer == loud_layer else 0.3)
        key, value = (linear(x, f"{part}{layer}", WIDTH, WIDTH, 0.3) for part in ("key", "value"))
        query, key = g.op("Transpose", query, perm=[0, 2, 1]), g.op("Transpose", key, perm=[0, 2, 1])
        shares = g.op("Softmax", g.op("MatMul", g.op("Transpose", query, perm=[0, 2, 1]), key), axis=-1)
        h = g.op("Add", h, linear(g.op("MatMul", shares, value), f"output{layer}", WIDTH, WIDTH, 0.5))
        x = normed(h, f"gain{layer}")
        gate = linear(x, f"gate{layer}", WIDTH, INNER, 1)
        gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), linear(x, f"up{layer}", WIDTH, INNER, 1))
        h = g.op("Add", h, linear(gated, f"down{layer}", INNER, WIDTH, 0.5))
    g.output(g.op("MatMul", normed(h, "last_gain"), g.op("Transpose", table), out="y"), [1, "n", VOCABULARY])
    return g.model(opset), [{"ids": np.array([[0, 7, 150, 900, 4000, 8191, -1, -8192]])}]
