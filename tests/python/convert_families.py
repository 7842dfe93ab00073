"""Small seeded checkpoints of the five families, and their outputs in PyTorch and in onnxruntime.

Both sides give the same named arrays. The onnxruntime side feeds the files as Transformers.js does: an empty cache
first, then one token at a time.
"""

import numpy as np
import onnx
import onnxruntime
import tokenizers
import torch
import transformers

WIDTH = 64
VOCABULARY = 300
CODEBOOKS = 4
LAYERS = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 2 * WIDTH}
IMAGE = {**LAYERS, "image_size": 32, "patch_size": 8}
GPT2 = {"vocab_size": VOCABULARY, "n_embd": WIDTH, "n_layer": 2, "n_head": 4, "n_positions": 64}

_random = np.random.default_rng(0)
TOKENS = _random.integers(1, VOCABULARY, (2, 9))
PADDED = np.array([[1] * 9, [1] * 6 + [0] * 3])
PIXELS = _random.standard_normal((2, 3, 32, 32), np.float32)
CODES = _random.integers(0, 64, (2 * CODEBOOKS, 7))
WAVEFORM = _random.standard_normal((1, 1, 1234), np.float32) / 4


def _vit_gpt2():
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**IMAGE), transformers.GPT2Config(**GPT2), decoder_start_token_id=0, pad_token_id=0
    )
    return transformers.VisionEncoderDecoderModel(config)


def _musicgen():
    text = transformers.T5Config(vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4)
    audio = transformers.EncodecConfig(
        sampling_rate=8000,
        target_bandwidths=[12.0],
        upsampling_ratios=[4, 4],
        hidden_size=32,
        num_filters=16,
        codebook_size=64,
        use_causal_conv=False,
    )
    decoder = transformers.MusicgenDecoderConfig(
        **LAYERS, ffn_dim=128, vocab_size=64, num_codebooks=CODEBOOKS, pad_token_id=64, bos_token_id=64
    )
    config = transformers.MusicgenConfig(
        text_encoder=text.to_dict(), audio_encoder=audio.to_dict(), decoder=decoder.to_dict()
    )
    model = transformers.MusicgenForConditionalGeneration(config)
    for layer in model.audio_encoder.quantizer.layers:
        layer.codebook.embed.normal_()  # they start as zeros
    return model


BUILDERS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2)),
    "gpt-neox": lambda: transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**LAYERS, vocab_size=VOCABULARY)),
    "siglip": lambda: transformers.SiglipModel(
        transformers.SiglipConfig(text_config={**LAYERS, "vocab_size": VOCABULARY}, vision_config=IMAGE)
    ),
    "vit-gpt2": _vit_gpt2,
    "musicgen": _musicgen,
}


def save_checkpoint(model, folder):
    model.save_pretrained(folder)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["the small model reads the smaller text"], VOCABULARY, 1, show_progress=False)
    transformers.GPT2TokenizerFast(tokenizer_object=tokenizer._tokenizer).save_pretrained(folder)


def build(family):
    torch.manual_seed(0)
    return BUILDERS[family]().eval()


@torch.no_grad()
def torch_outputs(family, model):
    tokens, pixels = torch.from_numpy(TOKENS), torch.from_numpy(PIXELS)
    if family == "siglip":
        result = model(input_ids=tokens, pixel_values=pixels)
        outputs = {
            "text_embeds": result.text_embeds,
            "image_embeds": result.image_embeds,
            "text_model": result.text_model_output.pooler_output,
            "vision_model": result.vision_model_output.pooler_output,
        }
    elif family == "vit-gpt2":
        logits = model(pixel_values=pixels, decoder_input_ids=tokens).logits
        outputs = {"merged": logits, "pair": logits}
    elif family == "musicgen":
        codes = torch.from_numpy(CODES)
        logits = model(input_ids=tokens, attention_mask=torch.from_numpy(PADDED), decoder_input_ids=codes).logits
        audio = model.audio_encoder.decode(codes.reshape(1, 2, CODEBOOKS, -1), [None]).audio_values
        encoded = model.audio_encoder.encode(torch.from_numpy(WAVEFORM)).audio_codes
        outputs = {"merged": logits, "pair": logits, "audio": audio, "codes": encoded}
    else:
        outputs = dict.fromkeys(["model", "merged", "pair"], model(tokens).logits)
    return {name: value.numpy() for name, value in outputs.items()}


