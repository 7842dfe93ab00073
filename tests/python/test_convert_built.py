"""What onnxq builds has the interface of what it exports, and the package chooses rightly between the two."""

import json
import sys

import convert_families as families
import onnx
import pytest
import transformers
from onnxq._convert import source as sources
from onnxq._convert.command import main

TEXT = {**families.LAYERS, "num_hidden_layers": 1, "vocab_size": 99, "pad_token_id": 1}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16, "eos_token_id": 2}
BART = {"vocab_size": 99, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 1}
BART |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_start_token_id": 2}
MODELS = {
    "BertForQuestionAnswering": TEXT,
    "RobertaModel": TEXT,
    "MPNetForMaskedLM": TEXT,
    "ViTModel": families.IMAGE,
    "LlamaForCausalLM": DECODER,
    "Gemma2ForCausalLM": DECODER,
    "Qwen3Model": DECODER,
    "CLIPModel": {"text_config": TEXT, "vision_config": families.IMAGE},
    "T5ForConditionalGeneration": {"vocab_size": 99, "d_model": 32, "d_ff": 64, "num_layers": 1},
    "WhisperForConditionalGeneration": BART,
    "BartForSequenceClassification": BART,
}


def save(name, folder):
    kind = getattr(transformers, name)
    kind(kind.config_class(**MODELS[name])).save_pretrained(folder)
    return folder


def convert(source, output, *flags):
    assert main([str(source), "-o", str(output), "--float-only", *flags]) == 0
    return output


def producer(folder):
    return onnx.load(folder / "onnx" / "model.onnx").producer_name


@pytest.mark.parametrize("name", MODELS)
def test_the_interface_is_the_exporters(name, tmp_path):
    source = save(name, tmp_path / "in")
    built, exported = convert(source, tmp_path / "built"), convert(source, tmp_path / "exported", "--export")
    assert families.interfaces(built) == families.interfaces(exported)


def test_a_checkpoint_is_built_without_pytorch(tmp_path, monkeypatch):
    source = save("RobertaModel", tmp_path / "in")
    for module in ("torch", "transformers", "optimum", "onnxq._convert.export"):
        monkeypatch.setitem(sys.modules, module, None)
    assert producer(convert(source, tmp_path / "out")) == "onnxq"


def test_a_setting_that_is_not_built_goes_to_the_exporter(tmp_path, capfd):
    transformers.BertModel(transformers.BertConfig(**TEXT, position_embedding_type="relative_key")).save_pretrained(
        tmp_path / "in"
    )
    assert producer(convert(tmp_path / "in", tmp_path / "out")) == "pytorch"
    assert "position_embedding_type" in capfd.readouterr().err


def test_onnx_files_win_unless_a_task_is_named_and_voices_come_along(tmp_path):
    source = save("RobertaModel", tmp_path / "in")
    (convert(source, tmp_path / "exported", "--export") / "onnx").rename(source / "onnx")
    (source / "voices").mkdir()
    (source / "voices" / "af.bin").write_bytes(b"\0\xff")
    (source / "chat_template.jinja").write_text("{{ x }}")
    taken, built = (
        convert(source, tmp_path / "taken"),
        convert(source, tmp_path / "built", "--task", "feature-extraction"),
    )
    assert (producer(taken), producer(built)) == ("pytorch", "onnxq")
    for folder in (taken, built):
        assert (folder / "voices" / "af.bin").read_bytes() == b"\0\xff"
        assert json.loads((folder / "tokenizer_config.json").read_text())["chat_template"] == "{{ x }}"
        assert "| `fp32` |" in (folder / "README.md").read_text()


def test_a_missing_tokenizer_json_is_made(tmp_path, capfd):
    source = save("BertForQuestionAnswering", tmp_path / "in")
    (source / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nword\n")
    assert "word" in json.loads((convert(source, tmp_path / "out") / "tokenizer.json").read_text())["model"]["vocab"]
    assert "warning" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("given", "name", "revision"),
    [
        ("a/b", "a/b", None),
        ("https://huggingface.co/a/b", "a/b", None),
        ("https://huggingface.co/gpt2/tree/main", "gpt2", "main"),
        ("hf.co/a/b.c/blob/refs%2Fpr%2F1/config.json?x=1", "a/b.c", "refs/pr/1"),
    ],
)
def test_a_url_names_a_model_and_its_revision(given, name, revision, tmp_path, monkeypatch):
    asked = []
    found = sources.Source("", tmp_path, frozenset({"config.json"}))
    monkeypatch.setattr(sources, "_open_hub", lambda *arguments: asked.append(arguments) or found)
    sources.Source.open(given, None)
    assert asked == [(name, revision)]
