"""Whatever onnxq has no reason to change comes out as it went in, however it was encoded."""

import itertools
import math

import numpy as np
import onnx
import pytest
import wire
from cases import BOOL, CASES, F32, I64, Graph
from harness import (
    TOLERANCE,
    assert_close,
    check,
    contents,
    graphs,
    infer,
    load,
    nodes,
    quantize,
    save,
    tensor_protos,
    tensors,
)
from onnx import TensorProto, helper, numpy_helper
from samples import parallel_layers, point_at, save_external

MODES = ("q8", "q4", "fp16")
UNKNOWN_FIELDS = (wire.integer(1000, 2**40) + wire.delimited(1001, b"\x00\xff") + wire.tag(1002, 5) + b"1234") + (
    wire.tag(1003, 1) + b"12345678"
)


def new_graph():
    """A graph with one weight to quantize, so that the model is really rewritten."""
    g = Graph("main", np.random.RandomState(0))
    g.output(g.linear(g.input("x", ["n", 128]), "w", 128, 128, out="y"), ["n", 128])
    return g


def named(items, name):
    (item,) = [item for item in items if item.name == name]
    return item


def described_parts(model):
    """The messages of `described_model` that no mode needs to touch."""
    node, value = named(model.graph.node, "custom"), named(model.graph.input, "ids")
    return {
        "node": node,
        "attribute": named(node.attribute, "text"),
        "tensor": named(model.graph.initializer, "table"),
        "input": value,
        "type": value.type,
        "tensor type": value.type.tensor_type,
        "dimension": value.type.tensor_type.shape.dim[0],
        "value_info": named(model.graph.value_info, "hidden"),
        "opset": next(entry for entry in model.opset_import if entry.domain == "org.example"),
        "metadata": next(entry for entry in model.metadata_props if entry.key == "auteur"),
    }


def described_model():
    g = new_graph()
    small = numpy_helper.from_array(np.arange(3), "small")
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(I64, [2]))
    sparse = helper.make_sparse_tensor(small, numpy_helper.from_array(np.array([1, 4, 7])), [9])
    every_kind = {"text": b"\xff\x00", "f": -0.0, "i": -(2**63), "t": small, "tp": kind, "sparse": sparse}
    every_kind |= {f"{name}_list": [value, value] for name, value in every_kind.items()}
    inputs = [g.input("ids", ["n"], I64), "", g.tensor("table", np.arange(2000))]
    g.nodes.append(helper.make_node("Custom", inputs, ["hidden"], "custom", "a node", "org.example", **every_kind))
    g.output(g.op("Neg", "hidden", out="z"), ["n"], I64)
    model = g.model(21, ("org.example",))
    model.graph.value_info.append(helper.make_tensor_value_info("hidden", I64, ["n"], "a value"))
    model.ir_version, model.domain, model.model_version, model.doc_string = 10, "org.example", 7, "modèle"
    model.graph.doc_string = "a graph"
    helper.set_model_props(model, {"auteur": "Zoë", "empty": ""})
    parts = described_parts(model)
    parts["dimension"].denotation, parts["type"].denotation = "DATA_BATCH", "TEXT"
    parts["attribute"].doc_string = parts["tensor"].doc_string = "described"
    for message in (model.graph, parts["node"], parts["tensor"], parts["input"]):
        message.metadata_props.add(key="origin", value="test")
    annotation = model.graph.quantization_annotation.add(tensor_name="hidden")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="table")
    return model


@pytest.mark.parametrize("flags", [(), ("--compat",)], ids=["default", "compat"])
def test_metadata_attributes_and_unknown_fields_survive(tmp_path, flags):
    model = described_model()
    check(model)
    for message in (model, model.graph, *described_parts(model).values()):
        message.MergeFromString(UNKNOWN_FIELDS)
    for path in quantize(model, tmp_path, *flags, modes=MODES).values():
        result = load(path)
        for label, part in described_parts(result).items():
            assert part.SerializeToString() == described_parts(model)[label].SerializeToString(), label
        for message in (result, result.graph):
            assert message.SerializeToString().endswith(UNKNOWN_FIELDS)
        for field in ("ir_version", "domain", "model_version", "doc_string"):
            assert getattr(result, field) == getattr(model, field)
        for field in ("name", "doc_string", "metadata_props", "quantization_annotation"):
            assert getattr(result.graph, field) == getattr(model.graph, field)


