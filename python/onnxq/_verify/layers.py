"""Finds the layers that cause a variant's error, in two experiments.

First the variant runs with the output of every layer replaced by the float model's. Each layer then starts from
exact values, and what it gets wrong is its own: nothing is inherited from earlier layers, and a scale that was
moved from a norm into the next weight cancels before it is measured.

A large error may be harmless and a small one ruinous. So, second, the float model runs once for each layer with
only that layer's error added, and the change at the model's output is the layer's effect.
"""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._files import scratch_folder
from .._measure import metrics
from .._measure.apart.sessions import ApartSession
from .._measure.layers import Tap, WeightReader, multiply_adds, weight_readers, write_tapped
from .._measure.runtime import Array, RunError, Session, Tensors
from .report import Layer

# What the second experiment may spend on one variant and branch: a few seconds. It is counted in multiply-adds
# rather than time so that the result is the same on every machine.
_WORK_BUDGET = 2e11
_FEWEST_RUNS, _MOST_RUNS = 4, 256
_EXACT = 1e-6  # a relative error below this is rounding in the runtime, not quantization
_RUINED = 1e3  # stands for an error or effect that is NaN, infinite or stops the model


@dataclass
class _Pass:
    """One run of the float model, with the results of the layers that no earlier pass reached."""

    feed: Tensors
    outputs: Tensors
    values: dict[WeightReader, Array]
    new: list[WeightReader]


@dataclass
class _Finding:
    layer: WeightReader
    error: float
    effect: float | None = None
    result: Array | None = None  # the variant's, while its effect is still to be measured


class LayerProbe:
    """Keeps the float model with taps under ``scratch``, and loads one model at a time.

    ``feeds`` are tried until all layers have run.
    """

    def __init__(self, model: ApartSession, kinds: dict[str, str], feeds: Iterable[Tensors], scratch: Path) -> None:
        self._kinds = kinds
        self._passes: list[_Pass] = []
        self._taps: dict[WeightReader, Tap] = {}
        if not (layers := weight_readers(model.path)):
            return
        file = Path(tempfile.mkdtemp(dir=scratch), "tapped.onnx")
        self._taps = write_tapped(model.path, file, layers, replace=False)
        self._session = model.tapped(file, self._taps.values())
        self._unchanged = {tap.input: np.zeros((), np.float32) for tap in self._taps.values()}
        unseen = dict.fromkeys(self._taps)
        with closing(self._session):
            for feed in feeds:
                outputs = self._session(feed | self._unchanged, [*kinds, *(tap.output for tap in self._taps.values())])
                values = {layer: outputs[tap.output] for layer, tap in self._taps.items()}
                if new := [layer for layer in unseen if values[layer].size]:
                    self._passes.append(_Pass(feed, {name: outputs[name] for name in kinds}, values, new))
                    unseen = {layer: None for layer in unseen if not values[layer].size}
                if not unseen:
                    break

    def whole_effects(self, variant: Session) -> list[float]:
        """The effect of all of a variant's layers together, for each pass; ``explain`` needs it."""
        return [self._effect(one, variant, one.feed) for one in self._passes]

    def explain(self, variant: ApartSession, whole_effects: list[float]) -> list[Layer]:
        """Measures the layers that the variant shares with the float model."""
        if not self._taps:
            return []
        with scratch_folder() as folder:
            taps = write_tapped(variant.path, folder / "tapped.onnx", list(self._taps), replace=True)
            if not taps:
                return []
            with closing(variant.tapped(folder / "tapped.onnx", taps.values())) as session:
                by_pass = [_own_errors(one, session, taps) for one in self._passes]
        total = 0.0
        with closing(self._session):
            for one, found, whole in zip(self._passes, by_pass, whole_effects, strict=True):
                for finding in found:
                    if finding.result is not None:
                        change = {self._taps[finding.layer].input: finding.result - one.values[finding.layer]}
                        finding.effect = self._effect(one, self._session, one.feed | self._unchanged | change)
                measured = sum(finding.effect or 0 for finding in found)
                complete = all(finding.effect is not None or finding.error < _EXACT for finding in found)
                total += measured if complete else max(measured, whole)
        return _merged([finding for found in by_pass for finding in found], total)

    def _effect(self, one: _Pass, session: Session, feed: Tensors) -> float:
        try:
            return metrics.loss(self._kinds, one.outputs, session(feed, list(self._kinds)))
        except (RunError, metrics.MismatchError):
            return _RUINED


def _own_errors(one: _Pass, variant: Session, taps: dict[WeightReader, Tap]) -> list[_Finding]:
    given = {tap.input: one.values[layer] for layer, tap in taps.items()}
    own = variant(one.feed | given, [tap.output for tap in taps.values()])
    results = {layer: own[taps[layer].output] for layer in one.new if layer in taps}
    found = [_Finding(layer, _own_error(one.values[layer], value)) for layer, value in results.items()]
    for finding in _worth_measuring(found, one):
        if finding.error >= _RUINED:
            finding.effect = _RUINED
        else:
            finding.result = results[finding.layer]
    return found


def _own_error(expected: Array, actual: Array) -> float:
    if expected.shape != actual.shape or not np.isfinite(actual).all():
        return _RUINED
    return min(metrics.relative_error(expected, actual), _RUINED)


def _worth_measuring(findings: list[_Finding], one: _Pass) -> list[_Finding]:
    """As many layers as the budget allows: the last, whose error nothing dampens, then by their own error."""
    work = 1 + sum(multiply_adds(layer, value.shape) for layer, value in one.values.items())
    runs = min(max(int(_WORK_BUDGET / work), _FEWEST_RUNS), _MOST_RUNS)
    inexact = [finding for finding in findings if finding.error >= _EXACT]
    return (inexact[-1:] + sorted(inexact[:-1], key=lambda finding: -finding.error))[:runs]


def _merged(findings: list[_Finding], total: float) -> list[Layer]:
    """Joins the copies of a layer in the branches of a merged decoder."""
    copies = defaultdict(list)
    for finding in findings:
        copies[finding.layer.name, finding.layer.op].append(finding)
    layers = []
    for group in copies.values():
        first, *others = sorted(group, key=lambda finding: -finding.error)
        alone = all(other.error < first.error / 4 for other in others)
        effects = [finding.effect for finding in group if finding.effect is not None]
        share = sum(effects) / total if effects and total > 0 else 0.0 if first.error < _EXACT else None
        branch = "/".join(first.layer.scope) if alone else ""
        layers.append(Layer(first.layer.name, first.layer.op, first.layer.weight, branch, first.error, share))
    return layers
