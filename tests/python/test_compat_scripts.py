"""Calls that public scripts make of onnxruntime's tools, with only the import changed."""

import importlib

import harness
import numpy as np
import onnx
import onnxq
import pytest
import verify_models as models
from calibrating import mean_error
from onnxq import compat
from package_models import FEED, self_attention, two_layers
from test_static import Reader, pictures, residual_network

HALF, FLOAT = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT


def operators(model):
    return [node.op_type for node in harness.nodes(model)]


def assert_close(model, original, tolerance, feed=FEED):
    harness.assert_close(harness.infer(model, [feed]), harness.infer(original, [feed]), tolerance)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("shape_inference", "quant_pre_process"),
        ("float16", "convert_float_to_float16"),
        ("matmul_nbits_quantizer", "MatMulNBitsQuantizer"),
    ],
)
def test_names_are_found_in_their_usual_modules(module, name):
    assert getattr(importlib.import_module(f"onnxq.compat.{module}"), name) is getattr(getattr(compat, module), name)


def test_products_of_two_activations(tmp_path):
    options = {"MatMulConstBOnly": False, "ActivationSymmetric": True}
    compat.quantize_dynamic(self_attention(), tmp_path / "out.onnx", reduce_range=True, extra_options=options)
    assert operators(tmp_path / "out.onnx").count("MatMulInteger") == 4
    assert_close(tmp_path / "out.onnx", self_attention(), 0.05)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("activations", [compat.QuantType.QUInt8, compat.QuantType.QInt8])
def test_qoperator(tmp_path, activations, external):
    source = harness.save(residual_network(), tmp_path)
    arguments = {"activation_type": activations, "calibration_providers": ["CUDAExecutionProvider"]}
    for form in compat.QuantFormat:
        path = tmp_path / "out" / f"{form}.onnx"
        compat.quantize_static(source, path, Reader(pictures(0)), form, use_external_data_format=external, **arguments)
    fused, pairs = tmp_path / "out/QOperator.onnx", tmp_path / "out/QDQ.onnx"
    assert len(list(fused.parent.iterdir())) == 2 + 2 * external
    assert {one.domain for one in onnx.load(fused).opset_import} <= {"", "com.microsoft"}
    assert operators(fused).count("QLinearConv") == operators(pairs).count("Conv")
    assert {harness.tensors(fused)[node.input[2]].dtype.kind for node in harness.nodes(fused, "QLinearConv")} == {
        "i" if activations == compat.QuantType.QInt8 else "u"
    }
    assert mean_error(fused, source, pictures(1)) < 1.2 * mean_error(pairs, source, pictures(1))


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({}, 9),
        ({"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1}, 5),
        ({"CalibTensorRangeSymmetric": True}, 12),
    ],
)
def test_ranges_follow_the_calibration_options(tmp_path, options, width):
    feeds = [{"x": np.linspace(low, high, 128, dtype="f4").reshape(2, 64)} for low, high in ((-1, 1), (-3, 6), (-2, 2))]
    compat.quantize_static(two_layers(), tmp_path / "out.onnx", Reader(feeds), extra_options=options)
    (first,) = [node for node in harness.nodes(tmp_path / "out.onnx", "QuantizeLinear") if node.input[0] == "x"]
    assert harness.tensors(tmp_path / "out.onnx")[first.input[1]] * 255 == pytest.approx(width, rel=0.01)


@pytest.mark.parametrize(
    ("keywords", "norms"), [({}, 0), ({"skip_optimization": True, "save_as_external_data": True}, 1)]
)
def test_quant_pre_process(tmp_path, keywords, norms):
    net = models.Net()
    statistics = [net.tensor(name, np.full(8, 1.5, "f4")) for name in ("gain", "bias", "mean", "variance")]
    net.op(
        "BatchNormalization", net.op("Conv", "x", net.weight("filter", 8, 8, 3, 3), name="conv"), *statistics, out="y"
    )
    model = net.model([models.value("x", FLOAT, 1, 8, 5, 5)], [models.value("y", FLOAT, 1, 8, 3, 3)])
    path = harness.save(model, tmp_path)
    compat.quant_pre_process(str(path), str(path), skip_symbolic_shape=True, auto_merge=True, **keywords)
    assert operators(path) == ["Conv"] + ["BatchNormalization"] * norms
    assert set(harness.contents(tmp_path)) == {"model.onnx", *["model.onnx.data"] * norms}
    assert_close(path, model, 1e-5, {"x": np.ones((1, 8, 5, 5), "f4")})


def test_quant_pre_process_spares_the_inputs_data(tmp_path):
    onnx.save(two_layers(), tmp_path / "model.onnx", save_as_external_data=True, location="out.onnx_data")
    before = harness.contents(tmp_path)
    with pytest.raises(onnxq.Error, match="overwrite the input"):
        compat.quant_pre_process(input_model_path=tmp_path / "model.onnx", output_model_path=tmp_path / "out.onnx")
    assert harness.contents(tmp_path) == before


