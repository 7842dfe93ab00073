"""The error of a real model's variants: KL divergence from the float model, or 1 - cosine for an embedding."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from models import fetch, model_files
from onnxq._measure.inputs import InputBuilder, load_data
from onnxq._measure.inputs.sample import Decoder
from onnxq._measure.runtime import Array, Session
from onnxq._tune.judge import Judge
from transformers import AutoTokenizer

DATA = Path(__file__).resolve().parent / "data"
DECODERS = ("smollm2", "gpt2", "pythia", "smollm2-360m", "gpt2-medium", "pythia-160m")
_MEDIA = dict.fromkeys(("whisper-tiny", "whisper-base"), "speech") | dict.fromkeys(
    ("vit-base", "dinov2-small", "resnet-50"), "photos"
)
_PROMPTS = dict.fromkeys(("t5-small", "flan-t5-base"), "translate English to German: ")
_WINDOWS, _TOKENS = 8, 256
_PARAGRAPHS = 16


class ProseJudge:
    """For a decoder: the mean over the second halves of 8 stretches of 256 tokens."""

    def __init__(self, key: str, text: Path) -> None:
        tokens = AutoTokenizer.from_pretrained(fetch(key))(text.read_text(encoding="utf-8"), verbose=False).input_ids
        self._windows = np.array(tokens[: _WINDOWS * _TOKENS]).reshape(_WINDOWS, 1, _TOKENS)
        (self._file,) = model_files(key)
        run = _runner(self._file)
        self._expected = [_second_half(run(window)) for window in self._windows]

    def error(self, variants: Mapping[Path, Path]) -> float:
        return self.error_of(_runner(variants[self._file]))

    def error_of(self, run: Callable[[Array], Array]) -> float:
        """``run`` gives the logits for tokens."""
        divergences = [
            (expected.exp() * (expected - _second_half(run(window)))).sum(-1).mean()
            for window, expected in zip(self._windows, self._expected, strict=True)
        ]
        return float(np.mean(divergences))


def judge_for(key: str, text: Path, scratch: Path) -> ProseJudge | Judge:
    """``text`` is for the models that read any."""
    if key in DECODERS:
        return ProseJudge(key, text)
    data = DATA / _MEDIA[key] if key in _MEDIA else scratch / "prompts.txt"
    if key not in _MEDIA:
        lines = text.read_text(encoding="utf-8").splitlines()
        data.write_text("".join(f"{_PROMPTS.get(key, '')}{line}\n" for line in lines), encoding="utf-8")
    builder = InputBuilder(load_data(data, _PARAGRAPHS))
    return Judge({file: builder.build(Session(file)) for file in model_files(key)}, threads=0)


def _runner(file: Path) -> Callable[[Array], Array]:
    session = Session(file)
    return lambda tokens: session(Decoder(session).feed({}, tokens, 0, {}))["logits"]


def _second_half(logits: Array) -> torch.Tensor:
    return torch.from_numpy(logits[0, _TOKENS // 2 :]).log_softmax(-1)
