"""What each scheme of each weight would cost at the model's output.

A layer's own error is measured for every scheme: the variant runs with each layer's result replaced by the float
model's, so one run serves all layers. Its effect is measured for one scheme only, by running the float model with just
that error added. The effects of the other schemes follow in proportion to their squared errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._measure import metrics
from .._measure.inputs import Inputs, Sample
from .._measure.layers import WeightReader, load_tapped, multiply_adds, weight_readers
from .._measure.runtime import Array, RunError, Session, Tensors

Loss = Callable[[Tensors], float]
Residuals = list[dict[WeightReader, Array]]  # for each probe

# Multiply-adds for all the runs with an error added: a minute or two. Counting them, and not seconds, gives the same
# plan on every machine.
_WORK_BUDGET = 6e12
_FEWEST_PROBES, _PROBED_TOKENS = 2, 48
_RUINED = 1e3  # stands for an effect that is not finite, or that stops the model


@dataclass
class _Probe:
    feed: Tensors
    values: dict[WeightReader, Array]  # empty for a layer whose branch did not run
    loss: Loss


class LayerErrors:
    """Of one model. ``decoder`` is the float model that reads its output, with the inputs that match ``inputs``."""

    def __init__(self, float_copy: Path, inputs: Inputs, decoder: tuple[Path, Inputs] | None, threads: int) -> None:
        self._threads = threads
        self._session, self._taps = load_tapped(float_copy, weight_readers(float_copy), threads, replace=False)
        shown = {tap.output for tap in self._taps.values()}
        self._outputs = [name for name in self._session.outputs if name not in shown]
        self._unchanged = {tap.input: np.zeros((), np.float32) for tap in self._taps.values()}
        self._decoder = Session(decoder[0], threads) if decoder else None
        self._probes: list[_Probe] = []
        work = 0.0
        for index, sample in enumerate(inputs.samples):
            following = replace(decoder[1], samples=[_probed(decoder[1].samples[index])]) if decoder else None
            feed, outputs = next(_probed(sample).steps(lambda feed: self._session(feed | self._unchanged)))
            values = {layer: outputs[tap.output] for layer, tap in self._taps.items()}
            own = {name: outputs[name] for name in self._outputs if name in outputs}
            self._probes.append(_Probe(feed, values, self._loss(own, inputs.speech, following)))
            work += _work(values) * sum(value.size > 0 for value in values.values())
            if len(self._probes) >= _FEWEST_PROBES and work * (index + 2) / (index + 1) > _WORK_BUDGET:
                break
        self.layers = [layer for layer in self._taps if any(probe.values[layer].size for probe in self._probes)]

    def residuals(self, variant: Path) -> Residuals:
        """What each layer of the variant gets wrong when it starts from exact values."""
        session, taps = load_tapped(variant, self.layers, self._threads, replace=True, frugal=True)
        found = []
        for probe in self._probes:
            given = {tap.input: probe.values[layer] for layer, tap in taps.items()}
            own = session(probe.feed | given, [tap.output for tap in taps.values()]) if taps else {}
            found.append({layer: own[tap.output] - probe.values[layer] for layer, tap in taps.items()})
        return found

    def effect(self, layer: WeightReader, residuals: Residuals) -> float:
        total = 0.0
        for probe, own in zip(self._probes, residuals, strict=True):
            if layer in own and own[layer].any():
                feed = probe.feed | self._unchanged | {self._taps[layer].input: own[layer]}
                try:
                    loss = probe.loss(self._session(feed, self._outputs))
                except (RunError, metrics.MismatchError):
                    loss = _RUINED
                total += loss if math.isfinite(loss) else _RUINED
        return total / len(self._probes)

    def _loss(self, expected: Tensors, speech: bool, following: Inputs | None) -> Loss:
        def final(outputs: Tensors) -> Tensors:
            return following.after([outputs])[0].play(self._decoder) if following and self._decoder else outputs

        wanted = {name: value for name, value in final(expected).items() if not name.startswith("present")}
        kinds = metrics.output_kinds(wanted, speech)
        quick = {
            name: _divergence_from(wanted[name])
            for name, kind in kinds.items()
            if kind == "logits" and wanted[name].ndim < 4 and wanted[name].size and np.isfinite(wanted[name]).all()
        }
        others = {name: kind for name, kind in kinds.items() if name not in quick}

        def loss(outputs: Tensors) -> float:
            actual = final(outputs)
            return sum(divergence(actual[name]) for name, divergence in quick.items()) + metrics.loss(
                others, wanted, actual
            )

        return loss


def squared_error(layer: WeightReader, residuals: Residuals) -> float:
    return sum(float(np.square(own[layer], dtype=np.float64).sum()) for own in residuals if layer in own)


def _probed(sample: Sample) -> Sample:
    """A decoder reads a short text in one run. Its other branch has the same weights."""
    if sample.tokens is None or sample.decoder is None:
        return sample
    return replace(sample, tokens=sample.tokens[:, :_PROBED_TOKENS], cached_steps=int(bool(sample.decoder.starter)))


def _work(values: dict[WeightReader, Array]) -> float:
    return sum(multiply_adds(layer, value.shape) for layer, value in values.items())


def _divergence_from(expected: Array) -> Callable[[Array], float]:
    """KL as log E[exp(d - E[d])] for the change d of the logits, which keeps its digits in float32."""
    shares = np.exp(expected - expected.max(axis=-1, keepdims=True), dtype=np.float32)
    shares /= shares.sum(axis=-1, keepdims=True)

    def mean(values: Array) -> Array:
        return np.asarray(np.einsum("...i,...i->...", shares, values))

    def divergence(actual: Array) -> float:
        change = np.subtract(actual, expected, dtype=np.float32)
        change -= mean(change)[..., None]
        with np.errstate(all="ignore"):
            return max(float(np.log1p(mean(np.expm1(change) - change)).mean()), 0.0)

    return divergence
