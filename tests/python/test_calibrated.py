"""`quantize --calibration` gives valid models, and each of its methods brings them closer."""

import json
import os

import harness
import numpy as np
import pytest
from calibrating import calibrated, lifelike_feeds, mean_error, new_graph
from cases import F16, F32
from harness import DEFAULT_MODES, IS_ORACLE, TOLERANCE, TWO_BIT_MODES, infer, nodes, quantize, relative_error
from random_graphs import generate
from test_cases import ALL_CASES, assert_faithful, original
from test_fp16 import computes_in, in_true_half
from test_random_graphs import WEIGHT_NOISE

DEPTH = 192
SEEDS = range(*map(int, os.environ.get("ONNXQ_RANDOM_SEEDS", "20").split(":")))
HELD_OUT = lifelike_feeds(1, 256, DEPTH, 1)


def one_product():
    g = new_graph()
    g.output(g.linear(g.input("x", ["n", DEPTH]), "w", DEPTH, 256, out="y"), ["n", 256])
    return g.model()


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    return calibrated(one_product(), lifelike_feeds(4, 1024, DEPTH, 0), tmp_path_factory.mktemp("product"))


def error_with(source, folder, mode, *flags):
    return mean_error(quantize(source, folder, *flags, modes=[mode])[mode], source, HELD_OUT)


@pytest.mark.parametrize("name", ALL_CASES)
def test_every_mode_of_a_case(tmp_path, name):
    source, stats = calibrated(original(name).model, original(name).feeds, tmp_path)
    for mode, path in quantize(source, tmp_path / "out", "--calibration", stats).items():
        assert_faithful(name, path, TOLERANCE[mode])
    static = quantize(source, tmp_path / "static", "--calibration", stats, "--static", modes=["q8"])["q8"]
    assert_faithful(name, static, TOLERANCE["q8"])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_mode_of_a_random_graph(tmp_path, seed):
    graph = generate(seed)
    source, stats = calibrated(graph.model, graph.feeds, tmp_path)
    modes = DEFAULT_MODES if IS_ORACLE else DEFAULT_MODES + TWO_BIT_MODES
    variants = [*quantize(source, tmp_path / "out", "--calibration", stats, modes=modes).items()]
    variants += quantize(source, tmp_path / "static", "--calibration", stats, "--static", modes=["q8"]).items()
    expected = infer(source, graph.feeds)
    perturbed = {noise: infer(generate(seed, noise).model, graph.feeds) for noise in {WEIGHT_NOISE[m] for m in modes}}
    for mode, path in variants:
        harness.check(path)
        assert harness.interface(path) == harness.interface(source), mode
        for got, wanted, noisy in zip(infer(path, graph.feeds), expected, perturbed[WEIGHT_NOISE[mode]], strict=True):
            assert all(np.isfinite(value).all() for value in got.values()), path
            for name in graph.smooth_outputs:
                limit = max(TOLERANCE[mode], 3 * relative_error(noisy[name], wanted[name]))
                assert relative_error(got[name], wanted[name]) <= limit < np.inf, (path, name)


@pytest.mark.parametrize("mode", ["q4", "q2"])
def test_each_method_lowers_the_error_on_other_inputs(product, tmp_path, mode):
    source, stats = product
    errors = [error_with(source, tmp_path, mode, "--accuracy_level", 0)]
    for methods in ("", ",smooth", ",smooth,gptq"):
        scheme = f"w={mode},block=32{methods}"
        errors.append(
            error_with(source, tmp_path, mode, "--accuracy_level", 0, "--calibration", stats, "--set", scheme)
        )
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.3 * errors[0]
    assert error_with(source, tmp_path, mode, "--accuracy_level", 0, "--calibration", stats) == errors[-1]


def test_eight_bits_are_smoothed(product, tmp_path):
    source, stats = product
    assert error_with(source, tmp_path, "q8", "--calibration", stats) < 0.7 * error_with(source, tmp_path, "q8")


@pytest.mark.parametrize("rows", [1, 4, 32, DEPTH])
def test_little_data_is_no_worse_than_rounding(tmp_path, rows):
    """In independent channels, every correlation that the data shows is noise."""
    rng = np.random.default_rng(rows)
    few, others = ([{"x": rng.standard_normal((count, DEPTH), np.float32)}] for count in (rows, 512))
    source, stats = calibrated(one_product(), few, tmp_path)
    ours = quantize(source, tmp_path / "ours", "--calibration", stats, modes=["q4"])["q4"]
    plain = quantize(source, tmp_path / "plain", "--method", "rtn", modes=["q4"])["q4"]
    assert mean_error(ours, source, others) < mean_error(plain, source, others)


