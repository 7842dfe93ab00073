"""Naming the layers that cause the error."""

import numpy as np
import onnx
import pytest
import verify_models as models
from onnxq._verify import layers as probing
from onnxq._verify import verify
from onnxruntime.quantization import quantize_dynamic


@pytest.fixture
def check(tmp_path):
    def check(model, variant, suffix="quantized", **options):
        models.write_tokenizer(tmp_path)
        models.save(variant, tmp_path / f"model_{suffix}.onnx")
        return verify(models.save(model, tmp_path / "model.onnx"), threads=1, **options)["models"][0]["variants"][0]

    return check


def suspects(variant):
    return [(layer["name"], layer["branch"]) for layer in variant["layers"] if layer["suspect"]]


def by_name(variant):
    return {layer["name"]: layer for layer in variant["layers"]}


def dynamically_quantized(model, folder):
    quantize_dynamic(
        models.save(model, folder / "in.bin"),
        folder / "out.bin",
        reduce_range=True,
        extra_options={"EnableSubgraph": True},
    )
    return onnx.load(folder / "out.bin")


@pytest.mark.parametrize("layer", ["fc0", "fc1", "fc2", "fc3"])
def test_damaged_layer_is_flagged_and_its_followers_are_not(check, tmp_path, layer):
    variant = check(models.mlp(), models.damaged(dynamically_quantized(models.mlp(), tmp_path), layer))
    assert variant["verdict"] == "suspect"
    assert suspects(variant) == [(layer, "")]
    assert by_name(variant)[layer]["share"] > 0.95
    assert all(other["error"] < 0.05 for other in variant["layers"] if other["name"] != layer)


@pytest.mark.parametrize("bits", [8, 4, 3])
def test_honest_rounding_is_explained_but_not_flagged(check, bits):
    variant = check(models.decoder(), models.rounded(models.decoder(), bits))
    assert not suspects(variant)
    assert sum(layer["share"] for layer in variant["layers"]) == pytest.approx(1)


@pytest.mark.parametrize("layer", ["embed", "value", "down", "lm_head"])
def test_damaged_weight_in_a_merged_decoder(check, tmp_path, layer):
    variant = check(models.decoder(), models.damaged(dynamically_quantized(models.decoder(), tmp_path), layer))
    assert suspects(variant) == [(layer, "")]


@pytest.mark.parametrize("branch", ["then_branch", "else_branch"])
def test_damage_in_one_branch_only(check, branch):
    variant = check(models.decoder(), models.damaged_in_branch(models.rounded(models.decoder()), branch, "up"))
    assert suspects(variant) == [("up", branch)]


def test_gate_sees_damage_that_only_the_cached_steps_show(check):
    broken = models.damaged_in_branch(models.decoder(), "then_branch", "up")
    measured = check(models.decoder(), broken, layers=False)["metrics"]
    assert measured["kl_cached"] > 3 * measured["kl"]
    assert check(models.decoder(), broken, layers=False, max_kl=2 * measured["kl"])["verdict"] == "failed"


def test_scale_moved_from_a_norm_into_the_next_weight_is_no_error(check):
    scales = np.geomspace(0.1, 10, models.WIDTH)
    moved = models.changed(models.rounded(models.mlp(), 5), lambda gain: gain / scales, "gain")
    moved = models.changed(moved, lambda weight: weight * scales[:, None], "fc0.weight")
    plain = by_name(check(models.mlp(), models.rounded(models.mlp(), 5)))
    assert by_name(check(models.mlp(), moved))["fc0"]["error"] == pytest.approx(plain["fc0"]["error"], rel=1e-3)


def test_float16_values_are_matched_by_their_suffix(check):
    variant = check(models.mlp(), models.in_float16(models.damaged(models.mlp(), "fc1")), "fp16")
    assert suspects(variant) == [("fc1", "")]
    assert by_name(variant)["fc2"]["error"] < 0.002


def test_layer_that_gives_nan_is_named(check):
    variant = check(models.mlp(), models.changed(models.mlp(), lambda weight: weight * np.nan, "fc1.weight"))
    assert variant["verdict"] == "failed"
    assert suspects(variant) == [("fc1", "")]


def test_share_follows_the_effect_on_the_output_not_the_layers_own_error(check):
    net = models.Net()
    faint = net.op("Mul", net.linear("x", "faint"), net.tensor("small", np.float32(0.001)))
    net.op("Add", net.linear("x", "loud"), faint, out="y")
    model = net.model(*([models.value(name, models.F32, 8, models.WIDTH)] for name in "xy"))
    variant = models.changed(models.rounded(model, 6), lambda weight: weight * 1.5, "faint.weight")
    found = by_name(check(model, variant))
    assert found["faint"]["error"] > 5 * found["loud"]["error"]
    assert found["loud"]["share"] > 0.99


def test_damage_is_found_when_the_budget_covers_few_layers(check, monkeypatch):
    monkeypatch.setattr(probing, "_WORK_BUDGET", 0)
    model = models.mlp(names=[f"fc{index}" for index in range(10)])
    variant = check(model, models.damaged(models.rounded(model), "fc5"))
    assert suspects(variant) == [("fc5", "")]
    assert sum(layer["share"] is None for layer in variant["layers"]) == 6


def test_damaged_convolution(check):
    model = models.image_classifier()
    assert suspects(check(model, models.damaged(models.rounded(model), "conv"))) == [("conv", "")]


def test_a_layer_whose_result_was_fused_away_is_left_out(check):
    variant = models.damaged(models.rounded(models.mlp()), "fc2")
    gone = next(node for node in variant.graph.node if node.name == "fc0").output[0]
    for node in variant.graph.node:
        for names in (node.input, node.output):
            names[:] = ["fused" if name == gone else name for name in names]
    found = check(models.mlp(), variant)
    assert list(by_name(found)) == ["fc1", "fc2", "fc3"]
    assert suspects(found) == [("fc2", "")]


def test_variant_with_other_names_gets_a_note(tmp_path):
    models.save(models.mlp(names=("a", "b")), tmp_path / "model_q4.onnx")
    report = verify(models.save(models.mlp(), tmp_path / "model.onnx"))
    assert any("No layers are named for model_q4.onnx" in note for note in report["notes"])
