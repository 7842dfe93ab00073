"""The error that suits each kind of output. Every value is finite, so that a report is valid JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import Error
from . import Metrics
from .inputs import Sample
from .runtime import Array, Tensors
from .sound import spectral_distance

_AUDIO_OUTPUTS = {"waveform", "audio", "audio_values", "wav"}
_HIGHER_IS_BETTER = {"top1", "cosine", "snr_db", "agreement", "contrast_db"}
_BEST_SNR_DB = 150.0  # beyond float32's precision
_MASKED_LOGIT = -1e30
_CHUNK_ELEMENTS = 1 << 18


class MismatchError(Error):
    """A variant's outputs cannot be compared with the float model's."""


def output_kinds(outputs: Tensors, speech: bool) -> dict[str, str]:
    """Classifies outputs as logits, audio, embedding, scores (one number each) or labels."""

    def kind(name: str, value: Array) -> str:
        if value.dtype.kind != "f":
            return "labels"
        if name in _AUDIO_OUTPUTS or (speech and name == next(iter(outputs))):
            return "audio"
        if value.ndim == 0 or (value.ndim < 4 and value.shape[-1] == 1):
            return "scores"
        return "logits" if "logits" in name.lower() else "embedding"

    return {name: kind(name, value) for name, value in outputs.items()}


class Comparison:
    """Measures each output over samples that come one at a time, and keeps none of them."""

    def __init__(self, kinds: dict[str, str]) -> None:
        self._kinds = kinds
        self._sums = {name: _Sums() for name in kinds}

    def add(self, sample: Sample, expected: Tensors, actual: Tensors) -> None:
        for name, kind in self._kinds.items():
            (want, got), sums = _pair(name, kind, expected, actual), self._sums[name]
            if not want.size:
                continue
            if kind == "logits":
                _add_logits(sums, want, got, sample)
            elif kind == "labels":
                sums.average("agreement", want == got)
            else:
                # A cosine cannot see a wrong scale, hence the SNR beside it.
                sums.add_signal(want, got)
            if kind == "embedding":
                sums.average("cosine", _cosines(want, got))
            elif kind == "audio":
                sums.average("spectral_db", np.array(spectral_distance(want, got)))
                sums.duration_changes.append(abs(got.size / want.size - 1))

    def result(self) -> dict[str, Metrics]:
        measured = {name: found for name, sums in self._sums.items() if (found := sums.metrics())}
        if not measured:
            raise MismatchError("it has no numeric output to compare")
        return measured


class _Sums:
    """What is kept of one output."""

    def __init__(self) -> None:
        self._means: dict[str, tuple[float, int]] = {}
        self._signal = self._noise = 0.0
        self._aligned: list[bool] = []
        self.duration_changes: list[float] = []

    def average(self, name: str, values: Array) -> None:
        total, count = self._means.get(name, (0.0, 0))
        self._means[name] = total + float(values.sum()), count + values.size

    def add_signal(self, want: Array, got: Array) -> None:
        self._aligned.append(want.shape == got.shape)
        if self._aligned[-1]:
            self._signal += float(np.square(want, dtype=np.float64).sum())
            self._noise += float(np.square(np.subtract(got, want, dtype=np.float64)).sum())

    def metrics(self) -> Metrics:
        found = {name: total / count for name, (total, count) in self._means.items()}
        if "perplexity" in found:
            found["perplexity"] = math.exp(min(found["perplexity"], 100))
        if self.duration_changes:
            found["duration_change"] = max(self.duration_changes)
        if self._aligned and all(self._aligned):
            found["snr_db"] = min(-10 * math.log10(max(self._noise / max(self._signal, 1e-60), 1e-60)), _BEST_SNR_DB)
        return found


def compare(
    kinds: dict[str, str], samples: Sequence[Sample], expected: Sequence[Tensors], actual: Sequence[Tensors]
) -> dict[str, Metrics]:
    """Measures each output over all samples."""
    comparison = Comparison(kinds)
    for sample, want, got in zip(samples, expected, actual, strict=True):
        comparison.add(sample, want, got)
    return comparison.result()


def worst(outputs: dict[str, Metrics]) -> Metrics:
    """Each measure at the output where it is worst."""
    names = dict.fromkeys(name for metrics in outputs.values() for name in metrics)
    return {
        name: (min if name in _HIGHER_IS_BETTER else max)(m[name] for m in outputs.values() if name in m)
        for name in names
    }


def loss(kinds: dict[str, str], expected: Tensors, actual: Tensors) -> float:
    """One number for one run, quadratic in small errors, so that those of separate layers add up."""
    total = 0.0
    for name, kind in kinds.items():
        want, got = _pair(name, kind, expected, actual)
        if want.size == 0:
            continue
        if kind == "logits":
            total += float(np.concatenate([_divergence(*pair) for pair in _log_probabilities(want, got)]).mean())
        elif kind == "audio":
            total += spectral_distance(want, got) ** 2
        elif kind != "labels":
            total += relative_error(want, got) ** 2 / 2
    return total


def relative_error(expected: Array, actual: Array) -> float:
    difference = np.linalg.norm((actual.astype(np.float64) - expected).ravel())
    return float(difference / max(float(np.linalg.norm(expected.astype(np.float64).ravel())), 1e-30))


def _pair(name: str, kind: str, expected: Tensors, actual: Tensors) -> tuple[Array, Array]:
    if name not in actual:
        raise MismatchError(f'it lacks the output "{name}"')
    want, got = expected[name], actual[name]
    if want.shape != got.shape and (kind != "audio" or not want.size or not got.size):
        raise MismatchError(f'output "{name}" has shape {list(got.shape)}, not {list(want.shape)}')
    if want.shape == got.shape and (masked := np.isinf(want) | (want <= _MASKED_LOGIT)).any():
        # A model may rule classes out with -inf, for which a variant may have a finite stand-in.
        fill = np.float64(_MASKED_LOGIT if kind == "logits" else 0)
        want, got = np.where(masked, fill, want), np.where(masked & np.isinf(got), fill, got)
        got = got if kind == "logits" else np.where(masked, fill, got)
    if not np.isfinite(got).all():
        raise MismatchError(f'output "{name}" has NaN or infinite values')
    return want, got


def classes_last(logits: Array) -> Array:
    """Maps have their classes ahead of the pixels."""
    return np.moveaxis(logits, 1, -1) if logits.ndim == 4 else logits


def log_softmax(logits: Array) -> Array:
    values = logits.astype(np.float64)
    values -= values.max(axis=-1, keepdims=True)
    values -= np.log(np.exp(values).sum(axis=-1, keepdims=True))
    return values


def _log_probabilities(want: Array, got: Array) -> Iterator[tuple[Array, Array]]:
    """A few rows at a time: those of a language model, in float64, can outweigh the model."""
    want, got = (value.reshape(-1, value.shape[-1]) for value in map(classes_last, (want, got)))
    step = max(_CHUNK_ELEMENTS // want.shape[1], 1)
    for start in range(0, len(want), step):
        yield log_softmax(want[start : start + step]), log_softmax(got[start : start + step])


def _divergence(want: Array, got: Array) -> Array:
    return np.asarray(np.maximum((np.exp(want) * (want - got)).sum(axis=-1), 0))


def _add_logits(sums: _Sums, expected: Array, actual: Array, sample: Sample) -> None:
    divergences, peaks = [], []
    for want, got in _log_probabilities(expected, actual):
        divergences.append(_divergence(want, got))
        peaks.append(got.max(axis=-1))
        sums.average("kl", divergences[-1])
        sums.average("top1", want.argmax(axis=-1) == got.argmax(axis=-1))
    if actual.ndim != 3:
        return
    rows, length, classes = actual.shape
    if sample.cached_steps:
        sums.average("kl_cached", np.concatenate(divergences).reshape(rows, length)[:, -sample.cached_steps :])
    if sample.tokens is not None and length > 1:
        targets = sample.tokens[:, 1:][:, 1 - length :]
        if targets.shape == (rows, length - 1) and targets.max() < classes:
            shifts = actual.max(axis=-1) - np.concatenate(peaks).reshape(rows, length)
            chosen = np.take_along_axis(actual[:, :-1], targets[..., None], axis=-1)[..., 0]
            sums.average("perplexity", shifts[:, :-1] - chosen)


def _cosines(expected: Array, actual: Array) -> Array:
    """One for each vector along the last axis, or for each feature map."""
    shape = (len(expected), -1) if expected.ndim > 3 else expected.shape
    want, got = (value.astype(np.float64).reshape(shape) for value in (expected, actual))
    lengths = np.linalg.norm(want, axis=-1) * np.linalg.norm(got, axis=-1)
    cosines = np.clip((want * got).sum(axis=-1) / np.maximum(lengths, 1e-300), -1, 1)
    return np.where((want == got).all(axis=-1), 1.0, cosines)
