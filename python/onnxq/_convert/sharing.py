"""Graph edits that store a weight once: tied output heads, and merged decoders.

optimum has both, but they hold every weight in memory, fail past 2 GB and raise the IR version
beyond what Transformers.js 2 loads.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper

from ..errors import Error
from .storage import nodes, raw_bytes, subgraphs


def tie_output_head(graph: onnx.GraphProto) -> None:
    """Replaces the transposed copy of an embedding table, which the exporter makes, by a Transpose of the table."""
    matrices = {t.name: t for t in graph.initializer if len(t.dims) == 2 and t.data_type == onnx.TensorProto.FLOAT}
    tables = [matrices[n.input[0]] for n in graph.node if n.op_type == "Gather" and n.input[0] in matrices]
    for name in sorted({n.input[1] for n in graph.node if n.op_type == "MatMul"} & matrices.keys()):
        table = next((t for t in tables if t.name != name and _is_transpose(matrices[name], t)), None)
        if table is not None:
            del graph.initializer[[t.name for t in graph.initializer].index(name)]
            graph.node.insert(0, helper.make_node("Transpose", [table.name], [name], f"{name}/Transpose", perm=[1, 0]))


def _is_transpose(a: onnx.TensorProto, b: onnx.TensorProto) -> bool:
    if list(a.dims) != list(b.dims)[::-1]:
        return False
    left, right = (np.frombuffer(raw_bytes(t), np.uint32).reshape(tuple(t.dims)) for t in (a, b))
    return bool(np.array_equal(left[:1], right.T[:1]) and np.array_equal(left, right.T))


def merge_decoders(first: onnx.ModelProto, cached: onnx.ModelProto) -> onnx.ModelProto:
    """One model that runs `cached` when its input ``use_cache_branch`` is true, else `first`. Consumes both."""
    opsets = {opset.domain: opset.version for opset in first.opset_import}
    if any(opsets.setdefault(opset.domain, opset.version) != opset.version for opset in cached.opset_import):
        raise Error("the two decoders use different opsets, so they cannot be merged", "pass --export")
    if {value.name for value in cached.graph.output} - {value.name for value in first.graph.output}:
        raise Error("the decoder with a cache has outputs that the other lacks", "pass --export")

    merged = onnx.ModelProto(ir_version=max(first.ir_version, cached.ir_version), producer_name="onnxq")
    merged.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in opsets.items())
    merged.functions.extend({(f.domain, f.name): f for f in (*first.functions, *cached.functions)}.values())
    graph = merged.graph
    graph.name = "merged"
    graph.input.extend(_merged_inputs(first.graph, cached.graph))
    graph.input.append(helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1]))
    graph.output.extend(first.graph.output)
    _hoist_weights([first.graph, cached.graph], graph)
    _match_outputs(cached.graph, first.graph)
    for name, branch in (("no_past", first.graph), ("with_past", cached.graph)):
        branch.name = name
        branch.ClearField("input")
    outputs = [value.name for value in graph.output]
    graph.node.append(
        helper.make_node("If", ["use_cache_branch"], outputs, "If", then_branch=cached.graph, else_branch=first.graph)
    )
    return merged


def _merged_inputs(first: onnx.GraphProto, cached: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    """The inputs of both. A symbolic length of `cached` wins, as only it tells the mask's length from the input's."""
    weights = {tensor.name for graph in (first, cached) for tensor in graph.initializer}
    inputs = {value.name: value for value in first.input}
    for value in cached.input:
        known = inputs.setdefault(value.name, value)
        for kept, other in zip(known.type.tensor_type.shape.dim, value.type.tensor_type.shape.dim, strict=False):
            if other.dim_param:
                kept.dim_param = other.dim_param
    return (value for name, value in inputs.items() if name not in weights)


def _is_weight(tensor: onnx.TensorProto) -> bool:
    """Scalars and shapes stay in their branch, where the runtime's shape inference can read them."""
    is_shape = len(tensor.dims) == 1 and tensor.data_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    return len(tensor.dims) > 0 and not is_shape


def _hoist_weights(branches: list[onnx.GraphProto], outer: onnx.GraphProto) -> None:
    """Moves the weights to `outer`, equal ones once. Exporters give one name to different weights, so go by content."""
    taken = {value.name for value in outer.input}
    for branch in branches:
        taken.update(tensor.name for tensor in branch.initializer if not _is_weight(tensor))
        for node in nodes(branch.node):
            taken.update(node.output)
            for graph in subgraphs(node):
                taken.update([value.name for value in graph.input], [tensor.name for tensor in graph.initializer])

    by_content: dict[tuple[int, tuple[int, ...], bytes], str] = {}
    for branch in branches:
        renamed = {}
        for tensor in filter(_is_weight, branch.initializer):
            digest = hashlib.sha256(raw_bytes(tensor) or tensor.SerializeToString()).digest()
            key = (tensor.data_type, tuple(tensor.dims), digest)
            if key not in by_content:
                name = tensor.name
                while name in taken:
                    name += "_"
                taken.add(name)
                by_content[key] = name
                outer.initializer.append(tensor)
                outer.initializer[-1].name = name
            renamed[tensor.name] = by_content[key]
        for node in nodes(branch.node):
            node.input[:] = [renamed.get(name, name) for name in node.input]
        for index in reversed(range(len(branch.initializer))):
            if branch.initializer[index].name in renamed:
                del branch.initializer[index]


def _match_outputs(cached: onnx.GraphProto, first: onnx.GraphProto) -> None:
    """Gives `cached` the outputs of `first`. The cross-attention cache, which clients keep, comes out empty."""
    present = {value.name for value in cached.output}
    for value in first.output:
        if value.name not in present:
            tensor_type = value.type.tensor_type
            dims = [0, *(dim.dim_value or 1 for dim in tensor_type.shape.dim[1:])]
            empty = helper.make_tensor(value.name, tensor_type.elem_type, dims, [])
            cached.node.append(helper.make_node("Constant", [], [value.name], f"{value.name}/Constant", value=empty))
    cached.ClearField("output")
    cached.output.extend(first.output)
