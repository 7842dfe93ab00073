"""Float16 conversion: valid in onnxruntime, and right where every operator really computes in float16."""

import numpy as np
import onnx
import pytest
from cases import BOOL, CASES, F16, F32, I64, ROWS, Graph
from harness import (
    assert_close,
    attributes,
    check,
    graphs,
    infer,
    interface,
    nodes,
    quantize,
    tensors,
)
from more_cases import MORE_CASES
from onnx import helper
from reference_operators import in_true_half

LOWEST = float(np.finfo(np.float32).min)
# onnx.reference lacks com.microsoft, most of Upsample and a bidirectional LSTM.
NOT_IN_REFERENCE = {"contrib_op_untyped", "lstm_bidirectional", "opset9_legacy_ops"}


@pytest.fixture
def g():
    return Graph("main", np.random.RandomState(0))


def element_types(model):
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    types = {}
    for graph in graphs(inferred):
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        types |= {v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info, *graph.output)}
    return types


def computes_in(model, op_type):
    """The types of the first results of all nodes of one operator."""
    types = element_types(model)
    return {types[node.output[0]] for node in nodes(model, op_type)}


def assert_no_redundant_casts(model):
    types = element_types(model)
    casts = [(node.input[0], attributes(node)["to"], node.output[0]) for node in nodes(model, "Cast")]
    between_floats = [cast for cast in casts if {types.get(cast[0]), cast[1]} <= {F32, F16}]
    results = {result for _, _, result in between_floats}
    for source, to, result in between_floats:
        assert types[source] != to, f"{result} is cast to the type that it has"
        assert source not in results, f"{result} is the cast of a cast"
    assert len({(source, to) for source, to, _ in between_floats}) == len(between_floats)


def convert(model, feeds, folder, *flags, mode="fp16", tolerance=0.01, reference=True):
    """Converts `model`, holds the result to every rule, and returns it."""
    converted = onnx.load(quantize(model, folder, *flags, modes=[mode])[mode])
    check(converted)
    assert interface(converted) == interface(model)
    assert_no_redundant_casts(converted)
    expected = infer(model, feeds)
    assert_close(infer(converted, feeds), expected, tolerance)
    if reference:
        assert_close(in_true_half(converted, feeds), expected, tolerance)
    return converted


def finish(g, value, width=64, opset=17):
    """Ends the graph with a product, so that `value` has a reader that wants float16."""
    g.output(g.linear(value, "w_last", width, 64, out="y"), ["n", 64])
    return g.model(opset)


def hidden(g, name="w"):
    return g.linear("x" if g.inputs else g.input("x", ["n", 64]), name, 64, 64)


@pytest.mark.parametrize("flags", [(), ("--compat",)], ids=["default", "compat"])
@pytest.mark.parametrize("name", CASES)
def test_case_is_valid_and_close(name, flags, tmp_path):
    converted = convert(*CASES[name](), tmp_path, *flags, reference=name not in NOT_IN_REFERENCE)
    assert all(array.dtype != np.float32 or array.size < 1024 for array in tensors(converted).values())


def test_plain_model_is_cast_only_at_its_ends(tmp_path):
    converted = convert(*CASES["plain_mlp"](), tmp_path)
    assert [(*node.input, *node.output) for node in nodes(converted, "Cast")] == [("x", "x_fp16"), ("y_fp16", "y")]
    assert {name: array.dtype for name, array in tensors(converted).items()} == dict.fromkeys(
        ["w1", "b1", "w2", "b2"], np.float16
    )


def test_invented_name_avoids_an_existing_one(g, tmp_path):
    convert(finish(g, g.linear(g.input("x", ["n", 64]), "w", 64, 64, out="x_fp16")), g.x_feed(64), tmp_path)


def test_quantized_product_reads_float16_scales_directly(tmp_path):
    for flags in ((), ("--compat",), ("--compat", "--accuracy_level", "4")):
        converted = convert(*CASES["plain_mlp"](), tmp_path, *flags, mode="q4f16", tolerance=0.25, reference=False)
        stored = tensors(converted)
        assert {stored[node.input[2]].dtype.name for node in nodes(converted, "MatMulNBits")} == {"float16"}


def test_quantized_product_in_nested_branches_is_finite(tmp_path):
    convert(*MORE_CASES["nested_branches"](), tmp_path, mode="q4f16", tolerance=0.25, reference=False)


