"""Reads a checkpoint that transformers 5 saved with transformers 4, which the exporter needs.

Version 4 stores a setting that it does not know, and computes with its own default. The check of an export against
PyTorch cannot see that, as both sides share the mistake. So each setting is translated, or refused by name.
"""

from __future__ import annotations

import contextlib
import inspect
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import safetensors
import torch
import transformers

from ..errors import Error

Json = dict[str, Any]

_ROPE = "rope_parameters"
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
# What the architectures of version 4 call each parameter.
_THETA = ("rope_theta", "rotary_emb_base", "global_rope_theta")
_LOCAL_THETA = ("rope_local_base_freq", "local_rope_theta")
_FRACTION = ("partial_rotary_factor", "rotary_pct")
_ORIGINAL_LENGTH = "original_max_position_embeddings"
_SCALING_KEYS = {
    "default": set(),
    "linear": {"factor"},
    "dynamic": {"factor"},
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "longrope": {"factor", "attention_factor", "short_factor", "long_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"},
}
# Settings of version 5 that are constants in version 4, unless an architecture has them there too.
_CONSTANTS: Json = {
    "per_layer_config": {},
    "stage_downsample_strides": [2, 2, 2, 2],
    "stem_strides": [2, 1, 1, 2, 1],
    "swiglu_alpha": 1.702,
    "swiglu_limit": 7.0,
    "use_bidirectional_attention": False,
}
_CONSTANTS_OF_TYPE: dict[str, Json] = {"esm": {"rope_theta": 10000.0}}
_RENAMED = {"num_local_experts": "num_experts"}


def translate(config: Json, name: str) -> Json:
    """`config` with the keys that version 4 reads added, at every depth. `name` is the model's, for errors."""
    return _Section(config, f"{name}: config.json", "", _is_from_version_5(config)).translated()


def _is_from_version_5(config: Json) -> bool:
    major = str(config.get("transformers_version")).partition(".")[0]
    return major.isdecimal() and int(major) >= 5


def _refuse(where: str, problem: str) -> NoReturn:
    raise Error(
        f"{where} {problem}, which the exporter's transformers {transformers.__version__} would get wrong",
        "export it another way into the folder's onnx/, then convert that folder",
    )


