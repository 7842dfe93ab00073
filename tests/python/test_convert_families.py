"""Small versions of the five families, from checkpoint to quantized repository."""

import itertools
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import convert_families as families
import onnx
import pytest
from onnxq._convert.command import main

sys.path.append(str(Path(__file__).parents[1] / "acceptance"))
import sample_configs

# What Transformers.js 3 and 4 load.
NEEDED = {
    "gpt2": {"model"},
    "gpt-neox": {"model"},
    "siglip": {"model", "text_model", "vision_model"},
    "vit-gpt2": {"encoder_model", "decoder_model_merged"},
    "musicgen": {"text_encoder", "decoder_model_merged", "encodec_decode"},
}


@pytest.fixture(scope="module", params=itertools.product(families.BUILDERS, ["built", "exported"]), ids="-".join)
def converted(request, tmp_path_factory):
    (family, way), folder = request.param, tmp_path_factory.mktemp("family")
    model = families.build(family)
    families.save_checkpoint(model, folder / "checkpoint")
    options = ["--config", str(sample_configs.sample_path(family)), "--modes", "q8", "q4", "fp16"]
    assert (
        main([str(folder / "checkpoint"), "-o", str(folder / "out"), *options, *["--export"] * (way == "exported")])
        == 0
    )
    return SimpleNamespace(family=family, folder=folder / "out", expected=families.torch_outputs(family, model))


@pytest.mark.parametrize(("suffix", "limit"), [("", 1e-5), ("_fp16", 0.01), ("_quantized", 0.05), ("_q4", 0.25)])
def test_each_variant_computes_what_pytorch_does(converted, suffix, limit):
    outputs = families.onnx_outputs(converted.family, converted.folder, suffix)
    errors = {name: families.error(outputs[name], want) for name, want in converted.expected.items()}
    assert errors and all(error <= limit for error in errors.values()), errors  # max() would hide a NaN.


def test_building_gives_the_same_interface(converted, tmp_path):
    options = ["--config", str(sample_configs.sample_path(converted.family)), "--modes", "q8", "q4", "fp16"]
    assert main([str(converted.folder.parent / "checkpoint"), "-o", str(tmp_path), *options]) == 0
    assert families.interfaces(tmp_path) == families.interfaces(converted.folder)


def test_the_sample_config_gives_its_sub_models_and_weight_types(converted):
    assert sample_configs.disagreements(converted.family, converted.folder) == []


def test_the_comparison_with_the_sample_notices_another_weight_type(converted, tmp_path):
    options = ["--config", str(sample_configs.sample_path(converted.family)), "--modes", "q8"]
    assert main([str(converted.folder), "-o", str(tmp_path), *options, "--weight_type", "QUInt8"]) == 0
    assert any(
        "has weights of types ['UINT8']" in text for text in sample_configs.disagreements(converted.family, tmp_path)
    )


def test_float_models_are_valid_for_the_oldest_client(converted):
    for name in NEEDED[converted.family] | set(sample_configs.listed_models(converted.family)):
        model = onnx.load(converted.folder / "onnx" / f"{name}.onnx")
        onnx.checker.check_model(model, full_check=True)
        assert model.ir_version <= 8
        assert model.opset_import[0].version <= 18


def test_without_a_config_only_the_parts_that_clients_load_are_written(converted, tmp_path):
    assert main([str(converted.folder), "-o", str(tmp_path), "--float-only"]) == 0
    assert {path.stem for path in (tmp_path / "onnx").iterdir()} == NEEDED[converted.family]


def test_config_and_tokenizer_are_as_clients_read_them(converted):
    def read(name):
        return json.loads((converted.folder / name).read_text(encoding="utf-8"))

    assert read("config.json")["model_type"]
    assert read("tokenizer_config.json")["tokenizer_class"]
    assert {type(merge) for merge in read("tokenizer.json")["model"]["merges"]} == {str}
    assert (converted.folder / "generation_config.json").exists() == (converted.family != "siglip")
