"""Folders as people have them: with other tools' files, stale settings, or the layouts of diffusers and the Hub."""

import json

import numpy as np
import onnx
import pytest
from harness import assert_close, contents, infer, output_path, quantize, run, save
from onnx import TensorProto, helper, numpy_helper

WEIGHT = np.random.default_rng(0).standard_normal((128, 128), np.float32)
FEEDS = [{"x": np.random.default_rng(1).standard_normal((3, 128), np.float32)}]


def model(*nodes, cache=None, **stored):
    """y = x @ w, with more nodes, tensors and a cache input if wanted."""
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 128]) for name in "xy"]
    inputs = [ports[0], *([helper.make_tensor_value_info("past_key_values.0.key", cache, [1])] if cache else [])]
    tensors = [numpy_helper.from_array(value, name) for name, value in {"w": WEIGHT, **stored}.items()]
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"]), *nodes], "g", inputs, ports[1:], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def report(folder, *flags):
    return json.loads(run("quantize", folder, "--json", "--modes", *(flags or ["q8"])).stdout)


def inputs_of(folder):
    return [entry["input"].removeprefix(f"{folder}/") for entry in report(folder, "q8", "--dry-run")["models"]]


# What a file is


@pytest.mark.parametrize(
    ("original", "other"),
    [
        ("model", "model_qint8_arm64"),
        ("model", "model_O3"),
        ("model", "model-FP16"),
        ("encoder", "encoder.int8"),
        ("net.fp32", "net.fp16"),
    ],
)
def test_a_file_named_as_a_variant_of_its_neighbour_is_left_out(tmp_path, original, other):
    save(model(), tmp_path, other)
    assert inputs_of(tmp_path) == [f"{other}.onnx"]
    save(model(), tmp_path, original)
    assert inputs_of(tmp_path) == [f"{original}.onnx"]
    assert f'"{other}.onnx" is left out' in report(tmp_path)["warnings"][0]


def test_a_longer_name_alone_makes_no_variant(tmp_path):
    names = ["decoder", "decoder_quantizer", "decoder_with_past"]
    for name in names:
        save(model(), tmp_path, name)
    assert inputs_of(tmp_path) == [f"{name}.onnx" for name in names]


@pytest.mark.parametrize("flags", [["q8"], ["q8", "--set", "w=int8,weight-only"], ["q4"], ["q4f16"], ["bnb4"], ["q2"]])
def test_a_quantized_file_is_left_out_under_any_name(tmp_path, flags):
    folder = tmp_path / "repo" / "onnx"
    folder.mkdir(parents=True)
    quantize(model(), tmp_path, *flags[1:], modes=flags[:1])[flags[0]].rename(folder / "small.onnx")
    assert "already quantized" in run("quantize", folder, status=1).stderr
    save(model(), folder)
    assert inputs_of(folder.parent) == ["onnx/model.onnx"]
    run("quantize", folder / "small.onnx", "--modes", "fp16")


def test_one_quantized_layer_is_enough(tmp_path):
    layer = helper.make_node("DequantizeLinear", ["q", "scale"], ["v"])
    save(model(layer, q=np.full((8, 8), 7, np.int8), scale=np.float32(1)), tmp_path)
    assert "already quantized" in run("quantize", tmp_path, status=1).stderr


def test_masks_palettes_and_rounded_activations_do_not_make_a_model_quantized(tmp_path):
    rounding = helper.make_node("QuantizeLinear", ["y", "scale", "zero"], ["rounded"])
    save(model(rounding, scale=np.ones(128, np.float32), zero=np.full(128, 9, np.uint8)), tmp_path, "a")
    save(model(mask=np.tri(512, dtype=np.uint8)[None, None]), tmp_path, "b")
    save(model(palette=np.full((256, 4), 200, np.uint8)), tmp_path, "c")
    assert inputs_of(tmp_path) == ["a.onnx", "b.onnx", "c.onnx"]


# config.json


def settings_after(root, before, *modes):
    (root / "config.json").write_text(json.dumps({"model_type": "llama", "transformers.js_config": before}))
    warnings = report(root, *modes)["warnings"]
    config = json.loads((root / "config.json").read_text())
    assert config["model_type"] == "llama"
    return config.get("transformers.js_config"), warnings


HALF = {"fp16": "float16", "q4f16": "float16"}


@pytest.mark.parametrize(
    ("before", "modes", "after"),
    [
        ({"kv_cache_dtype": HALF}, ["fp16", "q4f16"], None),
        ({"kv_cache_dtype": HALF}, ["fp16"], {"kv_cache_dtype": {"q4f16": "float16"}}),
        ({"kv_cache_dtype": HALF}, ["q8"], {"kv_cache_dtype": HALF}),
        ({"kv_cache_dtype": "float16"}, ["fp16"], {"kv_cache_dtype": {"q4f16": "float16"}}),
        ({"device_config": {"webgpu": {"kv_cache_dtype": HALF}}}, ["fp16", "q4f16"], {"device_config": {"webgpu": {}}}),
    ],
)
def test_the_cache_type_of_replaced_variants_is_corrected(tmp_path, before, modes, after):
    save(model(cache=TensorProto.FLOAT), tmp_path / "onnx")
    for mode in HALF:
        save(model(cache=TensorProto.FLOAT16), tmp_path / "onnx", f"model_{mode}")
    assert settings_after(tmp_path, before, *modes)[0] == after


