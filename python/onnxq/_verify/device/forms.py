"""What a model's operators tell of it on the runtimes of Transformers.js 4. docs/modes.md has the measurements."""

from __future__ import annotations

from collections import Counter

from ...reports import InspectReport
from ..report import DeviceResult

SLOWER = 1.1  # times the float model's time; less is within the noise

# In WebAssembly, as multiples of float32's time, for one row and for 64.
_WASM_TIMES = {
    **dict.fromkeys(("MatMul", "FusedMatMul", "Gemm", "Conv", "FusedConv", "ConvTranspose"), (1.0, 1.0)),
    **dict.fromkeys(
        ("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QLinearMatMul", "QGemm", "QAttention"),
        (2.7, 0.43),
    ),
    **dict.fromkeys(("ConvInteger", "QLinearConv"), (0.54, 0.54)),
    "MatMulNBits": (30.0, 1.5),
    "MatMulBnb4": (11.0, 1.3),
}
_UNPACKED_EACH_RUN = (33.0, 1.8)  # a DequantizeLinear before a MatMul
_STATIC = (0.4, 0.4)
_NOT_ON_THE_GPU = ("Integer", "QLinear", "DynamicQuantize", "QGemm", "QAttention", "MatMulBnb4")
_NEWEST_IR, _NEWEST_OPSET = 13, 26
_WASM_MEMORY = 4 << 30


def estimate(model: InspectReport, device: str, *, decodes: bool) -> DeviceResult:
    """A model that ``decodes`` spends its time on one token after another."""
    operators = Counter({one["name"].rpartition(".")[2]: one["count"] for one in model["operators"]})
    result = DeviceResult(_refusal(model, operators, device), estimated=True)
    if device == "wasm":
        result.relative_time = _wasm_time(model, operators, 0 if decodes else 1)
        result.slower = result.relative_time > SLOWER
    elif on_cpu := [name for name in operators if any(part in name for part in _NOT_ON_THE_GPU)]:
        result.slower, result.remark = True, f"{', '.join(sorted(on_cpu))} would run on the CPU"
    return result


def _refusal(model: InspectReport, operators: Counter[str], device: str) -> str | None:
    opset = next((one["version"] for one in model["opsets"] if one["domain"] == "ai.onnx"), 0)
    if model["ir_version"] > _NEWEST_IR or opset > _NEWEST_OPSET:
        return f"the client loads at most IR version {_NEWEST_IR} and opset {_NEWEST_OPSET}"
    if device == "wasm" and operators["GatherBlockQuantized"]:
        return "the client's WebAssembly has no GatherBlockQuantized"
    if device == "wasm" and model["bytes"] >= _WASM_MEMORY:
        return "it is larger than WebAssembly's memory"
    return None


def _wasm_time(model: InspectReport, operators: Counter[str], column: int) -> float:
    """The mean over the products, each counted once."""
    times = dict(_WASM_TIMES)
    dequantized = sum(one["bytes"] for one in model["bytes_by_reader"] if one["name"] == "DequantizeLinear")
    if dequantized > model["bytes"] / 2 and operators["QuantizeLinear"]:
        times |= dict.fromkeys(("Conv", "MatMul", "Gemm"), _STATIC)
    elif dequantized > model["bytes"] / 2:
        times |= dict.fromkeys(("MatMul", "Gemm"), _UNPACKED_EACH_RUN)
    count = sum(operators[name] for name in times)
    return sum(operators[name] * pair[column] for name, pair in times.items()) / count if count else 1.0
