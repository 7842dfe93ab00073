"""Stands in for ``onnxruntime.quantization`` and for the float16 converter of onnxruntime and onnxconverter-common."""

import sys

from ._blocks import (
    DefaultWeightOnlyQuantConfig,
    HQQWeightOnlyQuantConfig,
    MatMul4BitsQuantizer,
    MatMulBnb4Quantizer,
    MatMulNBitsQuantizer,
    RTNWeightOnlyQuantConfig,
)
from ._eight_bit import quantize_dynamic, quantize_static
from ._floats import convert_float_to_float16, convert_float_to_float16_model_path, quant_pre_process
from ._models import load_model as load_model_with_shape_infer
from ._types import CalibrationDataReader, CalibrationMethod, QuantFormat, QuantType

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "DefaultWeightOnlyQuantConfig",
    "HQQWeightOnlyQuantConfig",
    "MatMul4BitsQuantizer",
    "MatMulBnb4Quantizer",
    "MatMulNBitsQuantizer",
    "QuantFormat",
    "QuantType",
    "RTNWeightOnlyQuantConfig",
    "convert_float_to_float16",
    "convert_float_to_float16_model_path",
    "load_model_with_shape_infer",
    "quant_pre_process",
    "quantize_dynamic",
    "quantize_static",
]

# Scripts also reach these names through the modules that hold them there. Here each of those is this one.
_package = sys.modules[__name__]
calibrate = float16 = preprocess = quant_utils = shape_inference = _package
matmul_4bits_quantizer = matmul_bnb4_quantizer = matmul_nbits_quantizer = _package
sys.modules.update(
    {f"{__name__}.{name}": _package for name, value in vars(_package).items() if value is _package and name[0] != "_"}
)
