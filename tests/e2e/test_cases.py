"""Every case graph, in every mode and for every target, gives a valid, close and smaller model."""

import functools
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from cases import CASES, F32, Graph
from harness import (
    DEFAULT_MODES,
    IS_ORACLE,
    TOLERANCE,
    TWO_BIT_MODES,
    assert_close,
    attributes,
    check,
    infer,
    interface,
    load,
    nodes,
    quantize,
    tensor_protos,
    tensors,
)
from more_cases import MAY_NOT_SHRINK, MORE_CASES

ALL_CASES = {**CASES, **MORE_CASES}
every_case = pytest.mark.parametrize("name", ALL_CASES)


@dataclass
class Original:
    model: onnx.ModelProto
    feeds: list
    results: list


@functools.cache
def original(name):
    model, feeds = ALL_CASES[name]()
    return Original(model, feeds, infer(model, feeds))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Quantizes each case once for each set of flags."""

    @functools.cache
    def make(name, *flags, modes=DEFAULT_MODES):
        return quantize(original(name).model, tmp_path_factory.mktemp(name), *flags, modes=modes)

    return make


def assert_faithful(name, path, tolerance):
    source = original(name)
    check(path)
    assert interface(path) == interface(source.model)
    results = infer(path, source.feeds)
    assert_close(results, source.results, tolerance)
    for got, wanted in zip(results, source.results, strict=True):
        for output in wanted:
            if output.startswith("exact"):
                np.testing.assert_array_equal(got[output], wanted[output], err_msg=output)


def has_signed_conv(path):
    stored = dict(tensor_protos(path))
    weights = [stored.get(node.input[1]) for node in nodes(path, "ConvInteger")]
    return any(weight is not None and weight.data_type == onnx.TensorProto.INT8 for weight in weights)


@every_case
def test_float_model_is_valid(name):
    check(original(name).model)
    assert all(np.isfinite(value).all() for result in original(name).results for value in result.values())


@pytest.mark.parametrize("mode", DEFAULT_MODES)
@every_case
def test_default_mode_is_valid_and_close(outputs, name, mode):
    assert_faithful(name, outputs(name)[mode], TOLERANCE[mode])


@every_case
def test_outputs_do_not_depend_on_graph_optimisations(outputs, name):
    """MatMulNBits at accuracy level 4 silently computes garbage if it packs codes whose scales are not constants."""
    source = original(name)
    for mode in ("q8", "q4", "q4f16"):
        assert_close(infer(outputs(name)[mode], source.feeds, optimize=False), source.results, TOLERANCE[mode])


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("mode", ["q4", "q4f16"])
def test_branches_share_zero_points_at_accuracy_level_4(tmp_path, mode, optimize):
    """onnxruntime 1.20.1 ignores the zero points of an outer graph at that level, which more than doubles the error."""
    source = original("if_outer_weights")

    def results(level):
        path = quantize(source.model, tmp_path / level, "--accuracy_level", level, modes=[mode])[mode]
        assert {len(node.input) for node in nodes(path, "MatMulNBits")} == {4}
        return infer(path, source.feeds, optimize)

    assert_close(results("4"), results("0"), 0.02)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for name in ALL_CASES
        for mode in DEFAULT_MODES
        if name not in MAY_NOT_SHRINK and (name, mode) != ("already_fp16", "fp16")
    ],
)
def test_default_mode_is_smaller(outputs, name, mode):
    share = outputs(name)[mode].stat().st_size / original(name).model.ByteSize()
    assert share <= (0.7 if mode == "fp16" else 0.6)


@pytest.mark.newest
@pytest.mark.parametrize("mode", TWO_BIT_MODES)
@every_case
def test_two_bit_mode_is_valid_and_close(outputs, name, mode):
    assert_faithful(name, outputs(name, modes=TWO_BIT_MODES)[mode], TOLERANCE[mode])


@pytest.mark.parametrize(
    "target", ["wasm", pytest.param("tjs4", marks=pytest.mark.newest), pytest.param("ort", marks=pytest.mark.newest)]
)
@every_case
def test_target_is_valid_and_close(outputs, name, target):
    for mode, path in outputs(name, "--target", target, modes=("q8", "q4", "q4f16")).items():
        assert_faithful(name, path, TOLERANCE[mode])


@every_case
def test_transformers_js_2_gets_only_what_it_loads(outputs, name):
    source = original(name).model
    path = outputs(name, "--target", "tjs2", modes=("q8",))["q8"]
    assert_faithful(name, path, TOLERANCE["q8"])
    model = load(path)
    added = {node.op_type for node in nodes(model)} - {node.op_type for node in nodes(source)}
    assert not added & {"MatMulNBits", "MatMulBnb4", "GatherBlockQuantized"}
    assert model.ir_version <= max(8, source.ir_version)
    assert model.opset_import[0].version <= max(18, source.opset_import[0].version)


@every_case
def test_default_target_avoids_forms_that_a_browser_refuses(outputs, name):
    for path in outputs(name).values():
        assert not nodes(path, "GatherBlockQuantized")
        assert not has_signed_conv(path)
        for node in nodes(path, "MatMulNBits"):
            assert attributes(node)["bits"] == 4
            assert len(node.input) <= 4


def test_wasm_target_unpacks_four_bits_at_load(outputs):
    path = outputs("plain_mlp", "--target", "wasm", modes=("q8", "q4", "q4f16"))["q4"]
    assert not nodes(path, "MatMulNBits")
    assert path.stat().st_size < 0.25 * original("plain_mlp").model.ByteSize()


# The old script's faults of accuracy, which --compat keeps: one scale for a tensor, and clamping to float16.
WRONG_UNDER_COMPAT = {
    "outlier_columns": ("uint8",),
    "integer_valued_tables": ("fp16",),
    **dict.fromkeys(("weights_above_float16", "weights_below_float16", "positions_and_sizes"), ("fp16", "q4f16")),
}


@every_case
def test_compat_is_valid_and_as_close_as_the_script(outputs, name):
    source = original(name)
    for mode, path in outputs(name, "--compat").items():
        check(path)
        assert interface(path) == interface(source.model)
        if not (IS_ORACLE and has_signed_conv(path)):  # 1.20.1 writes that form but cannot load it.
            # Its signed codes saturate on some processors; uint8 takes the same way through the rewrite.
            is_excused = mode in ("q8", "int8", *WRONG_UNDER_COMPAT.get(name, ()))
            tolerance = np.inf if is_excused else TOLERANCE[mode]
            assert_close(infer(path, source.feeds), source.results, tolerance)


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
def test_no_tolerance_excuses_an_output_that_is_not_finite(wrong):
    with pytest.raises(AssertionError, match="not finite"):
        assert_close([{"y": np.full(3, wrong)}], [{"y": np.ones(3)}], np.inf)


@pytest.mark.parametrize("mode", ["q8", "uint8", "q4", "q4f16"])
@pytest.mark.parametrize(
    ("name", "distinct_weights"),
    [
        ("tied_embedding", 2),
        ("table_stored_twice", 1),
        ("duplicate_initializers", 2),
        ("duplicates_across_branches", 1),
        ("if_outer_weights", 2),
        ("nested_branches", 1),
    ],
)
def test_shared_weight_is_stored_once(outputs, name, distinct_weights, mode):
    large = [label for label, tensor in tensor_protos(outputs(name)[mode]) if np.prod(tensor.dims) >= 4096]
    assert len(large) == distinct_weights, large


@pytest.mark.parametrize("mode", DEFAULT_MODES)
def test_quantized_parts_pass_through(outputs, mode):
    before, after = tensors(original("quantized_already").model), tensors(outputs("quantized_already")[mode])
    for name in ("codes", "packed"):
        np.testing.assert_array_equal(after[name], before[name], strict=True)


@pytest.mark.parametrize("name", ["plain_mlp", "tied_embedding", "conv_variants", "lstm_bidirectional"])
@pytest.mark.parametrize("first", ["fp16", "q8", "q4"])
def test_an_output_can_be_quantized_again(outputs, tmp_path, name, first):
    for mode, path in quantize(load(outputs(name)[first]), tmp_path).items():
        assert_faithful(name, path, TOLERANCE[first] + TOLERANCE[mode])


def with_unknown_operator():
    """Its name is a standard one, but its domain is not: nothing may be assumed about it."""
    g = Graph("main", np.random.RandomState(0))
    h = g.linear(g.input("x", ["n", 128]), "w1", 128, 128)
    h = g.op("MatMul", h, g.tensor("own", g.normal(1, 128)), domain="org.example", note="kept")
    g.output(g.linear(g.op("Add", h, g.constant(1.0)), "w2", 128, 64, out="y"), ["n", 64], F32)
    return g.model(17, ("org.example",)), g.x_feed(128)


def make_runnable(model):
    """Gives the unknown operator a meaning: Mul."""
    (node,) = [node for node in model.graph.node if node.domain == "org.example"]
    assert (node.op_type, attributes(node)) == ("MatMul", {"note": b"kept"})
    node.domain, node.op_type = "", "Mul"
    node.ClearField("attribute")
    return model


def test_unknown_domain_passes_through(tmp_path):
    model, feeds = with_unknown_operator()
    written = quantize(model, tmp_path)
    expected = infer(make_runnable(model), feeds)
    for mode, path in written.items():
        check(path)
        assert tensors(path)["own"].tobytes() == tensors(model)["own"].tobytes()
        assert_close(infer(make_runnable(load(path)), feeds), expected, TOLERANCE[mode])
