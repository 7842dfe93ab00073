"""Runs a float model and its quantized variants in ONNX Runtime, and reports how far apart they are.

Importing this package is cheap: ONNX Runtime and the other optional dependencies load with the first call.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._measure import check_options, require_runtime
from .report import Report

StrPath = str | os.PathLike[str]
DEFAULT_SAMPLES = 16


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
) -> dict[str, Any]:
    """Compares quantized variants with their float model, and returns what ``onnxq verify --json`` prints.

    ``model`` is an ONNX file, a folder of them or a Transformers.js repository. ``quantized`` names files or
    folders; without it, variants are found beside the model by their suffixes. ``data`` is a file or folder of
    text, images, audio or ``.npz`` inputs, of which at most ``samples`` are used. ``layers=False`` skips the
    search for the layers that cause the error. ``html`` is where to write the report as a page.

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
    )
    return dataclasses.asdict(report)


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
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """``verify`` with a typed result; ``progress`` hears what is about to run."""
    check_options(max_kl, min_cosine, samples, threads)
    require_runtime()
    from .._measure import html as pages
    from .._measure.inputs import load_data
    from . import page
    from .discover import find_models
    from .evaluate import Evaluation
    from .judge import Gates, judge

    if html is not None:
        pages.check_destination(html)
    sub_models, notes = find_models(model, quantized)
    evaluation = Evaluation(load_data(data, samples), layers=layers, threads=threads, progress=progress)
    report = evaluation.run(sub_models)
    report.source = str(model)
    report.notes += notes
    judge(report, Gates(max_kl, min_cosine))
    if html is not None:
        pages.write(page.render(report), html)
    return report