class _Section:
    """One model's settings: the whole config, or a nested one such as ``text_config``."""

    def __init__(self, config: Json, file: str, path: str, is_new: bool) -> None:
        self._config, self._file, self._path, self._is_new = dict(config), file, path, is_new
        self._type = str(config.get("model_type"))
        classes = transformers.CONFIG_MAPPING[self._type].__mro__ if self._type in transformers.CONFIG_MAPPING else ()
        self._known = {key for one in classes for key in inspect.signature(one.__init__).parameters}

    def translated(self) -> Json:
        config = self._config
        for key, value in config.items():
            if isinstance(value, dict) and ("model_type" in value or _ROPE in value):
                config[key] = _Section(value, self._file, f"{self._path}{key}.", self._is_new).translated()
        if config.get(_ROPE) and _ROPE not in self._known:
            self._translate_rope(config[_ROPE])
        if self._is_new:
            self._translate_others()
        return config

    def _refuse(self, key: str, problem: str) -> NoReturn:
        _refuse(self._file, f'gives "{self._path}{key}" {problem}')

    def _name_among(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self._known), None)

    def _translate_rope(self, parameters: object) -> None:
        if not isinstance(parameters, dict):
            self._refuse(_ROPE, "a value that is not an object")
        if not any(isinstance(value, dict) for value in parameters.values()):
            parameters = dict.fromkeys((_GLOBAL, _LOCAL) if self._name_among(_LOCAL_THETA) else (_GLOBAL,), parameters)
        kinds = {kind: self._split(own) for kind, own in parameters.items()}
        theta, fraction, scaling = kinds.get(_GLOBAL) or next(iter(kinds.values()))
        if (local := self._name_among(_LOCAL_THETA)) and _LOCAL in kinds:
            self._config[local], *rest = kinds.pop(_LOCAL)
            # Gemma 3 never scales its sliding layers, and ModernBERT scales both kinds.
            if rest != [fraction, None if local == "rope_local_base_freq" else scaling]:
                self._refuse(f"{_ROPE}.{_LOCAL}", "a scaling of its own")
        if any(own != (theta, fraction, scaling) for own in kinds.values()):
            self._refuse(_ROPE, "different values for each kind of layer")

        self._config[self._name_among(_THETA) or self._refuse(_ROPE, f'to a model of type "{self._type}"')] = theta
        if fraction is not None and (key := self._name_among(_FRACTION)):
            self._config[key] = fraction
        elif fraction not in (None, 1):
            self._refuse(f"{_ROPE}.partial_rotary_factor", f"the value {fraction}")
        if self._config.get("rope_scaling") not in (None, scaling):
            self._refuse("rope_scaling", f'other values than "{_ROPE}"')
        if scaling:
            self._config["rope_scaling"] = scaling

    def _split(self, parameters: object) -> tuple[Any, Any, Json | None]:
        """The base, the rotated fraction of a head, and what version 4 calls ``rope_scaling``."""
        if not isinstance(parameters, dict):
            self._refuse(_ROPE, "no parameters for some layers")
        rest = {key: value for key, value in parameters.items() if value is not None}
        theta = rest.pop("rope_theta", None) or next(filter(None, map(self._config.get, _THETA)), None)
        fraction = rest.pop("partial_rotary_factor", None)
        kind = str(rest.pop("rope_type", rest.pop("type", "default")))
        original: Any = rest.pop(_ORIGINAL_LENGTH, None)
        if theta is None:
            self._refuse(_ROPE, 'no "rope_theta"')
        if kind not in _SCALING_KEYS:
            self._refuse(f"{_ROPE}.rope_type", f'the value "{kind}"')
        for key in sorted(rest.keys() - _SCALING_KEYS[kind]):
            self._refuse(f"{_ROPE}.{key}", f'a value for the type "{kind}"')
        if kind in ("default", "linear", "dynamic"):
            return theta, fraction, None if kind == "default" else {"rope_type": kind, **rest}

        longest: Any = self._config.get("max_position_embeddings")
        original = self._config.get(_ORIGINAL_LENGTH) or original or longest
        factor = rest.get("factor", 1)
        if not all(isinstance(number, int | float) for number in (longest, original, factor)) or original <= 1:
            self._refuse(_ROPE, f'the type "{kind}" without a valid factor and lengths')
        ratio = longest / original
        if kind != "longrope":
            return theta, fraction, {"rope_type": kind, "factor": ratio, **rest, _ORIGINAL_LENGTH: original}
        # Version 4 takes the length from the top level, and then ignores a factor. Phi-3 wants "type" and no extra key.
        self._config[_ORIGINAL_LENGTH] = original
        if (factor := rest.pop("factor", ratio)) != ratio:
            rest.setdefault("attention_factor", math.sqrt(1 + math.log(max(factor, 1)) / math.log(original)))
        return theta, fraction, {"type": kind, **rest}

    def _translate_others(self) -> None:
        config = self._config
        for key, constant in (_CONSTANTS | _CONSTANTS_OF_TYPE.get(self._type, {})).items():
            if key not in self._known and config.get(key) not in (None, constant):
                self._refuse(key, f"the value {config[key]}")
        for new, old in _RENAMED.items():
            if new in config and old in self._known:
                config[old] = config[new]
        # Version 4 scales the output of a T5 decoder exactly if its head is tied. Version 5 never scales that of mT5.
        if config.get("scale_decoder_outputs") is False or self._type == "mt5":
            config["tie_word_embeddings"] = False
        kinds = config.get("layer_types")
        if isinstance(kinds, list) and "layer_types" not in self._known and "global_attn_every_n_layers" in self._known:
            period = [*kinds[1:], _GLOBAL].index(_GLOBAL) + 1
            if kinds != [_LOCAL if layer % period else _GLOBAL for layer in range(len(kinds))]:
                self._refuse("layer_types", "a pattern that does not repeat")
            config["global_attn_every_n_layers"] = period


def _scalings(config: Json) -> Iterator[str]:
    if config.get(_ROPE) and (scaling := config.get("rope_scaling")):
        yield scaling.get("rope_type", scaling.get("type"))
    for value in config.values():
        if isinstance(value, dict):
            yield from _scalings(value)


def check_model(model: Any, translated: Json, weight_files: list[Path], name: str) -> None:
    """Refuses what only the loaded model shows: a scaling that its code ignores, or a tie that overwrote a weight."""
    used = {getattr(module, "rope_type", None) for module in model.modules()}
    for kind in set(_scalings(translated)) - used:
        _refuse(f"{name}: config.json", f'gives "{_ROPE}.rope_type" the value "{kind}"')
    if not _is_from_version_5(translated):
        return

    # Version 5 leaves two weights apart if the checkpoint has both and they differ, whatever the config says.
    aliases = defaultdict(list)
    for key, weight in model.named_parameters(remove_duplicate=False):
        aliases[id(weight)].append(key)
    with contextlib.ExitStack() as stack:
        paths = {path for path in weight_files if path.suffix == ".safetensors"}
        files = [stack.enter_context(safetensors.safe_open(path, "pt")) for path in paths]
        holders = {key: file for file in files for key in file.keys()}  # noqa: SIM118  (it is not a dict)
        for keys in aliases.values():
            first, *others = [key for key in keys if key in holders] or [""]
            for other in others:
                if not torch.equal(holders[first].get_tensor(first), holders[other].get_tensor(other)):
                    _refuse(name, f'has "tie_word_embeddings" and yet different weights {first} and {other}')


def tie_head(model: Any, config: Json, missing: list[str]) -> list[str]:
    """Ties a head that `translate` had to call untied. Returns the weights that are still missing."""
    if not config.get("tie_word_embeddings") or model.config.tie_word_embeddings or "lm_head.weight" not in missing:
        return missing
    model.lm_head.weight = model.get_input_embeddings().weight
    return [key for key in missing if key != "lm_head.weight"]
