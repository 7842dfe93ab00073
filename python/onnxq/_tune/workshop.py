"""Writes variants of the models by editing the recipe of their calibrated q4."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._native import quantize
from ..reports import VariantReport
from .allocation import Choice
from .output import sealed

MODE = "q4"
# Small enough that the graph of a float copy is in a file of its own.
_DATA_FILE_BYTES = 64_000_000


class Workshop:
    """``sources`` are what ``quantize`` is run on: the user's input, or those of its files that a client loads."""

    def __init__(
        self, sources: Sequence[Path], calibration: Path, target: str | None, threads: int, scratch: Path
    ) -> None:
        self._sources, self._calibration, self._threads, self._scratch = sources, calibration, threads, scratch
        self._recipe: dict[str, Any] = {}
        self.uniform_variants: dict[Path, VariantReport] = {}
        for source in sources:
            path = scratch / "recipe.json"
            self.uniform_variants |= self._quantize(
                source, scratch / "uniform", modes=MODE, target=target, calibration=calibration, save_recipe=path
            )
            saved = json.loads(path.read_bytes())
            self._recipe = saved | {"models": self._recipe.get("models", {}) | saved["models"]}
        self.uniform: Choice = {
            (model, weight): scheme
            for model, modes in self._recipe["models"].items()
            for weight, scheme in modes[MODE]["weights"].items()
        }

    def recipe_text(self, choice: Choice, *, optimize: bool = True) -> str:
        recipe = copy.deepcopy(self._recipe)
        for modes in recipe["models"].values():
            modes[MODE]["optimize"] = optimize
        for (model, weight), scheme in choice.items():
            recipe["models"][model][MODE]["weights"][weight] = scheme
        return json.dumps(sealed(recipe), indent=2) + "\n"

    def build(self, choice: Choice, *, dry_run: bool = False, optimize: bool = True) -> dict[Path, VariantReport]:
        """Each float model's variant. The files last until the next call."""
        options = self._options(choice, optimize) | {"dry_run": dry_run}
        built = [self._quantize(source, self._scratch / "trial", **options) for source in self._sources]
        return {model: variant for variants in built for model, variant in variants.items()}

    def deliver(self, choice: Choice, input: Path, output: Path, *, dry_run: bool = False) -> list[VariantReport]:
        """All variants in one run, which publishes all of them or none."""
        return list(self._quantize(input, output, dry_run=dry_run, **self._options(choice, True)).values())

    def size_of(self, choice: Choice) -> int:
        return total_bytes(self.build(choice, dry_run=True))

    def float_copy(self, model: Path) -> Path:
        """The model with its weights merged and named as the recipe has them, in data files."""
        folder = self._scratch / "float" / model.absolute().parent.name  # the parts of a pipeline share a file name
        built = self._quantize(model, folder, modes=MODE, keep="*", optimize=False, max_file_size=_DATA_FILE_BYTES)
        return Path(built[model]["path"])

    def _options(self, choice: Choice, optimize: bool) -> dict[str, Any]:
        path = self._scratch / "recipe.json"
        path.write_text(self.recipe_text(choice, optimize=optimize), encoding="utf-8")
        return {"recipe": path, "calibration": self._calibration}

    def _quantize(self, source: Path, folder: Path, **options: Any) -> dict[Path, VariantReport]:
        # The separator keeps a folder whose name ends in .onnx from being taken for a file.
        report = quantize(source, f"{folder}/", threads=self._threads, **options)
        return {Path(model["input"]): model["variants"][0] for model in report["models"]}


def total_bytes(variants: dict[Path, VariantReport]) -> int:
    return sum(variant["bytes"] for variant in variants.values())
