"""Other samples of each kind of fault in fault_graphs.py, so that a rule cannot pass by knowing one graph."""

import functools
import zlib

import numpy as np
from cases import BOOL, F16, F32, I64, Graph
from onnx import helper

SIBLINGS = {}
LARGEST_ERROR = {}  # Absolute, in place of the mode's relative tolerance.


def register(name, build, largest_error=None, **arguments):
    def make():
        return build(Graph("main", np.random.RandomState(zlib.crc32(name.encode()))), **arguments)

    SIBLINGS[name] = make
    if largest_error is not None:
        LARGEST_ERROR[name] = largest_error


def sibling(largest_error=None, **variants):
    """Registers the graph once, or once for each variant, which is its only argument."""

    def decorate(build):
        for name, variant in variants.items():
            register(f"{build.__name__}_{name}", functools.partial(build, variant=variant), largest_error)
        if not variants:
            register(build.__name__, build, largest_error)

    return decorate


def floats(array):
    return np.asarray(array, np.float32)


# Constants that were never learned, or whose rounding a later operator magnifies


@sibling(0.01)
def prior_boxes(g):
    """Three boxes in each cell, as fractions of the image. They are most of the model."""
    centres = (np.mgrid[:38, :38].reshape(2, -1).T + 0.5) / 38
    priors = [[*centre, size, size * 1.3] for centre in centres for size in (0.1, 0.14, 0.21)]
    moved = g.op("Mul", g.linear(g.input("x", [len(priors), 32]), "w", 32, 4), g.constant(0.001))
    boxes = g.op("Add", moved, g.tensor("priors", priors, np.float32))
    g.output(g.op("Mul", boxes, g.constant(50.0), out="y"), [len(priors), 4])
    return g.model(), [{"x": g.normal(len(priors), 32)}]


@sibling(0.05)
def mean_shape(g):
    """Irregular coordinates that are added to a small learned offset."""
    offsets = g.op("Mul", g.linear(g.input("x", [2, 256]), "w", 256, 1024), g.constant(0.01))
    g.output(g.op("Add", offsets, g.tensor("mean", g.normal(2, 1024, scale=10)), out="y"), [2, 1024])
    return g.model(), [{"x": g.normal(2, 256)}]


@sibling(0.01, log="Log", reciprocal="Reciprocal", power="Pow")
def table_into(g, variant):
    table = g.tensor("table", np.exp(g.rng.uniform(-6, 0, (300, 256))), np.float32)
    rows = g.op("Mul", g.op("Transpose", g.op("Gather", table, g.input("ids", [9], I64))), g.constant(40.0))
    g.output(g.op(variant, rows, *([g.constant(-0.5)] if variant == "Pow" else []), out="y"), [256, 9])
    return g.model(), [{"ids": np.arange(9) * 30}]


@sibling(0.01)
def table_of_angles(g):
    angles = g.op("Gather", g.tensor("table", g.rng.uniform(0, 500, (64, 64)), np.float32), g.input("ids", [9], I64))
    g.output(g.op("Cos", angles, out="y"), [9, 64])
    return g.model(), [{"ids": np.arange(9)}]


@sibling(0.01)
def table_from_a_branch_into_log(g):
    table, ids = g.tensor("table", np.exp(g.rng.uniform(-9, 0, (64, 64))), np.float32), g.input("ids", [9], I64)
    branches = {name: g.child(name) for name in ("then_branch", "else_branch")}
    for branch in branches.values():
        branch.output(branch.op("Gather", table, ids), [9, 64])
    rows = g.op("If", g.input("flag", [1], BOOL), **{name: branch.proto() for name, branch in branches.items()})
    g.output(g.op("Log", rows, out="y"), [9, 64])
    return g.model(), [{"ids": np.arange(9), "flag": np.array([True])}]


@sibling(0.02, hundred=-100, ten_thousand=-1e4, infinity=-np.inf)
def one_mask_value(g, variant):
    bias = g.normal(40, 1000, scale=0.5)
    bias[13, 777] = variant
    shares = g.op("Softmax", g.op("Add", g.input("x", [40, 1000]), g.tensor("bias", bias)))
    g.output(g.op("Mul", shares, g.constant(100.0), out="y"), [40, 1000])
    return g.model(), [{"x": np.zeros((40, 1000), np.float32)}]


