"""What ``verify``, ``calibrate`` and ``tune`` share: finding models, feeding them, running them and scoring them.

Importing this package is cheap. Its modules load ONNX Runtime and numpy, so call ``require_runtime`` first.
"""

from __future__ import annotations

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import Error

Metrics = dict[str, float]

# For calibration.
DEFAULT_SAMPLES = 128
DEFAULT_MEMORY = "1GiB"

DATA_HELP = "text, tables, images, audio or .npz inputs (a text generator needs none)"
COLUMN_HELP = "the column of --data that is the input; twice for a pair; label=NAME for the labels"


@dataclass(frozen=True)
class ColumnChoice:
    """What ``--column`` says."""

    inputs: tuple[str, ...] = ()
    label: str | None = None

    @staticmethod
    def parse(columns: str | Sequence[str], data: object) -> ColumnChoice:
        words = [columns] if isinstance(columns, str) else list(columns)
        labels = [word.partition("=")[2] for word in words if word.lower().startswith("label=")]
        choice = ColumnChoice(tuple(word for word in words if not word.lower().startswith("label=")), *labels[-1:])
        if words and data is None:
            raise Error("--column is only for --data", "add that, or leave it out")
        if len(choice.inputs) > 2 or not all(choice.names):
            raise Error(f"--column was given {words}", "name one input or a pair, and the labels as label=NAME")
        return choice

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs if self.label is None else (*self.inputs, self.label)


def check_options(max_kl: float | None, min_cosine: float | None, samples: int, threads: int) -> None:
    if max_kl is not None and not 0 <= max_kl < math.inf:
        raise Error(f"the KL limit is {max_kl}", "give a number of 0 or more, such as 0.05")
    if min_cosine is not None and not -1 <= min_cosine <= 1:
        raise Error(f"the cosine limit is {min_cosine}", "give a number from -1 to 1, such as 0.99")
    if samples < 1:
        raise Error(f"the number of samples is {samples}", "give 1 or more")
    if threads < 0:
        raise Error(f"the number of threads is {threads}", "give 1 or more, or 0 for all cores")


def require_runtime() -> None:
    for package in ("numpy", "onnxruntime"):
        require(package)


def require(module: str, *, extra: str = "verify", purpose: str = "running a model") -> None:
    """Raises the error that says how to install an optional dependency, if it is missing."""
    if importlib.util.find_spec(module) is None:
        raise Error(
            f"{purpose} needs the Python module {module}", f'install onnxq with its extra: pip install ".[{extra}]"'
        )
