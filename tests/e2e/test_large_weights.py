"""Every kind of large weight shrinks, and the forms for newer runtimes and for the standard compute the same."""

import large_weight_graphs as graphs
import numpy as np
import onnx
import onnxruntime
import pytest
from cases import CASES
from harness import TOLERANCE, assert_close, attributes, check, infer, nodes, quantize, run, save, tensor_protos
from more_cases import MORE_CASES
from onnx import TensorProto

ALL_CASES = {**CASES, **MORE_CASES}
MODES = ("fp16", "q8", "q4", "q4f16", "bnb4")


def assert_right(case, folder, *flags, modes=MODES):
    model, feeds = case
    paths, expected = quantize(model, folder, *flags, modes=modes), infer(model, feeds)
    for mode, path in paths.items():
        check(path)
        for optimize in (True, False):
            assert_close(infer(path, feeds, optimize), expected, TOLERANCE[mode])
    return paths


@pytest.mark.parametrize(
    ("make", "share"),
    [
        (graphs.bfloat16_weight, 0.35),
        (graphs.bfloat16_table, 0.35),
        pytest.param(graphs.fused_experts, 0.3, marks=pytest.mark.newest),
        (graphs.stacked_experts, 0.16),
        (graphs.large_filters, 0.16),
    ],
)
def test_weight_shrinks_in_q4(tmp_path, make, share):
    case = make()
    assert assert_right(case, tmp_path)["q4"].stat().st_size <= share * case[0].ByteSize()


@pytest.mark.parametrize("mode", ["q4", "q4f16", "q2f16"])
@pytest.mark.parametrize("make", [graphs.large_filters, graphs.stacked_experts, CASES["plain_mlp"]])
def test_blocks_that_unpack_do_so_once_at_load(tmp_path, make, mode):
    path = quantize(make()[0], tmp_path, "--target", "wasm", modes=[mode])[mode]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    onnxruntime.InferenceSession(str(path), options)
    assert nodes(path, "Sub")
    assert not nodes(tmp_path / "loaded.onnx", "Sub")


def test_bfloat16_weight_that_is_kept_does_not_grow(tmp_path):
    model, feeds = graphs.bfloat16_weight()
    for path in quantize(model, tmp_path, "--keep", "w", modes=["q4", "fp16"]).values():
        check(path)
        assert path.stat().st_size < 1.01 * model.ByteSize()
        assert_close(infer(path, feeds), infer(model, feeds), 0.002)


@pytest.mark.newest
@pytest.mark.parametrize("with_biases", [False, True])
def test_experts_stay_packed_in_memory(tmp_path, with_biases):
    case = graphs.fused_experts(with_biases=with_biases)
    paths = assert_right(case, tmp_path, "--target", "ort", modes=["q4", "q4f16", "q8"])
    assert paths["q4"].stat().st_size <= 0.17 * case[0].ByteSize()
    bits = {mode: attributes(*nodes(path, "QMoE"))["expert_weight_bits"] for mode, path in paths.items()}
    assert bits == {"q4": 4, "q4f16": 4, "q8": 8}


@pytest.mark.newest
@pytest.mark.parametrize(("inner", "flags"), [(72, []), (128, ["--keep", "down"]), (128, ["--set", "up=q8,symmetric"])])
def test_experts_that_cannot_be_packed_together_unpack_at_load(tmp_path, inner, flags):
    case = graphs.fused_experts(inner)
    path = assert_right(case, tmp_path, "--target", "ort", *flags, modes=["q4"])["q4"]
    assert len(nodes(path, "MoE")) == 1
    assert path.stat().st_size < 0.5 * case[0].ByteSize()


@pytest.mark.newest
@pytest.mark.parametrize("flags", [[], ["--target", "tjs4"], ["--target", "webgpu"], ["--set", "*=q4,symmetric"]])
def test_experts_are_not_packed_for_webgpu(tmp_path, flags):
    for path in quantize(graphs.fused_experts()[0], tmp_path, *flags, modes=["q4", "q8"]).values():
        assert len(nodes(path, "MoE")) == 1 and not nodes(path, "QMoE")


def test_filter_that_cuts_patches_keeps_eight_bits(tmp_path):
    g = graphs.new_graph()
    filters = g.tensor("w", g.normal(384, 3, 16, 16, scale=0.03))
    g.output(g.op("Conv", g.input("x", [1, 3, 32, 32]), filters, strides=[16, 16], out="y"), [1, 384, 2, 2])
    model, feeds = g.model(), [{"x": g.normal(1, 3, 32, 32)}]
    assert_close(infer(quantize(model, tmp_path, modes=["q4"])["q4"], feeds), infer(model, feeds), 0.02)


def test_rounding_errors_of_a_filter_cancel(tmp_path):
    model, _ = graphs.large_filters()
    flat = [{"x": np.ones((1, 128, 5, 5), np.float32)}]
    assert_close(infer(quantize(model, tmp_path, modes=["q4"])["q4"], flat), infer(model, flat), 0.02)


@pytest.mark.newest
@pytest.mark.parametrize("name", ["plain_mlp", "tied_embedding", "if_outer_weights", "ragged_and_zero"])
def test_q8_in_blocks_is_closer(tmp_path, name):
    model, feeds = ALL_CASES[name]()
    path = assert_right((model, feeds), tmp_path, "--q8-blocks", "--target", "tjs4", modes=["q8"])["q8"]
    assert {attributes(node)["bits"] for node in nodes(path, "MatMulNBits")} == {8}
    assert not nodes(path, "MatMulInteger")
    assert_close(infer(path, feeds), infer(model, feeds), 0.016)


@pytest.mark.parametrize(("flags", "advice"), [([], "--target tjs4"), (["--compat"], "cannot be combined")])
def test_q8_in_blocks_is_refused_where_it_would_not_load(tmp_path, flags, advice):
    source = save(CASES["plain_mlp"]()[0], tmp_path)
    assert advice in run("quantize", source, "--q8-blocks", *flags, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == [source.name]


@pytest.mark.parametrize("name", CASES)
def test_standard_target_adds_no_other_domain(tmp_path, name):
    case = CASES[name]()
    for path in assert_right(case, tmp_path, "--target", "onnx").values():
        assert {node.domain for node in nodes(path)} <= {"", *(node.domain for node in nodes(case[0]))}


@pytest.mark.parametrize("opset", [13, 17])
def test_standard_target_has_blocks_in_dequantize_linear(tmp_path, opset):
    paths = assert_right(graphs.language_model(opset=opset), tmp_path, "--target", "onnx", modes=["q4", "q4f16"])
    for path in paths.values():
        assert onnx.load(path).opset_import[0].version == 21
        assert {attributes(node)["block_size"] for node in nodes(path, "DequantizeLinear")} == {32}
        large = {tensor.data_type for _, tensor in tensor_protos(path) if np.prod(tensor.dims) > 100_000}
        assert large == {TensorProto.UINT4}


def test_standard_target_says_when_the_opset_is_too_old(tmp_path):
    source = save(graphs.language_model(opset=12)[0], tmp_path)
    assert "need opset 21" in run("quantize", source, "--modes", "q4", "--target", "onnx").stderr
