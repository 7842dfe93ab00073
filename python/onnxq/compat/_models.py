"""Between the core, which works on files, and scripts, which also pass ``onnx.ModelProto`` around."""

from __future__ import annotations

import contextlib
import copy
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _core
from .._files import scratch_folder
from .._native import StrPath, inspect
from ..errors import Error

if TYPE_CHECKING:
    import onnx


@contextlib.contextmanager
def as_file(model: StrPath | onnx.ModelProto) -> Iterator[StrPath]:
    if isinstance(model, str | os.PathLike):
        yield model
        return
    if type(model).__name__ != "ModelProto":
        raise TypeError(f"the model must be a path or an onnx.ModelProto, not {type(model).__name__}")
    import onnx

    with scratch_folder() as folder:
        path = os.fspath(folder / "model_input.onnx")
        # External data lets the model exceed 2 GB. Saving it empties the tensors, hence the copy.
        onnx.save_model(copy.deepcopy(model), path, save_as_external_data=True, convert_attribute=True)
        yield path


def load_model(path: StrPath) -> onnx.ModelProto:
    """The whole model in memory. onnxq infers shapes itself, so none are added."""
    import onnx

    return onnx.load(os.fspath(path), format="protobuf")


def copy_model(model: StrPath, output: StrPath, external_data: bool, *, spare: StrPath | None = None) -> None:
    """``spare`` is the user's model, which ``output`` may replace. Its data files may serve others, and must stay."""
    name = Path(output).name
    for data in map(Path, inspect(spare)["data_files"]) if spare is not None and name else ():
        is_hit = (
            data.name == name or data.name.startswith(f"{name}_data") or (external_data and data.name == f"{name}.data")
        )
        if is_hit and data.parent.resolve() == Path(output).parent.resolve():
            raise Error(f"{output}: the output would overwrite the input {data}", "choose another name for the output")
    _core.copy_model(model, output, external_data=bool(external_data), half_ports=set())


def log(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("onnxq").warning("%s", warning)
