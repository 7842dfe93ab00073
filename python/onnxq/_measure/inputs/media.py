"""Prepares images and audio with the model's own processor."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ...errors import Error
from ..runtime import Array, Input, Tensors
from ..sound import resample
from . import plain_media
from .assets import Assets
from .records import Clip

_COMPANIONS = ("pixel_mask", "pixel_attention_mask", "spatial_shapes", "attention_mask", "padding_mask", "is_longer")
_PROBE_SIDE = 64


class Preprocessor:
    """transformers' processor, or onnxq's own where that gives the same numbers and spares the user PyTorch.

    If there is neither, the kinds of data that the user has ``given`` are an error: figures on inputs that the model
    never sees would mislead. Made-up inputs only serve to find a broken file, so for them a note is enough.
    """

    def __init__(
        self,
        assets: Assets,
        inputs: Mapping[str, Input],
        note: Callable[[str], None],
        given: Collection[str] = ("images", "audio"),
    ) -> None:
        self._assets, self._inputs, self._note, self._given = assets, inputs, note, given
        self._config = config = assets.preprocessor
        self._name = str(config.get("image_processor_type") or config.get("feature_extractor_type") or "")
        stem = re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", self._name)
        self._family = (stem or str(assets.config.get("model_type") or "")).lower() if config else ""
        self._rate = config.get("sampling_rate", 16000)
        self._loaded: dict[str, Any] = {}

    def kind(self, spec: Input) -> str | None:
        """What an input is made from: "images", "audio" or neither."""
        if len(spec.shape) == 4 and (spec.name == "pixel_values" or (spec.dtype.kind == "f" and 3 in spec.shape[1::2])):
            return "images"
        if spec.name == "pixel_values" and self._family and self._processor("images"):
            return "images"
        if spec.name == "input_features" and self._family:
            return "audio" if self._processor("audio") or self._family == "whisper" else None
        if spec.name == "input_values" and len(spec.shape) in (2, 3):
            return "audio" if self._processor("audio") or self._is_exact or not self._name else None
        return None

    def image(self, pixels: Array, spec: Input) -> Tensors:
        is_plain = len(spec.shape) == 4
        channels_last = is_plain and spec.shape[3] == 3 and spec.shape[1] != 3
        shape = (spec.shape[1], spec.shape[2]) if channels_last else (spec.shape[-2], spec.shape[-1])
        made: Tensors = {}
        if spec.dtype.kind == "f" and self._processor("images"):
            made = self._run("images", _picture(pixels))
            if is_plain and shape[0] and shape[1] and made["pixel_values"].shape[2:] != shape:
                made = {}
                self._note(
                    f"{self._assets.name} takes only {shape[1]} x {shape[0]} pixels, and its processor makes other "
                    "sizes, so pictures were stretched to fit."
                )
        if not made:
            if not self._config:
                self._note_defaults()
            sized = {"size": self._assets.setting("image_size", "vision_config", "encoder")} | self._config
            settings = plain_media.image_settings(self._family, sized)
            settings["resample"] = 2 if settings["resample"] is None else settings["resample"]
            made = {"pixel_values": plain_media.image_values(pixels, settings, shape, raw=spec.dtype.kind != "f")[None]}
        values = made["pixel_values"]
        if is_plain and spec.shape[1] == 1 and not channels_last:
            values = values.mean(axis=1, keepdims=True)
        return self._feed(spec, values.transpose(0, 2, 3, 1) if channels_last else values, made)

    def audio(self, clip: Clip, spec: Input) -> Tensors:
        wave = resample(clip.wave, clip.rate, self._rate)
        length = spec.shape[-1]
        if processor := self._processor("audio"):
            options = {"max_length": length * processor.hop_length} if self._family == "whisper" and length else {}
            made = self._run("audio", wave, **options)
            values = made.get(spec.name, next(iter(made.values())))
            if _fits(values, spec) or values.size != len(wave):
                return self._feed(spec, values, made)
            # Still a wave, which the model takes in another length or with an axis for the channel.
            wave = self._run("audio", wave[:length])[spec.name].ravel()
        elif self._family == "whisper":
            config = {"feature_size": spec.shape[1] or 80} | self._config
            return self._feed(spec, plain_media.whisper_features(wave, config, length)[None], {})
        else:
            wave = wave[:length]
            if self._config.get("do_normalize", self._family == "wav2vec2"):
                wave = plain_media.normalised(wave)
        shape = (1, *spec.sized(1)[1:-1], length or len(wave))
        heard = np.arange(shape[-1]) < len(wave)
        masks = {"attention_mask": heard[None], "padding_mask": heard[None]}
        return self._feed(spec, np.broadcast_to(plain_media.fitted(wave, shape[-1]), shape), masks)

    def _feed(self, spec: Input, values: Array, made: Tensors) -> Tensors:
        # In a model that reads text too, that mask is the text's.
        names = [name for name in _COMPANIONS if name != "attention_mask" or "input_ids" not in self._inputs]
        feed = {name: made[name] for name in names if name in made and name in self._inputs}
        feed = {name: value for name, value in feed.items() if _fits(value, self._inputs[name])} | {spec.name: values}
        if not _fits(values, spec):
            raise Error(
                f'{self._assets.name}: input "{spec.name}" has the shape {list(spec.shape)}, and its processor makes '
                f"{list(values.shape)}",
                "give the inputs in an .npz file with --data",
            )
        rows = (spec.shape[0] or 1) // len(values) or 1
        return {name: np.repeat(value, rows, axis=0).astype(self._inputs[name].dtype) for name, value in feed.items()}

    @property
    def _is_exact(self) -> bool:
        return plain_media.is_exact(self._family, self._config)

    def _processor(self, kind: str) -> Any:
        """None if onnxq is to do without."""
        if kind not in self._loaded:
            self._loaded[kind] = self._load(kind) if self._family else None
            if kind == "images" and self._config and not self._family:
                self._note_unnamed()
        return self._loaded[kind]

    def _load(self, kind: str) -> Any:
        if self._is_exact and "torch" not in sys.modules and importlib.util.find_spec("torch"):
            return None  # transformers would import PyTorch, which takes seconds and more memory than most models
        hint = 'install onnxq with its extra: pip install ".[data]"'
        reason = "transformers is not installed"
        if importlib.util.find_spec("transformers"):
            try:
                with _quiet():
                    processor = _from_transformers(self._assets, kind)
                    if kind == "images":  # some find only now that they need PyTorch
                        processor(_picture(np.zeros((_PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)))
                    else:
                        processor(np.zeros(self._rate, np.float32), sampling_rate=self._rate)
                    return processor
            except Exception as error:  # each processor has its own
                reason = re.split(r"\.\s", " ".join(str(error).split()))[0]
                needs_torch = "torch" in reason.lower()
                reason = "it needs PyTorch" if needs_torch and "torchvision" not in reason.lower() else reason
                hint = (
                    "install what it needs"
                    if needs_torch or isinstance(error, ImportError)
                    else "try a newer transformers"
                )
        if self._is_exact:
            return None
        problem = f"the processor of {self._assets.name}, {self._name or self._family}, does not run here: {reason}"
        if not self._name and kind == "images" and "size" in self._config and importlib.util.find_spec("transformers"):
            self._note_unnamed()
        elif kind in self._given:
            raise Error(problem, f"{hint}; or give the processed inputs in .npz files")
        else:
            self._note(f"{problem[0].upper()}{problem[1:]}. The made-up {kind} did not pass through it.")
        return None

    def _run(self, kind: str, item: Any, **options: Any) -> Tensors:
        options |= {"sampling_rate": self._rate} if kind == "audio" else {}
        with _quiet():
            made = self._loaded[kind](item, return_tensors="np", **options)
        return {name: np.asarray(value) for name, value in made.items()}

    def _note_defaults(self) -> None:
        if "images" in self._given:
            self._note(
                f"{self._assets.name} has no preprocessor_config.json, so pictures were stretched to its size, with "
                "ImageNet's mean and deviation if it takes floats. If it expects otherwise, give .npz files."
            )

    def _note_unnamed(self) -> None:
        self._note(
            f"The preprocessor_config.json of {self._assets.name} names no processor that is known, so only its "
            "sizes, scale, mean and deviation were used."
        )


def _from_transformers(assets: Assets, kind: str) -> Any:
    """The kind that works with Pillow and numpy. Code that comes with a model is never run."""
    import transformers

    if kind == "images":
        return transformers.AutoImageProcessor.from_pretrained(assets.root, use_fast=False, trust_remote_code=False)
    return transformers.AutoFeatureExtractor.from_pretrained(assets.root, trust_remote_code=False)


def _picture(pixels: Array) -> Any:
    """Given an array, a processor has to guess which axis holds the channels."""
    from PIL import Image

    return Image.fromarray(pixels)


def _fits(value: Array, spec: Input) -> bool:
    sizes = zip(value.shape[1:], spec.shape[1:], strict=False)
    return value.ndim == len(spec.shape) and all(wanted in (None, size) for size, wanted in sizes)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """transformers advises on PyTorch, and on classes that will be renamed."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
