"""The float models that a path means. The core decides what each file is."""

from __future__ import annotations

from pathlib import Path

from .. import _core
from ..errors import Error


def float_models_in(folder: Path) -> list[Path]:
    """Those of this very folder."""
    files, _ = _core.choose_models([path.name for path in folder.glob("*.onnx") if path.is_file()], folder.joinpath)
    return [folder / file for file in files.values()]


def check_exist(*paths: Path) -> None:
    for path in paths:
        if not path.exists():
            raise Error(f"{path}: no such file or folder", "give an .onnx file, or a folder that holds some")


def floats_at(model: Path) -> tuple[dict[Path, str], list[str]]:
    """As ``find_float_models``, but there may be none."""
    if model.is_file():
        return {model: model.stem}, []
    paths, notes = _core.find_models(model)
    return {Path(path): name for name, path in paths.items()}, notes


def find_float_models(model: Path) -> tuple[dict[Path, str], list[str]]:
    """The file itself or the float models of a folder, with the names that a recipe gives them; and notes."""
    check_exist(model)
    floats, notes = floats_at(model)
    if not floats:
        raise Error(f"{model}: no float model here or in its onnx folder", "give the original, not a quantized variant")
    return floats, notes
