"""The samples to calibrate on: the user's, or text that the model writes itself."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..._native import inspect
from ..._terminal import Progress
from ..inputs import Data, InputBuilder, Inputs, Sample
from ..inputs.sample import TOKEN_INPUTS, Decoder, is_cache_input
from ..runtime import Array, Session

# Texts that are written at once. The weights are then read once for all, but each has a cache of its own.
_BATCH = 16


class SampleSource:
    """Builds samples for the models of one repository. The same data always gives the same samples."""

    def __init__(self, data: Data, threads: int, progress: Progress) -> None:
        self.builder = InputBuilder(data, threads, self._write)
        self._progress = progress
        self._rng = np.random.default_rng(0)
        self._written: dict[tuple[Path, int], list[Array]] = {}

    @staticmethod
    def in_best_order(models: Sequence[Path]) -> list[Path]:
        """Decoders with a cache come before those without, which then read the same text."""
        return sorted(
            models, key=lambda path: not any(is_cache_input(port["name"]) for port in inspect(path)["inputs"])
        )

    def inputs_for(self, model: Path) -> Inputs:
        """No two samples are equal: repeats would pass for evidence. The model is not left in memory."""
        self._progress(f"preparing inputs for {model.name}", None)
        session = Session(model, self.builder.threads)
        inputs = self.builder.build(session)
        session.close()
        distinct = {_digest(sample): _with_one_cached_step(sample) for sample in inputs.samples}
        return replace(inputs, samples=list(distinct.values()))

    def _write(self, decoder: Decoder, first: int, length: int) -> list[Array]:
        texts = self._written.setdefault((decoder.session.path.parent, first), [])
        count = self.builder.data.limit
        ports = decoder.session.inputs
        batch = next(ports[name] for name in TOKEN_INPUTS if name in ports).shape[0] or _BATCH
        while len(texts) < count:
            draw = partial(self._draw, len(texts) / count, batch / count, length)
            texts += list(decoder.generate({}, np.full((batch, 1), first), draw)[:, None])
        return texts[:count]

    def _draw(self, done: float, share: float, length: int, position: int, logits: Array) -> Array | None:
        self._progress("the model is writing text", min(done + share * position / length, 1))
        if position >= length:
            return None
        sums = np.cumsum(np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float32), axis=-1)
        return np.asarray((sums < self._rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=-1))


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
