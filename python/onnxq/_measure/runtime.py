"""A model loaded in ONNX Runtime's CPU provider."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from .._native import inspect
from ..errors import Error
from ..reports import InspectReport

Array = NDArray[Any]
Tensors = dict[str, Array]
_Port = tuple[str, str, Sequence[int | str | None] | None]  # name, type and axes

VERSION: str = onnxruntime.__version__
_ELEMENT_TYPES = {"float": "float32", "double": "float64", "string": "object"}


class RunError(Error):
    """ONNX Runtime refused to load or to run a model."""


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # None for a free dimension
    symbols: tuple[str | None, ...]  # the names of free dimensions; equal names mean equal sizes

    def sized(self, *free: int) -> tuple[int, ...]:
        """The shape with ``free[axis]`` for each free dimension; the last value serves for later axes."""
        return tuple(free[min(axis, len(free) - 1)] if size is None else size for axis, size in enumerate(self.shape))


class Session:
    """Callable on a feed. ``edited`` is a file to load in the place of ``path``, which errors still name.

    A ``frugal`` session gives up some speed to hold no second copy of the weights, to free each value as early as the
    order of the nodes allows, and to leave the cores to numpy between runs. With ``prepacked`` it does hold that copy.
    """

    def __init__(
        self, path: Path, threads: int = 0, edited: Path | None = None, *, frugal: bool = False, prepacked: bool = False
    ) -> None:
        self.path, self._file = path, edited or path
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures arrive as exceptions
        # Exports give one name to axes of different sizes, and values that an edit adds would share a buffer by it.
        options.enable_mem_reuse = not (edited or frugal)
        if frugal:
            options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
            options.enable_mem_pattern = False
            options.add_session_config_entry("session.disable_prepacking", str(int(not prepacked)))
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        onnxruntime.set_seed(0)  # random operators then draw the same numbers in every variant
        try:
            start = time.perf_counter()
            self._session = onnxruntime.InferenceSession(str(self._file), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # the runtime's exceptions share no narrower base
            hint = "check that it is a complete ONNX model, or try a newer onnxruntime"
            raise RunError(f"{path} does not load in onnxruntime {VERSION}: {self._reason(error)}", hint) from error
        self.load_seconds = time.perf_counter() - start
        self._describe(
            [(one.name, one.type, one.shape) for one in self._session.get_inputs()],
            [(one.name, one.type, one.shape) for one in self._session.get_outputs()],
        )

    def __call__(self, feed: Tensors, outputs: Sequence[str] | None = None) -> Tensors:
        """Runs the model. Inputs that it lacks are dropped, the rest take its types; returns its numeric outputs."""
        names = self.outputs if outputs is None else list(outputs)
        try:
            typed = {name: np.asarray(feed[name], spec.dtype) for name, spec in self.inputs.items() if name in feed}
            values = self._session.run(names, typed)
        except Exception as error:
            hint = "if the inputs do not suit the model, give your own in an .npz file with --data"
            raise RunError(f"{self.path} does not run: {self._reason(error)}", hint) from error
        named = zip(names, values, strict=True)
        return {name: value for name, value in named if isinstance(value, np.ndarray) and value.dtype.kind in "fiub"}

    def close(self) -> None:
        """Frees the model. What describes its inputs and outputs stays."""
        del self._session

    def _describe(self, inputs: Iterable[_Port], outputs: Iterable[_Port]) -> None:
        self.inputs = {port[0]: self._input(*port) for port in inputs}
        self.outputs: list[str] = []
        self.results: dict[str, Input] = {}  # the outputs that are plain tensors
        for port in outputs:
            self.outputs.append(port[0])
            with contextlib.suppress(RunError):
                self.results[port[0]] = self._input(*port)

    def _reason(self, error: Exception) -> str:
        return str(error).strip().replace(str(self._file), str(self.path))

    def _input(self, name: str, kind: str, dimensions: Sequence[int | str | None] | None) -> Input:
        element = kind.removeprefix("tensor(").removesuffix(")")
        try:
            dtype = np.dtype(_ELEMENT_TYPES.get(element, element))
        except (TypeError, ValueError):
            raise RunError(f'{self.path}: input "{name}" has type {kind}', "onnxq feeds plain tensors only") from None
        dimensions = dimensions or ()
        shape = tuple(one if isinstance(one, int) and one >= 0 else None for one in dimensions)
        return Input(name, dtype, shape, tuple(one if isinstance(one, str) else None for one in dimensions))


class DeferredSession(Session):
    """Describes the model from its graph alone, and loads it only if it is run."""

    def __init__(self, path: Path, threads: int = 0, report: InspectReport | None = None) -> None:
        """``report`` spares reading the file again."""
        self.path, self._threads = path, threads
        self._loaded: Session | None = None
        self.report = report or inspect(path)
        self._describe(
            [(port["name"], port["type"], port["shape"]) for port in self.report["inputs"]],
            [(port["name"], port["type"], port["shape"]) for port in self.report["outputs"]],
        )

    def __call__(self, feed: Tensors, outputs: Sequence[str] | None = None) -> Tensors:
        self._loaded = self._loaded or Session(self.path, self._threads)
        return self._loaded(feed, outputs)

    def close(self) -> None:
        self._loaded = None
