"""`quantize --static` and `compat.quantize_static` write QDQ models that onnxruntime runs in integers."""

import inspect

import harness
import numpy as np
import onnxq
import onnxruntime
import pytest
from calibrating import calibrated, mean_error, new_graph
from harness import nodes, quantize, tensors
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
    inner = g.op("Clip", norm(conv(stem, "inner")), g.tensor("low", np.float32(0)), g.tensor("high", np.float32(6)))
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


def test_an_old_opset_gets_one_scale_and_a_warning(tmp_path):
    source, stats = calibrated(residual_network(12), pictures(0), tmp_path)
    (variant,) = onnxq.quantize(source, modes="q8", calibration=stats, static="mse")["models"][0]["variants"]
    assert any("one scale each" in text for text in variant["warnings"])
    harness.check(variant["path"])
    assert mean_error(variant["path"], source, pictures(1)) < 0.05


def test_static_needs_a_calibration_and_an_eight_bit_mode(network, tmp_path):
    source, stats = network
    assert "--calibration" in harness.run("quantize", source, "-o", tmp_path, "--static", status=2).stderr
    flags = ["--calibration", stats, "--static", "--modes", "q4"]
    assert "q8" in harness.run("quantize", source, "-o", tmp_path, *flags, status=2).stderr


def test_quantize_static_has_the_signature_of_onnxruntime():
    def described(function):
        return [(name, str(one.default)) for name, one in inspect.signature(function).parameters.items()]

    theirs = [pair for pair in described(quantization.quantize_static) if not pair[0].startswith("calibration_")]
    assert [pair for pair in described(compat.quantize_static) if pair[0] != "calibration_data_reader"] == theirs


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
        (pictures(0, 1), {"quant_format": compat.QuantFormat.QOperator}, "QDQ"),
        (pictures(0, 1), {"weight_type": compat.QuantType.QInt4}, "weight_type"),
        (pictures(0, 1), {"extra_options": {"SmoothQuant": True}}, "SmoothQuant"),
    ],
)
def test_quantize_static_refuses_what_it_cannot_honour(tmp_path, feeds, arguments, message):
    with pytest.raises(onnxq.Error, match=message):
        compat.quantize_static(residual_network(), tmp_path / "out.onnx", Reader(feeds), **arguments)
    assert not list(tmp_path.iterdir())
