"""Writes Transformers.js' variants of a model with onnxruntime's own tools: the contender in speed.py.

Usage: python onnxruntime_tools.py MODEL FOLDER MODE...
"""

from __future__ import annotations

import sys
from pathlib import Path

import onnx


def eight_bit(source: Path, target: Path, signed: bool) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    weight_type = QuantType.QInt8 if signed else QuantType.QUInt8
    quantize_dynamic(source, target, weight_type=weight_type, extra_options={"EnableSubgraph": True})


def four_bit(model: onnx.ModelProto, bnb: bool) -> onnx.ModelProto:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    if bnb:
        quantizer = MatMulBnb4Quantizer(model, quant_type=1, block_size=64)
    else:
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    result: onnx.ModelProto = quantizer.model.model
    return result


def half(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    result: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    return result


def write(source: Path, target: Path, mode: str) -> None:
    if mode in ("q8", "int8", "uint8"):
        eight_bit(source, target, signed=mode != "uint8")
        return
    model = onnx.load(source)
    if mode in ("q4", "q4f16", "bnb4"):
        model = four_bit(model, bnb=mode == "bnb4")
    if mode in ("fp16", "q4f16"):
        model = half(model)
    onnx.save(model, target)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        write(Path(sys.argv[1]), Path(sys.argv[2]) / f"{name}.onnx", name)
