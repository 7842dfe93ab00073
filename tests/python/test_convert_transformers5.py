"""Checkpoints as transformers 5 saves them: each must give what the same model gives in version 4's spelling."""

import json

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
import transformers
from onnxq._convert import checkpoint, transformers5
from onnxq._convert.command import main
from onnxq._convert.source import Source
from onnxq.errors import Error

SIZES = {
    **{"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4},
    **{"num_key_value_heads": 4, "max_position_embeddings": 64, "pad_token_id": 0, "initializer_range": 0.5},
}
TOKENS = torch.arange(1, 13)[None]
ORIGINAL = {"original_max_position_embeddings": 16}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
FACTORS = {"short_factor": [1.0, 2.0, 3.0, 4.0], "long_factor": [2.0, 4.0, 6.0, 8.0]}
LINEAR = {"rope_type": "linear", "factor": 4.0}
KINDS = ["sliding_attention", "full_attention"]


def rope(theta=50.0, **more):
    return {"rope_theta": theta, "rope_type": "default", **more}


def save(folder, model, old, new):
    """Saves the model with the keys `new` in the place of `old`."""
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    dropped = {*old, "rope_theta", "rope_scaling", "partial_rotary_factor"}
    config = {key: value for key, value in config.items() if key not in dropped}
    (folder / "config.json").write_text(json.dumps(config | new | {"transformers_version": "5.0.0"}))


def load(folder, task):
    source = Source.folder(folder)
    return checkpoint.load_model(source, checkpoint.weight_files(source), task, False)


def build(kind, head=transformers.AutoModelForCausalLM, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **settings)
    return head.from_config(config, attn_implementation="eager").eval()


def test_the_export_has_the_checkpoints_rotary_base(tmp_path):
    model = build("llama", rope_theta=50.0)
    save(tmp_path / "in", model, {}, {"rope_parameters": rope()})
    assert main([str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--float-only", "--export"]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "out/onnx/model.onnx")
    feed = {port.name: np.zeros((1, 4, 0, 8), np.float32) for port in session.get_inputs()}
    tokens = TOKENS.numpy()
    feed |= {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "position_ids": tokens - 1}
    np.testing.assert_allclose(session.run(["logits"], feed)[0], model(TOKENS).logits.detach(), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "old", "parameters"),
    [
        ("llama", {"rope_theta": 50.0, "rope_scaling": LLAMA3}, rope(**LLAMA3)),
        ("mistral", {"rope_theta": 50.0, "rope_scaling": LINEAR}, rope(**LINEAR)),
        (
            "qwen2",
            {"rope_theta": 50.0, "rope_scaling": {"rope_type": "yarn", "factor": 4.0, **ORIGINAL}},
            rope(rope_type="yarn", factor=None, **ORIGINAL),
        ),
        ("gpt_neox", {"rotary_emb_base": 50.0, "rotary_pct": 0.5}, rope(partial_rotary_factor=0.5)),
        ("phi", {"rope_theta": 50.0, "partial_rotary_factor": 1.0}, rope(partial_rotary_factor=1.0)),
        (
            "phi3",
            {"rope_theta": 50.0, "rope_scaling": {"type": "longrope", **FACTORS}, **ORIGINAL},
            rope(rope_type="longrope", type="longrope", **FACTORS, **ORIGINAL),
        ),
        (
            "gemma3_text",
            {"rope_theta": 50.0, "rope_local_base_freq": 7.0, "rope_scaling": LINEAR},
            {"full_attention": rope(**LINEAR), "sliding_attention": rope(7.0)},
        ),
    ],
)
def test_each_shape_of_rope_parameters_gives_the_same_model(kind, old, parameters, tmp_path):
    model = build(kind, **json.loads(json.dumps(old)), **({"layer_types": KINDS} if "gemma" in kind else {}))
    save(tmp_path, model, old, {"rope_parameters": parameters})
    torch.testing.assert_close(load(tmp_path, "text-generation")(TOKENS).logits, model(TOKENS).logits)


def test_modernberts_two_kinds_of_layer(tmp_path):
    old = {"global_rope_theta": 50.0, "local_rope_theta": 7.0, "global_attn_every_n_layers": 1}
    model = build("modernbert", transformers.AutoModel, **old, reference_compile=False)
    parameters = {"full_attention": rope(), "sliding_attention": rope(7.0)}
    save(tmp_path, model, old, {"rope_parameters": parameters, "layer_types": ["full_attention"] * 2})
    loaded = load(tmp_path, "feature-extraction")
    assert {key: getattr(loaded.config, key) for key in old} == old


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize(("kind", "new"), [("t5", {"scale_decoder_outputs": False}), ("mt5", {})])
def test_a_t5_whose_outputs_are_not_scaled(kind, new, is_tied, tmp_path):
    model = build(kind, transformers.AutoModelForSeq2SeqLM, d_ff=32, d_kv=8, tie_word_embeddings=False)
    save(tmp_path, model, {}, {"tie_word_embeddings": True, **new})
    if is_tied:
        model.lm_head.weight = model.shared.weight
        weights = safetensors.torch.load_file(tmp_path / "model.safetensors")
        del weights["lm_head.weight"]
        safetensors.torch.save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    feed = {"input_ids": TOKENS, "decoder_input_ids": TOKENS}
    torch.testing.assert_close(load(tmp_path, "text2text-generation")(**feed).logits, model(**feed).logits)


def test_nested_configs_are_translated():
    config = {"model_type": "vision-encoder-decoder", "decoder": {"model_type": "llama", "rope_parameters": rope()}}
    assert transformers5.translate(config, "m")["decoder"]["rope_theta"] == 50.0
    config["decoder"]["rope_parameters"]["mrope_section"] = [1, 1, 2]
    with pytest.raises(Error, match=r"decoder\.rope_parameters\.mrope_section"):
        transformers5.translate(config, "m")


@pytest.mark.parametrize(
    ("new", "named"),
    [
        ({"rope_parameters": rope(rope_type="proportional")}, "proportional"),
        ({"rope_parameters": rope(partial_rotary_factor=0.5)}, "partial_rotary_factor"),
        ({"rope_parameters": {"full_attention": rope(), "sliding_attention": rope(7.0)}}, "each kind of layer"),
        ({"rope_parameters": {"full_attention": rope(), "sliding_attention": None}}, "some layers"),
        ({"rope_parameters": rope(), "rope_scaling": LINEAR}, "rope_scaling"),
        ({"rope_parameters": 5}, "not an object"),
        ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"per_layer_config": {"1": {"intermediate_size": 8}}}, "per_layer_config"),
        ({"tie_word_embeddings": True}, "lm_head.weight"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(new, named, tmp_path, capfd):
    save(tmp_path / "in", build("llama"), {}, new)
    assert main([str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--float-only", "--export"]) == 1
    assert named in capfd.readouterr().err
    assert not (tmp_path / "out").exists()
