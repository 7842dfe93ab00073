"""Stands in for ``quantize_dynamic`` and ``quantize_static`` of ``onnxruntime.quantization``, version 1.20.1."""

from __future__ import annotations

import abc
import contextlib
import copy
import enum
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._measure import require_runtime
from ._native import StrPath, as_strings, inspect
from .errors import Error

if TYPE_CHECKING:
    import onnx

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "QuantFormat",
    "QuantType",
    "quantize_dynamic",
    "quantize_static",
]


class QuantType(enum.Enum):
    """All of onnxruntime's members. The functions here take the first two."""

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


class QuantFormat(enum.Enum):
    """``quantize_static`` writes QDQ."""

    QOperator = 0
    QDQ = 1

    def __str__(self) -> str:
        return self.name


class CalibrationMethod(enum.Enum):
    """Entropy and Distribution both give the range of the least squared error."""

    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class CalibrationDataReader(abc.ABC):
    """Any object with ``get_next`` will do."""

    @abc.abstractmethod
    def get_next(self) -> dict[str, Any] | None:
        """The next feed, with arrays by the names of the inputs; None after the last."""

    def __iter__(self) -> CalibrationDataReader:
        return self

    def __next__(self) -> dict[str, Any]:
        if (feed := self.get_next()) is None:
            raise StopIteration
        return feed


# For each of these extra options, the values that ask for what onnxq does anyway.
_FIXED_DYNAMIC_OPTIONS: dict[str, tuple[object, ...]] = {
    "ActivationSymmetric": (False, None),
    "DefaultTensorType": (1,),  # onnx.TensorProto.FLOAT
    "ForceQuantizeNoInputCheck": (False, None),
    "MatMulConstBOnly": (True,),
    "MinimumRealRange": (None,),
    "TensorQuantOverrides": ({},),
    "extra.Sigmoid.nnapi": (False, True),  # Dynamic quantization leaves Sigmoid alone.
}
_FIXED_STATIC_OPTIONS: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(
        ("AddQDQPairToWeight", "DedicatedQDQPair", "EnableSubgraph", "ForceQuantizeNoInputCheck"), (False,)
    ),
    **dict.fromkeys(("CalibMovingAverage", "CalibTensorRangeSymmetric", "SmoothQuant", "UseQDQContribOps"), (False,)),
    "MatMulConstBOnly": (True,),
    "MinimumRealRange": (None,),
    "OpTypesToExcludeOutputQuantization": ([],),
    "QuantizeBias": (True,),
    "TensorQuantOverrides": ({},),
    "WeightSymmetric": (True, None),
}
_RANGES = {"MinMax": "minmax", "Percentile": "percentile", "Entropy": "mse", "Distribution": "mse"}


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
    is_signed = _is_signed("weight_type", weight_type)
    extra = dict(extra_options or {})
    in_subgraphs = bool(extra.pop("EnableSubgraph", False))
    weight_symmetric = extra.pop("WeightSymmetric", None)
    _check_fixed_options(extra, _FIXED_DYNAMIC_OPTIONS, ["EnableSubgraph", "WeightSymmetric"])
    op_types, names, excluded_names = _node_choice(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)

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
    _log(warnings)