def test_output_depends_on_neither_threads_nor_memory_nor_instructions(product, tmp_path):
    source, stats = product
    runs = [(["--threads", 1], {}), (["--threads", 3, "--memory", "1MB"], {})]
    runs += [([], {"ONNXQ_SIMD": target}) for target in harness.simd_targets()]
    written = []
    for index, (flags, env) in enumerate(runs):
        quantize(source, tmp_path / str(index), "--calibration", stats, *flags, modes=["q8", "q4", "q2"], env=env)
        written.append(harness.contents(tmp_path / str(index)))
    assert all(files == written[0] for files in written)


def test_a_recipe_needs_its_calibration_and_gives_the_same_bytes(product, tmp_path):
    source, stats = product
    recipe = tmp_path / "recipe.json"
    quantize(source, tmp_path / "first", "--calibration", stats, "--save-recipe", recipe)
    assert "gptq" in json.loads(recipe.read_text())["models"]["model"]["q4"]["weights"]["w"]
    harness.run("quantize", source, "-o", tmp_path / "again", "--recipe", recipe, "--calibration", stats)
    assert harness.contents(tmp_path / "first") == harness.contents(tmp_path / "again")
    refused = harness.run("quantize", source, "-o", tmp_path / "without", "--recipe", recipe, status=None)
    assert refused.returncode
    assert "--calibration" in refused.stderr


@pytest.mark.parametrize("mode", ["q8", "q4"])
@pytest.mark.parametrize("other_reader", [False, True])
def test_factors_go_into_a_norm_that_only_the_products_read(tmp_path, mode, other_reader):
    g = new_graph()
    gain, bias = g.tensor("gain", 1 + g.normal(DEPTH, scale=0.2)), g.tensor("bias", g.normal(DEPTH, scale=0.2))
    normed = g.op("LayerNormalization", g.input("x", ["n", DEPTH]), gain, bias)
    for name in ("query", "key"):
        g.output(g.linear(normed, f"{name}.weight", DEPTH, 128, out=name), ["n", 128])
    if other_reader:
        g.output(g.op("Neg", normed, out="other"), ["n", DEPTH])
    source, stats = calibrated(g.model(), lifelike_feeds(1, 512, DEPTH, 0), tmp_path)
    variant = quantize(source, tmp_path / "out", "--calibration", stats, modes=[mode])[mode]
    harness.assert_close(infer(variant, HELD_OUT), infer(source, HELD_OUT), TOLERANCE[mode])
    assert any(normed in node.input for node in nodes(variant, "Mul")) == other_reader


@pytest.mark.parametrize(("size", "types"), [(1, {F16}), (1e5, {F32, F16})])
def test_float16_spares_the_nodes_that_would_overflow(tmp_path, size, types):
    g = new_graph()
    hidden = g.op("Tanh", g.linear(g.input("x", ["n", 64]), "first", 64, 64))
    g.output(g.linear(hidden, "second", 64, 64, out="y"), ["n", 64])
    feeds = [{"x": g.normal(8, 64, scale=size)}]
    source, stats = calibrated(g.model(), feeds, tmp_path)
    variant = harness.load(quantize(source, tmp_path / "out", "--calibration", stats, modes=["fp16"])["fp16"])
    assert computes_in(variant, "MatMul") == types
    harness.assert_close(in_true_half(variant, feeds), infer(source, feeds), TOLERANCE["fp16"])
    blind = harness.load(quantize(source, tmp_path / "blind", modes=["fp16"])["fp16"])
    assert np.isfinite(in_true_half(blind, feeds)[0]["y"]).all() == (size == 1)


def test_float16_takes_nodes_that_the_weights_alone_made_suspect(tmp_path):
    g = new_graph()
    large = g.op("MatMul", g.input("x", ["n", 64]), g.tensor("large", g.normal(64, 64, scale=50)))
    g.output(g.linear(large, "second", 64, 64, out="y"), ["n", 64])
    source, stats = calibrated(g.model(), g.x_feed(64), tmp_path)
    assert F32 in computes_in(harness.load(quantize(source, tmp_path, modes=["fp16"])["fp16"]), "MatMul")
    variant = quantize(source, tmp_path, "--calibration", stats, modes=["fp16"])["fp16"]
    assert computes_in(harness.load(variant), "MatMul") == {F16}
