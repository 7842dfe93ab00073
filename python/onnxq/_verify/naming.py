"""What to call a model on a page that is passed on: no local path."""

from __future__ import annotations

import re
from pathlib import Path

from .._measure.inputs.assets import Assets


def model_name(given: Path, first_model: Path) -> str:
    """Its name on the Hub if its config or its place in the Hub's cache tells, else that of its folder or file."""
    config = Assets(first_model).config
    folder = first_model.absolute().parent
    root = folder.parent if folder.name == "onnx" else folder
    if root.parent.name == "snapshots" and root.parent.parent.name.startswith("models--"):
        return root.parent.parent.name.removeprefix("models--").replace("--", "/")
    named = config.get("_name_or_path")
    if isinstance(named, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", named):
        return named
    return root.resolve().name if config or given.is_dir() else given.name
