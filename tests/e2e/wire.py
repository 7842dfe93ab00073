"""Writes protobuf by hand, for encodings and damage that the onnx package does not produce."""

import onnx


def varint(value):
    value &= 2**64 - 1
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def tag(number, wire_type):
    return varint(number << 3 | wire_type)


def integer(number, value):
    return tag(number, 0) + varint(value)


def delimited(number, payload):
    return tag(number, 2) + varint(len(payload)) + payload


def with_graph_fields(model, extra):
    """The bytes of `model`, with the encoded fields `extra` at the end of its graph."""
    shell = onnx.ModelProto()
    shell.CopyFrom(model)
    shell.ClearField("graph")
    return shell.SerializeToString() + delimited(7, model.graph.SerializeToString() + extra)


def with_initializer(model, tensor_bytes):
    return with_graph_fields(model, delimited(5, tensor_bytes))
