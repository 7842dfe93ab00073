"""Chooses a value for every input of a model, from the names that Hugging Face's exporters and Piper give them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from ... import _core
from ...errors import Error
from ..models import float_models_in
from ..runtime import Array, Input, Session, Tensors
from . import media, standins
from .assets import Assets
from .data import Data
from .sample import TOKEN_INPUTS, Decoder, Sample, is_cache_input, is_cache_output

Item = TypeVar("Item")
Writer = Callable[[Decoder, Assets, int], list[Array]]  # from a length to texts, each [1, length]

MAX_TOKENS = 128
_GENERATED_TOKENS = 32
_CACHED_STEPS = 8
_RANDOM_SAMPLES, _RANDOM_LENGTH = 4, 16
_STEP_INPUTS = {
    *TOKEN_INPUTS,
    *("attention_mask", "decoder_attention_mask", "position_ids", "token_type_ids", "cache_position"),
    *("num_logits_to_keep", "use_cache_branch"),
}


@dataclass(frozen=True)
class Inputs:
    """The samples for one model."""

    samples: list[Sample]
    description: str
    speech: bool = False  # the model turns phonemes into a waveform
    encoder: Path | None = None  # the model whose output for its sample i is part of sample i

    def after(self, encoder_outputs: Sequence[Tensors]) -> list[Sample]:
        """The samples as they are when another variant of the encoder has run."""
        return [
            replace(sample, feed=sample.feed | {"encoder_hidden_states": _hidden_states(outputs)})
            for sample, outputs in zip(self.samples, encoder_outputs, strict=True)
        ]


class InputBuilder:
    """Builds samples for the models of one repository. The same data always gives the same samples."""

    def __init__(self, data: Data, threads: int = 0, writer: Writer | None = None) -> None:
        """With a ``writer``, a text generator that is given no text reads its own, and not the few built-in lines."""
        self.data, self.threads, self.writer = data, threads, writer
        self.notes: list[str] = []  # what was made up, for the user to read
        self.used: set[str] = set()  # the kinds of data that some model took
        self.input_names: set[str] = set()
        self._encoded: dict[Path, tuple[Inputs, list[Tensors]]] = {}

    @staticmethod
    def is_encoder(path: Path) -> bool:
        return path.stem in ("encoder_model", "text_encoder", "encoder")

    def build(self, session: Session) -> Inputs:
        """``session`` is the float model. It runs where a decoder needs tokens that the data does not give."""
        self.input_names.update(session.inputs)
        try:
            return _ModelInputs(self, session).build()
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise Error(
                f"{session.path}: its inputs cannot be built from the data and the configuration files beside it "
                f"({type(error).__name__}: {error})",
                f"give them in an .npz file with --data; they are {', '.join(session.inputs)}",
            ) from error

    def check_all_data_used(self) -> None:
        """Refuses to pass off results on made-up inputs as results on the user's data."""
        names = {name for arrays in self.data.arrays for name in arrays}
        inputs = ", ".join(sorted(name for name in self.input_names if not is_cache_input(name)))
        if unknown := sorted(names - self.input_names):
            raise Error(f'{self.data.source}: no model has an input "{unknown[0]}"', f"the inputs are {inputs}")
        if self.data.source is not None and not self.used:
            raise Error(
                f"{self.data.source} holds nothing that suits the inputs {inputs}",
                "text needs a tokenizer.json beside the model; an .npz file with inputs by name suits any model",
            )

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def encoded(self, path: Path) -> tuple[Inputs, list[Tensors]]:
        """A float encoder's samples and its outputs for them."""
        if path not in self._encoded:
            session = Session(path, self.threads)
            inputs = self.build(session)
            self._encoded[path] = inputs, [sample.play(session) for sample in inputs.samples]
        return self._encoded[path]