def test_function_without_weights_survives(tmp_path):
    body = Graph("Twice", None)
    body.op("Add", "a", "a", out="b")
    twice = helper.make_function("local", "Twice", ["a"], ["b"], body.nodes, [helper.make_opsetid("", 18)], ["unused"])
    twice.doc_string = "doubles"
    twice.MergeFromString(UNKNOWN_FIELDS)
    g = new_graph()
    g.output(g.op("Twice", g.input("ids", [2], I64), domain="local", out="z"), [2], I64)
    model = g.model(18, ("local",), [twice])
    result = load(quantize(model, tmp_path, modes=["q8"])["q8"])
    check(result)
    assert [function.SerializeToString() for function in result.functions] == [twice.SerializeToString()]


def test_sparse_tensors_survive(tmp_path):
    g = new_graph()
    positions = numpy_helper.from_array(np.array([1, 50, 127]))
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(np.float32([9, -20, 30]), "sparse"), positions, [128])
    g.output(g.op("Add", g.op("Add", "y", "sparse"), g.op("Constant", sparse_value=sparse), out="z"), ["n", 128])
    model, feeds = g.model(), g.x_feed(128)
    model.graph.sparse_initializer.append(sparse)
    expected = infer(model, feeds)
    written = quantize(model, tmp_path, modes=MODES)
    for mode, path in written.items():
        onnx.checker.check_model(str(path))  # Type inference refuses sparse inputs, in the float model too.
        assert_close(infer(path, feeds), expected, TOLERANCE[mode])
    assert list(load(written["q8"]).graph.sparse_initializer) == [sparse]


TYPED_FIELDS = {
    "int32_data": "BOOL INT8 UINT8 INT16 UINT16 INT32 FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E5M2 INT4 UINT4",
    "int64_data": "INT64",
    "uint64_data": "UINT32 UINT64",
    "float_data": "FLOAT",
    "double_data": "DOUBLE",
    "string_data": "STRING",
}


def test_every_element_type_survives_in_its_typed_field(tmp_path):
    g = new_graph()
    for field, names in TYPED_FIELDS.items():
        for name in names.split():
            tensor = TensorProto(name=name, data_type=getattr(TensorProto, name), dims=[3])
            values = {"STRING": [b"", b"a\0b", "é".encode()], "BOOL": [1, 0, 1], "INT4": [0x9F, 7], "UINT4": [0xF1, 2]}
            usual = [-128, 0, 127] if name.startswith("INT") else [1, 60, 120]
            getattr(tensor, field).extend(values.get(name, usual))
            g.tensors.append(tensor)
    names = [tensor.name for tensor in g.tensors[1:]]
    g.output(g.op("Custom", *names, domain="org.example", out="z"), [1], I64)
    model = g.model(21, ("org.example",))
    model.ir_version = 10
    check(model)
    before = tensors(model)
    for path in quantize(model, tmp_path, modes=MODES).values():
        check(path)
        after = tensors(path)
        for name in names:
            assert (after[name].dtype, after[name].tolist()) == (before[name].dtype, before[name].tolist()), name


def encodings(weight):
    """The data fields of a TensorProto, in each form that a protobuf parser must accept."""
    raw = weight.tobytes()
    if weight.dtype == np.float16:
        number, wire_type, items = (5, 0, [wire.varint(bits) for bits in weight.view(np.uint16).ravel().tolist()])
    else:
        number, wire_type, items = (4, 5, [raw[start : start + 4] for start in range(0, len(raw), 4)])
    unpacked = [wire.tag(number, wire_type) + item for item in items]
    return {
        "raw": wire.delimited(9, raw),
        "packed": wire.delimited(number, b"".join(items)),
        "unpacked": b"".join(unpacked),
        "mixed": wire.delimited(number, b"".join(items[:99]))
        + unpacked[99]
        + wire.delimited(number, b"".join(items[100:])),
    }


