"""Runs the instrumented model that the core writes, and adds what it shows to a calibration file."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import _core
from ..._terminal import Progress, size_text
from ...errors import Error
from ...reports import CalibratedModel
from ..inputs import Inputs
from ..runtime import Array, Session, Tensors
from .file import CalibrationFile
from .sums import ChannelMeans, Channels, Hessian, Histogram

if TYPE_CHECKING:
    from ..._core import Observed, ObservedInputs


def calibrate_on_feeds(model: Path, feeds: Iterable[Tensors], output: Path) -> None:
    """Gathers what ``quantize_static`` needs and no more, and holds one feed at a time."""
    with CalibrationFile(output) as file, _instrumented(model, 0, only_static=True) as (session, outputs):
        summary, count = _Summary(outputs), 0
        for feed in feeds:
            summary.add(session(feed))
            count += 1
        if not count:
            raise Error("calibration_data_reader gave no feed", "if it has been read before, rewind it")
        summary.save(file, model, f"{count} feeds")


@contextlib.contextmanager
def _instrumented(model: Path, threads: int, *, only_static: bool) -> Iterator[tuple[Session, Observed]]:
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        path = Path(folder) / "instrumented.onnx"
        outputs = _core.write_instrumented(model, path, only_static=only_static)
        yield Session(model, threads, path, frugal=True), outputs


class Observer:
    def __init__(self, file: CalibrationFile, memory: int, threads: int, progress: Progress) -> None:
        self._file, self._memory, self._threads, self._progress = file, memory, threads, progress
        self.warnings: list[str] = []
        self._reports: dict[str, CalibratedModel] = {}

    def observe(self, model: Path, inputs: Callable[[], Inputs]) -> CalibratedModel:
        """A copy of an earlier model shares its entry in the file, so it needs no inputs and is not run."""
        fingerprint = _core.fingerprint(model)
        if fingerprint not in self._reports:
            samples = inputs()
            self._progress(f"loading {model.name}", None)
            with _instrumented(model, self._threads, only_static=False) as (session, outputs):
                self._reports[fingerprint] = self._gather(model, session, outputs, samples)
        return {**self._reports[fingerprint], "input": str(model)}

    def _gather(self, model: Path, session: Session, outputs: Observed, inputs: Inputs) -> CalibratedModel:
        summary = _Summary(outputs)
        passes = self._passes(model, outputs["inputs"])
        for number, members in enumerate(passes):
            hessians = {index: Hessian(outputs["inputs"][index]["depth"]) for index in members}
            for done, sample in enumerate(inputs.samples):
                self._progress(f"running {model.name}", (number + done / len(inputs.samples)) / len(passes))
                for _, values in sample.steps(session):
                    if number == 0:
                        summary.add(values)
                    for index, hessian in hessians.items():
                        for rows in _rows(outputs["inputs"][index], values):
                            hessian.add(rows)
            summary.check_finite(model, inputs)
            for index in members:
                if summary.channels[index].rows:
                    name = f"{outputs['fingerprint']}/inputs/{index}/hessian"
                    self._file.add(name, hessians.pop(index).lower_triangle())
        summary.save(self._file, model, inputs.description)
        seen = [
            (group, channels.rows)
            for group, channels in zip(outputs["inputs"], summary.channels, strict=True)
            if channels.rows
        ]
        if seen and (most := max(count for _, count in seen)) < (depth := max(group["depth"] for group, _ in seen)):
            self.warnings.append(
                f"{model.name} saw {most} rows of input, and has weights of depth {depth}. More data would gain more."
            )
        return {
            "input": str(model),
            "data": inputs.description,
            "weights": sum(len(group["weights"]) for group, _ in seen),
            "values": sum(low <= high for low, high in summary.ranges().values()),
            "passes": len(passes),
        }

    def _passes(self, model: Path, groups: list[ObservedInputs]) -> list[list[int]]:
        """Divides the groups whose Hessian fits into the memory."""
        passes: list[list[int]] = [[]]
        free, largest = self._memory, 0
        for index, group in enumerate(groups):
            size = Hessian.held_bytes(group["depth"])
            largest = max(largest, size)
            if size > self._memory:
                continue
            if size > free:
                passes.append([])
                free = self._memory
            passes[-1].append(index)
            free -= size
        if largest > self._memory:
            self.warnings.append(
                f"Some Hessians of {model.name} do not fit in --memory, so their weights get no error feedback. "
                f"The largest takes {size_text(largest)}."
            )
        return passes


class _Summary:
    """All that the first pass gathers besides Hessians."""

    def __init__(self, outputs: Observed) -> None:
        self._outputs = outputs
        self.channels = [Channels(group["depth"]) for group in outputs["inputs"]]
        self._ends = {
            name: np.tile([np.inf, -np.inf], (len(values), 1)) for name, values in outputs["extremes"].items()
        }
        self._histograms = {name: Histogram() for name in outputs["copies"]}
        self._means = {name: ChannelMeans() for name in outputs["copies"]}

    def add(self, values: Tensors) -> None:
        for group, channels in zip(self._outputs["inputs"], self.channels, strict=True):
            for rows in _rows(group, values):
                channels.add(rows)
        for name, ends in self._ends.items():
            if values[name].size:
                ends[:, 0] = np.fmin(ends[:, 0], values[name][0::2])
                ends[:, 1] = np.fmax(ends[:, 1], values[name][1::2])
        for name, histogram in self._histograms.items():
            histogram.add(values[name])
            self._means[name].add(values[name])

    def check_finite(self, model: Path, inputs: Inputs) -> None:
        for group, channels in zip(self._outputs["inputs"], self.channels, strict=True):
            if channels.rows and not (channels.energy * channels.rows < np.finfo(np.float32).max).all():
                raise Error(
                    f'{model}: the input of weight "{group["weights"][0]}" is NaN, infinite or huge '
                    f"on {inputs.description}",
                    "give inputs that suit the model with --data",
                )

    def ranges(self) -> dict[str, tuple[float, float]]:
        ranges: dict[str, tuple[float, float]] = {}
        for output, names in self._outputs["extremes"].items():
            for name, (low, high) in zip(names, self._ends[output].tolist(), strict=True):
                known = ranges.get(name, (low, high))
                ranges[name] = min(low, known[0]), max(high, known[1])
        return ranges

    def save(self, file: CalibrationFile, model: Path, data: str) -> None:
        prefix, ranges = self._outputs["fingerprint"], self.ranges()
        for index, channels in enumerate(self.channels):
            for name in ("low", "high", "energy") if channels.rows else ():
                file.add(f"{prefix}/inputs/{index}/{name}", getattr(channels, name))
        file.add(f"{prefix}/ranges", np.reshape(list(ranges.values()), (-1, 2)))
        for index, (name, histogram) in enumerate(self._histograms.items()):
            file.add(f"{prefix}/histograms/{index}", histogram.bins())
            if (means := self._means[name].means()) is not None:
                file.add(f"{prefix}/means/{index}", means)
        file.models[prefix] = {
            "name": model.name.encode(errors="replace").decode(),
            "data": data,
            "inputs": [
                {"weights": group["weights"], "depth": group["depth"], "rows": channels.rows}
                for group, channels in zip(self._outputs["inputs"], self.channels, strict=True)
            ],
            "values": list(ranges),
            "histograms": list(self._outputs["copies"].values()),
        }


def _rows(group: ObservedInputs, values: Tensors) -> Iterator[Array]:
    return (values[name].reshape(-1, group["depth"]) for name in group["outputs"] if values[name].size)
