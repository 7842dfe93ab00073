"""The steps from which random_graphs.py builds a graph: one row for each use of an operator.

A step takes a scope and a float32 value of SHAPE, and returns another such value of moderate size.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

F32, I32, I64, BOOL = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
SHAPE = [1, 32, 4, 64]
OPSETS = range(7, 22)


@dataclass(frozen=True)
class Step:
    op_type: str
    build: Callable
    since: int
    until: int
    smooth: bool  # A small change of its input gives a small change of its result.


STEPS = []
WEIGHTED_STEPS = []


def opsets_of(op_type):
    def defined(opset):
        try:
            return not onnx.defs.get_schema(op_type, opset).deprecated
        except onnx.defs.SchemaError:
            return False

    return [opset for opset in OPSETS if defined(opset)]


def add(op_types, build, since=7, smooth=True, table=STEPS):
    """Adds build(op_type, scope, x) for each operator. `since` serves operators that need newer helpers."""
    for op_type in op_types.split():
        opsets = opsets_of(op_type)
        table.append(Step(op_type, functools.partial(build, op_type), max(since, opsets[0]), opsets[-1], smooth))


rough = functools.partial(add, smooth=False)
weighted = functools.partial(add, table=WEIGHTED_STEPS)


def plain(**parameters):
    return lambda op, g, x: g.op(op, x, **parameters)


def fitted(**parameters):
    return lambda op, g, x: g.fit(g.op(op, x, **parameters), x)


# Element by element

add("Abs Neg Relu LeakyRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Tanh Softplus Softsign Mish Gelu", plain())
add("Erf Sin Cos Atan Asinh Identity Dropout Softmax LogSoftmax Trilu", plain())
add("Exp Tan Sinh Cosh", lambda op, g, x: g.op(op, g.unit(x)))
add("Asin Acos Atanh", lambda op, g, x: g.op(op, g.op("Mul", g.unit(x), g.constant(0.8))))
add("Log Sqrt Reciprocal Acosh", lambda op, g, x: g.op(op, g.positive(x)))
add("Clip", plain(min=-1.0, max=1.5))
add("Shrink", plain(lambd=0.5, bias=0.5))
add("Add Sub Sum Mean", lambda op, g, x: g.op(op, x, g.op("Sin", g.earlier())))
add("Max Min", lambda op, g, x: g.op(op, x, g.earlier()))
add("Mul", lambda op, g, x: g.op(op, x, g.unit(g.earlier())))
add("Div", lambda op, g, x: g.op(op, x, g.positive(g.earlier())))
add("Pow", lambda op, g, x: g.op(op, g.positive(x), g.constant(1.5)))
add("PRelu", lambda op, g, x: g.op(op, x, g.gain(64)))
add("Cast", lambda op, g, x: g.op(op, g.op(op, x, to=g.pick([F32, TensorProto.FLOAT16, TensorProto.DOUBLE])), to=F32))
add("CastLike", lambda op, g, x: g.op("Add", x, g.op(op, g.constant(1, np.int64), x)))
rough("Ceil Floor Round Sign Hardmax ThresholdedRelu", plain())
rough("Mod", lambda op, g, x: g.op(op, x, g.constant(0.7), fmod=1))

# Booleans and integers

rough("Greater Less GreaterOrEqual LessOrEqual", lambda op, g, x: g.floats(g.op(op, x, g.earlier())))
rough("Equal", lambda op, g, x: g.floats(g.op(op, g.integers(x), g.integers(g.earlier()))))
rough("And Or Xor", lambda op, g, x: g.floats(g.op(op, g.booleans(x), g.booleans(g.earlier()))))
rough("Not", lambda op, g, x: g.floats(g.op(op, g.booleans(x))))
rough("IsNaN IsInf", lambda op, g, x: g.op("Add", x, g.floats(g.op(op, x))))
rough("Where", lambda op, g, x: g.op(op, g.booleans(x), g.earlier(), g.constant(-1.0)))
rough("BitwiseAnd BitwiseOr BitwiseXor", lambda op, g, x: g.floats(g.op(op, g.integers(x), g.constant(5, np.int32))))
rough("BitwiseNot", lambda op, g, x: g.floats(g.op(op, g.integers(x))))
rough("BitShift", lambda op, g, x: g.floats(g.op(op, g.codes(x), g.constant(6, np.uint8), direction="RIGHT")))
rough("ArgMax ArgMin", lambda op, g, x: g.op("Add", x, g.floats(g.op(op, x, axis=2))))
rough("NonZero", lambda op, g, x: g.fit(g.floats(g.op(op, g.op("Relu", x))), x))
rough("Unique", fitted())
rough("TopK", lambda op, g, x: g.fit(g.op(op, x, outputs=2, **({"K": [8]} if g.opset > 9 else {"k": 8}))[0], x))
rough("OneHot", lambda op, g, x: g.fit(g.op(op, g.op("ArgMax", x, axis=2), depth=4, values=[0.0, 1.0]), x))

# Reductions, norms and pools

add("ReduceMean ReduceMax ReduceMin ReduceL2", lambda op, g, x: g.op("Add", x, g.op(op, x, axes=[2])))
add(
    "ReduceSum ReduceProd ReduceL1 ReduceSumSquare ReduceLogSumExp",
    lambda op, g, x: g.op("Add", x, g.op(op, g.unit(x), axes=[2])),
)
add("ReduceLogSum", lambda op, g, x: g.op("Add", x, g.op(op, g.positive(x), axes=[2])))
add("GlobalAveragePool GlobalMaxPool", lambda op, g, x: g.op("Sub", x, g.op(op, x)))
add("GlobalLpPool", lambda op, g, x: g.op("Div", x, g.op("Sqrt", g.op(op, g.positive(x)))))
add("AveragePool MaxPool LpPool", plain(kernel_shape=[1, 3], pads=[0, 1, 0, 1]))
add("CumSum", plain(axis=2))
add("LRN", plain(size=3))
add("LpNormalization", lambda op, g, x: g.op(op, g.varied(x), axis=1))
add("MeanVarianceNormalization", lambda op, g, x: g.op(op, g.varied(x), axes=[0, 2, 3]))
add("InstanceNormalization", lambda op, g, x: g.op(op, g.varied(x), g.gain(32), g.gain(32)))
add("BatchNormalization", lambda op, g, x: g.op(op, x, *(g.gain(32) for _ in range(4))))
add("LayerNormalization", lambda op, g, x: g.op(op, g.varied(x), g.gain(64), g.gain(64), outputs=g.pick([2, 3]))[0])
add("GroupNormalization", lambda op, g, x: g.op(op, g.varied(x), g.gain(32), g.gain(32), num_groups=4), since=21)

# Shapes and indexing

add("Flatten", fitted(axis=2))
add("Transpose", fitted(perm=[0, 3, 1, 2]))
add("Squeeze Unsqueeze", fitted(axes=[0]))
add("SpaceToDepth DepthToSpace", fitted(blocksize=2))
add("Slice", fitted(starts=[3], ends=[40], axes=[3]))
add("Pad", fitted(pads=[0, 0, 0, 1, 0, 0, 0, 2]))
add("Tile", fitted(repeats=[1, 1, 2, 1]))
add("Expand", fitted(shape=[2, 1, 1, 1]))
add("Resize Upsample", fitted(scales=[1.0, 1.0, 1.0, 2.0], mode="linear"), since=9)
add("Resize", fitted(sizes=[1, 32, 8, 64]), since=13)
add("CenterCropPad", fitted(shape=[2, 70], axes=[2, 3]))
add("Compress", fitted(condition=[True, False, True, True], axis=2))
add("Gather", fitted(indices=[3, 1, 0], axis=2))
add("GatherND", fitted(indices=[[0, 5], [0, 31]]))
add("GatherElements", fitted(indices=np.full([1, 32, 1, 64], 2), axis=2))
add("Scatter ScatterElements", plain(indices=[[[[3]]]], updates=[[[[2.0]]]], axis=3))
add("ScatterND", lambda op, g, x: g.op(op, x, g.constant([[0, 7]], np.int64), g.weight(1, 4, 64)))
add("Split", lambda op, g, x: g.op("Concat", *g.op(op, x, split=[24, 40], axis=3, outputs=2)[::-1], axis=3))
add("Reshape", lambda op, g, x: g.op(op, g.op("Flatten", x), g.op("Shape", x)))
add("ReverseSequence", plain(sequence_lens=[20], batch_axis=0, time_axis=1))
add("Size", lambda op, g, x: g.op("Mul", x, g.op("Div", g.floats(g.op(op, x)), g.constant(8000.0))))
add("EyeLike", lambda op, g, x: g.op("MatMul", x, g.op(op, g.weight(64, 64), k=1)))
add("Range", lambda op, g, x: g.op("Add", x, g.op(op, start=-1.0, limit=1.0, delta=1 / 32)))
add("ConstantOfShape", lambda op, g, x: g.op("Add", x, g.op(op, g.op("Shape", x))))
add(
    "ConstantOfShape",
    lambda op, g, x: g.op("Mul", x, g.op(op, input=[64], value=numpy_helper.from_array(np.float32([0.7])))),
)
add("Constant", lambda op, g, x: g.op("Add", x, g.op(op, value_floats=np.linspace(0, 1, 64).tolist())), since=12)

# Signals, images and losses

add("HannWindow HammingWindow BlackmanWindow", lambda op, g, x: g.op("Mul", x, g.op(op, size=64)))
add("DFT", lambda op, g, x: g.fit(g.op(op, g.reshape(x, [2048, 4, 1]), axis=1), x))
add("STFT", lambda op, g, x: g.fit(g.op(op, g.reshape(x, [1, -1, 1]), frame_step=4, frame_length=4), x))
add("Det", lambda op, g, x: g.fit(g.op(op, g.reshape(g.unit(x), [-1, 2, 2])), x))
add("Col2Im", lambda op, g, x: g.fit(g.op(op, g.reshape(x, [1, 128, 64]), image_shape=[9, 9], block_shape=[2, 2]), x))
add("GridSample", fitted(grid=np.linspace(-1, 1, 512, dtype=np.float32).reshape(1, 4, 64, 2)))
add("AffineGrid", lambda op, g, x: g.fit(g.op(op, g.reshape(g.head(x, 6), [1, 2, 3]), size=[1, 1, 4, 4]), x))
add("RoiAlign", fitted(rois=[[0.0, 0.0, 30.0, 3.0]], batch_indices=[0], output_width=4, sampling_ratio=2))
add("MaxRoiPool", fitted(rois=[[0.0, 0.0, 0.0, 30.0, 3.0]], pooled_shape=[2, 2]))
add("SoftmaxCrossEntropyLoss", fitted(labels=np.full([1, 4, 64], 3), reduction="none"))
add("NegativeLogLikelihoodLoss", fitted(target=np.full([1, 4, 64], 3), reduction="none"))


def mel_matrix(op, g, x):
    edges = {"lower_edge_hertz": 0.0, "upper_edge_hertz": 7000.0}
    return g.fit(g.op("MatMul", x, g.op(op, num_mel_bins=16, dft_length=126, sample_rate=16000, **edges)), x)


def unpool(op, g, x):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    return g.op(op, *g.op("MaxPool", x, outputs=2, **window), **window)


def suppress(op, g, x):
    boxes, scores = g.reshape(g.head(x, 64), [1, 16, 4]), g.reshape(g.head(x, 16), [1, 1, 16])
    return g.fit(g.floats(g.op(op, boxes, scores, max_output_boxes_per_class=[4], iou_threshold=[0.5])), x)


def through_strings(op, g, x):
    words = g.op("Cast", g.head(g.integers(x), 8), to=TensorProto.STRING)
    if op == "TfIdfVectorizer":
        grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
        return g.fit(g.op(op, words, mode="TF", ngram_indexes=[0, 1], pool_strings=["0", "1"], **grams), x)
    if op == "StringConcat":
        return g.fit(g.floats(g.op(op, words, g.op("Constant", value_string="0"))), x)
    result = g.op(op, words, pattern="-.*") if op == "RegexFullMatch" else g.op(op, words, outputs=2)[1]
    return g.fit(g.floats(result), x)


add("MelWeightMatrix", mel_matrix)
rough("MaxUnpool", unpool)
rough("NonMaxSuppression", suppress)
rough("TfIdfVectorizer StringConcat StringSplit RegexFullMatch", through_strings)

# Random numbers

rough("RandomNormal RandomUniform", lambda op, g, x: g.op("Add", x, g.op(op, shape=[64], seed=1.0)))
rough("RandomNormalLike RandomUniformLike", lambda op, g, x: g.op("Add", x, g.op(op, x, seed=1.0)))
rough("Bernoulli", lambda op, g, x: g.op(op, g.op("Sigmoid", x), seed=1.0))
rough("Multinomial", lambda op, g, x: g.fit(g.floats(g.op(op, g.reshape(x, [-1, 4]), seed=1.0)), x))

# Parts that are quantized already


def integer_product(op, g, x):
    shape = [64, 64] if "MatMul" in op else [32, 32, 1, 1]
    codes = g.constant(g.rng.randint(100, 156, shape), np.uint8)
    scale, zero = g.constant(0.02), g.constant(128, np.uint8)
    if op.startswith("QLinear"):
        result = g.op(op, g.codes(x), scale, zero, codes, g.constant(0.01), zero, scale, zero)
        return g.op("DequantizeLinear", result, scale, zero)
    return g.op("Mul", g.floats(g.op(op, g.codes(x), codes, zero, zero)), g.constant(2e-4))


rough("MatMulInteger ConvInteger QLinearMatMul QLinearConv", integer_product)
rough("DynamicQuantizeLinear", lambda op, g, x: g.op("DequantizeLinear", *g.op(op, x, outputs=3)))

# Sequences, optionals, control flow and functions


def edit_sequence(op, g, x):
    items = g.op("SequenceInsert", g.op("SequenceConstruct", g.earlier(), x), g.weight(*SHAPE))
    last = g.op("Sub", g.op("SequenceLength", items), g.constant(2, np.int64))
    return g.op("SequenceAt", g.op("SequenceErase", items), last)


def map_sequence(op, g, x):
    """The body is simple because onnxruntime wrongly expands some operators inside this one."""
    body = g.child()
    body.returns(body.op("MatMul", body.takes(F32, SHAPE), body.weight(64, 64)), F32, SHAPE)
    return g.op("ConcatFromSequence", g.op(op, g.op("SequenceConstruct", x), body=body.graph()), axis=0)


def optional(op, g, x):
    wrapped = g.op(op, x)
    return g.op("Mul", g.op("OptionalGetElement", wrapped), g.floats(g.op("OptionalHasElement", wrapped)))


def branch(op, g, x):
    bodies = {}
    for name in ("then_branch", "else_branch"):
        body = g.child()
        body.returns(body.steps(x), F32, SHAPE)
        bodies[name] = body.graph()
    return g.op(op, g.flag(), **bodies)


def loop(op, g, x):
    body = g.child()
    body.takes(I64, [])
    body.returns(body.op("Not", body.op("Not", body.takes(BOOL, []))), BOOL, [])
    state = body.steps(body.takes(F32, SHAPE))
    body.returns(state, F32, SHAPE)
    body.returns(body.op("Neg", state), F32, SHAPE)
    last, history = g.op(op, g.constant(2, np.int64), g.constant(True, bool), x, body=body.graph(), outputs=2)
    return g.reshape(last, SHAPE) if g.pick([True, False]) else g.fit(history, x)


def scan(op, g, x):
    body = g.child()
    state, item = body.takes(F32, SHAPE), body.takes(F32, SHAPE)
    body.returns(body.op("Add", state, body.steps(item)), F32, SHAPE)
    return g.op(op, g.earlier(), g.reshape(x, [1, *SHAPE]), body=body.graph(), num_scan_inputs=1)


add("SequenceAt", edit_sequence)
add("SequenceMap", map_sequence)
add("SplitToSequence", lambda op, g, x: g.op("ConcatFromSequence", g.op(op, x, axis=2), axis=2))
add("SequenceEmpty", lambda op, g, x: g.op("ConcatFromSequence", g.op("SequenceInsert", g.op(op), x), axis=1))
add("Optional", optional)
weighted("If", branch)
weighted("Loop", loop, since=11)
weighted("Scan", scan, since=9)
WEIGHTED_STEPS.append(Step("function", lambda g, x: g.call(x), 15, OPSETS[-1], True))

# Readers of weights


def gemm(op, g, x):
    rows, flip = g.reshape(x, [128, 64]), g.pick([0, 1])
    operands = [g.op("Transpose", rows) if flip else rows, g.weight(64, 64)]
    if g.opset < 11 or g.pick([True, False]):
        operands.append(g.gain(*g.pick([[64], [1, 64], [128, 1], []])))
    factors = {"alpha": g.pick([1.0, -0.5]), "beta": g.pick([1.0, 0.25])}
    return g.reshape(g.op(op, *operands, transA=flip, transB=g.pick([0, 1]), **factors), SHAPE)


def convolve(op, g, x):
    group, bias = g.pick([1, 2, 32]), g.pick([0, 1])
    kernel = g.weight(32, 32 // group, 3, 3, fan_in=9 * 32 // group)
    return g.op(op, x, kernel, *[g.gain(32) for _ in range(bias)], group=group, pads=[1, 1, 1, 1])


def recur(op, g, x):
    gates, directions = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], g.pick([1, 2])
    weights = [g.weight(directions, gates * 64, 64, fan_in=fan_in) for fan_in in (64, 256)]
    direction = "bidirectional" if directions == 2 else g.pick(["forward", "reverse"])
    return g.fit(g.op(op, g.reshape(x, [4, 32, 64]), *weights, hidden_size=64, direction=direction), x)


def embed(op, g, x):
    axis = g.pick([0, 0, 1])
    return g.op("Add", x, g.reshape(g.op(op, g.weight(64, 64, fan_in=2), g.ids(), axis=axis), [4, 64]))


def ragged(op, g, x):
    width = g.pick([17, 33, 100, 129])
    return g.op(op, g.op(op, x, g.weight(64, width)), g.weight(width, 64, fan_in=width))


weighted("MatMul MatMul MatMul", lambda op, g, x: g.op(op, x, g.weight(64, 64)))
weighted("MatMul", lambda op, g, x: g.op(op, x, g.weight(*g.pick([[1], [32], [1, 1]]), 64, 64)))
weighted("MatMul", lambda op, g, x: g.reshape(g.op(op, g.weight(64, 64), g.reshape(x, [2, 64, 64])), SHAPE))
weighted("MatMul", ragged)
weighted("Gemm Gemm", gemm)
weighted("Conv ConvTranspose", convolve)
weighted("RNN GRU LSTM", recur)
weighted("Gather", embed)
weighted("Einsum", lambda op, g, x: g.op(op, x, g.weight(64, 64), equation="abci,ji->abcj"))
weighted("Add Sub", lambda op, g, x: g.op(op, x, g.weight(*SHAPE, fan_in=2)))
