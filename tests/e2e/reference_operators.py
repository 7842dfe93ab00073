"""The operators of com.microsoft that onnxq writes, for onnx.reference. They compute in the type of their input."""

import math

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class Operator(OpRun):
    op_domain = "com.microsoft"


class MatMulNBits(Operator):
    """Of 4 bits, with zero points."""

    def _run(self, x, codes, scales, zeros, K, N, block_size, **_):
        def unpacked(packed):
            return np.stack([packed & 15, packed >> 4], -1).reshape(N, -1).astype(x.dtype)

        levels = unpacked(codes).reshape(N, -1, block_size)
        weight = (levels - unpacked(zeros)[:, : levels.shape[1], None]) * scales.reshape(N, -1, 1)
        return (x @ weight.reshape(N, -1)[:, :K].T,)


class SkipSimplifiedLayerNormalization(Operator):
    """Runtimes take the statistics in float32."""

    def _run(self, x, skip, gain, epsilon=None, **_):
        wide = (x + skip).astype(np.float32)
        normalised = (wide / np.sqrt(np.square(wide).mean(-1, keepdims=True) + epsilon)).astype(x.dtype)
        return (normalised * gain, np.zeros(0), np.zeros(0), x + skip)[: len(self.output)]


class Gelu(Operator):
    def _run(self, x, **_):
        return (x * (0.5 + 0.5 * np.vectorize(math.erf)(x / 2**0.5)).astype(x.dtype),)


class FastGelu(Operator):
    def _run(self, x):
        return (x * (0.5 + 0.5 * np.tanh(x * (0.0356774 * x * x + 0.7978846))),)


class QuickGelu(Operator):
    def _run(self, x, alpha=None, **_):
        return (x / (1 + np.exp(-float(alpha) * x)),)


class RotaryEmbedding(Operator):
    def _run(self, x, positions, cos, sin, num_heads=None, rotary_embedding_dim=None, **_):
        heads = x.reshape(*x.shape[:2], num_heads, -1)
        low, high, still = np.split(heads, [rotary_embedding_dim // 2, rotary_embedding_dim], -1)
        cos, sin = cos[positions][:, :, None], sin[positions][:, :, None]
        return (np.concatenate([low * cos - high * sin, high * cos + low * sin, still], -1).reshape(x.shape),)


class MultiHeadAttention(Operator):
    def _run(self, *inputs, num_heads=None, scale=None, **_):
        def split(x):
            return x if x.ndim == 4 else x.reshape(*x.shape[:2], num_heads, -1).swapaxes(1, 2)

        query, keys, values = map(split, inputs[:3])
        if len(inputs) == 8:
            keys, values = np.concatenate([inputs[6], keys], 2), np.concatenate([inputs[7], values], 2)
        scores = query @ keys.swapaxes(2, 3) * float(scale or query.shape[-1] ** -0.5)
        if len(inputs) > 5 and inputs[5] is not None:
            scores = scores + inputs[5]
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (weights / weights.sum(-1, keepdims=True) @ values).swapaxes(1, 2)
        return (mixed.reshape(*mixed.shape[:2], -1), keys, values)[: len(self.output)]


def in_true_half(model, feeds):
    """The CPU provider computes most float16 operators in float32, and so hides overflow. This does not."""
    evaluator = ReferenceEvaluator(model, new_ops=Operator.__subclasses__())
    with np.errstate(all="ignore"):
        return [dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True)) for feed in feeds]
