"""The little signal processing that audio inputs and outputs need."""

from __future__ import annotations

import numpy as np

from .runtime import Array

_DYNAMIC_RANGE_DB = 60  # quieter bands count as silence, or inaudible noise would dominate a distance


def resample(wave: Array, rate: int, new_rate: int) -> Array:
    if rate == new_rate:
        return wave
    length = max(round(len(wave) * new_rate / rate), 1)
    return (np.fft.irfft(np.fft.rfft(wave)[: length // 2 + 1], length) * length / len(wave)).astype(np.float32)


def mel_power(wave: Array, rate: int, window: int, hop: int, bands: int) -> Array:
    """A ``[frames, bands]`` spectrogram: centred Hann windows and Slaney's area-normalised mel filters."""
    padded = np.pad(wave.astype(np.float64), window // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2

    # The scale is linear up to 1 kHz (15 mels) and logarithmic above.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(rate / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    low, peak, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.fft.rfftfreq(window, 1 / rate)
    filters = np.maximum(0, np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))) * 2 / (high - low)
    return np.asarray(power @ filters.T)


def spectral_distance(reference: Array, other: Array) -> float:
    """The RMS difference of two log-mel spectrograms in dB, averaged along their best alignment in time.

    Speech models predict durations, so a small error moves everything after it, and comparing sample by sample
    or frame by frame would call good speech noise. The bands assume 24 kHz; other rates only shift them.
    """
    first, second = (mel_power(wave.ravel(), 24000, 1024, 256, 64) for wave in (reference, other))
    floor = max(first.max(), 1e-20) * 10 ** (-_DYNAMIC_RANGE_DB / 10)
    first, second = (10 * np.log10(np.maximum(power, floor)) for power in (first, second))

    # Dynamic time warping. A diagonal step counts twice, so every path has the same total weight.
    total = np.concatenate([[0], np.full(len(second), np.inf)])
    for frame in first:
        cost = np.sqrt(np.mean((second - frame) ** 2, axis=1))
        entering = np.minimum(total[1:] + cost, total[:-1] + 2 * cost)
        along = np.cumsum(cost)  # steps within the row, as a running minimum
        total = np.concatenate([[np.inf], along + np.minimum.accumulate(entering - along)])
    return max(float(total[-1]), 0.0) / (len(first) + len(second))