@pytest.mark.parametrize("mode", ["q4", "q4f16"])
def test_quantized_product_in_a_branch_reads_outer_zero_points(g, mode, tmp_path):
    g.input("x", ["n", 512])
    g.weight("w", 512, 128)
    branches = {name: g.child(name) for name in ("then_branch", "else_branch")}
    for branch in branches.values():
        branch.output(branch.op("Add", branch.op("MatMul", "x", "w"), branch.constant(0.01)), ["n", 128])
    g.op("If", g.input("flag", [1], BOOL), out="y", **{name: branch.proto() for name, branch in branches.items()})
    g.output("y", ["n", 128])
    convert(g.model(), g.x_and_flag_feeds(512), tmp_path, mode=mode, tolerance=0.12, reference=False)


@pytest.mark.parametrize("lowest", [LOWEST, -65504.0, -1e9])
def test_two_masks_that_are_added_stay_finite(g, lowest, tmp_path):
    scores = hidden(g)
    keep = g.op("Cast", g.input("keep", ["n", 1], BOOL), to=F32)
    padding = g.op("Mul", g.op("Sub", g.constant(1.0), keep), g.constant(lowest / 2))
    causal = g.tensor("causal", np.triu(np.full((ROWS, 64), lowest / 2), 1), np.float32)
    weights = g.op("Softmax", g.op("Add", scores, g.op("Add", padding, causal)))
    feeds = [{**g.x_feed(64)[0], "keep": np.arange(ROWS).reshape(-1, 1) % 2 == 0}]
    converted = convert(finish(g, weights), feeds, tmp_path)
    assert computes_in(converted, "MatMul") == {F16}


def test_mask_from_the_caller_stays_finite(g, tmp_path):
    weights = g.op("Softmax", g.op("Add", hidden(g), g.input("mask", ["n", 1])))
    mask = np.where(np.arange(ROWS).reshape(-1, 1) % 2, LOWEST, 0).astype(np.float32)
    convert(finish(g, weights), [{**g.x_feed(64)[0], "mask": mask}], tmp_path)


def test_large_mask_is_stored_clamped(g, tmp_path):
    mask = g.tensor("mask", np.triu(np.full((64, 64), LOWEST), 1), np.float32)
    model = finish(g, g.op("Softmax", g.op("Add", hidden(g), mask)))
    converted = convert(model, [{"x": g.normal(64, 64)}], tmp_path)
    assert tensors(converted)["mask_fp16"].min() == -65504


def test_huge_values_that_are_no_mask_are_kept(g, tmp_path):
    offsets = g.tensor("offsets", np.triu(np.full((64, 64), -1e9), 1), np.float32)
    model = finish(g, g.op("Mul", g.op("Add", hidden(g), offsets), g.constant(1e-9)))
    assert tensors(convert(model, [{"x": g.normal(64, 64)}], tmp_path))["offsets"].dtype == np.float32


@pytest.mark.parametrize("guard", ["Add", "Max", "Clip"])
def test_epsilon_still_guards_a_division(g, guard, tmp_path):
    h = hidden(g)
    model = finish(g, g.op("Div", h, g.op(guard, g.op("Abs", h), g.constant(1e-12))))
    convert(model, [{"x": np.zeros((ROWS, 64), np.float32)}], tmp_path)


@pytest.mark.parametrize("form", ["fused", "spelled"])
def test_norm_statistics_do_not_overflow(g, form, tmp_path):
    h, gain = hidden(g), g.tensor("gain", 1 + g.normal(64, scale=0.1))
    if form == "fused":
        h = g.op("LayerNormalization", h, gain)
    else:
        h = g.op("Sub", h, g.op("ReduceMean", h, axes=[-1]))
        variance = g.op("ReduceMean", g.op("Mul", h, h), axes=[-1])
        h = g.op("Mul", g.op("Div", h, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5)))), gain)
    converted = convert(finish(g, h), [{"x": g.normal(ROWS, 64, scale=2000)}], tmp_path)
    assert computes_in(converted, "MatMul") == {F16}


@pytest.mark.parametrize(("mode", "tolerance"), [("fp16", 0.01), ("q4f16", 0.25)])
def test_weights_of_high_gain_compute_in_float32(g, mode, tolerance, tmp_path):
    h = g.op("MatMul", g.input("x", ["n", 64]), g.tensor("w1", g.matrix(64, 64) * 30))
    h = g.op("MatMul", g.op("Relu", h), g.tensor("w2", g.matrix(64, 64) * 3000))
    model = finish(g, g.op("LayerNormalization", h, g.tensor("gain", np.ones(64), np.float32)))
    converted = convert(model, g.x_feed(64), tmp_path, mode=mode, tolerance=tolerance, reference=mode == "fp16")
    assert all(array.dtype != np.float32 or array.size < 1024 for array in tensors(converted).values())
    assert F32 in {attributes(node)["to"] for node in nodes(converted, "Cast") if node.output[0] != "y"}


