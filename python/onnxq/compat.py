"""Stands in for ``quantize_dynamic`` and ``QuantType`` of ``onnxruntime.quantization``, version 1.20.1."""

from __future__ import annotations

import contextlib
import copy
import enum
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from . import _core
from ._native import StrPath, as_strings, inspect
from .errors import Error

if TYPE_CHECKING:
    import onnx

__all__ = ["QuantType", "quantize_dynamic"]


class QuantType(enum.Enum):
    """All of onnxruntime's members. ``quantize_dynamic`` takes the first two."""

    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def from_string(t: str) -> QuantType:
        if t not in QuantType.__members__:
            raise ValueError(f"{t!r} is none of {', '.join(QuantType.__members__)}")
        return QuantType[t]

    @property
    def tensor_type(self) -> int:
        """The element type, as ``onnx.TensorProto`` numbers it."""
        return (3, 2, 17, 5, 4, 22, 21)[self.value]


# For each of these extra options, the values that ask for what onnxq does anyway.
_FIXED_OPTIONS: dict[str, tuple[object, ...]] = {
    "ActivationSymmetric": (False, None),
    "DefaultTensorType": (1,),  # onnx.TensorProto.FLOAT
    "ForceQuantizeNoInputCheck": (False, None),
    "MatMulConstBOnly": (True,),
    "MinimumRealRange": (None,),
    "TensorQuantOverrides": ({},),
    "extra.Sigmoid.nnapi": (False, True),  # Dynamic quantization leaves Sigmoid alone.
}


def quantize_dynamic(
    model_input: StrPath | onnx.ModelProto,
    model_output: StrPath,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, object] | None = None,
) -> None:
    """Writes the tensors and operators that onnxruntime 1.20.1's function of this name writes.

    Where that function fails or writes a wrong model, this one writes a right one and logs a warning. Bad input, and
    an argument that cannot be honoured, raise ``onnxq.Error``.
    """
    is_signed = _is_signed(weight_type)
    extra = dict(extra_options or {})
    in_subgraphs = bool(extra.pop("EnableSubgraph", False))
    weight_symmetric = extra.pop("WeightSymmetric", None)
    _check_fixed_options(extra)
    op_types = set(as_strings("op_types_to_quantize", op_types_to_quantize or ()))
    names = set(as_strings("nodes_to_quantize", nodes_to_quantize or ()))
    excluded_names = set(as_strings("nodes_to_exclude", nodes_to_exclude or ()))

    with _as_file(model_input) as path:
        if weight_symmetric is not None:
            _check_symmetry(bool(weight_symmetric), is_signed, path)
        warnings = _core.quantize_dynamic(
            path,
            model_output,
            per_channel=bool(per_channel),
            reduce_range=bool(reduce_range),
            is_signed=is_signed,
            op_types=op_types,
            names=names,
            excluded_names=excluded_names,
            in_subgraphs=in_subgraphs,
            external_data=bool(use_external_data_format),
        )
    for warning in warnings:
        logging.getLogger("onnxq").warning("%s", warning)


def _is_signed(weight_type: object) -> bool:
    """Takes onnxruntime's own QuantType too, and the number of an element type."""
    tensor_type = getattr(weight_type, "tensor_type", weight_type)
    if tensor_type not in (QuantType.QInt8.tensor_type, QuantType.QUInt8.tensor_type):
        raise Error(
            f"weight_type takes QuantType.QInt8 or QuantType.QUInt8, not {weight_type!r}",
            "onnxq.quantize writes 4-bit and float16 models",
        )
    return tensor_type == QuantType.QInt8.tensor_type


def _check_fixed_options(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in _FIXED_OPTIONS:
            known = ", ".join(["EnableSubgraph", "WeightSymmetric", *_FIXED_OPTIONS])
            raise Error(f"extra_options has the unknown key {name!r}", f"the keys are {known}")
        if value not in _FIXED_OPTIONS[name]:
            raise Error(
                f"the extra option {name} = {value!r} is not supported",
                f"leave it out, or give it {_FIXED_OPTIONS[name][0]!r}",
            )


def _check_symmetry(symmetric: bool, is_signed: bool, model: StrPath) -> None:
    # An LSTM's weights are int8 whatever the weight type.
    if symmetric != is_signed or (
        not symmetric and any(operator["name"] == "LSTM" for operator in inspect(model)["operators"])
    ):
        raise Error(
            f"the extra option WeightSymmetric = {symmetric} is not supported for these weights",
            "leave it out: int8 weights, which an LSTM's always are, are symmetric, and uint8 weights are not",
        )


@contextlib.contextmanager
def _as_file(model: StrPath | onnx.ModelProto) -> Iterator[StrPath]:
    if isinstance(model, str | os.PathLike):
        yield model
        return
    if type(model).__name__ != "ModelProto":
        raise TypeError(f"model_input takes a path or an onnx.ModelProto, not {type(model).__name__}")
    import onnx

    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        path = os.path.join(folder, "model_input.onnx")
        # External data lets the model exceed 2 GB. Saving it empties the tensors, hence the copy.
        onnx.save_model(copy.deepcopy(model), path, save_as_external_data=True, convert_attribute=True)
        yield path
