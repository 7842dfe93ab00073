"""Graphs for --compat: those that the old script quantizes soundly, and those on which it fails."""

import numpy as np
from cases import BOOL, F16, I64, Graph
from onnx import TensorProto, helper

I32 = TensorProto.INT32
MICROSOFT = "com.microsoft"

SOUND = {}
# name: (builder, a phrase of the warning, flags). The builder returns the model and its feeds.
UNSOUND = {}


def build(builder, *arguments):
    return builder(Graph("main", np.random.RandomState(7)), *arguments)


def sound(builder):
    SOUND[builder.__name__] = builder
    return builder


def unsound(warning, *flags):
    def register(builder):
        UNSOUND[builder.__name__] = (builder, warning, flags)
        return builder

    return register


def awkward_values(g, *shape):
    """{kind: array} of the values on which roundings and ranges most easily differ."""
    size = int(np.prod(shape))

    def drawn(values):
        values = np.asarray(values, np.float32)
        return g.rng.permutation(np.resize(values, size)).reshape(shape)

    def with_neighbours(values):
        values = np.asarray(values, np.float32)
        inner = values[np.abs(values) < np.abs(values).max()]
        near = np.concatenate([np.nextafter(inner, np.float32(side)) for side in (-np.inf, np.inf)])
        return drawn(
            np.concatenate([[values.min(), values.max()] * (size // 8 + 1), g.rng.choice([*inner, *near], size)])
        )

    normal = g.normal(*shape)
    thresholds = [0.84809643, 0.6106329, 0.045525018, 0.03979015, 0.5016634, 0.8614784, 0.00260417, 0.583333, 1]
    return {
        "normal": normal,
        "zero": np.zeros(shape, np.float32),
        "signed_zero": drawn([0.0, -0.0]),
        "constant": np.full(shape, -0.3, np.float32),
        "positive": np.abs(normal) + 1,
        "negative": -np.abs(normal) - 1,
        "sparse": normal * (g.rng.rand(*shape) < 0.05).astype(np.float32),
        "subnormal": normal * np.float32(1e-41),
        "tiny": normal * np.float32(1e-36),
        "huge": normal * np.float32(1e37),
        "int8_ties": with_neighbours(np.arange(-254, 255) / 2),
        "reduced_ties": with_neighbours(np.arange(-128, 129) / 2),
        "uint8_ties": with_neighbours(np.arange(-201, 310) / 2),
        "q4_ties": with_neighbours(np.arange(-16, 15) / 2),
        "bnb4_thresholds": with_neighbours([*thresholds, *np.negative(thresholds)]),
    }


def awkward_weights(g, *shape, prefix="w"):
    return [g.tensor(f"{prefix}_{kind}", value) for kind, value in awkward_values(g, *shape).items()]


def branches(g, body):
    """The attributes of an If whose branches are both `body(graph)`, which returns an output and its shape."""
    made = {}
    for name in ("then_branch", "else_branch"):
        branch = g.child("branch")
        branch.output(*body(branch))
        made[name] = branch.proto()
    return made


def lstm(g, x, w, r, hidden, directions=1, **attributes):
    direction = "bidirectional" if directions == 2 else "forward"
    return g.op("LSTM", x, w, r, hidden_size=hidden, direction=direction, **attributes)


def attention(g, x, weight, *more, **attributes):
    return g.op("Attention", x, weight, *more, num_heads=2, domain=MICROSOFT, **attributes)


def embed(g, tables, *more, outputs=2):
    names = [f"embedded_{len(g.nodes)}_{i}" for i in range(outputs)]
    segments = "ids" if tables[2] else ""
    return g.op("EmbedLayerNormalization", "ids", segments, *tables, *more, out=names, domain=MICROSOFT)


def embedding_tables(g):
    tables = [g.tensor(name, g.normal(9, 16)) for name in ("words", "positions", "segments")]
    return [*tables, g.tensor("gamma", 1 + g.normal(16, scale=0.1)), g.tensor("beta", g.normal(16, scale=0.1))]


# Sound graphs. Each builder returns a model.


@sound
def matmuls(g):
    for k, n in ((131, 9), (1, 3), (64, 1), (288, 4)):
        x = g.input(f"x{k}", ["n", k])
        for w in awkward_weights(g, k, n, prefix=f"w{k}"):
            g.output(g.op("MatMul", x, w), ["n", n])
    return g.model()


@sound
def gemms(g):
    x, bias = g.input("x", ["n", 33]), g.tensor("bias", g.normal(7))
    for w in awkward_weights(g, 7, 33):
        g.output(g.op("Gemm", x, w, bias, transB=1), ["n", 7])
    g.output(g.op("Gemm", x, g.weight("plain", 33, 7)), ["n", 7])
    g.output(g.op("Gemm", x, g.weight("scaled", 33, 7), bias, alpha=2.0), ["n", 7])
    g.output(g.op("Gemm", x, g.input("computed", [7, 33]), bias, transB=1), ["n", 7])
    return g.model()


@sound
def convs(g):
    x, bias = g.input("x", [1, 6, 8, 8]), g.tensor("bias", g.normal(4))
    for i, w in enumerate(awkward_weights(g, 4, 3, 3, 3)):
        g.output(g.op("Conv", x, w, *[bias][: i % 2], group=2, pads=[1, 1, 1, 1]), [1, 4, 8, 8])
    g.output(g.op("Conv", g.input("line", [1, 5, 9]), g.tensor("w_1d", g.normal(4, 5, 3)), bias), [1, 4, 7])
    return g.model()


@sound
def gathers(g):
    ids = g.input("ids", ["n"], I64)
    for table in awkward_weights(g, 21, 13):
        g.output(g.op("Gather", table, ids), ["n", 13])
    g.output(g.op("Gather", g.tensor("vector", g.normal(3)), ids), ["n"])
    g.output(g.op("Gather", g.tensor("integers", [4, 5, 6], np.int64), ids), ["n"], I64)
    rows = g.op("Transpose", g.op("Gather", g.tensor("table", g.normal(21, 13)), ids, axis=1))
    g.output(g.linear(rows, "w", 21, 5), ["n", 5])
    return g.model()


@sound
def lstms(g):
    x = g.input("x", ["t", 1, 7])
    for directions in (1, 2):
        inputs = awkward_weights(g, directions, 20, 7, prefix=f"w{directions}")
        recurrent = awkward_weights(g, directions, 20, 5, prefix=f"r{directions}")
        for w, r in zip(inputs, reversed(recurrent), strict=True):
            g.output(lstm(g, x, w, r, 5, directions, layout=0), ["t", directions, 1, 5])
    return g.model()


@sound
def attentions(g):
    x, bias, mask = g.input("x", [1, 4, 8]), g.tensor("bias", g.normal(24)), g.input("mask", [1, 4], I32)
    for i, w in enumerate(awkward_weights(g, 8, 24)):
        g.output(attention(g, x, w, bias, *[mask][: i % 2], unidirectional=i % 2), [1, 4, 8])
    g.output(attention(g, x, g.weight("sized", 8, 24), bias, qkv_hidden_sizes=[8, 8, 8]), [1, 4, 8])
    return g.model(domains=(MICROSOFT,))


@sound
def embed_layer_normalizations(g):
    g.input("ids", [1, 4], I32)
    shapes = {"words": (11, 8), "positions": (6, 8), "segments": (2, 8), "gamma": (8,), "beta": (8,)}
    columns = [awkward_weights(g, *shape, prefix=name) for name, shape in shapes.items()]
    for tables in zip(*columns, strict=True):
        g.output(embed(g, tables), [1, 4, 8])
    words, positions, _, gamma, beta = (column[0] for column in columns)
    g.output(embed(g, [words, positions, "", gamma, beta], g.input("mask", [1, 4], I32)), [1, 4, 8])
    return g.model(domains=(MICROSOFT,))


@sound
def first_reader_decides(g):
    """A table that MatMul reads too, a weight on the left, and float readers before and after."""
    x, table = g.input("x", ["n", 16]), g.tensor("table", g.normal(16, 16))
    early = g.tensor("early", g.normal(16, 16))
    for value in (g.op("Neg", table), g.op("Neg", early), g.op("MatMul", g.weight("left", 16, 16), early)):
        g.output(value, [16, 16])
    g.output(g.op("Gather", table, g.input("ids", ["n"], I64)), ["n", 16])
    g.output(g.op("MatMul", x, table), ["n", 16])
    g.output(g.op("Abs", table), [16, 16])
    return g.model()


@sound
def merged_decoder(g):
    """Both branches use the same names, outer weights, a tied table and weights of their own."""
    g.input("x", ["n", 16])
    g.input("ids", ["n"], I64)
    g.weight("table", 24, 16)
    g.weight("outer", 16, 16)
    g.weight("transposed", 12, 16)

    def body(b):
        h = b.op("Add", b.op("Gather", "table", "ids"), b.op("MatMul", "x", "outer"))
        h = b.op("Add", b.linear(h, "inner", 16, 16), b.op("Transpose", b.op("Transpose", h)))
        return b.op("MatMul", h, b.op("Transpose", "table")), ["n", 24]

    g.output(g.op("If", g.input("flag", [1], BOOL), **branches(g, body)), ["n", 24])
    g.output(g.op("Gemm", "x", "transposed", transB=1), ["n", 12])
    return g.model()


@sound
def conv_behind_custom_operator(g):
    hidden = g.op("Gelu", g.input("x", [1, 4, 8]), domain=MICROSOFT)
    g.output(g.op("Conv", g.op("Relu", hidden), g.tensor("w", g.normal(4, 4, 3))), [1, 4, 6])
    return g.model(domains=(MICROSOFT,))


@sound
def computed_kernel(g):
    kernel = g.op("Neg", g.tensor("w", g.normal(4, 4, 3)))
    g.output(g.op("Conv", g.input("x", [1, 4, 8]), kernel), [1, 4, 6])
    return g.model()


@sound
def opset9_without_old_forms(g):
    g.output(g.op("Relu", g.linear(g.input("x", ["n", 16]), "w", 16, 8)), ["n", 8])
    return g.model(9)


def half_matmuls(g):
    x = g.input("x", ["n", 131], F16)
    for kind, value in awkward_values(g, 131, 9).items():
        value = value / np.float32(1e33) if kind == "huge" else value
        g.output(g.op("MatMul", x, g.tensor(kind, value, np.float16)), ["n", 9], F16)
    return g.model()


# Unsound graphs


def one_layer(g, weight):
    return g.op("MatMul", g.input("x", ["n", 64]), g.tensor("w", weight))


@unsound("transposes it for its other readers")
def weight_of_two_transposing_gemms(g):
    w = g.weight("w", 64, 64)
    g.output(g.op("Gemm", g.op("Gemm", g.input("x", ["n", 64]), w, transB=1), w, transB=1), ["n", 64])
    return g.model(), g.x_feed(64)


@unsound("transposes it for its other readers", "--per_channel")
def weight_of_a_transposing_gemm_and_a_matmul(g):
    g.output(g.op("Gemm", one_layer(g, g.matrix(64, 48)), "w", transB=1), ["n", 64])
    return g.model(), g.x_feed(64)


@unsound("declared shape")
def transposed_weight_with_value_info(g):
    g.output(g.op("Gemm", g.input("x", ["n", 64]), g.weight("w", 48, 64), transB=1), ["n", 48])
    model = g.model()
    model.graph.value_info.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [48, 64]))
    return model, g.x_feed(64)


@unsound("float16")
def half_weights(g):
    rows = g.op("Gather", g.tensor("table", g.normal(9, 64), np.float16), g.input("ids", ["n"], I64))
    g.output(g.op("MatMul", g.op("Neg", rows), g.tensor("w", g.matrix(64, 48), np.float16)), ["n", 48], F16)
    return g.model(), [{"ids": np.arange(9)}]


@unsound("rank 1", "--per_channel")
def vector_weight(g):
    g.output(one_layer(g, g.normal(64)), ["n"])
    return g.model(), g.x_feed(64)


@unsound("above rank 2", "--per_channel")
def batched_weight(g):
    g.output(one_layer(g, g.normal(3, 64, 8)), [3, "n", 8])
    return g.model(), g.x_feed(64)


@unsound("also read in float", "--per_channel")
def per_channel_weight_read_in_float(g):
    g.output(g.op("MatMul", one_layer(g, g.matrix(64, 48)), g.op("Transpose", "w")), ["n", 64])
    return g.model(11), g.x_feed(64)


@unsound("cannot use its quantized form", "--per_channel")
def per_channel_weight_gathered(g):
    g.output(one_layer(g, g.matrix(64, 48)), ["n", 48])
    g.output(g.op("Gather", "w", g.tensor("ids", [5, 1], np.int64), axis=1), [64, 2])
    return g.model(), g.x_feed(64)


@unsound("Transpose of a quantized activation")
def transposed_activation(g):
    g.output(one_layer(g, g.matrix(64, 48)), ["n", 48])
    g.output(g.op("Neg", g.op("Transpose", "x")), [64, "n"])
    return g.model(), g.x_feed(64)


@unsound("hides this MatMul's type")
def matmul_behind_custom_operator(g):
    hidden = g.op("Gelu", g.input("x", ["n", 64]), domain=MICROSOFT)
    g.output(g.op("Neg", g.linear(hidden, "w", 64, 48)), ["n", 48])
    return g.model(domains=(MICROSOFT,)), g.x_feed(64)


@unsound("taken already")
def clashing_names(g):
    g.output(g.op("Mul", one_layer(g, g.matrix(64, 48)), g.tensor("w_scale", g.normal(48)), out="x_scale"), ["n", 48])
    return g.model(), g.x_feed(64)


@unsound("overlooks")
def gathered_rows_read_in_a_subgraph(g):
    rows = g.op("Gather", g.weight("table", 9, 64), g.tensor("ids", np.arange(8), np.int64))
    g.input("x", [8, 64])
    g.output(
        g.op("If", g.input("flag", [1], BOOL), **branches(g, lambda b: (b.op("Mul", rows, "x"), [8, 64]))), [8, 64]
    )
    return g.model(), g.x_and_flag_feeds(64)


@unsound("from a subgraph")
def outer_weights_of_conv_and_lstm(g):
    g.input("x", [8, 64])
    g.tensor("shape", [8, 4, 16], np.int64)
    for name, shape in {"kernel": (4, 4, 1), "bias": (4,), "w": (1, 32, 16), "r": (1, 32, 8)}.items():
        g.tensor(name, g.normal(*shape, scale=0.3))

    def body(b):
        return lstm(b, b.op("Conv", b.op("Reshape", "x", "shape"), "kernel", "bias"), "w", "r", 8), [8, 1, 4, 8]

    g.output(g.op("If", g.input("flag", [1], BOOL), **branches(g, body)), [8, 1, 4, 8])
    return g.model(), g.x_and_flag_feeds(64)


@unsound("computed kernel")
def computed_kernel_with_a_bias(g):
    kernel, bias = g.op("Neg", g.tensor("kernel", g.normal(8, 8, 1))), g.tensor("bias", g.normal(8))
    g.output(g.linear(g.op("Conv", g.input("x", [1, 8, 64]), kernel, bias), "w", 64, 48), [1, 8, 48])
    return g.model(), [{"x": g.normal(1, 8, 64)}]


@unsound("LSTM shares", "--reduce_range")  # The signed codes of an LSTM would saturate on some processors.
def weights_of_two_lstms(g):
    w, r = g.tensor("w", g.normal(2, 32, 16, scale=0.2)), g.tensor("r", g.normal(2, 32, 8, scale=0.2))
    x = g.input("x", [5, 2, 16])
    for source in (x, g.op("Neg", x)):
        g.output(lstm(g, source, w, r, 8, 2), [5, 2, 2, 8])
    return g.model(), [{"x": g.normal(5, 2, 16)}]


@unsound("does not carry over", "--per_channel")
def old_forms_around_every_operator(g):
    rows = g.op("Gather", g.tensor("table", g.normal(9, 4, 16)), g.input("ids", [5], I64))
    h = g.op("Conv", g.op("Clip", rows, min=-2.0, max=2.0), g.tensor("kernel", g.normal(4, 4, 1, scale=0.5)))
    w, r = g.tensor("w", g.normal(2, 32, 16, scale=0.2)), g.tensor("r", g.normal(2, 32, 8, scale=0.2))
    g.output(g.linear(lstm(g, h, w, r, 8, 2), "head", 8, 6), [5, 2, 4, 6])
    for tensor in g.tensors:
        g.input(tensor.name, list(tensor.dims))
    model = g.model(8)
    model.ir_version = 3
    return model, [{"ids": np.array([0, 8, 3, 3, 1])}]


@unsound("opset 10 became 11")
def opset10(g):
    g.output(one_layer(g, g.matrix(64, 48)), ["n", 48])
    return g.model(10), g.x_feed(64)


@unsound("QAttention cannot")
def attention_with_a_score_bias(g):
    x, bias, scores = g.input("x", [1, 4, 16]), g.tensor("bias", g.normal(48)), g.tensor("s", 4 * g.normal(1, 2, 4, 4))
    g.output(attention(g, x, g.weight("w", 16, 48), bias, "", "", scores), [1, 4, 16])
    return g.model(domains=(MICROSOFT,)), [{"x": g.normal(1, 4, 16)}]


@unsound("QEmbedLayerNormalization lacks")
def embedding_with_position_ids(g):
    g.input("ids", [1, 4], I32)
    g.output(embed(g, embedding_tables(g), "", g.tensor("places", [[7, 5, 8, 6]], np.int32)), [1, 4, 16])
    return g.model(domains=(MICROSOFT,)), [{"ids": np.array([[1, 0, 1, 1]], np.int32)}]
