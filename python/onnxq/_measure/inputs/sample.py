"""One input to a model, which for a decoder is several runs joined by its key-value cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..runtime import Array, Session, Tensors
from .assets import Encoding
from .caches import Caches, find_caches
from .records import Record, Text

Run = Callable[[Tensors], Tensors]
Choice = Callable[[int, Array], Array | None]  # from a position and its logits to a token for each row, or the end


@dataclass(frozen=True)
class Origin:
    """What a sample was made from."""

    record: Record | None = None
    text: Text | None = None
    encoding: Encoding | None = None  # of the text, where an encoder reads it


@dataclass(frozen=True)
class Greedy:
    """How a model writes when it takes the likeliest token."""

    ends: tuple[int, ...] = ()
    forced: dict[int, int | None] = field(default_factory=dict)  # by position

    def until(self, length: int, shortest: int = 0) -> Choice:
        """Stops at ``length`` tokens, or at an end that comes at least ``shortest`` tokens after the forced ones."""

        def choose(position: int, logits: Array) -> Array | None:
            token = self.forced.get(position)
            best = logits.argmax(axis=-1) if token is None else np.full(len(logits), token)
            ended = position > max(self.forced, default=0) + shortest and np.isin(best, self.ends).all()
            return None if ended or position >= length else np.asarray(best)

        return choose


@dataclass(frozen=True)
class Decoder:
    """How to feed tokens to a model that predicts the next one."""

    session: Session  # the float model; it describes the inputs
    starter: Session | None = None  # fills the cache of a model that can only continue one
    embedder: Session | None = None  # turns tokens into ``inputs_embeds``

    @cached_property
    def caches(self) -> Caches:
        return find_caches(self.session)

    @property
    def has_cache(self) -> bool:
        return bool(self.caches.inputs)

    def feed(self, fixed: Tensors, tokens: Array, start: int, cache: Tensors) -> Tensors:
        """The feed for ``tokens[:, start:]``, where ``cache`` covers the tokens before."""
        # MusicGen has a row of tokens for each codebook, so only the encoder's output shows the batch size.
        batch = len(fixed.get("encoder_hidden_states", tokens))
        end, fresh = tokens.shape[1], tokens[:, start:]
        mask = fixed.get("attention_mask", np.ones((batch, end), np.int64))[:, :end]
        positions = np.maximum(np.cumsum(mask, axis=1) - 1, 0)
        feed = fixed | {
            "input_ids": fresh,
            "decoder_input_ids": fresh,
            "attention_mask": mask,
            "decoder_attention_mask": mask,
            "position_ids": fixed.get("position_ids", positions)[..., start:end],
            "token_type_ids": fixed.get("token_type_ids", np.zeros_like(tokens))[:, start:end],
            "cache_position": np.arange(start, end),
            "num_logits_to_keep": np.array(0),
            "use_cache_branch": np.array([start > 0]),
        }
        if self.embedder:
            feed["inputs_embeds"] = self.embedder({"input_ids": fresh})["inputs_embeds"]
        for name in self.caches.inputs:
            spec = self.session.inputs[name]
            feed[name] = cache[name] if name in cache else np.zeros(spec.sized(batch, 0), spec.dtype)
        return feed

    def updated(self, cache: Tensors, outputs: Tensors) -> Tensors:
        """The cache after a run. Cross-attention's part is written once: later runs return placeholders."""
        new = dict(cache)
        for name, output in self.caches.inputs.items():
            if output in outputs and not (".encoder." in name and name in cache):
                new[name] = outputs[output]
        return new

    def generate(self, fixed: Tensors, tokens: Array, choose: Choice, run: Run | None = None) -> Array:
        """Extends ``tokens`` by the logits of ``run``, or else of the float model, until ``choose`` returns None."""
        cache: Tensors = {}
        while True:
            start = tokens.shape[1] - 1 if cache else 0
            step = self.starter if self.starter and not cache else run or self.session
            outputs = step(self.feed(fixed, tokens, start, cache))
            cache = self.updated(cache, outputs)
            logits = outputs["logits"]
            chosen = choose(tokens.shape[1], logits.reshape(len(tokens), -1, logits.shape[-1])[:, -1])
            if chosen is None:
                return tokens
            tokens = np.concatenate([tokens, chosen[:, None]], axis=1)


@dataclass(frozen=True)
class Sample:
    """A feed, or with a ``decoder`` the part of the feeds that stays the same while ``tokens`` are read."""

    feed: Tensors
    tokens: Array | None = None  # [rows, length], each token predicting the next
    decoder: Decoder | None = None
    cached_steps: int = 0  # how many of the last tokens are fed one at a time, through the cache
    cache_outputs: frozenset[str] = frozenset()
    origin: Origin = Origin()

    def steps(self, run: Run) -> Iterator[tuple[Tensors, Tensors]]:
        """Runs the sample, and yields each feed with its outputs.

        Every model reads the same tokens, whatever it would have chosen, but continues from its own cache.
        """
        if self.decoder is None or self.tokens is None:
            yield self.feed, run(self.feed)
            return
        cache: Tensors = {}
        start, length = 0, self.tokens.shape[1]
        for end in range(length - self.cached_steps, length + 1):
            feed = self.decoder.feed(self.feed, self.tokens[:, :end], start, cache)
            if start == 0 and self.decoder.starter:
                outputs = self.decoder.starter(feed)
            else:
                outputs = run(feed)
                yield feed, outputs
            cache, start = self.decoder.updated(cache, outputs), end

    def play(self, run: Run) -> Tensors:
        """The outputs other than the cache, with a decoder's steps joined along the sequence."""
        steps = [{k: v for k, v in outputs.items() if k not in self.cache_outputs} for _, outputs in self.steps(run)]
        return {
            name: np.concatenate([step[name] for step in steps], axis=1) if len(steps) > 1 and last.ndim == 3 else last
            for name, last in steps[-1].items()
        }

    def shortened(self, length: int, steps: int = 1) -> Sample:
        """The same with at most ``length`` tokens, and at most so many ``steps`` through the cache."""
        if not self.cached_steps or self.tokens is None:
            return self
        return replace(self, tokens=self.tokens[:, :length], cached_steps=min(steps, self.cached_steps))

    def cropped(self, side: int) -> Sample:
        """The same with only the middle of a large picture, and of its mask."""
        sizes = [value.shape[2:] for value in self.feed.values() if value.ndim == 4 and min(value.shape[2:]) > 2 * side]
        if not sizes:
            return self
        top, left = ((size - side) // 2 for size in sizes[0])
        middles = {
            name: value[..., top : top + side, left : left + side].copy()
            for name, value in self.feed.items()
            if value.shape[-2:] == sizes[0]
        }
        return replace(self, feed=self.feed | middles)
