"""How far a variant's outputs are from the float model's, and how far they may be."""

from typing import NamedTuple

import numpy as np


class Limits(NamedTuple):
    """Bounds that tell a working model from a broken one. They are no measure of good quantization."""

    lost: float  # KL from the float model, over a uniform guess's: it suits flat random logits as well as real ones
    cosine: float
    snr: float  # dB


LIMITS = {
    "fp32": Limits(0.0001, 0.99999, 60),
    "fp16": Limits(0.01, 0.999, 30),
    "q8": Limits(0.05, 0.95, 15),
    "q4": Limits(0.15, 0.90, 10),
}


def _log_softmax(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _logits(want, got, limits):
    p, q = _log_softmax(want), _log_softmax(got)
    kl = (np.exp(p) * (p - q)).sum(-1).mean()
    lost = kl / (np.exp(p) * (p + np.log(want.shape[-1]))).sum(-1).mean()
    agreed = want.argmax(-1) == got.argmax(-1)
    return f"KL {kl:.2g} ({lost:.2%} lost), top-1 {agreed.sum()}/{agreed.size}", lost <= limits.lost


def _scores(want, got, _):
    best = want.argmax()
    same = got.argmax() == best
    return f"{'same' if same else 'another'} label, score {got[best]:.3f} for {want[best]:.3f}", same


def _audio(want, got, limits):
    # Without its mean: a constant offset is inaudible, and would flatter the ratio.
    snr = 10 * np.log10(want.var() / max(np.mean((got - want) ** 2), 1e-30))
    return f"audio SNR {snr:.0f} dB", snr >= limits.snr


def _embeddings(name, want, got, limits):
    want, got = want.reshape(len(want), -1), got.reshape(len(got), -1)
    rows = want.any(axis=1)  # guidance adds a row of zeros
    want, got = want[rows], got[rows]
    cosine = ((want * got).sum(1) / np.linalg.norm(want, axis=1) / np.linalg.norm(got, axis=1)).min()
    return f"{name} cosine {cosine:.4f}", cosine >= limits.cosine


def compare(reference, arrays, dtype):
    """A description, and whether every array is within the dtype's limits."""
    results = []
    for name, want in reference.items():
        got = arrays[name]
        if got.shape != want.shape:
            results.append((f"{name} has shape {got.shape}, not {want.shape}", False))
        elif not np.isfinite(got).all():
            results.append((f"{name} is not finite", False))
        else:
            pair = (want.astype(np.float64), got.astype(np.float64), LIMITS[dtype])
            measure = {"logits": _logits, "scores": _scores, "audio": _audio}.get(name)
            results.append(measure(*pair) if measure else _embeddings(name, *pair))
    return "; ".join(text for text, _ in results), all(passed for _, passed in results)
