"""Models that pick classes: for a sample, or for each of its positions or pixels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._measure.inputs import Inputs, Sample
from ..._measure.inputs.sample import Run
from ..._measure.metrics import classes_last, log_softmax
from ..._measure.runtime import Array, Tensors
from ..intervals import Tally
from .task import Case, ClassNames, Task


class Classification(Task[Array]):
    """An answer is the probabilities, [rows, classes]."""

    name, measure = "classification", "labels flipped"

    def __init__(self, inputs: Inputs, output: str) -> None:
        super().__init__(inputs, output)
        self._names = ClassNames(inputs.assets)
        self._picks_many = inputs.assets.config.get("problem_type") == "multi_label_classification"

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> Array:
        logits = outputs[self.outputs[0]].astype(np.float64)
        return np.asarray((1 + np.tanh(logits / 2)) / 2 if self._picks_many else np.exp(log_softmax(logits)))

    def cases(self, expected: list[Array], actual: list[Array]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            flips = [self._picked(a) != self._picked(b) for a, b in zip(want, got, strict=True)]
            row = int(np.argmax(flips))
            truth = ", ".join(self._names[number] for number in sorted(self._truth(index, want.shape[1]) or ()))
            example = self.example(index, self._words(want[row]), self._words(got[row]), any(flips), truth)
            yield Case(Tally(sum(flips), len(flips)), example)

    def mistakes(self, answers: list[Array]) -> Iterator[Tally]:
        for index, chances in enumerate(answers):
            if (truth := self._truth(index, chances.shape[1])) is not None:
                picked = self._picked(chances[0])
                yield Tally(picked != truth if self._picks_many else not picked <= truth, 1)

    def _picked(self, chances: Array) -> set[int]:
        return set(np.flatnonzero(chances > 0.5).tolist()) if self._picks_many else {int(chances.argmax())}

    def _words(self, chances: Array) -> str:
        picked = sorted(self._picked(chances))
        return ", ".join(f"{self._names[number]} ({chances[number]:.0%})" for number in picked) or "(none)"

    def _truth(self, index: int, classes: int) -> set[int] | None:
        label, record = self.label(index), self.inputs.samples[index].origin.record
        if label is None:
            number = self._names.named(record.folder) if record and record.folder else None
            return None if number is None else {number}
        labels = label if isinstance(label, list) else [label]
        if self._picks_many and len(labels) == classes and all(one in (0, 1) for one in labels):
            return set(np.flatnonzero(labels).tolist())
        numbers = [self._names.number(one, classes) for one in labels]
        if None in numbers:
            self.notes.setdefault("label", self._names.unknown(label, self.source(index)))
            return None
        return {number for number in numbers if number is not None}


class Positions(Task[Array]):
    """The best class of each pixel of a map, or of each place in a sequence."""

    name, measure = "labelling", "positions changed their label"

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> Array:
        return np.asarray(classes_last(outputs[self.outputs[0]]).argmax(axis=-1), np.int32)

    def cases(self, expected: list[Array], actual: list[Array]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            changed = int((want != got).sum())
            example = self.example(index, f"{want.size} labels", f"{want.size - changed} of them kept", changed)
            yield Case(Tally(changed, want.size), example)
