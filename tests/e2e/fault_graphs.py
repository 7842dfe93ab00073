"""Valid graphs of which a quantizer easily writes a wrong or unloadable variant. Each is one sample of a kind of fault.

``FAULTS[name]()`` returns ``(model, feeds)`` as in cases.py, whose tolerances apply unless ``LARGEST_ERROR`` gives an
absolute one. Integer outputs must be equal, and finite outputs stay finite. A docstring tells what the plain
conversion would do.
"""

import numpy as np
from cases import CASES, I64, case
from onnx import TensorProto

MS = "com.microsoft"
FAULTS = {}
LARGEST_ERROR = {"box_anchors": 0.25, "spectrum_of_pcm": 1.0, "spectrum_quiet_bands": 1.0}  # Pixels and decibels.
ON_WEBGPU = ["norm_in_steps_14", "two_lookups", "odd_zero_points", "padded_block", "attention_with_cache"]


def fault(build):
    case(build)
    FAULTS[build.__name__] = CASES.pop(build.__name__)
    return FAULTS[build.__name__]


# Constants that were never learned, or whose rounding a later operator magnifies.


@fault
def box_anchors(g):
    """A detector's grid is rounded to 8 bits, which moves boxes by up to 9 pixels and saves 50 kB."""
    grids = [(np.mgrid[: 640 // s, : 640 // s].reshape(2, -1) + 0.5, np.full((640 // s) ** 2, s)) for s in (8, 16, 32)]
    anchors = g.tensor("anchors", np.concatenate([points for points, _ in grids], 1)[None], np.float32)
    strides = g.tensor("strides", np.concatenate([stride for _, stride in grids])[None], np.float32)
    g.output(g.op("Mul", g.op("Add", anchors, g.input("offsets", [1, 2, 8400])), strides, out="boxes"), [1, 2, 8400])
    g.output(g.op("Mul", g.linear(g.input("x", [1, 1024]), "w", 1024, 1024), g.constant(0.1), out="y"), [1, 1024])
    return g.model(), [{"offsets": g.normal(1, 2, 8400), "x": g.normal(1, 1024)}]


@fault
def gathered_divisor(g):
    """Rows of a table are divided by. Some round to zero, and up to half of the outputs are not finite."""
    table = g.tensor("table", np.exp(g.rng.uniform(np.log(1e-3), 0, (64, 64))), np.float32)
    g.output(g.op("Div", g.input("x", [64, 64]), g.op("Gather", table, g.input("ids", [64], I64)), out="y"), [64, 64])
    return g.model(), [{"ids": np.arange(64), "x": np.ones((64, 64), np.float32)}]


@fault
def rare_mask(g):
    """Four mask values in a bias of 64,000 escape the sample of values, and set the scale."""
    bias = g.normal(16, 4, 1000)
    bias[2, :, 999] = -1e9
    g.output(g.op("Softmax", g.op("Add", g.input("x", [16, 4, 1000]), g.tensor("bias", bias)), out="y"), [16, 4, 1000])
    return g.model(), [{"x": np.zeros((16, 4, 1000), np.float32)}]


def log_spectrum(g, gain: float):
    """A Fourier transform by two Convs, then the power of 32 bands in decibels, fed a loud tone over quiet noise."""
    turns = 2 * np.pi * np.outer(np.arange(129), np.arange(256)) / 256
    x, squares = g.input("x", [1, 1, "samples"]), []
    for name, wave in (("cos", np.cos), ("sin", np.sin)):
        basis = g.tensor(name, (wave(turns) * np.hanning(256))[:, None, :], np.float32)
        part = g.op("Transpose", g.op("Conv", x, basis, strides=[128]), perm=[0, 2, 1])
        squares.append(g.op("Pow", part, g.constant(2)))
    bands = np.maximum(0, 1 - abs(np.arange(129)[:, None] - np.linspace(2, 126, 32)) / 4)
    power = g.op("Max", g.op("MatMul", g.op("Add", *squares), g.tensor("bands", bands, np.float32)), g.constant(1e-10))
    g.output(g.op("Mul", g.op("Log", power), g.constant(10 / np.log(10)), out="y"), [1, "frames", 32])
    sound = 0.3 * np.sin(0.2 * np.arange(4096)) + g.normal(4096, scale=1e-3)
    return g.model(), [{"x": (gain * sound).astype(np.float32)[None, None]}]


@fault
def spectrum_quiet_bands(g):
    """An audio front end. Rounding drowns the quiet bands by tens of decibels."""
    return log_spectrum(g, 1)


@fault
def spectrum_of_pcm(g):
    """The same with samples in the range of int16, as wake-word models take them. Float16 gives NaN."""
    return log_spectrum(g, 32768)


@fault
def nearest_centre(g):
    """k-means as |x|^2 - 2 x.c + |c|^2, on features of unlike size. The terms cancel, and labels change."""
    centres = np.geomspace(0.01, 1000, 32).astype(np.float32) * (1 + g.normal(40, 32, scale=0.2))
    x = g.input("x", ["n", 32])
    cross = g.op("Gemm", x, g.tensor("centres", centres), alpha=-2.0, transB=1)
    squared = g.op(
        "Add", g.tensor("norms", (centres**2).sum(1)), g.op("Add", g.op("ReduceSumSquare", x, axes=[1]), cross)
    )
    g.output(g.op("ArgMin", squared, axis=1, keepdims=0, out="label"), ["n"], I64)
    g.output(g.op("Sqrt", squared, out="distance"), ["n", 40])
    return g.model(), [{"x": centres * (1 + g.normal(40, 32, scale=0.03))}]


# Ranges.


@fault
def raw_features(g):
    """One feature of a table is 10,000 times the rest, and its weights as much smaller. q8 has an error of 1."""
    units = np.array([10_000] + [1] * 63, np.float32)
    g.output(
        g.op("MatMul", g.input("x", ["n", 64]), g.tensor("w", g.matrix(64, 32) / units[:, None]), out="y"), ["n", 32]
    )
    return g.model(), [{"x": g.normal(8, 64) * units}]


@fault
def deep_product(g):
    """So many products of one sign overflow MatMulInteger's 32-bit sum."""
    w = g.tensor("w", g.rng.uniform(0.9, 1, (300_000, 2)) / 300_000, np.float32)
    g.output(g.op("MatMul", g.input("x", [1, 300_000]), w, out="y"), [1, 2])
    return g.model(), [{"x": g.rng.uniform(0.9, 1, (1, 300_000)).astype(np.float32)}]


@fault
def product_before_matmul(g):
    """ReduceProd stays in float32, but its result, about 500,000, is then cast to float16."""
    h = g.op("ReduceProd", g.input("x", [1, 32, 12]), axes=[2], keepdims=0)
    g.output(g.linear(h, "w", 32, 32, out="y"), [1, 32])
    return g.model(), [{"x": g.rng.uniform(2, 4, (1, 32, 12)).astype(np.float32)}]


@fault
def running_sum(g):
    """A Scan's state is carried in float32 but added to in float16, so the sum stalls."""
    body = g.child("body")
    total = body.op("Add", body.input("sum", [32]), body.input("row", [32]))
    body.output(total, [32])
    rows = g.linear(g.input("x", ["t", 32]), "w", 32, 32)
    g.output(g.op("Scan", g.input("start", [32]), rows, body=body.proto(), num_scan_inputs=1, out="y"), [32])
    return g.model(), [{"x": g.normal(4096, 32, scale=0.1) + 1, "start": np.zeros(32, np.float32)}]


# Types, and what ONNX Runtime's own optimiser makes of our Casts.


def norm_in_steps(g, opset: int):
    h = g.linear(g.input("x", [1, 2, 64]), "w1", 64, 64)
    centred = g.op("Sub", h, g.op("ReduceMean", h, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), axes=[-1])
    h = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5))))
    h = g.op(
        "Add", g.op("Mul", h, g.tensor("gain", 1 + g.normal(64, scale=0.2))), g.tensor("bias", g.normal(64, scale=0.1))
    )
    g.output(g.linear(h, "w2", 64, 64, out="y"), [1, 2, 64])
    return g.model(opset), [{"x": g.normal(1, 2, 64)}]


