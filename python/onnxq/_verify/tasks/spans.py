"""Models that mark parts of a text: entities, or the answer to a question."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._measure.inputs import Inputs, Sample
from ..._measure.inputs.sample import Run
from ..._measure.runtime import Array, Tensors
from ..intervals import Tally
from .task import Case, ClassNames, Task, unmatched
from .words import words_of

_LONGEST_ANSWER = 30  # tokens


class Entity(NamedTuple):
    start: int  # in characters
    end: int
    kind: str


class _Word(NamedTuple):
    start: int
    end: int
    token: int  # its first, which speaks for it


class Entities(Task[list[Entity]]):
    name, measure, accuracy = "token classification", "entities changed", "F1"

    def __init__(self, inputs: Inputs, output: str) -> None:
        super().__init__(inputs, output)
        self._names = ClassNames(inputs.assets)

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> list[Entity]:
        best = _unpadded(sample, outputs[self.outputs[0]]).argmax(axis=-1)
        words = [word for word in self._words(index) if word]
        return _entities(words, [self._names[int(best[word.token])] for word in words])

    def cases(self, expected: list[list[Entity]], actual: list[list[Entity]]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            most, truth = max(len(want), len(got)), self._truth(index)
            tally = Tally(most - len({*want} & {*got}), most)  # one that was replaced counts once
            reference = "" if truth is None else self._listed(index, truth)
            texts = self._listed(index, want), self._listed(index, got)
            yield Case(tally, self.example(index, *texts, tally.wrong, reference))

    def mistakes(self, answers: list[list[Entity]]) -> Iterator[Tally]:
        for index, found in enumerate(answers):
            if (truth := self._truth(index)) is not None:
                yield unmatched(truth, found)

    def _text(self, index: int) -> str:
        text = self.inputs.samples[index].origin.text
        return text.first if text else ""

    def _listed(self, index: int, entities: list[Entity]) -> str:
        return ", ".join(f"{self._text(index)[one.start : one.end]} [{one.kind}]" for one in entities) or "(none)"

    def _tags(self, index: int) -> list[object] | None:
        label = self.label(index)
        return None if label is None else label if isinstance(label, list) else [*str(label).split()]

    def _words(self, index: int) -> list[_Word | None]:
        """Where the data has tags, the words between spaces. None for a word that was cut off."""
        encoding = self.inputs.samples[index].origin.encoding
        assert encoding
        tokens = [(place, *span) for place, span in enumerate(encoding.offsets) if not encoding.special[place]]
        tagged = len(self._tags(index) or ()) == len(self._text(index).split())
        # Chinese and Japanese have no spaces, and are tagged by the character.
        pattern = r"\S+" if tagged else r"[^\W\u3040-\u9fff]+|\S"
        return [
            next(
                (_Word(*word.span(), at) for at, start, end in tokens if start < word.end() and end > word.start()),
                None,
            )
            for word in re.finditer(pattern, self._text(index))
        ]

    def _truth(self, index: int) -> list[Entity] | None:
        if (tags := self._tags(index)) is None:
            return None
        if len(tags) != (count := len(self._text(index).split())):
            note = f"{self.source(index)} has {len(tags)} tags for {count} words. Accuracy leaves out such samples."
            self.notes.setdefault("count", note)
            return None
        numbers = [self._names.number(tag, len(self._names)) for tag in tags]
        if None in numbers:
            self.notes.setdefault("label", self._names.unknown(tags[numbers.index(None)], self.source(index)))
            return None
        read = [(word, self._names[number or 0]) for word, number in zip(self._words(index), numbers, strict=True)]
        return _entities([word for word, _ in read if word], [tag for word, tag in read if word])


def _entities(words: Sequence[_Word], tags: Sequence[str]) -> list[Entity]:
    """Joins words by the prefixes of their tags, such as B- and I-. A tag without one marks a word alone."""
    found: list[Entity] = []
    is_open = False
    for word, tag in zip(words, tags, strict=True):
        prefix, kind = (tag[0], tag[2:]) if re.match("[BIESLU]-", tag) else ("S", tag)
        if tag != "O" and is_open and prefix in "IEL" and found[-1].kind == kind:
            found[-1] = found[-1]._replace(end=word.end)
        elif tag != "O":
            found.append(Entity(word.start, word.end, kind))
        is_open = prefix in "BI"
    return found


class Answers(Task[str]):
    name, measure, accuracy = "question answering", "answers changed", "exact match"

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> str:
        encoding, text = sample.origin.encoding, sample.origin.text
        assert encoding and text and text.second is not None
        starts, ends = (_unpadded(sample, outputs[name]) for name in self.outputs)
        # The passage is the last stretch without a special token.
        plain = np.flatnonzero(np.logical_not(encoding.special))
        passage = np.split(plain, np.flatnonzero(np.diff(plain) > 1) + 1)[-1]
        lengths = passage[None] - passage[:, None]
        scores = np.where((lengths >= 0) & (lengths < _LONGEST_ANSWER), starts[passage, None] + ends[passage], -np.inf)
        first, last = passage[list(np.unravel_index(scores.argmax(), scores.shape))]
        return text.second[encoding.offsets[first][0] : encoding.offsets[last][1]].strip()

    def cases(self, expected: list[str], actual: list[str]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            changed = words_of(want) != words_of(got)
            yield Case(Tally(changed, 1), self.example(index, want, got, changed, " / ".join(self._truths(index))))

    def mistakes(self, answers: list[str]) -> Iterator[Tally]:
        for index, answer in enumerate(answers):
            if truths := self._truths(index):
                yield Tally(words_of(answer) not in map(words_of, truths), 1)

    def _truths(self, index: int) -> list[str]:
        label = self.label(index)
        label = label.get("text") if isinstance(label, dict) else label  # as SQuAD has them
        return [] if label is None else list(map(str, label if isinstance(label, list) else [label]))


def _unpadded(sample: Sample, values: Array) -> Array:
    """The first row, at the positions that hold the text."""
    mask = sample.feed.get("attention_mask")
    return np.asarray(values[0] if mask is None or mask.shape != values.shape[:2] else values[0][mask[0] != 0])
