"""onnxruntime's enumerations. The functions here take that package's own members too."""

from __future__ import annotations

import abc
import enum
from typing import Any

from ..errors import Error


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
    QOperator = 0
    QDQ = 1

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def from_string(format: str) -> QuantFormat:
        if format not in QuantFormat.__members__:
            raise ValueError(f"{format!r} is none of {', '.join(QuantFormat.__members__)}")
        return QuantFormat[format]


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


def is_qdq(quant_format: object) -> bool:
    name = getattr(quant_format, "name", None)
    if name not in QuantFormat.__members__:
        raise Error(f"quant_format takes QuantFormat.QDQ or QuantFormat.QOperator, not {quant_format!r}")
    return name == "QDQ"


def is_signed(name: str, quant_type: object) -> bool:
    """Takes onnxruntime's own QuantType too, and the number of an element type."""
    tensor_type = getattr(quant_type, "tensor_type", quant_type)
    if tensor_type not in (QuantType.QInt8.tensor_type, QuantType.QUInt8.tensor_type):
        raise Error(
            f"{name} takes QuantType.QInt8 or QuantType.QUInt8, not {quant_type!r}",
            "MatMulNBitsQuantizer and onnxq.quantize write 4-bit models",
        )
    return tensor_type == QuantType.QInt8.tensor_type