def test_a_float16_cache_is_recorded(tmp_path):
    save(model(cache=TensorProto.FLOAT16), tmp_path / "onnx")
    assert settings_after(tmp_path, {}, "q4")[0] == {"kv_cache_dtype": {"fp32": "float16", "q4": "float16"}}


def test_a_run_inside_a_repository_warns_of_a_stale_cache_type(tmp_path):
    path = save(model(cache=TensorProto.FLOAT), tmp_path / "onnx")
    (tmp_path / "config.json").write_text(json.dumps({"transformers.js_config": {"kv_cache_dtype": HALF}}))
    assert "kv_cache_dtype" in report(path, "fp16")["warnings"][0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"dtype": "q4f16"}, None),
        ({"dtype": {"model": "q4", "other": "q8"}}, {"dtype": {"other": "q8"}}),
        ({"device_config": {"webgpu": {"dtype": "fp16"}}}, {"device_config": {"webgpu": {}}}),
        *(({"dtype": dtype}, {"dtype": dtype}) for dtype in ("q8", "bnb4", "fp32", "auto")),
    ],
)
def test_a_default_dtype_must_name_a_variant_that_is_there(tmp_path, before, after):
    for name in ("model", "other", "model_bnb4", "other_q4"):
        save(model(), tmp_path / "onnx", name)
    settings, warnings = settings_after(tmp_path, before, "q8")
    assert settings == after
    assert any("default dtype" in warning for warning in warnings) == (before != after)


# quantize_config.json


@pytest.mark.parametrize(
    "text",
    [
        '{"bits": 4, "group_size": 128}',
        '{"zero_point": true, "q_group_size": 128, "w_bit": 4, "version": "GEMM"}',
        '{"bits": 4, "block_size": 64, "fp16": true}',
    ],
)
def test_another_tools_quantize_config_is_left_whole(tmp_path, text):
    save(model(), tmp_path / "onnx")
    (tmp_path / "quantize_config.json").write_text(text)
    ours = tmp_path / "quantize_config.onnxq.json"
    for mode in ("q8", "q4"):
        result = report(tmp_path, mode)
        assert result["config"] == str(ours)
        assert str(ours) in result["warnings"][0]
    assert (tmp_path / "quantize_config.json").read_text() == text
    assert list(json.loads(ours.read_text())) == ["q8", "q4"]


def test_our_own_config_with_a_wrong_key_is_not_taken_for_another_tools(tmp_path):
    save(model(), tmp_path)
    (tmp_path / "quantize_config.json").write_text('{"modes": ["q8"], "per_chanel": true}')
    assert "mend it" in run("quantize", tmp_path, status=1).stderr


# Layouts


@pytest.fixture
def pipeline(tmp_path):
    root = tmp_path / "sd"
    save(model(w=WEIGHT.T), root / "vae_decoder")
    (root / "unet").mkdir()
    onnx.save(model(), root / "unet/model.onnx", save_as_external_data=True, location="weights.pb")
    (root / "model_index.json").write_text("{}")
    return root


def test_a_diffusers_folder_keeps_its_layout(pipeline, tmp_path):
    out = tmp_path / "out"
    report(pipeline, "q8", "-o", out, "--save-recipe", tmp_path / "recipe.json")
    parts = ["unet", "vae_decoder"]
    assert list(contents(out)) == ["quantize_config.json", *(f"{part}/model_quantized.onnx" for part in parts)]
    for part in parts:
        assert_close(infer(output_path(out / part, "q8"), FEEDS), infer(pipeline / part / "model.onnx", FEEDS), 0.05)
    recorded = json.loads((out / "quantize_config.json").read_text())
    assert list(recorded["q8"]["per_model_config"]) == [f"{part}/model" for part in parts]

    run("quantize", pipeline, "--recipe", tmp_path / "recipe.json")
    assert contents(out).items() <= contents(pipeline).items()
    assert inputs_of(pipeline) == [f"{part}/model.onnx" for part in parts]


def test_a_bad_part_leaves_no_output_for_the_others(pipeline, tmp_path):
    (pipeline / "vae_decoder/model.onnx").write_text("not a model")
    assert "vae_decoder/model.onnx" in run("quantize", pipeline, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_folders_without_an_index_are_not_searched(pipeline):
    (pipeline / "model_index.json").unlink()
    assert "unet/model.onnx" in run("quantize", pipeline, status=1).stderr