def interfaces(folder):
    """For each part, the type and rank of each input and output. Only built models give cross attentions."""
    graphs = {path.name: onnx.load(path).graph for path in (folder / "onnx").glob("*.onnx")}
    return {
        (part, side, port.name): (port.type.tensor_type.elem_type, len(port.type.tensor_type.shape.dim))
        for part, graph in graphs.items()
        for side in ("input", "output")
        for port in getattr(graph, side)
        if not port.name.startswith("cross_attentions")
    }


class Runner:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(str(path), options)

    def __call__(self, **feeds):
        """Ignores values that the model does not take, and gives it an empty cache if there is none."""
        for value in self.session.get_inputs():
            if value.name.startswith("past_key_values") and value.name not in feeds:
                feeds[value.name] = np.zeros((2, value.shape[1], 0, value.shape[3]), np.float32)
        results = self.session.run(None, {value.name: feeds[value.name] for value in self.session.get_inputs()})
        return {value.name: result for value, result in zip(self.session.get_outputs(), results, strict=True)}


def decode(first, later, tokens, **context):
    """The logits of every position: three tokens through `first`, the others one by one through `later`."""
    logits, cache, begin = [], {}, 0
    for end in range(3, tokens.shape[1] + 1):
        outputs = (later if begin else first)(
            input_ids=tokens[:, begin:end],
            attention_mask=np.ones((len(tokens), end), np.int64),
            position_ids=np.tile(np.arange(begin, end), (len(tokens), 1)),
            use_cache_branch=np.array([begin > 0]),
            **cache,
            **context,
        )
        logits.append(outputs.pop("logits"))
        for name, value in outputs.items():
            if not (begin and ".encoder." in name):
                cache[name.replace("present", "past_key_values")] = value
        begin = end
    return np.concatenate(logits, axis=1)


def onnx_outputs(family, repository, suffix=""):
    def part(name):
        return Runner(repository / "onnx" / f"{name}{suffix}.onnx")

    def decoders(tokens, **context):
        merged = part("decoder_model_merged")
        return {
            "merged": decode(merged, merged, tokens, **context),
            "pair": decode(part("decoder_model"), part("decoder_with_past_model"), tokens, **context),
        }

    if family == "siglip":
        both = part("model")(input_ids=TOKENS, pixel_values=PIXELS)
        return {
            "text_embeds": both["text_embeds"],
            "image_embeds": both["image_embeds"],
            "text_model": part("text_model")(input_ids=TOKENS)["pooler_output"],
            "vision_model": part("vision_model")(pixel_values=PIXELS)["pooler_output"],
        }
    if family == "vit-gpt2":
        return decoders(TOKENS, encoder_hidden_states=part("encoder_model")(pixel_values=PIXELS)["last_hidden_state"])
    if family == "musicgen":
        text = part("text_encoder")(input_ids=TOKENS, attention_mask=PADDED)["last_hidden_state"]
        return {
            **decoders(CODES, encoder_hidden_states=text, encoder_attention_mask=PADDED),
            "audio": part("encodec_decode")(audio_codes=CODES.reshape(1, 2, CODEBOOKS, -1))["audio_values"],
            "codes": part("encodec_encoder")(input_values=WAVEFORM)["audio_codes"],
        }
    model = part("model")
    return {"model": decode(model, model, TOKENS), **decoders(TOKENS)}


def error(got, want):
    """Relative L2 error; for codes, the share that differ."""
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / np.linalg.norm(want) if want.dtype.kind == "f" else np.mean(got != want)
