"""Has a text generator write the text that it is calibrated on."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._files import scratch_folder
from ..._model import Sink
from ..._native import quantize
from ..._terminal import Progress
from ...errors import Error
from ..inputs.assets import Assets
from ..inputs.caches import TOKEN_INPUTS
from ..inputs.sample import Decoder
from ..runtime import Array, Session
from .openings import OPENINGS

# Texts that are written at once. The weights are then read once for all, but each has a cache of its own.
_BATCH = 16
# One text in so many is left wholly to the model. It shows the model's own language, and a chat model's markers.
_FREE_EVERY = 8
_BLOCK = 256  # tokens whose chances are summed before the running sum


class Writer:
    """The same model always gives the same texts."""

    def __init__(self, count: int, threads: int, progress: Progress) -> None:
        self._count, self._threads, self._progress = count, threads, progress
        self._rng = np.random.default_rng(0)
        self._openings = itertools.cycle(OPENINGS)
        self._written: dict[Path, list[Array]] = {}

    def __call__(self, decoder: Decoder, assets: Assets, length: int) -> list[Array]:
        """The decoders of one folder share their texts, each [1, length]."""
        texts = self._written.setdefault(decoder.session.path.parent, [])
        if not texts:
            ports = decoder.session.inputs
            batch = next(ports[name] for name in TOKEN_INPUTS if name in ports).shape[0]
            with self._drafter(decoder) as drafter:
                while len(texts) < self._count:
                    rows = batch or min(_BATCH, self._count - len(texts))
                    texts += self._write(drafter, assets, range(len(texts), len(texts) + rows), length)
        return texts[: self._count]

    @contextlib.contextmanager
    def _drafter(self, decoder: Decoder) -> Iterator[Decoder]:
        """The decoder in 8 bits, whose text is as good a sample and takes a fraction of the time and memory."""
        path = decoder.session.path
        with scratch_folder() as folder:
            try:
                report = quantize(path, Sink(folder), modes="q8", threads=self._threads)
                variant = Path(folder, report["models"][0]["variants"][0]["path"])
                session = Session(path, self._threads, variant)
            except Error:
                session = Session(path, self._threads)
            yield replace(decoder, session=session)
            session.close()

    def _write(self, decoder: Decoder, assets: Assets, places: range, length: int) -> list[Array]:
        """A text with an opening has no special token but those that the tokenizer puts ahead of any."""
        first = assets.setting("bos_token_id", "decoder", "text_config") or 0
        openings = [[] if place % _FREE_EVERY == 0 else assets.opening(next(self._openings)) for place in places]
        led, special = [row for row, opening in enumerate(openings) if opening], assets.special_tokens()

        def choose(position: int, logits: Array) -> Array | None:
            done = places.start + len(places) * position / length
            self._progress("the model is writing text", min(done / self._count, 1))
            if position >= length:
                return None
            logits = logits.astype(np.float32)
            logits[np.ix_(led, [token for token in special if token < logits.shape[1]])] = -np.inf
            tokens = draw(logits, self._rng)
            for row, opening in enumerate(openings):
                if position < len(opening):
                    tokens[row] = opening[position]
            return tokens

        starts = np.array([opening[:1] or [first] for opening in openings])
        return list(decoder.generate({}, starts, choose)[:, None])


def draw(logits: Array, rng: np.random.Generator) -> Array:
    """A token for each row, by its softmax. Overwrites ``logits``."""
    logits -= logits.max(axis=1, keepdims=True)
    chances = np.exp(logits, out=logits)
    blocks = _pick(np.add.reduceat(chances, np.arange(0, chances.shape[1], _BLOCK), axis=1), rng) * _BLOCK
    within = [_pick(row[None, start : start + _BLOCK], rng) for row, start in zip(chances, blocks, strict=True)]
    return np.asarray(blocks + np.concatenate(within))


def _pick(weights: Array, rng: np.random.Generator) -> Array:
    sums = np.cumsum(weights, axis=1)
    return np.asarray((sums < rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1))
