"""The optimised model computes what its input does. ONNXQ_RANDOM_SEEDS=N tries seeds 0 to N - 1, and A:B a range."""

import dataclasses
import json
import os
from collections import Counter

import numpy as np
import onnx
import pytest
from cases import CASES, Graph
from harness import TOLERANCE, assert_close, check, infer, interface, nodes, quantize, run, save, tensors
from more_cases import MORE_CASES
from random_graphs import generate
from reference_operators import in_true_half
from test_golden import listener
from transformer_graphs import DECODER, ENCODER, FLAWS, HEADS, random_style, transformer

SEEDS = range(*map(int, os.environ.get("ONNXQ_RANDOM_SEEDS", "60").split(":")))
LIMIT = 1e-4
ACTIVATIONS = {"gelu": "Gelu", "tanh": "FastGelu", "silu": "QuickGelu", "quick": "QuickGelu", "relu": "Relu"}


def optimized(model, feeds, folder, *flags):
    """Holds the result to its input, and returns its operators and the report's fusions."""
    path = folder / "fast" / "model.onnx"
    report = json.loads(run("optimize", save(model, folder), "-o", path, "--json", *flags).stdout)
    check(path)
    assert interface(path) == interface(model)
    for optimize in (False, True):
        assert_close(infer(path, feeds, optimize), infer(model, feeds, optimize), LIMIT)
    return Counter(node.op_type for node in nodes(path)), report["models"][0]["fusions"]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_spelling_is_fused(tmp_path, seed):
    style = random_style(seed)
    optimized(*transformer(style, seed), tmp_path, "--target", "ort")
    operators, fusions = optimized(*transformer(style, seed), tmp_path)
    copies = 1 + style.branches
    gains = style.cache or style.groups < HEADS or style.mask == "none"
    reason = "" if gains else "with a mask and no cache, the fused operator is no faster"
    assert {"pattern": "attention", "count": copies, "reason": reason} in fusions
    assert bool(operators["MultiHeadAttention"]) == gains
    assert operators[ACTIVATIONS[style.activation.split()[0]]] == copies
    assert operators["RotaryEmbedding"] == 2 * copies * bool(style.turned)
    assert sum(fusion["count"] for fusion in fusions if "Norm" in fusion["pattern"]) == 3 * copies
    # Behind a mask in standard operators, the terms of a sum are not always known to have one shape.
    joined = {2 * copies, *([] if gains else [copies])} if style.norm.startswith("rms") else {0}
    assert operators["SkipSimplifiedLayerNormalization"] in joined
    assert operators["LayerNormalization"] == 3 * copies * (style.norm.startswith("layer") and style.opset >= 17)