@sibling(ten_thousand=-1e4, billion=-1e9)
def mask_value_in_a_table(g, variant):
    table = g.normal(64, 1024)
    table[13, 777] = variant
    g.output(g.op("Softmax", g.op("Gather", g.tensor("table", table), g.input("id", [1], I64)), out="y"), [1, 1024])
    return g.model(), [{"id": np.array([13])}]


def loud_tone(g, *shape):
    count = np.prod(shape)
    return floats(8000 * np.sin(0.3 * np.arange(count)) + g.normal(count, scale=10)).reshape(shape)


def fourier_basis(size):
    turns = 2 * np.pi * np.outer(np.arange(size), np.arange(size // 2 + 1)) / size
    return floats(np.concatenate([np.cos(turns), np.sin(turns)], 1) * np.hanning(size)[:, None])


@sibling(0.05)
def spectrum_by_matmul(g):
    """No logarithm gives the basis away: its magnitudes are compressed by roots."""
    parts = g.op("MatMul", g.input("x", [4, 400]), g.tensor("basis", fourier_basis(400)))
    pairs = g.op("Reshape", parts, g.constant([4, 2, 201], np.int64))
    g.output(g.op("Sqrt", g.op("ReduceL2", pairs, axes=[1], keepdims=0), out="y"), [4, 201])
    return g.model(), [{"x": loud_tone(g, 4, 400)}]


@sibling(0.05, large=(201, 40), small=(33, 8))
def bands_of_a_given_spectrum(g, variant):
    """The small bank is below the size of a weight, so only float16 can harm it."""
    bins, count = variant
    bands = np.maximum(0, 1 - abs(np.arange(bins)[:, None] - np.linspace(2, bins - 3, count)) / 4)
    energy = g.op("MatMul", g.input("power", [4, bins]), g.tensor("bands", bands, np.float32))
    g.output(g.op("Log", g.op("Add", energy, g.constant(1e-6)), out="y"), [4, count])
    return g.model(), [{"power": floats(np.geomspace(1e9, 1e-3, bins) * g.rng.uniform(0.5, 1, (4, bins)))}]


@sibling(0.05)
def learned_front_end(g):
    """Nothing in the values tells: only the way through a magnitude and dense filters to a logarithm."""
    filters = g.normal(64, 32)
    filters[:, 16:] -= filters[:, 16:].mean(0)
    sizes = g.op("Abs", g.op("MatMul", g.input("x", [4, 64]), g.tensor("filters", filters)))
    bands = g.op("MatMul", sizes, g.tensor("mix", np.eye(32) + g.rng.uniform(0, 1e-6, (32, 32)), np.float32))
    g.output(g.op("Log", bands, out="y"), [4, 32])
    return g.model(), [{"x": 100 + g.normal(4, 64)}]


@sibling(large=64, small=8)
def codebook(g, variant):
    """A vector quantizer, whose entries are far from the origin and near each other."""
    entries = 30 + g.normal(variant, 32)
    x = g.input("x", ["n", 32])
    cross = g.op("MatMul", g.op("Mul", g.constant(2.0), x), g.op("Transpose", g.tensor("entries", entries)))
    length = g.op("ReduceSum", g.op("Pow", x, g.constant(2)), g.constant([1], np.int64))
    squared = g.op("Add", g.op("Sub", length, cross), g.tensor("lengths", (entries**2).sum(1)))
    g.output(g.op("ArgMax", g.op("Neg", squared), axis=1, keepdims=0, out="code"), ["n"], I64)
    g.output(g.op("Sqrt", squared, out="distance"), ["n", variant])
    return g.model(), [{"x": entries + g.normal(variant, 32, scale=0.3)}]


@sibling()
def distances_between_inputs(g):
    a, b = g.input("a", [8, 32]), g.input("b", [8, 32])
    lengths = g.op("Add", g.op("ReduceSumSquare", a, axes=[1]), g.op("Transpose", g.op("ReduceSumSquare", b, axes=[1])))
    g.output(g.op("Sub", lengths, g.op("Gemm", a, b, transB=1, alpha=2.0), out="y"), [8, 8])
    return g.model(), [{"a": 60 + g.normal(8, 32), "b": 60 + g.normal(8, 32)}]


# Ranges


@sibling(
    mild=([40] * 8 + [1] * 56, 64),
    every_size=(np.geomspace(1e-3, 1e6, 64), 64),
    mostly_large=([1e6] * 60 + [1] * 4, 256),
    narrow=([1e4] * 64 + [1] * 192, 8),
)
def features(g, variant):
    units, channels = floats(variant[0]), variant[1]
    w = g.tensor("w", (g.matrix(len(units), channels) / units[:, None]).T)
    centred = g.op("Sub", g.input("x", ["n", len(units)]), g.tensor("mean", units))
    g.output(g.op("Gemm", centred, w, g.tensor("b", g.normal(channels)), transB=1, out="y"), ["n", channels])
    return g.model(), [{"x": (1 + g.normal(32, len(units))) * units}]


@sibling()
def features_into_lstm(g):
    units = floats([1e5] + [1] * 15)
    w, r = g.tensor("w", g.normal(1, 128, 16, scale=0.2) / units), g.tensor("r", g.normal(1, 128, 32, scale=0.1))
    g.output(g.op("LSTM", g.input("x", [5, 2, 16]), w, r, hidden_size=32, out="y"), [5, 1, 2, 32])
    return g.model(), [{"x": g.normal(5, 2, 16) * units}]


@sibling()
def features_into_conv(g):
    units = floats([1e5] + [1] * 7)[:, None]
    g.output(g.op("Conv", g.input("x", [1, 8, 20]), g.tensor("w", g.normal(64, 8, 3) / units), out="y"), [1, 64, 18])
    return g.model(), [{"x": g.normal(1, 8, 20) * units}]


@sibling()
def deep_gemm(g):
    w = g.tensor("w", g.rng.uniform(0.9, 1, (2, 140_000)) / 1000, np.float32)
    g.output(g.op("Gemm", g.input("x", [1, 140_000]), w, transB=1, out="y"), [1, 2])
    return g.model(), [{"x": floats(g.rng.uniform(0.9, 1, (1, 140_000)))}]


@sibling(
    total=("ReduceSum", 2000, 50),
    absolute_total=("ReduceL1", 2000, -50),
    squares=("ReduceSumSquare", 2000, 10),
    product=("ReduceProd", 12, 3),
)
def reduced_before_two_products(g, variant):
    op_type, length, level = variant
    h = g.op(op_type, g.input("x", [1, 32, length]), axes=[2], keepdims=0)
    g.output(g.linear(g.op("Relu", g.linear(h, "w1", 32, 32)), "w2", 32, 32, out="y"), [1, 32])
    return g.model(12), [{"x": floats(level * g.rng.uniform(0.8, 1.2, (1, 32, length)))}]


@sibling()
def exponential_before_matmul(g):
    g.output(g.linear(g.op("Exp", g.input("x", [4, 32])), "w", 32, 32, out="y"), [4, 32])
    return g.model(), [{"x": 13 + g.normal(4, 32, scale=0.2)}]


@sibling(total=1.0, average=0.9995)
def state_of_a_loop(g, variant):
    row = g.linear(g.input("x", [1, 32]), "w", 32, 32)
    body = g.child("body")
    body.input("turn", [], I64)
    body.output(body.op("Identity", body.input("go", [], BOOL)), [], BOOL)
    kept = body.op("Mul", body.input("state", [1, 32]), body.constant(variant))
    body.output(body.op("Identity", body.op("Add", kept, row)), [1, 32])
    start = g.tensor("turns", 3000, np.int64), g.tensor("true", True), g.input("start", [1, 32])
    g.output(g.op("Loop", *start, body=body.proto(), out="y"), [1, 32])
    return g.model(), [{"x": g.normal(1, 32), "start": np.zeros((1, 32), np.float32)}]


@sibling(standard="", microsoft="com.microsoft")
def unique_before_matmul(g, variant):
    """No value_info gives the type of its result."""
    flat = g.op(
        "Reshape",
        g.op("Gemm", g.input("x", [1, 32]), g.tensor("eye", np.eye(32, 8), np.float32)),
        g.constant([8], np.int64),
    )
    values = g.op("Unique", flat, domain=variant, out=["values", "places", "counts"])
    g.output(g.linear(values, "w", 8, 128, out="y"), [128])
    return g.model(domains=("com.microsoft",)), [{"x": floats(np.arange(32)[None])}]


# What ONNX Runtime's own optimiser makes of our Casts


@sibling(after_add="add", doubled_sub="sub", without_bias="no_bias", wide="wide", in_branch="branch")
def spelled_norm(g, variant):
    width = 1024 if variant == "wide" else 64
    h = g.linear(g.input("x", [1, 2, 64]), "w1", 64, width)
    if variant == "add":
        h = g.op("Add", h, "x")
    gain, bias = g.tensor("gain", 1 + g.normal(width, scale=0.2)), g.tensor("bias", g.normal(width, scale=0.1))

    def norm(s):
        mean = s.op("ReduceMean", h, axes=[-1])
        centred = s.op("Sub", h, mean)
        squares = s.op("Pow", s.op("Sub", h, mean) if variant == "sub" else centred, s.constant(2))
        deviation = s.op("Sqrt", s.op("Add", s.op("ReduceMean", squares, axes=[-1]), s.constant(1e-5)))
        scaled = s.op("Mul", s.op("Div", centred, deviation), gain)
        return scaled if variant == "no_bias" else s.op("Add", scaled, bias)

    feed = {"x": g.normal(1, 2, 64)}
    if variant == "branch":
        branches = {name: g.child(name) for name in ("then_branch", "else_branch")}
        for branch in branches.values():
            branch.output(norm(branch), [1, 2, width])
        normed = g.op("If", g.input("flag", [1], BOOL), **{name: branch.proto() for name, branch in branches.items()})
        feed["flag"] = np.array([True])
    else:
        normed = norm(g)
    g.output(g.linear(normed, "w2", width, 64, out="y"), [1, 2, 64])
    return g.model(17), [feed]


@sibling(before_gain=True, after_gain=False)
def spelled_norm_of_a_float16_model_returns(g, variant):
    dtype = np.float16 if variant else np.float32
    h = g.op("Cast", g.op("MatMul", g.input("x", [1, 2, 64], F16), g.tensor("w", g.matrix(64, 64), np.float16)), to=F32)
    centred = g.op("Sub", h, g.op("ReduceMean", h, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), axes=[-1])
    h = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5))))
    h = g.op("Mul", g.op("Cast", h, to=F16) if variant else h, g.tensor("gain", 1 + g.normal(64, scale=0.2), dtype))
    h = g.op("Add", h, g.tensor("bias", g.normal(64, scale=0.1), dtype))
    g.output(g.op("Cast", h, to=F32, out="y"), [1, 2, 64])
    return g.model(14), [{"x": g.normal(1, 2, 64).astype(np.float16)}]


