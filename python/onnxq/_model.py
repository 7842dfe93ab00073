"""``Model``, ``Source`` and ``Sink``: from bytes to bytes, with no file."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from . import _core

StrPath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = StrPath | bytes | bytearray | memoryview | mmap.mmap
"""A file's path, or its bytes. These are not copied, and must not change while a ``Model`` holds them."""


class Model:
    """An ONNX model whose graph has been read and checked. Its weights stay in their sources.

    Outputs are named after ``name``, which is that of the file, or else ``model.onnx``. ``data_files`` has the external
    data, each under the location that the model gives for it; without it, a path finds them beside its file.
    """

    def __init__(self, source: Source, name: str | None = None, data_files: Mapping[str, Source] | None = None) -> None:
        if not isinstance(source, str | os.PathLike):
            self._native = _core.Model.read(source, "model.onnx" if name is None else name, dict(data_files or {}))
        elif name is None and data_files is None:
            self._native = _core.Model.open(source)
        else:
            self._native = _core.Model.read(source, Path(source).name if name is None else name, dict(data_files or {}))


class Sink:
    """Takes the files of runs: into ``files``, by name, or into ``folder`` if there is one.

    A run gives it all of its files or none. A model replaces an earlier one of its name, with that one's data files.
    """

    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = folder
        self.files: dict[str, bytes] = {}

    def _take(self, files: Mapping[str, bytes]) -> None:
        for name in list(self.files):
            if re.sub(r"_data(_\d+)?$", "", name) in files:
                self.files.pop(name, None)
        self.files.update(files)