def quantize_static(
    model_input: StrPath | onnx.ModelProto,
    model_output: StrPath,
    calibration_data_reader: CalibrationDataReader,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType | None = None,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """Takes the arguments of onnxruntime 1.20.1's function of this name, and writes onnxq's own QDQ model.

    One default differs. Without ``activation_type``, activations are QUInt8, which gives the same numbers as QInt8 and
    is much faster on x86; with the extra option ``ActivationSymmetric`` they are QInt8.

    It needs the ``verify`` extra. Bad input, and an argument that cannot be honoured, raise ``onnxq.Error``.
    """
    if getattr(quant_format, "name", None) != "QDQ":
        raise Error(
            f"quant_format takes QuantFormat.QDQ, not {quant_format!r}",
            "onnxruntime turns QDQ into the same operators at load",
        )
    if (ranges := _RANGES.get(getattr(calibrate_method, "name", ""))) is None:
        raise Error(f"calibrate_method takes a CalibrationMethod, not {calibrate_method!r}")
    if not callable(getattr(calibration_data_reader, "get_next", None)):
        raise TypeError(f"calibration_data_reader takes an object with get_next(), not {calibration_data_reader!r}")
    extra = dict(extra_options or {})
    symmetric, percentile = extra.pop("ActivationSymmetric", False), extra.pop("CalibPercentile", 99.999)
    extra.pop("CalibMaxIntermediateOutputs", None)  # Memory does not grow with the number of feeds.
    _check_fixed_options(
        extra, _FIXED_STATIC_OPTIONS, ["ActivationSymmetric", "CalibMaxIntermediateOutputs", "CalibPercentile"]
    )
    if not 50 < percentile <= 100:
        raise Error(f"the extra option CalibPercentile is {percentile!r}", "give a number above 50 and up to 100")
    is_signed = _is_signed("weight_type", weight_type)
    if activation_type is None:
        signed_activations = is_signed and bool(symmetric)
    else:
        signed_activations = _is_signed("activation_type", activation_type)
    if signed_activations and not is_signed:
        raise Error("onnxruntime has no kernels for QInt8 activations with QUInt8 weights", "use QInt8 weights")
    op_types, names, excluded_names = _node_choice(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    require_runtime()
    from ._measure.calibration.observer import calibrate_on_feeds

    with _as_file(model_input) as path, tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        calibration = Path(folder) / "calibration.safetensors"
        calibrate_on_feeds(Path(path), iter(lambda: calibration_data_reader.get_next() or None, None), calibration)
        warnings = _core.quantize_static(
            path,
            model_output,
            calibration,
            per_channel=bool(per_channel),
            reduce_range=bool(reduce_range),
            is_signed=is_signed,
            op_types=op_types,
            names=names,
            excluded_names=excluded_names,
            ranges=ranges,
            percentile=float(percentile),
            signed_activations=signed_activations,
            symmetric_activations=bool(symmetric),
            external_data=bool(use_external_data_format),
        )
    _log(warnings)


def _node_choice(
    op_types: Iterable[str] | None, names: Iterable[str] | None, excluded_names: Iterable[str] | None
) -> tuple[set[str], set[str], set[str]]:
    return (
        set(as_strings("op_types_to_quantize", op_types or ())),
        set(as_strings("nodes_to_quantize", names or ())),
        set(as_strings("nodes_to_exclude", excluded_names or ())),
    )


def _log(warnings: list[str]) -> None:
    for warning in warnings:
        logging.getLogger("onnxq").warning("%s", warning)


def _is_signed(name: str, quant_type: object) -> bool:
    """Takes onnxruntime's own QuantType too, and the number of an element type."""
    tensor_type = getattr(quant_type, "tensor_type", quant_type)
    if tensor_type not in (QuantType.QInt8.tensor_type, QuantType.QUInt8.tensor_type):
        raise Error(
            f"{name} takes QuantType.QInt8 or QuantType.QUInt8, not {quant_type!r}",
            "onnxq.quantize writes 4-bit and float16 models",
        )
    return tensor_type == QuantType.QInt8.tensor_type


def _check_fixed_options(
    options: Mapping[str, object], fixed: Mapping[str, tuple[object, ...]], free: list[str]
) -> None:
    for name, value in options.items():
        if name not in fixed:
            known = ", ".join([*free, *fixed])
            raise Error(f"extra_options has the unknown key {name!r}", f"the keys are {known}")
        if value not in fixed[name]:
            raise Error(
                f"the extra option {name} = {value!r} is not supported",
                f"leave it out, or give it {fixed[name][0]!r}",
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
