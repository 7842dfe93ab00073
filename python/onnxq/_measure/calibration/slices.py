"""Runs an instrumented model one slice at a time, each on all samples, so that little of it is in memory at once."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import _core
from ..._files import scratch_folder
from ..inputs import Sample
from ..runtime import Session, Tensors

if TYPE_CHECKING:
    from ..._core import Observed, ObservedSlice


class SlicedModel:
    """With more than one slice, each sample must be a single run."""

    def __init__(self, model: Path, threads: int, folder: Path, observed: Observed) -> None:
        self._model, self._threads, self._folder = model, threads, folder
        self.observed = observed

    @staticmethod
    @contextlib.contextmanager
    def written(
        model: Path, threads: int, *, only_static: bool = False, ranges: bool = True, slice_bytes: int = 0
    ) -> Iterator[SlicedModel]:
        with scratch_folder() as folder:
            path = folder / "instrumented.onnx"
            observed = _core.write_instrumented(
                model, path, only_static=only_static, extremes=ranges, slice_bytes=slice_bytes
            )
            yield SlicedModel(model, threads, folder, observed)

    def slices(self) -> Iterator[Slice]:
        """In order. A slice is freed when the next is asked for, and must have run on every sample that one will."""
        plans = self.observed["slices"]
        last_readers = {name: number for number, plan in enumerate(plans) for name in plan["taken"]}
        for number, plan in enumerate(plans):
            session = Session(
                self._model, self._threads, self._folder / plan["file"], frugal=True, prepacked=len(plans) > 1
            )
            yield Slice(session, plan, self._folder)
            session.close()
            for name in plan["taken"]:
                if last_readers[name] == number:
                    (self._folder / name).unlink(missing_ok=True)


class Slice:
    """The values that go from slice to slice wait in a file each, since those of all samples may be large."""

    def __init__(self, session: Session, plan: ObservedSlice, folder: Path) -> None:
        self.session, self._plan, self._folder = session, plan, folder

    @property
    def is_last(self) -> bool:
        return not self._plan["given"]

    def run(self, samples: list[Sample], every: int = 1) -> Iterator[tuple[int, Tensors]]:
        """Yields the outputs of each run, with the place of its sample. Only the last slice can skip samples."""
        with contextlib.ExitStack() as stack:
            taken = {name: stack.enter_context((self._folder / name).open("rb")) for name in self._plan["taken"]}
            given = {name: stack.enter_context((self._folder / name).open("wb")) for name in self._plan["given"]}
            for place, sample in enumerate(samples):
                carried = {name: np.load(file) for name, file in taken.items()}
                if place % every:
                    continue
                for _, values in sample.steps(partial(self._run, carried)):
                    for name, file in given.items():
                        np.save(file, values[name])
                    yield place, values

    def _run(self, carried: Tensors, feed: Tensors) -> Tensors:
        return self.session(feed | carried)
