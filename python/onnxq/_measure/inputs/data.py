"""Reads what ``--data`` names: text, images, audio and .npz files."""

from __future__ import annotations

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import Error
from .. import require
from ..runtime import Array, Tensors

_TEXT = (".txt", ".md", ".jsonl")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_AUDIO = (".wav", ".flac", ".ogg", ".mp3")
_KINDS = f"text ({' '.join(_TEXT)}), images ({' '.join(_IMAGES)}), audio ({' '.join(_AUDIO)}) or .npz"
_LONGEST_CLIP_SECONDS = 30
_LONGEST_SIDE = 1536  # pixels; more than models take, and it keeps a hundred photographs within a gigabyte


@dataclass(frozen=True)
class Clip:
    wave: Array  # mono
    rate: int


@dataclass
class Data:
    """At most ``limit`` items of each kind. Each .npz file is one sample, with inputs by name."""

    limit: int
    source: Path | None = None
    texts: list[str] = field(default_factory=list)
    images: list[Array] = field(default_factory=list)  # uint8 [height, width, 3]
    clips: list[Clip] = field(default_factory=list)
    arrays: list[Tensors] = field(default_factory=list)


def load_data(path: Path | None, limit: int) -> Data:
    """Reads a file, or the files in and below a folder in the order of their names."""
    data = Data(limit, path)
    if path is None:
        return data
    if not path.exists():
        raise Error(f"{path}: no such file or folder", f"--data takes {_KINDS}, or a folder of them")
    visible = (file for file in path.rglob("*") if not any(p.startswith(".") for p in file.relative_to(path).parts))
    for file in sorted(filter(Path.is_file, visible)) if path.is_dir() else [path]:
        suffix = file.suffix.lower()
        try:
            if suffix in _TEXT and len(data.texts) < limit:
                data.texts += _read_texts(file)[: limit - len(data.texts)]
            elif suffix in _IMAGES and len(data.images) < limit:
                data.images.append(_read_image(file))
            elif suffix in _AUDIO and len(data.clips) < limit:
                data.clips.append(_read_clip(file))
            elif suffix == ".npz" and len(data.arrays) < limit:
                data.arrays.append(_read_arrays(file))
        except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
            raise Error(f"{file} cannot be read: {error}", "repair the file or leave it out of --data") from error
    if not (data.texts or data.images or data.clips or data.arrays):
        raise Error(f"{path} holds no data that onnxq can use", f"--data takes {_KINDS}")
    return data


def _read_texts(file: Path) -> list[str]:
    """Paragraphs where the file has empty lines between them, else lines."""
    raw = file.read_bytes()
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    lines = [line.strip() for line in text.strip().split("\n")]
    if file.suffix.lower() == ".jsonl":
        rows = [json.loads(line) for line in lines if line]
        texts = [row.get("text") if isinstance(row, dict) else row for row in rows]
        if not all(isinstance(one, str) for one in texts):
            raise ValueError('each line must be a string, or an object with a "text" string')
        return [one for one in texts if one]
    pieces = "\n".join(lines).split("\n\n") if "" in lines else lines
    return [piece.replace("\n", " ").strip() for piece in pieces if piece.strip()]


def _read_image(file: Path) -> Array:
    require("PIL")
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from error


def _read_clip(file: Path) -> Clip:
    require("soundfile")
    import soundfile

    with file.open("rb") as stream, soundfile.SoundFile(stream) as sound:
        wave = sound.read(sound.samplerate * _LONGEST_CLIP_SECONDS, dtype="float32", always_2d=True)
        if not len(wave):
            raise ValueError("it holds no samples")
        return Clip(wave.mean(axis=1), sound.samplerate)


def _read_arrays(file: Path) -> Tensors:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is not an archive as numpy.savez writes")
    with np.load(file, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files}
    if not arrays or not all(isinstance(value, np.ndarray) for value in arrays.values()):
        raise ValueError("it must hold arrays, named as the model's inputs")
    return arrays