@pytest.mark.parametrize("dtype", [I64, F32])
def test_rotary_angles_keep_their_digits(g, dtype, tmp_path):
    h = hidden(g)
    positions = g.op("Cast", g.input("positions", ["n", 1], dtype), to=F32)
    angles = g.op("MatMul", positions, g.tensor("frequencies", 1e4 ** -np.linspace(0, 1, 64)[None], np.float32))
    model = finish(g, g.op("Mul", h, g.op("Cos", angles)))
    far = (100_001 + np.arange(ROWS)).reshape(-1, 1).astype(helper.tensor_dtype_to_np_dtype(dtype))
    assert computes_in(convert(model, [{**g.x_feed(64)[0], "positions": far}], tmp_path), "Mul") == {F16}


def test_size_arithmetic_is_exact(g, tmp_path):
    h = hidden(g)
    rows = g.op("Cast", g.op("Shape", h, end=1), to=F32)
    end = g.op("Cast", g.op("Floor", g.op("Mul", rows, g.constant(0.9999))), to=I64)
    model = finish(g, g.op("Slice", h, g.tensor("start", [0], np.int64), end))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "fewer"
    convert(model, [{"x": g.normal(2051, 64)}], tmp_path)


def test_running_phase_keeps_its_digits(g, tmp_path):
    phase = g.op("CumSum", g.input("steps", ["n", 1]), g.tensor("axis", 0, np.int64))
    wave = g.op("Sin", g.op("Mul", phase, g.constant(30.0)))
    model = finish(g, g.op("Mul", g.linear(g.input("x", ["n", 64]), "w", 64, 64), wave))
    convert(model, [{**g.x_feed(64)[0], "steps": g.normal(ROWS, 1, scale=10)}], tmp_path)


def test_sequences_become_float16_as_a_whole(g, tmp_path):
    sequence = g.op("SequenceInsert", g.op("SequenceEmpty"), hidden(g))
    sequence = g.op("SequenceInsert", sequence, hidden(g, "w2"))
    converted = convert(finish(g, g.op("ConcatFromSequence", sequence, axis=1), 128), g.x_feed(64), tmp_path)
    assert len(nodes(converted, "Cast")) == 2


def test_sequence_that_the_model_returns_stays_float32(g, tmp_path):
    sequence = g.op("SequenceConstruct", hidden(g), out="parts")
    model = finish(g, g.op("SequenceAt", sequence, g.tensor("first", 0, np.int64)))
    model.graph.output.append(helper.make_tensor_sequence_value_info("parts", F32, None))
    converted = onnx.load(quantize(model, tmp_path, modes=["fp16"])["fp16"])
    check(converted)
    (result,) = infer(converted, g.x_feed(64))
    assert result["parts"][0].dtype == np.float32


def test_optional_passes_float16(g, tmp_path):
    model = finish(g, g.op("OptionalGetElement", g.op("Optional", hidden(g))))
    assert len(nodes(convert(model, g.x_feed(64), tmp_path, reference=False), "Cast")) == 2


def test_loop_carries_float32_and_computes_in_float16(g, tmp_path):
    body = g.child("body")
    body.input("turn", [], I64)
    body.output(body.op("Identity", body.input("go", [], BOOL)), [], BOOL)
    state = body.op("Tanh", body.op("MatMul", body.input("state", ["n", 64]), g.weight("w_body", 64, 64)))
    body.output(state, ["n", 64])
    body.output(body.op("Add", body.input("count", []), body.constant(1.0)), [])
    start = (g.tensor("turns", 3, np.int64), g.tensor("true", True), hidden(g), g.constant(4096.0))
    g.op("Loop", *start, body=body.proto(), out=["last", "counted"])
    g.output(g.op("Sub", "counted", g.constant(4096.0), out="turns_made"), [])
    assert computes_in(convert(finish(g, "last"), g.x_feed(64), tmp_path), "MatMul") == {F16}


