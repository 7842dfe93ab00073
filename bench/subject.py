"""A real model with its calibration, and the error of any variant of it on text that the calibration has not seen."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxq
from models import fetch, model_files
from onnx import numpy_helper
from onnxq._measure.inputs import InputBuilder, load_data
from onnxq._measure.runtime import Array, Session
from onnxq._tune.judge import Judge
from safetensors import safe_open
from timing import Timing, run_once

DATA = Path(__file__).resolve().parent / "data"
PROMPTS = {"flan-t5-small": "translate English to German: "}
_ALL = 1000


@dataclass(frozen=True)
class Point:
    size: int
    error: float


class Subject:
    """Everything is written under ``scratch``."""

    def __init__(self, key: str, scratch: Path) -> None:
        self.key, self.scratch = key, scratch
        self.folder = scratch / "float"
        self.folder.mkdir(parents=True)
        # An export has more decoders than a client loads.
        for file in [*model_files(key), *fetch(key).glob("*.json")]:
            shutil.copy(file, self.folder)
        self.files = [self.folder / file.name for file in model_files(key)]
        self.text = self._prompted(DATA / "calibration.txt")
        self._calibration = scratch / "calibration" / "stats.safetensors"

    @cached_property
    def calibrating(self) -> Timing:
        self.say("calibrating")
        command = [
            sys.executable,
            "-m",
            "onnxq",
            "calibrate",
            self.folder,
            "--data",
            self.text,
            "-o",
            self._calibration,
        ]
        return run_once([str(word) for word in command], self._calibration.parent)

    @property
    def calibration(self) -> Path:
        _ = self.calibrating
        return self._calibration

    def say(self, activity: str) -> None:
        print(f"{self.key}: {activity}", file=sys.stderr, flush=True)

    def quantized(self, mode: str, **options: Any) -> Point:
        report = onnxq.quantize(self.folder, self.scratch / "variant", modes=mode, **options)
        variants = {Path(model["input"]): model["variants"][0] for model in report["models"]}
        error = self.judge.error({model: Path(variant["path"]) for model, variant in variants.items()})
        return Point(sum(variant["bytes"] for variant in variants.values()), error)

    def with_schemes(self, mode: str, change: Callable[[str, str, str], str], **options: Any) -> Path:
        """The calibrated recipe, with each scheme replaced by ``change(model, weight, scheme)``."""
        path = self.scratch / "recipe.json"
        onnxq.quantize(
            self.folder, self.scratch / "variant", modes=mode, calibration=self.calibration, save_recipe=path, **options
        )
        recipe = json.loads(path.read_bytes())
        for model, modes in recipe["models"].items():
            weights = modes[mode]["weights"]
            weights.update({weight: change(model, weight, scheme) for weight, scheme in weights.items()})
        path.write_text(json.dumps(recipe), encoding="utf-8")
        return path

    def tuned(self, size: int, **options: Any) -> Point:
        self.say(f"tuning to {size} bytes")
        folder = self.scratch / "tuned"
        onnxq.tune(self.folder, folder, max_size=size, **options)
        variants = {file: folder / f"{file.stem}_q4.onnx" for file in self.files}
        return Point(sum(path.stat().st_size for path in folder.glob("*.onnx*")), self.judge.error(variants))

    @cached_property
    def plain_copies(self) -> dict[Path, Path]:
        """Float models with each weight stored once, under the name that recipes and calibrations have for it."""
        report = onnxq.quantize(self.folder, self.scratch / "plain", modes="q4", keep="*", optimize=False)
        return {Path(model["input"]): Path(model["variants"][0]["path"]) for model in report["models"]}

    def error_with(self, change: Callable[[Path, str, Array], Array]) -> float:
        """Of the float models, with each initializer replaced by ``change(file, name, values)``."""
        variants = {}
        for file, copy in self.plain_copies.items():
            model = onnx.load(copy)
            for tensor in model.graph.initializer:
                tensor.CopyFrom(
                    numpy_helper.from_array(change(file, tensor.name, numpy_helper.to_array(tensor)), tensor.name)
                )
            variants[file] = self.scratch / f"changed_{file.name}"
            onnx.save(model, variants[file])
        return self.judge.error(variants)

    def hessian(self, file: Path, weight: str) -> Array:
        with safe_open(self.calibration, "np") as stored:
            models: Mapping[str, Any] = json.loads(stored.metadata()["models"])
            prefix, model = next(item for item in models.items() if item[1]["name"] == file.name)
            index, group = next(item for item in enumerate(model["inputs"]) if weight in item[1]["weights"])
            lower = np.zeros((group["depth"], group["depth"]))
            lower[np.tril_indices(group["depth"])] = stored.get_tensor(f"{prefix}/inputs/{index}/hessian")
        return lower + np.tril(lower, -1).T

    @cached_property
    def judge(self) -> Judge:
        builder = InputBuilder(load_data(self._prompted(DATA / "held-out.txt"), _ALL))
        return Judge({file: builder.build(Session(file)) for file in self.files}, threads=0)

    def _prompted(self, source: Path) -> Path:
        path = self.scratch / source.name
        texts = load_data(source, _ALL).texts
        path.write_text("".join(f"{PROMPTS.get(self.key, '')}{text}\n" for text in texts), encoding="utf-8")
        return path
