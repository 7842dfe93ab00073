"""Whether outputs follow the inputs. If they do not, a variant matches the float model whatever its weights are."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._measure.inputs import Sample
from .._measure.inputs.sample import Run
from .._measure.runtime import Array, RunError, Tensors


class Variation:
    """Which outputs differ from one sample to the next."""

    def __init__(self) -> None:
        self.varying: set[str] = set()
        self._previous: Tensors = {}

    def add(self, outputs: Tensors) -> None:
        for name in self._previous.keys() & outputs.keys() - self.varying:
            if _differ(self._previous[name], outputs[name]):
                self.varying.add(name)
        self._previous = {name: value for name, value in outputs.items() if name not in self.varying}


class Spread:
    """How much of an output's power is in what tells the samples apart, and not in what they share."""

    def __init__(self, names: list[str]) -> None:
        self._previous: Tensors = {}
        self._sums = {name: np.zeros(2) for name in names}

    def add(self, outputs: Tensors) -> None:
        for name, before in self._previous.items():
            if before.shape == (now := outputs[name]).shape and np.isfinite(now).all() and np.isfinite(before).all():
                difference = np.subtract(now, before, dtype=np.float64)
                self._sums[name] += np.square(difference).sum() / 2, np.square(now, dtype=np.float64).sum()
        self._previous = {name: outputs[name] for name in self._sums}

    def decibels(self) -> dict[str, float]:
        """Added to an SNR, it gives the ratio of the differences between samples to the error."""
        return {name: 10 * math.log10(own / whole) for name, (own, whole) in self._sums.items() if own and whole}


def responding(sample: Sample, outputs: Tensors, run: Run) -> set[str]:
    """Those of the sample's ``outputs`` that other values change; all, if no other values can be tried."""
    rng = np.random.default_rng(0)

    def disturbed(value: Array) -> Array:
        if value.dtype.kind == "f":
            return np.asarray(value * 0.5 + rng.random(value.shape), value.dtype)
        return np.asarray(np.roll(value, 1))  # these stay valid as indices

    other = replace(sample, feed={name: disturbed(value) for name, value in sample.feed.items()})
    changes = [(value, other.feed[name]) for name, value in sample.feed.items()]
    if sample.tokens is not None:
        changes.append((sample.tokens, disturbed(sample.tokens)))
        other = replace(other, tokens=changes[-1][1])
    if not any(_differ(*change) for change in changes):
        return set(outputs)
    try:
        return {name for name, value in other.play(run).items() if _differ(value, outputs[name])}
    except RunError:
        return set(outputs)


def _differ(first: Array, second: Array) -> bool:
    """Another length alone is no difference, nor is the last bit of a float."""
    first, second = first.ravel()[: second.size], second.ravel()[: first.size]
    return not (np.allclose(first, second, 1e-6, 0) if first.dtype.kind == "f" else np.array_equal(first, second))
