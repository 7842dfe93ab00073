"""The files beside the models: configuration, tokenizer and processor."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from .. import _core
from .log import warn
from .source import Source

TOKENIZER_FILES = frozenset(
    {
        "added_tokens.json",
        "chat_template.jinja",
        "merges.txt",
        "normalizer.json",
        "sentencepiece.bpe.model",
        "source.spm",
        "special_tokens_map.json",
        "spiece.model",
        "target.spm",
        "tokenizer.json",
        "tokenizer.model",
        "tokenizer_config.json",
        "vocab.json",
        "vocab.txt",
    }
)
FILES = TOKENIZER_FILES | {
    "chat_template.json",
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
}

_SECTION = "transformers.js_config"


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def copy(source: Source, folder: Path) -> None:
    for name in sorted(FILES & source.files):
        shutil.copyfile(source.path(name), folder / name)


def describe_models(folder: Path, variants_follow: bool) -> None:
    """Makes what config.json tells Transformers.js true of the float models in `folder`."""
    config = Source.folder(folder).read_json("config.json")
    section = config.pop(_SECTION, None)
    section = section if isinstance(section, dict) else {}
    devices = section.get("device_config")
    # The source's values describe its own files, such as fp16 variants with a float16 cache. Ours differ.
    for scope in (section, *(devices.values() if isinstance(devices, dict) else ())):
        if isinstance(scope, dict):
            scope.pop("use_external_data_format", None)
            scope.pop("kv_cache_dtype", None)
    if section:
        config[_SECTION] = section
    write_json(folder / "config.json", config)
    text, warnings = _core.config_for_float_models(folder, variants_follow=variants_follow)
    if text is not None:
        (folder / "config.json").write_text(text, encoding="utf-8")
    for warning in warnings:
        warn(warning)


def join_merges(folder: Path) -> None:
    """Writes BPE merges as "a b", which every Transformers.js reads; version 2 fails on the newer ["a", "b"]."""
    if not (folder / "tokenizer.json").exists():
        return
    tokenizer = Source.folder(folder).read_json("tokenizer.json")
    model = tokenizer.get("model")
    merges = model.get("merges") if isinstance(model, dict) else None
    if isinstance(model, dict) and isinstance(merges, list) and merges and all(map(_is_joinable, merges)):
        model["merges"] = [" ".join(pair) for pair in merges]
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False), encoding="utf-8")


def _is_joinable(merge: object) -> bool:
    return isinstance(merge, list) and all(isinstance(token, str) and " " not in token for token in merge)
