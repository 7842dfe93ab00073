"""The five families: their checkpoints, their inputs, and their outputs in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import transformers
from PIL import Image, ImageDraw

PROMPT = "The lighthouse keeper climbed the stairs every evening, and from the top he could see"
LABELS = ["a drawing of a red house", "a photo of a cat", "a city street at night", "a bowl of fruit", "a sailing boat"]


@dataclass(frozen=True)
class Family:
    name: str  # also the name of its sample config
    task: str
    checkpoints: list[str]  # the first that can be downloaded is used
    inputs: dict = field(default_factory=dict)
    stand_in: Callable | None = None  # else this saves the same architecture to a folder


def draw_picture(path):
    """A house under the sun, at the models' own size, since Node, Chromium and Python each resize differently."""
    picture = Image.new("RGB", (896, 896), "skyblue")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 640, 896, 896), "forestgreen")
    draw.ellipse((680, 60, 840, 220), "gold")
    draw.rectangle((220, 400, 620, 740), "firebrick", "black", 6)
    draw.polygon([(170, 400), (420, 180), (670, 400)], "dimgray", "black", 6)
    draw.rectangle((380, 560, 470, 740), "saddlebrown", "black", 6)
    for left in (260, 510):
        draw.rectangle((left, 460, left + 75, 540), "white", "black", 6)
    picture.resize((224, 224), Image.Resampling.LANCZOS).save(path)


def vit_gpt2_stand_in(folder):
    """real ViT-base and GPT-2, joined by seeded random cross-attention"""
    encoder, decoder = "google/vit-base-patch16-224", "openai-community/gpt2"
    torch.manual_seed(0)
    model = transformers.VisionEncoderDecoderModel.from_encoder_decoder_pretrained(encoder, decoder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(decoder)
    for config in (model.config, model.generation_config):
        config.decoder_start_token_id = config.eos_token_id = config.pad_token_id = tokenizer.eos_token_id
    for part in (model, tokenizer, transformers.ViTImageProcessor.from_pretrained(encoder)):
        part.save_pretrained(folder)


def musicgen_stand_in(folder):
    """real T5-base, with a seeded random decoder and EnCodec of musicgen-small's size"""
    text_encoder = "google-t5/t5-base"
    torch.manual_seed(0)
    codec = transformers.EncodecModel(
        transformers.EncodecConfig(
            sampling_rate=32000,
            target_bandwidths=[2.2],
            upsampling_ratios=[8, 5, 4, 4],
            num_filters=64,
            codebook_size=2048,
            use_causal_conv=False,
            use_conv_shortcut=False,
        )
    )
    for layer in codec.quantizer.layers:
        layer.codebook.embed.normal_()  # they start as zeros
    model = transformers.MusicgenForConditionalGeneration(
        text_encoder=transformers.T5EncoderModel.from_pretrained(text_encoder),
        audio_encoder=codec,
        decoder=transformers.MusicgenForCausalLM(transformers.MusicgenDecoderConfig()),
    )
    start = model.config.decoder.pad_token_id
    model.generation_config = transformers.GenerationConfig(
        bos_token_id=start, decoder_start_token_id=start, pad_token_id=start, guidance_scale=3.0
    )
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(text_encoder).save_pretrained(folder)


FAMILIES = [
    Family("gpt2", "text-generation", ["openai-community/gpt2"], {"prompt": PROMPT, "steps": 32}),
    Family(
        "gpt-neox",
        "text-generation",
        ["cyberagent/open-calm-small", "EleutherAI/pythia-70m"],
        {"prompt": PROMPT, "steps": 32},
    ),
    Family("siglip", "zero-shot-image-classification", ["google/siglip-base-patch16-224"], {"labels": LABELS}),
    Family("vit-gpt2", "image-to-text", ["nlpconnect/vit-gpt2-image-captioning"], {"steps": 12}, vit_gpt2_stand_in),
    Family(
        "musicgen",
        "text-to-audio",
        ["facebook/musicgen-small"],
        {"prompt": "a slow piano waltz with soft strings", "steps": 12, "guidance": 3.0},
        musicgen_stand_in,
    ),
]


@torch.no_grad()
def torch_arrays(family, checkpoint, picture, tokens):
    """The arrays of tasks.js, from Python's own tokenizer, processor and model, with no cache."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    chosen = torch.tensor(tokens).T if tokens else None  # [rows, steps]

    def load(model_class):
        return model_class.from_pretrained(checkpoint, dtype=torch.float32)

    def pixels():
        processor = transformers.AutoImageProcessor.from_pretrained(checkpoint, use_fast=False)
        return processor(Image.open(picture), return_tensors="pt").pixel_values

    if family.task == "text-generation":
        prompt = tokenizer(family.inputs["prompt"], add_special_tokens=False, return_tensors="pt").input_ids
        logits = load(transformers.AutoModelForCausalLM)(torch.cat([prompt, chosen[:, :-1]], 1)).logits
        arrays = {"logits": logits[:, -len(tokens) :].transpose(0, 1)}
    elif family.task == "image-to-text":
        model = load(transformers.VisionEncoderDecoderModel)
        start = torch.tensor([[model.generation_config.decoder_start_token_id]])
        result = model(pixels(), decoder_input_ids=torch.cat([start, chosen[:, :-1]], 1))
        arrays = {"logits": result.logits.transpose(0, 1), "encoder": result.encoder_last_hidden_state}
    elif family.task == "text-to-audio":
        arrays = _musicgen_arrays(load(transformers.MusicgenForConditionalGeneration), tokenizer, family, chosen)
    else:
        text = tokenizer(family.inputs["labels"], padding="max_length", return_tensors="pt").input_ids
        result = load(transformers.SiglipModel)(input_ids=text, pixel_values=pixels())
        arrays = {
            "scores": result.logits_per_image[0].sigmoid(),
            "text tower": result.text_model_output.pooler_output,
            "vision tower": result.vision_model_output.pooler_output,
        }
    return {name: array.numpy() for name, array in arrays.items()}


def _musicgen_arrays(model, tokenizer, family, chosen):
    codebooks, steps = chosen.shape
    prompt = tokenizer(family.inputs["prompt"], return_tensors="pt")
    encoded = model.text_encoder(**prompt).last_hidden_state
    # Guidance runs a second row without the prompt, and codebook k starts k steps late.
    encoded, mask = (torch.cat([value, torch.zeros_like(value)]) for value in (encoded, prompt.attention_mask))
    inputs = chosen.roll(1, dims=1)
    inputs[torch.arange(steps) <= torch.arange(codebooks)[:, None]] = model.config.decoder.pad_token_id
    logits = model(encoder_outputs=(encoded,), attention_mask=mask, decoder_input_ids=inputs.repeat(2, 1)).logits
    prompted, unprompted = logits.split(codebooks)
    codes = torch.stack([chosen[k, k : k + steps + 1 - codebooks] for k in range(codebooks)])
    return {
        "logits": (unprompted + family.inputs["guidance"] * (prompted - unprompted)).transpose(0, 1),
        "encoder": encoded,
        "audio": model.audio_encoder.decode(codes[None, None], [None]).audio_values,
    }
