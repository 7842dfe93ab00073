"""Loads a PyTorch checkpoint for export, and saves what Transformers.js needs to know about it."""

from __future__ import annotations

import copy
import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import model_configs  # noqa: F401  (registers the architectures)
from optimum.exporters.tasks import TasksManager
from torch.nn.utils import parametrize

from .. import _core
from ..errors import Error
from . import companions, timm_models, transformers5
from .layout import is_text_generator
from .log import first_line, warn
from .source import Source

# Types whose class serves several tasks, or none that optimum can tell.
_TASK_OF_TYPE = {
    "clip": "zero-shot-image-classification",
    "musicgen": "text-to-audio",
    "siglip": "zero-shot-image-classification",
    "vision-encoder-decoder": "image-to-text",
}
# Many checkpoints lack these, and no output reads them: an encoder's pooler, and what training masks sound with.
_UNREAD = frozenset({"pooler", "masked_spec_embed"})
_GENERATING_TASKS = ("automatic-speech-recognition", "text2text-generation")


def choose_task(source: Source, requested: str | None) -> str:
    """The exporter's task, with the key-value cache wherever the architecture has one."""
    config = source.read_json("config.json")
    if timm_models.is_timm(config):
        if requested not in (None, "image-classification"):
            raise Error(f"{source.name}: a timm model is exported for image-classification only", "leave --task out")
        return "image-classification"
    model_type = str(config.get("model_type"))
    try:
        tasks = TasksManager.get_supported_tasks_for_model_type(model_type, "onnx", library_name="transformers")
    except KeyError as error:
        raise Error(
            f'{source.name} has no ONNX files, and optimum-onnx cannot export its type, "{model_type}"',
            "export it another way into the folder's onnx/, then convert that folder",
        ) from error
    task = TasksManager.map_from_synonym(requested) if requested else _infer_task(source, config, set(tasks))
    if task not in tasks:
        found = f'"{model_type}" cannot be exported for "{task}"' if task else "config.json does not tell the task"
        names = sorted({name.removesuffix("-with-past") for name in tasks})
        raise Error(f"{source.name}: {found}", f"pass --task with one of: {', '.join(names)}")
    return f"{task}-with-past" if task != "feature-extraction" and f"{task}-with-past" in tasks else str(task)


def _infer_task(source: Source, config: dict[str, Any], tasks: set[str]) -> str | None:
    if "modules.json" in source.files:  # sentence-transformers, whatever head the checkpoint had before
        return "feature-extraction"
    architecture = str(next(iter(config.get("architectures") or []), ""))
    if config["model_type"] in _TASK_OF_TYPE and not architecture.endswith("Classification"):
        return _TASK_OF_TYPE[config["model_type"]]
    if is_text_generator(config):
        return "text-generation"
    if architecture.endswith("ForConditionalGeneration") and tasks.intersection(_GENERATING_TASKS):
        return next(task for task in _GENERATING_TASKS if task in tasks)
    try:
        return str(TasksManager.infer_task_from_model(getattr(transformers, architecture)))
    except (AttributeError, KeyError, ValueError):
        return None


def weight_files(source: Source) -> list[str]:
    if files := source.safetensors() or source.shards("pytorch_model.bin"):
        return files
    raise Error(
        f"{source.name} has neither float ONNX files nor PyTorch weights",
        "give a model with onnx/*.onnx, model.safetensors or pytorch_model.bin",
    )


def _model_class(config: dict[str, Any], task: str) -> Any:
    if timm_models.is_timm(config):
        return transformers.TimmWrapperForImageClassification
    return TasksManager.get_model_class_for_task(
        task.removesuffix("-with-past"), "pt", model_type=config["model_type"], library="transformers"
    )


