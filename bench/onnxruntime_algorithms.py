"""Each 4-bit algorithm of onnxruntime's own quantizer, on the same weights as onnxq.

That quantizer takes neither Gemm nor, in most algorithms, a subgraph. So each weight goes through it as a model of one
MatMul, and what that model then multiplies by is put back into the float model.
"""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxq._measure.runtime import Array
from onnxruntime.quantization import matmul_nbits_quantizer as nbits
from onnxruntime.quantization.neural_compressor import weight_only
from subject import Subject

BLOCK = 32
# NVAWQ, the only other one, needs NVIDIA's modelopt and a GPU. All have zero points, which suit them best.
ALGORITHMS: dict[str, Callable[[Callable[[], Array]], Any]] = {
    "default": lambda _: nbits.DefaultWeightOnlyQuantConfig(block_size=BLOCK, is_symmetric=False),
    "RTN": lambda _: nbits.RTNWeightOnlyQuantConfig(),
    "k_quant": lambda _: nbits.KQuantWeightOnlyQuantConfig(),
    "HQQ": lambda _: nbits.HQQWeightOnlyQuantConfig(block_size=BLOCK),
    "GPTQ": lambda hessian: nbits.GPTQWeightOnlyQuantConfig([{"x": _rows_with(hessian())}]),
}


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def common_weights(copy: Path) -> set[str]:
    """The matrices that are only multiplied by, from the right. That leaves out embeddings and tied heads."""
    model = onnx.load(copy, load_external_data=False)
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    suited: set[str] = set()
    others: set[str] = set()
    for node in _nodes(model.graph):
        is_product = node.op_type in ("MatMul", "Gemm") and not any(
            one.i for one in node.attribute if one.name == "transB"
        )
        for index, name in enumerate(node.input):
            (suited if is_product and index == 1 else others).add(name)
    return matrices & suited - others


def measure(subject: Subject, weights: dict[Path, set[str]], algorithm: str) -> tuple[float, float]:
    """The error, and the seconds in GPTQ's solver alone: without gathering inputs, packing, reading or writing."""

    def change(file: Path, name: str, values: Array) -> Array:
        if name not in weights[file]:
            return values
        return _round_trip(values, ALGORITHMS[algorithm](lambda: subject.hessian(file, name)))

    subject.say(f"onnxruntime's {algorithm}")
    with _timed_solver() as seconds:
        return subject.error_with(change), sum(seconds)


@contextlib.contextmanager
def _timed_solver() -> Iterator[list[float]]:
    seconds: list[float] = []
    solve = weight_only.gptq

    def timed(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = solve(*arguments, **keywords)
        seconds.append(time.perf_counter() - start)
        return result

    with mock.patch.object(weight_only, "gptq", timed), mock.patch.object(weight_only, "simple_progress_bar"):
        yield seconds


def _rows_with(hessian: Array) -> Array:
    """Inputs with this Hessian, which is all that GPTQ takes from them."""
    ridge = np.eye(len(hessian)) * 1e-5 * hessian.diagonal().mean()  # far below its own damping
    return np.linalg.cholesky(hessian + ridge).T[None].astype(np.float32)


def _round_trip(weight: Array, config: Any) -> Array:
    depth, channels = weight.shape
    ports = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "rows", size])
        for name, size in (("x", depth), ("y", channels))
    ]
    body = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"], "product")],
        "one",
        ports[:1],
        ports[1:],
        [numpy_helper.from_array(weight, "w")],
    )
    model = helper.make_model(
        body, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)], ir_version=8
    )
    logging.disable(logging.INFO)
    quantizer = nbits.MatMulNBitsQuantizer(model, block_size=BLOCK, is_symmetric=False, algo_config=config)
    with contextlib.redirect_stdout(sys.stderr):
        quantizer.process()
    result: onnx.ModelProto = quantizer.model.model
    if [node.op_type for node in result.graph.node] != ["MatMulNBits"]:
        raise RuntimeError(f"onnxruntime's {config.algorithm} left a weight in float")
    session = onnxruntime.InferenceSession(result.SerializeToString(), providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {"x": np.eye(depth, dtype=np.float32)[None]})[0][0])
