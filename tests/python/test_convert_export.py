"""Exporting a checkpoint: the task, remote code, and the check against PyTorch."""

import json

import convert_families as families
import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from onnxq._convert.command import main

TEXT = {**families.LAYERS, "vocab_size": families.VOCABULARY}
T5 = {"vocab_size": families.VOCABULARY, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}


@pytest.fixture
def convert(tmp_path):
    return lambda *options: main(
        [str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--float-only", "--export", *options]
    )


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def first_outputs(folder):
    return {path.stem: onnx.load(path).graph.output[0].name for path in (folder / "onnx").iterdir()}


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: transformers.BertModel(transformers.BertConfig(**TEXT)), {"model": "last_hidden_state"}),
        (lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**families.IMAGE)), {"model": "logits"}),
        (
            lambda: transformers.T5ForConditionalGeneration(transformers.T5Config(**T5)),
            {"encoder_model": "last_hidden_state", "decoder_model_merged": "logits"},
        ),
        (
            lambda: transformers.CLIPModel(transformers.CLIPConfig(TEXT | {"eos_token_id": 2}, families.IMAGE)),
            {"model": "logits_per_image", "text_model": "text_embeds", "vision_model": "image_embeds"},
        ),
    ],
    ids=["bert", "vit", "t5", "clip"],
)
def test_the_task_follows_from_the_architecture(build, expected, convert, tmp_path):
    torch.manual_seed(0)
    build().save_pretrained(tmp_path / "in")
    assert convert() == 0
    assert first_outputs(tmp_path / "out") == expected


def test_a_task_that_the_architecture_lacks_lists_those_it_has(convert, tmp_path, capfd):
    families.build("gpt2").save_pretrained(tmp_path / "in")
    assert convert("--task", "object-detection") == 1
    assert "text-generation" in capfd.readouterr().err


def test_a_head_that_would_be_random_is_refused(convert, tmp_path, capfd):
    families.build("gpt2").save_pretrained(tmp_path / "in")
    assert convert("--task", "text-classification") == 1
    assert "score.weight" in capfd.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_half_precision_checkpoint_is_exported_in_float32(convert, tmp_path):
    families.build("gpt-neox").half().save_pretrained(tmp_path / "in")
    assert convert() == 0
    graph = onnx.load(tmp_path / "out/onnx/model.onnx").graph
    assert {tensor.data_type for tensor in graph.initializer} == {onnx.TensorProto.FLOAT}


def test_nested_settings_are_written_even_where_they_equal_pythons_defaults(convert, tmp_path):
    families.build("siglip").save_pretrained(tmp_path / "in")
    assert "pad_token_id" not in json.loads((tmp_path / "in/config.json").read_text())["text_config"]
    assert convert() == 0
    assert json.loads((tmp_path / "out/config.json").read_text())["text_config"]["pad_token_id"] == 1


def test_a_merged_decoder_holds_each_weight_once_even_the_tied_head(convert, tmp_path):
    model = families.build("gpt2")
    model.save_pretrained(tmp_path / "in")
    assert convert("--target", "TJS2") == 0
    graph = onnx.load(tmp_path / "out/onnx/decoder_model_merged.onnx").graph
    stored = sum(np.prod(t.dims) for t in graph.initializer if len(t.dims) == 2)
    assert stored == sum(weight.numel() for weight in model.parameters() if weight.ndim == 2)


def test_an_export_that_fixed_a_length_is_refused(convert, tmp_path, monkeypatch, capfd):
    families.build("gpt2").save_pretrained(tmp_path / "in")
    mlp = transformers.models.gpt2.modeling_gpt2.GPT2MLP
    forward = mlp.forward
    monkeypatch.setattr(mlp, "forward", lambda self, x: forward(self, x) * int(x.shape[1]))
    assert convert() == 1
    assert "disagrees with PyTorch" in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """Gives the checkpoint code of its own, and returns the file that this code creates when it runs."""
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    families.build("gpt2").save_pretrained(tmp_path / "in")
    (tmp_path / "in/own.py").write_text(
        "from transformers import GPT2LMHeadModel\n"
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Own(GPT2LMHeadModel): pass\n"
    )
    edit_config(tmp_path / "in", auto_map={"AutoModelForCausalLM": "own.Own"})
    return tmp_path / "ran"


def test_remote_code_does_not_run_by_default(convert, marker, capfd):
    assert convert() == 0
    assert not marker.exists()
    assert "--trust-remote-code" in capfd.readouterr().err


def test_remote_code_runs_on_request(convert, marker):
    assert convert("--trust-remote-code") == 0
    assert marker.exists()


def test_an_unknown_architecture_is_named(convert, marker, tmp_path, capfd):
    edit_config(tmp_path / "in", model_type="novel\x1b[31m")
    assert convert() == 1
    assert r'"novel\x1b[31m"' in capfd.readouterr().err
    assert not marker.exists()


def test_a_speech_model_without_its_training_mask_gets_a_tokenizer_of_letters(convert, tmp_path):
    sizes = {"conv_dim": [8, 8], "conv_kernel": [10, 3], "conv_stride": [5, 2], "num_conv_pos_embeddings": 16}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**families.LAYERS, **sizes, vocab_size=6))
    weights = {name: value for name, value in model.state_dict().items() if "masked_spec_embed" not in name}
    model.save_pretrained(tmp_path / "in", state_dict=weights)
    letters = {letter: index for index, letter in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", "A"])}
    (tmp_path / "in" / "vocab.json").write_text(json.dumps(letters))
    assert convert() == 0
    tokenizer = json.loads((tmp_path / "out" / "tokenizer.json").read_text())
    assert (tokenizer["model"]["vocab"], tokenizer["decoder"]["type"]) == (letters, "CTC")


def test_a_backbone_of_timm_is_not_downloaded(convert, tmp_path):
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.DetrConfig(**sizes, backbone="resnet10t", use_pretrained_backbone=False, num_queries=4)
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path / "in")
    edit_config(tmp_path / "in", use_pretrained_backbone=True)
    assert convert() == 0
    assert json.loads((tmp_path / "out" / "config.json").read_text())["use_pretrained_backbone"] is False


def test_a_checkpoint_of_timm_gets_the_files_of_a_classifier(convert, tmp_path):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet", num_classes=5), tmp_path / "in", safe_serialization=True
    )
    assert convert() == 0
    assert first_outputs(tmp_path / "out") == {"model": "logits"}
    assert len(json.loads((tmp_path / "out" / "config.json").read_text())["id2label"]) == 5
    assert json.loads((tmp_path / "out" / "preprocessor_config.json").read_text())["crop_size"]["width"] == 160
