"""Prepares images and audio as a model's ``preprocessor_config.json`` asks."""

from __future__ import annotations

import numpy as np

from .. import require
from ..runtime import Array, Input
from ..sound import mel_power, resample
from .assets import Json
from .data import Clip

_DEFAULT_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def takes_image(spec: Input) -> bool:
    return len(spec.shape) == 4 and (spec.name == "pixel_values" or (spec.dtype.kind == "f" and 3 in spec.shape[1::2]))


def takes_audio(spec: Input, config: Json) -> bool:
    if spec.name == "input_features":
        return len(spec.shape) == 3 and config.get("feature_extractor_type") == "WhisperFeatureExtractor"
    return spec.name == "input_values" and len(spec.shape) in (2, 3)


def image_input(pixels: Array, spec: Input, config: Json) -> Array:
    require("PIL")
    from PIL import Image

    channels_last = spec.shape[3] == 3 and spec.shape[1] != 3
    channels, height, width = (spec.shape[3], *spec.shape[1:3]) if channels_last else spec.shape[1:]
    resized, cropped = _image_sizes((pixels.shape[0], pixels.shape[1]), config)
    if height and width and cropped != (height, width):
        resized = cropped = (height, width)
    image = Image.fromarray(pixels).resize(resized[::-1], config.get("resample") or Image.Resampling.BILINEAR)
    top, left = (resized[0] - cropped[0]) // 2, (resized[1] - cropped[1]) // 2
    values = np.asarray(image.crop((left, top, left + cropped[1], top + cropped[0])), np.float64)

    if spec.dtype.kind == "f" and config.get("do_rescale", True):
        values = values * config.get("rescale_factor", 1 / 255)
    if spec.dtype.kind == "f" and config.get("do_normalize", True):
        values = (values - config.get("image_mean", _IMAGENET_MEAN)) / config.get("image_std", _IMAGENET_STD)
    if channels == 1:
        values = values.mean(axis=-1, keepdims=True)
    batch = (values if channels_last else values.transpose(2, 0, 1))[None]
    return np.repeat(batch, spec.shape[0] or 1, axis=0).astype(spec.dtype)


def _image_sizes(original: tuple[int, int], config: Json) -> tuple[tuple[int, int], tuple[int, int]]:
    """Height and width after resizing, and after cropping the centre."""

    def pair(size: int | Json) -> tuple[int, int]:
        return (size, size) if isinstance(size, int) else (size["height"], size["width"])

    size = config.get("size") or _DEFAULT_SIDE
    if isinstance(size, list):
        size = {"height": size[0], "width": size[-1]}
    crop = pair(config["crop_size"]) if config.get("do_center_crop") and config.get("crop_size") else None
    if isinstance(size, int) and (crop or config.get("crop_pct")):
        size = {"shortest_edge": size}
    if isinstance(size, int) or "height" in size:
        return pair(size), crop or pair(size)
    if "shortest_edge" not in size:
        scale = size.get("longest_edge", _DEFAULT_SIDE) / max(original)
    elif config.get("crop_pct"):
        scale, crop = int(size["shortest_edge"] / config["crop_pct"]) / min(original), pair(size["shortest_edge"])
    else:
        scale = min(size["shortest_edge"] / min(original), (size.get("longest_edge") or np.inf) / max(original))
    resized = (max(int(original[0] * scale + 1e-6), 1), max(int(original[1] * scale + 1e-6), 1))
    return resized, crop or resized


def audio_input(clip: Clip, spec: Input, config: Json) -> Array:
    rate = config.get("sampling_rate", 16000)
    wave = resample(clip.wave, clip.rate, rate)
    if spec.name == "input_features":
        hop = config.get("hop_length", 160)
        frames = spec.shape[2] or config.get("nb_max_frames", 3000)
        bands = spec.shape[1] or config.get("feature_size", 80)
        power = mel_power(_fitted(wave, frames * hop), rate, config.get("n_fft", 400), hop, bands)[:frames]
        level = np.log10(np.maximum(power, 1e-10))
        return np.asarray((np.maximum(level, level.max() - 8) + 4) / 4, np.float32).T[None]
    if config.get("do_normalize"):
        wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
    shape = (*spec.sized(1)[:-1], spec.shape[-1] or len(wave))
    return np.broadcast_to(_fitted(wave, shape[-1]), shape).astype(np.float32)


def _fitted(wave: Array, length: int) -> Array:
    return np.pad(wave[:length], (0, max(length - len(wave), 0)))
