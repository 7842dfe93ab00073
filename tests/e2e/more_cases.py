"""Further graphs in the manner of cases.py, one for each place where a weight can hide and each kind of reader.

An output whose name starts with "exact" depends on no weight that may be rounded: every mode must reproduce it.
"""

import functools
import zlib

import numpy as np
from cases import BOOL, F16, F32, I64, ROWS, Graph
from onnx import AttributeProto, TensorProto, helper

MORE_CASES = {}
MAY_NOT_SHRINK = set()


def register(name, build, shrinks=True):
    MORE_CASES[name] = lambda: build(Graph("main", np.random.RandomState(zlib.crc32(name.encode()))))
    if not shrinks:
        MAY_NOT_SHRINK.add(name)


def case(build):
    register(build.__name__, build)


def case_of_any_size(build):
    register(build.__name__, build, shrinks=False)


# Sides and ranks of a MatMul


def matmul(g, weight_shape, x_shape, on_left):
    k = weight_shape[-1 if on_left or len(weight_shape) == 1 else -2]
    w, x = g.normal(*weight_shape, scale=k**-0.5), g.normal(*x_shape)
    operands = [g.tensor("w", w), g.input("x", x_shape)]
    g.op("MatMul", *(operands if on_left else operands[::-1]), out="y")
    g.output("y", (w @ x if on_left else x @ w).shape)
    return g.model(), [{"x": x}]


for name, shapes in {
    "left_rank1": ((8192,), (8192, 64)),
    "left_rank2": ((96, 128), (128, ROWS)),
    "left_rank2_batched_input": ((96, 128), (3, 128, ROWS)),
    "left_rank2_vector_input": ((96, 128), (128,)),
    "left_rank3": ((3, 64, 96), (3, 96, ROWS)),
    "right_rank1": ((8192,), (64, 8192)),
    "right_rank2_vector_input": ((128, 96), (128,)),
    "right_rank3": ((3, 96, 64), (3, ROWS, 96)),
    "right_rank3_broadcast_input": ((3, 96, 64), (ROWS, 96)),
    "right_rank3_vector_input": ((3, 96, 64), (96,)),
    "right_rank4": ((2, 3, 64, 48), (2, 1, ROWS, 64)),
    "right_rank4_leading_ones": ((1, 1, 128, 96), (ROWS, 128)),
    "right_one_column": ((8192, 1), (64, 8192)),
}.items():
    register(name, functools.partial(matmul, weight_shape=shapes[0], x_shape=shapes[1], on_left="left" in name))


@case_of_any_size
def weights_on_both_sides(g):
    product = g.op("MatMul", g.weight("left", 128, 64), g.weight("right", 64, 96))
    g.output(g.op("MatMul", g.input("x", ["n", 128]), product, out="y"), ["n", 96])
    return g.model(), g.x_feed(128)


@case
def gemm_weight_first(g):
    x = g.input("x", [128, "n"])
    g.op("Gemm", g.weight("w", 96, 128), x, g.tensor("column", g.normal(96, 1)), out="y")
    g.op("Gemm", g.weight("w_t", 128, 96), x, g.tensor("scalar", 0.5, np.float32), transA=1, beta=0.0, out="y_t")
    g.output("y", [96, "n"])
    g.output("y_t", [96, "n"])
    return g.model(), [{"x": g.normal(128, ROWS)}]


@case
def chain_of_views(g):
    """Two transposes that do not cancel, and casts through double."""
    w = g.op("Transpose", g.tensor("w", g.normal(64, 2, 96, scale=0.1)), perm=[1, 0, 2])
    w = g.op("Cast", g.op("Identity", g.op("Cast", w, to=TensorProto.DOUBLE)), to=F32)
    g.op("MatMul", g.input("x", ["n", 96]), g.op("Transpose", w, perm=[0, 2, 1]), out="y")
    g.output("y", [2, "n", 64])
    return g.model(), g.x_feed(96)


@case_of_any_size
def cast_that_rounds(g):
    """A Cast through integers changes the weight, so it cannot be looked through."""
    w = g.op("Cast", g.op("Cast", g.tensor("w", g.normal(128, 96)), to=TensorProto.INT32), to=F32)
    g.output(g.op("MatMul", g.input("x", ["n", 128]), w, out="y"), ["n", 96])
    return g.model(), g.x_feed(128)


