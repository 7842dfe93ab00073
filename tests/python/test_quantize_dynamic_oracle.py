"""onnxq.compat.quantize_dynamic beside onnxruntime 1.20.1's, called with the same arguments."""

import inspect

import harness
import onnx
import pytest
from compat_graphs import SOUND, UNSOUND, build
from onnxq import compat
from onnxruntime import quantization
from onnxruntime.quantization import matmul_4bits_quantizer, matmul_bnb4_quantizer
from package_models import self_attention, two_layers
from test_compat_oracle import OPERATORS, assert_identical, deep_recursion  # noqa: F401 (a fixture)

SUBGRAPHS = {"EnableSubgraph": True}


@pytest.fixture
def compare(tmp_path):
    """Holds both functions to the same files and the same model, and returns that model."""

    def call_both(model, as_proto=False, **keywords):
        source = harness.save(model, tmp_path)
        results = []
        for module in (compat, quantization):
            output = tmp_path / module.__name__ / "out.onnx"
            output.parent.mkdir(exist_ok=True)
            assert module.quantize_dynamic(onnx.load(source) if as_proto else source, output, **keywords) is None
            results.append((onnx.load(output), set(harness.contents(output.parent))))
        (ours, our_files), (theirs, their_files) = results
        assert our_files == their_files
        assert_identical(ours, theirs)
        return ours

    return call_both


def test_the_signature_is_the_same():
    def parameters(module):
        signature = inspect.signature(module.quantize_dynamic)
        return [(p.name, p.kind, repr(p.default)) for p in signature.parameters.values()]

    def members(module):
        return [(str(m), m.value, m.tensor_type, module.QuantType.from_string(m.name) is m) for m in module.QuantType]

    assert parameters(compat) == parameters(quantization)
    assert members(compat) == members(quantization)


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"per_channel": True, "reduce_range": True, "as_proto": True},
        {"weight_type": quantization.QuantType.QUInt8, "extra_options": SUBGRAPHS, "use_external_data_format": True},
    ],
    ids=["defaults", "proto", "external"],
)
def test_every_operator(compare, name, keywords):
    compare(build(SOUND[name]), **keywords)


@pytest.mark.parametrize("operator", sorted(OPERATORS))
@pytest.mark.parametrize("name", ["gathers", "first_reader_decides", "merged_decoder"])
def test_op_types_to_quantize(compare, name, operator):
    compare(build(SOUND[name]), op_types_to_quantize=[operator], extra_options=SUBGRAPHS)


@pytest.mark.parametrize(
    ("keywords", "quantized"),
    [
        ({"nodes_to_quantize": ["first"]}, 1),
        ({"nodes_to_quantize": ["second"]}, 0),
        ({"nodes_to_quantize": ["second_MatMul"]}, 1),
        ({"nodes_to_exclude": ["second"]}, 2),
        ({"nodes_to_exclude": ["second_MatMul"]}, 1),
        ({"nodes_to_quantize": ["first", "second_MatMul"], "nodes_to_exclude": ["first"]}, 1),
        ({"nodes_to_quantize": [], "nodes_to_exclude": [], "op_types_to_quantize": []}, 2),
        ({"op_types_to_quantize": ["Gemm"]}, 0),
    ],
)
def test_node_lists(compare, keywords, quantized):
    assert len(harness.nodes(compare(two_layers(), **keywords), "MatMulInteger")) == quantized


@pytest.mark.parametrize("name", ["first_reader_decides", "merged_decoder", "attentions"])
def test_excluding_each_node_in_turn(compare, name):
    model = build(SOUND[name])
    names = [node.name for node in harness.nodes(model) if node.op_type in OPERATORS]
    assert names
    for node_name in names[:8]:
        compare(model, nodes_to_exclude=[node_name], extra_options=SUBGRAPHS)


def test_subgraphs_are_left_alone_by_default(compare):
    model = build(SOUND["merged_decoder"])
    assert len(harness.nodes(compare(model), "MatMulInteger")) == 1
    assert len(harness.nodes(compare(model, extra_options=SUBGRAPHS), "MatMulInteger")) > 1


@pytest.mark.parametrize("name", ["gathers", "lstms", "convs", "conv_behind_custom_operator"])
def test_the_extra_options_that_are_accepted(compare, name):
    options = {"MinimumRealRange": None, "TensorQuantOverrides": {}, "extra.Sigmoid.nnapi": True}
    compare(build(SOUND[name]), extra_options={**options, "WeightSymmetric": True, "CalibMovingAverage": True})


def test_symmetric_activations_change_nothing_without_tables(compare, caplog):
    compare(two_layers(), reduce_range=True, extra_options={"ActivationSymmetric": True})
    assert not [record for record in caplog.records if record.name == "onnxq"]


@pytest.mark.parametrize(
    ("keywords", "quantized"), [({}, 4), ({"op_types_to_quantize": ["Conv"]}, 0), ({"nodes_to_exclude": ["scores"]}, 3)]
)
def test_products_of_two_activations(compare, keywords, quantized):
    model = compare(self_attention(), extra_options={"MatMulConstBOnly": False}, **keywords)
    assert len(harness.nodes(model, "MatMulInteger")) == quantized


@pytest.mark.parametrize(
    "keywords", [{}, {"block_size": 32, "is_symmetric": True, "accuracy_level": 4}, {"nodes_to_exclude": ["query"]}]
)
def test_four_bit_quantizer(tmp_path, keywords):
    for module, name in ((compat, "ours.onnx"), (matmul_4bits_quantizer, "theirs.onnx")):
        quantizer = module.MatMul4BitsQuantizer(self_attention(), **keywords)
        quantizer.process()
        quantizer.model.save_model_to_file(str(tmp_path / name))
    assert_identical(onnx.load(tmp_path / "ours.onnx"), onnx.load(tmp_path / "theirs.onnx"))


def test_bnb4_quantizer():
    quantizers = [
        module.MatMulBnb4Quantizer(self_attention(), 1, 64, ["query"]) for module in (compat, matmul_bnb4_quantizer)
    ]
    for quantizer in quantizers:
        quantizer.process()
    assert_identical(*(quantizer.model.model for quantizer in quantizers))


def test_unsigned_weights_may_be_called_asymmetric(compare):
    options = {"WeightSymmetric": False}
    compare(build(SOUND["first_reader_decides"]), weight_type=compat.QuantType.QUInt8, extra_options=options)


def test_default_tensor_type(compare):
    model, _ = build(UNSOUND["matmul_behind_custom_operator"][0])
    compare(model, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