def load_model(source: Source, weights: list[str], task: str, trust_remote_code: bool) -> Any:
    config = source.read_json("config.json")
    if "auto_map" in config and not trust_remote_code:
        if config["model_type"] not in transformers.CONFIG_MAPPING:
            raise Error(
                f"{source.name} needs its own Python code to load",
                "read that code, and pass --trust-remote-code to run it",
            )
        warn(f"{source.name} has its own Python code; using transformers' instead (see --trust-remote-code)")
    code = [name for name in source.files if name.endswith(".py") and trust_remote_code]
    folder = source.fetch({*weights, *code, *companions.names(source)})
    model_class = _model_class(config, task)
    translated = transformers5.translate(config, source.name)
    try:
        settings = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
        if translated != config:
            settings = type(settings).from_dict(copy.deepcopy(translated))
        if hasattr(settings, "use_pretrained_backbone"):  # It would be downloaded, only to be replaced.
            settings.use_pretrained_backbone = False
        if timm_models.is_timm(config) and settings.model_args:  # transformers passes the number of classes itself.
            settings.model_args.pop("num_classes", None)
        # Eager attention traces to plain operators, with no branch that depends on the sample's mask.
        model, info = model_class.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            config=settings,
        )
    except Exception as error:  # transformers, safetensors and pickle each have their own
        raise Error(
            f"{source.name}: cannot load the checkpoint: {first_line(error)}",
            "check that its files are complete (`git lfs pull` in a clone), and that --task suits it",
        ) from error
    transformers5.check_model(model, translated, [folder / name for name in weights], source.name)
    absent = transformers5.tie_head(model, config, info["missing_keys"])
    if missing := [name for name in absent if _UNREAD.isdisjoint(name.split("."))]:
        raise Error(
            f'{source.name} lacks {len(missing)} weights that "{task}" needs, such as {missing[0]}',
            "they would be random; pass the --task that the model was trained for",
        )
    # Weight normalisation would otherwise be computed in the graph, hiding the weight from the quantizer.
    for module in list(model.modules()):
        for name in list(getattr(module, "parametrizations", ())):
            parametrize.remove_parametrizations(module, name)
    return model.eval()


def _config_json(config: Any) -> dict[str, Any]:
    """The keys that transformers saves, but with nested configs whole: it drops their defaults, which clients read."""
    whole = json.loads(config.to_json_string(use_diff=False))
    return {key: whole.get(key, value) for key, value in json.loads(config.to_json_string()).items()}


def _letter_tokenizer(tokenizer: Any) -> dict[str, Any]:
    """The tokenizer.json of a speech model that writes letters, for which transformers has none."""
    gap = tokenizer.word_delimiter_token
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": gap},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": ""}, "behavior": "Isolated", "invert": False},
        "post_processor": None,
        "decoder": {"type": "CTC", "pad_token": tokenizer.pad_token, "word_delimiter_token": gap, "cleanup": True},
        "model": {"vocab": tokenizer.get_vocab()},
    }


def save_companions(source: Source, model: Any, folder: Path, trust_remote_code: bool) -> None:
    """Spells out the settings that Python has defaults for, and JavaScript has not."""
    companions.write_json(folder / "config.json", _config_json(model.config))
    if model.config.model_type == timm_models.MODEL_TYPE:
        for name, value in timm_models.client_files(model.config).items():
            companions.write_json(folder / name, value)
    if model.can_generate() and "generation_config.json" not in source.files:
        companions.write_json(folder / "generation_config.json", json.loads(model.generation_config.to_json_string()))
    if "tokenizer.json" not in source.files and not _core.lacks_tokenizer_json(source.root):
        return
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.root, trust_remote_code=trust_remote_code)
        # Transformers.js looks for the chat template in tokenizer_config.json.
        tokenizer.save_pretrained(folder, save_jinja_files=False)
        if isinstance(tokenizer, transformers.Wav2Vec2CTCTokenizer):
            companions.write_json(folder / "tokenizer.json", _letter_tokenizer(tokenizer))
    except Exception as error:
        warn(f"cannot load the tokenizer, so its files are copied as they are: {first_line(error)}")
    if "tokenizer.json" in source.files:
        shutil.copyfile(source.path("tokenizer.json"), folder / "tokenizer.json")
