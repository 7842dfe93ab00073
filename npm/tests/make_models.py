"""Usage: make_models.py FOLDER. Writes the small models that the tests of the npm package read."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
from cases import Graph
from harness import save
from test_golden import decoder

WIDTH, INNER, VOCABULARY, LAYERS = 64, 128, 96, 2


def wide():
    """Its outputs span several of the pages that a browser writes."""
    g = Graph("main", np.random.RandomState(0))
    h = g.linear(g.input("x", [1, 1100]), "up", 1100, 1500)
    g.output(g.op("MatMul", h, g.weight("down", 1500, 1100), out="y"), [1, 1100])
    return g.model()


def save_safetensors(tensors, path):
    header, end = {}, 0
    for name, values in tensors.items():
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [end, end := end + 4 * values.size]}
    text = json.dumps(header).encode()
    data = b"".join(values.astype("<f4").tobytes() for values in tensors.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def llama_weights():
    """The embeddings keep to a few directions, so that a calibration has something to find."""
    normal = np.random.RandomState(0).standard_normal
    weights = {
        "model.embed_tokens.weight": normal((VOCABULARY, 4)) @ normal((4, WIDTH)),
        "model.norm.weight": np.ones(WIDTH),
        "lm_head.weight": normal((VOCABULARY, WIDTH)) / 8,
    }
    shapes = {f"self_attn.{part}": (WIDTH, WIDTH) for part in "qkvo"}
    shapes |= {"mlp.gate": (INNER, WIDTH), "mlp.up": (INNER, WIDTH), "mlp.down": (WIDTH, INNER)}
    for layer in range(LAYERS):
        weights |= {f"model.layers.{layer}.{name}_proj.weight": normal(shape) / 8 for name, shape in shapes.items()}
        for norm in ("input", "post_attention"):
            weights[f"model.layers.{layer}.{norm}_layernorm.weight"] = np.ones(WIDTH)
    return weights


def tokenizer():
    """A token for each printable character of ASCII."""
    start = {"id": 0, "content": "<s>", "special": True, "normalized": False}
    vocabulary = {"<s>": 0} | {chr(31 + token): token for token in range(1, VOCABULARY)}
    parts = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
    return parts | {
        "added_tokens": [start],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "unk_token": " "},
    }


def write_llama(folder):
    folder.mkdir(parents=True)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "vocab_size": VOCABULARY,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 48,
        "bos_token_id": 0,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    shards = {"one.safetensors": {}, "two.safetensors": {}}
    places = {}
    for name, values in llama_weights().items():
        places[name] = "one.safetensors" if "layers" in name else "two.safetensors"
        shards[places[name]][name] = values
    for name, tensors in shards.items():
        save_safetensors(tensors, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def main(folder):
    save(decoder(), folder / "plain")
    (folder / "split" / "onnx").mkdir(parents=True)
    (folder / "split" / "config.json").write_text("{}")
    onnx.save(wide(), folder / "split" / "onnx" / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    write_llama(folder / "llama")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
