"""Generates models of any size for scale.py, a block at a time, with the result that each should give."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Generated:
    path: Path
    feed: dict[str, NDArray[np.float32] | NDArray[np.int64]]
    expected: Floats  # the float model's only output

    def files(self) -> list[Path]:
        return sorted(self.path.parent.iterdir())


def _blocks(count: int, rows: int, columns: int) -> Iterator[Floats]:
    """Gaussian matrices that all differ, so that none can be stored once for two. Each is a window on one pool."""
    pool = np.random.default_rng(0).standard_normal(rows * columns + count, np.float32)
    for index in range(count):
        yield pool[index : index + rows * columns].reshape(rows, columns)


def _row(width: int) -> Floats:
    return np.random.default_rng(1).standard_normal((1, width), np.float32)


def _external(name: str, shape: list[int], location: str, offset: int) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, "offset": offset, "length": 4 * shape[0] * shape[1]}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _model(
    nodes: list[onnx.NodeProto], tensors: list[TensorProto], input_type: int = TensorProto.FLOAT
) -> onnx.ModelProto:
    x = helper.make_tensor_value_info("x", input_type, [None, None] if input_type == TensorProto.FLOAT else [None])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, None])
    graph = helper.make_graph(nodes, "large", [x], [y], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _products(count: int) -> list[onnx.NodeProto]:
    """y holds x times each weight, side by side, so that a fault in any weight shows."""
    nodes = [helper.make_node("MatMul", ["x", f"w{index:06}"], [f"y{index}"]) for index in range(count)]
    return [*nodes, helper.make_node("Concat", [node.output[0] for node in nodes], ["y"], axis=1)]


def external_layers(folder: Path, count: int, width: int, files: int = 1) -> Generated:
    """``count`` square weights, dealt among ``files`` data files."""
    x, tensors, results = _row(width), [], []
    for index, weight in enumerate(_blocks(count, width, width)):
        location = f"weights_{index % files}.bin"
        with (folder / location).open("ab") as file:
            tensors.append(_external(f"w{index:06}", [width, width], location, file.tell()))
            file.write(weight.data)
        results.append(x @ weight)
    onnx.save(_model(_products(count), tensors), folder / "model.onnx")
    return Generated(folder / "model.onnx", {"x": x}, np.concatenate(results, axis=1))


def embedding(folder: Path, blocks: int, rows: int = 1024, width: int = 4096) -> Generated:
    """One table of ``blocks * rows`` rows. The feed reads the last row of each block."""
    results = []
    with (folder / "table.bin").open("wb") as file:
        for block in _blocks(blocks, rows, width):
            file.write(block.data)
            results.append(block[-1])
    table = _external("table", [blocks * rows, width], "table.bin", 0)
    onnx.save(
        _model([helper.make_node("Gather", ["table", "x"], ["y"])], [table], TensorProto.INT64), folder / "model.onnx"
    )
    return Generated(
        folder / "model.onnx", {"x": np.arange(1, blocks + 1, dtype=np.int64) * rows - 1}, np.stack(results)
    )


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def constant_nodes(folder: Path, count: int, width: int) -> Generated:
    """Weights inside the model's own file. Messages laid end to end merge, so the graph is written node by node."""

    def constant(index: int, weight: Floats) -> bytes:
        node = helper.make_node("Constant", [], [f"w{index:06}"], value=numpy_helper.from_array(weight))
        return bytes(onnx.GraphProto(node=[node]).SerializeToString())

    x, results, model = _row(width), [], _model(_products(count), [])
    rest = model.graph.SerializeToString()
    model.ClearField("graph")
    graph_size = count * len(constant(0, np.zeros((width, width), np.float32))) + len(rest)
    with (folder / "model.onnx").open("wb") as file:
        file.write(model.SerializeToString() + b"\x3a" + _varint(graph_size))  # Field 7 is the graph.
        for index, weight in enumerate(_blocks(count, width, width)):
            file.write(constant(index, weight))
            results.append(x @ weight)
        file.write(rest)
    return Generated(folder / "model.onnx", {"x": x}, np.concatenate(results, axis=1))


def many_nodes(folder: Path, count: int, width: int = 64) -> Path:
    """One chain, in which every hundredth node is a MatMul with its own weight."""
    weights, nodes, tensors = _blocks(count // 100 + 1, width, width), [], []
    for index in range(count):
        value, result = f"v{index}" if index else "x", f"v{index + 1}" if index + 1 < count else "y"
        if index % 100 == 0:
            tensors.append(numpy_helper.from_array(next(weights), f"w{index:06}"))
            nodes.append(helper.make_node("MatMul", [value, f"w{index:06}"], [result]))
        elif index % 2:
            nodes.append(helper.make_node("Tanh", [value], [result]))
        else:
            nodes.append(helper.make_node("Add", [value, "x"], [result]))
    onnx.save(_model(nodes, tensors), folder / "model.onnx")
    return folder / "model.onnx"
