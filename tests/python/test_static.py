"""`quantize --static` and `compat.quantize_static` write QDQ models that onnxruntime runs in integers."""

import inspect

import harness
import numpy as np
import onnxq
import onnxruntime
import pytest
from calibrating import calibrated, mean_error, new_graph
from harness import nodes, quantize, tensors
from onnx import helper
from onnxq import compat
from onnxruntime import quantization

CHANNELS = 16


def residual_network(opset=17):
    g = new_graph()

    def conv(x, name, inputs=CHANNELS, **attributes):
        sizes = np.geomspace(0.1, 2, CHANNELS, dtype=np.float32)[:, None, None, None]
        weight = g.tensor(name, g.normal(CHANNELS, inputs, 3, 3, scale=(9 * inputs) ** -0.5) * sizes)
        bias = g.tensor(f"{name}.bias", g.normal(CHANNELS, scale=0.1))
        return g.op("Conv", x, weight, bias, pads=[1] * 4, **attributes)

    def norm(x):
        values = [g.normal(CHANNELS), g.normal(CHANNELS), g.normal(CHANNELS), 1 + g.normal(CHANNELS) ** 2]
        return g.op("BatchNormalization", x, *(g.tensor(f"norm{index}", one) for index, one in enumerate(values)))

    stem = g.op("Relu", conv(g.input("x", ["n", 3, 16, 16]), "stem", 3))
    stem = g.op("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    inner = norm(conv(stem, "inner"))
    if opset < 11:
        inner = g.op("Clip", inner, min=0.0, max=6.0)
    else:
        inner = g.op("Clip", inner, g.tensor("low", np.float32(0)), g.tensor("high", np.float32(6)))
    joined = g.op("Relu", g.op("Add", stem, conv(inner, "depthwise", 1, group=CHANNELS)))
    pooled = g.op("Flatten", g.op("GlobalAveragePool", conv(joined, "last")))
    head = g.op("Gemm", pooled, g.weight("head", CHANNELS, 64), g.tensor("head.bias", g.normal(64)), out="y")
    g.output(head, ["n", 64])
    return g.model(opset)


def pictures(seed, count=8):
    rng = np.random.default_rng(seed)
    return [{"x": rng.standard_normal((2, 3, 16, 16), np.float32)} for _ in range(count)]


class Reader(compat.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def operators_run(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return [node.op_type for node in nodes(options.optimized_model_filepath)]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return calibrated(residual_network(), pictures(0), tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize("mode", ["q8", "uint8"])
@pytest.mark.parametrize("ranges", ["mse", "percentile", "minmax"])
def test_the_runtime_fuses_every_convolution(network, tmp_path, ranges, mode):
    source, stats = network
    path = quantize(source, tmp_path, "--calibration", stats, "--static", ranges, modes=[mode])[mode]
    harness.check(path)
    assert mean_error(path, source, pictures(1)) < 0.02
    operators = operators_run(path)
    assert (operators.count("QLinearConv"), operators.count("QLinearAdd")) == (4, 1)
    assert not {"Conv", "FusedConv", "BatchNormalization", "Relu", "Clip"} & set(operators)
    assert operators.count("QuantizeLinear") == 1


def test_ranges_differ_in_what_they_do_with_an_outlier(tmp_path):
    feeds = pictures(0, 100)
    feeds[0]["x"][0, 0, 0, 0] = 40
    source, stats = calibrated(residual_network(), feeds, tmp_path)
    reach = {}
    for ranges in ("minmax", "mse", "percentile"):
        path = quantize(source, tmp_path, "--calibration", stats, "--static", ranges, modes=["q8"])["q8"]
        _, scale, zero = next(node for node in nodes(path, "QuantizeLinear") if node.input[0] == "x").input
        reach[ranges] = tensors(path)[scale] * (255 - int(tensors(path)[zero]))
    assert reach["minmax"] == pytest.approx(40, rel=0.01)
    assert reach["percentile"] < 5 < reach["mse"] < 39


@pytest.mark.parametrize("groups", [1, 2])
def test_a_bias_makes_up_for_the_mean_error_of_its_filter(tmp_path, groups):
    g = new_graph()
    weight = g.normal(16, 32 // groups, 3, 3)
    weight[:, 0, 0, 0] = 40  # a coarse grid for the rest
    g.output(g.op("Conv", g.input("x", [1, 32, 32, 32]), g.tensor("w", weight), group=groups, out="y"), [1, 16, 30, 30])
    feeds = [{"x": g.normal(1, 32, 32, 32) + g.rng.rand(32, 1, 1).astype(np.float32) * 4}]
    source, stats = calibrated(g.model(), feeds, tmp_path)
    path = quantize(source, tmp_path, "--calibration", stats, "--static", "minmax", modes=["q8"])["q8"]
    error = harness.infer(path, feeds)[0]["y"] - harness.infer(source, feeds)[0]["y"]
    assert np.abs(error.mean(axis=(0, 2, 3))).max() < 0.2 * error.std(axis=(0, 2, 3)).mean()


def static(model, feeds, folder, *flags):
    folder.mkdir(exist_ok=True)
    source, stats = calibrated(model, feeds, folder)
    return source, quantize(source, folder, "--calibration", stats, "--static", "minmax", *flags, modes=["q8"])["q8"]


def one_conv(weight, opset=17, **attributes):
    g = new_graph()
    x = g.input("x", [1, weight.shape[1], "h", "w"])
    g.output(g.op("Conv", x, g.tensor("weight", weight), out="y", **attributes), [1, len(weight), "rows", "columns"])
    return g.model(opset)


def filters_in(path):
    """The codes and the scales of the only Conv."""
    stored = tensors(path)
    ((codes, scales),) = [
        (stored[name], stored[node.input[index + 1]])
        for node in nodes(path)
        for index, name in enumerate(node.input)
        if name in stored and stored[name].ndim == 4
    ]
    return codes.astype(np.int32), scales.reshape(-1, 1, 1, 1)


@pytest.mark.parametrize("kernel", [(3, 3), (1, 5), (5, 2)])
def test_the_rounding_errors_of_neighbouring_taps_cancel(tmp_path, kernel):
    g = new_graph()
    # Several of the writer's pieces, which end within a filter.
    weight = g.normal(601, 499, *kernel)
    _, path = static(one_conv(weight), [{"x": g.normal(1, 499, 6, 6)}], tmp_path)
    codes, scales = filters_in(path)
    exact = weight / scales
    on_flat_ground = [(rounded - exact).sum(axis=(2, 3)).std() for rounded in (codes, np.rint(exact))]
    assert on_flat_ground[0] < 0.55 * on_flat_ground[1]
    assert np.abs(codes - exact).max() < 4


@pytest.mark.parametrize("opset", [9, 12, 17])
@pytest.mark.parametrize("inputs", [3, 16])
@pytest.mark.parametrize("reduce_range", [False, True])
def test_signed_filters_cannot_saturate(tmp_path, inputs, opset, reduce_range):
    """Reads the codes, since a processor with VNNI would hide it. Here every pair is at the limit."""
    g = new_graph()
    first = g.rng.rand(64, (9 * inputs + 1) // 2).astype(np.float32)
    steps = np.stack([first, 1 - first], axis=2).reshape(64, -1)[:, : 9 * inputs] * np.sign(g.normal(64, 1))
    weight = steps.reshape(64, 3, 3, inputs).transpose(0, 3, 1, 2).copy()
    flags = ["--reduce_range"] if reduce_range else []
    _, path = static(one_conv(weight, opset), [{"x": g.normal(1, inputs, 8, 8)}], tmp_path, *flags)
    codes = filters_in(path)[0].transpose(0, 2, 3, 1).reshape(64, -1)
    assert (64 if reduce_range else 126) <= np.abs(codes[:, :-1:2] + codes[:, 1::2]).max() <= 128


def test_a_filter_that_is_not_finite_is_refused(tmp_path):
    weight = new_graph().normal(4, 3, 3, 3)
    weight[1, 1, 1, 1] = np.nan
    with pytest.raises(onnxq.Error, match="not finite"):
        compat.quantize_static(one_conv(weight), tmp_path / "out.onnx", Reader(pictures_of_one()))


def pictures_of_one(seed=0):
    return [{"x": feed["x"][:1]} for feed in pictures(seed)]


def uneven_network(groups=1, other_reader=None):
    """One channel of the first Conv is far larger than the rest, and says nothing."""
    g = new_graph()
    bias = np.float32([60] + [0] * 15)
    first = g.op("Conv", g.input("x", [1, 3, 16, 16]), g.tensor("a", g.normal(16, 3, 1, 1)), g.tensor("bias", bias))
    inner = g.op("MaxPool", g.op("Relu", first), kernel_shape=[2, 2], strides=[2, 2], out="inner")
    second = g.normal(16, 16 // groups, 1, 1)
    second[: 16 // groups, 0] = 0
    g.output(g.op("Conv", inner, g.tensor("b", second), group=groups, out="y"), [1, 16, 8, 8])
    if other_reader:
        g.output(inner if other_reader == "output" else g.op("Neg", inner), [1, 16, 8, 8])
    return g.model()


@pytest.mark.parametrize("groups", [1, 4, 16])
def test_small_channels_are_stretched_over_the_grid(tmp_path, groups):
    errors = {}
    for other_reader in (None, "output", "node"):
        source, path = static(uneven_network(groups, other_reader), pictures_of_one(), tmp_path / str(other_reader))
        ours, exact = (harness.infer(one, pictures_of_one()) for one in (path, source))
        harness.assert_close(ours, exact, 0.1)
        errors[other_reader] = np.linalg.norm([a["y"] - b["y"] for a, b in zip(ours, exact, strict=True)])
        # A value that keeps its name keeps its meaning.
        assert any("inner" in node.output for node in nodes(path)) == bool(other_reader)
    assert errors[None] < 0.7 * min(errors["output"], errors["node"])


def test_a_channel_that_the_samples_leave_quiet_is_not_clipped(tmp_path):
    feeds = [{"x": np.float32([1, 0.01, 0.01])[:, None, None] * feed["x"]} for feed in pictures_of_one()]
    g = new_graph()
    identity = np.eye(3, dtype=np.float32)[:, :, None, None]
    inner = g.op("Relu", g.op("Conv", g.input("x", [1, 3, 16, 16]), g.tensor("a", identity)))
    g.output(g.op("Conv", inner, g.tensor("b", 2 * identity), out="y"), [1, 3, 16, 16])
    source, path = static(g.model(), feeds, tmp_path)
    assert mean_error(path, source, pictures_of_one()) < 0.03


@pytest.mark.parametrize("opset", [7, 9, 10, 12])
def test_an_old_opset_gets_as_much_as_a_new_one(tmp_path, opset):
    errors = []
    for version in (17, opset):
        source, path = static(residual_network(version), pictures(0), tmp_path / str(version))
        errors.append(mean_error(path, source, pictures(1)))
    harness.check(path)
    assert errors[1] < 1.1 * errors[0]
    assert [tensors(path)[node.input[4]].shape for node in nodes(path, "QLinearConv")] == [(CHANNELS,)] * 4
    operators = operators_run(path)
    assert (operators.count("QLinearConv"), operators.count("QLinearAdd")) == (4, 1)
    assert not {"Conv", "FusedConv", "BatchNormalization", "Relu", "Clip"} & set(operators)
    # MaxPool has taken bytes since opset 12.
    assert operators.count("QuantizeLinear") == (1 if opset >= 12 else 2)


def test_signed_activations_in_an_old_opset_get_one_scale_and_a_warning(tmp_path, caplog):
    source, path = harness.save(residual_network(12), tmp_path), tmp_path / "out.onnx"
    compat.quantize_static(source, path, Reader(pictures(0)), per_channel=True, activation_type=compat.QuantType.QInt8)
    assert "one scale each" in caplog.text
    harness.check(path)
    assert mean_error(path, source, pictures(1)) < 0.05


def detector_block():
    g = new_graph()

    def conv(x, name, inputs, filters):
        y = g.op("Conv", x, g.tensor(name, g.normal(filters, inputs, 3, 3, scale=(9 * inputs) ** -0.5)), pads=[1] * 4)
        return g.op("Mul", y, g.op("Sigmoid", y))

    whole = conv(g.input("x", ["n", 3, 16, 16]), "stem", 3, 32)
    g.nodes.append(helper.make_node("Split", [whole], ["left", "right"], axis=1))
    joined = g.op("Concat", "left", "right", g.op("Add", "right", conv("right", "inner", 16, 16)), axis=1)
    g.output(g.op("Conv", joined, g.tensor("last", g.normal(8, 48, 1, 1)), out="y"), ["n", 8, 16, 16])
    return g.model(17)


def test_quantize_static_keeps_a_detector_in_integers_by_default(tmp_path, caplog):
    source, path = harness.save(detector_block(), tmp_path), tmp_path / "out.onnx"
    compat.quantize_static(source, path, Reader(pictures(0)))
    harness.check(path)
    assert not caplog.text
    assert mean_error(path, source, pictures(1)) < 0.06
    operators = operators_run(path)
    assert not {"Conv", "Sigmoid", "Mul", "Add", "Concat"} & set(operators)
    assert (operators.count("QuantizeLinear"), operators.count("DequantizeLinear")) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [({"activation_type": compat.QuantType.QInt8}, True), ({"extra_options": {"ActivationSymmetric": True}}, False)],
)
def test_quantize_static_writes_signed_activations_on_request(tmp_path, caplog, arguments, warns):
    path = tmp_path / "out.onnx"
    compat.quantize_static(detector_block(), path, Reader(pictures(0)), **arguments)
    assert {tensors(path)[node.input[2]].dtype for node in nodes(path, "QuantizeLinear")} == {np.dtype(np.int8)}
    assert ("QUInt8" in caplog.text) == warns


def test_static_needs_a_calibration_and_an_eight_bit_mode(network, tmp_path):
    source, stats = network
    assert "--calibration" in harness.run("quantize", source, "-o", tmp_path, "--static", status=2).stderr
    flags = ["--calibration", stats, "--static", "--modes", "q4"]
    assert "q8" in harness.run("quantize", source, "-o", tmp_path, *flags, status=2).stderr


def test_quantize_static_has_the_signature_of_onnxruntime():
    def described(function):
        return [(name, str(one.default)) for name, one in inspect.signature(function).parameters.items()]

    theirs = [pair for pair in described(quantization.quantize_static) if not pair[0].startswith("calibration_")]
    theirs[theirs.index(("activation_type", "QInt8"))] = ("activation_type", "None")
    assert [pair for pair in described(compat.quantize_static) if not pair[0].startswith("calibration_")] == theirs


@pytest.mark.parametrize("package", [compat, quantization], ids=["our enums", "their enums"])
@pytest.mark.parametrize(
    ("activations", "weights", "method", "per_channel"),
    [
        ("QInt8", "QInt8", "MinMax", False),
        ("QUInt8", "QInt8", "Percentile", True),
        ("QUInt8", "QUInt8", "Entropy", True),
    ],
)
def test_quantize_static_is_as_close_as_onnxruntime(tmp_path, package, activations, weights, method, per_channel):
    source = harness.save(residual_network(), tmp_path)
    errors = []
    for module, enums in ((compat, package), (quantization, quantization)):
        path = tmp_path / f"{module.__name__}.onnx"
        module.quantize_static(
            source,
            path,
            Reader(pictures(0)),
            per_channel=per_channel,
            activation_type=enums.QuantType[activations],
            weight_type=enums.QuantType[weights],
            calibrate_method=enums.CalibrationMethod[method],
        )
        errors.append(mean_error(path, source, pictures(1)))
    ours = tmp_path / "onnxq.compat.onnx"
    harness.check(ours)
    # Our signed weights give up some range so that they cannot saturate, which shows most with one scale.
    assert errors[0] <= errors[1] * (1 if per_channel else 1.25)
    zero_points = {tensors(ours)[node.input[2]].dtype for node in nodes(ours, "QuantizeLinear")}
    assert zero_points == {np.dtype(activations[1:].lower())}


def test_quantize_static_leaves_excluded_nodes_in_float(tmp_path):
    model, path = residual_network(), tmp_path / "out.onnx"
    excluded = [node.name for node in model.graph.node if "last" in node.input]
    compat.quantize_static(
        model, path, Reader(pictures(0)), activation_type=compat.QuantType.QUInt8, nodes_to_exclude=excluded
    )
    np.testing.assert_array_equal(tensors(path)["last"], tensors(model)["last"])
    assert operators_run(path).count("QLinearConv") == 3


@pytest.mark.parametrize(
    ("feeds", "arguments", "message"),
    [
        ([], {}, "no feed"),
        ([{"other": np.zeros(1, np.float32)}], {}, "x"),
        (pictures(0, 1), {"quant_format": "QDQ"}, "quant_format"),
        (pictures(0, 1), {"weight_type": compat.QuantType.QInt4}, "weight_type"),
        (pictures(0, 1), {"extra_options": {"QuantizeBias": False}}, "QuantizeBias"),
    ],
)
def test_quantize_static_refuses_what_it_cannot_honour(tmp_path, feeds, arguments, message):
    with pytest.raises(onnxq.Error, match=message):
        compat.quantize_static(residual_network(), tmp_path / "out.onnx", Reader(feeds), **arguments)
    assert not list(tmp_path.iterdir())