@pytest.mark.parametrize("encoding", ["packed", "unpacked", "mixed"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_encoding_of_a_weight_does_not_matter(tmp_path, dtype, encoding):
    g = Graph("main", np.random.RandomState(0))
    weight, element_type = g.matrix(128, 96).astype(dtype), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    g.output(g.op("MatMul", g.input("x", ["n", 128], element_type), "w", out="y"), ["n", 96], element_type)
    # The data comes before the type, and the dimensions are packed: both are allowed, and onnx writes neither.
    header = (
        wire.delimited(8, b"w") + wire.integer(2, element_type) + wire.delimited(1, wire.varint(128) + wire.varint(96))
    )
    results = []
    for name in ("raw", encoding):
        source = tmp_path / f"{name}.onnx"
        source.write_bytes(wire.with_initializer(g.model(), encodings(weight)[name] + header))
        np.testing.assert_array_equal(tensors(source)["w"], weight, strict=True)
        results.append({mode: tensors(path) for mode, path in quantize(source, tmp_path / name, modes=MODES).items()})
    np.testing.assert_equal(*results)
    assert any(array.dtype.itemsize == 1 and array.size == weight.size for array in results[1]["q8"].values())


def test_weight_is_found_in_a_deep_subgraph(tmp_path):
    depth, g = 10, new_graph()  # onnxruntime 1.20.1 takes twice as long to load each further level.
    g.input("flag", [1], BOOL)
    scopes = [g, *(g.child(f"level{level}") for level in range(depth))]
    value = scopes[-1].linear("y", "deep", 128, 128)
    for outer, inner in reversed(list(itertools.pairwise(scopes))):
        other = outer.child(f"{inner.name}_else")
        inner.output(value, ["n", 128])
        other.output(other.op("Neg", "x"), ["n", 128])
        value = outer.op("If", "flag", then_branch=inner.proto(), else_branch=other.proto())
    g.output(value, ["n", 128])
    model, feeds = g.model(), g.x_and_flag_feeds(128)
    expected = infer(model, feeds, optimize=False)
    for mode, path in quantize(model, tmp_path, modes=MODES).items():
        assert len(graphs(path)) == 2 * depth + 1
        assert_close(infer(path, feeds, optimize=False), expected, TOLERANCE[mode])
        assert not [name for name, t in tensor_protos(path) if t.data_type == F32 and math.prod(t.dims) == 128 * 128]


# External data


def in_one_file(model, folder):
    return save_external(model, folder, "weights/all.bin")


def in_a_file_each(model, folder):
    """Without offsets or lengths, and in attributes and subgraphs too."""
    folder.mkdir()
    for index, (_, tensor) in enumerate(tensor_protos(model)):
        (folder / f"{index}.bin").write_bytes(point_at(tensor, f"{index}.bin"))
    return save(model, folder)


def at_odd_offsets(model, folder):
    data = b""
    for _, tensor in reversed(tensor_protos(model)):
        data += b"gap"
        data += point_at(tensor, "./data", offset=len(data), length=len(tensor.raw_data))
    path = save(model, folder)
    (folder / "data").write_bytes(data + b"trailer")
    return path


@pytest.mark.parametrize("layout", [in_one_file, in_a_file_each, at_odd_offsets])
@pytest.mark.parametrize("name", ["plain_mlp", "constant_node_weights", "if_outer_weights", "conv_transpose"])
def test_external_input_gives_the_same_single_file(tmp_path, name, layout):
    inline = quantize(CASES[name]()[0], tmp_path / "inline", modes=MODES)
    source = layout(CASES[name]()[0], tmp_path / "source")
    check(source)
    before = contents(source.parent)
    for mode, path in quantize(source, tmp_path / "external", modes=MODES).items():
        check(onnx.load(path, load_external_data=False))
        np.testing.assert_equal(tensors(path), tensors(inline[mode]))
        assert [(n.op_type, n.input) for n in nodes(path)] == [(n.op_type, n.input) for n in nodes(inline[mode])]
    assert not list((tmp_path / "external").glob("*_data*"))
    assert contents(source.parent) == before


def locations(path):
    stored = tensor_protos(onnx.load(path, load_external_data=False))
    return {entry.value for _, tensor in stored for entry in tensor.external_data if entry.key == "location"}


def test_large_output_is_split_as_transformers_js_expects(tmp_path):
    limit, (model, feeds) = 150_000, parallel_layers(12)
    whole = quantize(model, tmp_path / "whole", modes=MODES)
    for mode, path in quantize(model, tmp_path / "split", "--max-file-size", limit, modes=MODES).items():
        files = list(path.parent.glob(f"{path.name}_data*"))
        assert len(files) > 2
        expected = {f"{path.name}_data", *(f"{path.name}_data_{index}" for index in range(1, len(files)))}
        assert {file.name for file in files} == locations(path) == expected
        assert max(file.stat().st_size for file in [path, *files]) <= limit
        check(path)
        np.testing.assert_equal(tensors(path), tensors(whole[mode]))
        np.testing.assert_equal(infer(path, feeds), infer(whole[mode], feeds))


@pytest.mark.parametrize("name", CASES)
def test_every_case_loads_with_external_output(tmp_path, name):
    """Most tensors exceed this limit. Those that shape inference reads must stay in the model's own file."""
    model, feeds = CASES[name]()
    expected = infer(model, feeds)
    for mode, path in quantize(model, tmp_path, "--max-file-size", 8000, modes=MODES).items():
        check(path)
        assert_close(infer(path, feeds), expected, TOLERANCE[mode])
        assert mode != "fp16" or locations(path)
