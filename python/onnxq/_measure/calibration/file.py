"""Writes a calibration file, one tensor at a time. docs/calibration.md describes the format.

The safetensors library wants all tensors in memory at once, which several passes are there to avoid.
"""

from __future__ import annotations

import json
import shutil
import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import cannot_write, replacing
from ...errors import Error
from ..runtime import Array

_FORMAT, _VERSION = "onnxq.calibration", "1"
_ALIGNMENT = 8


class CalibrationFile:
    """A context. The file appears, whole, only if that ends without an exception."""

    def __init__(self, path: Path) -> None:
        check_destination(path)
        self._path = path
        self._tensors: dict[str, Any] = {}
        self.models: dict[str, Any] = {}  # by fingerprint

    def __enter__(self) -> CalibrationFile:
        try:
            self._path.absolute().parent.mkdir(parents=True, exist_ok=True)
            self._data = tempfile.TemporaryFile(dir=self._path.absolute().parent)
        except OSError as error:
            raise cannot_write(self._path, error) from error
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._data:
            if kind is None:
                self._publish()

    def add(self, name: str, values: Array) -> None:
        start = self._data.tell()
        try:
            self._data.write(np.ascontiguousarray(values, "<f4").reshape(-1).data)
        except OSError as error:
            raise cannot_write(self._path, error) from error
        self._tensors[name] = {"dtype": "F32", "shape": list(values.shape), "data_offsets": [start, self._data.tell()]}

    def _publish(self) -> None:
        metadata = {"format": _FORMAT, "version": _VERSION, "models": json.dumps(self.models)}
        header = json.dumps({"__metadata__": metadata} | self._tensors).encode()
        header += b" " * (-len(header) % _ALIGNMENT)
        with replacing(self._path) as partial, partial.open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            self._data.seek(0)
            shutil.copyfileobj(self._data, file)


def check_destination(path: Path) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if f'"{_FORMAT}"'.encode() in file.read(256):
                return
    raise Error(
        f"{path} exists and is not a calibration file, so it is not replaced",
        "choose a new name, such as stats.safetensors",
    )
