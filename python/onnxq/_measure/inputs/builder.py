"""Chooses a value for every input of a model, from the names that Hugging Face's exporters and Piper give them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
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
from .caches import TOKEN_INPUTS, find_caches
from .data import Data
from .records import Record, Text
from .sample import Decoder, Greedy, Origin, Sample

Item = TypeVar("Item")
Writer = Callable[[Decoder, Assets, int], list[Array]]  # from a length to texts, each [1, length]

MAX_TOKENS = 128
_GENERATED_TOKENS = 32
_MOST_POSITIONS = 1024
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
    assets: Assets
    speech: bool = False  # the model turns phonemes into a waveform
    encoder: Path | None = None  # the model whose output for its sample i is part of sample i
    kinds: frozenset[str] = frozenset()  # of data: "text", "images", "audio", "phonemes" or "arrays"
    is_natural: bool = True  # nothing in it is random or synthetic, so the model's answers mean something
    greedy: Greedy = field(default_factory=Greedy)
    longest: int = MAX_TOKENS  # the positions that a decoder has

    def after(self, encoder_outputs: Iterable[Tensors]) -> list[Sample]:
        """The samples as they are when another variant of the encoder has run."""
        return [
            replace(sample, feed=sample.feed | {"encoder_hidden_states": _hidden_states(outputs)})
            for sample, outputs in zip(self.samples, encoder_outputs, strict=True)
        ]


class InputBuilder:
    """Builds samples for the models of one repository. The same data always gives the same samples."""

    def __init__(
        self, data: Data, threads: int = 0, writer: Writer | None = None, load: Callable[[Path], Session] | None = None
    ) -> None:
        """With a ``writer``, a text generator that is given no text reads its own, and not the few built-in lines.

        ``load`` opens the other float models that one needs, such as a decoder's encoder.
        """
        self.data, self.threads, self.writer = data, threads, writer
        self.load = load or (lambda path: Session(path, threads))
        self.notes = list(data.notes)  # what was skipped or made up, for the user to read
        self.used: set[str] = set()  # the kinds of data that some model took
        self._input_names: set[str] = set()
        self._cache_names: set[str] = set()
        self._encoded: dict[Path, tuple[Inputs, list[Tensors]]] = {}

    @staticmethod
    def is_encoder(path: Path) -> bool:
        return path.stem in ("encoder_model", "text_encoder", "encoder")

    def build(self, session: Session) -> Inputs:
        """``session`` is the float model. It runs where a decoder needs tokens that the data does not give."""
        self._input_names.update(session.inputs)
        self._cache_names.update(find_caches(session).inputs)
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
        inputs = ", ".join(sorted(self._input_names - self._cache_names))
        if unknown := sorted(names - self._input_names):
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
            session = self.load(path)
            inputs = self.build(session)
            self._encoded[path] = inputs, [sample.play(session) for sample in inputs.samples]
            session.close()
        return self._encoded[path]


class _ModelInputs:
    def __init__(self, builder: InputBuilder, session: Session) -> None:
        self._builder, self._session, self._specs = builder, session, session.inputs
        self._assets = Assets(session.path)
        self._caches = find_caches(session)
        given = [kind for kind, items in (("images", builder.data.images), ("audio", builder.data.clips)) if items]
        self._preprocessor = media.Preprocessor(self._assets, session.inputs, builder.note, given)
        self._rng = np.random.default_rng(0)
        self._sources: dict[str, int] = {}  # what the samples are made of, and how many items each source has
        self._random: list[str] = []
        self._kinds: set[str] = set()
        self._is_natural = True
        self._origin = Origin()  # of the sample that is being made
        self._speech = "phoneme_id_map" in self._assets.piper or {"style", "speed"} <= set(self._specs)

    def build(self) -> Inputs:
        encoder = next(filter(InputBuilder.is_encoder, self._siblings), None)
        crosses = any(name == "encoder_hidden_states" or ".encoder." in name for name in self._specs)
        if encoder and crosses and "encoder_hidden_states" not in self._given(0):
            inputs, outputs = self._builder.encoded(encoder)
            pairs = zip(inputs.samples, outputs, strict=True)
            samples = [
                replace(self._continuation(index, sample.feed, states), origin=sample.origin)
                for index, (sample, states) in enumerate(pairs)
            ]
            self._kinds |= inputs.kinds
            self._is_natural &= inputs.is_natural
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
        return Inputs(
            [replace(sample, cache_outputs=self._caches.outputs) for sample in samples],
            description,
            self._assets,
            self._speech,
            encoder,
            frozenset(self._kinds),
            self._is_natural and not self._random,
            self._greedy(follows_encoder=encoder is not None),
            self._longest(_MOST_POSITIONS),
        )

    def _sample(self, index: int) -> Sample:
        self._origin = Origin()
        sample = self._feed_and_tokens(index)
        return replace(sample, origin=self._origin)

    def _feed_and_tokens(self, index: int) -> Sample:
        given = self._given(index)
        if given:
            self._take("arrays", index, self._builder.data.arrays, list)
        if not self._decoder or any(name in self._caches.inputs or name == "use_cache_branch" for name in given):
            return Sample(self._complete(index, given, list(self._specs)))
        fixed = self._complete(index, given, self._fixed_inputs)
        tokens = given.get("input_ids")
        if tokens is None and not fixed and self._own_texts:
            self._sources["text that the model wrote"] = len(self._own_texts)
            tokens = self._own_texts[index % len(self._own_texts)]
        if tokens is None and self._assets.has_tokenizer:
            text = self._text(index)
            tokens = self._checked(text, self._assets.tokenize(text))[:, : self._longest(MAX_TOKENS)]
        if tokens is None:
            self._is_natural = False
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
        first = self._assets.setting("decoder_start_token_id", "decoder")
        first = (self._assets.setting("bos_token_id", "decoder") or 0) if first is None else first
        choose = self._greedy(follows_encoder=True).until(self._longest(_GENERATED_TOKENS), shortest=2)
        tokens = self._decoder.generate(fixed, np.full((len(states) * self._rows, 1), first), choose)
        return self._decoding(self._decoder, fixed, tokens)

    def _greedy(self, follows_encoder: bool) -> Greedy:
        setting = self._assets.setting
        forced = dict(setting("forced_decoder_ids") or ()) if follows_encoder else {}
        if follows_encoder and not forced and "transcribe" in (setting("task_to_id") or ()):
            forced = {1: None, 2: setting("task_to_id")["transcribe"]}  # Whisper picks the language itself
        if forced and setting("no_timestamps_token_id") not in (None, *forced.values()):
            forced[max(forced) + 1] = setting("no_timestamps_token_id")
        ends = setting("eos_token_id", "decoder")
        return Greedy(() if ends is None else tuple(np.ravel(ends).tolist()), forced)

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
            if name not in feed:
                feed = {k: v for k, v in self._content(index, self._specs[name]).items() if k in names} | feed
        for name in sorted(names, key=lambda name: name not in TOKEN_INPUTS):
            if name not in feed:
                feed[name] = self._companion(index, self._specs[name], feed)
        return feed

    def _content(self, index: int, spec: Input) -> Tensors:
        """The value that the data gives this input, if any, with those that come with it, such as its mask."""
        data, kind = self._builder.data, self._preprocessor.kind(spec)
        if kind == "images":
            return self._preprocessor.image(self._take(kind, index, data.images, standins.images), spec)
        if kind == "audio":
            return self._preprocessor.audio(self._take(kind, index, data.clips, standins.clips), spec)
        if self._assets.has_tokenizer and (spec.name == "input_ids" or (self._speech and spec.name == "input")):
            return self._encoded_text(self._text(index), spec)
        return {}

    def _encoded_text(self, text: Text, spec: Input) -> Tensors:
        # SigLIP takes no mask: it was trained on text padded to its full length, and reads the last position.
        siglip = str(self._assets.config.get("model_type")).startswith("siglip")
        length = spec.shape[-1] or (self._longest(64) if siglip else None)
        longest = self._longest(MAX_TOKENS * 4 - 2 if self._speech else MAX_TOKENS)
        encoding = self._assets.encode(text, min(longest, length or longest))
        self._checked(text, encoding.ids)
        ids, mask = self._assets.padded(encoding.ids, length) if length else (encoding.ids, [1] * len(encoding.ids))
        types = np.zeros(len(ids), np.int64)
        types[np.flatnonzero(mask)] = encoding.type_ids
        self._origin = replace(self._origin, encoding=encoding)
        rows = {spec.name: ids, "token_type_ids": types} | ({"attention_mask": mask} if length else {})
        return {name: np.tile(np.array(row, np.int64), (spec.shape[0] or 1, 1)) for name, row in rows.items()}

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
        if name in ("token_type_ids", "sid", "use_cache_branch") or name in self._caches.inputs:
            return np.zeros(spec.sized(lead[0], 0 if name in self._caches.inputs else lead[1]), spec.dtype)
        if name.endswith("observed_mask"):  # a forecaster's: no value is missing
            return np.ones(self._agreed_shape(spec, feed), spec.dtype)
        if self._speech and name in ("input_lengths", "scales", "speed"):
            # Piper's scales are noise, length and duration noise. Without noise, two runs can be compared.
            return np.array({"input_lengths": [lead[1]], "scales": [0, 1, 0], "speed": [1]}[name], spec.dtype)
        if self._speech and name == "style" and (voice := self._assets.voice(spec.sized(1)[-1], lead[1])) is not None:
            return voice
        return self._random_value(index, spec, feed)

    def _agreed_shape(self, spec: Input, feed: Tensors) -> list[int]:
        """Free dimensions take the sizes that those of the same name have in ``feed``."""
        sizes: dict[str | None, int] = {}
        for name in filter(self._specs.__contains__, feed):
            sizes |= zip(self._specs[name].symbols, feed[name].shape, strict=False)
        wishes = zip(spec.symbols, spec.sized(1, _RANDOM_LENGTH), strict=True)
        return [sizes.setdefault(symbol, size) if symbol else size for symbol, size in wishes]

    def _random_value(self, index: int, spec: Input, feed: Tensors) -> Array:
        shape = self._agreed_shape(spec, feed)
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

    def _text(self, index: int) -> Text:
        kind, standin = ("phonemes", standins.PHONEMES) if self._speech else ("text", standins.TEXTS)
        texts, records = self._texts
        text = self._take(kind, index, texts, lambda: list(map(Text, standin)), records)
        self._origin = replace(self._origin, text=text)
        return text

    def _checked(self, text: Text, tokens: Sequence[int]) -> Array:
        if not tokens:
            raise Error(
                f"the tokenizer of {self._session.path} makes no token of {str(text)!r}", "leave it out of --data"
            )
        return np.array([tokens], np.int64)

    def _take(
        self,
        kind: str,
        index: int,
        given: list[Item],
        standin: Callable[[], list[Item]],
        records: list[Record] | None = None,
    ) -> Item:
        items = given or standin()
        self._kinds.add(kind)
        if given:
            self._builder.used.add(kind)
            self._sources[f"your {kind}"] = len(items)
            records = records or self._builder.data.records.get(kind)
            if records and (self._origin.record is None or self._origin.record.label is None):
                self._origin = replace(self._origin, record=records[index % len(records)])
        else:
            synthetic = kind in ("images", "audio")
            made = f"{'synthetic' if synthetic else 'built-in'} {kind}"
            self._is_natural &= not synthetic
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
    def _texts(self) -> tuple[list[Text], list[Record]]:
        """The user's, with their records. A model that only embeds reads each text of a pair alone."""
        texts, records = self._builder.data.texts, self._builder.data.records.get("text", [])
        scores = any("logits" in name for name in self._session.outputs) or InputBuilder.is_encoder(self._session.path)
        if scores or all(text.second is None for text in texts):
            return texts, records
        alone = {
            part: Record(record.where)
            for text, record in zip(texts, records, strict=True)
            for part in (text.first, text.second)
            if part
        }
        return list(map(Text, alone)), list(alone.values())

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
        cached = bool(self._caches.inputs)
        decodes = causal or cached or "encoder_hidden_states" in specs or bool(self._caches.outputs)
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
        return next((self._builder.load(path) for path in self._siblings if path.stem == stem), None)

    @cached_property
    def _siblings(self) -> list[Path]:
        return [path for path in float_models_in(self._session.path.parent) if path.name != self._session.path.name]

    @property
    def _fixed_inputs(self) -> list[str]:
        return [name for name in self._specs if name not in _STEP_INPUTS and name not in self._caches.inputs]

    @property
    def _rows(self) -> int:
        return int(self._assets.setting("num_codebooks", "decoder") or 1)

    @cached_property
    def _index_limits(self) -> dict[str, int]:
        return _core.index_limits(self._session.path)


def _hidden_states(outputs: Tensors) -> Array:
    return outputs.get("last_hidden_state", next(iter(outputs.values())))