@case_of_any_size
def half_weight_behind_cast(g):
    w = g.op("Cast", g.tensor("w", g.matrix(128, 96), np.float16), to=F32)
    g.output(g.op("MatMul", g.input("x", ["n", 128]), w, out="y"), ["n", 96])
    return g.model(), g.x_feed(128)


@case_of_any_size
def half_inputs_and_outputs(g):
    h = g.op("Gather", g.tensor("table", g.normal(200, 128), np.float16), g.input("ids", ["n"], I64))
    h = g.op("Add", h, g.input("x", ["n", 128], F16))
    g.output(g.op("Gemm", h, g.tensor("w", g.matrix(96, 128), np.float16), transB=1, out="y"), ["n", 96], F16)
    return g.model(), [{"x": g.normal(ROWS, 128).astype(np.float16), "ids": np.arange(ROWS) * 20}]


@case_of_any_size
def double_precision(g):
    x = g.input("x", ["n", 128], TensorProto.DOUBLE)
    g.output(g.op("MatMul", x, g.tensor("w", g.matrix(128, 96), np.float64), out="y"), ["n", 96], TensorProto.DOUBLE)
    return g.model(), [{"x": g.normal(ROWS, 128).astype(np.float64)}]


# Scopes


def branches(g, build, shape):
    """The attributes of an If whose branches each return build(branch)."""
    graphs = {}
    for name in ("then_branch", "else_branch"):
        branch = g.child(f"{g.name}_{name}")
        branch.output(build(branch), shape)
        graphs[name] = branch.proto()
    return graphs


@case
def loop_body(g):
    """The body reads an outer weight, its own weight, and a carried value that starts as a constant."""
    g.input("x", [ROWS, 128])
    g.weight("w_outer", 128, 128)
    b = g.child("body")
    b.input("i", [], I64)
    b.output(b.op("Identity", b.input("go", [], BOOL)), [], BOOL)
    state = b.op("Add", b.input("state", [ROWS, 128]), b.op("MatMul", "x", "w_outer"))
    b.output(state, [ROWS, 128])
    b.output(b.linear(state, "w_inner", 128, 64), [ROWS, 64])
    start = g.tensor("start", g.normal(ROWS, 128))
    g.op("Loop", g.tensor("count", 3, np.int64), "", start, body=b.proto(), out=["y", "steps"])
    g.output("y", [ROWS, 128])
    g.output("steps", [3, ROWS, 64])
    return g.model(), g.x_feed(128)


@case
def scan_body(g):
    g.weight("w_outer", 128, 96)
    b = g.child("body")
    state = b.op("Add", b.input("state", [96]), b.op("MatMul", b.input("row", [128]), "w_outer"))
    b.output(state, [96])
    b.output(b.op("MatMul", state, b.constant(b.matrix(96, 64))), [64])
    start = g.tensor("start", np.zeros(96, np.float32))
    g.op("Scan", start, g.input("x", ["n", 128]), body=b.proto(), num_scan_inputs=1, out=["y", "steps"])
    g.output("y", [96])
    g.output("steps", ["n", 64])
    return g.model(), g.x_feed(128)


@case
def scan_over_stacked_weights(g):
    b = g.child("body")
    b.output(b.op("MatMul", b.input("state", [ROWS, 96]), b.input("layer", [96, 96])), [ROWS, 96])
    layers = g.tensor("layers", g.normal(2, 96, 96, scale=0.1))
    g.op("Scan", g.input("x", [ROWS, 96]), layers, body=b.proto(), num_scan_inputs=1, out="y")
    g.output("y", [ROWS, 96])
    return g.model(), g.x_feed(96)


@case
def duplicates_across_branches(g):
    x, w = g.input("x", ["n", 128]), g.matrix(128, 256)
    bodies = branches(g, lambda b: b.op("MatMul", x, b.tensor(f"{b.name}_w", w)), ["n", 256])
    g.output(g.op("If", g.input("flag", [1], BOOL), out="y", **bodies), ["n", 256])
    return g.model(), g.x_and_flag_feeds(128)


@case
def one_name_in_both_branches(g):
    """Sibling scopes use the same names for different weights and different values."""
    x = g.input("x", ["n", 128])
    bodies = branches(g, lambda b: b.linear(b.linear(x, "w", 128, 96, out="h"), "v", 96, 64), ["n", 64])
    g.output(g.op("If", g.input("flag", [1], BOOL), out="y", **bodies), ["n", 64])
    return g.model(), g.x_and_flag_feeds(128)


