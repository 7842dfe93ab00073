"""Optimises a float model with another tool: ``python bench/peers.py TOOL KEY INPUT OUTPUT``."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from models import fetch

TOOLS = ("onnxruntime", "onnxslim")
# The nearest family that onnxruntime's transformer optimizer has. It has none for a convolutional model.
FAMILIES = {
    "gpt2": "gpt2",
    "pythia": "gpt_neox",
    "smollm2": "gpt2",
    "minilm": "bert",
    "whisper-tiny": "bart",
    "t5-small": "t5",
    "siglip": "clip",
    "resnet-50": "bert",
}


def with_onnxruntime(key: str, source: Path, output: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    config = json.loads((fetch(key) / "config.json").read_bytes())

    def setting(*names: str) -> int:
        return next((int(config[name]) for name in names if name in config), 0)

    heads = setting("num_attention_heads", "n_head", "num_heads", "encoder_attention_heads")
    optimized = optimize_model(str(source), FAMILIES[key], heads, setting("hidden_size", "n_embd", "d_model"))
    optimized.save_model_to_file(str(output))


def with_onnxslim(source: Path, output: Path) -> None:
    import onnxslim

    onnxslim.slim(str(source), str(output))


if __name__ == "__main__":
    tool, key, source, output = sys.argv[1:]
    if tool == "onnxslim":
        with_onnxslim(Path(source), Path(output))
    else:
        with_onnxruntime(key, Path(source), Path(output))
