"""``MatMulNBitsQuantizer`` and its relatives, which store weights in blocks."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _core
from .._files import scratch_folder
from .._native import StrPath, as_strings
from ..errors import Error
from ._models import as_file, copy_model, load_model, log
from ._types import QuantFormat, is_qdq

if TYPE_CHECKING:
    import onnx

_MODES = {2: "q2", 4: "q4", 8: "q8"}
_BLOCK_SIZES = (16, 32, 64, 128, 256)
_AXES = {"MatMul": 0, "Gather": 1}


@dataclass
class DefaultWeightOnlyQuantConfig:
    block_size: int = 128
    is_symmetric: bool = False
    accuracy_level: int | None = None
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Iterable[str] | None = None
    quant_axes: Iterable[tuple[str, int]] | None = None
    bits: int = 4
    channel_wised_quantize: bool = False
    algorithm = "DEFAULT"


@dataclass
class RTNWeightOnlyQuantConfig:
    """The size of the blocks and their symmetry are the quantizer's."""

    ratios: None = None
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Iterable[str] | None = None
    algorithm = "RTN"


@dataclass
class HQQWeightOnlyQuantConfig:
    """onnxq's own search for each block's range stands in for that method."""

    block_size: int = 128
    bits: int = 4
    axis: int = 1
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Iterable[str] | None = None
    quant_axes: Iterable[tuple[str, int]] | None = None
    algorithm = "HQQ"


class _HeldModel:
    """What scripts use of onnxruntime's ``ONNXModel``. The model waits in a file until a script asks for its proto."""

    def __init__(self, model: StrPath | onnx.ModelProto) -> None:
        self._held: StrPath | onnx.ModelProto = model
        self._original = model if isinstance(model, str | os.PathLike) else None
        self._folders = contextlib.ExitStack()
        weakref.finalize(self, self._folders.close)

    @property
    def model(self) -> onnx.ModelProto:
        if isinstance(self._held, str | os.PathLike):
            self._held = load_model(self._held)
        return self._held

    @model.setter
    def model(self, proto: onnx.ModelProto) -> None:
        self._held = proto

    def save_model_to_file(self, output_path: StrPath, use_external_data_format: bool = False) -> None:
        with as_file(self._held) as path:
            copy_model(path, output_path, use_external_data_format, spare=self._original)

    def _quantize(self, **settings: Any) -> None:
        output = self._folders.enter_context(scratch_folder()) / "model.onnx"
        with as_file(self._held) as path:
            log(_core.quantize_blocks(path, output, **settings))
        self._held = output


class MatMulNBitsQuantizer:
    """4 bits for MatMul alone give onnxruntime 1.20.1's tensors. All else is onnxq's own form of the same operators."""

    def __init__(
        self,
        model: StrPath | onnx.ModelProto,
        bits: int = 4,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        nodes_to_exclude: Iterable[str] | None = None,
        nodes_to_include: Iterable[str] | None = None,
        quant_format: QuantFormat = QuantFormat.QOperator,
        op_types_to_quantize: Iterable[str] | None = None,
        quant_axes: Iterable[tuple[str, int]] | None = None,
        channel_wised_quantize: bool = False,
        algo_config: object = None,
    ) -> None:
        """As in onnxruntime, ``algo_config`` wins, and ``nodes_to_include`` takes no MatMul away."""
        algorithm = getattr(algo_config, "algorithm", "DEFAULT")
        if algorithm not in ("DEFAULT", "RTN", "HQQ") or getattr(algo_config, "ratios", None):
            raise Error(
                f"this algo_config of the algorithm {algorithm} is not supported", "use `onnxq quantize --calibrate`"
            )
        bits, block_size = getattr(algo_config, "bits", bits), getattr(algo_config, "block_size", block_size)
        level = getattr(algo_config, "accuracy_level", accuracy_level) or 0
        op_types = set(
            as_strings(
                "op_types_to_quantize", getattr(algo_config, "op_types_to_quantize", op_types_to_quantize) or "MatMul"
            )
        )
        axes = dict(getattr(algo_config, "quant_axes", quant_axes) or ())
        is_standard = is_qdq(getattr(algo_config, "quant_format", quant_format))
        if bits not in _MODES or (bits == 2 and is_standard):
            raise Error(f"bits is {bits!r}", "give 4 or 8, or 2 with QuantFormat.QOperator")
        if level not in range(5):
            raise Error(f"accuracy_level is {level!r}", "give 0 to 4")
        if not op_types <= set(_AXES) or not axes.items() <= _AXES.items():
            raise Error(f"only {_AXES} are supported as operators and their axes, not {axes or sorted(op_types)}")
        if getattr(algo_config, "channel_wised_quantize", channel_wised_quantize):
            raise Error("channel_wised_quantize is not supported", "leave it out")
        _check_block_size(block_size)
        symmetric = algorithm != "HQQ" and bool(getattr(algo_config, "is_symmetric", is_symmetric))
        self._notes = []
        if bits == 8 and (block_size != 32 or not symmetric):
            self._notes.append("8-bit weights are symmetric, and in blocks of 32")
        self.model = _HeldModel(model)
        self._settings = {
            "mode": _MODES[bits],
            "compat": bits == 4 and op_types == {"MatMul"} and not is_standard and algorithm != "HQQ",
            "is_standard": is_standard,
            "block_size": 32 if bits == 8 else block_size,
            "is_symmetric": symmetric,
            "accuracy_level": level,
            "quant_type": 1,
            "op_types": op_types,
            "excluded_names": set(as_strings("nodes_to_exclude", nodes_to_exclude or ())),
        }

    def process(self) -> None:
        log(self._notes)
        self.model._quantize(**self._settings)


class MatMul4BitsQuantizer(MatMulNBitsQuantizer):
    """The name until onnxruntime 1.21, whose arguments lack ``bits``."""

    def __init__(self, model: StrPath | onnx.ModelProto, *arguments: Any, **keywords: Any) -> None:
        super().__init__(model, 4, *arguments, **keywords)


class MatMulBnb4Quantizer:
    """Writes onnxruntime 1.20.1's tensors."""

    FP4, NF4 = 0, 1

    def __init__(
        self,
        model: StrPath | onnx.ModelProto,
        quant_type: int,
        block_size: int,
        nodes_to_exclude: Iterable[str] | None = None,
    ) -> None:
        if quant_type not in (self.FP4, self.NF4):
            raise Error(f"quant_type is {quant_type!r}", "give MatMulBnb4Quantizer.FP4 or MatMulBnb4Quantizer.NF4")
        _check_block_size(block_size)
        self.model = _HeldModel(model)
        excluded_names = set(as_strings("nodes_to_exclude", nodes_to_exclude or ()))
        self._settings = {"block_size": block_size, "quant_type": quant_type, "excluded_names": excluded_names}

    def process(self) -> None:
        usual = {"is_standard": False, "is_symmetric": True, "accuracy_level": 0, "op_types": set[str]()}
        self.model._quantize(mode="bnb4", compat=True, **usual, **self._settings)


def _check_block_size(block_size: int) -> None:
    if block_size not in _BLOCK_SIZES:
        raise Error(f"block_size is {block_size!r}", f"give one of {', '.join(map(str, _BLOCK_SIZES))}")
