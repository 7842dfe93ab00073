"""What `convert` writes besides the maths: the files beside the models, and how its output serves the other verbs."""

import json
import shutil

import checkpoints
import numpy as np
import pytest
import torch
from checkpoints import CASES, WIDTH, edit_config
from comparing import Comparison, largest_error, on_cpu
from harness import contents, interface, run
from safetensors.torch import save_file
from test_architectures import EXACT, convert


@pytest.fixture
def source(tmp_path):
    return checkpoints.save(CASES["llama tied"], tmp_path / "my modèle")


def read(path):
    return json.loads(path.read_text())


def test_the_chat_template_is_where_the_client_looks(source, tmp_path):
    (source / "chat_template.jinja").write_bytes('{{ "é\\n" }}\r\n{% if x %}'.encode())
    (source / "tokenizer_config.json").write_text('{"model_max_length": 1000000000000000019884624838656}')
    convert(source, tmp_path / "out", "--float-only")
    config = read(tmp_path / "out" / "tokenizer_config.json")
    assert config == {"model_max_length": 1000000000000000019884624838656, "chat_template": '{{ "é\\n" }}\n{% if x %}'}


def test_what_transformers_assumes_is_spelled_out(tmp_path):
    source = checkpoints.save(CASES["BertForMaskedLM"], tmp_path / "source")
    edit_config(source, type_vocab_size=None)
    (source / "tokenizer.json").write_text("{}")
    (source / "special_tokens_map.json").write_text('{"pad_token": {"content": "<blank>"}}')
    (source / "processor_config.json").write_text('{"image_processor": {"size": 7}}')
    assert convert(source, tmp_path / "out", "--float-only")["warnings"] == []
    assert read(tmp_path / "out" / "config.json") == read(source / "config.json") | {"type_vocab_size": 2}
    tokenizer = read(tmp_path / "out" / "tokenizer_config.json")
    assert [tokenizer[key] for key in ("tokenizer_class", "mask_token", "pad_token")] == [
        "BertTokenizer",
        "[MASK]",
        "<blank>",
    ]
    assert read(tmp_path / "out" / "preprocessor_config.json") == {"size": 7}


@pytest.mark.parametrize("name", ["vit", "vit-gpt2"])
def test_an_old_image_processor_gets_its_class(name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "source")
    (source / "preprocessor_config.json").write_text('{"size": 32}')
    convert(source, tmp_path / "out", "--float-only")
    settings = read(tmp_path / "out" / "preprocessor_config.json")
    assert settings == {"size": 32, "image_processor_type": "ViTImageProcessor"}


def test_a_missing_tokenizer_is_a_warning(source, tmp_path):
    (warning,) = convert(source, tmp_path / "out", "--float-only")["warnings"]
    assert "tokenizer.json" in warning


def test_the_oldest_client_gets_its_part_and_its_merges(source, tmp_path):
    (source / "tokenizer.json").write_text('{"model": {"merges": [["a", "b"]]}}')
    convert(source, tmp_path / "out", "--target", "tjs2")
    assert read(tmp_path / "out" / "tokenizer.json") == {"model": {"merges": ["a b"]}}
    assert "decoder_model_merged_quantized.onnx" in contents(tmp_path / "out" / "onnx")


def test_the_card_has_sizes_and_a_snippet_in_which_a_name_stays_text(source, tmp_path):
    out = tmp_path / 'a"b\n```'
    convert(source, out, "--modes", "q4", "--no-float")
    assert list(contents(out / "onnx")) == ["model_q4.onnx"]
    card = (out / "README.md").read_text()
    assert f"| `q4` | {(out / 'onnx/model_q4.onnx').stat().st_size / 1000:.1f} kB |" in card and "fp32" not in card
    assert 'pipeline("text-generation", "a\\"b\\n```", { dtype: "q4" })' in card


def test_a_folder_that_holds_a_model_is_left_alone(source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "README.md").write_text("mine")
    convert(source, tmp_path / "out", "--modes", "q8")
    before = contents(tmp_path)
    for output in (tmp_path / "out", source):
        assert "already holds a model" in run("convert", source, "-o", output, env={"PATH": ""}, status=1).stderr
    assert contents(tmp_path) == before
    assert before["out/README.md"] == b"mine"


def test_a_dry_run_reports_the_sizes_and_writes_nothing(source, tmp_path):
    planned = convert(source, tmp_path / "out", "--dry-run")["models"]
    assert not (tmp_path / "out").exists()
    assert convert(source, tmp_path / "out")["models"] == planned


