"""The sub-models that a checkpoint is exported as: optimum's own, and those that it lacks."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from optimum.exporters.onnx import OnnxConfig
from optimum.exporters.onnx.utils import _get_submodels_and_onnx_configs
from optimum.utils import NormalizedConfig

from . import timm_models
from .layout import AUDIO_ENCODER, CACHED, DECODER, DELAY_MASK, MERGED, MODEL

Axes = dict[str, dict[int, str]]
_BATCH = {0: "batch_size"}
_SEQUENCE = {0: "batch_size", 1: "sequence_length"}


class Part(NamedTuple):
    module: Any
    config: Any  # an OnnxConfig: the names and axes of inputs and outputs, and sample inputs


class _Wrapper(torch.nn.Module):  # type: ignore[misc]
    """A function of a model as a module. optimum reads the input's name from the signature of ``forward``."""

    def __init__(self, model: Any, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.model, self.config, self.function = model, model.config, function


class _OfText(_Wrapper):
    def forward(self, input_ids: Any) -> Any:
        return self.function(input_ids)


class _OfImage(_Wrapper):
    def forward(self, pixel_values: Any) -> Any:
        return self.function(pixel_values)


class _OfAudio(_Wrapper):
    def forward(self, input_values: Any) -> Any:
        return self.function(input_values)


class _OneInput(OnnxConfig):  # type: ignore[misc]
    """`sample` makes the input from a batch size and a length."""

    NORMALIZED_CONFIG_CLASS = NormalizedConfig

    def __init__(self, config: Any, inputs: Axes, outputs: Axes, sample: Callable[[int, int], Any]) -> None:
        super().__init__(config)
        self._inputs, self._outputs, self._sample = inputs, outputs, sample

    @property
    def inputs(self) -> Axes:
        return self._inputs

    @property
    def outputs(self) -> Axes:
        return self._outputs

    def generate_dummy_inputs(self, framework: str = "pt", **shapes: int) -> dict[str, Any]:
        sample = self._sample(shapes["batch_size"], shapes["sequence_length"])
        return dict.fromkeys(self._inputs, sample if framework == "pt" else sample.numpy())


def _towers(model: Any) -> dict[str, Part]:
    """The halves of an image-text model, with the outputs that Transformers.js' classes for them return."""
    text, vision = model.config.text_config, model.config.vision_config
    if model.config.model_type == "clip":
        of_text, of_image = model.get_text_features, model.get_image_features
        text_outputs, image_outputs = {"text_embeds": _BATCH}, {"image_embeds": _BATCH}
    else:
        of_text, of_image = model.text_model, model.vision_model
        text_outputs = {"last_hidden_state": _SEQUENCE, "pooler_output": _BATCH}
        image_outputs = {"last_hidden_state": _BATCH, "pooler_output": _BATCH}

    def tokens(batch: int, length: int) -> Any:
        return torch.randint(text.vocab_size, (batch, length))

    def pixels(batch: int, _: int) -> Any:
        return torch.randn(batch, vision.num_channels, vision.image_size, vision.image_size)

    return {
        "text_model": Part(_OfText(model, of_text), _OneInput(text, {"input_ids": _SEQUENCE}, text_outputs, tokens)),
        "vision_model": Part(
            _OfImage(model, of_image), _OneInput(vision, {"pixel_values": _BATCH}, image_outputs, pixels)
        ),
    }


def _audio_encoder(codec: Any) -> Part:
    """EnCodec from a waveform to the codes that ``encodec_decode`` reads."""

    def encode(waveform: Any) -> Any:
        # `encode` itself loops over chunks in Python, which would fix the length.
        codes, _ = codec._encode_frame(waveform, codec.config.target_bandwidths[0])
        return codes.unsqueeze(0)

    def waveform(batch: int, length: int) -> Any:
        return torch.randn(batch, codec.config.audio_channels, 1001 * length) / 4

    inputs = {"input_values": {0: "batch_size", 2: "audio_length"}}
    outputs = {"audio_codes": {1: "batch_size", 3: "chunk_length"}}
    return Part(_OfAudio(codec, encode), _OneInput(codec.config, inputs, outputs, waveform))


def _timm_classifier(model: Any) -> Part:
    def pixels(batch: int, _: int) -> Any:
        return torch.randn(batch, *model.config.pretrained_cfg["input_size"])

    config = _OneInput(model.config, {"pixel_values": _BATCH}, {"logits": _BATCH}, pixels)
    return Part(_OfImage(model, model.timm_model), config)


def split(model: Any, task: str, wanted: Collection[str]) -> dict[str, Part]:
    """The parts to export, by name. The same object under two names is exported once."""
    if model.config.model_type == timm_models.MODEL_TYPE:
        return {MODEL: _timm_classifier(model)}
    _, found = _get_submodels_and_onnx_configs(
        model, task, False, {}, custom_architecture=False, _variant="default", library_name="transformers"
    )
    parts = {name: Part(*pair) for name, pair in found.items() if name != DELAY_MASK}
    if task == "text-generation-with-past" and {DECODER, CACHED, MERGED}.intersection(wanted):
        config = type(parts[MODEL].config)(model.config, task="text-generation", use_past=True)
        parts |= {DECODER: Part(model, config), CACHED: parts[MODEL]}
    if model.config.model_type in ("clip", "siglip") and hasattr(model, "text_model"):
        parts |= _towers(model)
    if model.config.model_type == "musicgen" and AUDIO_ENCODER in wanted:
        parts[AUDIO_ENCODER] = _audio_encoder(model.audio_encoder)
    return parts
