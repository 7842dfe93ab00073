"""A checkpoint that is damaged, or that onnxq does not build, gets a message that names the cause, and no output."""

import json
import os
import shutil
import struct

import checkpoints
import pytest
import torch
from checkpoints import CASES, edit_config
from harness import run
from safetensors.torch import load_file, save_file

WEIGHTS = "model.safetensors"
NORM, GATE = "model.norm.weight", "model.layers.1.mlp.gate_proj.weight"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("saved")
    return lambda name: root / name if (root / name).exists() else checkpoints.save(CASES[name], root / name)


@pytest.fixture
def refusal(saved, tmp_path):
    def message(damage, *flags, name="llama", status=1):
        source = shutil.copytree(saved(name), tmp_path / "source")
        damage(source)
        result = run(
            "convert", source, "-o", tmp_path / "new" / "out", *flags, env={"PATH": ""}, status=status, timeout=20
        )
        assert not (tmp_path / "new").exists()
        assert "internal error" not in result.stderr and "\x1b" not in result.stderr
        return result.stderr

    return message


def with_header(change):
    def damage(folder):
        data = (folder / WEIGHTS).read_bytes()
        end = 8 + struct.unpack("<Q", data[:8])[0]
        header = json.loads(data[8:end])
        change(header)
        text = json.dumps(header).encode()
        (folder / WEIGHTS).write_bytes(struct.pack("<Q", len(text)) + text + data[end:])

    return damage


def with_tensors(change):
    def damage(folder):
        tensors = {name: tensor.clone() for name, tensor in load_file(folder / WEIGHTS).items()}
        change(tensors)
        save_file(tensors, folder / WEIGHTS)

    return damage


def with_header_size(size):
    return lambda folder: (folder / WEIGHTS).write_bytes(struct.pack("<Q", size) + (folder / WEIGHTS).read_bytes()[8:])


DAMAGE = {
    "cut in its data": (lambda folder: os.truncate(folder / WEIGHTS, 50_000), "ends after the file"),
    "cut in its header": (lambda folder: os.truncate(folder / WEIGHTS, 100), "download it again"),
    "empty": (lambda folder: os.truncate(folder / WEIGHTS, 0), "download it again"),
    "a pointer": (
        lambda folder: (folder / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1"),
        "git lfs pull",
    ),
    "huge header": (with_header_size(2**63), "download it again"),
    "overlap": (with_header(lambda h: h[NORM].update(h["model.layers.0.input_layernorm.weight"])), "overlap"),
    "reversed offsets": (with_header(lambda h: h[NORM]["data_offsets"].reverse()), "data_offsets"),
    "huge shape": (with_header(lambda h: h[NORM].update(shape=[2**40, 2**40])), "shape"),
    "missing tensor": (with_tensors(lambda t: t.pop(GATE)), f'lacks the tensor "{GATE}"'),
    "missing head": (with_tensors(lambda t: t.pop("lm_head.weight")), 'lacks the tensor "lm_head.weight"'),
    "misshapen tensor": (with_tensors(lambda t: t.update({GATE: t[GATE].T.contiguous()})), "has the shape [64, 96]"),
    "stray tensor": (
        with_tensors(lambda t: t.update({"lora\x1b[2J.A": torch.ones(4)})),
        'no place for the tensor "lora',
    ),
    "stray bias": (
        with_tensors(lambda t: t.update({GATE.replace("weight", "bias"): torch.ones(96)})),
        "gate_proj.bias",
    ),
    "integers": (with_tensors(lambda t: t.update({GATE: t[GATE].to(torch.int8)})), "quantized already"),
    "float8": (with_tensors(lambda t: t.update({GATE: t[GATE].to(torch.float8_e4m3fn)})), "quantized already"),
    "NaN": (with_tensors(lambda t: t[GATE].fill_(torch.nan)), "NaN"),
    "no config": (lambda folder: (folder / "config.json").unlink(), '"config.json" is missing'),
    "no weights": (lambda folder: (folder / WEIGHTS).unlink(), "[convert]"),
    "link that leaves": (lambda folder: (folder / "vocab.txt").symlink_to(__file__), "outside the model's folder"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_checkpoint(refusal, name):
    damage, cause = DAMAGE[name]
    assert cause in refusal(damage)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("llama", {"hidden_size": 2**40}, "hidden_size"),
        ("llama", {"hidden_size": "64"}, "hidden_size"),
        ("llama", {"vocab_size": -1}, "vocab_size"),
        ("llama", {"vocab_size": 2**24}, "config.json implies [16777216, 64]"),
        ("llama", {"num_hidden_layers": 10**6}, "num_hidden_layers"),
        ("llama", {"num_hidden_layers": 1}, "model.layers.1."),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads"),
        ("llama", {"num_key_value_heads": 3}, "does not divide 4"),
        ("llama", {"head_dim": 2**24}, "channels of each head"),
        ("llama", {"hidden_act": "mish"}, "hidden_act"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"rope_parameters": {"rope_type": "proportional"}}, "rope_type"),
        ("llama", {"rope_parameters": {"mrope_section": [2, 3, 3]}}, "mrope_section"),
        ("llama", {"rope_scaling": {"type": "linear"}}, "factor"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantized already"),
        ("llama", {"model_type": "mamba"}, "[convert]"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "--task text-generation"),
        ("llama", {"architectures": None}, "--task"),
        ("qwen2", {"layer_types": ["full_attention", "linear_attention"]}, "layer_types"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("BertModel", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("BertModel", {"architectures": ["BertForTokenClassification"]}, "classifier."),
        ("vit", {"patch_size": 64}, "patch_size"),
        ("t5", {"relative_attention_max_distance": 2**30}, "relative_attention_max_distance"),
    ],
)
def test_a_setting(refusal, name, settings, cause):
    assert cause in refusal(lambda folder: edit_config(folder, **settings), name=name)


@pytest.mark.parametrize(("shard", "cause"), [("../model.safetensors", "outside"), ("gone.safetensors", "missing")])
def test_an_index_that_names_another_file(refusal, shard, cause):
    def damage(folder):
        (folder / f"{WEIGHTS}.index.json").write_text(json.dumps({"weight_map": {NORM: shard}}))

    assert cause in refusal(damage, name="llama in bfloat16")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--no-float", "--float-only"], 2, "nothing to write"),
        (["--compat"], 1, "--compat"),
        (["--task", "ner"], 1, '"ner"'),
        (["--save-recipe", "config.json"], 2, "a file of its own"),
    ],
)
def test_flags(refusal, flags, status, cause):
    assert cause in refusal(lambda _: None, *flags, status=status)
