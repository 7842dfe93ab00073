"""Any scheme works on any weight, and each rule that brings the defaults closer to the float model does so."""

import json

import numpy as np
import pytest
from cases import CASES, F32, I64, Graph
from harness import assert_close, check, infer, nodes, quantize, relative_error, run, save, tensors
from more_cases import MORE_CASES
from onnx import TensorProto

ALL_CASES = {**CASES, **MORE_CASES}
KINDS_OF_READER = [
    "tied_embedding",
    "table_stored_twice",
    "gemm_attributes",
    "ragged_and_zero",
    "conv_variants",
    "conv_transpose",
    "lstm_bidirectional",
    "if_outer_weights",
    "already_fp16",
    "opset9_legacy_ops",
    "gather_rank1",
    "chain_of_views",
]
SCHEMES = {
    "fp16": 0.01,
    "int8": 0.05,
    "uint8": 0.05,
    "int8,per-tensor,reduce-range,row-scales,smooth": 0.08,
    "uint8,per-tensor,weight-only,smooth": 0.05,
    "q4,block=16,smooth": 0.25,
    "q4,block=128,symmetric,rtn,smooth,weight-only": 0.25,
    "q4,smooth,refine=7": 0.25,
    "q8,smooth": 0.05,
    "nf4,smooth": 0.25,
    "fp4,block=32,weight-only": 0.3,
}


def new_graph():
    return Graph("main", np.random.RandomState(0))


def error_of(model, feeds, folder, mode, *flags):
    path = quantize(model, folder, *flags, modes=[mode])[mode]
    return relative_error(infer(path, feeds)[0]["y"], infer(model, feeds)[0]["y"])


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", KINDS_OF_READER)
def test_scheme_on_every_kind_of_reader(tmp_path, name, scheme):
    model, feeds = ALL_CASES[name]()
    for path in quantize(model, tmp_path, "--set", f"*={scheme}", modes=["q8", "q4f16"]).values():
        check(path)
        assert_close(infer(path, feeds), infer(model, feeds), SCHEMES[scheme])


def normalised(g, x, gain, spelling):
    if spelling == "fused":
        return g.op("LayerNormalization", x, gain, g.tensor("beta", g.normal(128, scale=0.1)))
    root = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Mul", x, x), axes=[-1]), g.constant(1e-6)))
    if spelling == "divided":
        return g.op("Add", g.op("Mul", g.op("Div", x, root), gain), g.tensor("beta", g.normal(128, scale=0.1)))
    return g.op("Mul", gain, g.op("Mul", x, g.op("Div", g.constant(1.0), root)))


@pytest.mark.parametrize("spelling", ["fused", "divided", "multiplied"])
def test_outlier_channels_of_a_norm_are_rescaled(tmp_path, spelling):
    g = new_graph()
    gain = np.ones(128, np.float32)
    gain[[3, 90]] = 40
    h = normalised(g, g.input("x", ["n", 128]), g.tensor("gain", gain), spelling)
    g.output(g.op("MatMul", h, g.tensor("w", g.matrix(128, 128) / gain[:, None]), out="y"), ["n", 128])
    model, feeds = g.model(), g.x_feed(128)
    plain = error_of(model, feeds, tmp_path / "plain", "q8", "--set", "w=int8")
    assert error_of(model, feeds, tmp_path / "default", "q8") < 0.3 * plain


@pytest.mark.parametrize("opset", [13, 18])
def test_rows_behind_a_nonlinearity_get_their_own_scales(tmp_path, opset):
    g = new_graph()
    g.output(g.linear(g.op("Relu", g.input("x", ["n", 128])), "w", 128, 64, out="y"), ["n", 64])
    x = g.normal(8, 128)
    x[0] *= 1000
    x[1] = 0
    model, feeds = g.model(opset), [{"x": x}, {"x": x[:0]}]
    got, wanted = infer(quantize(model, tmp_path, modes=["q8"])["q8"], feeds), infer(model, feeds)
    assert relative_error(got[0]["y"][1:], wanted[0]["y"][1:]) < 0.02
    assert got[1]["y"].shape == (0, 64)


def test_search_and_balance_beat_rounding_at_nearly_its_size(tmp_path):
    g = new_graph()
    uneven = np.exp(g.normal(256, 1, scale=0.7))
    h = g.op("Mul", g.input("x", ["n", 256]), g.tensor("undo", 1 / uneven[:, 0]))
    g.output(g.op("MatMul", h, g.tensor("w", g.matrix(256, 512) * uneven), out="y"), ["n", 512])
    model, feeds = g.model(), g.x_feed(256)
    rounded = error_of(model, feeds, tmp_path / "rtn", "q4", "--method", "rtn")
    searched = error_of(model, feeds, tmp_path / "search", "q4", "--set", "w=q4")
    balanced = error_of(model, feeds, tmp_path / "default", "q4")
    assert searched < 0.9 * rounded
    assert balanced < 0.7 * searched
    sizes = [(tmp_path / name / "model_q4.onnx").stat().st_size for name in ("default", "rtn")]
    assert sizes[0] < 1.05 * sizes[1]


