"""Reads and writes float models. External data is streamed, and named as Transformers.js expects."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..errors import Error
from .source import Source

MAX_INLINE_BYTES = 1_900_000_000  # protobuf ends at 2 GiB, and the graph needs room too
CHUNK_BYTES = 1 << 30  # a browser reads each file into one buffer
_MAX_CHUNKS = 100  # Transformers.js fetches no more
_MIN_EXTERNAL_BYTES = 1024  # shape inference cannot read external data, so shapes and axes stay inline


def nodes(top: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes and those of their subgraphs, at any depth."""
    for node in top:
        yield node
        for graph in subgraphs(node):
            yield from nodes(graph.node)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    graphs = [model.graph]
    sparse = []
    for node in nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]):
        graphs.extend(subgraphs(node))
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
    for graph in graphs:
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def _extent(tensor: onnx.TensorProto) -> tuple[str, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return entries["location"], int(entries["offset"]), int(entries["length"])


def _point_at(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def load(source: Source, name: str) -> onnx.ModelProto:
    """The model without its external data, whose locations are checked and made absolute for `raw_bytes`."""
    where = f"{source.name}: {name}"
    data = source.path(name).read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise Error(f"{where} is a Git LFS pointer, not a model", "run `git lfs pull` in that folder")
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise Error(f"{where} is not an ONNX model, or is cut short", "download or export it again") from error
    if not model.graph.output:
        raise Error(f"{where} holds no graph", "download or export it again")

    paths: dict[str, Path] = {}
    for tensor in filter(_is_external, _tensors(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in paths:
            paths[location] = source.path(posixpath.join(posixpath.dirname(name), location))
        status = paths[location].stat()
        if status.st_nlink > 1:
            raise Error(f'{where}: "{location}" is a hard link, maybe to a file elsewhere', "replace it by a copy")
        try:
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", status.st_size - offset))
        except ValueError:
            offset = length = -1
        if offset < 0 or length < 0 or offset + length > status.st_size:
            raise Error(
                f'{where}: weight "{tensor.name}" does not lie within the {status.st_size} bytes of "{location}"',
                "the file looks incomplete; download or export it again",
            )
        _point_at(tensor, str(paths[location]), offset, length)
    return model


def raw_bytes(tensor: onnx.TensorProto) -> bytes:
    """The tensor's raw data, wherever it is; empty for a tensor that uses the typed fields."""
    if not _is_external(tensor):
        return bytes(tensor.raw_data)
    path, offset, length = _extent(tensor)
    with open(path, "rb") as file:
        file.seek(offset)
        data = file.read(length)
    if len(data) != length:
        raise Error(f"{path} shrank while it was being read", "run again once nothing else writes to it")
    return data


def _chunk_name(path: Path, index: int) -> str:
    return f"{path.name}_data_{index}" if index else f"{path.name}_data"


def save(model: onnx.ModelProto, path: Path) -> int:
    """Writes a model from `load`, which is of no use afterwards. Returns the number of data files."""
    sized = [(t, _extent(t)[2] if _is_external(t) else len(t.raw_data)) for t in _tensors(model)]
    total = sum(size for _, size in sized)
    # Any two neighbouring chunks together exceed the limit, which bounds their number.
    limit = max(CHUNK_BYTES, 2 * total // (_MAX_CHUNKS - 2))
    chunks = used = 0
    for tensor, size in sized:
        if total > MAX_INLINE_BYTES and size >= _MIN_EXTERNAL_BYTES:
            if chunks == 0 or used + size > limit:
                chunks, used = chunks + 1, 0
            name = _chunk_name(path, chunks - 1)
            with path.with_name(name).open("ab" if used else "wb") as file:
                file.write(raw_bytes(tensor))
            _point_at(tensor, name, used, size)
            used += size
        elif _is_external(tensor):
            tensor.raw_data = raw_bytes(tensor)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    path.write_bytes(model.SerializeToString())
    return chunks
