"""Exports a checkpoint with optimum-onnx, and checks each part against PyTorch."""

from __future__ import annotations

import contextlib
import inspect
import sys
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from optimum.exporters.onnx.convert import export_pytorch
from optimum.utils import DEFAULT_DUMMY_SHAPES

from .. import _native
from ..errors import Error
from . import checkpoint
from .log import first_line, say
from .parts import Part, split
from .source import Source

_OPSET = 18  # the newest that Transformers.js 2 loads
# Unlike the traced shapes, so that a size which the tracer took for a constant shows.
_CHECK_SHAPES = {**DEFAULT_DUMMY_SHAPES, "batch_size": 3, "sequence_length": 11}
_MAX_RELATIVE_ERROR = 2e-3
_MAX_CHANGED_INTEGERS = 0.02  # rounding moves an argmax now and then
_HINT = "export it another way (`optimum-cli export onnx` has more options), then convert that folder"


def export(
    source: Source, folder: Path, scratch: Path, wanted: Collection[str], task: str | None, trust_remote_code: bool
) -> dict[str, str]:
    """Writes the companion files to `folder` and the models to `scratch`. Returns each part's file in `scratch`."""
    with _quiet(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        weights = checkpoint.weight_files(source)
        task = checkpoint.choose_task(source, task)
        say(f"loading {source.name} for {task.removesuffix('-with-past')}")
        model = checkpoint.load_model(source, weights, task, trust_remote_code)
        checkpoint.save_companions(source, model, folder, trust_remote_code)

        files: dict[int, str] = {}
        name = "the model"
        try:
            parts = split(model, task, wanted)
            for name, part in parts.items():
                if id(part) not in files:
                    say(f"exporting {name}")
                    files[id(part)] = f"{name}.onnx"
                    _export_part(part, scratch / f"{name}.onnx")
        except (Error, OSError):
            raise
        except Exception as error:  # the tracer runs the model's code, which may raise anything
            raise Error(f"{source.name}: exporting {name} failed: {first_line(error)}", _HINT) from error
        return {name: files[id(part)] for name, part in parts.items()}


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hides the tracer's many warnings, which the check makes moot, and keeps standard output for results."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def _export_part(part: Part, path: Path) -> None:
    inputs, outputs = export_pytorch(part.module, part.config, _OPSET, path, input_shapes=dict(DEFAULT_DUMMY_SHAPES))
    if not any(operator["name"].startswith("Random") for operator in _native.inspect(path)["operators"]):
        check(part, path, inputs, outputs)


def _leaves(value: Any) -> Iterator[Any]:
    """The arrays in nested containers, in the order in which the exporter names them."""
    if isinstance(value, torch.Tensor):
        yield value.numpy()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)


def check(part: Part, path: Path, input_names: list[str], output_names: list[str]) -> None:
    """Raises unless the file computes what the module does."""
    sample = part.config.rename_ambiguous_inputs(part.config.generate_dummy_inputs(framework="pt", **_CHECK_SHAPES))
    with torch.no_grad(), part.config.patch_model_for_export(part.module):
        ordered = [sample.get(name) for name in inspect.signature(part.module.forward).parameters]
        feeds = dict(zip(input_names, _leaves(ordered), strict=False))
        expected = dict(zip(output_names, _leaves(part.module(**sample)), strict=False))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    results = session.run(list(expected), {value.name: feeds[value.name] for value in session.get_inputs()})
    for (name, want), got in zip(expected.items(), results, strict=True):
        if problem := _difference(want, got):
            raise Error(f'the exported {path.name} disagrees with PyTorch: output "{name}" {problem}', _HINT)


def _difference(want: Any, got: Any) -> str | None:
    if want.shape != got.shape:
        return f"has shape {got.shape}, not {want.shape}"
    if want.dtype.kind != "f":
        changed = np.mean(want != got)
        return f"differs in {changed:.0%} of its values" if changed > _MAX_CHANGED_INTEGERS else None
    finite = np.isfinite(want)
    error = np.linalg.norm(got[finite] - want[finite]) / max(float(np.linalg.norm(want[finite])), 1e-6)
    return None if error <= _MAX_RELATIVE_ERROR else f"has a relative error of {error:.2g}"
