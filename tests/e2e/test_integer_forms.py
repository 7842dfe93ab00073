"""Outside --compat, signed weights cannot saturate and Conv takes only forms that every runtime loads.

These tests read the stored tensors, because a processor with VNNI would hide saturation at run time.
"""

import json

import numpy as np
import pytest
from cases import CASES, Graph
from harness import TOLERANCE, assert_close, attributes, infer, load, nodes, quantize, tensors

# x86 without VNNI adds two neighbouring u8 x s8 products in 16 bits, and 255 * 128 is the most that fits.
MAX_PAIR_SUM = 128

SETTINGS = [
    (),
    ("--per_channel", "true", "--reduce_range", "false", "--weight_type", "QInt8"),
    ("--per_channel", "false", "--reduce_range", "false", "--weight_type", "QInt8"),
    ("--per_channel", "true", "--reduce_range", "true", "--weight_type", "QInt8"),
]
every_setting = pytest.mark.parametrize("flags", SETTINGS, ids=lambda flags: "-".join(flags[1::2]) or "default")

DISTRIBUTIONS = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "positive": lambda rng, shape: rng.uniform(0.9, 1, shape),
    "negative constant": lambda rng, shape: np.full(shape, -0.3),
    "ties": lambda rng, shape: rng.randint(-127, 128, shape) / 2,
}


def stored_operand(model, name):
    """The array that a node receives as `name`, through the views that onnxq puts on shared weights."""
    stored = tensors(model)
    if name in stored:
        return stored[name]
    (producer,) = [node for node in nodes(model) if name in node.output]
    source = stored_operand(model, producer.input[0])
    if producer.op_type == "Transpose":
        return source.transpose(attributes(producer).get("perm"))
    assert producer.op_type == "Reshape"
    return source.reshape(stored[producer.input[1]])


def signed_weights(path):
    """Each int8 weight of an integer product, with the summed axis second to last."""
    model = load(path)
    positions = {"MatMulInteger": [1], "DynamicQuantizeLSTM": [1, 2], "QAttention": [1]}
    names = [node.input[index] for node in nodes(model) for index in positions.get(node.op_type, [])]
    return [weight for name in names if (weight := stored_operand(model, name)).dtype == np.int8]


def largest_pair_sum(weight):
    pairs = weight.shape[-2] // 2 * 2
    return np.abs(weight[..., 0:pairs:2, :].astype(np.int32) + weight[..., 1:pairs:2, :]).max()


def products(distribution):
    g = Graph("main", np.random.RandomState(0))

    def weight(name, *shape):
        return g.tensor(name, DISTRIBUTIONS[distribution](g.rng, shape), np.float32)

    x = g.input("x", [2, 4, 131])
    g.output(g.op("MatMul", x, weight("w", 131, 97)), [2, 4, 97])
    g.output(g.op("MatMul", x, weight("w_batched", 2, 131, 96)), [2, 4, 96])
    g.output(g.op("MatMul", x, g.op("Transpose", weight("w_transposed", 95, 131))), [2, 4, 95])
    g.output(g.op("Gemm", g.op("Flatten", x, axis=2), weight("w_gemm", 94, 131), transB=1), [8, 94])
    g.output(
        g.op("LSTM", x, weight("w_lstm", 1, 260, 131), weight("r_lstm", 1, 260, 65), hidden_size=65), [2, 1, 4, 65]
    )
    return g.model()


@every_setting
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_signed_pairs_cannot_saturate(tmp_path, distribution, flags):
    for path in quantize(products(distribution), tmp_path, *flags, modes=["q8", "int8"]).values():
        weights = signed_weights(path)
        assert len(weights) >= 3
        for weight in weights:
            assert largest_pair_sum(weight) <= MAX_PAIR_SUM


def test_pair_rule_keeps_more_range_than_seven_bits(tmp_path):
    weights = signed_weights(quantize(products("heavy tails"), tmp_path, modes=["int8"])["int8"])
    assert min(np.abs(weight.astype(np.int32)).max() for weight in weights) > 100


def test_compat_does_saturate(tmp_path):
    """The control: the measure above tells the two behaviours apart."""
    weights = signed_weights(quantize(CASES["u8s8_saturation"]()[0], tmp_path, "--compat", modes=["int8"])["int8"])
    assert [largest_pair_sum(weight) > MAX_PAIR_SUM for weight in weights] == [True]


def assert_portable_conv(path, model, feeds):
    stored = tensors(path)
    for node in nodes(path, "ConvInteger"):
        assert stored[node.input[1]].dtype == np.uint8
        assert node.input[2], "a weight's zero point without the activation's crashes onnxruntime 1.14 to 1.21"
        assert stored[node.input[3]].size == 1
    assert path.stat().st_size < 0.4 * model.ByteSize()
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q8"])


@every_setting
def test_conv_is_portable_whatever_the_flags(tmp_path, flags):
    model, feeds = CASES["conv_variants"]()
    for path in quantize(model, tmp_path, *flags, modes=["q8", "int8", "uint8"]).values():
        assert_portable_conv(path, model, feeds)


@pytest.mark.parametrize("name", ["conv_variants", "u8s8_saturation"])
def test_a_config_cannot_ask_for_an_unsafe_form(tmp_path, name):
    model, feeds = CASES[name]()
    entry = {"op_types": sorted({node.op_type for node in nodes(model)}), "weight_type": "QInt8"}
    config = tmp_path / "given.json"
    config.write_text(json.dumps({"per_channel": True, "reduce_range": False, "per_model_config": {"model": entry}}))
    path = quantize(model, tmp_path / "out", "--config", config, modes=["q8"])["q8"]
    assert_portable_conv(path, model, feeds)
    assert nodes(path, "MatMulInteger") or name == "conv_variants"
    assert all(largest_pair_sum(weight) <= MAX_PAIR_SUM for weight in signed_weights(path))


def test_scales_are_per_channel_by_default(tmp_path):
    model, feeds = CASES["outlier_columns"]()
    expected = infer(model, feeds)
    assert_close(infer(quantize(model, tmp_path / "default", modes=["q8"])["q8"], feeds), expected, TOLERANCE["q8"])
    per_tensor = quantize(model, tmp_path / "per_tensor", "--per_channel", "false", modes=["q8"])["q8"]
    with pytest.raises(AssertionError, match="relative error"):
        assert_close(infer(per_tensor, feeds), expected, TOLERANCE["q8"])