def test_scan_passes_float16_in_and_out(g, tmp_path):
    body = g.child("body")
    total = body.op("Add", body.input("total", [64]), body.input("row", [64]))
    body.output(total, [64])
    body.output(body.op("MatMul", total, g.weight("w_body", 64, 64)), [64])
    zeros = g.tensor("zeros", np.zeros(64), np.float32)
    g.op("Scan", zeros, hidden(g), body=body.proto(), num_scan_inputs=1, out=["sum", "rows"])
    assert computes_in(convert(finish(g, "rows"), g.x_feed(64), tmp_path, reference=False), "MatMul") == {F16}


def test_branch_may_return_a_cast_of_an_outer_value(g, tmp_path):
    h, branches = hidden(g), {}
    for name in ("then_branch", "else_branch"):
        branch = g.child(name)
        branch.output(branch.op("Cast", h if name == "then_branch" else "x", to=F32), ["n", 64])
        branches[name] = branch.proto()
    model = finish(g, g.op("If", g.input("flag", [1], BOOL), **branches))
    convert(model, g.x_and_flag_feeds(64), tmp_path)


def test_unknown_operator_is_a_border(g, tmp_path):
    finish(g, g.op("Mystery", hidden(g), domain="custom", out="unknown"))
    converted = onnx.load(quantize(g.model(17, ("custom",)), tmp_path, modes=["fp16"])["fp16"])
    types = element_types(converted)
    assert types[nodes(converted, "Mystery")[0].input[0]] == F32
    last = nodes(converted, "MatMul")[-1]
    assert (last.input[0], types[last.input[1]]) == ("unknown", F32)


def test_float32_region_of_a_float16_model_is_respected(g, tmp_path):
    h = g.op("MatMul", g.op("Cast", g.input("x", ["n", 64], F16), to=F16), g.tensor("w", g.matrix(64, 64), np.float16))
    h = g.op("Cast", g.op("Softmax", g.op("Cast", h, to=F32)), to=F16)
    g.output(g.op("MatMul", h, "w", out="y"), ["n", 64], F16)
    converted = convert(g.model(), [{"x": g.normal(ROWS, 64).astype(np.float16)}], tmp_path)
    assert computes_in(converted, "Softmax") == {F32}


def test_blocked_operator_and_its_weight_stay_float32(g, tmp_path):
    model = finish(g, g.op("Gemm", hidden(g), g.weight("w_gemm", 64, 64)))
    converted = convert(model, g.x_feed(64), tmp_path, "--op_block_list", "Gemm")
    assert (computes_in(converted, "Gemm"), computes_in(converted, "MatMul")) == ({F32}, {F16})
    assert tensors(converted)["w_gemm"].dtype == np.float32


def test_one_huge_value_keeps_a_large_weight_in_float32(g, tmp_path):
    weight = g.matrix(64, 1024)
    weight[19, 500] = 1e6
    g.output(g.op("MatMul", hidden(g), g.tensor("spiky", weight), out="y"), ["n", 1024])
    assert tensors(convert(g.model(), g.x_feed(64), tmp_path))["spiky"].dtype == np.float32


def test_compat_tensors_follow_the_formula(g, tmp_path):
    weight = g.matrix(64, 64)
    weight[0, :10] = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-12, -1e-12, 3e38, -2e4, 1 + 2**-11]
    h = g.op("MatMul", g.input("x", ["n", 64]), g.tensor("w", weight))
    h = g.op("Max", g.op("Add", h, g.tensor("tiny", 1e-12, np.float32)), g.tensor("floor", 0.1, np.float32))
    model = finish(g, g.op("Min", h, g.op("Constant", value_float=LOWEST, out="lowest")))
    stored = tensors(quantize(model, tmp_path, "--compat", modes=["fp16"])["fp16"])

    for name, values in {"w": weight, "tiny": np.float32(1e-12), "lowest": np.float32(LOWEST)}.items():
        clamped = np.copysign(np.clip(np.abs(values), np.float32(1e-7), np.float32(1e4)), values)
        expected = np.where(np.isfinite(values) & (values != 0), clamped, values).astype(np.float16)
        assert stored[name].tobytes() == expected.tobytes(), name
    assert stored["floor"].dtype == np.float32


@pytest.mark.parametrize("op_type", ["Cast", "CastLike", "Constant", "ConstantOfShape", "If", "Loop", "Scan"])
@pytest.mark.parametrize("inputs", [0, 1, 3])
def test_node_without_its_attributes_is_passed_through(g, op_type, inputs, tmp_path):
    h = hidden(g)
    model = finish(g, g.op("Add", h, g.op(op_type, *[h] * inputs, out="broken")))
    assert "broken" in {name for n in nodes(quantize(model, tmp_path, modes=["fp16"])["fp16"]) for name in n.output}
