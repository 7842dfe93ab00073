"""``quantize`` and ``inspect``: keywords become the native command's flags, and its JSON becomes dicts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Literal

from . import _core
from .errors import Error
from .reports import InspectReport, QuantizeReport

StrPath = str | os.PathLike[str]


def quantize(
    input: StrPath,
    output: StrPath | None = None,
    *,
    modes: str | Iterable[str] | None = None,
    config: StrPath | None = None,
    compat: bool = False,
    target: str | None = None,
    per_channel: bool | None = None,
    reduce_range: bool | None = None,
    weight_type: Literal["QInt8", "QUInt8"] | None = None,
    method: Literal["search", "rtn"] | None = None,
    block_size: int | None = None,
    is_symmetric: bool | None = None,
    accuracy_level: int | None = None,
    quant_type: int | None = None,
    calibration: StrPath | None = None,
    static: Literal["mse", "percentile", "minmax"] | None = None,
    op_block_list: str | Iterable[str] = (),
    set: Mapping[str, str] | None = None,
    keep: str | Iterable[str] = (),
    recipe: StrPath | None = None,
    save_recipe: StrPath | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    max_file_size: int | str | None = None,
    dry_run: bool = False,
    optimize: bool = True,
) -> QuantizeReport:
    """Writes smaller variants of a model, a folder of models or a repository, and returns what ``--json`` prints.

    ``output`` is a folder; without it, the variants go beside the input. Each keyword is the flag of that name in
    ``onnxq quantize --help``, and None leaves it to the config or the default. ``set`` maps patterns to schemes: the
    last match wins, and ``keep`` wins over all of them.

    Raises ``onnxq.Error`` for bad input. After an error or Ctrl-C, no partial output is left.
    """
    flags = [_flag("input_folder", os.fspath(input), keyword="input")]
    paths = {
        "output": output,
        "config": config,
        "calibration": calibration,
        "recipe": recipe,
        "save_recipe": save_recipe,
    }
    flags += [_flag(name, os.fspath(path)) for name, path in paths.items() if path is not None]
    values = {
        "target": target,
        "per_channel": per_channel,
        "reduce_range": reduce_range,
        "weight_type": weight_type,
        "method": method,
        "block_size": block_size,
        "is_symmetric": is_symmetric,
        "accuracy_level": accuracy_level,
        "quant_type": quant_type,
        "static": static,
        "threads": threads,
        "memory": memory,
        "max_file_size": max_file_size,
    }
    flags += [_flag(name, value) for name, value in values.items() if value is not None]
    flags += [_flag("set", f"{pattern}={scheme}") for pattern, scheme in (set or {}).items()]
    flags += [_flag("keep", pattern) for pattern in as_strings("keep", keep)]
    if modes is not None:
        flags += _list_flag("modes", as_strings("modes", modes))
    if operators := as_strings("op_block_list", op_block_list):
        flags += _list_flag("op_block_list", operators)
    flags += [
        f"--{name}"
        for name, chosen in {"compat": compat, "dry_run": dry_run, "no-optimize": not optimize}.items()
        if chosen
    ]
    report: QuantizeReport = json.loads(_core.quantize(flags))
    return report


def inspect(model: StrPath) -> InspectReport:
    """Describes a model from its graph, and returns what ``onnxq inspect --json`` prints."""
    report: InspectReport = json.loads(_core.inspect(model))
    return report


def _flag(name: str, value: object, keyword: str = "") -> str:
    """Joins name and value, so that no value can pass for a flag."""
    text = os.fsdecode(value) if isinstance(value, bytes) else str(value)
    if not text:
        raise Error(f"{keyword or name} was given an empty string")
    return f"--{name}={text}"


def _list_flag(name: str, words: list[str]) -> list[str]:
    if not words:
        raise Error(f"{name} is empty", "name at least one, or pass None for the default")
    for word in words:
        if not word[:1].isalnum():
            raise Error(f"{name} takes names, not {word!r}")
    return [f"--{name}", *words]


def as_strings(name: str, value: str | Iterable[str]) -> list[str]:
    """One string counts as a list of one."""
    words = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(word, str) for word in words):
        raise TypeError(f"{name} takes strings, not {value!r}")
    return words