@pytest.mark.parametrize(
    ("shape", "group", "integer"),
    [
        ((64, 16, 3, 3), 1, True),
        ((48, 16, 3, 3), 1, False),
        ((64, 8, 3, 3), 2, False),
        ((128, 128, 3), 1, False),
        ((128, 128, 5), 1, True),
        ((128, 128, 1), 1, True),
    ],
)
def test_conv_uses_integers_only_where_they_are_fast(tmp_path, shape, group, integer):
    g = new_graph()
    filters, inputs, *taps = shape
    w, bias = g.tensor("w", g.normal(*shape, scale=0.1)), g.tensor("bias", g.normal(filters))
    x = [1, inputs * group, *(10 for _ in taps)]
    g.output(g.op("Conv", g.input("x", x), w, bias, group=group, out="y"), [1, filters, *(11 - size for size in taps)])
    model, feeds = g.model(), [{"x": g.normal(*x)}]
    path = quantize(model, tmp_path, modes=["q8"])["q8"]
    assert len(nodes(path, "ConvInteger")) == integer
    assert_close(infer(path, feeds), infer(model, feeds), 0.02)


@pytest.mark.parametrize("flags", [(), ("--weight_type", "QUInt8", "--per_channel", "false")])
def test_fused_attention_gets_its_integer_operator(tmp_path, flags):
    g = new_graph()
    inputs = g.input("x", [2, 8, 64]), g.weight("w", 64, 192), g.tensor("bias", g.normal(192, scale=0.1))
    g.op("Attention", *inputs, g.input("lengths", [2], TensorProto.INT32), num_heads=4, domain="com.microsoft", out="y")
    g.output("y", [2, 8, 64])
    model, feeds = g.model(17, ("com.microsoft",)), [{"x": g.normal(2, 8, 64), "lengths": np.array([8, 5], np.int32)}]
    path = quantize(model, tmp_path, *flags, modes=["q8"])["q8"]
    assert len(nodes(path, "QAttention")) == 1
    assert_close(infer(path, feeds), infer(model, feeds), 0.05)


def test_default_of_an_input_stays_replaceable(tmp_path):
    g = new_graph()
    g.tensor(g.input("state", [32, 128]), g.normal(32, 128))
    g.output(g.linear(g.op("Add", g.input("x", [32, 128]), "state"), "w", 128, 64, out="y"), [32, 64])
    model, feeds = g.model(), [{"x": g.normal(32, 128), "state": g.normal(32, 128)}]
    for path in quantize(model, tmp_path, modes=["q8", "fp16"]).values():
        assert_close(infer(path, feeds), infer(model, feeds), 0.02)


def test_table_that_a_branch_returns_stays_exact_if_it_becomes_indices(tmp_path):
    g = new_graph()
    g.tensor("table", g.rng.uniform(0, 500, (64, 64)), np.float32)
    branches = {}
    for name in ("then_branch", "else_branch"):
        branch = g.child(name)
        branch.output(branch.op("Identity", "table"), [64, 64])
        branches[name] = branch.proto()
    chosen = g.op("If", g.input("flag", [1], TensorProto.BOOL), **branches)
    g.output(g.op("Cast", chosen, to=I64, out="y"), [64, 64], I64)
    model, feeds = g.model(), [{"flag": np.array([True])}]
    for path in quantize(model, tmp_path, modes=["q8", "q4", "bnb4"]).values():
        np.testing.assert_array_equal(infer(path, feeds)[0]["y"], infer(model, feeds)[0]["y"])


def test_value_that_sampling_misses_is_found_in_encoding(tmp_path):
    g = new_graph()
    w = g.matrix(512, 512)
    w[10, 7] = 1e7
    g.output(g.op("MatMul", g.input("x", ["n", 512]), g.tensor("w", w), out="y"), ["n", 512])
    model, feeds = g.model(), g.x_feed(512)
    for path in quantize(model, tmp_path, modes=["fp16", "q4", "q4f16", "bnb4"]).values():
        assert_close(infer(path, feeds), infer(model, feeds), 0.1)


def test_very_large_weight_is_not_folded_at_load(tmp_path):
    """The file is sparse but for one row, so that it costs little to make and to read."""
    rows, columns = 8200, 8192
    row = np.linspace(-1, 1, columns, dtype=np.float32)
    with (tmp_path / "w.bin").open("wb") as file:
        file.write(row.tobytes())
        file.truncate(rows * columns * 4)
    g = new_graph()
    g.tensors.append(TensorProto(name="w", data_type=F32, dims=[rows, columns], data_location=TensorProto.EXTERNAL))
    g.tensors[0].external_data.add(key="location", value="w.bin")
    g.output(g.op("MatMul", "w", g.input("x", [columns, 1]), out="y"), [rows, 1])
    path = quantize(save(g.model(), tmp_path), tmp_path / "out", modes=["q8"])["q8"]
    assert len(nodes(path, "DequantizeLinear")) == 1
    y = infer(path, [{"x": row[:, None]}])[0]["y"]
    np.testing.assert_allclose(y[:2, 0], [row @ row, 0], rtol=1e-3)


def test_report_gives_the_reason_for_a_weight_left_in_float(tmp_path):
    g = new_graph()
    g.output(
        g.op("Greater", g.input("x", [128, 128]), g.weight("limits", 128, 128), out="y"), [128, 128], TensorProto.BOOL
    )
    report = json.loads(run("quantize", save(g.model(), tmp_path), "--modes", "q8", "--json").stdout)
    (variant,) = report["models"][0]["variants"]
    (kept,) = variant["kept"]
    assert (kept["name"], kept["bytes"]) == ("limits", 128 * 128 * 4)
    assert "a comparison" in kept["reason"]
    assert tensors(variant["path"])["limits"].dtype == np.float32
