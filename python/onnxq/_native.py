"""``quantize``, ``optimize`` and ``inspect``. Their keywords are the options of src/options/table.cc."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _core
from ._calibrator import Calibrator
from ._model import Model, Sink
from ._model import StrPath as StrPath
from .errors import Error
from .reports import InspectReport, OptimizeReport, QuantizeReport

_Options = dict[str, bool | int | str | list[str]]
_CALIBRATING = ("calibrate", "data", "samples", "column")  # the keywords that the core does not know


def quantize(
    input: StrPath | Model,
    output: StrPath | Sink | None = None,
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
    refine: bool = True,
    q8_blocks: bool = False,
    calibrate: bool = False,
    data: StrPath | None = None,
    samples: int | None = None,
    column: str | Sequence[str] = (),
) -> QuantizeReport:
    """Writes smaller variants of a model, a folder of models or a repository, and returns what ``--json`` prints.

    ``output`` is a folder or, for one model in one mode, an ``.onnx`` file; without it, the variants go beside the
    input. Each keyword is the flag of that name in ``onnxq quantize --help``, and None leaves it to the config or the
    default. ``set`` maps patterns to schemes: the last match wins, and ``keep`` wins over all of them.

    A ``Sink`` as the output takes the variants of one model, which may be a ``Model``, and no config.

    With ``calibrate``, the float models first run on at most ``samples`` items of ``data``, as in ``onnxq.calibrate``.

    Raises ``onnxq.Error`` for bad input. After an error or Ctrl-C, no partial output is left.
    """
    keywords = {name: value for name, value in locals().items() if name not in _CALIBRATING}
    if calibrate:
        return _quantize_calibrated(data, samples, column, **keywords)
    for name, value in (("data", data), ("samples", samples), ("column", column or None)):
        if value is not None:
            raise Error(f"{name} is only for calibrate=True", "add that, or leave it out")
    report: QuantizeReport = _run(_core.quantize, _core.quantize_model, **keywords)
    return report


def _quantize_calibrated(
    data: StrPath | None,
    samples: int | None,
    column: str | Sequence[str],
    input: StrPath | Model,
    output: StrPath | Sink | None,
    **keywords: Any,
) -> QuantizeReport:
    start = time.perf_counter()
    if isinstance(input, Model):
        raise Error("calibrate=True runs the model from its file, so it takes a path and not a Model")
    options = _options(keywords)  # Once, as a keyword may be an iterator.
    paths = {"output": None, "save_recipe": None} if isinstance(output, Sink) else {"output": output}
    ranges = _core.check_for_calibrating(input, _options(options | paths))
    with Calibrator(lambda *_: None) as calibrator:
        statistics = calibrator.prepare(data, samples, column) / "calibration.safetensors"
        memory = _core.parse_size("memory", str(options["memory"])) if "memory" in options else 0
        warnings = calibrator.calibrate(input, statistics, int(str(options.get("threads", 0))), memory, ranges)
        report: QuantizeReport = _run(
            _core.quantize, _core.quantize_model, input, output, calibration=statistics, **options
        )
    report["warnings"][:0] = warnings
    report["seconds"] = time.perf_counter() - start
    return report


def optimize(
    input: StrPath | Model,
    output: StrPath | Sink | None = None,
    *,
    target: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    max_file_size: int | str | None = None,
    dry_run: bool = False,
) -> OptimizeReport:
    """Writes float models with their graphs optimised, and returns what ``onnxq optimize --json`` prints.

    ``output`` is a folder, an ``.onnx`` file or a ``Sink``; without it, the models go to a folder ``optimized``. The
    input is replaced only if ``output`` names it. The keywords are those of ``quantize``.
    """
    report: OptimizeReport = _run(_core.optimize, _core.optimize_model, **locals())
    return report


def inspect(model: StrPath | Model) -> InspectReport:
    """Describes a model from its graph, and returns what ``onnxq inspect --json`` prints."""
    report: InspectReport = json.loads(_core.inspect(_opened(model)))
    return report


def _opened(model: StrPath | Model) -> _core.Model:
    return model._native if isinstance(model, Model) else _core.Model.open(model)


def _run(
    on_paths: Callable[[StrPath, _Options], str],
    on_model: Callable[[_core.Model, StrPath | None, _Options], tuple[str, dict[str, bytes]]],
    input: StrPath | Model,
    output: StrPath | Sink | None,
    **keywords: Any,
) -> Any:
    if isinstance(output, Sink):
        report, files = on_model(_opened(input), output.folder, _options(keywords))
        output._take(files)
        return json.loads(report)
    if isinstance(input, Model):
        raise TypeError(f"the output of a Model is a Sink, not {output!r}; Sink(folder) writes to a folder")
    return json.loads(on_paths(input, _options({"output": output, **keywords})))


def _options(keywords: Mapping[str, Any]) -> _Options:
    return {name: _value(name, value) for name, value in keywords.items() if value is not None}


def _value(name: str, value: Any) -> bool | int | str | list[str]:
    kind = _core.OPTION_KINDS[name]
    if kind == "switch":
        return bool(value)
    if kind == "list":
        pairs = isinstance(value, Mapping) and name == "set"
        words = [f"{pattern}={scheme}" for pattern, scheme in value.items()] if pairs else as_strings(name, value)
        return [_filled(name, word) for word in words]
    if kind == "path" or isinstance(value, bytes):
        return _filled(name, os.fsdecode(value))
    return value if isinstance(value, int) else _filled(name, str(value))


def _filled(name: str, text: str) -> str:
    if not text:
        raise Error(f"{name} was given an empty string")
    return text


def as_strings(name: str, value: str | Iterable[str]) -> list[str]:
    """One string counts as a list of one."""
    words = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(word, str) for word in words):
        raise TypeError(f"{name} takes strings, not {value!r}")
    return words