@case
def nested_branches(g):
    """A view made in the main graph is read two scopes down, and again after the If."""
    x, w = g.input("x", ["n", 128]), g.op("Transpose", g.weight("w", 256, 128))
    flag = g.input("flag", [1], BOOL)

    def inner(b):
        return b.op("If", b.op("Not", flag), **branches(b, lambda c: c.op("MatMul", x, w), ["n", 256]))

    chosen = g.op("If", flag, **branches(g, inner, ["n", 256]))
    g.output(g.op("Add", chosen, g.op("MatMul", x, w), out="y"), ["n", 256])
    return g.model(), g.x_and_flag_feeds(128)


@case_of_any_size
def branch_returns_weight(g):
    bodies = branches(g, lambda b: b.op("Identity", b.weight(f"{b.name}_w", 128, 96)), [128, 96])
    w = g.op("If", g.input("flag", [1], BOOL), **bodies)
    g.output(g.op("MatMul", g.input("x", ["n", 128]), w, out="y"), ["n", 96])
    return g.model(), g.x_and_flag_feeds(128)


def refer(node, name, target, kind):
    node.attribute.add(name=name, ref_attr_name=target, type=kind)


@case
def nested_functions(g):
    """Attributes pass through two calls; one is left unset, and one call omits an optional input."""
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    inner = g.child("Inner")
    inner.op("Gemm", "a", "w", "bias", out="b")
    refer(inner.nodes[-1], "alpha", "gain", AttributeProto.FLOAT)
    refer(inner.nodes[-1], "transB", "flipped", AttributeProto.INT)
    outer = g.child("Outer")
    outer.op("Inner", "a", "w", "bias", out="h", domain="local", flipped=1)
    refer(outer.nodes[-1], "gain", "factor", AttributeProto.FLOAT)
    outer.op("Inner", "h", outer.constant(outer.matrix(96, 64)), "", out="b", domain="local")
    arguments = ["a", "w", "bias"]
    functions = [
        helper.make_function("local", "Inner", arguments, ["b"], inner.nodes, imports, ["gain", "flipped"]),
        helper.make_function("local", "Outer", arguments, ["b"], outer.nodes, imports, ["factor"]),
    ]
    x, bias = g.input("x", ["n", 128]), g.tensor("bias", g.normal(96))
    for name, factor in (("b", 3.0), ("h", -0.5)):
        w = g.weight(f"w_{name}", 96, 128)
        g.output(g.op("Outer", x, w, bias, out=name, domain="local", factor=factor), ["n", 64])
    return g.model(18, ("local",), functions), g.x_feed(128)


@case
def weight_as_function_attribute(g):
    body = g.child("Dense")
    w = body.op("Constant")
    refer(body.nodes[-1], "value", "weight", AttributeProto.TENSOR)
    body.op("MatMul", "a", w, out="b")
    dense = helper.make_function("local", "Dense", ["a"], ["b"], body.nodes, [helper.make_opsetid("", 18)], ["weight"])
    weight = helper.make_tensor("", F32, [128, 96], g.matrix(128, 96).tobytes(), raw=True)
    g.output(g.op("Dense", g.input("x", ["n", 128]), out="y", domain="local", weight=weight), ["n", 96])
    return g.model(18, ("local",), [dense]), g.x_feed(128)


# Sharing and names


@case
def table_stored_twice(g):
    """The output head is a transposed copy of the embedding."""
    table = g.normal(512, 128, scale=0.1)
    h = g.op("Gather", g.tensor("embed", table), g.input("ids", ["n"], I64))
    g.output(g.op("MatMul", h, g.tensor("head", table.T), out="y"), ["n", 512])
    return g.model(), [{"ids": np.array([0, 511, -3, 40, 41, 300], np.int64)}]


@case_of_any_size
def readers_of_different_forms(g):
    x, w = g.input("x", [128, 128]), g.weight("w", 128, 128)
    g.op("MatMul", x, w, out="y_right")
    g.op("MatMul", w, x, out="y_left")
    g.op("Gemm", x, w, transB=1, out="y_gemm")
    g.op("Gemm", g.op("Relu", x), w, transB=1, out="y_gemm_again")
    g.op("Gather", w, g.input("ids", [128], I64), axis=1, out="y_gather")
    g.op("Mul", x, w, out="y_mul")
    for name in ("y_right", "y_left", "y_gemm", "y_gemm_again", "y_gather", "y_mul"):
        g.output(name, [128, 128])
    g.output(g.op("Shape", w, out="exact_shape"), [2], I64)
    return g.model(), [{"x": g.normal(128, 128), "ids": g.rng.permutation(128)}]


