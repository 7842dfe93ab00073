"""``make demo``: quantizes all-MiniLM-L6-v2 and compares its sentence embeddings with the float model's."""

from __future__ import annotations

import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from models import SOURCES, fetch, model_files
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

BUILD = Path(__file__).resolve().parents[1] / "build"
SENTENCES = (
    "The train to the coast leaves at seven in the morning.",
    "How do I reset the password of my account?",
    "Simmer the onions in butter until they turn golden.",
    "The central bank left interest rates unchanged.",
    "A small dog is chasing a ball across the park.",
    "Smaller models download faster and use less memory.",
)


def embed(model: Path, tokenizer: CompiledTokenizer) -> NDArray[np.float32]:
    """One unit vector for each sentence: the mean over its tokens."""
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    means = []
    for sentence in SENTENCES:
        ids = np.array([tokenizer.encode(sentence).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        means.append(session.run(None, feed)[0][0].mean(axis=0))
    vectors = np.stack(means)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def main() -> int:
    [original] = model_files("minilm")
    quantized = BUILD / "demo" / "model_quantized.onnx"
    command = [str(BUILD / "onnxq"), "quantize", str(original), "-o", str(quantized.parent), "--modes", "q8"]
    print(f"\n$ {shlex.join(command)}", flush=True)
    start = time.perf_counter()
    if status := subprocess.run(command, check=False).returncode:
        return status
    seconds = time.perf_counter() - start

    tokenizer = Tokenizer.from_file(str(fetch("minilm") / "tokenizer.json"))
    tokenizer.padding = None
    cosines = (embed(original, tokenizer.compile()) * embed(quantized, tokenizer.compile())).sum(axis=1)

    before, after = original.stat().st_size, quantized.stat().st_size
    print(f"\n{SOURCES['minilm'].repository}")
    print(f"  float32  {before / 1e6:5.1f} MB")
    print(f"  q8       {after / 1e6:5.1f} MB  ({after / before:.0%}), written in {seconds:.2f} s")
    print(f"\nCosine similarity of the two models' embeddings, in onnxruntime {onnxruntime.__version__}")
    for cosine, sentence in zip(cosines, SENTENCES, strict=True):
        print(f"  {cosine:.5f}  {sentence}")
    print(f"  {cosines.mean():.5f}  (mean)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
