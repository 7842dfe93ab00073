"""What every task has in common."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from ..._measure.inputs import Inputs, Sample
from ..._measure.inputs.assets import Assets
from ..._measure.inputs.sample import Run
from ..._measure.runtime import Tensors
from .. import intervals
from ..intervals import Tally
from ..report import Accuracy, Example, TaskResult

Answer = TypeVar("Answer")

_EXAMPLES = 6
_SHOWN_CHARACTERS = 240


class Case(NamedTuple):
    """How much of one answer changed, and how to show it."""

    tally: Tally
    example: Example | None


class Task(ABC, Generic[Answer]):
    """Turns a model's outputs into the answers that its user sees, and compares those."""

    name: str
    measure: str  # completes "3 of 40 ..."
    limits: tuple[float, float] = (0.05, 0.15)
    accuracy = "accuracy"
    accuracy_counts_errors = False  # as an error rate does

    def __init__(self, inputs: Inputs, *outputs: str) -> None:
        """``outputs`` matter to the user only through the answers."""
        self.inputs, self.assets, self.outputs = inputs, inputs.assets, outputs
        self.notes: dict[str, str] = {}  # by their subject

    @abstractmethod
    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> Answer:
        """What is kept of a sample's ``outputs``. ``run`` is the model, for a task that has it write."""

    @abstractmethod
    def cases(self, expected: list[Answer], actual: list[Answer]) -> Iterator[Case]: ...

    def mistakes(self, answers: list[Answer]) -> Iterator[Tally]:
        """Against the data's labels, for the samples that have one."""
        return iter(())

    def result(self, expected: list[Answer], actual: list[Answer]) -> TaskResult:
        cases = list(self.cases(expected, actual))
        tallies = [case.tally for case in cases]
        # Then the answers that have something in them.
        cases.sort(key=lambda case: (-case.tally.wrong / (case.tally.total or 1), not case.tally.total))
        return TaskResult(
            self.name,
            self.measure,
            intervals.share(tallies),
            int(sum(tally.wrong for tally in tallies)),
            int(sum(tally.total for tally in tallies)),
            len(expected),
            list(self.limits),
            list(self.outputs),
            self._accuracy(list(self.mistakes(expected)), list(self.mistakes(actual))),
            [case.example for case in cases if case.example][:_EXAMPLES],
        )

    def label(self, index: int) -> Any:
        record = self.inputs.samples[index].origin.record
        return None if record is None or record.label in ("", None) else record.label

    def source(self, index: int) -> str:
        record = self.inputs.samples[index].origin.record
        return record.where if record else f"sample {index + 1}"

    def shown(self, index: int) -> str:
        """A sample's text, or else where it is."""
        text = self.inputs.samples[index].origin.text
        return self.source(index) if text is None else shortened(str(text))

    def example(self, index: int, expected: str, actual: str, changed: float, reference: str = "") -> Example:
        text = self.inputs.samples[index].origin.text
        shown = "" if text is None else shortened(str(text))
        return Example(self.source(index), shown, expected, actual, bool(changed), reference)

    def _accuracy(self, before: list[Tally], after: list[Tally]) -> Accuracy | None:
        if not any(tally.total for tally in before):
            return None
        shares = [intervals.share(tallies) for tallies in (before, after)]
        reference, variant = shares if self.accuracy_counts_errors else map(intervals.complement, shares)
        return Accuracy(self.accuracy, reference, variant, intervals.increase(before, after), len(before))


class ClassNames:
    """The ``id2label`` of a model's config."""

    def __init__(self, assets: Assets) -> None:
        listed = assets.config.get("id2label")
        pairs = listed.items() if isinstance(listed, dict) else ()
        self._names = {int(number): str(name) for number, name in pairs if number.isdecimal()}
        # ImageNet's classes have several names, with commas between.
        self._numbers = {_plain(part): number for number, name in self._names.items() for part in name.split(",")}
        self._numbers |= {_plain(name): number for number, name in self._names.items()}

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, number: int) -> str:
        return self._names.get(number, f"class {number}").split(",")[0]

    def named(self, name: str) -> int | None:
        return self._numbers.get(_plain(name))

    def number(self, label: Any, classes: int) -> int | None:
        """The class that a label means, by its name or its number."""
        text = str(int(label) if isinstance(label, bool) else label).strip()
        if (number := self.named(text)) is not None:
            return number
        digits = re.fullmatch(r"(\d{1,9})(\.0*)?", text, re.ASCII)
        return int(digits[1]) if digits and int(digits[1]) < classes else None

    def unknown(self, label: Any, source: str) -> str:
        """The note about a label that is none of the model's."""
        known = ", ".join(self[number] for number in sorted(self._names)[:5]) or "numbers from 0"
        return (
            f"The label {shortened(repr(label))} ({source}) is none of the model's ({known}"
            f"{', ...' * (len(self) > 5)}). Accuracy leaves out such samples."
        )


def unmatched(expected: Iterable[Hashable], actual: Iterable[Hashable]) -> Tally:
    """Its share is 1 - F1: a thing that was lost or added counts half, so one that was replaced counts once."""
    first, second = Counter(expected), Counter(actual)
    total = (first.total() + second.total()) / 2
    return Tally(total - (first & second).total(), total)


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
