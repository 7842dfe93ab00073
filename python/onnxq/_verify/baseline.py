"""A float model's answers, and how far another model's are from them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._measure import Metrics, metrics
from .._measure.inputs import Inputs, Sample
from .._measure.runtime import Session
from ..errors import Error
from .dependence import Spread, Variation, responding
from .report import TaskResult
from .shelf import Shelf
from .tasks import task_of


class Baseline:
    """Holds one sample's outputs at a time. Making it runs the float model."""

    def __init__(self, session: Session, inputs: Inputs, scratch: Path) -> None:
        self.inputs = inputs
        self.notes: list[str] = []
        self._expected, self._answers, variation = Shelf(scratch), list[Any](), Variation()
        outputs = inputs.samples[0].play(session)
        self.kinds = metrics.output_kinds(outputs, inputs.speech)
        self.task = task_of(inputs, outputs)
        own = metrics.Comparison(self.kinds)
        spread = Spread([name for name, kind in self.kinds.items() if kind in ("embedding", "scores")])
        try:
            for index, sample in enumerate(inputs.samples):
                outputs = sample.play(session) if index else outputs
                if name := next((name for name, value in outputs.items() if np.isnan(value).any()), None):
                    raise Error(
                        f'{session.path}: the float model gives NaN in output "{name}" on {inputs.description}',
                        "give inputs that suit it with --data",
                    )
                own.add(sample, outputs, outputs)
                for collector in (variation.add, spread.add, self._expected.append):
                    collector(outputs)
                with self._trying_task(session.path):
                    if self.task:
                        self._answers.append(self.task.answer(index, sample, outputs, session))
            self.own_metrics = metrics.worst(own.result())
        except metrics.MismatchError as error:
            raise Error(f"{session.path}: {error.message}", "verify compares tensors of numbers") from error
        with self._trying_task(session.path):
            if self.task:
                self.task.result(self._answers, self._answers)
                self.notes += self.task.notes.values()
        self._varying, self._spread_db = variation.varying, spread.decibels()
        self.responds = bool(self._varying or responding(inputs.samples[-1], outputs, session))

    @contextlib.contextmanager
    def _trying_task(self, path: Path) -> Iterator[None]:
        """A model may only look as if it did a task. Its distances still hold."""
        try:
            yield
        except (Error, ValueError, IndexError, KeyError, TypeError) as error:
            assert self.task
            reason = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            self.notes.append(f"{path.name} is judged by distances alone, as its {self.task.name} failed: {reason}")
            self.task = None

    def compare(
        self, samples: Sequence[Sample], run: Session, keep: Shelf | None = None
    ) -> tuple[dict[str, Metrics], TaskResult | None]:
        """Runs ``samples``, which stand for the float model's. Raises ``Error`` if the outputs are of no use."""
        comparison, variation, answers = metrics.Comparison(self.kinds), Variation(), []
        for index, (sample, expected) in enumerate(zip(samples, self._expected, strict=True)):
            actual = sample.play(run)
            comparison.add(sample, expected, actual)
            variation.add(actual)
            if keep:
                keep.append(actual)
            if self.task:
                answers.append(self.task.answer(index, sample, actual, run))
        # A few labels may well be equal by chance, and so may coarse numbers on similar samples.
        stuck = {name for name in self._varying - variation.varying if self.kinds[name] != "labels"}
        if stuck and (stuck := stuck - responding(samples[-1], actual, run)):
            raise metrics.MismatchError(
                f'output "{min(stuck)}" is the same for every sample, unlike the float model\'s'
            )
        measured = comparison.result()
        for name, decibels in self._spread_db.items():
            measured[name]["contrast_db"] = measured[name]["snr_db"] + decibels
        return measured, self.task.result(self._answers, answers) if self.task else None
