"""The files, errors and warnings of onnxq.compat. test_quantize_dynamic_oracle.py compares its models."""

import compat_graphs
import harness
import onnx
import onnxq
import pytest
from onnxq.compat import QuantType, quantize_dynamic
from package_models import FEED, two_layers


@pytest.fixture
def model(tmp_path):
    return harness.save(two_layers(), tmp_path)


def assert_quantized(path):
    assert len(harness.nodes(onnx.load(path, format="protobuf"), "MatMulInteger")) == 2
    harness.assert_close(harness.infer(path, [FEED]), harness.infer(two_layers(), [FEED]), 0.05)


@pytest.mark.parametrize("name", ["out.onnx", "no suffix", "new/folder/é.quant"])
@pytest.mark.parametrize("external", [False, True])
def test_only_the_named_files_appear_however_often_it_runs(model, tmp_path, monkeypatch, name, external):
    monkeypatch.chdir(tmp_path)
    quantize_dynamic("model.onnx", name, reduce_range=True, use_external_data_format=external)
    first = harness.contents(tmp_path)
    assert set(first) == {"model.onnx", name} | ({name + ".data"} if external else set())
    quantize_dynamic("model.onnx", name, reduce_range=True, use_external_data_format=external)
    assert harness.contents(tmp_path) == first
    assert_quantized(tmp_path / name)


def test_a_model_proto_is_taken_and_left_as_it_was(tmp_path):
    proto = two_layers()
    quantize_dynamic(proto, tmp_path / "out.onnx", weight_type=QuantType.QUInt8)
    assert proto == two_layers()
    assert set(harness.contents(tmp_path)) == {"out.onnx"}
    assert_quantized(tmp_path / "out.onnx")


def test_the_output_may_replace_the_input(model):
    quantize_dynamic(model, model, reduce_range=True)
    assert_quantized(model)


@pytest.mark.parametrize(
    ("data", "output", "external"),
    [
        ("weights", "weights", False),
        ("out.onnx.data", "out.onnx", True),
        ("out.onnx_data", "out.onnx", False),
        ("model.onnx.data", "model.onnx", True),
    ],
)
def test_the_inputs_data_file_is_never_lost(tmp_path, data, output, external):
    onnx.save(two_layers(), tmp_path / "model.onnx", save_as_external_data=True, location=data)
    before = harness.contents(tmp_path)
    with pytest.raises(onnxq.Error, match="overwrite the input"):
        quantize_dynamic(tmp_path / "model.onnx", tmp_path / output, use_external_data_format=external)
    assert harness.contents(tmp_path) == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weight_type": QuantType.QInt4}, "QInt4"),
        ({"weight_type": "QInt8"}, "weight_type"),
        ({"extra_options": {"TensorQuantOverrides": {"w1": [{"rmin": 0}]}}}, "TensorQuantOverrides"),
        ({"extra_options": {"EnableSubgraphs": True}}, "unknown key"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(model, tmp_path, keywords, message):
    with pytest.raises(onnxq.Error, match=message):
        quantize_dynamic(model, tmp_path / "out.onnx", **keywords)
    assert set(harness.contents(tmp_path)) == {"model.onnx"}


@pytest.mark.parametrize(
    ("graph", "weight_type", "option", "value"),
    [
        ("gathers", QuantType.QInt8, "WeightSymmetric", False),
        ("gathers", QuantType.QUInt8, "WeightSymmetric", True),
        ("lstms", QuantType.QUInt8, "WeightSymmetric", False),
        ("gathers", QuantType.QInt8, "ActivationSymmetric", True),
        ("gathers", QuantType.QInt8, "ForceQuantizeNoInputCheck", True),
        ("gathers", QuantType.QInt8, "MinimumRealRange", 1e-4),
    ],
)
def test_what_only_trades_closeness_is_passed_over_aloud(tmp_path, caplog, graph, weight_type, option, value):
    source = compat_graphs.build(compat_graphs.SOUND[graph])
    quantize_dynamic(source, tmp_path / "plain.onnx", weight_type=weight_type)
    assert option not in caplog.text
    quantize_dynamic(source, tmp_path / "out.onnx", weight_type=weight_type, extra_options={option: value})
    assert option in caplog.text
    assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()


def test_wrong_paths_are_errors(model, tmp_path):
    (tmp_path / "folder").mkdir()
    for source, output in [(tmp_path / "absent", tmp_path / "new" / "out"), (model, tmp_path / "folder"), (model, "")]:
        with pytest.raises(onnxq.Error):
            quantize_dynamic(source, output)
    with pytest.raises(TypeError):
        quantize_dynamic(model.read_bytes(), tmp_path / "out.onnx")
    assert {path.name for path in tmp_path.rglob("*")} == {"model.onnx", "folder"}


def test_choices_without_effect_are_logged(model, tmp_path, caplog):
    quantize_dynamic(model, tmp_path / "out.onnx", reduce_range=True, nodes_to_exclude=["second_MatMul"])
    assert not caplog.messages
    quantize_dynamic(model, tmp_path / "out.onnx", ["MatMul", "Add"], reduce_range=True, nodes_to_exclude=["second"])
    operator, name = caplog.messages
    assert '"Add" has no effect' in operator
    assert '"second"' in name
