"""Inputs for when the user gives none. The text is natural; the pictures and sounds only have natural statistics."""

from __future__ import annotations

from functools import cache

import numpy as np

from ..runtime import Array
from .records import Clip

TEXTS = [
    "The ferry left the harbour shortly after dawn, and by the time the passengers had finished breakfast the "
    "islands were already in sight. Most of them had never been so far north before.",
    "To make the soup, soften two onions in a little oil, add the lentils and a litre of water, and let it simmer "
    "for about 25 minutes. Season with salt, pepper and lemon juice just before serving.",
    "Interest rates rose for the third time this year on Thursday, as the central bank warned that prices were still "
    "climbing faster than wages. Shares in building firms fell by more than 4% after the announcement.",
    '"Why does the program crash when the list is empty?" she asked. He looked at the screen for a while and '
    "pointed to the line that divides the total by the number of items.",
]

# "The boat left the harbor at dawn." and "Please bring me a cup of tea."
PHONEMES = ["ðə bˈoʊt lˈɛft ðə hˈɑːɹbɚɹ æt dˈɔːn.", "plˈiːz bɹˈɪŋ mˌiː ɐ kˈʌp ʌv tˈiː."]  # noqa: RUF001


@cache
def images(count: int = 4, size: int = 256) -> list[Array]:
    """Overlapping shaded discs of many sizes, which have the edges and the spectrum of photographs."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:size, :size] / size
    pictures = []
    for _ in range(count):
        picture = np.zeros((size, size, 3)) + rng.uniform(0.2, 0.8, 3)
        for radius in np.geomspace(0.5, 0.01, 80):
            inside = np.hypot(rows - rng.random(), columns - rng.random()) < radius
            shade = rng.uniform(0.1, 0.9) + rng.normal(0, 0.3) * (rows[inside, None] - 0.5)
            picture[inside] = shade + rng.normal(0, 0.12, 3)
        pictures.append((np.clip(picture + rng.normal(0, 0.015, picture.shape), 0, 1) * 255).astype(np.uint8))
    return pictures


@cache
def clips(count: int = 2, seconds: int = 3, rate: int = 16000) -> list[Clip]:
    """A voice-like buzz with gliding pitch and formants, cut into syllables."""
    rng = np.random.default_rng(0)
    time = np.arange(seconds * rate) / rate

    def glide(low: float, high: float) -> Array:
        return np.asarray(np.interp(time, np.linspace(0, seconds, 5 * seconds), rng.uniform(low, high, 5 * seconds)))

    sounds = []
    for _ in range(count):
        pitch, formants = glide(100, 180), [glide(300, 800), glide(900, 2200), glide(2400, 3000)]
        phase = 2 * np.pi * np.cumsum(pitch) / rate
        wave = np.zeros_like(time)
        for harmonic in range(1, 30):
            gain = sum(1 / (1 + ((harmonic * pitch - formant) / 100) ** 2) for formant in formants)
            wave += gain * np.sin(harmonic * phase) / harmonic
        wave *= np.maximum(glide(-0.4, 1), 0)
        sounds.append(
            Clip((0.5 * wave / np.abs(wave).max() + rng.normal(0, 0.002, len(wave))).astype(np.float32), rate)
        )
    return sounds
