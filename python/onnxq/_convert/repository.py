"""Builds the float repository in a temporary folder, and moves it into place."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from .. import _core
from .._files import clear_leftovers, nearest_folder, scratch_folder
from . import companions, layout
from .log import say, warn
from .source import Source

MAX_INLINE_BYTES = 1_900_000_000  # protobuf ends at 2 GiB


@contextlib.contextmanager
def staging(output: Path) -> Iterator[Path]:
    """A temporary folder on the file system of `output`, which may not exist yet."""
    clear_leftovers(output.absolute().parent)  # from a run that was killed before `output` existed
    with scratch_folder(nearest_folder(output)) as folder:
        yield folder


def build(
    source: Source,
    folder: Path,
    wanted: Collection[str],
    *,
    force_export: bool = False,
    task: str | None = None,
    trust_remote_code: bool = False,
    variants_follow: bool = True,
) -> None:
    """Fills the empty `folder`. `wanted` names optional parts to include."""
    text_generator = layout.is_text_generator(source.read_json("config.json"))
    companions.copy(source, folder)
    files, notes = ({}, []) if force_export or task else _core.choose_models(sorted(source.files), source.path)
    for note in notes:
        warn(note)
    if companions.has_dense_layers(source):
        warn("the Dense layers of sentence-transformers are copied, but these ONNX models do not apply them")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        exported = not files
        if exported:
            from .export import export  # imports torch, which a repository with ONNX files does without

            files = export(source, folder, Path(scratch), wanted, task, trust_remote_code)
            source = Source.folder(Path(scratch))
            text_generator = text_generator or (layout.MODEL in files and layout.CACHED in files)

        (folder / "onnx").mkdir()
        for name, inputs in layout.plan(files, wanted, text_generator).items():
            say(f"writing onnx/{name}.onnx")
            _core.write_float_model(
                [files[part] for part in inputs],
                source.path,
                folder / "onnx" / f"{name}.onnx",
                tie_heads=exported,
                max_file_size=MAX_INLINE_BYTES,
            )
    companions.describe_models(folder, variants_follow)
    companions.adapt(folder)


def publish(folder: Path, output: Path) -> None:
    """Moves config.json last: clients read it first, so they see all of the repository or none."""
    _core.check_holds_no_model(output)
    output.mkdir(parents=True, exist_ok=True)
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == "config.json"):
        if entry.is_dir() and (output / entry.name).is_dir():
            shutil.copytree(entry, output / entry.name, dirs_exist_ok=True)
        else:
            entry.rename(output / entry.name)
