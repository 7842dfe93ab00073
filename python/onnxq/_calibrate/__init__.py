"""Runs float models on sample inputs, and saves the statistics that ``quantize`` and ``tune`` can use.

Importing this package is cheap: ONNX Runtime and the other optional dependencies load with the first call.
"""

from __future__ import annotations

import time
from pathlib import Path

from .._native import StrPath
from .._terminal import Progress, parse_size
from .._verify import check_options, require_runtime
from ..reports import CalibrationReport

DEFAULT_SAMPLES = 128
DEFAULT_MEMORY = "1GiB"


def calibrate(
    input: StrPath,
    output: StrPath,
    *,
    data: StrPath | None = None,
    samples: int = DEFAULT_SAMPLES,
    memory: int | str = DEFAULT_MEMORY,
    threads: int = 0,
) -> CalibrationReport:
    """Writes the file ``output`` for ``quantize(calibration=...)``, and returns what ``--json`` prints.

    ``input`` is a model, a folder of models or a repository. ``data`` is what ``verify`` takes, and at most ``samples``
    items of it are used. Statistics that exceed ``memory`` are gathered in several passes.

    Raises ``onnxq.Error`` for bad input. After an error or Ctrl-C, no partial file is left.
    """
    return run(
        Path(input), Path(output), None if data is None else Path(data), samples, memory, threads, lambda *_: None
    )


def run(
    input: Path, output: Path, data: Path | None, samples: int, memory: int | str, threads: int, progress: Progress
) -> CalibrationReport:
    start = time.perf_counter()
    check_options(None, None, samples, threads)
    budget = parse_size("memory", memory)
    require_runtime()
    from .._verify.discover import find_float_models
    from .._verify.inputs import load_data
    from .file import CalibrationFile
    from .observer import Observer
    from .samples import SampleSource

    models, notes = find_float_models(input)
    with CalibrationFile(output) as file:
        source = SampleSource(load_data(data, samples), threads, progress)
        observer = Observer(file, budget, threads, progress)
        reports = [observer.observe(model, source.inputs_for(model)) for model in source.in_best_order(list(models))]
        source.builder.check_all_data_used()
    return {
        "path": str(output),
        "bytes": output.stat().st_size,
        "models": reports,
        "warnings": notes + source.builder.notes + observer.warnings,
        "seconds": time.perf_counter() - start,
    }
