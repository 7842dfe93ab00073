"""GPT-2 as llama.cpp quantizes it with an importance matrix.

The quantized weights are put back into the float ONNX model, so that both tools are judged on the same tokens by the
same code. That spares llama.cpp the rounding of its activations.
"""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
import onnx
from onnx import numpy_helper
from onnxq._measure.runtime import Array
from subject import Point, Subject

_PARTS = {
    "wte": "token_embd",
    "wpe": "position_embd",
    "ln_f": "output_norm",
    "ln_1": "attn_norm",
    "attn.c_attn": "attn_qkv",
    "attn.c_proj": "attn_output",
    "ln_2": "ffn_norm",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}
_NAME = re.compile(r"transformer\.(?:h\.(\d+)\.)?([\w.]+)\.(weight|bias)")
_CONTEXT = 128  # as in onnxq's calibration
_WORST_PERPLEXITY = 200  # A sound GPT-2 stays far below, and a wrongly written one far above.


class LlamaCpp:
    def __init__(self, subject: Subject, programs: Path) -> None:
        self._subject, self._programs = subject, programs
        self._float, self._importance = subject.scratch / "float.gguf", subject.scratch / "importance.gguf"
        (copy,) = subject.plain_copies.values()
        self.elements = _write_gpt2(copy, subject.folder, self._float)
        subject.say("llama.cpp's importance matrix")
        log = self._run(
            "llama-imatrix",
            "-m",
            self._float,
            "-f",
            subject.text,
            "-o",
            self._importance,
            "-c",
            _CONTEXT,
            "--process-output",
        )
        found = re.search(r"PPL = ([\d.]+)", log)
        if not found or float(found[1]) > _WORST_PERPLEXITY:
            raise RuntimeError(f"llama.cpp does not run the converted model well:\n{log[-2000:]}")

    def measure(self, preset: str) -> Point:
        """The size is that of the tensors alone, without the tokenizer."""
        path = self._subject.scratch / f"{preset}.gguf"
        self._run("llama-quantize", "--imatrix", self._importance, self._float, path, preset)
        tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}

        def change(_: Path, name: str, values: Array) -> Array:
            if (own := _gguf_name(name)) is None:
                return values
            decoded: Array = gguf.quants.dequantize(tensors[own].data, tensors[own].tensor_type)
            return np.ascontiguousarray(_oriented(own, decoded), np.float32).reshape(values.shape)

        return Point(sum(int(tensor.n_bytes) for tensor in tensors.values()), self._subject.error_with(change))

    def _run(self, program: str, *arguments: object) -> str:
        command = [str(self._programs / program), *map(str, arguments)]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout[-2000:]}")
        return done.stdout


def _gguf_name(name: str) -> str | None:
    found = _NAME.match(name)
    if not found or found[2] not in _PARTS:
        return None
    return f"{f'blk.{found[1]}.' if found[1] else ''}{_PARTS[found[2]]}.{found[3]}"


def _oriented(name: str, values: Array) -> Array:
    return values.T if name.startswith("blk.") else values


def _write_gpt2(model: Path, folder: Path, path: Path) -> int:
    """Returns the number of elements."""
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    elements = 0
    for tensor in onnx.load(model).graph.initializer:
        if (name := _gguf_name(tensor.name)) is not None:
            values = np.ascontiguousarray(_oriented(name, numpy_helper.to_array(tensor)))
            writer.add_tensor(name, values)
            elements += values.size
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return elements
