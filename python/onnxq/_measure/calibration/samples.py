"""The samples to calibrate on: the user's, or text that the model writes itself."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._terminal import Progress
from ..inputs import Data, InputBuilder, Inputs, Sample
from ..inputs.caches import find_caches
from ..runtime import DeferredSession
from .writer import Writer


class SampleSource:
    """Builds samples for the models of one repository. The same data always gives the same samples."""

    def __init__(self, data: Data, threads: int, progress: Progress) -> None:
        self.builder = InputBuilder(data, threads, Writer(data.limit, threads, progress))
        self._progress = progress

    @staticmethod
    def in_best_order(models: Sequence[Path]) -> list[Path]:
        """Decoders with a cache come before those without, which then read the same text."""
        if len(models) == 1:
            return list(models)
        return sorted(models, key=lambda path: not find_caches(DeferredSession(path)).inputs)

    def inputs_for(self, model: Path) -> Inputs:
        """No two samples are equal: repeats would pass for evidence. The model is not left in memory."""
        self._progress(f"preparing inputs for {model.name}", None)
        session = DeferredSession(model, self.builder.threads)
        inputs = self.builder.build(session)
        session.close()
        distinct = {_digest(sample): _with_one_cached_step(sample) for sample in inputs.samples}
        return replace(inputs, samples=list(distinct.values()))


def _with_one_cached_step(sample: Sample) -> Sample:
    """One step shows the other branch of a merged decoder. A model that only continues a cache sees nothing else."""
    if sample.decoder is None or sample.decoder.starter:
        return sample
    return replace(sample, cached_steps=min(sample.cached_steps, 1))


def _digest(sample: Sample) -> bytes:
    arrays = [*sample.feed.values(), *([] if sample.tokens is None else [sample.tokens])]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return digest.digest()
