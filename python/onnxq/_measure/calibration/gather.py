"""From models and data to a calibration file."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ..._terminal import Progress
from ...reports import CalibratedModel
from ..inputs import Data
from ..models import find_float_models
from .file import CalibrationFile
from .observer import Observer
from .samples import SampleSource


def gather(
    input: Path, output: Path, data: Data, memory: int, threads: int, progress: Progress, ranges: bool = True
) -> tuple[list[CalibratedModel], list[str]]:
    """Returns a report on each model, and warnings on the samples."""
    models, _ = find_float_models(input)
    with CalibrationFile(output) as file:
        source = SampleSource(data, threads, progress)
        observer = Observer(file, memory, threads, progress, ranges)
        reports = [
            observer.observe(model, partial(source.inputs_for, model)) for model in source.in_best_order(list(models))
        ]
        source.builder.check_all_data_used()
    return reports, source.builder.notes + observer.warnings