def test_large_models_get_data_files_that_the_config_counts(source, tmp_path):
    convert(source, tmp_path / "out", "--modes", "q8", "--max-file-size", "100kB")
    counts = read(tmp_path / "out" / "config.json")["transformers.js_config"]["use_external_data_format"]
    assert counts["model.onnx"] == len(list((tmp_path / "out" / "onnx").glob("model.onnx_data*"))) > 1
    assert max(Comparison(checkpoints.load(source), tmp_path / "out").errors().values()) <= EXACT


def test_the_bytes_do_not_depend_on_threads_or_the_place(source, tmp_path):
    convert(source, tmp_path / "a" / "out")
    convert(shutil.copytree(source, tmp_path / "copy"), tmp_path / "b" / "out", "--threads", "1", "--memory", "16MiB")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("name", ["llama", "phi3", "neox", "t5", "musicgen", "siglip", "dinov2"])
def test_a_recipe_replays_on_the_checkpoint_and_on_the_float_models(name, tmp_path):
    source, recipe = checkpoints.save(CASES[name], tmp_path / "source"), tmp_path / "recipe.json"
    convert(source, tmp_path / "first", "--modes", "q8", "q4f16", "--set", "*.0.*=int8", "--save-recipe", recipe)
    convert(source, tmp_path / "again", "--recipe", recipe)
    assert contents(tmp_path / "first" / "onnx") == contents(tmp_path / "again" / "onnx")
    run("quantize", tmp_path / "first", "-o", tmp_path / "later", "--recipe", recipe)
    for path in (tmp_path / "later" / "onnx").iterdir():
        assert path.stat().st_size == pytest.approx((tmp_path / "first" / "onnx" / path.name).stat().st_size, rel=0.03)


def test_the_webgpu_target_records_its_cache_also_when_modes_are_added(source, tmp_path):
    out = tmp_path / "out"
    convert(source, out, "--target", "webgpu", "--modes", "q4", "q4f16")
    run("quantize", out, "--target", "webgpu", "--modes", "fp16")
    assert read(out / "config.json")["transformers.js_config"] == {
        "kv_cache_dtype": {"q4f16": "float16", "fp16": "float16"}
    }
    for suffix, kind in {"": 1, "_q4": 1, "_q4f16": 10, "_fp16": 10}.items():
        ports = [port for side in interface(out / "onnx" / f"model{suffix}.onnx") for port in side]
        assert {type.tensor_type.elem_type for name, type in ports if name.endswith((".key", ".value"))} == {kind}
    assert max(Comparison(checkpoints.load(source), out, "_fp16", chunks=(33, 1)).errors().values()) <= 0.01


POOLINGS = {
    "cls_token": lambda rows: rows[0],
    "max_tokens": lambda rows: rows.max(0),
    "mean_tokens": lambda rows: rows.mean(0),
    "mean_sqrt_len_tokens": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "weightedmean_tokens": lambda rows: np.average(rows, 0, np.arange(len(rows)) + 1),
    "lasttoken": lambda rows: rows[-1],
}


@pytest.mark.parametrize("modes", [["mean_tokens"], list(POOLINGS)])
def test_sentence_modules_are_applied_and_kept(modes, tmp_path):
    source = checkpoints.save(CASES["DistilBertForMaskedLM"], tmp_path / "source")
    weight, bias = torch.randn(24, WIDTH * len(modes)) / 20, torch.randn(24)
    configs = {
        "1_Pooling": {f"pooling_mode_{mode}": mode in modes for mode in POOLINGS},
        "2_Dense": {"out_features": 24, "activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for path, config in configs.items():
        (source / path).mkdir()
        (source / path / "config.json").write_text(json.dumps(config))
    save_file({"linear.weight": weight, "linear.bias": bias}, source / "2_Dense" / "model.safetensors")
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in paths.items()]
    (source / "modules.json").write_text(json.dumps(modules))
    convert(source, tmp_path / "out", "--modes", "fp16")

    kept = {name: data for name, data in contents(source).items() if name[0] in "12" or name == "modules.json"}
    assert kept.items() <= contents(tmp_path / "out").items()
    ids, mask = np.arange(5, 19).reshape(2, 7), np.array([[1] * 7, [1] * 4 + [0] * 3])
    feed = {"input_ids": ids, "attention_mask": mask}
    hidden = on_cpu(tmp_path / "out/onnx/model.onnx")(feed)["last_hidden_state"]
    pooled = [
        np.concatenate([POOLINGS[mode](rows[own > 0]) for mode in modes])
        for rows, own in zip(hidden, mask, strict=True)
    ]
    wanted = np.tanh(pooled @ weight.numpy().T + bias.numpy())
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    for name, limit in {"model": EXACT, "model_fp16": 0.01}.items():
        assert largest_error(on_cpu(tmp_path / f"out/onnx/{name}.onnx")(feed)["sentence_embedding"], wanted) <= limit
