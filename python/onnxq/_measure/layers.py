"""Runs a model with taps on its layers, through which their results are read and changed. The core adds them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .. import _core
from .._files import scratch_folder
from .runtime import Session


class WeightReader(NamedTuple):
    """A node that multiplies by a weight or looks rows up in one."""

    scope: tuple[str, ...]  # the If branches around it
    value: str  # its result
    name: str
    op: str
    weight: str
    weight_shape: tuple[int, ...]


class Tap(NamedTuple):
    """Both are float32. The output shows a layer's result, and is empty when its branch did not run."""

    input: str
    output: str


def weight_readers(model: Path) -> list[WeightReader]:
    return [WeightReader(*layer) for layer in _core.find_layers(model)]


def write_tapped(model: Path, file: Path, layers: Sequence[WeightReader], *, replace: bool) -> dict[WeightReader, Tap]:
    """Writes a copy with taps on those ``layers`` whose result the model has.

    The rest of the graph then reads the tap's input in place of the layer's result if ``replace`` is set,
    and the sum of the two otherwise.
    """
    taps = _core.write_tapped(model, file, [(layer.scope, layer.value) for layer in layers], replace=replace)
    return {layer: Tap(*tap) for layer, tap in zip(layers, taps, strict=True) if tap}


def load_tapped(
    model: Path, layers: Sequence[WeightReader], threads: int, *, replace: bool, frugal: bool = False
) -> tuple[Session, dict[WeightReader, Tap]]:
    """The model that ``write_tapped`` writes, loaded in this process."""
    with scratch_folder() as folder:
        taps = write_tapped(model, folder / "tapped.onnx", layers, replace=replace)
        return Session(model, threads, folder / "tapped.onnx", frugal=frugal), taps


def multiply_adds(layer: WeightReader, result: tuple[int, ...]) -> float:
    """Roughly what the layer costs when its result has this shape."""
    if not math.prod(result) or layer.op == "Gather":
        return 0
    channels = result[1] if layer.op.startswith("Conv") else result[-1] if result else 1
    # Reading a weight from memory costs about as much as multiplying eight rows by it.
    return math.prod(layer.weight_shape) * max(math.prod(result) / channels, 8)