@case_of_any_size
def weight_is_output(g):
    g.output(g.linear(g.input("x", ["n", 128]), "w", 128, 96, out="y"), ["n", 96])
    g.output("w", [128, 96])
    g.output(g.op("MatMul", "x", g.op("Transpose", g.weight("v", 96, 128), out="v_t"), out="z"), ["n", 96])
    g.output("v_t", [128, 96])
    g.output("x", ["n", 128])
    return g.model(), g.x_feed(128)


@case
def generated_names_taken(g):
    """The names that converters like to invent are in use: as tensors, as values, and inside a branch."""
    suffixes = ["quantized", "scale", "zero_point", "Q4", "scales", "zero_points", "Bnb4", "absmax", "fp16", "1"]
    h = g.linear(g.input("x", ["n", 128]), "W", 128, 256)
    for suffix in suffixes[:5]:
        h = g.op("Add", h, g.tensor(f"W_{suffix}", g.normal(256, scale=0.2)), out=f"x_{suffix}")

    def inside(b):
        value = h
        for suffix in suffixes[5:]:
            value = b.op("Add", value, b.tensor(f"W_{suffix}", b.normal(1)), out=f"x_{suffix}")
        return b.op("Neg", value, out="y_fp16")

    g.output(g.op("If", g.input("flag", [1], BOOL), out="y", **branches(g, inside, ["n", 256])), ["n", 256])
    return g.model(), g.x_and_flag_feeds(128)


# Other readers


def gather(g, shape, axis, index_type):
    table = g.normal(*shape)
    ids = g.rng.randint(-shape[axis], shape[axis], (2, 5)).astype(index_type)
    indices = g.input("ids", [2, 5], helper.np_dtype_to_tensor_dtype(ids.dtype))
    g.output(g.op("Gather", g.tensor("table", table), indices, axis=axis, out="y"), table.take(ids, axis).shape)
    return g.model(), [{"ids": ids}]


for name, (shape, axis, index_type) in {
    "gather_columns": ((96, 200), 1, np.int64),
    "gather_last_axis": ((4, 32, 200), -1, np.int64),
    "gather_middle_axis": ((3, 100, 64), 1, np.int32),
    "gather_rank3_rows": ((100, 3, 64), 0, np.int64),
    "gather_odd_width": ((200, 77), -2, np.int32),
    "gather_rank1": ((20000,), 0, np.int64),
}.items():
    register(name, functools.partial(gather, shape=shape, axis=axis, index_type=index_type))


def recurrent(g, op_type, gates, **attributes):
    w = g.tensor("w", g.normal(1, gates * 96, 128, scale=0.06))
    r = g.tensor("r", g.normal(1, gates * 96, 96, scale=0.04))
    bias = g.tensor("bias", g.normal(1, 2 * gates * 96, scale=0.1))
    g.op(op_type, g.input("x", ["t", 2, 128]), w, r, bias, hidden_size=96, out=["y", "last"], **attributes)
    g.output("y", ["t", 1, 2, 96])
    g.output("last", [1, 2, 96])
    return g.model(), [{"x": g.normal(5, 2, 128)}]


register("rnn", functools.partial(recurrent, op_type="RNN", gates=1))
register("gru", functools.partial(recurrent, op_type="GRU", gates=3, linear_before_reset=1))
register("lstm_reversed", functools.partial(recurrent, op_type="LSTM", gates=4, direction="reverse", clip=2.0))


@case
def conv_3d_and_grouped_transpose(g):
    x, bias = g.input("x", [1, 32, 4, 4, 4]), g.tensor("bias", g.normal(48))
    g.op("Conv", x, g.tensor("w", g.normal(48, 32, 3, 3, 3, scale=0.03)), bias, auto_pad="SAME_UPPER", out="y")
    g.op("ConvTranspose", x, g.tensor("w_up", g.normal(32, 24, 2, 2, 2, scale=0.2)), bias, group=2, out="y_up")
    g.output("y", [1, 48, 4, 4, 4])
    g.output("y_up", [1, 48, 5, 5, 5])
    return g.model(), [{"x": g.normal(1, 32, 4, 4, 4)}]


