"""What ``--calibrate`` asks of Python: statistics that last as long as one command."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import _core
from ._files import scratch_folder
from ._measure import DEFAULT_MEMORY, DEFAULT_SAMPLES, check_options, require_runtime
from ._model import StrPath
from ._terminal import Progress
from .errors import Error

if TYPE_CHECKING:
    from ._measure.inputs import Data


class Calibrator(contextlib.ExitStack):
    """The class of this name in cli/calibrating.h. As a context, it removes all that it has written."""

    _data: Data

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    def prepare(self, data: StrPath | None, samples: int | None, columns: str | Sequence[str] = ()) -> Path:
        samples = DEFAULT_SAMPLES if samples is None else samples
        check_options(None, None, samples, 0)
        require_runtime()
        from ._measure.inputs import load_data

        try:
            self._data = load_data(None if data is None else Path(data), samples, columns)
            return self.enter_context(scratch_folder())
        except OSError as error:
            raise Error(str(error)) from error

    def calibrate(self, input: StrPath, output: StrPath, threads: int, memory: int, ranges: bool) -> list[str]:
        """``memory`` is the budget of ``quantize``, which can only raise that for Hessians."""
        from ._measure.calibration.gather import gather

        memory = max(memory, _core.parse_size("memory", DEFAULT_MEMORY))
        try:
            return gather(Path(input), Path(output), self._data, memory, threads, self._progress, ranges)[1]
        except OSError as error:
            raise Error(str(error), "the statistics need room in the temporary folder, which TMPDIR names") from error
        finally:
            self._progress("", None)
