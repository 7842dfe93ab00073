"""Runs float models on sample inputs, and saves the statistics that ``quantize`` and ``tune`` can use.

Importing this package is cheap: ONNX Runtime and the other optional dependencies load with the first call.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from .. import _core
from .._measure import DEFAULT_MEMORY, DEFAULT_SAMPLES, check_options, require_runtime
from .._native import StrPath
from .._terminal import Progress
from ..reports import CalibrationReport


def calibrate(
    input: StrPath,
    output: StrPath,
    *,
    data: StrPath | None = None,
    samples: int = DEFAULT_SAMPLES,
    memory: int | str = DEFAULT_MEMORY,
    threads: int = 0,
    column: str | Sequence[str] = (),
) -> CalibrationReport:
    """Writes the file ``output`` for ``quantize(calibration=...)``, and returns what ``--json`` prints.

    ``input`` is a model, a folder of models or a repository. ``data`` and ``column`` are what ``verify`` takes,
    and at most ``samples`` items are used. Statistics that exceed ``memory`` are gathered in several passes.

    Raises ``onnxq.Error`` for bad input. After an error or Ctrl-C, no partial file is left.
    """
    path = None if data is None else Path(data)
    return run(Path(input), Path(output), path, column, samples, memory, threads, lambda *_: None)


def run(
    input: Path,
    output: Path,
    data: Path | None,
    column: str | Sequence[str],
    samples: int,
    memory: int | str,
    threads: int,
    progress: Progress,
) -> CalibrationReport:
    start = time.perf_counter()
    check_options(None, None, samples, threads)
    budget = _core.parse_size("memory", str(memory))
    require_runtime()
    from .._measure.calibration.gather import gather
    from .._measure.inputs import load_data
    from .._measure.models import find_float_models

    _, notes = find_float_models(input)
    reports, warnings = gather(input, output, load_data(data, samples, column), budget, threads, progress)
    return {
        "path": str(output),
        "bytes": output.stat().st_size,
        "models": reports,
        "warnings": notes + warnings,
        "seconds": time.perf_counter() - start,
    }
