"""The error that suits each kind of output. Every value is finite, so that a report is valid JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import Error
from . import Metrics
from .inputs import Sample
from .runtime import Array, Tensors
from .sound import spectral_distance

_AUDIO_OUTPUTS = {"waveform", "audio", "audio_values", "wav"}
_HIGHER_IS_BETTER = {"top1", "cosine", "snr_db", "agreement"}
_BEST_SNR_DB = 150.0  # beyond float32's precision
_MASKED_LOGIT = -1e30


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


def compare(
    kinds: dict[str, str], samples: Sequence[Sample], expected: Sequence[Tensors], actual: Sequence[Tensors]
) -> dict[str, Metrics]:
    """Measures each output over all samples."""
    measured = {}
    for name, kind in kinds.items():
        pairs = [_pair(name, kind, want, got) for want, got in zip(expected, actual, strict=True)]
        if not any(want.size for want, _ in pairs):
            continue
        if kind == "logits":
            measured[name] = _logits(pairs, samples)
        elif kind == "audio":
            measured[name] = _audio(pairs)
        elif kind == "labels":
            measured[name] = {"agreement": _mean(want == got for want, got in pairs)}
        elif kind == "scores":
            measured[name] = {"snr_db": _snr_db(pairs)}
        else:
            # A cosine cannot see a wrong scale, hence the SNR beside it.
            measured[name] = {"cosine": _mean(_cosines(*pair) for pair in pairs), "snr_db": _snr_db(pairs)}
    if not measured:
        raise MismatchError("it has no numeric output to compare")
    return measured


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
            total += _mean([_divergence(_log_softmax(want), _log_softmax(got))])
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


def _mean(parts: Iterable[Array]) -> float:
    return float(np.concatenate([np.ravel(part) for part in parts]).mean())


def _log_softmax(logits: Array) -> Array:
    values = (np.moveaxis(logits, 1, -1) if logits.ndim == 4 else logits).astype(np.float64)  # maps: classes first
    values -= values.max(axis=-1, keepdims=True)
    values -= np.log(np.exp(values).sum(axis=-1, keepdims=True))
    return values


def _divergence(want: Array, got: Array) -> Array:
    return np.asarray(np.maximum((np.exp(want) * (want - got)).sum(axis=-1), 0))


def _logits(pairs: list[tuple[Array, Array]], samples: Sequence[Sample]) -> Metrics:
    divergences, cached, agreements, surprises = [], [], [], []
    for pair, sample in zip(pairs, samples, strict=True):
        want, got = map(_log_softmax, pair)
        divergences.append(_divergence(want, got))
        agreements.append(want.argmax(axis=-1) == got.argmax(axis=-1))
        if sample.cached_steps and got.ndim == 3:
            cached.append(divergences[-1][:, -sample.cached_steps :])
        if sample.tokens is not None and got.ndim == 3 and got.shape[1] > 1:
            targets = sample.tokens[:, 1:][:, 1 - got.shape[1] :]
            if targets.shape == (got.shape[0], got.shape[1] - 1) and targets.max() < got.shape[2]:
                surprises.append(-np.take_along_axis(got[:, :-1], targets[..., None], axis=-1))
    metrics = {"kl": _mean(divergences), "top1": _mean(agreements)}
    if cached:
        metrics["kl_cached"] = _mean(cached)
    if surprises:
        metrics["perplexity"] = math.exp(min(_mean(surprises), 100))
    return metrics


def _cosines(expected: Array, actual: Array) -> Array:
    """One for each vector along the last axis, or for each feature map."""
    shape = (len(expected), -1) if expected.ndim > 3 else expected.shape
    want, got = (value.astype(np.float64).reshape(shape) for value in (expected, actual))
    lengths = np.linalg.norm(want, axis=-1) * np.linalg.norm(got, axis=-1)
    cosines = np.clip((want * got).sum(axis=-1) / np.maximum(lengths, 1e-300), -1, 1)
    return np.where((want == got).all(axis=-1), 1.0, cosines)


def _snr_db(pairs: list[tuple[Array, Array]]) -> float:
    want, got = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    return min(-20 * math.log10(max(relative_error(want, got), 1e-30)), _BEST_SNR_DB)


def _audio(pairs: list[tuple[Array, Array]]) -> Metrics:
    metrics = {
        "spectral_db": float(np.mean([spectral_distance(want, got) for want, got in pairs if want.size])),
        "duration_change": max(abs(got.size / want.size - 1) for want, got in pairs if want.size),
    }
    if all(want.shape == got.shape for want, got in pairs):
        metrics["snr_db"] = _snr_db(pairs)
    return metrics