@pytest.mark.parametrize("seed", range(max(3, len(SEEDS) // 20)))
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_near_miss_keeps_its_meaning(tmp_path, flaw, seed):
    operators, _ = optimized(*transformer(random_style(f"{flaw}{seed}", flaw), seed), tmp_path)
    assert FLAWS[flaw][0] not in operators


@pytest.mark.parametrize("seed", SEEDS[::6])
def test_the_oldest_target_gets_standard_operators(tmp_path, seed):
    optimized(*transformer(random_style(seed), seed), tmp_path, "--target", "tjs2")
    assert {node.domain for node in nodes(tmp_path / "fast" / "model.onnx")} == {""}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_keeps_its_meaning(tmp_path, seed):
    graph = generate(seed)
    optimized(graph.model, graph.feeds, tmp_path)


@pytest.mark.parametrize("name", [*CASES, *MORE_CASES])
def test_a_case_keeps_its_meaning(tmp_path, name):
    model, feeds = (CASES | MORE_CASES)[name]()
    path = tmp_path / "fast" / "model.onnx"
    run("optimize", save(model, tmp_path), "-o", path)
    assert_close(infer(path, feeds, optimize=False), infer(model, feeds, optimize=False), LIMIT)


def test_the_summary_says_why_a_near_miss_stays(tmp_path):
    model, feeds = transformer(dataclasses.replace(DECODER, flaw="weights are an output"))
    _, fusions = optimized(model, feeds, tmp_path)
    assert {"pattern": "attention", "count": 1, "reason": "one of its steps is also read elsewhere"} in fusions
    for verb in ("inspect", "quantize", "optimize"):
        assert "one of its steps is also read elsewhere" in run(verb, tmp_path / "model.onnx").stdout


@pytest.mark.parametrize("transposed", [False, True])
def test_norms_fold_into_a_conv(tmp_path, transposed):
    g = Graph("main", np.random.RandomState(0))
    direction = g.tensor("v", g.normal(16, 16, 5))
    lengths = g.op("ReduceL2", direction, axes=[1, 2])
    filters = g.op("Mul", g.op("Div", direction, lengths), g.tensor("g", g.normal(16, 1, 1)))
    h = g.op("ConvTranspose" if transposed else "Conv", g.input("x", [2, 16, "t"]), filters)
    statistics = [g.tensor(name, 0.5 + g.normal(16) ** 2) for name in ("gain", "bias", "mean", "variance")]
    g.output(g.op("BatchNormalization", h, *statistics), [2, 16, None])
    operators, _ = optimized(g.model(), [{"x": g.normal(2, 16, 9)}], tmp_path)
    assert operators.total() == 1


@pytest.mark.parametrize(
    ("activation", "numbers"), [("Tanh", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4]), ("Clip", [-0.5, 1.0])]
)
def test_a_fused_conv_with_a_sum_is_taken_apart(tmp_path, activation, numbers):
    g = Graph("main", np.random.RandomState(0))
    x, filters = g.input("x", [1, 32, 4, 4]), g.tensor("w", g.normal(32, 32, 1, 1, scale=0.2))
    settings = {"activation": activation} | ({"activation_params": numbers} if numbers else {})
    g.output(g.op("FusedConv", x, filters, "", x, domain="com.microsoft", **settings), [1, 32, 4, 4])
    model, feeds = g.model(domains=("com.microsoft",)), [{"x": g.normal(1, 32, 4, 4)}]
    run("optimize", save(model, tmp_path))
    assert not nodes(tmp_path / "optimized" / "model.onnx", "FusedConv")
    assert_close(infer(tmp_path / "optimized" / "model.onnx", feeds), infer(model, feeds, optimize=False), LIMIT)


# Variants of an optimised model


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_every_variant_of_a_fused_layer_is_right(tmp_path, seed):
    model, feeds = transformer(random_style(seed), seed)
    expected = infer(model, feeds)
    for mode, path in quantize(model, tmp_path).items():
        check(path)
        assert interface(path) == interface(model)
        # Seven weights lie on the way, and scores without a scale magnify their errors.
        assert_close(infer(path, feeds), expected, 2 * TOLERANCE[mode])


@pytest.mark.newest
@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_fused_layer_is_right_in_true_float16(tmp_path, seed):
    model, feeds = transformer(dataclasses.replace(random_style(seed), branches=False), seed)
    flags = ["--target", "ort", "--set", "words=fp16"]
    for path in quantize(model, tmp_path, *flags, modes=["fp16", "q4f16"]).values():
        assert_close(in_true_half(onnx.load(path), feeds), infer(path, feeds), TOLERANCE["fp16"])


def balancing_steps(path):
    return [node for node in nodes(path, "Mul") if node.input[1].endswith("_balance")]


@pytest.mark.parametrize("scheme", ["q4,smooth,block=32", "int8,smooth"])
def test_balancing_folds_into_norms_and_the_product_before(tmp_path, scheme):
    model, feeds = transformer(dataclasses.replace(DECODER, biases=True))
    flags = [word for name in ("q", "k", "v", "gate", "up", "down") for word in ("--set", f"{name}={scheme}")]
    plain = quantize(model, tmp_path / "plain", *flags, "--no-optimize", modes=["q4"])["q4"]
    folded = quantize(model, tmp_path, *flags, modes=["q4"])["q4"]
    assert balancing_steps(plain)
    assert not balancing_steps(folded)
    assert_close(infer(folded, feeds), infer(model, feeds), TOLERANCE["q4"])


@pytest.mark.parametrize("turned", [False, True])
def test_products_of_one_value_become_one(tmp_path, turned):
    g = Graph("main", np.random.RandomState(0))
    h = g.op("Tanh", g.input("x", ["n", 128]))
    for name in "qkv":
        weight = g.weight(name, 128, 128)
        product = g.op("MatMul", h, g.op("Transpose", weight, perm=[1, 0]) if turned else weight)
        g.output(g.op("Tanh", product), ["n", 128])
    model, feeds = g.model(), g.x_feed(128)
    path = quantize(model, tmp_path, modes=["q4"])["q4"]
    assert len(balancing_steps(path)) == len(nodes(path, "MatMulNBits")) == 1
    assert onnx.helper.make_attribute("accuracy_level", 4) in nodes(path, "MatMulNBits")[0].attribute
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q4"])


def test_a_float32_cache_is_never_cast(tmp_path):
    model = onnx.load(quantize(transformer(DECODER)[0], tmp_path, "--target", "ort", modes=["q4f16"])["q4f16"])
    (attention,) = nodes(model, "MultiHeadAttention")
    assert list(attention.input[6:]) == ["past.key", "past.value"]
    assert list(attention.output[1:]) == [value.name for value in model.graph.output[1:]]


def test_float16_runs_through_fused_norms(tmp_path):
    path = quantize(transformer(DECODER)[0], tmp_path, modes=["fp16"])["fp16"]
    gains = [tensors(path)[node.input[2]] for node in nodes(path, "SkipSimplifiedLayerNormalization")]
    assert [gain.dtype for gain in gains] == [np.float16] * 2


def test_a_large_residual_stream_stays_in_float32(tmp_path):
    model, _ = transformer(DECODER)
    (down,) = (tensor for tensor in model.graph.initializer if tensor.name == "down")
    down.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(down) * 3e4, "down"))
    path = quantize(model, tmp_path, modes=["fp16"])["fp16"]
    assert tensors(path)[nodes(path, "SkipSimplifiedLayerNormalization")[-1].input[2]].dtype == np.float32


