"""--compat gives a right model, and says so, where the old script gives a crash or a wrong one."""

import json

import harness
import numpy as np
import onnx
import pytest
from cases import CASES, I64, Graph
from compat_graphs import MICROSOFT, SOUND, UNSOUND, build
from onnx import helper


def quantize(model, folder, mode, *flags):
    """The output's path, and its entry in the report."""
    result = harness.run("quantize", harness.save(model, folder), "--compat", "--json", "--modes", mode, *flags)
    return harness.output_path(folder, mode), json.loads(result.stdout)["models"][0]["variants"][0]


def warns(report, phrase):
    return any(phrase in warning for warning in report["warnings"])


def reasons(report):
    return {kept["name"]: kept["reason"] for kept in report["kept"]}


@pytest.mark.parametrize("name", UNSOUND)
def test_a_right_model_and_a_warning_where_the_old_script_fails(tmp_path, name):
    builder, warning, flags = UNSOUND[name]
    model, feeds = build(builder)
    path, report = quantize(model, tmp_path, "uint8", *flags)
    assert warns(report, warning), report["warnings"]
    harness.check(path)
    assert harness.interface(path) == harness.interface(model)
    assert any(tensor.dtype.itemsize == 1 and tensor.size > 16 for tensor in harness.tensors(path).values())
    for optimize in (True, False):
        harness.assert_close(harness.infer(path, feeds, optimize), harness.infer(model, feeds), 0.05)


@pytest.mark.parametrize(("mode", "tolerance"), [("uint8", 0.05), ("q4", 0.25), ("q4f16", 0.25), ("bnb4", 0.25)])
@pytest.mark.parametrize("name", CASES)
def test_every_case_runs(tmp_path, name, mode, tolerance):
    model, feeds = CASES[name]()
    # The 8-bit format loses the small columns of this case unless each has a scale of its own.
    path, _ = quantize(model, tmp_path, mode, *["--per_channel"][: name == "outlier_columns"])
    harness.check(path)
    assert harness.interface(path) == harness.interface(model)
    harness.assert_close(harness.infer(path, feeds), harness.infer(model, feeds), tolerance)


def test_sound_graphs_give_no_warning(tmp_path):
    for name, builder in SOUND.items():
        _, report = quantize(build(builder), tmp_path / name, "uint8", "--reduce_range")
        assert report["warnings"] == [], name


@pytest.mark.parametrize("mode", ["int8", "q4", "bnb4"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("side", [8, 1024])
def test_a_weight_that_is_not_finite_stays_in_float(tmp_path, mode, bad, side):
    g = Graph("main", np.random.RandomState(0))
    damaged = g.matrix(side, side)
    damaged[side // 3, 5] = bad
    x = g.input("x", ["n", side])
    g.output(g.op("MatMul", x, g.tensor("damaged", damaged)), ["n", side])
    g.output(g.linear(x, "healthy", side, 8), ["n", 8])
    path, report = quantize(g.model(), tmp_path, mode)
    tensors = harness.tensors(path)
    assert tensors["damaged"].tobytes() == damaged.tobytes()
    assert "healthy" not in tensors
    assert warns(report, '"damaged": not quantized, because it holds NaN or infinity')


def test_a_range_that_overflows_stays_in_float(tmp_path):
    g = Graph("main", np.random.RandomState(0))
    g.output(g.op("Gather", g.tensor("table", [-3e38, 3e38], np.float32), g.input("ids", [1], I64)), [1])
    path, report = quantize(g.model(), tmp_path, "int8")
    assert list(harness.tensors(path)) == ["table"]
    assert warns(report, "overflow")


@pytest.mark.parametrize(
    ("name", "flags", "phrase", "expected"),
    [
        ("gemms", [], "saturate", True),
        ("gemms", ["--reduce_range"], "saturate", False),
        ("convs", [], "ConvInteger with int8", True),
    ],
)
def test_forms_at_risk_on_some_runtimes_are_warned_of(tmp_path, name, flags, phrase, expected):
    _, report = quantize(build(SOUND[name]), tmp_path, "int8", *flags)
    assert warns(report, phrase) == expected


@pytest.mark.parametrize("mode", ["int8", "q4"])
def test_each_large_weight_left_in_float_has_its_reason(tmp_path, mode):
    g = Graph("main", np.random.RandomState(0))
    x, side = g.input("x", ["n", 128]), 128
    g.output(g.op("Gemm", x, g.weight("scaled", side, side), alpha=2.0), ["n", side])
    g.output(g.op("Gather", g.weight("blocked", side, side), g.input("ids", ["n"], I64)), ["n", side])
    g.output(g.linear(x, "quantized", side, side), ["n", side])
    _, report = quantize(g.model(), tmp_path, mode, "--op_block_list", "Gather")
    found = reasons(report)
    assert found.keys() == {"scaled", "blocked"}
    assert "Gemm" in found["scaled"]
    assert ("op_block_list" in found["blocked"]) == (mode == "int8")


@pytest.mark.parametrize("mode", ["int8", "q4", "bnb4"])
def test_kept_weights_are_stored_exactly_as_they_were(tmp_path, mode):
    g = Graph("main", np.random.RandomState(0))
    x = g.input("x", ["n", 128])
    g.output(g.op("Gemm", x, g.weight("kept_transposed", 96, 128), transB=1), ["n", 96])
    g.output(g.linear(x, "kept_plain", 128, 96), ["n", 96])
    g.output(g.linear(x, "other", 128, 96), ["n", 96])
    model = g.model()
    path, report = quantize(model, tmp_path, mode, "--keep", "kept_*")
    before, after = harness.tensors(model), harness.tensors(path)
    assert reasons(report).keys() == {"kept_transposed", "kept_plain"} == before.keys() & after.keys()
    for name in reasons(report):
        assert after[name].tobytes() == before[name].tobytes()


def test_malformed_nodes_pass_through_or_are_rewritten_without_a_crash(tmp_path):
    rng = np.random.RandomState(0)
    g = Graph("main", rng)
    shapes = [(), (4,), (4, 4), (0, 4), (1, 4, 4), (2, 2, 2, 2)]
    values = [
        "",
        g.input("x", [4, 4]),
        *(g.tensor(f"w{i}", rng.normal(size=s), np.float32) for i, s in enumerate(shapes)),
    ]
    operators = ["MatMul", "Gemm", "Conv", "Gather", "Transpose", "LSTM", "Attention", "EmbedLayerNormalization"]
    for i in range(3000):
        op_type = operators[i % len(operators)]
        inputs = [rng.choice(values[: 8 if rng.rand() < 0.7 else None]) for _ in range(rng.randint(10))]
        most_outputs = 3 if op_type in operators[-3:] else 1  # The reader refuses more.
        outputs = [f"y{i}_{j}" if rng.rand() < 0.9 else "" for j in range(rng.randint(most_outputs + 1))]
        domain = MICROSOFT if op_type in operators[-2:] else ""
        g.nodes.append(helper.make_node(op_type, inputs, outputs, domain=domain, transB=[1, 0, 1.0][i % 3]))
        for output in filter(None, outputs):
            values.append(output)
            g.output(output, None)
    for mode in ("int8", "q4", "bnb4"):
        path, _ = quantize(g.model(domains=(MICROSOFT,)), tmp_path, mode, "--per_channel")
        graph = onnx.load(path).graph
        defined = {"", "x", *(tensor.name for tensor in graph.initializer)}
        for node in graph.node:
            assert defined.issuperset(node.input)
            assert defined.isdisjoint(filter(None, node.output))
            defined.update(node.output)
        assert defined.issuperset(output.name for output in graph.output)
