"""The graphs on which a quantizer easily goes wrong come out right, however the runtime optimises and computes them."""

import functools
import json
import os

import fault_graphs
import fault_siblings
import numpy as np
import onnx
import onnxruntime
import pytest
from apart import CrashError, apart
from cases import CASES, F32, I64, Graph
from harness import TOLERANCE, attributes, check, interface, nodes, quantize, relative_error, run, save
from reference_operators import in_true_half
from test_fp16 import NOT_IN_REFERENCE, computes_in

GRAPHS = {**fault_graphs.FAULTS, **fault_siblings.SIBLINGS, **CASES}
LARGEST_ERROR = {**fault_graphs.LARGEST_ERROR, **fault_siblings.LARGEST_ERROR}
MODES = ("q8", "q4", "fp16", "q4f16")
LEVELS = list(onnxruntime.GraphOptimizationLevel.__members__)
# onnxruntime 1.20.1 has no LinearAttention.
NEWEST_ONLY = {"state_without_past", "state_with_past"}
NAMES = [pytest.param(name, marks=[pytest.mark.newest] if name in NEWEST_ONLY else []) for name in GRAPHS]


def results_at(level, path, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        return [session.run(None, feed) for feed in feeds]
    except Exception as error:  # The runtime's own exceptions cannot be sent to another process.
        raise RuntimeError(f"{level}: {error}") from None


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """The float model, its feeds, its results and {mode: path}, made once for each graph."""

    @functools.cache
    def make(name):
        model, feeds = GRAPHS[name]()
        folder = tmp_path_factory.mktemp(name)
        source = save(model, folder / "input")
        return model, feeds, results_at("ORT_DISABLE_ALL", source, feeds), quantize(source, folder, modes=MODES)

    return make


def assert_right(name, mode, actual, expected, where):
    for got_all, wanted_all in zip(actual, expected, strict=True):
        for got, wanted in zip(got_all, wanted_all, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (mode, where)
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted, f"{mode}, {where}")
            elif name in LARGEST_ERROR:
                assert np.abs(got - wanted).max() <= LARGEST_ERROR[name], (mode, where)
            else:
                assert relative_error(got, wanted) <= TOLERANCE[mode], (mode, where)


@pytest.mark.parametrize("name", NAMES)
def test_right_at_every_level_of_optimisation(variants, name):
    model, feeds, expected, paths = variants(name)
    for mode, path in paths.items():
        check(path)
        assert interface(path) == interface(model)
        for level in LEVELS:
            assert_right(name, mode, apart(results_at, level, path, feeds), expected, level)


def has_only_standard_operators(name):
    return not any(node.domain == "com.microsoft" for node in nodes(GRAPHS[name]()[0]))


@pytest.mark.newest
@pytest.mark.parametrize("name", [n for n in GRAPHS if n not in NOT_IN_REFERENCE and has_only_standard_operators(n)])
def test_right_in_true_float16(variants, name):
    _, feeds, expected, paths = variants(name)
    for mode in ("fp16", "q4f16"):
        actual = [list(outputs.values()) for outputs in in_true_half(onnx.load(paths[mode]), feeds)]
        assert_right(name, mode, actual, expected, "onnx.reference")


def test_a_crash_fails_only_its_own_call():
    with pytest.raises(CrashError):
        apart(os._exit, 1)
    assert apart(abs, -2) == 2


def kept_weights(model, folder, mode):
    report = run("quantize", save(model, folder), "--modes", mode, "--dry-run", "--json")
    (variant,) = json.loads(report.stdout)["models"][0]["variants"]
    return {weight["name"]: weight["reason"] for weight in variant["kept"]}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "weight", "reason"),
    [
        ("box_anchors", "anchors", "grid of positions"),
        ("gathered_divisor", "table", "logarithm or a divisor"),
        ("spectrum_of_pcm", "cos", "logarithm or a divisor"),
        ("spectrum_by_matmul", "basis", "sinusoids"),
    ],
)
def test_summary_says_why_a_weight_stays(tmp_path, name, weight, reason, mode):
    kept = kept_weights(GRAPHS[name]()[0], tmp_path, mode)
    assert reason in kept[weight]
    assert "w" not in kept


def log_of_one_plus(g, h):
    return g.op("Log", g.op("Add", g.op("Relu", h), g.constant(1.0)))


def over_its_length(g, h):
    return g.op("Div", h, g.op("Sqrt", g.op("Add", g.op("ReduceSumSquare", h, axes=[1]), g.constant(1e-6))))


def log_of_softmax(g, h):
    return g.op("Log", g.op("Softmax", h))


def softplus(g, h):
    return g.op("Log", g.op("Add", g.op("Exp", h), g.constant(1e-3)))


@pytest.mark.parametrize("ending", [log_of_one_plus, over_its_length, log_of_softmax, softplus])
def test_learned_weights_before_a_harmless_logarithm_or_divisor_shrink(tmp_path, ending):
    g = Graph("main", np.random.RandomState(0))
    h = g.op("Gather", g.tensor("table", g.normal(200, 128)), g.input("ids", ["n"], I64))
    g.output(ending(g, g.linear(h, "w", 128, 128)), ["n", 128])
    assert kept_weights(g.model(), tmp_path, "q8") == {}


def test_a_small_table_before_a_spelled_out_norm_shrinks(tmp_path):
    g = Graph("main", np.random.RandomState(0))
    ids = g.input("ids", ["n"], I64)
    rows = [g.op("Gather", g.tensor(name, g.normal(count, 128)), ids) for name, count in [("a", 8000), ("b", 64)]]
    h = g.op("Add", *rows)
    square = g.op("Add", g.op("ReduceMean", g.op("Mul", h, h), axes=[-1]), g.constant(1e-6))
    g.output(g.op("Div", h, g.op("Sqrt", square)), ["n", 128])
    assert kept_weights(g.model(), tmp_path, "q8") == {}


@pytest.mark.parametrize("name", ["raw_features", "features_every_size"])
def test_uneven_features_are_balanced_and_not_kept(variants, name):
    model, _, _, paths = variants(name)
    assert nodes(paths["q8"], "MatMulInteger")
    assert paths["q8"].stat().st_size < 0.5 * model.ByteSize()


@pytest.mark.newest
@pytest.mark.parametrize("op_type", ["Expm1", "Log1p"])
def test_new_exponentials_and_logarithms_compute_in_float32(tmp_path, op_type):
    converted = onnx.load(quantize(fault_siblings.around(op_type), tmp_path, modes=["fp16"])["fp16"])
    assert computes_in(converted, op_type) == {F32}


@pytest.mark.newest
@pytest.mark.parametrize(("name", "mode"), [("plain_mlp", "q2f16"), ("already_fp16", "q2f16"), ("already_fp16", "q2")])
def test_two_bit_products_compute_in_float32(tmp_path, name, mode):
    """onnxruntime 1.26 and 1.27 load the float16 form, and fail when they run it."""
    converted = onnx.load(quantize(CASES[name]()[0], tmp_path, "--target", "tjs4", modes=[mode])[mode])
    casts = {node.output[0]: attributes(node)["to"] for node in nodes(converted, "Cast")}
    types = casts | {tensor.name: tensor.data_type for tensor in converted.graph.initializer}
    assert {types[node.input[2]] for node in nodes(converted, "MatMulNBits")} == {F32}
