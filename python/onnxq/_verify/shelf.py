"""Outputs that wait on disk: a language model's, for a few samples, are as large as the model."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._measure.runtime import Tensors


class Shelf:
    """Keeps its files in a new folder under ``scratch``, which the caller removes."""

    def __init__(self, scratch: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._files: list[Path] = []

    def append(self, outputs: Tensors) -> None:
        self._files.append(self._folder / str(len(self._files)))
        with self._files[-1].open("wb") as stream:
            pickle.dump(outputs, stream, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Tensors]:
        for file in self._files:
            with file.open("rb") as stream:
                yield pickle.load(stream)
