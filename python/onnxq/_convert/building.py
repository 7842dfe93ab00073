"""Downloads a checkpoint, and has the native code build its models."""

from __future__ import annotations

from pathlib import Path

from .. import _core
from .._calibrator import Calibrator
from .._files import scratch_folder
from .._terminal import show_progress
from . import companions
from .log import first_line, warn
from .source import Source


def has_own_models(source: Source) -> bool:
    """Whether there are float ONNX files to take. Those of sentence-transformers lack its Dense layers."""
    if companions.has_dense_layers(source) and source.safetensors():
        return False
    return bool(_core.choose_models(sorted(source.files), source.path)[0])


def build(source: Source, arguments: list[str]) -> int | str:
    """The exit status of the native `convert`, or why that does not build this checkpoint."""
    root = source.fetch([*companions.names(source), *source.safetensors()])
    with Calibrator(show_progress) as calibrator:
        status, objection = _core.build(
            ["convert", str(root), *arguments],
            calibrator,
            base_model=source.hub_name,
            tokenizer_json=_made_tokenizer(source) if _core.lacks_tokenizer_json(root) else "",
        )
    return objection or status


def _made_tokenizer(source: Source) -> str:
    """The tokenizer.json that transformers, if it is installed, makes of the older files."""
    try:
        import transformers
    except ImportError:
        return ""
    with scratch_folder() as folder:
        try:
            transformers.AutoTokenizer.from_pretrained(source.root, trust_remote_code=False).save_pretrained(folder)
            return Path(folder, "tokenizer.json").read_text(encoding="utf-8")
        except Exception as error:  # each tokenizer's library has its own
            warn(f"transformers cannot write a tokenizer.json: {first_line(error)}")
            return ""