@case
def large_constants(g):
    """Position tables that Add, Slice and Einsum read."""
    h = g.op("Add", g.input("x", [1, 100, 128]), g.tensor("positions", g.normal(1, 100, 128)))
    bounds = [g.tensor(name, [value], np.int64) for name, value in (("start", 0), ("end", 100))]
    h = g.op("Add", h, g.op("Slice", g.tensor("longer", g.normal(300, 128)), *bounds))
    g.output(g.op("Einsum", h, g.weight("w", 128, 96), equation="bij,jk->bik", out="y"), [1, 100, 96])
    return g.model(), [{"x": g.normal(1, 100, 128)}]


@case_of_any_size
def large_masks(g):
    """Rounding a mask's zeros or its huge values changes what attention sees."""
    x, future = g.input("x", [128, 128]), np.triu(np.ones((128, 128), bool), 1)
    for name, value in (("lowest", np.finfo(np.float32).min), ("infinite", -np.inf), ("large", -1e4)):
        bias = np.where(future, value, g.normal(128, 128) if name == "large" else 0)
        g.output(g.op("Softmax", g.op("Add", x, g.tensor(name, bias, np.float32)), out=f"y_{name}"), [128, 128])
    g.output(g.op("Cast", g.tensor("keep", ~future, np.float32), to=BOOL, out="exact_keep"), [128, 128], BOOL)
    return g.model(), [{"x": g.normal(128, 128)}]


@case_of_any_size
def integer_valued_tables(g):
    """Indices kept as floats, some above 2048, where float16 has no odd numbers."""
    ids = g.input("ids", ["n"], I64)
    rows = g.op("Gather", g.tensor("buckets", g.rng.randint(0, 5000, (128, 128)), np.float32), ids)
    g.output(g.op("Cast", rows, to=I64, out="exact_buckets"), ["n", 128], I64)
    offsets = g.op("Add", g.tensor("offsets", np.arange(128 * 128).reshape(128, 128), np.float32), g.constant(1.0))
    g.output(g.op("Cast", offsets, to=I64, out="exact_offsets"), [128, 128], I64)
    return g.model(), [{"ids": np.arange(0, 128, 9)}]


# Parts to leave alone


@case_of_any_size
def quantized_already(g):
    x = g.input("x", ["n", 128])
    codes = g.tensor("codes", g.rng.randint(-60, 60, (128, 96)), np.int8)
    scale, zero = g.tensor("scale", 0.003, np.float32), g.tensor("zero", 0, np.int8)
    g.op("MatMul", x, g.op("DequantizeLinear", codes, scale, zero), out="y_dequantized")
    g.op("DynamicQuantizeLinear", x, out=["xq", "xs", "xz"])
    product = g.op("Cast", g.op("MatMulInteger", "xq", codes, "xz", zero), to=F32)
    g.op("Mul", product, g.op("Mul", "xs", scale), out="y_integer")
    packed = g.tensor("packed", g.rng.randint(0, 256, (96, 4, 16)), np.uint8)
    scales = g.tensor("scales", g.rng.uniform(0.01, 0.02, 96 * 4), np.float32)
    g.op("MatMulNBits", x, packed, scales, K=128, N=96, bits=4, block_size=32, domain="com.microsoft", out="y_nbits")
    rounded = g.op("QuantizeLinear", g.weight("trained", 128, 96), scale, zero)
    g.op("MatMul", x, g.op("DequantizeLinear", rounded, scale, zero), out="y_trained")
    g.linear(x, "w", 128, 96, out="y_float")
    for name in ("y_dequantized", "y_integer", "y_nbits", "y_trained", "y_float"):
        g.output(name, ["n", 96])
    return g.model(17, ("com.microsoft",)), g.x_feed(128)


@case_of_any_size
def empty_tensors(g):
    x = g.input("x", ["n", 128])
    nothing = g.op("MatMul", x, g.tensor("w_empty", np.zeros((128, 0), np.float32)))
    g.output(g.op("Concat", nothing, g.linear(x, "w", 128, 96), axis=1, out="y"), ["n", 96])
    return g.model(), g.x_feed(128)


# Versions


