"""The files beside the models: configuration, tokenizer, processor, sentence modules and voices."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any

from .. import _core
from .log import warn
from .source import Source

_SECTION = "transformers.js_config"


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def names(source: Source) -> list[str]:
    return sorted(filter(_core.is_companion, source.files))


def has_dense_layers(source: Source) -> bool:
    return any(name.endswith("_Dense/config.json") for name in names(source))


def copy(source: Source, folder: Path) -> None:
    for name in names(source):
        file = source.path(name)
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(file, folder / name)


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


def adapt(folder: Path) -> None:
    """Puts what Transformers.js reads, such as the chat template, where it looks for it."""
    for name, text in _core.adapted_companions(folder).items():
        (folder / name).write_text(text, encoding="utf-8")
    if _core.lacks_tokenizer_json(folder):
        warn("the model has no tokenizer.json, which Transformers.js needs to tokenize")


def add_model_card(source: Source, folder: Path) -> None:
    """Leaves a README.md that is there."""
    sizes: dict[str, int] = {}
    for file in (folder / "onnx").glob("*.onnx*"):
        stem = file.name.rpartition(".onnx")[0]
        sizes[stem] = sizes.get(stem, 0) + file.stat().st_size
    with contextlib.suppress(FileExistsError), (folder / "README.md").open("x", encoding="utf-8") as card:
        card.write(_core.model_card(folder.resolve().name, source.hub_name, sizes))
