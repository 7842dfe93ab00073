"""Detectors that give a class and a box for each of their queries, as DETR does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._measure.inputs import Inputs, Sample
from ..._measure.inputs.sample import Run
from ..._measure.metrics import log_softmax
from ..._measure.runtime import Array, Tensors
from ..intervals import Tally
from .task import Case, ClassNames, Task, unmatched

_LEAST_OVERLAP = 0.5
# A box just under the threshold is no lost box.
_LEEWAY = 0.1


class Box(NamedTuple):
    kind: int
    score: float
    is_shown: bool
    place: Array  # centre, width and height, as shares of the picture


class Detection(Task[list[Box]]):
    name, measure, limits = "object detection", "boxes unmatched", (0.1, 0.25)
    accuracy = "F1 of the objects named"

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs, "logits", "pred_boxes")
        self._names = ClassNames(inputs.assets)

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> list[Box]:
        logits, places = (outputs[name][0].astype(np.float64) for name in self.outputs)
        if logits.shape[1] == len(self._names):
            chances, threshold = (1 + np.tanh(logits / 2)) / 2, 0.5
        else:  # the last class is "nothing", and the threshold that of Transformers.js
            chances, threshold = np.exp(log_softmax(logits))[:, :-1], 0.9
        boxes = [
            Box(int(row.argmax()), float(row.max()), bool(row.max() >= threshold), place)
            for row, place in zip(chances, places, strict=True)
            if row.max() >= threshold - _LEEWAY
        ]
        return sorted(boxes, key=lambda box: -box.score)

    def cases(self, expected: list[list[Box]], actual: list[list[Box]]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
            pairs = _matches(want, got)
            kept = sum(want[a].is_shown or got[b].is_shown for a, b in pairs.items())
            lost = [at for at, box in enumerate(want) if box.is_shown and at not in pairs]
            new = [at for at, box in enumerate(got) if box.is_shown and at not in pairs.values()]
            wrong = len(lost) + len(new)
            truth = ", ".join(self._names[kind] for kind in self._truth(index) or ())
            example = self.example(index, self._words(want, lost), self._words(got, new), wrong, truth)
            yield Case(Tally(wrong, kept + wrong), example)

    def mistakes(self, answers: list[list[Box]]) -> Iterator[Tally]:
        for index, boxes in enumerate(answers):
            if (truth := self._truth(index)) is not None:
                yield unmatched(truth, [box.kind for box in boxes if box.is_shown])

    def _words(self, boxes: list[Box], alone: list[int]) -> str:
        lines = [
            f"{self._names[box.kind]} ({box.score:.0%}) at {box.place[0]:.2f}, {box.place[1]:.2f}"
            + " unmatched" * (at in alone)
            for at, box in enumerate(boxes)
            if box.is_shown
        ]
        return "\n".join(lines) or "(none)"

    def _truth(self, index: int) -> list[int] | None:
        """Only the classes: data sets write boxes in several ways that cannot be told apart."""
        label = self.label(index)
        if isinstance(label, dict):
            label = next((label[key] for key in ("category", "categories", "label", "labels") if key in label), label)
        if label is None:
            return None
        numbers = [self._names.number(one, len(self._names)) for one in (label if isinstance(label, list) else [label])]
        if None in numbers:
            self.notes.setdefault("label", self._names.unknown(label, self.source(index)))
            return None
        return [number for number in numbers if number is not None]


def _matches(first: list[Box], second: list[Box]) -> dict[int, int]:
    """Pairs boxes of one class by their places in the lists, the best overlaps first."""
    overlaps = [
        (_overlap(one.place, other.place), a, b)
        for a, one in enumerate(first)
        for b, other in enumerate(second)
        if one.kind == other.kind
    ]
    pairs: dict[int, int] = {}
    for overlap, a, b in sorted(overlaps, reverse=True):
        if overlap >= _LEAST_OVERLAP and a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _overlap(first: Array, second: Array) -> float:
    """Intersection over union."""
    if (first == second).all():
        return 1
    low = np.maximum(first[:2] - first[2:] / 2, second[:2] - second[2:] / 2)
    high = np.minimum(first[:2] + first[2:] / 2, second[:2] + second[2:] / 2)
    shared = float(np.maximum(high - low, 0).prod())
    return shared / max(float(first[2:].prod() + second[2:].prod()) - shared, 1e-30)