@pytest.mark.parametrize(
    ("keep", "types", "casts"), [(False, [HALF, HALF], 0), (True, [FLOAT, FLOAT], 2), (["x"], [FLOAT, HALF], 1)]
)
def test_convert_float_to_float16(keep, types, casts):
    source = two_layers()
    half = compat.convert_float_to_float16(source, keep_io_types=keep)
    assert source == two_layers()
    onnx.checker.check_model(half, full_check=True)
    assert [port.type.tensor_type.elem_type for port in (*half.graph.input, *half.graph.output)] == types
    assert operators(half).count("Cast") == casts
    assert harness.tensors(half)["w1"].dtype == np.float16
    (actual,) = harness.session(half).run(None, {"x": FEED["x"].astype("f2" if types[0] == HALF else "f4")})
    np.testing.assert_allclose(actual, harness.session(source).run(None, FEED)[0], atol=0.02)


@pytest.mark.parametrize("keywords", [{"op_block_list": ["Gemm"]}, {"node_block_list": ["second"]}])
def test_blocked_nodes_stay_in_float32(keywords):
    half = compat.convert_float_to_float16(two_layers(), **keywords)
    onnx.checker.check_model(half, full_check=True)
    assert [harness.tensors(half)[name].dtype for name in ("w1", "w2")] == [np.float16, np.float32]


@pytest.mark.parametrize("form", ["merged", "with_past"])
def test_float16_ports_reach_into_branches_and_caches(form):
    half = compat.convert_float_to_float16(models.decoder(form, cross=True))
    onnx.checker.check_model(half, full_check=True)
    session = harness.session(half)
    assert "tensor(float)" not in {port.type for port in (*session.get_inputs(), *session.get_outputs())}


@pytest.mark.parametrize(
    ("keywords", "bits", "tolerance"),
    [
        (
            {"algo_config": compat.DefaultWeightOnlyQuantConfig(block_size=32, is_symmetric=True, accuracy_level=4)},
            4,
            0.2,
        ),
        ({"block_size": 32, "algo_config": compat.RTNWeightOnlyQuantConfig()}, 4, 0.2),
        ({"algo_config": compat.HQQWeightOnlyQuantConfig(block_size=32)}, 4, 0.2),
        ({"bits": 8, "block_size": 32, "is_symmetric": True}, 8, 0.02),
        ({"bits": 2, "block_size": 32}, 2, 0.7),
    ],
)
def test_matmul_nbits_quantizer(tmp_path, keywords, bits, tolerance):
    model = compat.quant_utils.load_model_with_shape_infer(harness.save(self_attention(), tmp_path))
    quantizer = compat.MatMulNBitsQuantizer(model, nodes_to_exclude=["key"], **keywords)
    quantizer.process()
    quantizer.model.save_model_to_file(tmp_path / "out.onnx", True)
    assert set(harness.contents(tmp_path)) == {"model.onnx", "out.onnx", "out.onnx.data"}
    (node,) = harness.nodes(quantizer.model.model, "MatMulNBits")
    assert (harness.attributes(node)["bits"], harness.attributes(node)["block_size"]) == (bits, 32)
    assert harness.tensors(tmp_path / "out.onnx")["wk"].dtype == np.float32
    assert_close(tmp_path / "out.onnx", self_attention(), tolerance)


@pytest.mark.parametrize(
    ("keywords", "operator", "has_float_table"),
    [
        (
            {"op_types_to_quantize": ("MatMul", "Gather"), "quant_axes": (("MatMul", 0), ("Gather", 1))},
            "MatMulNBits",
            False,
        ),
        ({"quant_format": compat.QuantFormat.QDQ, "is_symmetric": True}, "DequantizeLinear", True),
    ],
)
def test_tables_and_the_standard_form(keywords, operator, has_float_table):
    quantizer = compat.MatMulNBitsQuantizer(models.text_encoder(), block_size=32, **keywords)
    quantizer.process()
    model = quantizer.model.model
    assert operator in operators(model)
    assert ("source.weight" in harness.tensors(model)) == has_float_table
    assert_close(
        model, models.text_encoder(), 0.25, {"input_ids": np.arange(8)[None], "attention_mask": np.ones((1, 8), "i8")}
    )


@pytest.mark.parametrize(
    "keywords", [{"bits": 3}, {"block_size": 48}, {"accuracy_level": 9}, {"quant_axes": [("MatMul", 1)]}]
)
def test_blocks_that_cannot_be_written_are_refused(keywords):
    with pytest.raises(onnxq.Error):
        compat.MatMulNBitsQuantizer(two_layers(), **keywords)
