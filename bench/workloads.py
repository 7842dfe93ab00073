"""What a client feeds the real models: a padded batch of real inputs, and for a decoder the token after it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import soundfile
from models import fetch, model_files
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoTokenizer, WhisperFeatureExtractor

DATA = Path(__file__).resolve().parent / "data"
MODELS = ("gpt2", "pythia", "smollm2", "minilm", "whisper-tiny", "t5-small", "siglip", "resnet-50")
Feed = dict[str, NDArray[Any]]


def open_session(file: Path, threads: int = 0, optimizes: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle sessions would otherwise spin, and slow the one that is being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])


def results(session: Any, feed: Feed) -> Feed:
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def _text(key: str, lengths: Sequence[int], pads_left: bool) -> Feed:
    text = (DATA / "text.txt").read_text(encoding="utf-8")[:1000]
    tokens = iter(AutoTokenizer.from_pretrained(fetch(key))(text, verbose=False).input_ids)
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    mask = mask[:, ::-1] if pads_left else mask
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = [next(tokens) for _ in range(sum(lengths))]
    return {
        "input_ids": ids,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.maximum(mask.cumsum(1) - 1, 0),
        "cache_position": np.arange(max(lengths)),
        "use_cache_branch": np.array([False]),
    }


def _pictures(count: int) -> NDArray[np.float32]:
    files = sorted((DATA / "photos").glob("*.jpg"))[:count]
    pixels = np.array([Image.open(file).convert("RGB").resize((224, 224)) for file in files], np.float32)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / np.float32(127.5) - np.float32(1))


def _speech(count: int) -> Any:
    sounds = [soundfile.read(file, dtype="float32")[0] for file in sorted((DATA / "speech").glob("*.flac"))[:count]]
    return WhisperFeatureExtractor()(sounds, sampling_rate=16000, return_tensors="np").input_features


def _prompt(key: str, session: Any, lengths: Sequence[int], pads_left: bool) -> Feed:
    shapes = {value.name: value.shape for value in session.get_inputs()}
    feed = _text(key, lengths, pads_left) if "input_ids" in shapes else {}
    if "pixel_values" in shapes:
        feed["pixel_values"] = _pictures(len(lengths))
    if "input_features" in shapes:
        feed["input_features"] = _speech(len(lengths))
    if "encoder_hidden_states" in shapes:
        encoder = open_session(model_files(key)[0])
        feed["encoder_hidden_states"] = encoder.run(None, _prompt(key, encoder, lengths, pads_left))[0]
        feed["encoder_attention_mask"] = feed["attention_mask"]
    for name, shape in shapes.items():
        if name.startswith("past_key_values"):
            feed[name] = np.zeros((len(lengths), shape[1], 0, shape[3]), np.float32)
    return {name: feed[name] for name in shapes}


def feeds(key: str, file: Path, lengths: Sequence[int], pads_left: bool = False) -> list[Feed]:
    """For sequences of these lengths: the prompt, and if the model has a cache, the next token with that cache."""
    session = open_session(file)
    prompt = _prompt(key, session, lengths, pads_left)
    caches = {name: name.replace("past_key_values", "present") for name in prompt if name.startswith("past_key_values")}
    if not caches:
        return [prompt]
    made = results(session, prompt)
    token = prompt | {past: made[present] for past, present in caches.items()}
    token["input_ids"] = made["logits"][:, -1:].argmax(-1)
    for name in {"position_ids", "cache_position"} & prompt.keys():
        token[name] = prompt[name].max(-1, keepdims=True) + 1
    if "attention_mask" in prompt:
        token["attention_mask"] = np.pad(prompt["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
    if "use_cache_branch" in prompt:
        token["use_cache_branch"] = np.array([True])
    return [prompt, token]
