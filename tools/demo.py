"""``make demo``: converts SmolLM2-135M from its checkpoint, and has the float model and the small ones answer."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

BUILD = Path(__file__).resolve().parents[1] / "build"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
PROMPT = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n"
MOST_TOKENS = 24


def answer(model: Path, prompt: list[int], end: int) -> tuple[list[int], float]:
    """The likeliest token at each step, and the seconds that the quickest step took."""
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    pasts = [value for value in session.get_inputs() if value.name.startswith("past_key_values")]
    cache = [np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32) for value in pasts]
    tokens, seen, times = list(prompt), 0, []
    while len(tokens) < len(prompt) + MOST_TOKENS and tokens[-1] != end:
        feed = {
            "input_ids": np.array([tokens[seen:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(seen, len(tokens))[None],
        }
        start = time.perf_counter()
        logits, *cache = session.run(None, feed | {value.name: past for value, past in zip(pasts, cache, strict=True)})
        times.append(time.perf_counter() - start)
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :], min(times)


def main() -> int:
    checkpoint, output = BUILD / "demo" / "checkpoint", BUILD / "demo" / "smollm2"
    snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"], local_dir=checkpoint)
    shutil.rmtree(output, ignore_errors=True)
    command = [str(BUILD / "onnxq"), "convert", str(checkpoint), "-o", str(output), "--modes", "q8", "q4"]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.run(command, check=False).returncode:
        return status

    tokenizer = Tokenizer.from_file(str(output / "tokenizer.json")).compile()
    prompt, (end,) = tokenizer.encode(PROMPT).ids, tokenizer.encode("<|im_end|>").ids
    print(f'\n"{QUESTION}", in onnxruntime {onnxruntime.__version__}')
    for dtype, suffix in {"fp32": "", "q8": "_quantized", "q4": "_q4"}.items():
        model = output / "onnx" / f"model{suffix}.onnx"
        tokens, seconds = answer(model, prompt, end)
        print(
            f"  {dtype:5}{model.stat().st_size / 1e6:4.0f} MB {seconds * 1000:5.1f} ms a token"
            f"  {tokenizer.decode(tokens)!r}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
