"""Runs the instrumented model that the core writes, and adds what it shows to a calibration file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import _core
from ..._terminal import Progress, size_text
from ...errors import Error
from ...reports import CalibratedModel
from ..inputs import Inputs
from ..runtime import Array, Tensors
from .file import CalibrationFile
from .slices import SlicedModel
from .sums import LARGE_BATCH, SMALL_BATCH, ChannelMeans, Channels, Hessian, Histogram

if TYPE_CHECKING:
    from ..._core import Observed, ObservedInputs

# Of weights and Hessians.
SLICE_BYTES = 64 << 20
# What follows a decoder's last weight shows only the range of its logits, which so few of its texts show well enough.
_TAIL_EVERY = 16


def calibrate_on_feeds(
    model: Path, feeds: Iterable[Tensors], output: Path, *, averaged: bool = False, symmetric: bool = False
) -> None:
    """Gathers what ``quantize_static`` needs and no more, and holds one feed at a time.

    ``averaged`` ranges are the means of each feed's ends, and ``symmetric`` ones reach as far below zero as above it.
    """
    with CalibrationFile(output) as file, SlicedModel.written(model, 0, only_static=True) as instrumented:
        summary, count = _Summary(instrumented.observed, averaged, symmetric), 0
        whole = next(instrumented.slices())
        for feed in feeds:
            summary.add(whole.session(feed))
            count += 1
        if not count:
            raise Error("calibration_data_reader gave no feed", "if it has been read before, rewind it")
        summary.save(file, model, f"{count} feeds")


class Observer:
    def __init__(
        self, file: CalibrationFile, memory: int, threads: int, progress: Progress, ranges: bool = True
    ) -> None:
        """Without ``ranges``, the file serves neither float16 nor static 8-bit."""
        self._ranges = ranges
        self._file, self._memory, self._threads, self._progress = file, memory, threads, progress
        self.warnings: list[str] = []
        self._reports: dict[str, CalibratedModel] = {}

    def observe(self, model: Path, inputs: Callable[[], Inputs]) -> CalibratedModel:
        """A copy of an earlier model shares its entry in the file, so it needs no inputs and is not run."""
        fingerprint = _core.fingerprint(model)
        if fingerprint not in self._reports:
            samples = _in_single_runs(model, inputs())
            self._progress(f"loading {model.name}", None)
            slice_bytes = 0 if any(sample.cached_steps for sample in samples.samples) else SLICE_BYTES
            with SlicedModel.written(
                model, self._threads, ranges=self._ranges, slice_bytes=slice_bytes
            ) as instrumented:
                self._reports[fingerprint] = self._gather(model, instrumented, samples)
        return {**self._reports[fingerprint], "input": str(model)}

    def _gather(self, model: Path, instrumented: SlicedModel, inputs: Inputs) -> CalibratedModel:
        outputs = instrumented.observed
        summary, most_passes = _Summary(outputs), 1
        self._warn_of_large_hessians(model, outputs["inputs"])
        for place, part in enumerate(instrumented.slices()):
            shown = set(part.session.outputs)
            groups = {index: group for index, group in enumerate(outputs["inputs"]) if group["outputs"][0] in shown}
            passes = self._passes(groups)
            batch = LARGE_BATCH if self._has_room(groups, len(outputs["slices"])) else SMALL_BATCH
            most_passes = max(most_passes, len(passes))
            is_tail = place > 0 and part.is_last and not groups and shown.isdisjoint(outputs["copies"])
            every = _TAIL_EVERY if is_tail and inputs.samples[0].decoder else 1
            for number, members in enumerate(passes):
                hessians = {index: Hessian(groups[index]["depth"], batch) for index in members}
                for done, values in part.run(inputs.samples, every):
                    share = (number + done / len(inputs.samples)) / len(passes)
                    self._progress(f"running {model.name}", (place + share) / len(outputs["slices"]))
                    if number == 0:
                        summary.add(values)
                    for index, hessian in hessians.items():
                        for rows in _rows(groups[index], values):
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
            "passes": most_passes,
        }

    def _passes(self, groups: dict[int, ObservedInputs]) -> list[list[int]]:
        """Divides the groups whose Hessian fits into the memory."""
        passes: list[list[int]] = [[]]
        free = self._memory
        for index, group in groups.items():
            size = Hessian.held_bytes(group["depth"])
            if size > self._memory:
                continue
            if size > free:
                passes.append([])
                free = self._memory
            passes[-1].append(index)
            free -= size
        return passes

    def _has_room(self, groups: dict[int, ObservedInputs], slices: int) -> bool:
        """Whether a slice can afford large batches. Those of a whole model would outweigh its Hessians."""
        return (
            slices > 1 and sum(Hessian.held_bytes(one["depth"], LARGE_BATCH) for one in groups.values()) <= self._memory
        )

    def _warn_of_large_hessians(self, model: Path, groups: list[ObservedInputs]) -> None:
        largest = max((Hessian.held_bytes(group["depth"]) for group in groups), default=0)
        if largest > self._memory:
            self.warnings.append(
                f"Some Hessians of {model.name} do not fit in --memory, so their weights get no error feedback. "
                f"The largest takes {size_text(largest)}."
            )


def _in_single_runs(model: Path, inputs: Inputs) -> Inputs:
    """A step through the cache shows nothing new, unless the model has weights in branches or knows no other way."""
    stepping = [sample.decoder for sample in inputs.samples if sample.decoder and sample.cached_steps]
    if not stepping or any(decoder.starter for decoder in stepping):
        return inputs
    if any(branches for branches, *_ in _core.find_layers(model)):
        return inputs
    return replace(inputs, samples=[replace(sample, cached_steps=0) for sample in inputs.samples])


class _Summary:
    """All that the first pass gathers besides Hessians."""

    def __init__(self, outputs: Observed, averaged: bool = False, symmetric: bool = False) -> None:
        self._outputs, self._averaged, self._symmetric = outputs, averaged, symmetric
        self._runs = {name: np.zeros((len(values), 1)) for name, values in outputs["extremes"].items()}
        self.channels = [Channels(group["depth"]) for group in outputs["inputs"]]
        self._ends = {
            name: np.tile([np.inf, -np.inf], (len(values), 1)) for name, values in outputs["extremes"].items()
        }
        self._histograms = {name: Histogram() for name in outputs["copies"]}
        self._means = {name: ChannelMeans() for name in outputs["copies"]}

    def add(self, values: Tensors) -> None:
        """``values`` may be the outputs of one slice."""
        for group, channels in zip(self._outputs["inputs"], self.channels, strict=True):
            for rows in _rows(group, values):
                channels.add(rows)
        for name, ends in self._ends.items():
            if name not in values or not values[name].size:
                continue
            if self._averaged:
                new, runs = values[name].reshape(-1, 2), self._runs[name]
                seen = new[:, 0] <= new[:, 1]
                before = np.where(runs[seen] > 0, ends[seen], 0)
                runs[seen] += 1
                ends[seen] = before + (new[seen] - before) / runs[seen]
            else:
                ends[:, 0] = np.fmin(ends[:, 0], values[name][0::2])
                ends[:, 1] = np.fmax(ends[:, 1], values[name][1::2])
        for name, histogram in self._histograms.items():
            if name in values:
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
                if self._symmetric and low <= high:
                    low, high = min(low, -high), max(high, -low)
                known = ranges.get(name, (low, high))
                ranges[name] = min(low, known[0]), max(high, known[1])
        # A value that was always empty, as a cache is before the first step, counts as never seen.
        return {
            name: (min(low, 0), max(high, 0)) if low <= high else (low, high) for name, (low, high) in ranges.items()
        }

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
    return (
        values[name].reshape(-1, group["depth"]) for name in group["outputs"] if name in values and values[name].size
    )
