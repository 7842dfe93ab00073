"""--compat against onnxruntime 1.20.1's own quantizers, run here on the same models."""

import hashlib
import itertools
import sys
from collections import ChainMap, Counter

import harness
import numpy as np
import onnx
import pytest
from cases import CASES
from compat_graphs import SOUND, UNSOUND, build, half_matmuls
from onnx import AttributeProto, numpy_helper

pytestmark = pytest.mark.oracle

EIGHT_BIT = list(itertools.product((False, True), (False, True), ("QInt8", "QUInt8")))
BLOCK_SIZES = (16, 32, 64, 128, 256)
OPERATORS = {"MatMul", "Conv", "Gather", "Transpose", "LSTM", "Attention", "EmbedLayerNormalization"}
# test_compat.py runs these; the oracle's 8-bit quantizer gives no valid model for them.
UNSOUND_CASES = {"gemm_attributes", "opset9_legacy_ops", "contrib_op_untyped", "already_fp16"}


def oracle_8(source, per_channel, reduce_range, weight_type, blocked=()):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    result = source.with_name("oracle.out")
    quantize_dynamic(
        source,
        result,
        op_types_to_quantize=sorted(OPERATORS - set(blocked)),
        per_channel=per_channel,
        reduce_range=reduce_range,
        weight_type=QuantType[weight_type],
        extra_options={"EnableSubgraph": True},
    )
    return onnx.load(result, format="protobuf")


def oracle_q4(source, block_size=32, is_symmetric=True, accuracy_level=None):
    from onnxruntime.quantization.matmul_4bits_quantizer import MatMul4BitsQuantizer

    quantizer = MatMul4BitsQuantizer(onnx.load(source), block_size, is_symmetric, accuracy_level)
    quantizer.process()
    return quantizer.model.model


def oracle_bnb4(source, block_size=64, quant_type=1):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), quant_type, block_size)
    quantizer.process()
    return quantizer.model.model


def ours(source, mode, *flags, **options):
    spelled = [word for name, value in options.items() for word in (f"--{name}", value)]
    return onnx.load(harness.quantize(source, source.parent / "out", "--compat", *flags, *spelled, modes=[mode])[mode])


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def describe(tensor):
    data = numpy_helper.to_array(tensor).tobytes()
    return tensor.name, tensor.data_type, tuple(tensor.dims), hashlib.sha256(data).hexdigest()


def dataflow(graph, outer=None):
    """For each output, a digest of all that computes it. The order of nodes and the names of values play no part."""
    producers = {name: (node, index) for node in graph.node for index, name in enumerate(node.output) if name}
    known = ChainMap({"": ""}, {t.name: describe(t) for t in graph.initializer}, {v.name: v.name for v in graph.input})
    node_digests = {}

    def attribute(a):
        if a.type == AttributeProto.GRAPH:
            return dataflow(a.g, value)
        return describe(a.t) if a.type == AttributeProto.TENSOR else onnx.helper.get_attribute_value(a)

    def value(name):
        if name in known:
            return known[name]
        if name not in producers:
            return outer(name)
        node, index = producers[name]
        if id(node) not in node_digests:
            attributes = sorted((a.name, attribute(a)) for a in node.attribute)
            node_digests[id(node)] = digest(node.domain, node.op_type, attributes, [value(n) for n in node.input])
        return node_digests[id(node)], index

    return [value(output.name) for output in graph.output]


def assert_identical(actual, expected):
    def stored(model):
        return {describe(tensor) for graph in harness.graphs(model) for tensor in graph.initializer}

    def operators(model):
        return Counter((node.domain, node.op_type) for node in harness.nodes(model))

    assert stored(actual) == stored(expected)
    assert operators(actual) == operators(expected)
    assert dataflow(actual.graph) == dataflow(expected.graph)
    assert harness.interface(actual) == harness.interface(expected)
    versions = [{i.version for i in model.opset_import if not i.domain} for model in (actual, expected)]
    assert versions[0] == versions[1]
    onnx.checker.check_model(actual)


@pytest.fixture(autouse=True)
def deep_recursion():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


@pytest.fixture
def minilm(tmp_path, monkeypatch):
    """A copy, because the oracle writes beside its input."""
    monkeypatch.syspath_prepend(harness.ROOT / "bench")
    from models import model_files

    copy = tmp_path / "model.onnx"
    copy.write_bytes(model_files("minilm")[0].read_bytes())
    yield copy
    for path in [*tmp_path.rglob("*.onnx"), *tmp_path.glob("*.out")]:
        path.unlink()


def check_eight_bit(source, per_channel, reduce_range, weight_type):
    actual = ours(source, "q8", per_channel=per_channel, reduce_range=reduce_range, weight_type=weight_type)
    assert_identical(actual, oracle_8(source, per_channel, reduce_range, weight_type))


@pytest.mark.parametrize("options", EIGHT_BIT, ids=str)
@pytest.mark.parametrize("name", SOUND)
def test_eight_bits_on_every_operator(tmp_path, name, options):
    check_eight_bit(harness.save(build(SOUND[name]), tmp_path), *options)