def at_opset(g, opset):
    """Uses operators whose signatures or meanings change between opsets. Up to opset 8 the IR version is 3."""
    h = g.op("Gather", g.tensor("table", g.normal(100, 128)), g.input("ids", [ROWS], I64))
    h = g.op("Gemm", h, g.weight("w", 96, 128), g.tensor("bias", g.normal(96)), transB=1)
    g.output(g.linear(h, "v", 96, 64, out="y"), [ROWS, 64])
    image = g.op("Conv", g.input("x", [1, 32, 4, 4]), g.tensor("kernel", g.normal(32, 32, 3, 3, scale=0.03)))
    g.output(g.op("Softmax", image, out="y_softmax"), [1, 32, 2, 2])
    ir_version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    if ir_version == 3:
        for tensor in g.tensors:
            g.input(tensor.name, list(tensor.dims))
    model = g.model(opset)
    model.ir_version = ir_version
    return model, [{"x": g.normal(1, 32, 4, 4), "ids": np.arange(ROWS) * 11}]


for opset in range(7, 22):
    register(f"opset_{opset}", functools.partial(at_opset, opset=opset))


# Float16's range


def scaled_weight(g, factor):
    x = g.input("x", ["n", 128])
    g.op("MatMul", x, g.tensor("w", g.matrix(128, 96) * np.float32(factor)), out="y")
    g.op("Gather", g.tensor("table", g.normal(100, 96, scale=factor)), g.input("ids", ["n"], I64), out="rows")
    g.output("y", ["n", 96])
    g.output("rows", ["n", 96])
    return g.model(), [{"x": g.normal(ROWS, 128), "ids": np.arange(ROWS)}]


register("weights_above_float16", functools.partial(scaled_weight, factor=1e7), shrinks=False)
register("weights_below_float16", functools.partial(scaled_weight, factor=1e-9), shrinks=False)


@case
def positions_and_sizes(g):
    """Rotary angles of late positions, and a length worked out in floats."""
    x, position = g.input("x", ["n", 128]), g.op("Cast", g.input("position", ["n", 1], I64), to=F32)
    angle = g.op("Mul", position, g.tensor("frequency", 1e4 ** -np.linspace(0, 1, 96), np.float32))
    g.output(g.op("Mul", g.linear(x, "w", 128, 96), g.op("Cos", angle), out="y"), ["n", 96])
    length = g.op("Mul", g.op("Cast", g.op("Size", x), to=F32), g.constant(100.03125))
    g.output(g.op("Cast", g.op("Floor", length), to=I64, out="exact_length"), [], I64)
    return g.model(), [{"x": g.normal(ROWS, 128), "position": 30001 + np.arange(ROWS).reshape(-1, 1)}]


@case
def float_sequence(g):
    x = g.input("x", ["n", 128])
    items = g.op("SequenceInsert", g.op("SequenceEmpty"), g.linear(x, "w", 128, 128))
    items = g.op("SequenceInsert", items, x)
    g.output(g.linear(g.op("ConcatFromSequence", items, axis=1), "v", 256, 64, out="y"), ["n", 64])
    return g.model(), g.x_feed(128)


# Norms with outlier gains, whose results several readers share


def norm_with_readers(g, form, leaks):
    """With `leaks`, the norm's result and its gain have further readers, which rescaling must not disturb."""
    x, gain = g.input("x", ["n", 128]), 1 + g.normal(128, scale=0.1)
    gain[[3, 90]] = 4
    gain[7] = 0
    gain, shift = g.tensor("gain", gain), g.tensor("shift", g.normal(128, scale=0.3))
    if form == "fused":
        h = g.op("LayerNormalization", x, gain, shift, epsilon=1e-12)
    else:
        centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1])) if form == "decomposed" else x
        variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2.0)), axes=[-1])
        h = g.op("Mul", g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-12)))), gain)
        h = g.op("Add", h, shift) if form == "decomposed" else h
    g.output(g.linear(h, "w_q", 128, 128, out="q"), ["n", 128])
    g.output(g.op("Gemm", h, g.weight("w_k", 128, 128), transB=1, out="k"), ["n", 128])
    if leaks:
        g.output(h, ["n", 128])
        g.output(g.op("Add", h, "q", out="residual"), ["n", 128])
        g.output(g.op("Mul", x, gain, out="gained"), ["n", 128])
        g.output(g.op("MatMul", x, "w_q", out="same_weight"), ["n", 128])
    return g.model(), [*g.x_feed(128), {"x": np.zeros((1, 128), np.float32)}]


for form in ("fused", "decomposed", "rms"):
    register(f"norm_{form}", functools.partial(norm_with_readers, form=form, leaks=False))
    register(f"norm_{form}_shared", functools.partial(norm_with_readers, form=form, leaks=True))
