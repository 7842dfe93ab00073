"""Small random checkpoints of each architecture, over the switches of its config, as transformers saves them."""

import copy
import json
from dataclasses import dataclass, field, replace

import torch
import transformers

WIDTH, VOCABULARY = 64, 160
LAYERS = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
TEXT = {**LAYERS, "vocab_size": VOCABULARY, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 2, "max_position_embeddings": 64}
IMAGE = {**LAYERS, "image_size": 32, "patch_size": 8}
GPT2 = {"vocab_size": VOCABULARY, "n_embd": WIDTH, "n_layer": 2, "n_head": 4, "n_positions": 64, "eos_token_id": 2}
T5 = {"vocab_size": VOCABULARY, "d_model": WIDTH, "d_kv": 8, "d_ff": 96, "num_layers": 2, "num_heads": 4}
BART = {
    **{"vocab_size": VOCABULARY, "d_model": WIDTH, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2},
    **{"encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 96, "decoder_start_token_id": 2},
    **{"decoder_layers": 3, "decoder_attention_heads": 2, "decoder_ffn_dim": 128},
}
ENCODEC = {"sampling_rate": 8000, "target_bandwidths": [12.0], "upsampling_ratios": [5, 4], "codebook_size": 64}
ENCODEC |= {"model_type": "encodec", "hidden_size": 32, "num_filters": 8}
MUSIC = {**LAYERS, "ffn_dim": 96, "vocab_size": 64, "num_codebooks": 4, "pad_token_id": 64, "bos_token_id": 64}


@dataclass(frozen=True)
class Case:
    model: str  # A class of transformers.
    settings: dict
    dtype: torch.dtype = torch.float32
    shard_size: str = "1GB"
    respelled: dict = field(default_factory=dict)  # Changes to the saved config.json. None removes a key.

    def but(self, **settings):
        return replace(self, settings=self.settings | settings)

    def as_in_version_4(self, **keys):
        return replace(self, respelled={"rope_parameters": None, "layer_types": None, **keys})


def rope(kind, **parameters):
    return {"rope_type": kind, "rope_theta": 500.0, **parameters}


ORIGINAL = {"original_max_position_embeddings": 8}
ROPES = {
    "linear": rope("linear", factor=2.0),
    "llama3": rope(
        "llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32
    ),
    "yarn": rope("yarn", factor=4.0, original_max_position_embeddings=16),
    "yarn in full": rope(
        "yarn", factor=2.0, beta_fast=4.0, beta_slow=0.5, mscale=0.7, mscale_all_dim=1.3, truncate=False
    ),
}
FACTORS = {"short_factor": [1 + i / 9 for i in range(8)], "long_factor": [2.0 + i for i in range(8)]}

LLAMA = Case("LlamaForCausalLM", DECODER)
NEOX = Case("GPTNeoXForCausalLM", TEXT)
QWEN2 = Case("Qwen2ForCausalLM", {**DECODER, "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1})
GEMMA = {**DECODER, "head_dim": 32, "sliding_window": 4, "query_pre_attn_scalar": 20}
GEMMA3 = Case("Gemma3ForCausalLM", {**GEMMA, "layer_types": ["sliding_attention", "full_attention"]})
PHI3 = Case("Phi3ForCausalLM", {**DECODER, **ORIGINAL, "rope_parameters": rope("longrope", **FACTORS)})
DECODERS = {
    "gpt2": Case("GPT2LMHeadModel", GPT2),
    "gpt2 untied": Case("GPT2LMHeadModel", GPT2).but(
        tie_word_embeddings=False, n_inner=80, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True
    ),
    "neox": NEOX,
    "neox in series": NEOX.but(use_parallel_residual=False, attention_bias=False, tie_word_embeddings=True),
    "neox of version 4": NEOX.as_in_version_4(rotary_pct=1.0, rotary_emb_base=300),
    "llama": LLAMA,
    "llama tied": LLAMA.but(tie_word_embeddings=True, num_key_value_heads=4),
    "llama with biases": LLAMA.but(attention_bias=True, mlp_bias=True, head_dim=32, num_key_value_heads=1),
    "llama in bfloat16": replace(LLAMA, dtype=torch.bfloat16, shard_size="50KB"),
    "llama in float16": replace(LLAMA, dtype=torch.float16),
    **{f"llama {name}": LLAMA.but(rope_parameters=parameters) for name, parameters in ROPES.items()},
    "llama dynamic": LLAMA.but(rope_parameters=rope("dynamic", factor=3.0), max_position_embeddings=7),
    "llama of version 4": LLAMA.as_in_version_4(rope_theta=200, rope_scaling={"type": "linear", "factor": 3.0}),
    "mistral": Case("MistralForCausalLM", {**DECODER, "sliding_window": 4}),
    "mistral without window": Case("MistralForCausalLM", {**DECODER, "sliding_window": None}),
    "qwen2": QWEN2,
    "qwen2 of version 4": QWEN2.as_in_version_4(rope_theta=1e6),
    "qwen3": Case("Qwen3ForCausalLM", {**DECODER, "head_dim": 32, "tie_word_embeddings": True}),
    "qwen3 with biases": Case("Qwen3ForCausalLM", {**DECODER, "head_dim": 8, "attention_bias": True}),
    "gemma2": Case("Gemma2ForCausalLM", {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}),
    "gemma2 uncapped": Case(
        "Gemma2ForCausalLM", {**GEMMA, "attn_logit_softcapping": None, "final_logit_softcapping": None}
    ),
    "gemma3": GEMMA3.but(
        rope_parameters={"full_attention": ROPES["linear"], "sliding_attention": rope("default", rope_theta=40.0)}
    ),
    "gemma3 of version 4": GEMMA3.as_in_version_4(
        sliding_window_pattern=2,
        rope_theta=900,
        rope_local_base_freq=30,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "phi3": PHI3,
    "phi3 of version 4": PHI3.as_in_version_4(rope_theta=700.0, rope_scaling={"type": "longrope", **FACTORS}),
    "phi3 partly turned": Case("Phi3ForCausalLM", {**DECODER, "partial_rotary_factor": 0.5, "sliding_window": 5}),
}

MODERNBERT = {**TEXT, "cls_token_id": 0, "sep_token_id": 2, "num_hidden_layers": 3, "local_attention": 4}
FAMILIES = {
    "Bert": TEXT,
    "DistilBert": {"vocab_size": VOCABULARY, "dim": WIDTH, "n_layers": 2, "n_heads": 4, "hidden_dim": 96},
    "Roberta": TEXT,
    "XLMRoberta": TEXT,
    "MPNet": TEXT,
    "ModernBert": MODERNBERT,
}
HEADS = ("Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
ENCODERS = {
    **{f"{family}{head}": Case(family + head, settings) for family, settings in FAMILIES.items() for head in HEADS},
    "bert untied": Case("BertForMaskedLM", {**TEXT, "tie_word_embeddings": False, "hidden_act": "relu"}),
    "modernbert with biases": Case("ModernBertForSequenceClassification", MODERNBERT).but(
        **dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True),
        classifier_pooling="mean",
        num_labels=5,
    ),
    "modernbert of version 4": Case("ModernBertModel", MODERNBERT).as_in_version_4(
        global_attn_every_n_layers=2, global_rope_theta=900.0, local_rope_theta=20.0
    ),
    "qwen3 features": Case("Qwen3Model", {**DECODER, "head_dim": 16}),
    "t5 encoder": Case("T5EncoderModel", T5),
    "bart classes": Case("BartForSequenceClassification", BART),
}

TOWERS = {"text_config": TEXT, "vision_config": IMAGE}
VISION = {
    "vit": Case("ViTModel", IMAGE),
    "vit classes": Case("ViTForImageClassification", {**IMAGE, "qkv_bias": False, "num_labels": 7}),
    "dinov2": Case("Dinov2Model", {**IMAGE, "mlp_ratio": 2}),
    "dinov2 gated": Case("Dinov2ForImageClassification", {**IMAGE, "use_swiglu_ffn": True}),
    "clip": Case("CLIPModel", {**TOWERS, "text_config": {**TEXT, "eos_token_id": 3}, "projection_dim": 48}),
    "clip of old": Case("CLIPModel", {**TOWERS, "projection_dim": 32}),
    "siglip": Case("SiglipModel", TOWERS),
}

CAPTIONS = {"encoder": {**IMAGE, "model_type": "vit"}, "decoder_start_token_id": 0}
CAPTIONS["decoder"] = {**GPT2, "model_type": "gpt2", "add_cross_attention": True, "is_decoder": True}
MUSICGEN = Case(
    "MusicgenForConditionalGeneration",
    {"text_encoder": {**T5, "model_type": "t5", "d_model": 32}, "audio_encoder": ENCODEC, "decoder": MUSIC},
)
ENCODER_DECODERS = {
    "t5": Case("T5ForConditionalGeneration", {**T5, "num_decoder_layers": 3}),
    "t5 gated": Case("T5ForConditionalGeneration", T5).but(
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=9,
    ),
    "bart": Case("BartForConditionalGeneration", BART),
    "bart scaled": Case(
        "BartForConditionalGeneration", {**BART, "scale_embedding": True, "activation_function": "swish"}
    ),
    "whisper": Case("WhisperForConditionalGeneration", {**BART, "num_mel_bins": 8, "max_source_positions": 20}),
    "vit-gpt2": Case("VisionEncoderDecoderModel", CAPTIONS),
    "vit-gpt2 projected": Case("VisionEncoderDecoderModel", CAPTIONS).but(
        encoder={**CAPTIONS["encoder"], "hidden_size": 32}
    ),
    "musicgen": MUSICGEN.but(audio_encoder={**ENCODEC, "use_causal_conv": False, "use_conv_shortcut": False}),
    "musicgen causal": MUSICGEN.but(
        text_encoder={**T5, "model_type": "t5"}, audio_encoder={**ENCODEC, "num_residual_layers": 2}
    ),
}
CASES = DECODERS | ENCODERS | VISION | ENCODER_DECODERS


@torch.no_grad()
def randomise(model):
    """Biases start as zeros and gains as ones, which would hide a missing one."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point() or ("embed_positions.weights" in name):
            continue
        if tensor.ndim > 1 and "original0" not in name:
            tensor.normal_(std=0.8 / max(tensor[0].numel(), WIDTH) ** 0.5)
        else:
            tensor.add_(torch.randn_like(tensor) / 5)
        # T5 leaves the scale of its scores to these weights. Without it, rounding changes which step wins.
        if name.endswith("Attention.q.weight"):
            tensor.div_(T5["d_kv"] ** 0.5)


def edit_config(folder, **changes):
    """None removes a key."""
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if key not in changes or value is not None}
    (folder / "config.json").write_text(json.dumps(kept))


def save(case, folder):
    torch.manual_seed(0)
    kind = getattr(transformers, case.model)
    model = kind(kind.config_class(**copy.deepcopy(case.settings)))
    randomise(model)
    model.to(case.dtype).save_pretrained(folder, max_shard_size=case.shard_size)
    edit_config(folder, **case.respelled)
    return folder


def load(folder, kind=None):
    """As transformers reads the folder, which is the reference."""
    kind = kind or json.loads((folder / "config.json").read_text())["architectures"][0]
    return getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