@fault
def norm_in_steps_17(g):
    """The runtime fuses the norm and swallows the Cast before it. The float16 variants then load nowhere."""
    return norm_in_steps(g, 17)


@fault
def batch_first_linear(g):
    """What batch_first=True exports. onnxruntime 1.23 to 1.32 dies of SIGSEGV while it optimises the fp16 variant."""
    h = g.op("Transpose", g.input("x", ["t", "n", 128]), perm=[1, 0, 2])
    g.output(g.linear(h, "w", 128, 64, out="y"), ["n", "t", 64])
    return g.model(), [{"x": g.normal(4, 2, 128)}]


@fault
def state_without_past(g):
    """Without its optional input, an output takes the query's type. The float16 variants do not load."""
    q = g.linear(g.input("x", [1, 4, 32]), "w1", 32, 32)
    g.op("LinearAttention", q, q, q, q_num_heads=4, kv_num_heads=4, update_rule="linear", out=["a", "state"], domain=MS)
    g.output(g.linear("a", "w2", 32, 32, out="y"), [1, 4, 32])
    g.output("state", [1, 4, 8, 8])
    return g.model(domains=(MS,)), [{"x": g.normal(1, 4, 32)}]


@fault
def fused_conv_with_sum(g):
    """In float16, onnxruntime 1.20.1 computes this node wrongly when it has its fourth input."""
    x = g.input("x", [1, 32, 4, 4])
    w, b = g.tensor("w", g.normal(32, 32, 1, 1, scale=0.2)), g.tensor("b", g.normal(32, scale=0.1))
    g.output(g.op("FusedConv", x, w, b, x, domain=MS, activation="Relu", out="y"), [1, 32, 4, 4])
    return g.model(domains=(MS,)), [{"x": g.normal(1, 32, 4, 4)}]


