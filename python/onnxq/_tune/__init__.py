"""Finds the schemes that give the least error within a size, or the least size within an error.

Importing this package is cheap: ONNX Runtime and the other optional dependencies load with the first call.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import _core
from .._measure import DEFAULT_SAMPLES, ColumnChoice, check_options, require_runtime
from .._native import StrPath
from .._terminal import Progress
from ..errors import Error
from ..reports import TuneReport


@dataclass(frozen=True)
class Request:
    input: Path
    output: Path
    max_size: int | None
    max_kl: float | None
    min_cosine: float | None
    data: Path | None
    calibration: Path | None
    target: str | None
    html: Path | None
    samples: int
    threads: int
    column: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        check_options(self.max_kl, self.min_cosine, self.samples, self.threads)
        ColumnChoice.parse(self.column, self.data)
        if [self.max_size, self.max_kl, self.min_cosine].count(None) != 2:
            raise Error("tune takes exactly one budget", "give one of --max-size, --max-kl and --min-cosine")


def tune(
    input: StrPath,
    output: StrPath,
    *,
    max_size: int | str | None = None,
    max_kl: float | None = None,
    min_cosine: float | None = None,
    data: StrPath | None = None,
    calibration: StrPath | None = None,
    target: str | None = None,
    html: StrPath | None = None,
    samples: int = DEFAULT_SAMPLES,
    threads: int = 0,
    column: str | Sequence[str] = (),
) -> TuneReport:
    """Writes a q4 variant that meets the one budget that is given, and returns what ``onnxq tune --json`` prints.

    The folder ``output`` also gets ``recipe.json`` and, unless ``calibration`` names one, ``calibration.safetensors``.
    Bad input, a budget that cannot be met, and a ``recipe.json`` there that is not tune's own raise ``onnxq.Error``
    and write nothing.
    """

    def path(given: StrPath | None) -> Path | None:
        return None if given is None else Path(given)

    size = None if max_size is None else _core.parse_size("max_size", str(max_size))
    request = Request(
        Path(input),
        Path(output),
        size,
        max_kl,
        min_cosine,
        path(data),
        path(calibration),
        target,
        path(html),
        samples,
        threads,
        column,
    )
    return run(request, lambda *_: None)


def run(request: Request, progress: Progress) -> TuneReport:
    require_runtime()
    from .tuner import tune_models

    return tune_models(request, progress)