@sibling(
    scaled=("T*", [1, 0, 2]),
    after_reshape=("MRT", [1, 0, 2]),
    after_norm=("NT", [1, 2, 0]),
    of_four_axes=("T", [1, 2, 0, 3]),
    in_two_steps=("TS", [1, 2, 0]),
    in_two_steps_reversed=("MRST", [2, 0, 1]),
)
def transposed_batch(g, variant):
    steps, order = variant
    shape = [32] * len(order) if len(order) == 3 else [2, 2, 2, 32]
    h = g.input("x", shape)
    for step in steps:
        h = {
            "T": lambda h: g.op("Transpose", h, perm=order),
            "S": lambda h: g.op("Transpose", h, perm=[0, 2, 1]),
            "*": lambda h: g.op("Mul", h, g.constant(0.5)),
            "M": lambda h: g.linear(h, "w1", 32, 32),
            "R": lambda h: g.op("Reshape", h, g.constant(shape, np.int64)),
            "N": lambda h: g.op("LayerNormalization", h, g.tensor("gain", np.ones(32), np.float32)),
        }[step](h)
    g.output(g.linear(h, "w2", 32, 32, out="y"), shape)
    return g.model(), [{"x": g.normal(*shape)}]


@sibling()
def state_with_past(g):
    q = g.linear(g.input("x", [1, 4, 32]), "w1", 32, 32)
    heads = {"q_num_heads": 4, "kv_num_heads": 4, "update_rule": "linear"}
    g.op("LinearAttention", q, q, q, g.input("past", [1, 4, 8, 8]), **heads, out=["a", "state"], domain="com.microsoft")
    g.output(g.linear("a", "w2", 32, 32, out="y"), [1, 4, 32])
    g.output("state", [1, 4, 8, 8])
    return g.model(domains=("com.microsoft",)), [{"x": g.normal(1, 4, 32), "past": g.normal(1, 4, 8, 8)}]


def around(op_type):
    """The operator between two products, at the opset that brought it. No runtime has that yet."""
    g = Graph("main", np.random.RandomState(0))
    h = g.op(op_type, g.op("Abs", g.linear(g.input("x", ["n", 32]), "w1", 32, 32)))
    g.output(g.linear(h, "w2", 32, 32, out="y"), ["n", 32])
    return helper.make_model(g.proto(), opset_imports=[helper.make_opsetid("", 29)])
