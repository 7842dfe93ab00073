"""Facts read from an ONNX graph: its layers, its element types and where its bytes are."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ..errors import Error
from .report import Storage, Tensor

Scope = tuple[str, ...]  # the names of the If branches that lead to a graph

_WEIGHT_READERS = {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "Gather", "LSTM", "GRU", "RNN", "Attention"}
_VIEWS = {"Identity", "Transpose", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_NEVER_FLOAT = {
    *("Shape", "Size", "NonZero", "ArgMax", "ArgMin", "IsNaN", "IsInf", "QuantizeLinear"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "MatMulInteger", "ConvInteger"),
}
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)
_SMALLEST_WEIGHT = 64
_STORED_AS: dict[int, tuple[str, float]] = {
    TensorProto.FLOAT: ("float32", 4),
    TensorProto.FLOAT16: ("float16", 2),
    TensorProto.INT8: ("8-bit or packed", 1),
    TensorProto.UINT8: ("8-bit or packed", 1),
    TensorProto.INT4: ("8-bit or packed", 0.5),
    TensorProto.UINT4: ("8-bit or packed", 0.5),
}


@dataclass(frozen=True)
class WeightReader:
    """A node that multiplies by a weight or looks rows up in one. ``value`` is its first output."""

    scope: Scope
    value: str
    name: str
    op: str
    weight: str
    weight_shape: tuple[int, ...]


def load(path: Path) -> ModelProto:
    """Reads a model, without its external data."""
    try:
        return onnx.load(str(path), format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise Error(f"{path} cannot be read as an ONNX model: {error}", "download or export it again") from error


def branches(node: NodeProto) -> dict[str, GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute} if node.op_type == "If" else {}


def nested_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and all below it, loop bodies included."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nested_graphs(attribute.g)


def weight_readers(model: ModelProto) -> list[WeightReader]:
    """The layers of the main graph and of If branches at any depth, in the order of the graph."""

    def walk(graph: GraphProto, scope: Scope, outer: ChainMap[str, tuple[str, TensorProto]]) -> Iterator[WeightReader]:
        weights = outer.new_child(
            {
                name: (name, tensor)
                for name, tensor in _constants(graph)
                if tensor.data_type in _FLOATS and len(tensor.dims) > 1 and math.prod(tensor.dims) >= _SMALLEST_WEIGHT
            }
        )
        for node in graph.node:
            read = [weights[name] for name in node.input if name in weights]
            if node.op_type in _VIEWS and node.input[0] in weights:
                weights[node.output[0]] = read[0]
            elif node.op_type in _WEIGHT_READERS and read and any(node.output):
                value, (weight, tensor) = next(filter(None, node.output)), read[0]
                yield WeightReader(scope, value, str(node.name or value), node.op_type, str(weight), tuple(tensor.dims))
            for name, branch in branches(node).items():
                yield from walk(branch, (*scope, name), weights)

    readers = list(walk(model.graph, (), ChainMap()))
    uses = Counter((reader.scope, reader.value) for reader in readers)
    return [reader for reader in readers if uses[reader.scope, reader.value] == 1]


def multiply_adds(layer: WeightReader, result: tuple[int, ...]) -> float:
    """Roughly what the layer costs when its result has this shape."""
    if not math.prod(result) or layer.op == "Gather":
        return 0
    channels = result[1] if layer.op.startswith("Conv") else result[-1] if result else 1
    # Reading a weight from memory costs about as much as multiplying eight rows by it.
    return math.prod(layer.weight_shape) * max(math.prod(result) / channels, 8)


def note_float_types(graph: GraphProto, types: MutableMapping[str, int]) -> None:
    """Adds the element type of each floating-point value of ``graph`` to ``types``, which holds the outer scopes'.

    onnx's own inference stops at the runtime's quantized operators. This only has to tell float16 from float32,
    and for that an operator's result has the type of its first floating-point input unless it states another.
    """
    stated = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    stated |= {name: tensor.data_type for name, tensor in _constants(graph)}
    types.update({name: element for name, element in stated.items() if element in _FLOATS})
    for node in graph.node:
        inherited = next((types[name] for name in node.input if name in types), 0)
        elements = [0 if node.op_type in _NEVER_FLOAT else inherited] * len(node.output)
        for attribute in node.attribute:
            if attribute.name in ("to", "dtype"):
                elements = [attribute.i]
            elif attribute.HasField("t"):
                elements = [attribute.t.data_type]
            elif attribute.name == "then_branch":
                inner = ChainMap({}, types)
                note_float_types(attribute.g, inner)
                elements = [inner.get(value.name, 0) for value in attribute.g.output]
        if node.op_type == "DynamicQuantizeLinear":
            elements = [0, TensorProto.FLOAT, 0]
        elif node.op_type == "TopK":
            elements = [inherited, 0]
        types.update(
            {name: element for name, element in zip(node.output, elements, strict=False) if element in _FLOATS}
        )


def index_limits(model: ModelProto) -> dict[str, int]:
    """For each input that indexes constant tables, the number of rows of the shortest."""
    graphs = list(nested_graphs(model.graph))
    shapes = {name: tensor.dims for graph in graphs for name, tensor in _constants(graph)}
    origin = {value.name: value.name for value in model.graph.input}
    limits: dict[str, int] = {}
    for node in (node for graph in graphs for node in graph.node):
        if node.op_type in _VIEWS and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        elif node.op_type == "Gather" and node.input[0] in shapes and node.input[1] in origin:
            rows = shapes[node.input[0]][next((a.i for a in node.attribute if a.name == "axis"), 0)]
            limits[origin[node.input[1]]] = min(rows, limits.get(origin[node.input[1]], rows))
    return limits


def storage(path: Path, model: ModelProto) -> Storage:
    """Divides the bytes of a model file and of the data files that it names."""
    tensors: list[Tensor] = []
    files = {path}
    for graph in nested_graphs(model.graph):
        for name, tensor in _constants(graph):
            files.update(path.parent / entry.value for entry in tensor.external_data if entry.key == "location")
            if tensor.data_type in _STORED_AS:
                kind, width = _STORED_AS[tensor.data_type]
                tensors.append(Tensor(str(name), kind, math.ceil(math.prod(tensor.dims) * width)))
    by_type: Counter[str] = Counter()
    for stored in tensors:
        by_type[stored.type] += stored.size
    by_type["graph and other"] = max(sum(file.stat().st_size for file in files if file.is_file()) - by_type.total(), 0)
    return Storage(dict(by_type), sorted(tensors, key=lambda stored: -stored.size)[:5])


def _constants(graph: GraphProto) -> Iterator[tuple[str, TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            yield from ((node.output[0], attribute.t) for attribute in node.attribute if attribute.HasField("t"))
