"""Pictures, sounds and arrays, from their files."""

from __future__ import annotations

import zipfile
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import numpy as np

from .. import require
from ..runtime import Array, Tensors
from .records import BadFile, Clip

IMAGES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff")
AUDIO = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
_LONGEST_CLIP_SECONDS = 30
_LONGEST_SIDE = 1536  # pixels; more than models take, and it keeps a hundred photographs within a gigabyte
_SOUND_MARKS = (b"RIFF....WAVE", b"fLaC", b"OggS", b"ID3", b"FORM")


def media_kind(cell: Any) -> str | None:
    """ "images" or "audio" for a file's name, and for a file as ``datasets`` embeds it: its bytes and its path."""
    name, content = (cell.get("path"), cell.get("bytes")) if isinstance(cell, dict) else (cell, cell)
    suffix = PurePath(name).suffix.lower() if isinstance(name, str) and len(name) < 4096 else ""
    if suffix in IMAGES + AUDIO:
        return "images" if suffix in IMAGES else "audio"
    if isinstance(content, bytes):
        return "audio" if (content[:4] + b"...." + content[8:12]).startswith(_SOUND_MARKS) else "images"
    return None


def read_image(stream: BinaryIO) -> Array:
    """Upright, in 8 bits, and on white where it is transparent."""
    require("PIL")
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(stream) as opened:
            opened.draft(None, (2 * _LONGEST_SIDE, 2 * _LONGEST_SIDE))
            image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError as error:
        raise BadFile(str(error)) from error
    except UnidentifiedImageError as error:
        raise BadFile("it is not a picture in a format that Pillow knows") from error
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_in_eight_bits(np.asarray(image)))
    if "transparency" in image.info or image.mode[-1] in "Aa":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.asarray(image)


def _in_eight_bits(grey: Array) -> Array:
    """Pillow's own conversion cuts off all that is above 255."""
    white = 1 if grey.dtype.kind == "f" else 65535
    if not (grey.min() >= 0 and grey.max() <= white):
        raise BadFile(
            f"its values go from {grey.min()} to {grey.max()}, and not from 0 to {white}", "save it in 8 or 16 bits"
        )
    return np.asarray(np.rint(grey * np.float32(255 / white)), np.uint8)


def read_clip(stream: BinaryIO) -> Clip:
    require("soundfile")
    import soundfile

    try:
        with soundfile.SoundFile(stream) as sound:
            wave = sound.read(sound.samplerate * _LONGEST_CLIP_SECONDS, dtype="float32", always_2d=True)
            rate = sound.samplerate
    except soundfile.LibsndfileError as error:
        raise BadFile(error.error_string) from error
    if not len(wave):
        raise BadFile("it holds no samples")
    return Clip(wave.mean(axis=1), rate)


def read_arrays(file: Path) -> Tensors:
    if not zipfile.is_zipfile(file):
        raise BadFile("it is not an archive as numpy.savez writes")
    with np.load(file, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files}
    if not arrays or not all(isinstance(value, np.ndarray) for value in arrays.values()):
        raise BadFile("it must hold arrays, named as the model's inputs")
    return arrays
