"""Models that write: transcripts, and any other text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._measure.inputs import Sample
from ..._measure.inputs.sample import Run
from ..._measure.runtime import Array, Tensors
from ..intervals import Tally
from ..wording import shared_length
from .task import Case, Task, unmatched
from .words import word_errors, words_of

_TRANSCRIPT_TOKENS = 160  # enough for 30 seconds of speech
_PROMPT_TOKENS, _NEW_TOKENS, _REPLY_TOKENS = 32, 32, 96
_WRITTEN_SAMPLES = 4  # of those without a reference: writing takes a run for each token


class Transcription(Task[str]):
    name, measure = "transcription", "words differ"
    accuracy, accuracy_counts_errors = "word error rate", True

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> str:
        if sample.decoder and sample.tokens is not None:
            choose = self.inputs.greedy.until(min(_TRANSCRIPT_TOKENS, self.inputs.longest))
            tokens = sample.decoder.generate(sample.feed, sample.tokens[:, :1], choose, run)[0, 1:]
        else:  # CTC holds a letter for several frames, and has a blank between letters
            frames = outputs[self.outputs[0]][0].argmax(axis=-1)
            tokens = frames[(np.diff(frames, prepend=-1) != 0) & (frames != (self.assets.setting("pad_token_id") or 0))]
        return self.assets.decode(tokens.tolist()).strip()

    def cases(self, expected: list[str], actual: list[str]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            tally = word_errors(words_of(want), words_of(got))
            yield Case(tally, self.example(index, want, got, tally.wrong, self._reference(index)))

    def mistakes(self, answers: list[str]) -> Iterator[Tally]:
        for index, heard in enumerate(answers):
            if reference := self._reference(index):
                yield word_errors(words_of(reference), words_of(heard))

    def _reference(self, index: int) -> str:
        return label if isinstance(label := self.label(index), str) else ""


class Writing(NamedTuple):
    choices: Array  # the likeliest next token at each position of the sample
    tokens: list[int] | None  # what the model writes by itself, if it was asked to


class Generation(Task[Writing]):
    """Two texts part for good at their first different token, so they are shown, and single choices are counted."""

    name, measure, limits = "text generation", "next-token choices differ", (0.1, 0.25)
    accuracy = "word overlap (F1)"

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> Writing:
        choices = outputs["logits"].argmax(axis=-1).ravel()
        if index >= _WRITTEN_SAMPLES and not self._reference(index):
            return Writing(choices, None)
        assert sample.decoder
        prompt = self._prompt(sample)
        is_reply = self.inputs.encoder or self._reference(index)
        length = min(prompt.shape[1] + (_REPLY_TOKENS if is_reply else _NEW_TOKENS), self.inputs.longest)
        tokens = sample.decoder.generate(sample.feed, prompt, self.inputs.greedy.until(length), run)
        return Writing(choices, tokens[0, prompt.shape[1] :].tolist())

    def cases(self, expected: list[Writing], actual: list[Writing]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            tally = Tally(int((want.choices != got.choices).sum()), want.choices.size)
            if want.tokens is None or got.tokens is None:
                yield Case(tally, None)
                continue
            texts = [self.assets.decode(one.tokens or []) for one in (want, got)]
            example = self.example(index, texts[0], texts[1], want.tokens != got.tokens, self._reference(index))
            if example.changed:
                example.first_difference = shared_length(want.tokens, got.tokens)
                start = self.assets.decode(want.tokens[: example.first_difference])
                example.shared = start[: min(shared_length(start, text) for text in texts)]
            text = self.inputs.samples[index].origin.text
            if not self.inputs.encoder and not (text and text.messages):
                example.input = self.assets.decode(self._prompt(self.inputs.samples[index])[0].tolist())
            yield Case(tally, example)

    def mistakes(self, answers: list[Writing]) -> Iterator[Tally]:
        for index, written in enumerate(answers):
            if reference := self._reference(index):
                yield unmatched(words_of(reference), words_of(self.assets.decode(written.tokens or [])))

    def _prompt(self, sample: Sample) -> Array:
        assert sample.tokens is not None
        text = sample.origin.text
        if self.inputs.encoder:
            return sample.tokens[:, :1]
        if text and text.messages:  # the end matters most: it asks for the reply
            return np.array([self.assets.tokenize(text.prompt())[-self.inputs.longest // 2 :]])
        return sample.tokens[:, :_PROMPT_TOKENS]

    def _reference(self, index: int) -> str:
        """Beside a plain text, a label is no continuation of it."""
        text, label = self.inputs.samples[index].origin.text, self.label(index)
        if text and text.messages and text.reply:
            return text.reply
        return label if isinstance(label, str) and (self.inputs.encoder or (text and text.messages)) else ""
