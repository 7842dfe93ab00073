"""Prepares pictures and sounds without transformers: for a model that has no processor, and for the commonest ones.

tests/python/test_preprocessing.py holds each processor that is listed here to the numbers of transformers' own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import require
from ..runtime import Array
from ..sound import mel_power

Json = dict[str, Any]

IMAGENET = {"size": 224, "resample": 2, "image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_CROPPED = {"resample": 3, "do_center_crop": True, "crop_size": 224}
_CLIP = {
    **_CROPPED,
    "size": 224,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
# What each processor assumes where its file says nothing. None marks what the file must say.
IMAGE_DEFAULTS: dict[str, Json] = {
    "vit": {**_HALVES, "size": 224, "resample": 2},
    "siglip": {**_HALVES, "size": 224, "resample": 3},
    "deit": {**_HALVES, **_CROPPED, "size": 256},
    "clip": _CLIP,
    "bit": _CLIP,
    "convnext": {**_HALVES, "size": 384, "resample": None, "crop_pct": 224 / 256},
}
_BY_SHORTEST_EDGE = ("clip", "bit", "convnext")  # to these, a bare number is not a square
_CONVNEXT_SQUARE = 384  # from this size on, it does not crop
_SOUND_PROCESSORS = ("whisper", "wav2vec2")


def is_exact(family: str, config: Json) -> bool:
    """``family`` is a processor's name in small letters, less its suffix."""
    if family in _SOUND_PROCESSORS:
        return not config.get("dither") and not (family == "whisper" and config.get("do_normalize"))
    if family not in IMAGE_DEFAULTS or config.get("do_pad") or "auto_map" in config:
        return False
    given = image_settings(family, config)
    crops_otherwise = config.get("do_center_crop") and "crop_size" not in IMAGE_DEFAULTS[family]
    return given["resample"] is not None and not crops_otherwise and "longest_edge" not in str(given["size"])


def image_settings(family: str, config: Json) -> Json:
    given = IMAGE_DEFAULTS.get(family, IMAGENET) | {key: value for key, value in config.items() if value is not None}
    size = given["size"]
    if isinstance(size, list):
        size = {"height": size[0], "width": size[-1]}
    elif isinstance(size, int):
        crops = given.get("crop_pct") or (given.get("do_center_crop") and given.get("crop_size"))
        by_edge = family in _BY_SHORTEST_EDGE if family in IMAGE_DEFAULTS else crops
        size = {"shortest_edge": size} if by_edge else {"height": size, "width": size}
    if family == "convnext" and size.get("shortest_edge", 0) >= _CONVNEXT_SQUARE:
        size = dict.fromkeys(("height", "width"), size["shortest_edge"])
    return given | {"size": size}


def image_values(pixels: Array, settings: Json, shape: tuple[int | None, int | None], *, raw: bool) -> Array:
    """[3, height, width]. A ``shape`` that the model fixes wins over the settings. ``raw`` keeps the bytes' values."""
    require("PIL")
    from PIL import Image

    resized, cropped = _sizes((pixels.shape[0], pixels.shape[1]), settings)
    if shape[0] and shape[1] and cropped != shape:
        resized = cropped = (shape[0], shape[1])
    image = Image.fromarray(pixels).resize(resized[::-1], settings["resample"])
    top, left = (resized[0] - cropped[0]) // 2, (resized[1] - cropped[1]) // 2
    values = np.asarray(image.crop((left, top, left + cropped[1], top + cropped[0])), np.float64)
    if not raw and settings.get("do_rescale", True):
        values = values * settings.get("rescale_factor", 1 / 255)
    if not raw and settings.get("do_normalize", True):
        values = (values - settings["image_mean"]) / settings["image_std"]
    return values.transpose(2, 0, 1)


def _sizes(original: tuple[int, int], settings: Json) -> tuple[tuple[int, int], tuple[int, int]]:
    """Height and width after resizing, and after cropping the centre."""

    def pair(size: int | Json) -> tuple[int, int]:
        return (size, size) if isinstance(size, int) else (size["height"], size["width"])

    size = settings["size"]
    crop = pair(settings["crop_size"]) if settings.get("do_center_crop") and settings.get("crop_size") else None
    if not settings.get("do_resize", True):
        return original, crop or original
    if "height" in size:
        return pair(size), crop or pair(size)
    shortest, longest = size.get("shortest_edge") or np.inf, size.get("longest_edge") or np.inf
    if settings.get("crop_pct") and "shortest_edge" in size:
        shortest, crop = int(shortest / settings["crop_pct"]), pair(shortest)
    scale = min(shortest / min(original), longest / max(original))
    resized = (max(int(original[0] * scale + 1e-6), 1), max(int(original[1] * scale + 1e-6), 1))
    return resized, crop or resized


def whisper_features(wave: Array, config: Json, frames: int | None) -> Array:
    """[bands, frames]"""
    rate, hop = config.get("sampling_rate", 16000), config.get("hop_length", 160)
    frames = frames or config.get("chunk_length", 30) * rate // hop
    power = mel_power(fitted(wave, frames * hop), rate, config.get("n_fft", 400), hop, config.get("feature_size", 80))
    level = np.log10(np.maximum(power[:frames], 1e-10))
    return np.asarray((np.maximum(level, level.max() - 8) + 4) / 4).T


def normalised(wave: Array) -> Array:
    return np.asarray((wave - wave.mean()) / np.sqrt(wave.var() + 1e-7))


def fitted(wave: Array, length: int) -> Array:
    return np.pad(wave[:length], (0, max(length - len(wave), 0)))
