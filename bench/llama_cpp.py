"""A decoder as llama.cpp quantizes it.

The quantized weights are put back into a float model, so that both tools are judged on the same tokens by the same
code. That spares llama.cpp the rounding of its activations.
"""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from onnxq._measure.runtime import Array
from transformers import AutoModelForCausalLM, AutoTokenizer

# For each model type: llama.cpp's architecture, and its name for the way that text is split into words.
_KINDS = {
    "gpt2": (gguf.MODEL_ARCH.GPT2, "gpt-2"),
    "gpt_neox": (gguf.MODEL_ARCH.GPTNEOX, "olmo"),
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
}
_CONTEXT = 128  # as in onnxq's calibration
_WORST_PERPLEXITY = 200  # A sound model stays far below, and a wrongly written one far above.


class LlamaCpp:
    """``text`` is for the importance matrix. Files go to ``scratch``."""

    def __init__(self, repository: str, text: Path, programs: Path, scratch: Path) -> None:
        self._programs, self._scratch = programs, scratch
        self._model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32).eval()
        self._parameters = {name: value.detach().numpy() for name, value in self._model.named_parameters()}
        self.elements = sum(values.size for values in self._parameters.values())
        self._config = self._model.config
        self._names = gguf.get_tensor_name_map(_KINDS[self._config.model_type][0], self._config.num_hidden_layers)
        self._float, self._importance = scratch / "float.gguf", scratch / "importance.gguf"
        self._write(json.loads(AutoTokenizer.from_pretrained(repository).backend_tokenizer.to_str()))
        options = ["-f", text, "-o", self._importance, "-c", _CONTEXT, "--process-output"]
        log = self._run("llama-imatrix", "-m", self._float, *options)
        found = re.search(r"PPL = ([\d.]+)", log)
        if not found or float(found[1]) > _WORST_PERPLEXITY:
            raise RuntimeError(f"llama.cpp does not run the converted model well:\n{log[-2000:]}")

    def quantize(self, preset: str, *, with_data: bool) -> int:
        """Gives the model the weights of that preset. Returns the size of the tensors, without the tokenizer."""
        path = self._scratch / "quantized.gguf"
        self._run("llama-quantize", *(["--imatrix", self._importance] if with_data else []), self._float, path, preset)
        tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        for name, values in self._parameters.items():
            tensor = tensors[self._gguf_name(name)]
            own = self._oriented(name, values)
            own[self._row_order(name, len(own))] = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
        return sum(int(tensor.n_bytes) for tensor in tensors.values())

    def weight(self, name: str) -> Array | None:
        """By its name in the checkpoint."""
        return self._parameters.get(name)

    def logits(self, tokens: Array) -> Array:
        with torch.no_grad():
            return np.asarray(self._model(torch.from_numpy(tokens)).logits)

    def _gguf_name(self, name: str) -> str:
        return str(self._names.get_name(name, try_suffixes=(".weight", ".bias")))

    def _oriented(self, name: str, values: Array) -> Array:
        return values.T if name.startswith("transformer.h.") else values

    def _row_order(self, name: str, rows: int) -> Array:
        """llama.cpp turns neighbouring channels in a Llama, and wants a GPT-NeoX's queries, keys and values apart."""
        order, width = np.arange(rows), self._config.hidden_size // self._config.num_attention_heads
        if ".q_proj." in name or ".k_proj." in name:
            return order.reshape(-1, 2, width // 2).swapaxes(1, 2).ravel()
        return order.reshape(-1, 3, width).swapaxes(0, 1).ravel() if ".query_key_value." in name else order

    def _write(self, tokenizer: dict[str, Any]) -> None:
        config = self._config
        architecture, splitting = _KINDS[config.model_type]
        writer = gguf.GGUFWriter(self._float, gguf.MODEL_ARCH_NAMES[architecture])
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(getattr(config, "intermediate_size", 4 * config.hidden_size))
        writer.add_head_count(config.num_attention_heads)
        if config.model_type == "llama":
            writer.add_head_count_kv(config.num_key_value_heads)
            writer.add_layer_norm_rms_eps(config.rms_norm_eps)
            writer.add_rope_freq_base(config.rope_theta)
        elif config.model_type == "gpt_neox":
            writer.add_layer_norm_eps(config.layer_norm_eps)
            writer.add_rope_dimension_count(int(config.rotary_pct * config.hidden_size / config.num_attention_heads))
            writer.add_parallel_residual(config.use_parallel_residual)
        else:
            writer.add_layer_norm_eps(config.layer_norm_epsilon)

        tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
        tokens |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
        merges = tokenizer["model"]["merges"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(splitting)
        writer.add_token_list([tokens.get(number, f"[unused {number}]") for number in range(config.vocab_size)])
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
        writer.add_bos_token_id(config.bos_token_id)
        writer.add_eos_token_id(config.eos_token_id)
        for name, values in self._parameters.items():
            own = self._oriented(name, values)
            writer.add_tensor(self._gguf_name(name), np.ascontiguousarray(own[self._row_order(name, len(own))]))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _run(self, program: str, *arguments: object) -> str:
        command = [str(self._programs / program), *map(str, arguments)]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout[-2000:]}")
        return done.stdout