# Right on the CPU, wrong on WebGPU.


@fault
def norm_in_steps_14(g):
    """Transformers.js 4 builds an invalid shader from the float16 variants. So it does from MiniLM's."""
    return norm_in_steps(g, 14)


@fault
def two_lookups(g):
    """In q4, Transformers.js 3 reads the second table's scales with the first table's indices. So it does in BERT."""
    words, places = g.tensor("words", g.normal(500, 128, scale=0.1)), g.tensor("places", g.normal(16, 128, scale=0.1))
    h = g.op("Add", g.op("Gather", words, g.input("i", [1, 7], I64)), g.op("Gather", places, g.input("j", [1, 7], I64)))
    g.output(g.op("MatMul", h, g.op("Transpose", words), out="y"), [1, 7, 500])
    return g.model(), [{"i": np.arange(7)[None] * 61 + 40, "j": np.arange(7)[None]}]


def product(g, rows: int, depth: int, channels: int):
    g.output(g.linear(g.input("x", [1, rows, depth]), "w", depth, channels, out="y"), [1, rows, channels])
    return g.model(), [{"x": g.normal(1, rows, depth)}]


@fault
def odd_zero_points(g):
    """Transformers.js 3 refuses zero points that do not total a multiple of 4 bytes, as in whisper-tiny's head."""
    return product(g, 1, 384, 1865)


@fault
def padded_block(g):
    """Transformers.js 3 multiplies the last block's padding by the next row, so the padding must decode to zero."""
    return product(g, 5, 100, 130)


@fault
def attention_with_cache(g):
    """GroupQueryAttention behind Casts of an empty float32 cache: Transformers.js 4 fails to reuse a buffer."""
    h = g.input("x", [1, "new", 128])
    lengths = g.input("last", [1], TensorProto.INT32), g.input("total", [], TensorProto.INT32)
    feed = {"x": g.normal(1, 4, 128), "last": np.array([3], np.int32), "total": np.array(4, np.int32)}
    for layer in range(2):
        past = [g.input(f"past.{layer}.{kind}", [1, 1, "past", 64]) for kind in ("key", "value")]
        present = [name.replace("past", "present") for name in past]
        feed |= {name: np.zeros((1, 1, 0, 64), np.float32) for name in past}
        packed = g.linear(h, f"w{layer}", 128, 256)
        h = g.op(
            "GroupQueryAttention",
            packed,
            "",
            "",
            *past,
            *lengths,
            num_heads=2,
            kv_num_heads=1,
            domain=MS,
            out=[f"h{layer}", *present],
        )
        for name in present:
            g.output(name, [1, 1, "all", 64])
    g.output(h, [1, "new", 128])
    g.outputs.reverse()
    return g.model(domains=(MS,)), [feed]