@pytest.mark.parametrize("options", [(False, False, "QInt8"), (True, True, "QUInt8")], ids=str)
@pytest.mark.parametrize("name", sorted(set(CASES) - UNSOUND_CASES))
def test_eight_bits_on_the_cases(tmp_path, name, options):
    check_eight_bit(harness.save(CASES[name]()[0], tmp_path), *options)


@pytest.mark.parametrize("options", EIGHT_BIT, ids=str)
def test_eight_bits_on_minilm(minilm, options):
    check_eight_bit(minilm, *options)


@pytest.mark.parametrize(("mode", "weight_type"), [("int8", "QInt8"), ("uint8", "QUInt8"), ("q8", "QInt8")])
def test_modes_without_flags_are_per_tensor_and_full_range(tmp_path, mode, weight_type):
    source = harness.save(build(SOUND["gemms"]), tmp_path)
    assert_identical(ours(source, mode), oracle_8(source, False, False, weight_type))


def test_q8_is_unsigned_beside_a_conv(tmp_path):
    source = harness.save(build(SOUND["convs"]), tmp_path)
    assert_identical(ours(source, "q8"), oracle_8(source, False, False, "QUInt8"))


@pytest.mark.parametrize("blocked", ["MatMul", "Gather", "Transpose"])
@pytest.mark.parametrize("name", ["gemms", "gathers", "merged_decoder"])
def test_op_block_list(tmp_path, name, blocked):
    source = harness.save(build(SOUND[name]), tmp_path)
    assert_identical(ours(source, "int8", op_block_list=blocked), oracle_8(source, False, False, "QInt8", [blocked]))


def test_a_batched_weight_keeps_the_oracles_tensors(tmp_path):
    source = harness.save(build(UNSOUND["batched_weight"][0])[0], tmp_path)
    check_eight_bit(source, False, False, "QInt8")
    models = ours(source, "uint8", per_channel=True), oracle_8(source, True, False, "QUInt8")
    actual, expected = ({describe(tensor) for tensor in model.graph.initializer} for model in models)
    assert actual == expected


@pytest.mark.parametrize("name", sorted(UNSOUND.keys() - {"opset10"}))
def test_the_oracle_does_fail_where_we_depart_from_it(tmp_path, name):
    builder, _, flags = UNSOUND[name]
    model, feeds = build(builder)
    expected = harness.infer(model, feeds)
    with pytest.raises(Exception) as raised:  # It fails in many ways.
        quantized = oracle_8(harness.save(model, tmp_path), "--per_channel" in flags, False, "QUInt8")
        harness.check(quantized)
        for optimize in (True, False):
            harness.assert_close(harness.infer(quantized, feeds, optimize), expected, 0.05)
    assert str(raised.traceback[-1].path) != __file__, "a slip in this file is no failure of the oracle"


@pytest.mark.parametrize("is_symmetric", [True, False])
@pytest.mark.parametrize("block_size", BLOCK_SIZES)
@pytest.mark.parametrize("builder", [SOUND["matmuls"], half_matmuls])
def test_q4(tmp_path, builder, block_size, is_symmetric):
    source = harness.save(build(builder), tmp_path)
    options = {"block_size": block_size, "is_symmetric": is_symmetric}
    assert_identical(ours(source, "q4", **options), oracle_q4(source, **options))


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("block_size", BLOCK_SIZES)
@pytest.mark.parametrize("builder", [SOUND["matmuls"], half_matmuls])
def test_bnb4(tmp_path, builder, block_size, quant_type):
    source = harness.save(build(builder), tmp_path)
    options = {"block_size": block_size, "quant_type": quant_type}
    assert_identical(ours(source, "bnb4", **options), oracle_bnb4(source, **options))


def test_q4_copies_the_accuracy_level_and_ignores_the_block_list(tmp_path):
    source = harness.save(build(SOUND["merged_decoder"]), tmp_path)
    assert_identical(ours(source, "q4", accuracy_level=2, op_block_list="MatMul"), oracle_q4(source, accuracy_level=2))


@pytest.mark.parametrize(("mode", "oracle"), [("q4", oracle_q4), ("bnb4", oracle_bnb4)])
@pytest.mark.parametrize("name", CASES)
def test_four_bits_on_the_cases(tmp_path, name, mode, oracle):
    source = harness.save(CASES[name]()[0], tmp_path)
    assert_identical(ours(source, mode), oracle(source))


@pytest.mark.parametrize(("mode", "oracle"), [("q4", oracle_q4), ("bnb4", oracle_bnb4)])
def test_four_bits_on_minilm(minilm, mode, oracle):
    assert_identical(ours(minilm, mode), oracle(minilm))


def test_q4f16_has_the_codes_of_q4_and_its_scales_clamped(tmp_path):
    source = harness.save(build(SOUND["matmuls"]), tmp_path)
    actual = harness.tensors(ours(source, "q4f16"))
    for name, expected in harness.tensors(oracle_q4(source)).items():
        if name.endswith("_scales"):
            expected = np.copysign(np.where(expected == 0, 0, np.abs(expected).clip(1e-7, 1e4)), expected).astype("f2")
        assert actual[name].tobytes() == expected.tobytes(), name