class _ModelInputs:
    def __init__(self, builder: InputBuilder, session: Session) -> None:
        self._builder, self._session, self._specs = builder, session, session.inputs
        self._assets = Assets(session.path)
        self._rng = np.random.default_rng(0)
        self._sources: dict[str, int] = {}  # what the samples are made of, and how many items each source has
        self._random: list[str] = []
        self._speech = "phoneme_id_map" in self._assets.piper or {"style", "speed"} <= set(self._specs)

    def build(self) -> Inputs:
        encoder = next(filter(InputBuilder.is_encoder, self._siblings), None)
        crosses = any(name == "encoder_hidden_states" or ".encoder." in name for name in self._specs)
        if encoder and crosses and "encoder_hidden_states" not in self._given(0):
            inputs, outputs = self._builder.encoded(encoder)
            pairs = zip(inputs.samples, outputs, strict=True)
            samples = [self._continuation(index, sample.feed, states) for index, (sample, states) in enumerate(pairs)]
            description = f"{encoder.stem}'s output for {inputs.description}, and the float decoder's own tokens"
        else:
            encoder = None
            samples = [self._sample(0)]
            count = min(max(self._sources.values(), default=_RANDOM_SAMPLES), self._builder.data.limit)
            samples += [self._sample(index) for index in range(1, count)]
            description = f"{count} sample{'s' * (count > 1)} of {' and '.join(self._sources) or 'random values'}"
        if self._random:
            self._builder.note(
                f"{self._session.path.name} was fed random values for {', '.join(dict.fromkeys(self._random))}. "
                "Errors on real inputs may differ: give some with --data."
            )
        return Inputs(samples, description, self._speech, encoder)

    def _sample(self, index: int) -> Sample:
        given = self._given(index)
        if given:
            self._take("arrays", index, self._builder.data.arrays, [])
        if not self._decoder or any(is_cache_input(name) or name == "use_cache_branch" for name in given):
            return Sample(self._complete(index, given, list(self._specs)))
        fixed = self._complete(index, given, self._fixed_inputs)
        tokens = given.get("input_ids")
        if tokens is None and not fixed and self._own_texts:
            self._sources["text that the model wrote"] = len(self._own_texts)
            tokens = self._own_texts[index % len(self._own_texts)]
        if tokens is None and self._assets.has_tokenizer:
            tokens = self._text(index)
        if tokens is None:
            self._sources["text that the float model wrote"] = _RANDOM_SAMPLES
            self._builder.note(f"{self._session.path.name} has no tokenizer.json, so it read tokens that it sampled.")
            first = self._assets.setting("bos_token_id", "decoder", "text_config") or 0
            tokens = self._decoder.generate(fixed, np.full((self._rows, 1), first), self._draw)
        return self._decoding(self._decoder, fixed, tokens)

    def _continuation(self, index: int, encoder_feed: Tensors, encoder_outputs: Tensors) -> Sample:
        """What a decoder reads after its encoder: the tokens that the float model picks greedily."""
        states = _hidden_states(encoder_outputs)
        mask = encoder_feed.get("attention_mask")
        if mask is None or mask.shape != states.shape[:2]:
            mask = np.ones(states.shape[:2], np.int64)
        given = {name: value for name, value in self._given(index).items() if name not in _STEP_INPUTS}
        given |= {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        if not self._decoder:
            return Sample(self._complete(index, given, list(self._specs)))
        fixed = self._complete(index, given, self._fixed_inputs)

        setting = self._assets.setting
        forced = dict(setting("forced_decoder_ids") or ())
        if forced and setting("no_timestamps_token_id") not in (None, *forced.values()):
            forced[max(forced) + 1] = setting("no_timestamps_token_id")
        ends = np.ravel(setting("eos_token_id", "decoder") or [])

        def greedy(position: int, logits: Array) -> Array | None:
            best = logits.argmax(axis=-1) if forced.get(position) is None else np.full(len(logits), forced[position])
            ended = position > max(forced, default=0) + 2 and np.isin(best, ends).all()
            return None if ended or position >= self._longest(_GENERATED_TOKENS) else np.asarray(best)

        first = setting("decoder_start_token_id", "decoder")
        first = (setting("bos_token_id", "decoder") or 0) if first is None else first
        tokens = self._decoder.generate(fixed, np.full((len(states) * self._rows, 1), first), greedy)
        return self._decoding(self._decoder, fixed, tokens)

    def _draw(self, position: int, logits: Array) -> Array | None:
        if position >= self._longest(_GENERATED_TOKENS):
            return None
        return np.asarray((logits + self._rng.gumbel(size=logits.shape)).argmax(axis=-1))

    def _decoding(self, decoder: Decoder, fixed: Tensors, tokens: Array) -> Sample:
        if decoder.starter and tokens.shape[1] < 2:
            tokens = np.tile(tokens, 2)
        steps = min(_CACHED_STEPS, tokens.shape[1] // 2) if decoder.has_cache else 0
        return Sample(fixed, tokens.astype(np.int64), decoder, steps)

    def _complete(self, index: int, given: Tensors, names: list[str]) -> Tensors:
        """Adds the missing ones of ``names``: first the content, then what follows from its shape."""
        feed = dict(given)
        for name in names:
            if name not in feed and (value := self._content(index, self._specs[name])) is not None:
                feed[name] = value
        for name in sorted(names, key=lambda name: name not in TOKEN_INPUTS):
            if name not in feed:
                feed[name] = self._companion(index, self._specs[name], feed)
        return feed

    def _content(self, index: int, spec: Input) -> Array | None:
        data, config = self._builder.data, self._assets.preprocessor
        if media.takes_image(spec):
            config = {"size": self._assets.setting("image_size", "vision_config", "encoder")} | config
            return media.image_input(self._take("images", index, data.images, standins.images()), spec, config)
        if media.takes_audio(spec, config):
            return media.audio_input(self._take("audio", index, data.clips, standins.clips()), spec, config)
        if self._assets.has_tokenizer and (spec.name == "input_ids" or (self._speech and spec.name == "input")):
            tokens = self._text(index)
            # SigLIP takes no mask: it was trained on text padded to its full length, and reads the last position.
            siglip = str(self._assets.config.get("model_type")).startswith("siglip")
            length = spec.shape[-1] or (self._longest(64) if siglip else tokens.shape[1])
            padding = 1 if siglip else self._assets.setting("pad_token_id", "text_config") or 0
            tokens = np.pad(
                tokens[:, :length], ((0, 0), (0, max(length - tokens.shape[1], 0))), constant_values=padding
            )
            return np.repeat(tokens, spec.shape[0] or 1, axis=0)
        return None

    def _companion(self, index: int, spec: Input, feed: Tensors) -> Array:
        name = spec.name
        leads = (*TOKEN_INPUTS, "input", "input_values")
        lead = next((feed[one].shape[:2] for one in leads if one in feed and feed[one].ndim > 1), None)
        lead = lead or (1, _RANDOM_LENGTH)
        if name == "pixel_mask" and "pixel_values" in feed:
            return np.ones(spec.sized(1, *feed["pixel_values"].shape[2:]), spec.dtype)
        if name == "encoder_attention_mask" and "encoder_hidden_states" in feed:
            return np.ones(feed["encoder_hidden_states"].shape[:2], spec.dtype)
        if name.endswith("attention_mask"):
            return np.ones(spec.sized(*lead), spec.dtype)
        if name == "position_ids":
            return np.broadcast_to(np.arange(lead[1]), spec.sized(*lead)).astype(spec.dtype)
        if name in ("token_type_ids", "sid", "use_cache_branch") or is_cache_input(name):
            return np.zeros(spec.sized(lead[0], 0 if is_cache_input(name) else lead[1]), spec.dtype)
        if self._speech and name in ("input_lengths", "scales", "speed"):
            # Piper's scales are noise, length and duration noise. Without noise, two runs can be compared.
            return np.array({"input_lengths": [lead[1]], "scales": [0, 1, 0], "speed": [1]}[name], spec.dtype)
        if self._speech and name == "style" and (voice := self._assets.voice(spec.sized(1)[-1], lead[1])) is not None:
            return voice
        return self._random_value(index, spec, feed)

    def _random_value(self, index: int, spec: Input, feed: Tensors) -> Array:
        sizes: dict[str | None, int] = {}
        for name in filter(self._specs.__contains__, feed):
            sizes |= zip(self._specs[name].symbols, feed[name].shape, strict=False)
        wishes = zip(spec.symbols, spec.sized(1, _RANDOM_LENGTH), strict=True)
        shape = [sizes.setdefault(symbol, size) if symbol else size for symbol, size in wishes]
        if spec.dtype.kind == "b":
            return np.full(shape, index % 2 == 0)  # a flag takes both branches
        self._random.append(spec.name)
        if spec.dtype.kind == "f":
            return np.asarray(self._rng.normal(0, 0.1 if spec.name == "style" else 1, shape), spec.dtype)
        if spec.dtype.kind not in "iu":
            return np.full(shape, standins.TEXTS[index % len(standins.TEXTS)], spec.dtype)
        known = {"input_ids": ("vocab_size", "text_config"), "audio_codes": ("codebook_size", "audio_encoder")}
        limit = self._assets.setting(*known[spec.name]) if spec.name in known else None
        return np.asarray(self._rng.integers(0, limit or self._index_limits.get(spec.name, 2), shape), spec.dtype)

    def _text(self, index: int) -> Array:
        kind, standin = ("phonemes", standins.PHONEMES) if self._speech else ("text", standins.TEXTS)
        text = self._take(kind, index, self._builder.data.texts, standin)
        tokens = self._assets.tokenize(text)
        if not tokens:
            raise Error(f"the tokenizer of {self._session.path} makes no token of {text!r}", "leave it out of --data")
        if len(tokens) > (longest := self._longest(MAX_TOKENS * 4 - 2 if self._speech else MAX_TOKENS)):
            # An encoder expects its closing token.
            tokens = tokens[:longest] if self._decoder else [*tokens[: longest - 1], tokens[-1]]
        return np.array([tokens], np.int64)

    def _take(self, kind: str, index: int, given: list[Item], standin: list[Item]) -> Item:
        items = given or standin
        if given:
            self._builder.used.add(kind)
            self._sources[f"your {kind}"] = len(items)
        else:
            made = f"{'synthetic' if kind in ('images', 'audio') else 'built-in'} {kind}"
            self._sources[made] = len(items)
            self._builder.note(f"No {kind} given, so onnxq used {made}. For figures that hold for you, use --data.")
        return items[index % len(items)]

    def _given(self, index: int) -> Tensors:
        arrays = self._builder.data.arrays
        given = arrays[index % len(arrays)] if arrays else {}
        return {name: value for name, value in given.items() if name in self._specs}

    def _longest(self, limit: int) -> int:
        keys = ("max_position_embeddings", "n_positions", "max_target_positions")
        return min(limit, *(int(self._assets.setting(key, "decoder", "text_config") or limit) for key in keys))

    @cached_property
    def _own_texts(self) -> list[Array]:
        if not self._builder.writer or not self._decoder or self._builder.data.texts or self._rows > 1:
            return []
        # Without a cache, the work grows with the square of the length.
        length = self._longest(MAX_TOKENS if self._decoder.has_cache else _GENERATED_TOKENS)
        return self._builder.writer(self._decoder, self._assets, length)

    @cached_property
    def _decoder(self) -> Decoder | None:
        """None unless the model predicts next tokens."""
        specs, outputs = self._specs, self._session.outputs
        causal = any(word in str(self._assets.config.get("architectures")) for word in ("CausalLM", "LMHeadModel"))
        cached = any(map(is_cache_input, specs))
        decodes = causal or cached or "encoder_hidden_states" in specs or any(map(is_cache_output, outputs))
        token_input = next((specs[name] for name in TOKEN_INPUTS if name in specs), None)
        if (
            not decodes
            or "logits" not in outputs
            or token_input is None
            or {"input_ids", "decoder_input_ids"} <= set(specs)
        ):
            return None
        if not cached and token_input.shape[1:2] != (None,):
            return None  # a fixed length leaves nothing to step through
        embedder = self._sibling("embed_tokens") if token_input.name == "inputs_embeds" else None
        if token_input.name == "inputs_embeds" and embedder is None:
            return None
        stem = self._session.path.stem
        starter = self._sibling(stem.replace("_with_past", "")) if "_with_past" in stem else None
        return Decoder(self._session, starter, embedder)

    def _sibling(self, stem: str) -> Session | None:
        return next((Session(path, self._builder.threads) for path in self._siblings if path.stem == stem), None)

    @cached_property
    def _siblings(self) -> list[Path]:
        return [path for path in float_models_in(self._session.path.parent) if path.name != self._session.path.name]

    @property
    def _fixed_inputs(self) -> list[str]:
        return [name for name in self._specs if name not in _STEP_INPUTS and not is_cache_input(name)]

    @property
    def _rows(self) -> int:
        return int(self._assets.setting("num_codebooks", "decoder") or 1)

    @cached_property
    def _index_limits(self) -> dict[str, int]:
        return _core.index_limits(self._session.path)


def _hidden_states(outputs: Tensors) -> Array:
    return outputs.get("last_hidden_state", next(iter(outputs.values())))