@pytest.mark.newest
@pytest.mark.parametrize("turned", [False, True])
def test_outliers_behind_a_gate_do_not_overflow(tmp_path, turned):
    """As in flan-t5: one neuron takes the first layer past 65504, and only the second has a telling estimate."""
    g = Graph("main", np.random.RandomState(0))
    x, signs = g.input("x", [1, 64]), np.sign(g.normal(1, 64))
    for layer, (scale, outlier) in enumerate([(0.2, 5), (0.8, 0)]):
        gate, up, down = (g.normal(*shape) for shape in [(64, 1024), (64, 1024), (1024, 64)])
        gate[:, 7] = up[:, 7] = 16 * signs[0] * bool(outlier)
        down[7, 5] = outlier / scale
        gates, ups = (g.op("MatMul", x, g.tensor(f"{name}{layer}", w / 8)) for name, w in [("g", gate), ("u", up)])
        weight = g.tensor(f"down{layer}", (down.T.copy() if turned else down) * scale)
        weight = g.op("Transpose", weight, perm=[1, 0]) if turned else weight
        g.output(g.op("MatMul", g.op("Mul", g.op("Relu", gates), ups), weight), [1, 64])
    model, feeds = g.model(), [{"x": signs}]
    variant = onnx.load(quantize(model, tmp_path, "--no-optimize", modes=["fp16"])["fp16"])
    assert_close(in_true_half(variant, feeds), infer(model, feeds), TOLERANCE["fp16"])


def test_a_blocked_operator_is_not_fused_away(tmp_path):
    model, _ = transformer(dataclasses.replace(ENCODER, mask="none"))
    assert not nodes(quantize(model, tmp_path, modes=["fp16"])["fp16"], "Softmax")
    blocked = onnx.load(quantize(model, tmp_path, "--op_block_list", "Softmax", "Erf", modes=["fp16"])["fp16"])
    assert len(nodes(blocked, "Softmax")) == len(nodes(blocked, "Erf")) == 1


def test_a_pattern_applies_to_a_constant_that_was_merged(tmp_path):
    for flags, dtype in [((), np.float16), (("--keep", "variance"), np.float32)]:
        path = quantize(listener(), tmp_path, *flags, modes=["fp16"])["fp16"]
        assert tensors(path)[nodes(path, "Conv")[0].input[2]].dtype == dtype


@pytest.mark.parametrize("style", [DECODER, dataclasses.replace(ENCODER, mask="none")])
def test_an_optimised_model_is_not_guarded_twice(tmp_path, style):
    once, _ = optimized(*transformer(style), tmp_path)
    twice, _ = optimized(onnx.load(tmp_path / "fast" / "model.onnx"), transformer(style)[1], tmp_path)
    assert once["Pad"] == twice["Pad"] == 1
