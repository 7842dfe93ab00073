"""Pairs each float model with its variants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import _core
from .._measure.models import check_exist, floats_at
from ..errors import Error
from ..reports import InspectReport


@dataclass(frozen=True)
class VariantFile:
    path: Path
    dtype: str | None
    label: str  # unique within a sub-model, and equal for the files that make up one variant of a chain


@dataclass(frozen=True)
class SubModel:
    name: str
    path: Path
    variants: list[VariantFile]


def dtype_of(path: Path) -> str | None:
    return _core.dtype_of(path.stem)


def find_models(model: Path, quantized: Sequence[Path]) -> tuple[list[SubModel], list[str]]:
    """Returns the sub-models that have variants, and notes about the files that are not verified."""
    check_exist(model, *quantized)
    names, left_out = floats_at(model)
    floats = [path for path in names if path == model or not any(path.samefile(named) for named in quantized)]
    if not floats:
        raise Error(
            f"{model}: no float model here or in its onnx folder",
            "verify needs the original beside its variants: model.onnx for model_quantized.onnx",
        )

    found: dict[Path, list[Path]] = {path: [] for path in floats}
    # A name has as many parts as lead to its file from the folder of all the models.
    for place in quantized or [floats[0].parents[names[floats[0]].count("/")]]:
        if place.is_file():
            found[_owner(place, floats)].append(place)
            continue
        matches = [(path, variant) for path in floats for variant in _variants_in(_model_folder(place), names[path])]
        if not matches:
            raise Error(
                f"{place}: no variant of {', '.join(f'{names[path]}.onnx' for path in floats)}, "
                f"such as {names[floats[0]]}_quantized.onnx",
                "run onnxq quantize first, or name the quantized files after the float model",
            )
        for path, variant in matches:
            found[path].append(variant)

    alone = [f"{names[path]}.onnx" for path, variants in found.items() if not variants]
    notes = [f"Not verified, for lack of variants: {', '.join(alone)}."] if alone else []
    notes += [] if quantized else left_out
    return [SubModel(names[path], path, _labelled(variants)) for path, variants in found.items() if variants], notes


def check_order(reference: InspectReport, variants: Sequence[InspectReport]) -> list[str]:
    """Refuses a float model that is less exact than a variant, or is that variant. Returns notes."""
    path = Path(reference["path"])
    own = _exactness(reference)
    for variant in variants:
        other = Path(variant["path"])
        if path.samefile(other):
            raise Error(f"{path} is given as the float model and as its variant", "name a quantized file after it")
        is_named_rightly = dtype_of(other) and not dtype_of(path)
        if own < _exactness(variant) and not is_named_rightly:
            raise Error(
                f"{path} is given as the float model, but it looks like a variant of {other}",
                "swap them: the float model comes first",
            )
    return [] if own[0] else [f"{path.name} is itself quantized, so its own error is not counted."]


def _exactness(model: InspectReport) -> tuple[bool, bool, bool]:
    """Greater for an original than for its variants. Weights decide, and names only between equals."""
    path = Path(model["path"])
    has_float_weights = bool(_core.choose_models(["model.onnx"], lambda _: path)[0])
    elements = Counter({group["name"]: group["elements"] for group in model["bytes_by_type"]})
    is_wide = elements["float32"] + elements["float64"] >= elements["float16"] + elements["bfloat16"]
    return has_float_weights, has_float_weights and is_wide, has_float_weights and dtype_of(path) is None


def _model_folder(folder: Path) -> Path:
    return folder / "onnx" if any((folder / "onnx").glob("*.onnx")) else folder


def _variants_in(folder: Path, name: str) -> list[Path]:
    candidates = (folder / f"{name}{suffix}.onnx" for suffix in _core.DTYPE_OF_SUFFIX)
    return [path for path in candidates if path.is_file()]


def _owner(variant: Path, floats: list[Path]) -> Path:
    owners = floats if len(floats) == 1 else [path for path in floats if variant.stem.startswith(path.stem)]
    if not owners:
        raise Error(
            f"{variant}: its name starts with none of {', '.join(path.stem for path in floats)}",
            "give its float model as a file rather than a folder",
        )
    return max(owners, key=lambda path: (len(path.stem), path.absolute().parent.name == variant.absolute().parent.name))


def _labelled(paths: list[Path]) -> list[VariantFile]:
    paths = list({path.absolute(): path for path in paths}.values())

    def labels(path: Path) -> list[str]:
        short, folder = dtype_of(path) or path.stem, path.absolute().parent
        return [short, f"{(folder.parent if folder.name == 'onnx' else folder).name}/{short}", str(path)]

    uses = Counter(label for path in paths for label in set(labels(path)))
    return [
        VariantFile(path, dtype_of(path), next((label for label in labels(path) if uses[label] == 1), str(path)))
        for path in paths
    ]
