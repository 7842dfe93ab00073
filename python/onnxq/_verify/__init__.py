"""Runs a float model and its quantized variants in ONNX Runtime, and reports how far apart they are.

Importing this package is cheap: ONNX Runtime and the other optional dependencies load with the first call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._measure import check_options, require_runtime
from ..errors import Error
from .report import Report

StrPath = str | os.PathLike[str]
DEFAULT_SAMPLES = 16
DEVICES = ("wasm", "webgpu", "cpu")


def verify(
    model: StrPath,
    quantized: StrPath | Sequence[StrPath] = (),
    *,
    data: StrPath | None = None,
    html: StrPath | None = None,
    max_kl: float | None = None,
    min_cosine: float | None = None,
    samples: int = DEFAULT_SAMPLES,
    layers: bool = True,
    threads: int = 0,
    column: str | Sequence[str] = (),
    device: str | None = None,
    estimate: bool = False,
) -> dict[str, Any]:
    """Compares quantized variants with their float model, and returns what ``onnxq verify --json`` prints.

    ``model`` is an ONNX file, a folder of them or a Transformers.js repository. ``quantized`` names files or
    folders; without it, variants are found beside the model by their suffixes. ``data`` is a file or folder of
    text, images, audio or ``.npz`` inputs, of which at most ``samples`` are used. ``layers=False`` skips the
    search for the layers that cause the error. ``html`` is where to write the report as a page.
    ``column`` names the columns of a table to read, as ``--column`` does.

    With a ``device``, "wasm", "webgpu" or "cpu", the recommendation is for that device. The files run in the
    client's runtime under Node, which npm may have to download, unless ``estimate`` is set or Node is missing.

    A variant that misses ``max_kl`` or ``min_cosine``, or does not run, makes ``result["passed"]`` false.
    Bad input raises ``onnxq.Error``.
    """
    named = [quantized] if isinstance(quantized, str | os.PathLike) else quantized
    report = build_report(
        Path(model),
        [Path(path) for path in named],
        data=None if data is None else Path(data),
        html=None if html is None else Path(html),
        max_kl=max_kl,
        min_cosine=min_cosine,
        samples=samples,
        layers=layers,
        threads=threads,
        column=column,
        device=device,
        estimate=estimate,
    )
    return dataclasses.asdict(report)


def check_device(device: str | None, estimate: bool) -> None:
    if device not in (None, *DEVICES):
        raise Error(f"the device is {device!r}", f"give one of {', '.join(DEVICES)}")
    if estimate and device is None:
        raise Error("an estimate needs a device", f"add --device and one of {', '.join(DEVICES)}")


def build_report(
    model: Path,
    quantized: Sequence[Path],
    *,
    data: Path | None = None,
    html: Path | None = None,
    max_kl: float | None = None,
    min_cosine: float | None = None,
    samples: int = DEFAULT_SAMPLES,
    layers: bool = True,
    threads: int = 0,
    column: str | Sequence[str] = (),
    device: str | None = None,
    estimate: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """``verify`` with a typed result; ``progress`` hears what is about to run."""
    check_options(max_kl, min_cosine, samples, threads)
    check_device(device, estimate)
    require_runtime()
    from .._measure import html as pages
    from .._measure.inputs import load_data
    from . import page
    from .device import DeviceTrial
    from .discover import find_models
    from .evaluate import evaluate
    from .judge import Gates, judge
    from .naming import model_name

    if html is not None:
        pages.check_destination(html)
    sub_models, notes = find_models(model, quantized)
    loaded = load_data(data, samples, column)
    trial = None if device is None else DeviceTrial(device, measure=not estimate, threads=threads, progress=progress)
    with contextlib.closing(trial) if trial else contextlib.nullcontext():
        report = evaluate(sub_models, loaded, layers=layers, threads=threads, device=trial, progress=progress)
    report.source, report.name = str(model), model_name(model, sub_models[0].path)
    if trial:
        report.device = trial.device
        report.notes += trial.notes
    report.notes += notes
    judge(report, Gates(max_kl, min_cosine))
    if html is not None:
        pages.write(page.render(report), html)
    return report
